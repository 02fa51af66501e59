"""Finds a substring: among the trigram index's candidates first, and past them by a scan."""

import math
from collections.abc import Iterator
from itertools import islice
from typing import Any, TypeAlias

from attrs import evolve

from host_core.history import entries, matching, regex_trigrams, trigrams
from host_core.history.filters import Filter, within
from host_core.history.matching import Span
from host_core.history.messages import last_id
from host_core.history.store import Db
from host_core.history.trigrams import PART_BITS
from host_core.values.history import HistoryPage, HistoryQuery, HistoryScope

BATCHES = (32, 128, 512, 2048, 4096, 8192, 8192)
"""Of candidates. With more than all these, the trigrams are so common that a scan is as quick."""
NEWEST_FEW = 128
MOST_TRIGRAMS = 24
MOST_ALTERNATIVES = 100
LONGEST_NEEDLE = 200
LAST_ID = (1 << 63) - 1

Ids: TypeAlias = tuple[int, int]
Sql: TypeAlias = tuple[str, tuple[object, ...]]
Hit: TypeAlias = tuple[int, Span]
"""An entry's id, and where in its text."""


def search(
    db: Db, query: HistoryQuery, scope: HistoryScope, limit: int, cursor: int | None, order: str
) -> HistoryPage:
    needle = matching.needle(query)[:LONGEST_NEEDLE]
    wanted = within(scope)
    if query.case_sensitive:
        exact = matching.normal(query.text)[:LONGEST_NEEDLE]
        # A capital is rarer than most letters, so it rules a text out sooner.
        capital = next((each for each in exact if each.isupper()), "")
        condition = "NOT is_normal OR text GLOB ? AND instr(text, ?)"
        wanted = wanted.where(condition, f"*{capital}*", exact)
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


def past(cursor: int | None, order: str) -> Ids:
    """The lowest and the highest id that are left."""
    if cursor is None:
        return 0, LAST_ID
    return (0, cursor - 1) if order == "DESC" else (cursor + 1, LAST_ID)


def for_regex(db: Db, pattern: str, scope: HistoryScope, cursor: int | None, order: str) -> Sql:
    """Selects the texts to try it on."""
    wanted, ids = within(scope), past(cursor, order)
    if expression := regex_trigrams.required(pattern):
        found = list(islice(trigrams.candidates(db, expression, ids, order), sum(BATCHES)))
        if len(found) < sum(BATCHES):
            return _among(found, wanted, ids, order)
    return _scan(wanted, ids, order)


def _candidates(db: Db, needle: str, wanted: Filter, ids: Ids, order: str) -> Iterator[Any]:
    if len(needle) < 3 and order == "DESC":
        # If it is common, the newest few hold enough, and its many trigrams need not be listed.
        older = entries.ids_of(last_id(db) - NEWEST_FEW)[1]
        yield from db.execute(*_scan(wanted, (older + 1, ids[1]), order))
        ids = ids[0], min(ids[1], older)
    if (expression := _expression(db, needle)) is not None:
        messages = trigrams.candidates(db, expression, ids, order)
        for size in BATCHES:
            batch = list(islice(messages, size))
            yield from db.execute(*_among(batch, wanted, ids, order))
            if len(batch) < size:
                return
        first, last = entries.ids_of(batch[-1])
        ids = (0, first - 1) if order == "DESC" else (last + 1, LAST_ID)
    yield from db.execute(*_scan(wanted, ids, order))


def _scan(wanted: Filter, ids: Ids, order: str) -> Sql:
    wanted = wanted.where("id BETWEEN ? AND ?", *ids)
    return f"SELECT id, text FROM entries WHERE {wanted.sql} ORDER BY id {order}", wanted.parameters


def _among(message_ids: list[int], wanted: Filter, ids: Ids, order: str) -> Sql:
    wanted = wanted.where("+id BETWEEN ? AND ?", *ids)  # The plus keeps it from being the range.
    query = (
        f"SELECT id, text FROM (SELECT value << {PART_BITS} AS first FROM json_each(?)) "
        f"CROSS JOIN entries NOT INDEXED WHERE id >= first AND id < first + {1 << PART_BITS} "
        f"AND {wanted.sql} ORDER BY id {order}"
    )
    return query, (str(message_ids), *wanted.parameters)


def _expression(db: Db, needle: str) -> str | None:
    """What to ask the index. It is "" if it holds no match, and None if it is no help."""
    if len(needle) >= 3:
        distinct = list(dict.fromkeys(needle[at : at + 3] for at in range(len(needle) - 2)))
        return " ".join(map(_quoted, distinct[:: math.ceil(len(distinct) / MOST_TRIGRAMS)]))
    starting = list(islice(trigrams.starting_with(db, needle), MOST_ALTERNATIVES + 1))
    return " OR ".join(map(_quoted, starting)) if len(starting) <= MOST_ALTERNATIVES else None


def _quoted(trigram: str) -> str:
    return '"' + trigram.replace('"', '""') + '"'
