"""The queries on the search index: substring search, ranges, neighbours, counts and export.

A search first checks the candidates that the trigram index gives, and falls back to a scan if there
are too many. Entries are in order of arrival or, once any have been imported, in order of time.
What a user wrote reaches SQLite only as a parameter.
"""

import json
import math
from collections.abc import Callable, Iterator
from datetime import datetime
from itertools import islice
from typing import Any, Self, TypeAlias

from attrs import evolve, frozen

from host_core.search import index, matching
from host_core.search.index import CROSSING
from host_core.search.matching import Span
from host_core.search.regex_trigrams import required_trigrams
from host_core.store import messages, schema
from host_core.store.codec import PART_BITS, entry_ids
from host_core.store.database import Db
from host_core.store.labels import Viewer, is_among
from host_core.values.history import (
    HistoryCount,
    HistoryEntry,
    HistoryPage,
    HistoryQuery,
    HistoryScope,
    message_name,
)

BATCHES = (32, 128, 512, 2048, 4096, 8192, 8192)
"""The sizes of successive batches of candidates. Beyond them all, a scan is just as fast."""
FEW_ENTRIES = 20_000
"""A turn that may read no more entries than this scans those, and not everyone's."""
NEWEST_FEW = 128
MOST_TRIGRAMS = 24
MOST_ALTERNATIVES = 100
LONGEST_NEEDLE = 200
MOST_TO_SORT = 3000
"""With more candidates than this, a search in order of time scans in that order instead."""
LAST_ID = (1 << 63) - 1
ALL_IDS = 0, LAST_ID

Ids: TypeAlias = tuple[int, int]
Sql: TypeAlias = tuple[str, tuple[object, ...]]
Hit: TypeAlias = tuple[int, Span]
"""An entry's id, and the span of the match in its text."""


@frozen
class Filter:
    """A SQL condition on the `entries` table, with its parameters.

    `among_few` is a further condition that changes no result, and makes a scan short. `channel`
    has the ids of the server and the channel to which the condition is limited, if it is.
    """

    sql: str
    parameters: tuple[object, ...] = ()
    among_few: str = ""
    channel: tuple[str, str] | None = None

    def where(self, condition: str, *parameters: object) -> Self:
        sql = f"{self.sql} AND ({condition})"
        return evolve(self, sql=sql, parameters=self.parameters + parameters)

    @property
    def for_a_scan(self) -> str:
        return f"{self.sql} AND {self.among_few}" if self.among_few else self.sql


@frozen
class Order:
    """The order of a query's entries. `direction` is ASC or DESC."""

    direction: str
    by_time: bool = False

    @classmethod
    def of(cls, db: Db, direction: str) -> Self:
        return cls(direction, index.is_ordered_by_time(db))

    def __str__(self) -> str:
        return f"{f'time {self.direction}, ' if self.by_time else ''}id {self.direction}"

    def after(self, db: Db, wanted: Filter, cursor: int | None) -> tuple[Filter, Ids]:
        """Returns the entries that remain after a cursor, as a filter and a range of ids."""
        if cursor is None:
            return wanted, ALL_IDS
        if not self.by_time:
            return wanted, (0, cursor - 1) if self.direction == "DESC" else (cursor + 1, LAST_ID)
        message_id = min(max(cursor >> PART_BITS, 1), messages.last_id(db))
        time = index.milliseconds(datetime.fromisoformat(messages.time_of(db, message_id)))
        beyond = "<" if self.direction == "DESC" else ">"
        return wanted.where(
            f"time {beyond}= ? AND (time, id) {beyond} (?, ?)", time, time, cursor
        ), ALL_IDS


EVERYTHING = Filter(f"NOT id & {CROSSING}")
"""The entries that the operator reads."""


def readable_by(db: Db, viewer: Viewer | None) -> Filter:
    """Returns the condition that selects what a turn may read. `Labelled.is_for` is its twin."""
    if viewer is None:
        return EVERYTHING
    found = EVERYTHING.where(is_among("+label", None))
    if (labels := viewer.labels) is not None:
        own = (
            f"SELECT id FROM entries INDEXED BY entries_by_label WHERE {is_among('label', labels)}"
        )
        is_few = not db.execute(f"{own} LIMIT 1 OFFSET {FEW_ENTRIES}").fetchone()
        is_not_a_copy = f"(origin IS NULL OR NOT {is_among('origin', labels)})"
        sql = f"{is_among('+label', labels)} AND {is_not_a_copy}"
        found = Filter(sql, among_few=f"id IN ({own})" if is_few else "")
    if hidden := viewer.hidden_turns:
        return found.where(f"turn_id IS NULL OR NOT {is_among('turn_id', hidden)}")
    return found


def within(scope: HistoryScope, readable: Filter = EVERYTHING) -> Filter:
    """Returns the condition that selects a scope."""
    found = readable
    if scope.server_id and scope.channel_id:
        found = evolve(found, channel=(scope.server_id, scope.channel_id))
    for condition, value in (
        ("server_id = ?", scope.server_id),
        ("channel_id = ?", scope.channel_id),
        ("thread_id = ?", scope.thread_id),
        ("time >= ?", scope.since and index.milliseconds(scope.since)),
        ("time <= ?", scope.until and index.milliseconds(scope.until)),
    ):
        if value is not None:
            found = found.where(condition, value)
    for truth, names in ("IS 1", scope.authors), ("IS NOT 1", scope.excluded_authors):
        if folded := sorted({matching.fold(name) for name in names}):
            listed = f"({', '.join('?' * len(folded))})"
            is_listed = f"(folded_author_id IN {listed} OR folded_author_name IN {listed})"
            found = found.where(f"{is_listed} {truth}", *folded, *folded)
    return found


def search(
    db: Db, wanted: Filter, query: HistoryQuery, limit: int, cursor: int | None, order: str
) -> HistoryPage:
    """Returns a page of the entries that contain a substring. `order` is ASC or DESC."""
    needle = matching.needle(query)[:LONGEST_NEEDLE]
    if query.case_sensitive:
        exact = matching.normal(query.text)[:LONGEST_NEEDLE]
        # A capital is rarer than most letters, so it rules a text out sooner.
        capital = next((each for each in exact if each.isupper()), "")
        condition = "NOT is_normal OR text GLOB ? AND instr(text, ?)"
        wanted = wanted.where(condition, f"*{capital}*", exact)
    in_order = Order.of(db, order)
    wanted, ids = in_order.after(db, wanted.where("instr(folded, ?)", needle), cursor)
    hits = (
        (row["id"], span)
        for row in _candidates(db, needle, wanted, ids, in_order)
        if (span := matching.find(query, row["text"]))
    )
    return page_of(db, list(islice(hits, limit + 1)), limit)


def page_of(db: Db, hits: list[Hit], limit: int) -> HistoryPage:
    """Loads the entries for some hits, with each text cut down to a snippet."""
    found = {}
    for entry_id, span in hits[:limit]:
        if row := db.execute("SELECT * FROM entries WHERE id = ?", (entry_id,)).fetchone():
            found[entry_id] = evolve(index.entry_in(row), text=matching.snippet(row["text"], span))
    return HistoryPage(tuple(found.values()), tuple(found), len(hits) > limit, index.behind(db))


def for_regex(db: Db, wanted: Filter, pattern: str, cursor: int | None, order: str) -> Sql:
    """Returns a query for the texts on which a regular expression is worth trying."""
    in_order = Order.of(db, order)
    wanted, ids = in_order.after(db, wanted, cursor)
    return _few_or_all(db, required_trigrams(pattern) or None, wanted, ids, in_order)


def _few_or_all(db: Db, expression: str | None, wanted: Filter, ids: Ids, order: Order) -> Sql:
    """Returns one query: for the candidates of an expression if they are few, or else a scan."""
    if expression is not None:
        most = MOST_TO_SORT if order.by_time else sum(BATCHES)
        found = list(islice(index.candidates(db, expression, ids, order.direction), most))
        if len(found) < most:
            return _among(found, wanted, ids, order)
    return _scan(wanted, ids, order)


def _candidates(db: Db, needle: str, wanted: Filter, ids: Ids, order: Order) -> Iterator[Any]:
    """Yields, in order, the rows that may contain the needle."""
    if order.by_time:  # The trigram index gives its candidates only in order of arrival.
        yield from db.execute(*_few_or_all(db, _expression(db, needle), wanted, ids, order))
        return
    if len(needle) < 3 and order.direction == "DESC":
        # A short needle is costly to look up. If it is common, the newest entries fill the page.
        older = entry_ids(messages.last_id(db) - NEWEST_FEW)[1]
        yield from db.execute(*_scan(wanted, (older + 1, ids[1]), order))
        ids = ids[0], min(ids[1], older)
    if (expression := _expression(db, needle)) is not None:
        message_ids = index.candidates(db, expression, ids, order.direction)
        for size in BATCHES[:2] if wanted.among_few else BATCHES:
            batch = list(islice(message_ids, size))
            yield from db.execute(*_among(batch, wanted, ids, order))
            if len(batch) < size:
                return
        first, last = entry_ids(batch[-1])
        ids = (0, first - 1) if order.direction == "DESC" else (last + 1, LAST_ID)
    yield from db.execute(*_scan(wanted, ids, order))


def _scan(wanted: Filter, ids: Ids, order: Order) -> Sql:
    wanted = wanted if order.by_time else wanted.where("id BETWEEN ? AND ?", *ids)
    query = f"SELECT id, text FROM entries WHERE {wanted.for_a_scan} ORDER BY {order}"
    return query, wanted.parameters


def _among(message_ids: list[int], wanted: Filter, ids: Ids, order: Order) -> Sql:
    """Returns a query for the wanted entries of these messages."""
    # The plus stops SQLite from scanning this range instead of looking up each message.
    wanted = wanted.where("+id BETWEEN ? AND ?", *ids)
    query = (
        f"SELECT id, text FROM (SELECT value << {PART_BITS} AS first FROM json_each(?)) "
        f"CROSS JOIN entries NOT INDEXED WHERE id >= first AND id < first + {1 << PART_BITS} "
        f"AND {wanted.sql} ORDER BY {order}"
    )
    return query, (str(message_ids), *wanted.parameters)


def _expression(db: Db, needle: str) -> str | None:
    """Returns the FTS5 expression for a needle.

    It is "" if the trigram index has no match, and None if that index cannot help.
    """
    if len(needle) >= 3:
        distinct = list(dict.fromkeys(needle[at : at + 3] for at in range(len(needle) - 2)))
        return " ".join(map(_quoted, distinct[:: math.ceil(len(distinct) / MOST_TRIGRAMS)]))
    starting = list(islice(index.trigrams_starting_with(db, needle), MOST_ALTERNATIVES + 1))
    return " OR ".join(map(_quoted, starting)) if len(starting) <= MOST_ALTERNATIVES else None


def _quoted(trigram: str) -> str:
    return '"' + trigram.replace('"', '""') + '"'


def extract(
    db: Db, wanted: Filter, limit: int, offset: int, cursor: int | None, order: str
) -> HistoryPage:
    """Returns a page of the entries in a scope."""
    rows = _rows_after(db, wanted, cursor, order, limit + 1, offset)
    return _page(db, rows[:limit], has_more=len(rows) > limit)


def newest(db: Db, wanted: Filter) -> HistoryEntry | None:
    return next(map(index.entry_in, _rows_after(db, wanted, None, "DESC", 1)), None)


def around(db: Db, wanted: Filter, message_id: int, before: int, after: int) -> HistoryPage:
    """Returns a message's entries, with its neighbours in the scope."""
    first, last = entry_ids(message_id)
    return _page(
        db,
        [
            *reversed(_rows_after(db, wanted, first, "DESC", before)),
            *_rows(db, wanted.where("id BETWEEN ? AND ?", first, last)),
            *_rows_after(db, wanted, last, "ASC", after),
        ],
    )


def of_message(db: Db, readable: Filter, message_id: int) -> list[HistoryEntry]:
    wanted = evolve(readable, among_few="").where("id BETWEEN ? AND ?", *entry_ids(message_id))
    return [index.entry_in(row) for row in _rows(db, wanted)]


def count(db: Db, wanted: Filter) -> tuple[HistoryCount, ...]:
    rows = db.execute(
        f"SELECT server_id, channel_id, count(*), sum(size) FROM entries WHERE {wanted.for_a_scan} "
        "GROUP BY channel_id, server_id ORDER BY 3 DESC, 1, 2",
        wanted.parameters,
    )
    return tuple(
        HistoryCount(server_id=server_id, channel_id=channel_id, entries=number, characters=size)
        for server_id, channel_id, number, size in rows
    )


def servers_with(db: Db, readable: Filter, channel_id: str) -> list[str]:
    """Returns the servers that have an entry in a channel with this id."""
    query = "SELECT min(server_id) FROM entries WHERE channel_id = ? AND server_id > ?"
    found = [""]
    while (server_id := db.execute(query, (channel_id, found[-1])).fetchone()[0]) is not None:
        found.append(server_id)
    in_it = (readable.where("channel_id = ? AND server_id = ?", channel_id, s) for s in found[1:])
    return [row["server_id"] for wanted in in_it for row in _rows(db, wanted, limit=1)]


def _rows_after(
    db: Db, wanted: Filter, cursor: int | None, direction: str, limit: int, offset: int = 0
) -> list[Any]:
    order = Order.of(db, direction)
    wanted, ids = order.after(db, wanted, cursor)
    wanted = wanted if order.by_time else wanted.where("id BETWEEN ? AND ?", *ids)
    return _rows(db, wanted, str(order), limit, offset)


def _rows(db: Db, wanted: Filter, order: str = "id", limit: int = -1, offset: int = 0) -> list[Any]:
    query = f"SELECT * FROM entries WHERE {wanted.for_a_scan} ORDER BY {order} LIMIT ? OFFSET ?"
    return db.execute(query, (*wanted.parameters, limit, offset)).fetchall()


def _page(db: Db, rows: list[Any], *, has_more: bool = False) -> HistoryPage:
    found, cursors = tuple(map(index.entry_in, rows)), tuple(row["id"] for row in rows)
    return HistoryPage(found, cursors, has_more, index.behind(db))


def export(
    db: Db, scope: HistoryScope, progress: Callable[[int, int], object] | None = None
) -> Iterator[dict[str, Any]]:
    """Yields each stored message whole, as a JSON value, oldest first.

    With a scope, it yields only the messages that have an entry in that scope.
    """
    wanted, query = within(scope), "SELECT * FROM messages WHERE kind != 'forgotten'"
    may_be_converted = schema.has_table(db, "originals")
    if scope != HistoryScope():
        query += f" AND id IN (SELECT id >> {PART_BITS} FROM entries WHERE {wanted.sql})"
    last_id = messages.last_id(db)
    for row in db.execute(f"{query} ORDER BY id", wanted.parameters):
        if progress:
            progress(row["id"], last_id)
        entries = of_message(db, EVERYTHING, row["id"])
        yield {
            "id": message_name(row["id"]),
            "kind": row["kind"],
            "timestamp": row["time"].replace("+00:00", "Z"),
            **{
                name: row[column]
                for name, column in _EXPORTED_COLUMNS.items()
                if row[column] is not None and ("author" in name or _is_its_own(row, column))
            },
            "entries": [entry.heading() | {"text": entry.text} for entry in entries],
            "blocks": json.loads((may_be_converted and _original(db, row["id"])) or row["content"]),
            "details": json.loads(row["details"] or "{}", parse_constant=str),
        }


def _original(db: Db, message_id: int) -> str | None:
    rows = db.execute("SELECT content FROM originals WHERE message_id = ?", (message_id,))
    return next((row[0] for row in rows), None)


def _is_its_own(row: Any, column: str) -> bool:
    """Whether a column says where a message was, as opposed to what it is filed under.

    A reply is filed under its turn's place, and its entries say where it went.
    """
    if row["kind"] in ("said", "notice"):
        return False
    return row["channel_id"] is not None or column == "server_id"


_EXPORTED_COLUMNS = {
    "serverId": "server_id",
    "channelId": "channel_id",
    "threadId": "thread_id",
    "privateWith": "audience",
    "author": "author_name",
    "authorId": "author_id",
}
