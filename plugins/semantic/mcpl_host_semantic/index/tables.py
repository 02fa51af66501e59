"""The index's tables, and the queries on them. The caller holds a transaction for each query.

No table holds a message's words. Even with `secure_delete`, SQLite can leave a copy of a row in the
unused part of a page, and only rewriting the whole file would be sure to remove it.
"""

import json
import sqlite3
from collections.abc import Collection, Iterable, Sequence

from attrs import astuple, frozen

from mcpl_host_semantic.records import Record, digest_of
from mcpl_host_semantic.selection import Hit, PassageRow

APPLICATION_ID = 0x4D53454D
FORMAT = 2

SCHEMA = f"""
BEGIN;
CREATE TABLE progress (
    cursor INTEGER, rendering TEXT, walk INTEGER, walk_cursor INTEGER,
    landmark TEXT, landmark_cursor INTEGER, source TEXT, signature BLOB
);
-- Ids are never reused, so the copy in memory catches up by reading those above its last.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB UNIQUE, message TEXT, walk INTEGER,
    time INTEGER, level INTEGER, server TEXT, channel TEXT, audience TEXT, is_heard INTEGER,
    thread INTEGER, author_id INTEGER, author_name INTEGER, private INTEGER
);
CREATE INDEX entries_of_message ON entries (message);
CREATE INDEX private_entries ON entries (id) WHERE private;
CREATE TABLE passages (
    entry INTEGER REFERENCES entries ON DELETE CASCADE, part INTEGER, digest BLOB,
    PRIMARY KEY (entry, part)
);
CREATE INDEX passages_by_digest ON passages (digest);
-- There is one vector for each distinct passage. It is null if the model rejected the passage.
CREATE TABLE vectors (digest BLOB PRIMARY KEY, vector BLOB);
CREATE INDEX rejected_vectors ON vectors (digest) WHERE vector IS NULL;
-- The passages of messages that are being embedded. An erasure finds their vectors through this.
CREATE TABLE staged (message TEXT, digest BLOB, PRIMARY KEY (message, digest)) WITHOUT ROWID;
CREATE INDEX staged_by_digest ON staged (digest);
-- Messages that an erasure has changed, and that must be read again. `checked` is 0 at first. For
-- a summary that was still blank, it gives the order in which they were last read.
CREATE TABLE changed (message TEXT PRIMARY KEY, checked INTEGER);
CREATE INDEX changed_in_order ON changed (checked);
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""

_DELETE_UNUSED_VECTOR = """
    DELETE FROM vectors WHERE digest = ?
    AND NOT EXISTS (SELECT 1 FROM passages WHERE digest = vectors.digest)
    AND NOT EXISTS (SELECT 1 FROM staged WHERE digest = vectors.digest)
"""


@frozen(kw_only=True)
class Progress:
    """How far the indexer has read. The fields are the columns of the table `progress`.

    `cursor` is where to read new messages from, and `rendering` is the `History.rendering` that
    they were read with. When that changes, a walk begins: a second pass that reads the older
    messages again. `walk` numbers the passes, and `walk_cursor` is where the current one has got
    to, or None if there is none.

    `landmark` is the id and time of an entry on the page after `landmark_cursor`. If that entry is
    no longer there, history has been replaced. `source` and `signature` identify the model.
    """

    cursor: int = 0
    rendering: str = ""
    walk: int = 0
    walk_cursor: int | None = None
    landmark: str | None = None
    landmark_cursor: int = 0
    source: str = ""
    signature: bytes | None = None

    @property
    def landmark_id(self) -> str | None:
        return self.landmark.partition(" ")[0] if self.landmark else None


@frozen
class Counts:
    """How many entries are indexed, and how many passages the model rejected."""

    entries: int
    rejected_passages: int


def load_progress(db: sqlite3.Connection) -> Progress:
    found = db.execute("SELECT * FROM progress")
    names = [column[0] for column in found.description]
    return Progress(**dict(zip(names, found.fetchone() or (), strict=False)))


def save_progress(db: sqlite3.Connection, progress: Progress) -> None:
    db.execute("DELETE FROM progress")
    db.execute("INSERT INTO progress VALUES (?, ?, ?, ?, ?, ?, ?, ?)", astuple(progress))


def stage(db: sqlite3.Connection, records: Sequence[Record]) -> list[str]:
    """Notes which passages these records need, and returns those that have no vector yet."""
    digests = {text: digest_of(text) for record in records for text in record.passages}
    rows = ((record.message, digests[text]) for record in records for text in record.passages)
    db.executemany("INSERT OR IGNORE INTO staged VALUES (?, ?)", rows)
    known = "SELECT 1 FROM vectors WHERE digest = ?"
    return [text for text, each in digests.items() if not db.execute(known, (each,)).fetchone()]


def is_staged(db: sqlite3.Connection, text: str) -> bool:
    return bool(db.execute("SELECT 1 FROM staged WHERE digest = ?", (digest_of(text),)).fetchone())


def add_vectors(
    db: sqlite3.Connection, texts: Sequence[str], vectors: Sequence[bytes | None]
) -> None:
    """Stores the vectors, except those of passages that were erased while being embedded."""
    db.executemany(
        "INSERT OR REPLACE INTO vectors SELECT digest, ? FROM staged WHERE digest = ? LIMIT 1",
        zip(vectors, map(digest_of, texts), strict=True),
    )


def put_records(db: sqlite3.Connection, records: Sequence[Record], walk: int) -> list[int]:
    """Makes these the only entries of their messages. Returns the ids of those they replace."""
    current = {record.digest for record in records}
    of_message = "SELECT id, digest FROM entries WHERE message = ?"
    messages = {record.message for record in records}
    replaced = [
        entry
        for message in messages
        for entry, digest in db.execute(of_message, (message,))
        if digest not in current
    ]
    for record in records:
        seen = db.execute("UPDATE entries SET walk = ? WHERE digest = ?", (walk, record.digest))
        if not seen.rowcount:
            _insert(db, record, walk)
    delete_entries(db, replaced)
    _unstage(db, messages)
    unmark_changed(db, messages)
    return replaced


def erase(db: sqlite3.Connection, messages: Collection[str]) -> list[int]:
    """Deletes everything about these messages. Returns the ids of the entries that they had."""
    entries = entries_of(db, messages)
    delete_entries(db, entries)
    _unstage(db, messages)
    unmark_changed(db, messages)
    return entries


def mark_changed(db: sqlite3.Connection, messages: Iterable[str], *, checked: bool) -> None:
    (last,) = db.execute("SELECT coalesce(max(checked), 0) FROM changed").fetchone()
    rows = ((message, last + 1 if checked else 0) for message in messages)
    db.executemany("INSERT OR REPLACE INTO changed VALUES (?, ?)", rows)


def unmark_changed(db: sqlite3.Connection, messages: Iterable[str]) -> None:
    db.executemany("DELETE FROM changed WHERE message = ?", ((each,) for each in messages))


def changed(db: sqlite3.Connection, limit: int, *, checked: bool) -> list[str]:
    which = "checked > 0" if checked else "checked = 0"
    query = f"SELECT message FROM changed WHERE {which} ORDER BY checked LIMIT ?"
    return [message for (message,) in db.execute(query, (limit,))]


def delete_entries(db: sqlite3.Connection, entries: Iterable[int]) -> None:
    """Deletes entries, and any of their vectors that no other entry shares."""
    for entry in entries:
        digests = db.execute("SELECT digest FROM passages WHERE entry = ?", (entry,)).fetchall()
        db.execute("DELETE FROM entries WHERE id = ?", (entry,))
        db.executemany(_DELETE_UNUSED_VECTOR, digests)


def _unstage(db: sqlite3.Connection, messages: Iterable[str]) -> None:
    for message in messages:
        digests = db.execute("SELECT digest FROM staged WHERE message = ?", (message,)).fetchall()
        db.execute("DELETE FROM staged WHERE message = ?", (message,))
        db.executemany(_DELETE_UNUSED_VECTOR, digests)


def private_entries(db: sqlite3.Connection) -> list[int]:
    return [entry for (entry,) in db.execute("SELECT id FROM entries WHERE private")]


def entries_of(db: sqlite3.Connection, messages: Collection[str]) -> list[int]:
    query = "SELECT id FROM entries WHERE message IN (SELECT value FROM json_each(?))"
    return [entry for (entry,) in db.execute(query, (json.dumps(list(messages)),))]


def entries_missed_by(db: sqlite3.Connection, walk: int) -> list[int]:
    return [entry for (entry,) in db.execute("SELECT id FROM entries WHERE walk != ?", (walk,))]


def rows_after(
    db: sqlite3.Connection, entry: int, limit: int
) -> tuple[list[PassageRow], int | None]:
    """Returns the passages of the next `limit` entries, and the last of those entries' ids."""
    (last,) = db.execute(
        "SELECT max(id) FROM (SELECT id FROM entries WHERE id > ? ORDER BY id LIMIT ?)",
        (entry, limit),
    ).fetchone()
    found = db.execute(
        "SELECT id, part, time, level, server, channel, audience, is_heard,"
        " thread, author_id, author_name, vector FROM entries"
        " JOIN passages ON entry = id JOIN vectors ON vectors.digest = passages.digest"
        " WHERE id > ? AND id <= ? AND vector IS NOT NULL",
        (entry, last),
    )
    return list(map(PassageRow._make, found)), last


def has_entries_after(db: sqlite3.Connection, entry: int) -> bool:
    return bool(db.execute("SELECT 1 FROM entries WHERE id > ? LIMIT 1", (entry,)).fetchone())


def load_hit(db: sqlite3.Connection, entry: int, part: int, score: float) -> Hit:
    query = "SELECT message, digest FROM entries WHERE id = ?"
    message, digest = db.execute(query, (entry,)).fetchone()
    return Hit({"id": message}, score, digest, part, entry)


def count(db: sqlite3.Connection) -> Counts:
    (entries,) = db.execute("SELECT count(*) FROM entries").fetchone()
    (rejected,) = db.execute("SELECT count(*) FROM vectors WHERE vector IS NULL").fetchone()
    return Counts(entries, rejected)


def _insert(db: sqlite3.Connection, record: Record, walk: int) -> None:
    where = record.server, record.channel, record.audience, record.is_heard
    keys = record.thread, record.author_id, record.author_name
    first = record.digest, record.message, walk, record.time, record.level
    entry = db.execute(
        f"INSERT INTO entries VALUES (NULL{', ?' * 13})", (*first, *where, *keys, record.private)
    ).lastrowid
    db.executemany(
        "INSERT INTO passages VALUES (?, ?, ?)",
        ((entry, part, digest_of(text)) for part, text in enumerate(record.passages)),
    )
