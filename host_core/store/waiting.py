"""The queue of conversations that wait for a turn, and why each message woke the agent or not.

The operator can pause the whole queue.

It also counts streaks. A streak is a run of turns in one channel that no person asked for: turns
woken by bots (`bot`), or by the agent's own timers and requests (`own`).
"""

import sqlite3
from collections.abc import Sequence
from typing import Literal, Self, TypeAlias

from attrs import frozen

from host_core.store import codec, schema
from host_core.store.database import Db
from host_core.values.inbound import AuthorKind, ByKernel, Decider, WakeAction
from host_core.values.places import Place

WakeKind: TypeAlias = Literal["message", "timer", "again"]

LONGEST_DEBOUNCE = 6
"""A message waits at most this many debounce periods, so a channel that never pauses is answered.
"""

_HERE = "server_id = ? AND channel_id IS ? AND thread_id IS ? AND audience IS ?"

StreakKind: TypeAlias = Literal["bot", "own"]

_OR_UPDATE_STREAK = "ON CONFLICT (channel_id, server_id, kind) DO UPDATE SET"
_ONE_STREAK = "(channel_id, server_id, kind) = (?, ?, ?)"


@frozen
class Conversation:
    """What one turn answers: a place, or a server's wakes that have no place.

    An event can name a room that is not a registered channel, or be private and name no room.
    Such events have no place. They form a conversation of their own under `unknown_room`, which is
    never answered at `agent.home`. The store keeps that name in the column `thread_id`, with no
    `channel_id`.
    """

    server_id: str
    place: Place | None
    unknown_room: str | None = None

    @classmethod
    def in_row(cls, row: sqlite3.Row) -> Self:
        place = codec.place_in(row)
        return cls(row["server_id"], place, None if place else row["thread_id"])

    @property
    def columns(self) -> tuple[str | None, ...]:
        if self.place is None:
            return self.server_id, None, self.unknown_room, None
        return codec.place_columns(self.server_id, self.place)

    def __str__(self) -> str:
        return str(self.place or f"no channel, on server {self.server_id!r}")


@frozen
class Wake:
    """One reason for a turn: a message, a timer, or the agent's request to go `again`.

    `asked_in` is the id of the turn that asked for this wake, if one did.
    """

    kind: WakeKind
    message_id: int | None
    author_kind: AuthorKind | None = None
    asked_in: int | None = None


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
    return [Conversation.in_row(row) for row in db.execute(query, (server_id,))]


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
    now = _now(db)
    if wake.kind == "message" and delay:
        db.execute(
            f"UPDATE waiting SET due = min(?, since + ?) "
            f"WHERE kind = 'message' AND due > ? AND {_HERE}",
            (now + delay, delay * LONGEST_DEBOUNCE, now, *conversation.columns),
        )
    due, where = now + delay if delay else 0, conversation.columns
    db.execute(
        "INSERT INTO waiting VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (wake.kind, wake.message_id, *where, now, due, wake.author_kind, wake.asked_in),
    )


def conversations(db: Db) -> list[tuple[Conversation, float]]:
    """Returns each waiting conversation, the longest waiting first.

    With each comes the number of seconds until it is due, which is 0 or less if it is due now.
    """
    now = _now(db)
    # A wake is still in the future if the clock was set back while the host was stopped, or if the
    # commit that moved the wakes failed. Its wait then starts again.
    query = "UPDATE waiting SET due = max(due - since + :now, 0), since = :now WHERE since > :now"
    db.execute(query, {"now": now})
    rows = db.execute(
        "SELECT *, min(due) AS first_due FROM waiting "
        "GROUP BY server_id, channel_id, thread_id, audience "
        "ORDER BY min(CASE kind WHEN 'timer' THEN due ELSE since END), min(id)"
    )
    return [(Conversation.in_row(row), row["first_due"] - now) for row in rows]


def _now(db: Db) -> float:
    """Returns the time. If the clock was set back, it first moves every wake back as far."""
    if seconds := db.set_backs.seconds_set_back():
        query = "UPDATE waiting SET since = since - :by, due = max(due - :by, 0)"
        db.execute(query, {"by": seconds})
    return db.now()


def withdraw(db: Db, server_id: str, channel_id: str | None, platform_id: str) -> None:
    """Withdraws the wake of a message that was deleted on its platform, if it still waits.

    That is a message in the queue, or one whose turn has had no reply from the model yet.
    """
    rows = db.execute(
        """
        SELECT id FROM messages WHERE id IN (
            SELECT message_id FROM waiting WHERE kind = 'message' AND server_id = :server
            UNION SELECT message_id FROM decisions WHERE turn_id IN (
                SELECT id FROM turns WHERE ended IS NULL
                    AND NOT EXISTS (SELECT 1 FROM rounds WHERE turn_id = turns.id)
            )
        ) AND server_id = :server AND (:channel IS NULL OR channel_id = :channel)
            AND json_extract(details, '$.message_id') = :id
            AND 'chat:deleted' NOT IN (SELECT value FROM json_each(details, '$.tags'))
        """,
        {"server": server_id, "channel": channel_id, "id": platform_id},
    )
    for (message_id,) in rows.fetchall():
        db.execute("DELETE FROM waiting WHERE kind = 'message' AND message_id = ?", (message_id,))
        save_decision(db, message_id, "never", ByKernel.DELETED)


def first_from_people(db: Db) -> dict[Conversation, int]:
    """Returns the id of the oldest waiting message from a person, for each conversation."""
    rows = db.execute(
        "SELECT *, min(message_id) AS first FROM waiting WHERE sender = 'person' AND due <= ? "
        "GROUP BY server_id, channel_id, thread_id, audience ORDER BY first",
        (db.now(),),
    )
    return {Conversation.in_row(row): row["first"] for row in rows}


def take(db: Db, conversation: Conversation, turn_id: int) -> list[Wake]:
    """Gives a conversation's wakes to a turn, oldest first. That ends its timer, if it has one."""
    rows = db.execute(f"SELECT * FROM waiting WHERE {_HERE} ORDER BY id", conversation.columns)
    wakes = [Wake(row["kind"], row["message_id"], row["sender"], row["asked_in"]) for row in rows]
    db.execute(f"DELETE FROM waiting WHERE {_HERE}", conversation.columns)
    db.executemany(
        "UPDATE decisions SET turn_id = ? WHERE message_id = ?",
        [(turn_id, wake.message_id) for wake in wakes if wake.kind == "message"],
    )
    return wakes


def seconds_due(db: Db, conversation: Conversation) -> float:
    """Returns for how long a conversation has been due for a turn."""
    query = f"SELECT min(max(since, due)) FROM waiting WHERE {_HERE}"
    first: float | None = db.execute(query, conversation.columns).fetchone()[0]
    return 0 if first is None else max(db.now() - first, 0)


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
    return [Queue(Conversation.in_row(row), row["messages"], row["oldest"]) for row in rows]


def due(db: Db, message_id: int) -> float | None:
    """Returns when a message is due for its turn, or None if it is not waiting."""
    query = "SELECT min(due) FROM waiting WHERE kind = 'message' AND message_id = ?"
    found: float | None = db.execute(query, (message_id,)).fetchone()[0]
    return found


def paused_since(db: Db) -> str | None:
    """Returns when the operator paused the agent, or None if it is not paused."""
    rows = db.execute("SELECT since FROM pause") if schema.has_table(db, "pause") else ()
    return next((row[0] for row in rows), None)


def set_paused(db: Db, is_paused: bool) -> bool:
    """Pauses or resumes the agent. Returns whether that changed anything."""
    if is_paused == bool(paused_since(db)):
        return False
    if is_paused:
        db.execute("INSERT INTO pause VALUES (?)", (db.timestamp(),))
    else:
        db.execute("DELETE FROM pause")
    return True


def streak_length(db: Db, where: Conversation, kind: StreakKind) -> int:
    query = f"SELECT turns FROM streaks WHERE {_ONE_STREAK}"
    return max(
        (row[0] for key in _streak_keys(db, where, kind) for row in db.execute(query, key)),
        default=0,
    )


def extend_streak(db: Db, where: Conversation, kind: StreakKind) -> None:
    query = f"INSERT INTO streaks VALUES (?, ?, ?, 1, 0) {_OR_UPDATE_STREAK} turns = turns + 1"
    db.executemany(query, _streak_keys(db, where, kind))


def mark_streak_stopped(db: Db, where: Conversation, kind: StreakKind) -> bool:
    """Marks a streak as having hit its limit. Returns False if it was already marked."""
    query = (
        "INSERT INTO streaks VALUES (?, ?, ?, 0, 1) "
        f"{_OR_UPDATE_STREAK} is_stopped = 1 WHERE NOT is_stopped"
    )
    keys = _streak_keys(db, where, kind)
    return db.executemany(query, keys).rowcount == len(keys)


def end_streak(db: Db, where: Conversation, kind: StreakKind) -> None:
    db.execute(f"DELETE FROM streaks WHERE {_ONE_STREAK}", _streak_key(where, kind))


def end_streaks(db: Db, where: Conversation, servers_of_bots: Sequence[str]) -> None:
    """Ends a channel's streaks, because a person spoke there.

    It also ends every streak that has no channel, or is on a server that has only a bot, since no
    person could ever speak in those.
    """
    if servers_of_bots:
        db.executemany("DELETE FROM streaks WHERE server_id = ?", zip(servers_of_bots))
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
