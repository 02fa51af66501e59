"""Measures a search by a turn in a small circle, against the same search over the whole store."""

import asyncio
import contextvars
import shutil
import statistics
from uuid import uuid4

import anyio

from benchmarks import circle_stores, stores
from benchmarks.corpus import RARE, vocabulary
from benchmarks.figures import Figure, took_ms
from host_core import HistoryQuery, HistoryScope, Tool, hookimpl
from host_core.testing import Rig, StandInServer, call, channel, reply

RUNS = 21
ABSENT = "a word common only elsewhere"


def words():
    return {
        "a rare word": RARE,
        "a middling word": next(word for word in vocabulary()[2000:] if len(word) == 6),
        "a common word": "the",
        ABSENT: circle_stores.absent_word(),
    }


class Searcher:
    """A plugin whose tool times searches through `context.history`, in its turn and outside it."""

    def __init__(self, runs):
        self.runs, self.figures, self.readable = runs, [], 0

    @hookimpl
    def mcpl_tools(self, context):
        self.context = context
        return [Tool(name="measure", description="Measures.", run=self.measure)]

    async def search(self, word):
        return await self.context.history.search(HistoryQuery(word), HistoryScope(), limit=20)

    async def measure(self, arguments, round):
        while (await self.search(RARE)).behind:
            await anyio.sleep(0.1)
        counts = await self.context.history.count(HistoryScope())
        self.readable = sum(each.entries for each in counts)
        for name, word in words().items():
            hits = len((await self.search(word)).entries)
            all_hits = len((await _outside_the_turn(self.search(word))).entries)
            assert name != ABSENT or (hits, all_hits) == (0, 20), (hits, all_hits)
            runs = [
                (
                    await took_ms(self.search, word),
                    await _outside_the_turn(took_ms(self.search, word)),
                )
                for _ in range(self.runs)
            ]
            took, baseline = map(statistics.median, zip(*runs, strict=True))
            self.figures.append((f"{name} ({hits} hits, of {all_hits})", took, baseline))
        return "done"


def _outside_the_turn(work):
    """Runs work in a task that belongs to no turn, and so reads every circle."""
    return asyncio.create_task(work, context=contextvars.Context())


async def _search_in(room, folder, tables, runs):
    chat, searcher = StandInServer("chat0", [channel(room)]), Searcher(runs)
    async with Rig(folder) as rig:
        await rig.start(chat, plugins=[searcher], **tables)
        rig.model.will(reply(call("measure")))
        await chat.hear(room, "go", messageId=str(uuid4()))
        await rig.host.wait_idle()
        assert len(searcher.figures) == len(words()), rig.model.results()
    return searcher


def measure(folder, scale):
    """Yields the figures with the public rooms in `shared`, and then with `shared` empty."""
    room = f"room-{circle_stores.private_rooms(scale)[0]}"
    public = {"name": "public", "channel": [f"room-{number}" for number in range(stores.ROOMS)]}
    shutil.copytree(circle_stores.divided(scale), copy := folder / "store")
    for tables in circle_stores.ISOLATED, circle_stores.ISOLATED | {"circles": [public]}:
        circle_stores.apply_rules(copy, tables)
        searcher = anyio.run(_search_in, room, copy, tables, scale.of(RUNS, least=3))
        for name, took, baseline in searcher.figures:
            name = f"Reading {searcher.readable:,} messages, {name}"
            yield Figure(name, took, "ms", "unrestricted", baseline, at_most=2, or_within=10)
    shutil.rmtree(copy)
