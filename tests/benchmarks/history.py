"""Search, start-up and a turn with a large history. `make benchmark` runs it."""

import itertools
import random
import sqlite3
import statistics
import sys
import tempfile
import time
from contextlib import closing
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio
import click
from rich.progress import Console, track

from host_core import HistoryQuery, HistoryScope, hookimpl
from host_core.testing import Rig, StandInServer, channel

SMALL, BATCH, ROOMS = 1000, 500, 20
RARE = "zephyrine"
LETTERS = "eeeeeetttttaaaaoooiiinnnsssrrhhlldcumfpgwybvk"


def vocabulary():
    rng = random.Random(1)
    made_up = ("".join(rng.choices(LETTERS, k=rng.randint(2, 9))) for _ in range(50_000))
    return ["the", "and", "that", *made_up]


def texts(count):
    """Words by Zipf's law, about 115 characters to a message. The rare word is in three."""
    rng, words = random.Random(2), vocabulary()
    weights = list(itertools.accumulate(1 / rank for rank in range(1, len(words) + 1)))
    for number in range(count):
        text = " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(3, 34)))
        yield text.capitalize() + (f" {RARE}" if number in (7, count // 3, count // 2) else "")


class Peek:
    @hookimpl
    def mcpl_tools(self, context):
        self.context = context


def server():
    return StandInServer("chat", [channel(f"room-{number}") for number in range(ROOMS)])


async def fill(folder, count):
    """Over a socket, as a server would. The first turn then meets it all as a backlog."""
    if (folder / "full").exists():
        return
    async with Rig(folder) as rig:
        await rig.start(chat := server())
        source, rooms = texts(count), itertools.cycle(chat.channels)
        began = time.perf_counter()
        for _ in track(range(count // BATCH), f"Storing {count:,}", console=Console(stderr=True)):
            batch = [
                chat.message(next(rooms)["id"], text, tags=["chat:ambient"])
                for text in itertools.islice(source, BATCH)
            ]
            await chat.request("channels/incoming", {"messages": batch})
        stored = time.perf_counter()
        await rig.turn(chat, "room-0", "Hello.")
        print(
            f"{count:,} messages: {count / (stored - began):,.0f} a second; the first turn "
            f"and {len(rig.model.summaries)} summaries took {time.perf_counter() - stored:.2f} s"
        )
    (folder / "full").touch()


async def median_ms(work, times):
    took = []
    for _ in range(times):
        began = time.perf_counter()
        await work()
        took.append(time.perf_counter() - began)
    return statistics.median(took) * 1000


def queries():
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


async def searches(folder):
    """The baseline scans the same table, newest first, and stops at 20 too."""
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

                hits, took = len((await search()).entries), await median_ms(search, 7)
                line = f"{name:36}{hits:3} hits {took:8.1f} ms"
                if query == HistoryQuery(query.text) and scope == HistoryScope():
                    scanned = await median_ms(scan, 3)
                    line += f"   scan {scanned:7.2f} ms   {scanned / took:6.2f} times as fast"
                print(line)


async def start_up_and_turn(folder):
    async with Rig(folder) as rig:
        began = time.perf_counter()
        await rig.start(chat := server())
        started = time.perf_counter()
        await rig.turn(chat, "room-0", "Hello.", messageId=str(began))
        answered = time.perf_counter()
        await rig.turn(chat, "room-0", "Hello again.", messageId=str(answered))
        assert len(chat.posts) == 2
        return started - began, answered - started, time.perf_counter() - answered


async def measure(folder, count):
    small, large = folder / str(SMALL), folder / str(count)
    await fill(small, SMALL)
    await fill(large, count)
    print(f"The store takes {(large / 'data' / 'history.sqlite3').stat().st_size / 1e6:,.0f} MB.")
    await searches(large)
    runs = [[await start_up_and_turn(each) for each in (small, large)] for _ in range(15)]
    for index, name in enumerate(("start-up", "the first turn after it", "the next turn")):
        few, many = (statistics.median(run[size][index] for run in runs) for size in (0, 1))
        print(f"{name:45}{many * 1000:8.1f} ms   {many / few:.2f} times its cost at {SMALL:,}")


@click.command()
@click.option("--messages", default=1_000_000, show_default=True)
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the stores here, for reuse.")
def main(messages, keep):
    print(f"Python {sys.version.split()[0]}, SQLite {sqlite3.sqlite_version}")
    with tempfile.TemporaryDirectory() as folder:
        anyio.run(measure, keep or Path(folder), messages)


if __name__ == "__main__":
    main()
