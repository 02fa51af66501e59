"""Measures a warm script's start, and the time that a script adds to each call, in a real host."""

import statistics
from itertools import count

import anyio

from benchmarks.figures import Figure, took_ms
from host_core import Tool, hookimpl
from host_core.testing import Rig, StandInServer, call, channel, reply

CALLS, RUNS = 100, 21


class Stopwatch:
    """A plugin whose tool times calls made through the dispatcher, as the model's calls are."""

    def __init__(self, runs):
        self.runs, self.figures, self.numbers = runs, {}, count()

    @hookimpl
    def mcpl_tools(self):
        async def nothing(arguments, round):
            return "done"

        return [
            Tool(name="nothing", description="Does nothing.", run=nothing),
            Tool(name="measure", description="Measures.", run=self.measure),
        ]

    async def measure(self, arguments, round):
        async def stored(work):
            """Awaits `work`, and then waits for its calls to be stored.

            Calls are stored in the background, so a loop that never waited would not count that.
            """
            await work
            await round.drafts.unsettled(1)

        async def direct(name, times=1):
            for _ in range(times):
                assert not (await round.call(name, {})).is_error

        async def script(code=""):
            number = next(self.numbers)
            result = await round.call("code_execution", {"code": f"{code}\n{number}"})
            assert result.text == str(number), result.text

        loop = f"for _ in range({CALLS}):\n    await tools[%r]({{}})"
        self.figures["cold"] = await took_ms(script)
        works = {
            "tool": lambda: direct("nothing"),
            "script": script,
            "direct nothing": lambda: stored(direct("nothing", CALLS)),
            "scripted nothing": lambda: stored(script(loop % "nothing")),
            "direct chat--read": lambda: stored(direct("chat--read", CALLS)),
            "scripted chat--read": lambda: stored(script(loop % "chat--read")),
        }
        times = {name: [] for name in works}
        for _ in range(self.runs):
            for name, work in works.items():
                times[name].append(await took_ms(work))
                await round.drafts.unsettled(1)
        self.figures |= {name: statistics.median(each) for name, each in times.items()}
        return "done"


async def _milliseconds(folder, runs):
    chat, stopwatch = StandInServer("chat", [channel("a")], tools={"read": "text"}), Stopwatch(runs)
    async with Rig(folder) as rig:
        await rig.start(chat, plugins=["scripts", stopwatch])
        rig.model.will(reply(call("measure")))
        await chat.hear("a", "go")
        await rig.host.wait_idle()
    return stopwatch.figures


def measure(folder, scale):
    ms = anyio.run(_milliseconds, folder, scale.of(RUNS))
    yield Figure("The first script", ms["cold"], "ms")
    yield Figure("A warm script", ms["script"], "ms", "a tool that does nothing", ms["tool"])
    for kind, name in {"a host tool": "nothing", "a server's tool": "chat--read"}.items():
        direct = ms[f"direct {name}"] / CALLS
        scripted = (ms[f"scripted {name}"] - ms["script"]) / CALLS
        yield Figure(f"A script's call of {kind}", scripted, "ms", "direct", direct, by="excess")
