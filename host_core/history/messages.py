"""The log of everything heard, said and done, and its order in the model's context."""

import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

from attrs import frozen

from host_core.history import codec
from host_core.history.store import Db
from host_core.values.content import Block, Text, calls_in
from host_core.values.history import MessageKind
from host_core.values.inbound import Author, Inbound
from host_core.values.places import Place

Kind: TypeAlias = MessageKind | Literal["inner"]
"""`inner` is what the agent did outside the model's sight: a tool's own calls, or `Host.speak`."""


@frozen(kw_only=True)
class Stored:
    id: int
    position: int | None
    kind: Kind
    time: str
    server_id: str | None
    place: Place | None
    author: Author | None
    content: tuple[Block, ...]
    label: str = ""
    message_id: str | None = None
    timestamp: str = ""
    tags: tuple[str, ...] = ()
    turn_id: int | None = None
    round: int | None = None
    call: int | None = None


Exchange: TypeAlias = tuple[Stored, ...]
"""A message, and the results of its calls. The context shows all of it or none."""


def append(
    db: Db,
    kind: Kind,
    content: Iterable[Block],
    *,
    position: int | None = None,
    server_id: str | None = None,
    place: Place | None = None,
    author: Author | None = None,
    details: object = None,
    turn_id: int | None = None,
    round: int | None = None,
    call: int | None = None,
) -> int:
    cursor = db.execute(
        "INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            position,
            kind,
            codec.now(),
            *codec.place_columns(server_id, place),
            *((author.id, author.name) if author else (None, None)),
            codec.dump_blocks(content),
            details and codec.dump(details),
            turn_id,
            round,
            call,
        ),
    )
    assert cursor.lastrowid
    return cursor.lastrowid


def notice(db: Db, text: str) -> int:
    """Something the host tells the agent, at the start of its next round."""
    return append(db, "notice", [Text(text)])


def hear(db: Db, message: Inbound, label: str) -> int:
    details = {
        "label": label,
        **({"handle": message.author.handle} if message.author and message.author.handle else {}),
        "message_id": message.message_id,
        "event_id": message.event_id,
        "feature_set": message.feature_set,
        "timestamp": message.timestamp,
        "tags": sorted(message.tags),
        "metadata": dict(message.metadata),
    }
    return append(
        db,
        "heard",
        message.content,
        server_id=message.server_id,
        place=message.place,
        author=message.author,
        details=details,
    )


def next_position(db: Db) -> int:
    last: int | None = db.execute("SELECT max(position) FROM messages").fetchone()[0]
    return (last or 0) + 1


def exchanges(
    db: Db, after: int, up_to: int | None = None, *, newest_first: bool = False
) -> Iterator[Exchange]:
    """Those between two positions, read only as far as they are asked for."""
    rows = db.execute(
        "SELECT * FROM messages WHERE position > ? AND position <= ? AND kind != 'result' "
        f"ORDER BY position {'DESC' if newest_first else 'ASC'}",
        (after, next_position(db) if up_to is None else up_to),
    )
    return (with_results(db, _stored(row)) for row in rows)


def with_results(db: Db, message: Stored) -> Exchange:
    if not (calls := len(calls_in(message.content))) or message.position is None:
        return (message,)
    query = "SELECT * FROM messages WHERE position BETWEEN ? AND ? ORDER BY position"
    rows = db.execute(query, (message.position + 1, message.position + calls))
    return (message, *map(_stored, rows))


def last_id(db: Db) -> int:
    last: int | None = db.execute("SELECT max(id) FROM messages").fetchone()[0]
    return last or 0


def by_arrival(
    db: Db, after_id: int, up_to_id: int, *, newest_first: bool = False, own_only: bool = False
) -> Iterator[Stored]:
    own = "AND kind IN ('said', 'inner')" if own_only else ""
    order = "DESC" if newest_first else "ASC"
    query = f"SELECT * FROM messages WHERE id > ? AND id <= ? {own} ORDER BY id {order}"
    return map(_stored, db.execute(query, (after_id, up_to_id)))


def heard(db: Db, platform_id: str | None = None) -> Iterator[Stored]:
    """Newest first. With `platform_id`, those that came as that message or that event."""
    query = """
        SELECT * FROM messages NOT INDEXED WHERE kind = 'heard' AND (:id IS NULL OR (
            instr(details, :quoted) AND json_valid(details)
            AND :id IN (json_extract(details, '$.message_id'), json_extract(details, '$.event_id'))
        )) ORDER BY id DESC
    """
    return map(_stored, db.execute(query, {"id": platform_id, "quoted": codec.dump(platform_id)}))


def take_unindexed(db: Db) -> list[Stored]:
    """The messages that are new, or whose posts have changed, since this was last called."""
    rows = db.execute("SELECT messages.* FROM unindexed CROSS JOIN messages ON id = message_id")
    if found := [_stored(row) for row in rows]:
        db.execute("DELETE FROM unindexed")
    return found


def get(db: Db, message_id: int) -> Stored:
    return _stored(db.execute("SELECT * FROM messages WHERE id = ?", (message_id,)).fetchone())


def _stored(row: sqlite3.Row) -> Stored:
    details = json.loads(row["details"] or "{}")
    return Stored(
        id=row["id"],
        position=row["position"],
        kind=row["kind"],
        time=row["time"],
        server_id=row["server_id"],
        place=codec.place_in(row),
        author=None
        if row["author_id"] is None
        else Author(row["author_id"], row["author_name"], handle=details.get("handle", "")),
        content=codec.load_blocks(row["content"]),
        label=details.get("label", ""),
        message_id=details.get("message_id"),
        timestamp=details.get("timestamp", ""),
        tags=tuple(details.get("tags", ())),
        turn_id=row["turn_id"],
        round=row["round"],
        call=row["call"],
    )
