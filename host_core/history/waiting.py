"""Who is waiting for a turn, and why each message did or did not wake the agent."""

import sqlite3
from typing import Literal, TypeAlias

from attrs import frozen

from host_core.history import codec
from host_core.history.store import Db
from host_core.values.inbound import Sender, WakeAction
from host_core.values.places import Place

Kind: TypeAlias = Literal["message", "timer", "again"]

LONGEST_DEBOUNCE = 6
"""In periods, so that a room that never pauses is still answered."""

_HERE = "server_id = ? AND channel_id IS ? AND thread_id IS ? AND audience IS ?"


@frozen
class Conversation:
    """A place, or a server's wakes that name none."""

    server_id: str
    place: Place | None

    @property
    def columns(self) -> tuple[str | None, ...]:
        return codec.place_columns(self.server_id, self.place)

    def __str__(self) -> str:
        return str(self.place or f"no channel, on server {self.server_id!r}")


@frozen
class Wake:
    kind: Kind
    message_id: int | None
    sender: Sender | None = None


@frozen
class Queue:
    conversation: Conversation
    messages: int
    since: float


@frozen
class Decided:
    action: WakeAction
    decided_by: str
    turn_id: int | None


def decide(db: Db, message_id: int, action: WakeAction, decided_by: str) -> None:
    query = "INSERT OR REPLACE INTO decisions VALUES (?, ?, ?, NULL)"
    db.execute(query, (message_id, action, decided_by))


def decision(db: Db, message_id: int) -> Decided | None:
    query = "SELECT action, decided_by, turn_id FROM decisions WHERE message_id = ?"
    return next((Decided(*row) for row in db.execute(query, (message_id,))), None)


def count(db: Db, server_id: str) -> int:
    query = "SELECT count(*) FROM waiting WHERE server_id = ?"
    return int(db.execute(query, (server_id,)).fetchone()[0])


def channels_with_bots(db: Db, server_id: str) -> list[Conversation]:
    """One conversation from each channel where a bot waits."""
    query = "SELECT * FROM waiting WHERE server_id = ? AND sender = 'bot' GROUP BY channel_id"
    return [_conversation(row) for row in db.execute(query, (server_id,))]


def dismiss_bots(db: Db, where: Conversation, decided_by: str) -> None:
    """In every thread of its channel."""
    bots = "FROM waiting WHERE server_id = ? AND channel_id IS ? AND sender = 'bot'"
    for row in db.execute(f"SELECT message_id {bots}", where.columns[:2]).fetchall():
        decide(db, row[0], "never", decided_by)
    db.execute(f"DELETE {bots}", where.columns[:2])


def add(db: Db, conversation: Conversation, wake: Wake, now: float, delay: float = 0) -> None:
    if wake.kind == "message" and delay:
        db.execute(
            f"UPDATE waiting SET due = min(?, since + ?) "
            f"WHERE kind = 'message' AND due > ? AND {_HERE}",
            (now + delay, delay * LONGEST_DEBOUNCE, now, *conversation.columns),
        )
    due = now + delay if delay else 0
    db.execute(
        "INSERT INTO waiting VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (wake.kind, wake.message_id, *conversation.columns, now, due, wake.sender),
    )


def conversations(db: Db) -> list[tuple[Conversation, float]]:
    """Each with the time at which it is due, the longest waiting first."""
    rows = db.execute(
        "SELECT *, min(due) AS first_due FROM waiting "
        "GROUP BY server_id, channel_id, thread_id, audience "
        "ORDER BY min(CASE kind WHEN 'timer' THEN due ELSE since END), min(id)"
    )
    return [(_conversation(row), row["first_due"]) for row in rows]


def take(db: Db, conversation: Conversation, turn_id: int) -> list[Wake]:
    """Hands a conversation's wakes to a turn, oldest first. Any wake cancels the timers."""
    rows = db.execute(f"SELECT * FROM waiting WHERE {_HERE} ORDER BY id", conversation.columns)
    wakes = [Wake(row["kind"], row["message_id"], row["sender"]) for row in rows]
    db.execute(f"DELETE FROM waiting WHERE kind = 'timer' OR ({_HERE})", conversation.columns)
    db.executemany(
        "UPDATE decisions SET turn_id = ? WHERE message_id = ?",
        [(turn_id, wake.message_id) for wake in wakes if wake.kind == "message"],
    )
    return wakes


def wakers(db: Db, turn_id: int) -> list[int]:
    """The ids of the latest messages that woke a turn, newest first."""
    query = "SELECT message_id FROM decisions WHERE turn_id = ? ORDER BY message_id DESC LIMIT 100"
    return [row[0] for row in db.execute(query, (turn_id,))]


def queues(db: Db) -> list[Queue]:
    """The longest waiting first."""
    rows = db.execute(
        "SELECT *, count(*) AS messages, min(since) AS oldest FROM waiting WHERE kind = 'message' "
        "GROUP BY server_id, channel_id, thread_id, audience ORDER BY oldest"
    )
    return [Queue(_conversation(row), row["messages"], row["oldest"]) for row in rows]


def due(db: Db, message_id: int) -> float | None:
    """When a message can have its turn, if it waits for one."""
    query = "SELECT min(due) FROM waiting WHERE kind = 'message' AND message_id = ?"
    found: float | None = db.execute(query, (message_id,)).fetchone()[0]
    return found


def _conversation(row: sqlite3.Row) -> Conversation:
    return Conversation(row["server_id"], codec.place_in(row))
