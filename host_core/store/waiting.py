"""The queue of conversations that wait for a turn, and why each message woke the agent or not.

It also counts streaks. A streak is a run of turns in one channel that no person asked for: turns
woken by bots (`bot`), or by the agent's own timers and requests (`own`).
"""

import sqlite3
from typing import Literal, TypeAlias

from attrs import frozen

from host_core.store import codec
from host_core.store.database import Db
from host_core.values.inbound import AuthorKind, Decider, WakeAction
from host_core.values.places import Place

WakeKind: TypeAlias = Literal["message", "timer", "again"]

LONGEST_DEBOUNCE = 6
"""A message waits at most this many debounce periods, so a channel that never pauses is answered.
"""

_HERE = "server_id = ? AND channel_id IS ? AND thread_id IS ? AND audience IS ?"

StreakKind: TypeAlias = Literal["bot", "own"]

_ONE_STREAK = "(channel_id, server_id, kind) = (?, ?, ?)"


@frozen
class Conversation:
    """What one turn answers: a place, or all of a server's wakes that have no place."""

    server_id: str
    place: Place | None

    @property
    def columns(self) -> tuple[str | None, ...]:
        return codec.place_columns(self.server_id, self.place)

    def __str__(self) -> str:
        return str(self.place or f"no channel, on server {self.server_id!r}")


@frozen
class Wake:
    """One reason for a turn: a message, a timer, or the agent's request to go `again`."""

    kind: WakeKind
    message_id: int | None
    author_kind: AuthorKind | None = None


@frozen
class Queue:
    """The messages that wait in one conversation, and since when."""

    conversation: Conversation
    messages: int
    since: float


@frozen
class StoredDecision:
    """Whether a message woke the agent, who decided that, and the turn that took it."""

    action: WakeAction
    decided_by: Decider
    turn_id: int | None


def save_decision(db: Db, message_id: int, action: WakeAction, decided_by: Decider) -> None:
    query = "INSERT OR REPLACE INTO decisions VALUES (?, ?, ?, NULL)"
    db.execute(query, (message_id, action, str(decided_by)))


def decision(db: Db, message_id: int) -> StoredDecision | None:
    query = "SELECT action, decided_by, turn_id FROM decisions WHERE message_id = ?"
    row = db.execute(query, (message_id,)).fetchone()
    return StoredDecision(row[0], codec.load_decider(row[1]), row[2]) if row else None


def count(db: Db, server_id: str) -> int:
    query = "SELECT count(*) FROM waiting WHERE server_id = ?"
    return int(db.execute(query, (server_id,)).fetchone()[0])


def channels_with_bots(db: Db, server_id: str) -> list[Conversation]:
    """Returns one conversation from each channel in which a bot's message is waiting."""
    query = "SELECT * FROM waiting WHERE server_id = ? AND sender = 'bot' GROUP BY channel_id"
    return [_conversation(row) for row in db.execute(query, (server_id,))]


def dismiss_bots(db: Db, where: Conversation, decided_by: Decider) -> None:
    """Withdraws the wakes of bots' messages in every thread of a channel."""
    bots = "FROM waiting WHERE server_id = ? AND channel_id IS ? AND sender = 'bot'"
    for row in db.execute(f"SELECT message_id {bots}", where.columns[:2]).fetchall():
        save_decision(db, row[0], "never", decided_by)
    db.execute(f"DELETE {bots}", where.columns[:2])


def add(db: Db, conversation: Conversation, wake: Wake, delay: float = 0) -> None:
    """Queues a wake that is due after `delay` seconds.

    A delayed message also postpones the delayed messages before it in its conversation.
    """
    now = db.now()
    if wake.kind == "message" and delay:
        db.execute(
            f"UPDATE waiting SET due = min(?, since + ?) "
            f"WHERE kind = 'message' AND due > ? AND {_HERE}",
            (now + delay, delay * LONGEST_DEBOUNCE, now, *conversation.columns),
        )
    due = now + delay if delay else 0
    db.execute(
        "INSERT INTO waiting VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (wake.kind, wake.message_id, *conversation.columns, now, due, wake.author_kind),
    )


def conversations(db: Db) -> list[tuple[Conversation, float]]:
    """Returns each waiting conversation with the time when it is due, the longest waiting first."""
    rows = db.execute(
        "SELECT *, min(due) AS first_due FROM waiting "
        "GROUP BY server_id, channel_id, thread_id, audience "
        "ORDER BY min(CASE kind WHEN 'timer' THEN due ELSE since END), min(id)"
    )
    return [(_conversation(row), row["first_due"]) for row in rows]


def take(db: Db, conversation: Conversation, turn_id: int) -> list[Wake]:
    """Gives a conversation's wakes to a turn, oldest first, and cancels every timer."""
    rows = db.execute(f"SELECT * FROM waiting WHERE {_HERE} ORDER BY id", conversation.columns)
    wakes = [Wake(row["kind"], row["message_id"], row["sender"]) for row in rows]
    db.execute(f"DELETE FROM waiting WHERE kind = 'timer' OR ({_HERE})", conversation.columns)
    db.executemany(
        "UPDATE decisions SET turn_id = ? WHERE message_id = ?",
        [(turn_id, wake.message_id) for wake in wakes if wake.kind == "message"],
    )
    return wakes


def wakers(db: Db, turn_id: int) -> list[int]:
    """Returns the ids of the latest messages that woke a turn, newest first."""
    query = "SELECT message_id FROM decisions WHERE turn_id = ? ORDER BY message_id DESC LIMIT 100"
    return [row[0] for row in db.execute(query, (turn_id,))]


def queues(db: Db) -> list[Queue]:
    """Returns the conversations that have messages waiting, the longest waiting first."""
    rows = db.execute(
        "SELECT *, count(*) AS messages, min(since) AS oldest FROM waiting WHERE kind = 'message' "
        "GROUP BY server_id, channel_id, thread_id, audience ORDER BY oldest"
    )
    return [Queue(_conversation(row), row["messages"], row["oldest"]) for row in rows]


def due(db: Db, message_id: int) -> float | None:
    """Returns when a message is due for its turn, or None if it is not waiting."""
    query = "SELECT min(due) FROM waiting WHERE kind = 'message' AND message_id = ?"
    found: float | None = db.execute(query, (message_id,)).fetchone()[0]
    return found


def _conversation(row: sqlite3.Row) -> Conversation:
    return Conversation(row["server_id"], codec.place_in(row))


def streak_length(db: Db, where: Conversation, kind: StreakKind) -> int:
    query = f"SELECT turns FROM streaks WHERE {_ONE_STREAK}"
    return max(
        (row[0] for key in _streak_keys(db, where, kind) for row in db.execute(query, key)),
        default=0,
    )


def extend_streak(db: Db, where: Conversation, kind: StreakKind) -> None:
    query = "INSERT INTO streaks VALUES (?, ?, ?, 1, 0) ON CONFLICT DO UPDATE SET turns = turns + 1"
    db.executemany(query, _streak_keys(db, where, kind))


def mark_streak_stopped(db: Db, where: Conversation, kind: StreakKind) -> bool:
    """Marks a streak as having hit its limit. Returns False if it was already marked."""
    query = (
        "INSERT INTO streaks VALUES (?, ?, ?, 0, 1) "
        "ON CONFLICT DO UPDATE SET is_stopped = 1 WHERE NOT is_stopped"
    )
    keys = _streak_keys(db, where, kind)
    return db.executemany(query, keys).rowcount == len(keys)


def end_streak(db: Db, where: Conversation, kind: StreakKind) -> None:
    db.execute(f"DELETE FROM streaks WHERE {_ONE_STREAK}", _streak_key(where, kind))


def end_streaks(db: Db, where: Conversation) -> None:
    """Ends a channel's streaks, because a person spoke there.

    It also ends every streak that has no channel, since no person could ever speak in those.
    """
    query = "DELETE FROM streaks WHERE (channel_id = ? AND server_id = ?) OR channel_id = ''"
    db.execute(query, _streak_key(where, "bot")[:2])


def _streak_keys(db: Db, where: Conversation, kind: StreakKind) -> list[tuple[str, str, str]]:
    """Returns the rows in which a turn counts.

    An inferred channel may be a thread of any other, and a bot could open new ones without limit.
    Bot turns there therefore also count in the server's row for wakes with no channel.
    """
    own = _streak_key(where, kind)
    query = "SELECT 1 FROM channels WHERE channel_id = ? AND server_id = ? AND is_inferred"
    is_shared = kind == "bot" and db.execute(query, own[:2]).fetchone()
    return [own, ("", *own[1:])] if is_shared else [own]


def _streak_key(where: Conversation, kind: StreakKind) -> tuple[str, str, str]:
    return where.place.channel_id if where.place else "", where.server_id, kind
