"""Measures how fast messages are stored, indexed and acknowledged, in batches of 16."""

import shutil
import sqlite3
from collections import Counter
from contextlib import closing

from benchmarks import agents, corpus, stores
from benchmarks.figures import Figure, seconds
from benchmarks.model import instant_model
from host_core.search import matching

BATCH, BATCHES, RUNS = 16, 125, 20
WAYS = {
    "four batches in flight": (1, 4),
    "one batch in flight": (1, 1),
    "the same, each from 16 channels": (BATCH, 1),
}
"""For each case, the number of channels in a batch, and of batches that may be unacknowledged."""


def measure(folder, scale):
    """Yields the rates. Each is taken over all runs, so that it includes the index's merges."""
    stored, runs = scale.of(stores.LARGE), scale.of(RUNS)
    for copy in "data", "bare":
        shutil.copytree(stores.filled(scale, stored) / "data", folder / copy)
    count, took = runs * BATCHES * BATCH, Counter()
    texts = corpus.texts(len(WAYS) * count)
    with (
        instant_model() as model,
        agents.host_with_everything(folder, model, [agents.server_command(stores.ROOMS)]) as host,
        closing(sqlite3.connect(folder / "bare" / "history.sqlite3")) as db,
    ):
        db.execute("PRAGMA synchronous = FULL")
        db.execute("CREATE TABLE plain (id INTEGER PRIMARY KEY, text TEXT)")
        db.execute("INSERT INTO plain VALUES (?, '')", (stored,))
        for _ in range(runs):
            for name, way in WAYS.items():
                batches = [[next(texts) for _ in range(BATCH)] for _ in range(BATCHES)]
                took[name] += host.order("chatter", batches, *way)
            folded = [[(text, matching.indexed(text)) for text in batch] for batch in batches]
            took["bare"] += seconds(_insert, db, folded)
    with closing(sqlite3.connect(folder / "data" / "history.sqlite3")) as db:
        (indexed,) = db.execute("SELECT count(*) FROM entries").fetchone()
    assert indexed == stored + len(WAYS) * count
    for copy in "data", "bare":
        shutil.rmtree(folder / copy)
    for way in WAYS:
        name, rate = f"At {stored:,}, {way}", count / took[way]
        yield Figure(name, rate, "a second", "bare SQLite", count / took["bare"], at_least=0.5)


def _insert(db, batches):
    """The baseline: stores only the text, and adds it to the host's own trigram index."""
    for batch in batches:
        with db:
            for text, folded in batch:
                row = db.execute("INSERT INTO plain VALUES (NULL, ?)", (text,)).lastrowid
                db.execute("INSERT INTO trigrams (rowid, folded) VALUES (?, ?)", (row, folded))
