"""The log of everything heard, said and done, and its order in the model's context."""

import hashlib
import json
import sqlite3
from collections.abc import Iterable

from attrs import frozen

from host_core.history import codec
from host_core.history.store import Db
from host_core.values.content import Block, Text
from host_core.values.context import MessageKind
from host_core.values.inbound import Author, Inbound
from host_core.values.places import Place


@frozen(kw_only=True)
class Stored:
    id: int
    position: int | None
    kind: MessageKind
    time: str
    server_id: str | None
    place: Place | None
    author: Author | None
    content: tuple[Block, ...]
    label: str = ""
    message_id: str | None = None
    tags: tuple[str, ...] = ()


def append(
    db: Db,
    kind: MessageKind,
    content: Iterable[Block],
    *,
    position: int | None = None,
    server_id: str | None = None,
    place: Place | None = None,
    author: Author | None = None,
    details: object = None,
    turn_id: int | None = None,
) -> int:
    cursor = db.execute(
        "INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            position,
            kind,
            codec.now(),
            *codec.place_columns(server_id, place),
            *((author.id, author.name) if author else (None, None)),
            codec.dump_blocks(content),
            details and codec.dump(details),
            turn_id,
        ),
    )
    assert cursor.lastrowid
    return cursor.lastrowid


def notice(db: Db, text: str) -> int:
    """Something the host tells the agent, at the start of its next round."""
    return append(db, "notice", [Text(text)])


def hear(db: Db, message: Inbound, label: str) -> int | None:
    """None if the message was delivered before."""
    if (receipt := _receipt(message)) is not None:
        cursor = db.execute("INSERT OR IGNORE INTO receipts VALUES (?, ?, ?, ?)", receipt)
        if not cursor.rowcount:
            return None
    details = {
        "label": label,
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


def _receipt(message: Inbound) -> tuple[str, str, str, str] | None:
    variant = ""
    if message.is_amendment:  # It may well carry the id of what it amends.
        author_id = message.author and message.author.id
        facts = codec.dump([sorted(message.tags), author_id, message.timestamp, message.text])
        variant = hashlib.sha256(facts.encode()).hexdigest()[:32]
    if message.event_id:
        return message.server_id, "", message.event_id, variant
    if message.place and message.message_id:
        return message.server_id, message.place.channel_id, message.message_id, variant
    return None


def next_position(db: Db) -> int:
    last: int | None = db.execute("SELECT max(position) FROM messages").fetchone()[0]
    return (last or 0) + 1


def reveal(db: Db, server_id: str, place: Place | None) -> None:
    """Puts what has arrived into the context: other places, then this one, then notices.

    A message that waits for a turn stays out, and so does all that follows it in its place.
    """
    db.execute(
        """
        UPDATE messages SET position = ? + visible.rank - 1
        FROM (
            SELECT id, row_number() OVER (
                ORDER BY kind = 'notice',
                    (server_id, channel_id, thread_id, audience) IS (?, ?, ?, ?), id
            ) AS rank
            FROM messages AS m INDEXED BY unseen_messages
            WHERE position IS NULL AND kind != 'inner'
                AND id NOT IN (SELECT message_id FROM waiting WHERE kind = 'message')
                AND NOT EXISTS (
                    SELECT 1 FROM waiting AS w
                    WHERE w.kind = 'message' AND w.message_id < m.id
                        AND w.server_id = m.server_id AND w.channel_id = m.channel_id
                        AND w.thread_id IS m.thread_id AND w.audience IS m.audience
                )
        ) AS visible
        WHERE messages.id = visible.id
        """,
        (next_position(db), *codec.place_columns(server_id, place)),
    )


def in_context(db: Db, after_position: int) -> list[Stored]:
    query = "SELECT * FROM messages WHERE position > ? ORDER BY position"
    return [_stored(row) for row in db.execute(query, (after_position,))]


def by_arrival(db: Db, after_id: int, limit: int) -> list[Stored]:
    query = "SELECT * FROM messages WHERE id > ? ORDER BY id LIMIT ?"
    return [_stored(row) for row in db.execute(query, (after_id, limit))]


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
        author=None if row["author_id"] is None else Author(row["author_id"], row["author_name"]),
        content=codec.load_blocks(row["content"]),
        label=details.get("label", ""),
        message_id=details.get("message_id"),
        tags=tuple(details.get("tags", ())),
    )
