"""Reads the index by range, around a message, and by count."""

from typing import Any

from host_core.history import entries
from host_core.history.filters import Filter, within
from host_core.history.search import past
from host_core.history.store import Db
from host_core.values.history import HistoryCount, HistoryEntry, HistoryPage, HistoryScope


def extract(
    db: Db, scope: HistoryScope, limit: int, offset: int, cursor: int | None, order: str
) -> HistoryPage:
    rows = _rows(
        db,
        within(scope).where("id BETWEEN ? AND ?", *past(cursor, order)),
        order,
        limit + 1,
        offset,
    )
    return _page(db, rows[:limit], has_more=len(rows) > limit)


def around(db: Db, message_id: int, scope: HistoryScope, before: int, after: int) -> HistoryPage:
    wanted, (first, last) = within(scope), entries.ids_of(message_id)
    return _page(
        db,
        [
            *reversed(_rows(db, wanted.where("id < ?", first), "DESC", before)),
            *_rows(db, wanted.where("id BETWEEN ? AND ?", first, last)),
            *_rows(db, wanted.where("id > ?", last), "ASC", after),
        ],
    )


def of_message(db: Db, message_id: int) -> list[HistoryEntry]:
    wanted = Filter().where("id BETWEEN ? AND ?", *entries.ids_of(message_id))
    return [entries.entry_in(row) for row in _rows(db, wanted)]


def count(db: Db, scope: HistoryScope) -> tuple[HistoryCount, ...]:
    wanted = within(scope)
    rows = db.execute(
        f"SELECT server_id, channel_id, count(*), sum(size) FROM entries WHERE {wanted.sql} "
        "GROUP BY channel_id, server_id ORDER BY 3 DESC, 1, 2",
        wanted.parameters,
    )
    return tuple(
        HistoryCount(server_id=server_id, channel_id=channel_id, entries=number, characters=size)
        for server_id, channel_id, number, size in rows
    )


def servers_with(db: Db, channel_id: str) -> list[str]:
    """Those that have an entry in a channel of this id."""
    query = "SELECT min(server_id) FROM entries WHERE channel_id = ? AND server_id > ?"
    found = [""]
    while (server_id := db.execute(query, (channel_id, found[-1])).fetchone()[0]) is not None:
        found.append(server_id)
    return found[1:]


def _rows(
    db: Db, wanted: Filter, order: str = "ASC", limit: int = -1, offset: int = 0
) -> list[Any]:
    query = f"SELECT * FROM entries WHERE {wanted.sql} ORDER BY id {order} LIMIT ? OFFSET ?"
    return db.execute(query, (*wanted.parameters, limit, offset)).fetchall()


def _page(db: Db, rows: list[Any], *, has_more: bool = False) -> HistoryPage:
    found, cursors = tuple(map(entries.entry_in, rows)), tuple(row["id"] for row in rows)
    return HistoryPage(found, cursors, has_more, entries.behind(db))
