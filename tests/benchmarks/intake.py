"""Messages stored, indexed and acknowledged, in batches that each wait for the one before."""

import shutil
import sqlite3
from contextlib import closing

from benchmarks import agents, corpus, stores
from benchmarks.figures import Figure, seconds
from benchmarks.model import instant_model
from host_core.history import matching

BATCH, BATCHES, RUNS = 16, 125, 30


def measure(folder, scale):
    """The rate is over all runs, so that it pays for the index's merges too."""
    stored, runs = scale.of(stores.LARGE), scale.of(RUNS)
    for copy in "data", "bare":
        shutil.copytree(stores.filled(scale, stored) / "data", folder / copy)
    count, ours, bare = runs * BATCHES * BATCH, 0, 0
    texts = corpus.texts(count)
    with (
        instant_model() as model,
        agents.host(folder, model, [agents.server_command(stores.ROOMS)]) as host,
        closing(sqlite3.connect(folder / "bare" / "history.sqlite3")) as db,
    ):
        db.execute("PRAGMA synchronous = FULL")
        db.execute("CREATE TABLE plain (id INTEGER PRIMARY KEY, text TEXT)")
        db.execute("INSERT INTO plain VALUES (?, '')", (stored,))
        for _ in range(runs):
            batches = [[next(texts) for _ in range(BATCH)] for _ in range(BATCHES)]
            ours += host.order("chatter", batches)
            bare += seconds(_insert, db, [[(t, matching.indexed(t)) for t in b] for b in batches])
    with closing(sqlite3.connect(folder / "data" / "history.sqlite3")) as db:
        assert db.execute("SELECT count(*) FROM entries").fetchone()[0] == stored + count
    for copy in "data", "bare":
        shutil.rmtree(folder / copy)
    name = f"Intake at {stored:,}"
    yield Figure(name, count / ours, "a second", at_least=5000)
    yield Figure(name, count / ours, "a second", "bare SQLite", count / bare)


def _insert(db, batches):
    """Only the text, and the host's own trigram index."""
    for batch in batches:
        with db:
            for text, folded in batch:
                row = db.execute("INSERT INTO plain VALUES (NULL, ?)", (text,)).lastrowid
                db.execute("INSERT INTO trigrams (rowid, folded) VALUES (?, ?)", (row, folded))
