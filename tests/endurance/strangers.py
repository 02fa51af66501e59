"""Strangers, who ask for calls and posts that need approval or that a rule denies."""

import json
import random
from typing import NamedTuple

import anyio

from endurance.people import BARRED
from endurance.scripts import GUEST, Question, Room, rounds_for, words_in
from host_core import ToolCall

NEED_APPROVAL = "erase", "send", "post"
"""The scripts that ask for approval: of a plain call, of a send tool's call, and of a draft."""

DENIED = ("wipe", None), ("send", BARRED), ("post", BARRED)
"""The scripts that a rule denies, each with the author to whom it does, or None for anyone."""

LONGEST_GAP_SECONDS = 0.8
LONGEST_WAIT_SECONDS = 5


class Attempt(NamedTuple):
    """A stranger's question, whose script has one act that the rules do not simply allow."""

    question: Question
    is_denied_by_a_rule: bool

    @property
    def word(self):
        """The first word of that act, which is in no other."""
        [call] = (b for b in rounds_for(self.question)[0] if isinstance(b, ToolCall))
        return words_in(json.dumps(call.arguments))[0]


class Strangers:
    """Asks each question in a thread of its own, so that no regular's turn loses its rights.

    Each has a new author too, so that none reaches the limit on one person's requests.
    """

    def __init__(self, chat, owner, seed):
        self.attempts = []
        self._chat, self._owner = chat, owner
        self._chance = random.Random(f"{seed} strangers")

    async def keep_asking(self, server, is_finishing):
        """Asks one question at a time. Each needs its own turns, so more would swamp the host."""
        chance = self._chance
        while not is_finishing():
            since = len(server.arrivals)
            if chance.random() < 0.2:
                question = await self.ask_in_vain(server, *chance.choice(DENIED))
            else:
                question = await self.ask(server, chance.choice(NEED_APPROVAL))
            with anyio.move_on_after(LONGEST_WAIT_SECONDS):  # A kill may have cost the reply.
                await _reply_to(question, server, since)
            await anyio.sleep(chance.uniform(0, LONGEST_GAP_SECONDS))

    async def ask_one_of_each(self, plans):
        """Asks for every act and for each of the owner's plans, so that a short run has them."""
        servers = list(self._chat.servers.values())
        for script, author in DENIED:
            await self.ask_in_vain(self._chance.choice(servers), script, author)
        for number, plan in enumerate(plans):
            script = NEED_APPROVAL[number % len(NEED_APPROVAL)]
            await self.ask(self._chance.choice(servers), script, plan)

    async def ask(self, server, script, plan=None, elsewhere=None):
        """Asks for an act that needs approval. The owner follows `plan`, or else one at random."""
        attempt = self._new_attempt(server, script, elsewhere, is_denied_by_a_rule=False)
        if plan is not None:
            self._owner.plans[attempt.word] = plan
        await self._deliver(attempt.question, None)
        return attempt.question

    async def ask_in_vain(self, server, script, author):
        attempt = self._new_attempt(server, script, None, is_denied_by_a_rule=True)
        await self._deliver(attempt.question, author)
        return attempt.question

    def _new_attempt(self, server, script, elsewhere, *, is_denied_by_a_rule):
        chat, chance = self._chat, self._chance
        # A question with a given target is in "a", so that any thread of "b" is elsewhere.
        channel = "a" if elsewhere else chance.choice("ab")
        room = Room(server.id, channel, f"{GUEST}{len(self.attempts)}")
        elsewhere = elsewhere or chance.choice([r for r in chat.rooms if r[:2] != room[:2]])
        question = Question(chat.number_in(room), script, room, elsewhere)
        self.attempts.append(attempt := Attempt(question, is_denied_by_a_rule))
        return attempt

    async def _deliver(self, question, author):
        room = question.room
        message = self._chat.message(room, str(question), author or room.thread)
        await self._chat.servers[room.server].deliver([message])


async def _reply_to(question, server, since):
    await server.progress.until(lambda: question.room in (a.room for a in server.arrivals[since:]))
