"""Measures finding the nearest 20 of 100,000 vectors, using the index as a real search does."""

import statistics
from datetime import UTC, datetime, timedelta

import anyio
import numpy as np

from benchmarks.figures import Figure, took_ms
from host_core import Destination, HistoryEntry, Place
from mcpl_host_semantic.index import Index, Progress, Selection

START = datetime(2027, 1, 1, tzinfo=UTC)
SIZE, TOP, WIDTH, RUNS = 100_000, 20, 384, 31


def entry(number):
    return HistoryEntry(
        id=f"m{number}",
        kind="heard",
        time=START + timedelta(seconds=number),
        text=f"message {number}",
        server_id="chat",
        place=Place(Destination("chat", f"c{number % 2}")),
    )


async def fill(index, vectors):
    for start in range(0, len(vectors), 5000):
        page = vectors[start : start + 5000]
        entries = [entry(start + offset) for offset in range(len(page))]
        records, texts = await index.prepare(entries, with_notes=False)
        await index.add_vectors(texts, [vector.tobytes() for vector in page])
        await index.put(Progress(), records)


async def median_ms(work, queries):
    return statistics.median([await took_ms(work, query) for query in queries])


async def _milliseconds(folder, size):
    vectors = np.random.default_rng(0).standard_normal((size, WIDTH), np.float32)
    vectors /= np.linalg.norm(vectors, axis=1, keepdims=True)
    index = Index(lambda: folder / "index.sqlite3")
    await index.open()
    await fill(index, vectors)

    async def search(query, **filters):
        hits = await index.search(query.tobytes(), Selection(limit=TOP, **filters))
        await index.counts()
        return {hit.shown["id"] for hit in hits}

    async def filtered(query):
        times = {"since": START + timedelta(seconds=10), "until": START + timedelta(days=999)}
        where = {"server_id": "chat", "channel_id": "c0"}
        return await search(query, **times, **where, summaries=False, min_score=-0.5)

    async def bare(query):
        return {f"m{row}" for row in np.argpartition(-(vectors @ query), TOP)[:TOP]}

    figures = {
        "The first search, which loads the vectors": await median_ms(search, vectors[:1]),
        "A search": await median_ms(search, vectors[:RUNS]),
        "A search with every filter": await median_ms(filtered, vectors[:RUNS]),
        "bare numpy": await median_ms(bare, vectors[:RUNS]),
    }
    assert await search(vectors[7]) == await bare(vectors[7])
    assert len(await filtered(vectors[7])) == TOP
    await index.close()
    return figures


def measure(folder, scale):
    ms = anyio.run(_milliseconds, folder, scale.of(SIZE))
    baseline = ms.pop("bare numpy")
    for name, took in ms.items():
        yield Figure(name, took, "ms", "bare numpy", baseline)
