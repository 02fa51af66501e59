"""The trigram index. It takes new entries in runs, since each write to it is dear.

Those that it has yet to reach are candidates for every search, so no search can tell.
"""

from collections.abc import Iterable, Iterator
from itertools import chain, groupby

from host_core.history.messages import last_id
from host_core.history.store import Db

PART_BITS = 16
"""An entry's id is its message's, shifted by this much, plus its number in that message."""

RUN_MESSAGES = 400
LARGE_ENTRY = 8000
"""In characters. One of these starts a run at once, which bounds what a search has to scan."""

_UNREACHED = f"FROM entries WHERE id >= (SELECT message_id + 1 << {PART_BITS} FROM trigram_reach)"
_INSERT = "INSERT INTO trigrams (rowid, folded) VALUES (?, ?)"


def reach(db: Db) -> int:
    """The id of the last message that it covers."""
    return int(db.execute("SELECT message_id FROM trigram_reach").fetchone()[0])


def extend(db: Db, largest_new_entry: int) -> None:
    """Takes in the entries past its reach, if it is time for a run."""
    if (last := last_id(db)) - reach(db) < RUN_MESSAGES and largest_new_entry < LARGE_ENTRY:
        return
    rows = db.execute(f"SELECT id >> {PART_BITS}, folded {_UNREACHED} ORDER BY id").fetchall()
    messages = groupby(rows, key=lambda row: row[0])
    db.executemany(_INSERT, [(each, _padded(row[1] for row in run)) for each, run in messages])
    db.execute("UPDATE trigram_reach SET message_id = ?", (last,))


def rewrite(db: Db, message_id: int, old: list[str], new: list[str]) -> None:
    """For a message within its reach, given the folded text of each entry."""
    if old and old != new:
        query = "INSERT INTO trigrams (trigrams, rowid, folded) VALUES ('delete', ?, ?)"
        db.execute(query, (message_id, _padded(old)))
    if new and old != new:
        db.execute(_INSERT, (message_id, _padded(new)))


def candidates(db: Db, expression: str, entry_ids: tuple[int, int], order: str) -> Iterator[int]:
    """The ids of the messages that may match an FTS5 expression. An empty one matches none."""
    unreached = db.execute(
        f"SELECT DISTINCT id >> {PART_BITS} {_UNREACHED} AND +id BETWEEN ? AND ? "
        f"ORDER BY id {order}",
        entry_ids,
    )
    matches: Iterable[tuple[int]] = ()
    if expression:
        matches = db.execute(
            "SELECT rowid FROM trigrams WHERE trigrams MATCH ? AND rowid BETWEEN ? AND ? "
            f"ORDER BY rowid {order}",
            (expression, *(each >> PART_BITS for each in entry_ids)),
        )
    rows = chain(unreached, matches) if order == "DESC" else chain(matches, unreached)
    return (row[0] for row in rows)


def starting_with(db: Db, start: str) -> Iterator[str]:
    query, lowest = "SELECT term FROM trigram_uses WHERE term >= ? LIMIT 1", start or "\x01"
    while (row := db.execute(query, (lowest,)).fetchone()) and row[0].startswith(start):
        yield row[0]
        lowest = f"{row[0]}\x01"  # With `>`, SQLite would walk through every use of this one.


def _padded(texts: Iterable[str]) -> str:
    """So that every character starts a trigram."""
    return "".join(f"{text}\n\n" for text in texts)
