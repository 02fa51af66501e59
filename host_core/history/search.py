"""Finds a substring: among the trigram index's candidates first, and past them by a scan."""

import re
from collections.abc import Iterator
from itertools import groupby, islice
from typing import Any, TypeAlias

from attrs import evolve

from host_core.history import entries, matching
from host_core.history.entries import PART_BITS
from host_core.history.filters import Filter, within
from host_core.history.matching import Span
from host_core.history.store import Db
from host_core.values.history import HistoryPage, HistoryQuery, HistoryScope

MOST_CANDIDATES = 30_000
"""With more than this, the trigrams are so common that a scan is quicker."""
MOST_TRIGRAMS = 24
LONGEST_NEEDLE = 200
LAST_ID = (1 << 63) - 1

Hit: TypeAlias = tuple[int, Span]
"""An entry's id, and where in its text."""


def search(
    db: Db, query: HistoryQuery, scope: HistoryScope, limit: int, cursor: int | None, order: str
) -> HistoryPage:
    needle = matching.needle(query)[:LONGEST_NEEDLE]
    wanted = within(scope)
    if query.case_sensitive:
        literal = re.sub(r"[*?[]", r"[\g<0>]", matching.normal(query.text)[:LONGEST_NEEDLE])
        wanted = wanted.where("NOT is_normal OR text GLOB ?", f"*{literal}*".replace("\0", "*"))
    wanted = wanted.where("instr(folded, ?)", needle)
    hits = (
        (row["id"], span)
        for row in _candidates(db, needle, wanted, past(cursor, order), order)
        if (span := matching.find(query, row["text"]))
    )
    return page_of(db, list(islice(hits, limit + 1)), limit)


def page_of(db: Db, hits: list[Hit], limit: int) -> HistoryPage:
    found = {}
    for entry_id, span in hits[:limit]:
        if row := db.execute("SELECT * FROM entries WHERE id = ?", (entry_id,)).fetchone():
            found[entry_id] = evolve(
                entries.entry_in(row), text=matching.snippet(row["text"], span)
            )
    return HistoryPage(tuple(found.values()), tuple(found), len(hits) > limit, entries.behind(db))


def past(cursor: int | None, order: str) -> tuple[int, int]:
    """The lowest and the highest id that are left."""
    if cursor is None:
        return 0, LAST_ID
    return (0, cursor - 1) if order == "DESC" else (cursor + 1, LAST_ID)


def scan(wanted: Filter, ids: tuple[int, int], order: str) -> tuple[str, tuple[object, ...]]:
    wanted = wanted.where("id BETWEEN ? AND ?", *ids)
    return f"SELECT id, text FROM entries WHERE {wanted.sql} ORDER BY id {order}", wanted.parameters


def _candidates(
    db: Db, needle: str, wanted: Filter, ids: tuple[int, int], order: str
) -> Iterator[Any]:
    if len(needle) >= 3:
        matches = "SELECT rowid AS message FROM trigrams WHERE trigrams MATCH ? "
        matches += f"AND rowid BETWEEN ? AND ? ORDER BY rowid {order}"
        asked = _trigrams(needle), ids[0] >> PART_BITS, ids[1] >> PART_BITS
        rows = db.execute(
            f"SELECT message, id, text FROM ({matches} LIMIT {MOST_CANDIDATES}) "
            f"CROSS JOIN entries NOT INDEXED WHERE id BETWEEN message << {PART_BITS} "
            f"AND (message + 1 << {PART_BITS}) - 1 AND {wanted.sql}",
            asked + wanted.parameters,
        )
        for _, parts in groupby(rows, key=lambda row: row["message"]):
            left = (row for row in parts if ids[0] <= row["id"] <= ids[1])
            yield from sorted(left, key=lambda row: row["id"], reverse=order == "DESC")
        rest = db.execute(f"{matches} LIMIT 1 OFFSET {MOST_CANDIDATES}", asked).fetchone()
        if rest is None:
            return
        first, last = entries.ids_of(rest["message"])
        ids = (0, last) if order == "DESC" else (first, LAST_ID)
    yield from db.execute(*scan(wanted, ids, order))


def _trigrams(needle: str) -> str:
    distinct = list(dict.fromkeys(needle[at : at + 3] for at in range(len(needle) - 2)))
    spread = distinct[:: -(len(distinct) // -MOST_TRIGRAMS)]
    return " ".join('"' + each.replace('"', '""') + '"' for each in spread)
