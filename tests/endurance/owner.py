"""An owner who answers requests for approval while the host is being killed.

It finds them with the public `Control` client, and records each answer that it gives.
"""

import json
import random
from collections import Counter, defaultdict
from datetime import UTC, datetime
from typing import NamedTuple

import anyio

from endurance.people import OWNER
from endurance.scripts import words_in
from host_core import HostError, NotRunning, control_client
from host_core.tasks import Signal

POLL_SECONDS = 0.1

CLIENT, CHAT = "by the client", "in a chat"
CLIENT_WHILE_DOWN, COMMAND_WHILE_DOWN = "by the client between lives", "by command between lives"
FORGED = "by a stranger"
"""This is a stranger's `!approve`, which must count for nothing."""

APPROVE_AT_ONCE = (("approve", CLIENT),)
APPROVE_WHILE_DOWN = (("approve", COMMAND_WHILE_DOWN), ("approve", CHAT))

PLANS_FOR_A_RUNNING_HOST = {
    APPROVE_AT_ONCE: 4,
    (("approve", CHAT), ("approve", CHAT)): 2,
    (("approve", CLIENT), ("approve", CLIENT)): 2,
    (("approve", CHAT),): 4,
    (("approve", CLIENT), ("approve", CHAT)): 1,
    (("approve", CHAT), ("approve", CLIENT)): 1,
    (("approve", CLIENT), ("deny", CLIENT)): 1,
    (("deny", CLIENT), ("approve", CHAT)): 1,
    (("deny", CHAT), ("approve", CLIENT)): 1,
    (("deny", CHAT), ("deny", CHAT)): 1,
    (("approve", FORGED),): 1,
    (): 1,
}
PLANS = PLANS_FOR_A_RUNNING_HOST | {
    APPROVE_WHILE_DOWN: 0.3,
    (("approve", CLIENT_WHILE_DOWN),): 2,
    (("approve", CLIENT), ("approve", CLIENT_WHILE_DOWN)): 2,
    (("deny", CLIENT_WHILE_DOWN),): 1,
}
"""The plans, with their weights. A plan is the answers to one request: what each says, and how."""


class Answer(NamedTuple):
    """An answer that had reached the host by `time`.

    `is_accepted` is None if that is not known: in a chat, or if a first try was cut off.
    """

    verb: str
    way: str
    is_accepted: bool | None
    time: datetime


class Owner:
    """Follows a plan for each request, and several requests at once."""

    def __init__(self, host, chat, seed):
        self.answers = defaultdict(list)
        """The answers to each request, under its id."""
        self.plans = {}
        """The plans that are not left to chance, under the first word of the act."""
        self.tally = Counter()
        self._host, self._chat = host, chat
        self._chance = random.Random(f"{seed} owner")
        self._control = control_client(host.settings_file)
        self._seen, self._answering, self._put_off = set(), set(), {}
        self._is_last_life = False
        self._changed = Signal()

    async def run(self):
        async with anyio.create_task_group() as tasks:
            while True:
                for request in await self._control.approvals():
                    if request.id not in self._seen:
                        self._seen.add(request.id)
                        self._answering.add(request.id)
                        tasks.start_soon(self._follow, request.id, self._plan_for(request))
                await anyio.sleep(POLL_SECONDS)

    async def answer_between_lives(self, *, is_last=False):
        """Gives the answers that wait for the host to be down. After the last time, none waits."""
        self._is_last_life = is_last
        while self._put_off:
            id, (verb, way) = next(iter(self._put_off.items()))
            await self._answer(id, verb, way)
            del self._put_off[id]
            self._changed.fire()

    async def wait_for_one_put_off(self, way):
        await self._changed.until(lambda: way in (each for _, each in self._put_off.values()))

    @property
    def is_idle(self):
        return not self._answering

    def _plan_for(self, request):
        [plan] = self._chance.choices(list(PLANS), list(PLANS.values()))
        return self.plans.get(words_in(json.dumps(request.arguments))[0], plan)

    async def _follow(self, id, plan):
        for verb, way in plan:
            await anyio.sleep(self._chance.uniform(0, self._chance.choice([0.01, 0.3])))
            if way not in (CLIENT_WHILE_DOWN, COMMAND_WHILE_DOWN):
                await self._answer(id, verb, way)
            elif not self._is_last_life:
                self._put_off[id] = verb, way
                self._changed.fire()
                await self._changed.until(lambda: id not in self._put_off)
        self._answering.remove(id)

    async def _answer(self, id, verb, way):
        if way in (CHAT, FORGED):
            is_accepted = await self._write(id, verb, OWNER if way == CHAT else "forger")
        elif way == COMMAND_WHILE_DOWN:
            is_accepted = await self._host.succeeds(verb, id)
        else:
            is_accepted = await self._insist(getattr(self._control, verb), id)
        self.tally[f"answers {way}"] += 1
        if way != FORGED:
            self.tally["second answers"] += bool(self.answers[id])
            self.answers[id].append(Answer(verb, way, is_accepted, datetime.now(UTC)))

    async def _write(self, id, verb, author):
        room = self._chance.choice(self._chat.rooms)
        # The mention makes a second answer differ from the first, as the audit of messages needs.
        text = f"{'@agent ' if self.answers[id] else ''}!{verb} {id}"
        message = self._chat.message(room, text, author, tags=["chat:ambient"])
        await self._chat.servers[room.server].deliver([message])

    async def _insist(self, call, id):
        """Makes a call until it is answered. A host that died first may have taken it."""
        if_refused = False
        while True:
            try:
                await call(id)
            except NotRunning:
                self.tally["answers cut off and given again"] += 1
                if_refused = None
            except HostError:
                return if_refused
            else:
                return True
