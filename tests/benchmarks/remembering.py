"""Measures importing a large history, recalling from it, and forgetting one person in it."""

import json
import os
import random
import statistics
import subprocess
import sys
import time
from datetime import UTC, datetime, timedelta
from pathlib import Path

import anyio

from benchmarks import corpus, stores
from benchmarks.figures import Figure, median_ms, took_ms
from benchmarks.history import Peek
from host_core import HistoryQuery, HistoryScope
from host_core.testing import Rig

PEOPLE, QUESTIONS = 1000, 100
START = datetime(2019, 1, 1, tzinfo=UTC)


def write_lines(path, count):
    with path.open("w") as file:
        for n, text in enumerate(corpus.texts(count)):
            where = {"serverId": "chat", "channelId": f"room-{n % stores.ROOMS}", "messageId": n}
            when = {"timestamp": (START + timedelta(minutes=n)).isoformat()}
            who = {"author": f"P{n % PEOPLE}", "authorId": f"p{n % PEOPLE}"}
            print(json.dumps(where | when | who | {"text": text}), file=file)


def run(folder, *arguments):
    """Runs a command, and returns its seconds and its peak memory in MB."""
    began, program = time.perf_counter(), Path(sys.executable).with_name("mcpl-host")
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen([program, *arguments], cwd=folder, **quiet) as process:
        _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - began, usage.ru_maxrss / (1e6 if sys.platform == "darwin" else 1e3)


def imported(folder, count):
    folder.mkdir()
    (folder / "mcpl-host.toml").write_text("plugins.enable = []\n[servers.chat]")
    write_lines(folder / "old.jsonl", count)
    return run(folder, "history", "import", "old.jsonl")


def questions(count):
    """Returns questions of two to six words, drawn like a message's but for the commonest fifty."""
    rng, words = random.Random(0), corpus.vocabulary()[50:]
    weights = [1 / rank for rank in range(51, len(words) + 51)]
    return [
        f"when was the {' '.join(rng.choices(words, weights, k=rng.randint(2, 6)))}?"
        for _ in range(count)
    ]


async def queries(folder, scale):
    async with Rig(folder) as rig:
        await rig.start(plugins=[peek := Peek()])
        history, everything = peek.context.history, HistoryScope()

        async def recall(question, scope):
            await history.recall(question, scope, limit=10)

        figures = []
        for name, scope in (
            ("", everything),
            (" in one channel", HistoryScope(server_id="chat", channel_id="room-3")),
        ):
            times = sorted(
                [await took_ms(recall, q, scope) for q in questions(scale.of(QUESTIONS, 3))]
            )
            figures.append(
                Figure(f"Recall{name}, the median", statistics.median(times), "ms", at_most=50)
            )
            figures.append(Figure(f"Recall{name}, nine in ten", times[len(times) * 9 // 10], "ms"))
        for name, word in ("common", "the"), ("rare", corpus.RARE):

            async def search(word=word):
                await history.search(HistoryQuery(word), everything, limit=20)

            figures.append(
                Figure(f"Search by time, a {name} word", await median_ms(search, 5), "ms")
            )
        return figures


def measure(folder, scale):
    count = scale.of(stores.LARGE)
    _, megabytes_for_few = imported(folder / "small", count // 10)
    seconds, megabytes = imported(large := folder / "large", count)
    yield Figure(f"Importing {count:,}", count / seconds, "a second")
    yield Figure("Its peak memory", megabytes, "MB", "a tenth as many", megabytes_for_few)
    yield from anyio.run(queries, large, scale)
    seconds, _ = run(large, "forget", "--server", "chat", "--author", "p7", "--yes")
    yield Figure(f"Forgetting one of {PEOPLE:,} people", seconds, "s")
