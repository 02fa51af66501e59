"""Kills a real host at random instants under traffic, then checks what was lost or repeated."""

import random
import time
from collections import Counter, deque
from datetime import UTC, datetime
from signal import SIGKILL, SIGTERM

import anyio
import click

from endurance.audit import audit
from endurance.chat import THREADS, open_chat
from endurance.process import HostProcess
from endurance.report import Report, run_and_print
from endurance.scripts import SCRIPTS
from host_core.tasks import background

TRANSPORTS = {"socket": "tcp", "child": "stdio"}
LATENCY_SECONDS = 0.015
PHASES = {
    "at start-up": 1,
    "at an acknowledgement": 2,
    "as a turn starts": 3,
    "around a post or call": 3,
    "at any time": 3,
}
"""The phases in which a kill can come, with their weights.

The first turn to start after a kill is usually a resumed one.
"""


async def crash(folder, *, seed, kills):
    """Kills the host `kills` times, lets it finish its work, and returns the audit's report."""
    report, chance = Report(), random.Random(seed)
    async with open_chat(
        TRANSPORTS, random.Random(seed), latency=LATENCY_SECONDS, reconnect_seconds=0.02
    ) as chat:
        host = HostProcess(folder, chat, LATENCY_SECONDS)
        killer, traffic = Killer(host, chat, chance, report), Traffic(chat, seed)
        async with background(traffic.run):
            while len(killer.times) < kills and not report.failures:
                await killer.start_and_kill()
            for server in chat.servers.values():
                server.is_down = False
            async with host.running(until_signal=SIGTERM):
                with report.in_time("the host did not come to rest"):
                    await traffic.finish()
                    await chat.come_to_rest()
    report.figures |= {"kills": len(killer.times), **dict(sorted(killer.tally.items()))}
    await audit(report, host, chat, killer.times)
    return report


class Traffic:
    """Writes in all channels independently, so that several deliveries are in flight at once."""

    def __init__(self, chat, seed):
        self._chat, self._seed = chat, seed
        self._is_finishing, self._finished = False, anyio.Event()

    async def run(self):
        async with anyio.create_task_group() as writers:
            for server in self._chat.servers.values():
                for channel in THREADS:
                    writers.start_soon(self._keep_writing, server, channel)
        self._finished.set()

    async def finish(self):
        """Stops writing, and waits until every message written has been acknowledged."""
        self._is_finishing = True
        await self._finished.wait()

    async def _keep_writing(self, server, channel):
        chat, chance = self._chat, random.Random(f"{self._seed} {server.id} {channel}")
        rooms, recent = [room for room in server.rooms if room.channel == channel], deque(maxlen=20)
        while not self._is_finishing:
            batch = [chat.chatter(chance.choice(rooms)) for _ in range(chance.randint(1, 2))]
            if chance.random() < 0.1:
                batch.append(chat.question(chance.choice(rooms), chance.choice(SCRIPTS)))
            # Real servers sometimes resend a message that was already acknowledged.
            again = [chance.choice(recent)] if recent and chance.random() < 0.3 else []
            await server.deliver(again + batch)
            recent.extend(batch)
            await anyio.sleep(chance.uniform(0, 0.08))


class Killer:
    """Starts the host and kills it at a random moment, sometimes with a server going down or up."""

    def __init__(self, host, chat, chance, report):
        self.times, self.tally = [], Counter()
        self._host, self._chance, self._report = host, chance, report
        self._chat, self._servers = chat, list(chat.servers.values())
        self._start_up_seconds = 0.3

    async def start_and_kill(self):
        chance = self._chance
        [phase] = chance.choices(list(PHASES), list(PHASES.values()))
        # The first kill is always at an acknowledgement, so that even a short run has one.
        phase = phase if self.times else "at an acknowledgement"
        # One server, the witness, stays up so that it can observe the host's progress.
        witness, other = sorted(chance.sample(self._servers, 2), key=lambda each: each.is_down)
        kill_at, change_at = chance.random(), chance.random()
        changes = chance.random() < (0.7 if other.is_down else 0.3)

        async def go_down_or_come_back(seconds):
            await anyio.sleep(seconds)
            if other.is_down:
                other.is_down = False
            else:
                other.go_down()

        async with self._host.running(until_signal=SIGKILL), anyio.create_task_group() as tasks:
            seconds = kill_at * await self._reach(phase, witness)
            if changes:
                tasks.start_soon(go_down_or_come_back, seconds * change_at)
            await anyio.sleep(seconds)
        self.times.append(datetime.now(UTC))
        self.tally[f"kills {phase}"] += 1
        self.tally["kills with a server down"] += other.is_down

    async def _reach(self, phase, witness):
        """Waits until the host reaches `phase`, and returns the seconds within which to kill it."""
        if phase == "at start-up":
            return self._start_up_seconds

        def sightings():
            is_turn = phase == "as a turn starts"
            return witness.inferences["started"] if is_turn else len(witness.arrivals)

        began, before = time.monotonic(), sightings()
        with self._report.in_time("the host did not connect"):
            await witness.connected_after(witness.connections)
        self._start_up_seconds = time.monotonic() - began
        # Scale by the start-up time, so that the host gets just as far on a slow machine.
        longest_life = 1.5 * self._start_up_seconds
        if phase == "at any time":
            return longest_life
        if phase == "at an acknowledgement":
            # Send so many that a premature acknowledgement would come before they reach the disk.
            await witness.deliver([self._chat.chatter(witness.rooms[0]) for _ in range(200)])
            return 0
        with anyio.move_on_after(longest_life):  # The turn may wait for the other server.
            await witness.progress.until(lambda: sightings() > before)
        return 2 * LATENCY_SECONDS


@click.command(help=__doc__)
@click.option("--kills", default=200, show_default=True)
@click.option("--seed", type=int, default=lambda: random.randrange(10**6), show_default="random")
def main(**options):
    run_and_print(crash, **options)


if __name__ == "__main__":
    main()
