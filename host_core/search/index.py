"""Writes the search index: the table of entries, and the trigram index over their text.

An entry is written in the commit that stores its message. Trigrams are written later and in
batches, because each write to that index is slow. Entries that have no trigrams yet are candidates
for every search, so the delay never changes a result.
"""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import UTC, datetime, timedelta
from itertools import chain, groupby
from typing import Any, NamedTuple

from host_core.search import matching, terms
from host_core.store import codec, messages, schema
from host_core.store.codec import PART_BITS, entry_ids
from host_core.store.database import Db
from host_core.store.labels import Viewer
from host_core.values.history import HistoryEntry, message_name
from host_core.values.inbound import Author, ByKernel
from host_core.values.places import Destination

_EPOCH = datetime.fromtimestamp(0, UTC)
_MILLISECOND = timedelta(milliseconds=1)

CROSSING = 1 << PART_BITS - 1
"""This bit is set in the id of an entry that only repeats posted words for another circle."""

BATCH_MESSAGES = 400
LARGE_ENTRY = 8000
"""An entry of this many characters starts a batch at once, to bound what a search must scan."""

_WITHOUT_TRIGRAMS = (
    f"FROM entries WHERE id >= (SELECT message_id + 1 << {PART_BITS} FROM trigram_reach)"
)
_INSERT = "INSERT INTO trigrams (rowid, folded) VALUES (?, ?)"


class Labelled(NamedTuple):
    """An entry, and who may read it.

    An entry with an `origin` has only the words that a message with that label posted. It is for
    those who can read where they landed and cannot read the message.
    """

    entry: HistoryEntry
    label: int
    origin: int | None
    turn_id: int | None

    def is_for(self, viewer: Viewer | None) -> bool:
        if viewer is None:
            return self.origin is None
        has_the_whole = self.origin is not None and viewer.can_read(self.origin)
        return viewer.can_read(self.label, self.turn_id) and not has_the_whole


def milliseconds(time: datetime) -> int:
    return (time - _EPOCH) // _MILLISECOND


def replace(db: Db, by_message: Mapping[int, Sequence[Labelled]]) -> None:
    """Replaces the entries of each of these messages."""
    if not by_message:
        return
    highest = db.execute("SELECT coalesce(max(id), 0) FROM entries").fetchone()[0]
    last_covered, last_with_terms, added = _last_in_trigrams(db), terms.reach(db), []
    for message_id, entries in sorted(by_message.items()):  # FTS5 flushes whenever an id falls.
        ids = entry_ids(message_id)
        old = _rows(db, ids) if ids[0] <= highest else []
        numbered = enumerate(entries[: CROSSING - 1], ids[0])
        new = [_row(at + (each.origin is not None) * CROSSING, each) for at, each in numbered]
        if old == new:
            continue
        if old:
            db.execute("DELETE FROM entries WHERE id BETWEEN ? AND ?", ids)
        added += new
        if message_id <= last_with_terms:
            terms.replace(db, [row[:2] for row in old], [row[:2] for row in new])
        if message_id <= last_covered:
            _rewrite_trigrams(db, message_id, [row[1] for row in old], [row[1] for row in new])
    db.executemany(f"INSERT INTO entries VALUES (?{', ?' * 17})", added)
    _extend_trigrams(db, max((len(row[1]) for row in added), default=0))


def _rows(db: Db, ids: tuple[int, int]) -> list[tuple[Any, ...]]:
    return [tuple(row) for row in db.execute("SELECT * FROM entries WHERE id BETWEEN ? AND ?", ids)]


def _row(entry_id: int, labelled: Labelled) -> tuple[Any, ...]:
    entry = labelled.entry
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
        labelled.label,
        labelled.origin,
        labelled.turn_id,
    )


def _names(author_id: str, name: str) -> tuple[str, ...]:
    return author_id, name, matching.fold(author_id), matching.fold(name)


def entry_in(row: Any) -> HistoryEntry:
    """Reads an entry from its row."""
    return HistoryEntry(
        id=message_name(row["id"] >> PART_BITS),
        kind=row["kind"],
        time=_EPOCH + row["time"] * _MILLISECOND,
        text=row["text"],
        author=None if row["author_id"] is None else Author(row["author_id"], row["author_name"]),
        server_id=row["server_id"],
        place=codec.place_in(row),
    )


def order_by_time(db: Db) -> None:
    """Makes queries go by the entries' times and not by their ids, as they must after an import.

    The indexes are made only now, because they would slow down every store that imports nothing.
    """
    db.execute("CREATE INDEX IF NOT EXISTS entries_by_time ON entries (time)")
    db.execute(
        "CREATE INDEX IF NOT EXISTS channels_by_time ON entries (channel_id, server_id, time)"
    )


def is_ordered_by_time(db: Db) -> bool:
    return schema.has_table(db, "entries_by_time")


def has_live_entry(db: Db, where: Destination, time: int, author_id: str) -> bool:
    """Whether this author wrote in a channel at this millisecond, not counting what was imported.

    It looks only at the first entries of that time, since a file may give a whole day one time.
    """
    rows = db.execute(
        f"""
        SELECT 1 FROM (
            SELECT id, author_id FROM entries WHERE channel_id = ? AND server_id = ? AND time = ?
            LIMIT 100
        ) LEFT JOIN decisions ON message_id = id >> {PART_BITS}
        WHERE coalesce(author_id, '') = ? AND decided_by IS NOT ?
        """,
        (where.channel_id, where.server_id, time, author_id, ByKernel.IMPORTED.value),
    )
    return bool(rows.fetchone())


def merge_segments(db: Db) -> None:
    """Rewrites the full-text indexes, which keep what was deleted from them until then."""
    for table in "trigrams", "terms":
        db.execute(f"INSERT INTO {table} ({table}) VALUES ('optimize')")


def pass_for(db: Db, name: str, fingerprint: str) -> int:
    """Returns the next message id for a reindexing pass, or 0 if the pass is finished.

    A pass works from the newest message down, and a new fingerprint starts it again.
    """
    query = "SELECT next_id FROM index_passes WHERE name = ? AND fingerprint = ?"
    if row := db.execute(query, (name, fingerprint)).fetchone():
        return int(row[0])
    next_id = messages.last_id(db)
    db.execute("INSERT OR REPLACE INTO index_passes VALUES (?, ?, ?)", (name, fingerprint, next_id))
    return next_id


def advance_pass(db: Db, name: str, next_id: int) -> None:
    db.execute("UPDATE index_passes SET next_id = ? WHERE name = ?", (next_id, name))


def behind(db: Db) -> int:
    """Returns how many messages may have entries that are out of date."""
    furthest: int | None = db.execute("SELECT max(next_id) FROM index_passes").fetchone()[0]
    queued: int = db.execute("SELECT count(*) FROM unindexed").fetchone()[0]
    return messages.last_id(db) if furthest is None else max(furthest, queued)


def _last_in_trigrams(db: Db) -> int:
    """Returns the id of the last message that the trigram index covers."""
    return int(db.execute("SELECT message_id FROM trigram_reach").fetchone()[0])


def _extend_trigrams(db: Db, largest_new_entry: int) -> None:
    """Adds the newest entries to the trigram index, if there are enough for a batch."""
    last = messages.last_id(db)
    if last - _last_in_trigrams(db) < BATCH_MESSAGES and largest_new_entry < LARGE_ENTRY:
        return
    rows = db.execute(
        f"SELECT id >> {PART_BITS}, folded {_WITHOUT_TRIGRAMS} ORDER BY id"
    ).fetchall()
    grouped = groupby(rows, key=lambda row: row[0])
    db.executemany(_INSERT, [(each, _padded(row[1] for row in run)) for each, run in grouped])
    db.execute("UPDATE trigram_reach SET message_id = ?", (last,))


def _rewrite_trigrams(db: Db, message_id: int, old: list[str], new: list[str]) -> None:
    """Updates a message that the trigram index covers, given its entries' old and new text."""
    if old and old != new:
        query = "INSERT INTO trigrams (trigrams, rowid, folded) VALUES ('delete', ?, ?)"
        db.execute(query, (message_id, _padded(old)))
    if new and old != new:
        db.execute(_INSERT, (message_id, _padded(new)))


def candidates(db: Db, expression: str, ids: tuple[int, int], order: str) -> Iterator[int]:
    """Yields the ids of messages that may match an FTS5 expression.

    An empty expression yields only the messages that have no trigrams yet.
    """
    recent = db.execute(
        f"SELECT DISTINCT id >> {PART_BITS} {_WITHOUT_TRIGRAMS} AND +id BETWEEN ? AND ? "
        f"ORDER BY id {order}",
        ids,
    )
    matches: Iterable[tuple[int]] = ()
    if expression:
        matches = db.execute(
            "SELECT rowid FROM trigrams WHERE trigrams MATCH ? AND rowid BETWEEN ? AND ? "
            f"ORDER BY rowid {order}",
            (expression, *(each >> PART_BITS for each in ids)),
        )
    rows = chain(recent, matches) if order == "DESC" else chain(matches, recent)
    return (row[0] for row in rows)


def trigrams_starting_with(db: Db, start: str) -> Iterator[str]:
    query, lowest = "SELECT term FROM trigram_uses WHERE term >= ? LIMIT 1", start or "\x01"
    while (row := db.execute(query, (lowest,)).fetchone()) and row[0].startswith(start):
        yield row[0]
        lowest = f"{row[0]}\x01"  # With `>`, SQLite would walk through every use of this one.


def _padded(texts: Iterable[str]) -> str:
    """Joins entries' texts, with padding so that every character starts a trigram."""
    return "".join(f"{text}\n\n" for text in texts)
