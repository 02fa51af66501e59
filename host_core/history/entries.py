"""Writes the search index, and keeps its place in each pass that reads the log again."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from host_core.history import codec, matching, messages
from host_core.history.store import Db
from host_core.values.history import HistoryEntry, message_name
from host_core.values.inbound import Author

PART_BITS = 16
"""An entry's id is its message's, shifted by this much, plus its number in that message."""

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


def ids_of(message_id: int) -> tuple[int, int]:
    """The lowest and the highest that its entries can have."""
    return message_id << PART_BITS, (message_id + 1 << PART_BITS) - 1


def milliseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND


def replace(db: Db, by_message: Mapping[int, Sequence[HistoryEntry]]) -> None:
    for message_id, entries in sorted(by_message.items()):  # FTS5 flushes whenever an id falls.
        ids = ids_of(message_id)
        old = [tuple(r) for r in db.execute("SELECT * FROM entries WHERE id BETWEEN ? AND ?", ids)]
        new = [_row(*each) for each in zip(range(ids[0], ids[1]), entries, strict=False)]
        if old == new:
            continue
        if old:
            db.execute("DELETE FROM entries WHERE id BETWEEN ? AND ?", ids)
        db.executemany(f"INSERT INTO entries VALUES (?{', ?' * 14})", new)
        # Padded, so that every character starts a trigram.
        was, now = ("".join(f"{row[1]}\n\n" for row in rows) for rows in (old, new))
        if was and was != now:
            query = "INSERT INTO trigrams (trigrams, rowid, folded) VALUES ('delete', ?, ?)"
            db.execute(query, (message_id, was))
        if now and was != now:
            db.execute("INSERT INTO trigrams (rowid, folded) VALUES (?, ?)", (message_id, now))


def _row(entry_id: int, entry: HistoryEntry) -> tuple[Any, ...]:
    text, author = entry.text, entry.author
    names = (author.id, author.name) if author else (None, None)
    return (
        entry_id,
        matching.indexed(text),
        matching.normal(text) == text and "\0" not in text,
        milliseconds(entry.time),
        entry.kind,
        *codec.place_columns(entry.server_id, entry.place),
        *names,
        *(name and matching.fold(name) for name in names),
        len(text),
        text,
    )


def entry_in(row: Any) -> HistoryEntry:
    return HistoryEntry(
        id=message_name(row["id"] >> PART_BITS),
        kind=row["kind"],
        time=_EPOCH + row["time"] * _MILLISECOND,
        text=row["text"],
        author=None if row["author_id"] is None else Author(row["author_id"], row["author_name"]),
        server_id=row["server_id"],
        place=codec.place_in(row),
    )


def pass_for(db: Db, name: str, fingerprint: str) -> int:
    """The id that a pass has come down to, or 0. A new fingerprint starts it from the top."""
    query = "SELECT next_id FROM index_passes WHERE name = ? AND fingerprint = ?"
    if row := db.execute(query, (name, fingerprint)).fetchone():
        return int(row[0])
    next_id = messages.last_id(db)
    db.execute("INSERT OR REPLACE INTO index_passes VALUES (?, ?, ?)", (name, fingerprint, next_id))
    return next_id


def advance(db: Db, name: str, next_id: int) -> None:
    db.execute("UPDATE index_passes SET next_id = ? WHERE name = ?", (next_id, name))


def behind(db: Db) -> int:
    """How many messages may not yet read as they should."""
    furthest: int | None = db.execute("SELECT max(next_id) FROM index_passes").fetchone()[0]
    queued: int = db.execute("SELECT count(*) FROM unindexed").fetchone()[0]
    return messages.last_id(db) if furthest is None else max(furthest, queued)
