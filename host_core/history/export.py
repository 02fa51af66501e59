"""The log as JSON values, with nothing left out."""

import json
from collections.abc import Callable, Iterator
from typing import Any

from host_core.history import browsing, messages
from host_core.history.filters import within
from host_core.history.store import Db
from host_core.history.trigrams import PART_BITS
from host_core.values.history import HistoryScope, message_name


def records(
    db: Db, scope: HistoryScope, progress: Callable[[int, int], object] | None = None
) -> Iterator[dict[str, Any]]:
    """Oldest first. A narrower scope than all picks the messages that have an entry in it."""
    wanted, query = within(scope), "SELECT * FROM messages"
    if scope != HistoryScope():
        query += f" WHERE id IN (SELECT id >> {PART_BITS} FROM entries WHERE {wanted.sql})"
    last_id = messages.last_id(db)
    for row in db.execute(f"{query} ORDER BY id", wanted.parameters):
        if progress:
            progress(row["id"], last_id)
        entries = browsing.of_message(db, row["id"])
        yield {
            "id": message_name(row["id"]),
            "kind": row["kind"],
            "timestamp": row["time"].replace("+00:00", "Z"),
            **{
                name: row[column]
                for name, column in _COLUMNS.items()
                # A reply is stored under its turn's place. Its entries say where it went.
                if row[column] is not None and (row["kind"] != "said" or "author" in name)
            },
            "entries": [entry.heading() | {"text": entry.text} for entry in entries],
            "blocks": json.loads(row["content"]),
            "details": json.loads(row["details"] or "{}", parse_constant=str),
        }


_COLUMNS = {
    "serverId": "server_id",
    "channelId": "channel_id",
    "threadId": "thread_id",
    "privateWith": "audience",
    "author": "author_name",
    "authorId": "author_id",
}
