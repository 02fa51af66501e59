"""Works a real host for a long time, and checks that it ends no bigger than it was once warm."""

import itertools
import math
import random

import anyio
import click

from endurance import vitals
from endurance.audit import audit
from endurance.chat import open_chat
from endurance.circles import MOST_TURNS
from endurance.process import Ending, HostProcess
from endurance.report import Report, run_and_print
from endurance.scripts import SCRIPTS

FLAKY = {"socket": "tcp", "child": "stdio", "web": "ws"}
STEADY = {"steady": "tcp"}
"""This server never disconnects, so it is notified of the end of every turn."""
AT_ONCE = MOST_TURNS + 2
"""How many questions are asked together. It is more than the host may answer at once."""
MODEL_SECONDS = 0.02
MOST_GROWTH = 0.1
SETTLING_SECONDS = 15
"""How long to wait for the counts to fall. It is longer than an idle worker thread lives."""


async def soak(folder, *, seed, messages, turns, reconnects, most_growth=MOST_GROWTH):
    """Runs the load, and returns a report of leaks, memory growth and the audit's findings."""
    report, chance = Report(), random.Random(seed)
    # The host's reconnect delay doubles whenever a recent connection is lost, so start it tiny.
    first_pause = 0.05 / 2 ** (reconnects / len(FLAKY))
    async with open_chat(FLAKY | STEADY, chance, latency=0, reconnect_seconds=first_pause) as chat:
        host = HostProcess(folder, chat, model_latency=MODEL_SECONDS)
        load = Load(chat, chance, report, messages, turns, reconnects)
        async with host.running(Ending.CLEAN_STOP) as process:
            host.lives[-1].lost_a_server = reconnects > 0
            with report.in_time("the host did not connect"):
                for server in chat.all_servers:
                    await server.connected_after(0)
            await load.play_until(max(turns // 10, len(SCRIPTS)))
            warm, memory = await vitals.counts(process, folder), [vitals.resident_mib(process)]
            for tenth in range(2, 11):
                await load.play_until(turns * tenth // 10)
                memory.append(vitals.resident_mib(process))
            with report.in_time("the host did not come to rest"):
                await chat.come_to_rest()
                await host.wait_idle()
            last = await settled_counts(process, folder, warm)
        report.forbid("processes left after the stop", vitals.descendants(process, folder))

    growth = memory[-1] / memory[0] - 1
    report.figures |= {
        "turns": chat.servers["steady"].inferences["completed"],
        "reconnects": sum(server.connections - 1 for server in chat.servers.values()),
        "resident MiB, at each tenth": " ".join(f"{each:.1f}" for each in memory),
        "growth since warm-up": f"{growth:+.1%}",
        **{f"{name}, warm and at the end": f"{warm[name]}, {last[name]}" for name in warm},
    }
    if growth > most_growth:
        report.failures["memory"] = [f"it grew by more than {most_growth:.0%}"]
    report.forbid("kinds of thing left over", left_over(warm, last))
    await audit(report, host, chat)
    return report


def left_over(warm, last):
    """Returns the names of the counts that are higher at the end than after the warm-up."""
    return [name for name in warm if last[name] > warm[name]]


async def settled_counts(process, folder, warm):
    """Polls the host's counts until none is above its `warm` value, or time runs out.

    It has to poll because nothing outside the host is told when a summary finishes or a thread
    ends.
    """
    deadline = anyio.current_time() + SETTLING_SECONDS
    while left_over(warm, last := await vitals.counts(process, folder)):
        if anyio.current_time() > deadline:
            break
        await anyio.sleep(0.1)
    return last


class Load:
    """Asks in several places at a time, spreading the messages evenly over the turns.

    Servers hang up only in every other tenth of the run. The host rightly raises an alert for one
    that keeps hanging up for two minutes, so each needs steady spells.
    """

    def __init__(self, chat, chance, report, messages, turns, reconnects):
        self._chat, self._chance, self._report = chat, chance, report
        self._messages, self._turns = messages, turns
        unsteady = [turn for turn in range(turns) if turn * 10 // turns % 2 == 0]
        self._hang_ups = {unsteady[n * len(unsteady) // reconnects] for n in range(reconnects)}
        self._played, self._flaky = 0, itertools.cycle(FLAKY)
        self._hanging_up = {name: anyio.Lock() for name in FLAKY}

    async def play_until(self, turn):
        while self._played < turn and not self._report.failures:
            numbers = range(self._played, min(self._played + AT_ONCE, turn))
            with self._report.in_time(f"turns {numbers.start + 1} to {numbers.stop} did not end"):
                await self._play(numbers)
            self._played = numbers.stop

    async def _play(self, numbers):
        """Asks each question in a place of its own, so that each gets a turn."""
        chat, free = self._chat, list(self._chat.rooms)
        for number in numbers:
            busy = self._chance.choice(chat.rooms)
            chatter = [chat.chatter(busy) for _ in range(self._share_of_messages(number) - 1)]
            await chat.servers[busy.server].deliver(chatter)
        async with anyio.create_task_group() as askers:
            for number in numbers:
                flaky = next(self._flaky) if number in self._hang_ups else None
                room = self._chance.choice([r for r in free if flaky in (None, r.server)])
                free.remove(room)
                question = chat.question(room, SCRIPTS[number % len(SCRIPTS)])
                server = chat.servers[room.server]
                if flaky:
                    askers.start_soon(self._ask_and_hang_up, server, question)
                else:
                    askers.start_soon(server.deliver, [question])
        steady = chat.servers["steady"]
        await steady.progress.until(lambda: steady.inferences["completed"] >= numbers.stop)

    async def _ask_and_hang_up(self, server, question):
        """Disconnects in mid-turn, so that the host has a request that is never answered."""
        async with self._hanging_up[server.id]:
            server.drops_next_request, connections = True, server.connections
            await server.deliver([question])
            await server.connected_after(connections)

    def _share_of_messages(self, turn):
        before, after = (math.ceil(self._messages * (turn + n) / self._turns) for n in (0, 1))
        return after - before


@click.command(help=__doc__)
@click.option("--messages", default=100_000, show_default=True)
@click.option("--turns", default=2000, show_default=True)
@click.option("--reconnects", default=100, show_default=True, help="At most half the turns.")
@click.option("--seed", default=0, show_default=True)
def main(**options):
    run_and_print(soak, **options)


if __name__ == "__main__":
    main()
