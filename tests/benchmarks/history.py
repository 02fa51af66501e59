"""Measures search, start-up and a turn when the history is large."""

import shutil
import sqlite3
import statistics
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta

import anyio

from benchmarks import stores
from benchmarks.corpus import RARE, vocabulary
from benchmarks.figures import Figure, median_ms
from host_core import HistoryQuery, HistoryScope, hookimpl
from host_core.testing import Rig, StandInServer, channel

SMALL, RESTARTS = 1000, 15


class Peek:
    """A plugin that captures its `PluginContext`, so that the benchmark can search history."""

    @hookimpl
    def mcpl_tools(self, context):
        self.context = context


def queries():
    """Yields the name, query and scope of each search to measure."""
    words, everything = vocabulary(), HistoryScope()
    middling = next(word for word in words[2000:] if len(word) == 6)
    long_ago = HistoryScope(until=datetime.now(UTC) - timedelta(days=3650))
    yield "a common word", HistoryQuery("the"), everything
    yield "a middling word", HistoryQuery(middling), everything
    yield "a rare word", HistoryQuery(RARE), everything
    yield "a common word in one channel", HistoryQuery("the"), HistoryScope(channel_id="room-3")
    yield "an absent phrase of common words", HistoryQuery("the and that the " * 3), everything
    yield "two common letters", HistoryQuery("th"), everything
    yield "two letters in an absent case", HistoryQuery("tH", case_sensitive=True), everything
    yield "two absent letters", HistoryQuery("eq"), everything
    yield "two absent CJK characters", HistoryQuery("東京"), everything
    yield "a common part, as a whole word", HistoryQuery("tha", whole_word=True), everything
    yield "a common word in an absent case", HistoryQuery("THE", case_sensitive=True), everything
    yield "a common word by an absent author", HistoryQuery("the"), HistoryScope(authors=("bo",))
    yield "a common word, too long ago", HistoryQuery("the"), long_ago
    yield "a rare regex", HistoryQuery(r"\bzephyr\w+|lantern", regex=True), everything
    yield "an absent regex with no word in it", HistoryQuery(r"\d{4}", regex=True), everything


async def searches(folder, scale):
    """Returns a figure for each query.

    The baseline is a `LIKE` scan of the same table, newest first, which also stops at 20 matches.
    """
    figures = []
    async with Rig(folder) as rig:
        await rig.start(plugins=[peek := Peek()])
        history = peek.context.history
        with closing(sqlite3.connect(folder / "data" / "history.sqlite3")) as db:
            for name, query, scope in queries():

                async def search(query=query, scope=scope):
                    return await history.search(query, scope, limit=20)

                async def scan(query=query):
                    sql = "SELECT text FROM entries WHERE text LIKE ? ORDER BY id DESC LIMIT 20"
                    db.execute(sql, (f"%{query.text}%",)).fetchall()

                name = f"{name[0].upper() + name[1:]} ({len((await search()).entries)} hits)"
                is_plain = query == HistoryQuery(query.text) and scope == HistoryScope()
                scanned = await median_ms(scan, 3) if is_plain else None
                took = await median_ms(search, scale.of(7))
                figures.append(Figure(name, took, "ms", "a scan", scanned))
    return figures


async def start_up_and_turn(folder):
    """Returns the seconds taken by start-up, by the first turn and by the second."""
    rooms = [channel(f"room-{number}") for number in range(stores.ROOMS)]
    async with Rig(folder) as rig:
        began = time.perf_counter()
        await rig.start(chat := StandInServer("chat0", rooms))
        started = time.perf_counter()
        await rig.turn(chat, "room-0", "Hello.", messageId=str(began))
        answered = time.perf_counter()
        await rig.turn(chat, "room-0", "Hello again.", messageId=str(answered))
        assert len(chat.posts) == 2
        return started - began, answered - started, time.perf_counter() - answered


def measure(folder, scale):
    small, large = folder / "small", folder / "large"
    count = scale.of(stores.LARGE)
    shutil.copytree(stores.filled(scale, SMALL), small)
    shutil.copytree(stores.filled(scale, count), large)
    megabytes = (large / "data" / "history.sqlite3").stat().st_size / 1e6
    yield Figure(f"The store, at {count:,}", megabytes, "MB")
    yield from anyio.run(searches, large, scale)
    first, *runs = (
        [anyio.run(start_up_and_turn, each) for each in (small, large)]
        for _ in range(scale.of(RESTARTS) + 1)
    )
    yield Figure("A turn that finds it all unread", 1000 * first[1][1], "ms")
    for index, name in enumerate(("Start-up", "The first turn after it", "The next turn")):
        few, many = (statistics.median(run[size][index] for run in runs) for size in (0, 1))
        yield Figure(name, 1000 * many, "ms", f"at {SMALL:,}", 1000 * few)
    shutil.rmtree(large)
