"""An operator who pauses, resumes, reloads and wakes the agent while its host is being killed.

It uses the public `Control` client, and records what it asked for and what was confirmed.
"""

import itertools
import random
from collections import Counter
from contextlib import asynccontextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import partial
from typing import NamedTuple

import anyio

from endurance.process import MODEL_EDITION, PROMPT, Life
from endurance.request_log import prompt_of
from endurance.scripts import ALERTS, SCRIPTS
from host_core import ConfigError, HostError, NotRunning, control_client
from host_core.tasks import Signal

LONGEST_GAP_SECONDS = 0.25
"""The longest time between one action and the next."""

RELOADS = {"prompt": 3, "model": 2, "server": 2, "bad file": 2}
"""What a reload can bring, with the weights."""

MISTAKES = (
    {"[not TOML": 1},
    {"agent.no_such_setting": 1},
    {"agent.max_rounds": "many"},
    {"model.provider": "no-such-provider"},
)

NEVER = datetime.max.replace(tzinfo=UTC)


@dataclass
class Pause:
    """One pause. It certainly held from `confirmed` until `resume_asked`."""

    asked: datetime
    confirmed: datetime = NEVER
    resume_asked: datetime = NEVER
    resume_confirmed: datetime = NEVER


class Edit(NamedTuple):
    """A valid change to the file. `name` is the setting, or the table, as a reload reports it.

    Editions are numbered upwards, so a setting's value shows which edit it came from.
    """

    time: datetime
    name: str
    edition: int


class Reload(NamedTuple):
    """A reload that the host confirmed, at `time`."""

    time: datetime
    life: Life
    is_pending: bool


class Operator:
    """Does one thing at a time, at random moments, whether or not a host is running."""

    def __init__(self, host, chat, seed, report):
        self.pauses, self.edits, self.reloads = [], [], []
        self.wakes = []
        """The question that each confirmed wake asked."""
        self.wrong_answers = []
        self.tally = Counter()
        self._host, self._chat, self._report = host, chat, report
        self._chance = random.Random(f"{seed} operator")
        self._control = control_client(host.settings_file)
        self._editions, self._mistakes = itertools.count(1), itertools.cycle(MISTAKES)
        self._actions = {
            "pause or resume": self._pause_or_resume,
            "reload": self._reload_something,
            "wake": self._wake,
        }
        self._is_on_duty = self._keeps_the_pause = False
        self._next_action = None
        self._changed = Signal()

    @property
    def is_paused(self):
        return bool(self.pauses) and self.pauses[-1].resume_asked is NEVER

    @asynccontextmanager
    async def on_duty(self, *, needs_turns):
        """Acts during this block, which holds one life of the host, and sometimes just before it.

        A pause may last for the whole life, unless it `needs_turns`. The block ends only when the
        last action has, so the next host always finds a good file.
        """
        if self._chance.random() < 0.5:
            await self._do(self._choose_action())
        self._keeps_the_pause = self.is_paused and not needs_turns and self._chance.random() < 0.4
        self._is_on_duty, resumes = True, self.tally["resumes"]
        began_paused = self.is_paused
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(self._keep_acting)
            yield
            self._is_on_duty = False
            self._changed.fire()
        self._host.lives[-1].was_always_paused = began_paused and self.tally["resumes"] == resumes

    async def begin(self, action):
        """Makes this the operator's next action, and returns as it begins."""
        self._next_action = action
        self._changed.fire()
        await self._changed.until(lambda: self._next_action is None)

    async def do_one_of_each(self):
        """Steers a host that is left in peace, so that even a short run has every action.

        It leaves the agent unpaused.
        """
        with self._report.in_time("the host did not obey the operator"):
            while not await self._reload():
                await anyio.sleep(0.05)
            if not self.is_paused:
                await self._pause_or_resume()
            await self._wake()
            for kind in "prompt", "model", "bad file":
                await self._reload_something(kind)
            await self._pause_or_resume()
            server = self._chance.choice(list(self._chat.servers.values()))
            connections = server.connections
            await self._change_server(server.id)
            await server.connected_after(connections)

    async def _keep_acting(self):
        while True:
            with anyio.move_on_after(self._chance.uniform(0, LONGEST_GAP_SECONDS)):
                await self._changed.until(lambda: self._next_action or not self._is_on_duty)
            if not self._is_on_duty:
                return
            action, self._next_action = self._next_action or self._choose_action(), None
            self._changed.fire()
            await self._do(action)

    def _choose_action(self):
        # Most pauses are brief, so that most kills still find a turn under way.
        resume = 0 if self._keeps_the_pause else 10
        weights = {"pause or resume": resume if self.is_paused else 2, "reload": 6, "wake": 2}
        return self._choose(weights)

    def _choose(self, weights):
        return self._chance.choices(list(weights), list(weights.values()))[0]

    async def _do(self, action):
        with self._report.in_time(f"a {action} was not answered"):
            try:
                await self._actions[action]()
            except HostError as error:
                self.wrong_answers.append(f"a {action} raised {error!r}")

    async def _pause_or_resume(self):
        if self.is_paused:
            self.pauses[-1].resume_asked = datetime.now(UTC)
            await self._insist("resume", self._control.resume)
            self.pauses[-1].resume_confirmed = datetime.now(UTC)
        else:
            self.pauses.append(Pause(datetime.now(UTC)))
            await self._insist("pause", self._control.pause)
            self.pauses[-1].confirmed = datetime.now(UTC)

    async def _wake(self):
        """Wakes the agent with a new question. It may also repeat a wake that was confirmed."""
        chance = self._chance
        question = self._chat.new_question(chance.choice(self._chat.rooms), chance.choice(SCRIPTS))
        await self._insist("wake", partial(self._wake_with, question))
        self.wakes.append(question)
        if chance.random() < 0.5 or len(self.wakes) == 1:
            again = partial(self._wake_with, chance.choice(self.wakes))
            await self._insist("repeated wake", again, expected=False)

    async def _wake_with(self, question):
        key = f"question {question.number}"
        return await self._control.wake(question.room.place, str(question), key=key)

    async def _insist(self, name, call, expected=True):
        """Makes a call until it is answered, and checks whether it says that it changed anything.

        A host that died before it answered may have done as asked, so a repeat may return False.
        """
        self.tally[f"{name}s"] += 1
        self.tally[f"{name}s between lives"] += all(life.ended for life in self._host.lives)
        allowed = {expected}
        while True:
            try:
                answer = await call()
                break
            except NotRunning:
                self.tally[f"{name}s cut off and asked again"] += 1
                allowed.add(False)
        if answer not in allowed:
            self.wrong_answers.append(f"a {name} returned {answer} at {datetime.now(UTC)}")

    async def _reload_something(self, kind=None):
        match kind or self._choose(RELOADS):
            case "prompt":
                edition = next(self._editions)
                self._edit(PROMPT, edition, {PROMPT: prompt_of(edition)})
                self.tally["reloads of the prompt"] += await self._reload()
            case "model":
                edition = next(self._editions)
                self._edit("model.options", edition, {MODEL_EDITION: edition})
                self.tally["reloads of the model"] += await self._reload()
            case "server":
                # The server for alerts never changes, since it must never be disconnected.
                await self._change_server(self._chance.choice(list(self._chat.servers)))
            case "bad file":
                await self._reload_a_bad_file()

    async def _change_server(self, server_id):
        name, edition = f"servers.{server_id}", next(self._editions)
        self._edit(name, edition, {f"{name}.max_channels": 1000 + edition})
        self.tally["reloads of a server"] += await self._reload()

    def _edit(self, name, edition, changes):
        self._host.settings |= changes
        self._host.write_settings(self._host.settings)
        self.edits.append(Edit(datetime.now(UTC), name, edition))

    async def _reload(self):
        """Reloads a good file, and returns whether a host confirmed that."""
        try:
            result = await self._control.reload()
        except NotRunning as error:
            self.tally[_unanswered(error)] += 1
            return False
        # The host may have read an edit as it started, unless it had reloaded before that edit.
        life, is_exact = self._host.lives[-1], self._has_reloaded
        since = self.reloads[-1].time if is_exact else life.began
        edited, changed = {e.name for e in self.edits if e.time > since}, set(result.changed)
        if result.needs_restart or not (changed == edited if is_exact else changed <= edited):
            self.wrong_answers.append(f"a reload after edits to {edited} returned {result}")
        self.reloads.append(Reload(datetime.now(UTC), life, result.is_pending))
        self.tally["reloads"] += 1
        self.tally["reloads that waited for a turn"] += result.is_pending
        return True

    @property
    def _has_reloaded(self):
        """Whether the latest host has confirmed a reload, and so is past reading its first file."""
        return bool(self.reloads) and self.reloads[-1].life is self._host.lives[-1]

    async def _reload_a_bad_file(self):
        """Reloads a file with one mistake, beside changes that the audit would notice."""
        if not (self._has_reloaded or await self._reload()):
            return  # A host that is still starting would read the bad file, and rightly exit.
        edition, mistake = next(self._editions), next(self._mistakes)
        bait = {
            PROMPT: prompt_of(edition),
            MODEL_EDITION: edition,
            f"servers.{ALERTS.server}.max_channels": 1000 + edition,
        }
        self._host.write_settings(self._host.settings | bait | mistake)
        try:
            result = await self._control.reload()
        except ConfigError:
            self.tally["bad files refused"] += 1
        except NotRunning as error:
            self.tally[_unanswered(error)] += 1
        else:
            self.wrong_answers.append(f"a reload of a file with {mistake} returned {result}")
        finally:
            self._host.write_settings(self._host.settings)


def _unanswered(error):
    """Returns the name under which to count a reload that raised `NotRunning`."""
    return "reloads with no host" if "is not running" in str(error) else "reloads cut off"
