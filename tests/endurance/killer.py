"""Chooses when and how each life of the host ends, and what goes wrong during it."""

import itertools
import time
from collections import Counter
from datetime import UTC, datetime

import anyio

from endurance import reminders
from endurance.owner import APPROVE_AT_ONCE, APPROVE_WHILE_DOWN, COMMAND_WHILE_DOWN
from endurance.process import Ending
from endurance.scripts import Room
from endurance.strangers import NEED_APPROVAL

LATENCY_SECONDS = 0.015

KILL_PHASES = {
    "at start-up": 2,
    "at an acknowledgement": 4,
    "as a turn starts": 6,
    "around a post or call": 6,
    "at any time": 6,
    "as an outage ends": 1,
    "around a pause or resume": 2,
    "around a reload": 2,
    "around a wake": 2,
    "in an approved call": 3,
    "with a request open": 1,
    "as a reminder fires": 2,
}
"""The phases in which a kill can come, with their weights.

The first turn to start after a kill is usually a resumed one.
"""

STOP_PHASES = {
    "as it connects": 2,
    "at an acknowledgement": 1,
    "as a turn starts": 4,
    "around a post or call": 8,
    "at any time": 4,
    "as an outage ends": 1,
    "in a slow, long reply": 2,
    "around a pause or resume": 2,
    "around a reload": 3,
    "around a wake": 1,
    "in an approved call": 2,
}
"""The same for SIGTERM, which never comes at start-up: Python begins with no handler for it."""

NEED_TURNS = (
    "as an outage ends",
    "in a slow, long reply",
    "in an approved call",
    "with a request open",
    "as a reminder fires",
)
"""The phases that a host cannot reach while the agent is paused."""

ENDINGS = {Ending.KILL: 15, Ending.CLEAN_STOP: 4, Ending.HURRIED_STOP: 1}

OPENING = (
    (Ending.KILL, "as a reminder fires"),
    (Ending.KILL, "with a request open"),
    (Ending.KILL, "in an approved call"),
    (Ending.KILL, "at an acknowledgement"),
    (Ending.CLEAN_STOP, "in a slow, long reply"),
    (Ending.KILL, "as an outage ends"),
)
"""Every run begins with these, so that even a short one has them."""

SLOW_ANSWER_SECONDS = 2.3
"""A host that is stopping begins posts for two seconds, so the part after this answer must wait."""


class Killer:
    """Starts the host and ends it at a random moment.

    Meanwhile a server may go down or come back, and an outage of the model may begin or end. The
    operator is at work from before the start until after the end. The owner gives some answers
    before the start.
    """

    def __init__(self, host, chat, operator, strangers, owner, chance, report):
        self.tally = Counter()
        self._host, self._chance, self._report = host, chance, report
        self._chat, self._servers = chat, list(chat.servers.values())
        self._operator, self._strangers, self._owner = operator, strangers, owner
        self._approved_scripts = itertools.cycle(NEED_APPROVAL)
        self._opening = iter(OPENING)
        self._start_up_seconds = 0.3

    async def start_and_end(self):
        chance, outages = self._chance, self._host.outages
        planned = next(self._opening, None)
        ending, phase = planned or self._choose_ending()
        # One server, the witness, stays up so that it can observe the host's progress.
        witness, other = sorted(chance.sample(self._servers, 2), key=lambda each: each.is_down)
        end_at, server_at, model_at, again_at = (chance.random() for _ in range(4))
        server_changes = chance.random() < (0.7 if other.is_down else 0.3) and not planned
        model_changes = chance.random() < (0.4 if outages.is_on else 0.1) and not planned

        async def go_down_or_come_back(seconds):
            await anyio.sleep(seconds)
            if other.is_down:
                other.is_down = False
            else:
                self._host.lives[-1].lost_a_server = True
                other.go_down()

        async def begin_or_end_an_outage(seconds):
            await anyio.sleep(seconds)
            outages.end() if outages.is_on else outages.begin()

        # Most stops take a few milliseconds, so a second signal must come soon to find the host.
        again_after = 0.1 + 0.2 * again_at if phase == "in a slow, long reply" else 0.02 * again_at
        await self._owner.answer_between_lives()
        async with (
            self._operator.on_duty(needs_turns=phase in NEED_TURNS),
            self._host.running(ending, again_after),
            anyio.create_task_group() as tasks,
        ):
            seconds = end_at * await self._reach(phase, ending, witness)
            if server_changes:
                tasks.start_soon(go_down_or_come_back, seconds * server_at)
            if model_changes:
                tasks.start_soon(begin_or_end_an_outage, seconds * model_at)
            await anyio.sleep(seconds)
        self.tally[f"{ending}s {phase}"] += 1
        self.tally[f"{ending}s with a server down"] += other.is_down
        self.tally[f"{ending}s during an outage"] += outages.is_on
        if phase == "as a reminder fires":
            is_half_fired = reminders.is_one_half_fired(self._host)
            self.tally["kills between a reminder's wake and its record"] += is_half_fired

    def _choose_ending(self):
        [ending] = self._chance.choices(list(ENDINGS), list(ENDINGS.values()))
        phases = KILL_PHASES if ending is Ending.KILL else STOP_PHASES
        [phase] = self._chance.choices(list(phases), list(phases.values()))
        return ending, phase

    async def _reach(self, phase, ending, witness):
        """Waits until the host reaches `phase`, and returns the seconds within which to end it."""
        if phase == "at start-up":
            return self._start_up_seconds

        def sightings():
            is_turn = phase == "as a turn starts"
            return witness.inferences["started"] if is_turn else len(witness.arrivals)

        began, before, pager = time.monotonic(), sightings(), self._chat.pager
        with self._report.in_time("the host did not connect"):
            if phase == "as it connects":
                greeted = len(pager.greeted_at)
                await pager.progress.until(lambda: len(pager.greeted_at) > greeted)
                return LATENCY_SECONDS
            await witness.connected_after(witness.connections)
        self._start_up_seconds = time.monotonic() - began
        # Scale by the start-up time, so that the host gets just as far on a slow machine.
        longest_life = 1.5 * self._start_up_seconds
        match phase:
            case "at any time":
                return longest_life
            case "at an acknowledgement":
                # Send so many that a premature acknowledgement would come before they are on disk.
                await witness.deliver([self._chat.chatter(witness.rooms[0]) for _ in range(200)])
                return 0
            case "in a slow, long reply":
                with self._report.in_time("a long reply did not begin"):
                    await self._hold_up_a_long_reply(ending, witness)
                return 0
            case "in an approved call":
                with self._report.in_time("an approved call did not begin"):
                    await self._hold_up_an_approved_call(ending, witness)
                return 0
            case "as a reminder fires":
                self._host.outages.end()
                with self._report.in_time("the host did not take a request for a reminder"):
                    await reminders.wait_for_one_to_fire(self._host, self._chat, witness)
                return 0
            case "with a request open":
                with self._report.in_time("a request for approval was not made"):
                    await self._leave_a_request_open(witness)
            case "as an outage ends":
                with self._report.in_time("turns did not go on after an outage"):
                    await self._sit_out_an_outage(witness)
            case "around a pause or resume" | "around a reload" | "around a wake":
                await anyio.sleep(self._chance.uniform(0, longest_life / 2))  # Let turns begin.
                await self._operator.begin(phase.removeprefix("around a "))
                return LATENCY_SECONDS
            case _:
                with anyio.move_on_after(longest_life):  # The turn may wait for a server or model.
                    await witness.progress.until(lambda: sightings() > before)
        return 2 * LATENCY_SECONDS

    async def _hold_up_a_long_reply(self, ending, witness):
        """Asks for a reply of several parts, and waits until the server is sitting on the first."""
        self._host.outages.end()
        # Nobody else writes in this thread, so no later question can take over the turn.
        room = Room(witness.id, "a", f"slow{len(self._host.lives)}")
        # A second signal must not wait for the answer, so in that case it is never in time.
        witness.slow_rooms[room] = SLOW_ANSWER_SECONDS if ending is Ending.CLEAN_STOP else 30
        await witness.deliver([self._chat.question(room, "long")])
        await witness.progress.until(lambda: room not in witness.slow_rooms)

    async def _leave_a_request_open(self, witness):
        """Has a request made that the owner will approve, by command, once the host is down."""
        self._host.outages.end()
        await self._strangers.ask(witness, "erase", APPROVE_WHILE_DOWN, witness.rooms[-1])
        await self._owner.wait_for_one_put_off(COMMAND_WHILE_DOWN)

    async def _hold_up_an_approved_call(self, ending, witness):
        """Has a call or a post approved, and waits until the server is sitting on it."""
        self._host.outages.end()
        script = next(self._approved_scripts)
        there = Room(witness.id, "b", f"slow{len(self._host.lives)}")
        room = Room(witness.id, script) if script == "erase" else there
        witness.slow_rooms[room] = SLOW_ANSWER_SECONDS if ending is Ending.CLEAN_STOP else 30
        while room in witness.slow_rooms:
            await self._strangers.ask(witness, script, APPROVE_AT_ONCE, there)
            with anyio.move_on_after(3):  # A reload may cut the call off, so ask again.
                await witness.progress.until(lambda: room not in witness.slow_rooms)

    async def _sit_out_an_outage(self, witness):
        """Lets an outage hit a turn, ends it, and waits until that same host finishes a turn."""
        outages, posts = self._host.outages, len(witness.arrivals)
        await witness.deliver([self._chat.question(witness.rooms[0], "lookup")])
        if not outages.is_on:
            await witness.progress.until(lambda: len(witness.arrivals) > posts)
            outages.begin()  # A turn has just posted, so this is often in the middle of it.
        since = datetime.now(UTC)
        while not any(f.time > since and f.purpose != "summary" for f in outages.failures()):
            await anyio.sleep(0.05)
        outages.end()
        completed = witness.inferences["completed"]
        await witness.progress.until(lambda: witness.inferences["completed"] > completed)
