"""Reads and writes the index's tables. The caller holds the transaction."""

import json
from collections.abc import Iterable, Sequence
from sqlite3 import Connection
from typing import NamedTuple

from attrs import astuple

from mcpl_host_semantic.index.values import Counts, Hit, Progress, Record, digest_of


class Row(NamedTuple):
    """What ranking needs of one passage."""

    entry: int
    part: int
    time: int
    level: int
    server: str | None
    channel: str | None
    vector: bytes


def progress(db: Connection) -> Progress:
    found = db.execute("SELECT * FROM progress")
    names = [column[0] for column in found.description]
    return Progress(**dict(zip(names, found.fetchone() or (), strict=False)))


def save_progress(db: Connection, progress: Progress) -> None:
    db.execute("DELETE FROM progress")
    db.execute("INSERT INTO progress VALUES (?, ?, ?, ?, ?, ?, ?, ?)", astuple(progress))


def without_vectors(db: Connection, records: Iterable[Record]) -> list[str]:
    texts = dict.fromkeys(text for record in records for text in record.passages)
    known = "SELECT 1 FROM vectors WHERE digest = ?"
    return [text for text in texts if not db.execute(known, (digest_of(text),)).fetchone()]


def add_vectors(db: Connection, texts: Sequence[str], vectors: Sequence[bytes | None]) -> None:
    rows = zip(map(digest_of, texts), vectors, strict=True)
    db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)


def put(db: Connection, records: Sequence[Record], walk: int) -> list[int]:
    """Makes these the only entries of their messages. Returns the ids of those that they oust."""
    current = {record.digest for record in records}
    of_message = "SELECT id, digest FROM entries WHERE message = ?"
    ousted = [
        entry
        for message in {record.message for record in records}
        for entry, digest in db.execute(of_message, (message,))
        if digest not in current
    ]
    for record in records:
        seen = db.execute("UPDATE entries SET walk = ? WHERE digest = ?", (walk, record.digest))
        if not seen.rowcount:
            _insert(db, record, walk)
    delete(db, ousted)
    return ousted


def delete(db: Connection, entries: Iterable[int]) -> None:
    """With the vectors that no other entry shares."""
    unused = (
        "DELETE FROM vectors WHERE digest = ?"
        " AND NOT EXISTS (SELECT 1 FROM passages WHERE digest = vectors.digest)"
    )
    for entry in entries:
        digests = db.execute("SELECT digest FROM passages WHERE entry = ?", (entry,)).fetchall()
        db.execute("DELETE FROM entries WHERE id = ?", (entry,))
        db.executemany(unused, digests)


def private_entries(db: Connection) -> list[int]:
    return [entry for (entry,) in db.execute("SELECT id FROM entries WHERE private")]


def entries_missed_by(db: Connection, walk: int) -> list[int]:
    return [entry for (entry,) in db.execute("SELECT id FROM entries WHERE walk != ?", (walk,))]


def rows_after(db: Connection, entry: int, limit: int) -> tuple[list[Row], int | None]:
    """The passages of the next `limit` entries, and the id of the last of those, if any."""
    (last,) = db.execute(
        "SELECT max(id) FROM (SELECT id FROM entries WHERE id > ? ORDER BY id LIMIT ?)",
        (entry, limit),
    ).fetchone()
    found = db.execute(
        "SELECT id, part, time, level, server, channel, vector FROM entries"
        " JOIN passages ON entry = id JOIN vectors ON vectors.digest = passages.digest"
        " WHERE id > ? AND id <= ? AND vector IS NOT NULL",
        (entry, last),
    )
    return list(map(Row._make, found)), last


def has_entries_after(db: Connection, entry: int) -> bool:
    return bool(db.execute("SELECT 1 FROM entries WHERE id > ? LIMIT 1", (entry,)).fetchone())


def hit(db: Connection, entry: int, part: int, score: float) -> Hit:
    shown, text, last = db.execute(
        "SELECT shown, text, (SELECT max(part) FROM passages WHERE entry = :entry)"
        " FROM entries JOIN passages ON entry = id WHERE id = :entry AND part = :part",
        {"entry": entry, "part": part},
    ).fetchone()
    return Hit(json.loads(shown), score, f"{'…' * (part > 0)}{text}{'…' * (part < last)}")


def counts(db: Connection) -> Counts:
    (entries,) = db.execute("SELECT count(*) FROM entries").fetchone()
    (rejected,) = db.execute("SELECT count(*) FROM vectors WHERE vector IS NULL").fetchone()
    return Counts(entries, rejected)


def _insert(db: Connection, record: Record, walk: int) -> None:
    where = record.time, record.level, record.server, record.channel
    entry = db.execute(
        "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (record.digest, record.message, walk, *where, record.private, record.shown),
    ).lastrowid
    db.executemany(
        "INSERT INTO passages VALUES (?, ?, ?, ?)",
        ((entry, part, digest_of(text), text) for part, text in enumerate(record.passages)),
    )
