"""Writes the search index, and keeps its place in each pass that reads the log again."""

from collections.abc import Mapping, Sequence
from datetime import UTC, datetime, timedelta
from typing import Any

from host_core.history import codec, matching, messages, trigrams
from host_core.history.store import Db
from host_core.history.trigrams import PART_BITS
from host_core.values.history import HistoryEntry, message_name
from host_core.values.inbound import Author

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)


def ids_of(message_id: int) -> tuple[int, int]:
    """The lowest and the highest that its entries can have."""
    return message_id << PART_BITS, (message_id + 1 << PART_BITS) - 1


def milliseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND


def replace(db: Db, by_message: Mapping[int, Sequence[HistoryEntry]]) -> None:
    if not by_message:
        return
    highest = db.execute("SELECT coalesce(max(id), 0) FROM entries").fetchone()[0]
    reach, added = trigrams.reach(db), []
    for message_id, entries in sorted(by_message.items()):  # FTS5 flushes whenever an id falls.
        ids = ids_of(message_id)
        old = _rows(db, ids) if ids[0] <= highest else []
        new = [_row(*each) for each in zip(range(*ids), entries, strict=False)]
        if old == new:
            continue
        if old:
            db.execute("DELETE FROM entries WHERE id BETWEEN ? AND ?", ids)
        added += new
        if message_id <= reach:
            trigrams.rewrite(db, message_id, [row[1] for row in old], [row[1] for row in new])
    db.executemany(f"INSERT INTO entries VALUES (?{', ?' * 14})", added)
    trigrams.extend(db, max((len(row[1]) for row in added), default=0))


def _rows(db: Db, ids: tuple[int, int]) -> list[tuple[Any, ...]]:
    return [tuple(row) for row in db.execute("SELECT * FROM entries WHERE id BETWEEN ? AND ?", ids)]


def _row(entry_id: int, entry: HistoryEntry) -> tuple[Any, ...]:
    text, author = entry.text, entry.author
    return (
        entry_id,
        matching.indexed(text),
        int(matching.normal(text) == text and "\0" not in text),
        milliseconds(entry.time),
        entry.kind,
        *codec.place_columns(entry.server_id, entry.place),
        *(_names(author.id, author.name) if author else (None,) * 4),
        len(text),
        text,
    )


def _names(author_id: str, name: str) -> tuple[str, ...]:
    return author_id, name, matching.fold(author_id), matching.fold(name)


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
