"""Kills and stops a real host at random instants, under traffic and through outages of the model.

Meanwhile an operator pauses, reloads and wakes the agent, an owner answers strangers' requests for
approval, and the agent sets reminders. The run then checks what was lost, repeated, left
unanswered, left unreported, disobeyed, done without approval or shown to the wrong circle.
"""

import random
from collections import Counter, deque

import anyio
import click

from endurance import reminders
from endurance.approvals import OPEN, read_approvals
from endurance.audit import audit
from endurance.chat import THREADS, open_chat
from endurance.killer import LATENCY_SECONDS, Killer
from endurance.owner import PLANS_FOR_A_RUNNING_HOST, Owner
from endurance.process import Ending, HostProcess
from endurance.report import Report, run_and_print
from endurance.scripts import REMIND, SCRIPTS
from endurance.steering import Operator
from endurance.strangers import Strangers
from host_core.tasks import background

TRANSPORTS = {"socket": "tcp", "child": "stdio"}


async def crash(folder, *, seed, kills):
    """Kills the host `kills` times, lets it finish its work, and returns the audit's report.

    The stops by SIGTERM come on top of the kills.
    """
    report, chance = Report(), random.Random(seed)
    async with open_chat(
        TRANSPORTS, random.Random(seed), latency=LATENCY_SECONDS, reconnect_seconds=0.02
    ) as chat:
        host = HostProcess(folder, chat, LATENCY_SECONDS)
        operator = Operator(host, chat, seed, report)
        owner = Owner(host, chat, seed)
        strangers = Strangers(chat, owner, seed)
        killer = Killer(host, chat, operator, strangers, owner, chance, report)
        traffic = Traffic(chat, strangers, seed)
        async with background(traffic.run), background(owner.run):
            while _endings(host)[Ending.KILL] < kills and not report.failures:
                await killer.start_and_end()
            report.figures |= {f"{each}s": _endings(host)[each] for each in Ending}
            host.outages.end()
            for server in chat.servers.values():
                server.is_down = False
            await owner.answer_between_lives(is_last=True)
            async with host.running(Ending.CLEAN_STOP):
                await operator.do_one_of_each()
                with report.in_time("the host did not come to rest"):
                    await traffic.finish()
                    await reminders.wait_for_all_to_fire(host)
                    await strangers.ask_one_of_each(PLANS_FOR_A_RUNNING_HOST)
                    await chat.come_to_rest()
                    await host.wait_idle()
                with report.in_time("the requests for approval were not settled"):
                    while not owner.is_idle or any(a.state in OPEN for a in read_approvals(host)):
                        await anyio.sleep(0.1)
                    await host.wait_idle()
    report.figures |= dict(sorted((+killer.tally).items()))
    await audit(report, host, chat, operator, strangers, owner)
    return report


def _endings(host):
    return Counter(life.ending for life in host.lives)


class Traffic:
    """Writes in all channels independently, so that several deliveries are in flight at once."""

    def __init__(self, chat, strangers, seed):
        self._chat, self._strangers, self._seed = chat, strangers, seed
        self._is_finishing, self._finished = False, anyio.Event()

    async def run(self):
        async with anyio.create_task_group() as writers:
            for server in self._chat.servers.values():
                writers.start_soon(self._strangers.keep_asking, server, lambda: self._is_finishing)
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
                script = chance.choice([*SCRIPTS, REMIND, REMIND])
                batch.append(chat.question(chance.choice(rooms), script))
            # Real servers sometimes resend a message that was already acknowledged.
            again = [chance.choice(recent)] if recent and chance.random() < 0.3 else []
            await server.deliver(again + batch)
            recent.extend(batch)
            await anyio.sleep(chance.uniform(0, 0.13))


@click.command(help=__doc__)
@click.option("--kills", default=200, show_default=True, help="Stops by SIGTERM come on top.")
@click.option("--seed", type=int, default=lambda: random.randrange(10**6), show_default="random")
def main(**options):
    run_and_print(crash, **options)


if __name__ == "__main__":
    main()
