"""The queue of conversations that wait for a turn, and why each message woke the agent or not.

The queue is fair. Servers take turns, the people on each server take turns, and each person's wakes
go by age. A server or a person goes to the back when a turn for them begins, and when it ends. The
operator can pause the whole queue.

It also counts streaks. A streak is a run of turns in one channel that no person asked for: turns
woken by bots (`bot`), or by the agent's own timers and requests (`own`).
"""

import sqlite3
from collections.abc import Collection, Iterable, Sequence
from typing import Literal, TypeAlias

from attrs import frozen

from host_core.store import codec, messages, schema, unread
from host_core.store.codec import HERE, conversation_columns
from host_core.store.database import Db
from host_core.values.content import Text
from host_core.values.inbound import AuthorKind, ByKernel, Decider, Inbound, WakeAction
from host_core.values.places import Conversation
from host_core.values.turns import Person

WakeKind: TypeAlias = Literal["message", "timer", "again"]

LONGEST_DEBOUNCE = 6
"""A message waits at most this many debounce periods, so a channel that never pauses is answered.
"""

StreakKind: TypeAlias = Literal["bot", "own"]

_OR_UPDATE_STREAK = "ON CONFLICT (channel_id, server_id, kind) DO UPDATE SET"
_IS_CONVERTING = (
    "EXISTS (SELECT 1 FROM unconverted AS u WHERE u.server_id = waiting.server_id "
    "AND u.channel_id IS waiting.channel_id AND u.thread_id IS waiting.thread_id "
    "AND u.audience IS waiting.audience)"
)
_ONE_STREAK = "(channel_id, server_id, kind) = (?, ?, ?)"


@frozen
class Wake:
    """One reason for a turn: a message, a timer, or the agent's request to go `again`.

    `asked_in` is the id of the turn that asked for this wake, if one did. `person` is the id of the
    author in whose share of the queue it waits, if it has one.
    """

    kind: WakeKind
    message_id: int | None
    author_kind: AuthorKind | None = None
    asked_in: int | None = None
    person: str = ""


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


def has_space_for(db: Db, server_id: str, person: str, most: int) -> bool:
    """Whether a person's message may join its server's queue, which is full at `most` wakes.

    The wakes of the person who has the most do not count against someone who has fewer. So one
    person cannot shut the others out, and the queue still stays under twice that size. A wake with
    no author gets no such allowance.
    """
    query = "SELECT total(wakes) FROM waiting_servers WHERE server_id = ?"
    if (total := db.execute(query, (server_id,)).fetchone()[0]) < most:
        return True
    largest, own = db.execute(
        "SELECT max(wakes), total(wakes * (person = ?)) FROM waiting_people WHERE server_id = ?",
        (person, server_id),
    ).fetchone()
    return bool(person and own + 1 < largest and total - largest < most)


def channels_with_bots(db: Db, server_id: str) -> list[Conversation]:
    """Returns one conversation from each channel in which a bot's message is waiting."""
    query = "SELECT * FROM waiting WHERE server_id = ? AND sender = 'bot' GROUP BY channel_id"
    return [codec.conversation_in(row) for row in db.execute(query, (server_id,))]


def dismiss_bots(db: Db, where: Conversation, decided_by: Decider) -> None:
    """Withdraws the wakes of bots' messages in every thread of a channel."""
    bots = "FROM waiting WHERE server_id = ? AND channel_id IS ? AND sender = 'bot'"
    channel = conversation_columns(where)[:2]
    dismissed = db.execute(f"SELECT * {bots}", channel).fetchall()
    db.execute(f"DELETE {bots}", channel)
    for row in dismissed:
        save_decision(db, row["message_id"], "never", decided_by)
    for conversation in set(map(codec.conversation_in, dismissed)):
        unread.release(db, conversation)


def add(db: Db, conversation: Conversation, wake: Wake, delay: float = 0) -> None:
    """Queues a wake that is due after `delay` seconds.

    A delayed message also postpones the delayed messages before it in its conversation.
    """
    now = _now(db)
    if wake.kind == "message" and delay:
        db.execute(
            f"UPDATE waiting SET due = min(?, since + ?) "
            f"WHERE kind = 'message' AND due > ? AND {HERE}",
            (now + delay, delay * LONGEST_DEBOUNCE, now, *conversation_columns(conversation)),
        )
    due, where = now + delay if delay else 0, conversation_columns(conversation)
    about = wake.author_kind, wake.asked_in, wake.person
    db.execute(
        "INSERT INTO waiting VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (wake.kind, wake.message_id, *where, now, due, *about),
    )
    if wake.kind == "message" and wake.message_id:
        unread.hold(db, wake.message_id)


def add_with_text(
    db: Db, conversation: Conversation, text: str, decided_by: Decider, asked_in: int | None
) -> int:
    """Stores a text that no server sent, and queues a wake for it. Returns the message's id."""
    place, about = conversation.place, {"source": str(decided_by), "asked_in": asked_in}
    message = Inbound(server_id=conversation.server_id, place=place, content=(Text(text),))
    message_id = messages.add_heard(db, message, conversation, "", **about)
    save_decision(db, message_id, "now", decided_by)
    add(db, conversation, Wake("message", message_id, asked_in=asked_in))
    return message_id


def conversations_of(db: Db, person: Person, most: int) -> list[Conversation]:
    """Returns up to `most` of the conversations in which a person's messages wait."""
    rows = db.execute(
        "SELECT DISTINCT server_id, channel_id, thread_id, audience FROM waiting "
        "INDEXED BY waiting_by_person WHERE server_id = ? AND person = ? AND kind = 'message' "
        "LIMIT ?",
        (person.server_id, person.id, most),
    )
    return list(map(codec.conversation_in, rows))


def due_for(db: Db, people: Collection[Person]) -> list[tuple[Conversation, Wake]]:
    """Returns the wakes that are due and may be for these people or the operator, oldest first."""
    query = (
        "SELECT waiting.* FROM waiting INDEXED BY waiting_by_person "
        "LEFT JOIN decisions USING (message_id) WHERE server_id = ? AND person = ? AND due <= ? "
        f"AND (person != '' OR asked_in OR decided_by = ?) AND NOT {_IS_CONVERTING}"
    )
    shares = {(each.server_id, each.id) for each in people} | {(each, "") for each in servers(db)}
    found = (db.execute(query, (*share, db.now(), ByKernel.OPERATOR.value)) for share in shares)
    rows = sorted((row for rows in found for row in rows), key=lambda row: row["id"])
    return [(codec.conversation_in(row), _wake(row)) for row in rows]


def _wake(row: sqlite3.Row) -> Wake:
    return Wake(row["kind"], row["message_id"], row["sender"], row["asked_in"], row["person"])


def servers(db: Db) -> list[str]:
    """Returns the servers that have wakes waiting, in the order in which they are to be served."""
    return [row[0] for row in db.execute("SELECT server_id FROM waiting_servers ORDER BY rank")]


def next_on_each_server(db: Db, busy: Collection[Conversation]) -> list[Conversation]:
    """Returns each server's next conversation that is due and not `busy`, in the servers' order."""
    now = _now(db)
    # A wake is still in the future if the clock was set back while the host was stopped, or if the
    # commit that moved the wakes failed. Its wait then starts again.
    if db.execute(
        "SELECT 1 FROM waiting WHERE id = (SELECT max(id) FROM waiting) AND since > ?", (now,)
    ).fetchone():
        query = (
            "UPDATE waiting SET due = max(due - since + :now, 0), since = :now WHERE since > :now"
        )
        db.execute(query, {"now": now})
    query = (
        "SELECT waiting.* FROM waiting_people AS people INDEXED BY waiting_people_in_order "
        "CROSS JOIN waiting INDEXED BY waiting_by_person USING (server_id, person) "
        "WHERE people.server_id = ? AND due <= ? AND {} ORDER BY rank, id LIMIT 1"
    )
    is_free, parameters = _none_of(busy)
    return [
        codec.conversation_in(row)
        for server_id in servers(db)
        for row in db.execute(query.format(is_free), (server_id, now, *parameters))
    ]


def seconds_until_next_due(db: Db) -> float | None:
    """Returns when the next delayed wake will be due, or None if all are due already."""
    query = "SELECT min(due) - :now FROM waiting WHERE due > 0 AND due > :now"
    seconds: float | None = db.execute(query, {"now": db.now()}).fetchone()[0]
    return seconds


def has_waited_longest(db: Db, conversation: Conversation, busy: Collection[Conversation]) -> bool:
    """Whether a conversation is due, and has waited longer than any other that is not `busy`."""
    now, here = _now(db), conversation_columns(conversation)
    since = "iif(kind = 'timer', due, since)"
    query = (
        f"SELECT min(due), min({since}), min(id) FROM waiting WHERE {HERE} AND NOT {_IS_CONVERTING}"
    )
    first_due, *age = db.execute(query, here).fetchone()
    if first_due is None or first_due > now:
        return False
    is_free, parameters = _none_of({*busy, conversation})
    query = f"SELECT 1 FROM waiting WHERE due <= ? AND ({since}, id) < (?, ?) AND {is_free} LIMIT 1"
    return not db.execute(query, (now, *age, *parameters)).fetchone()


def send_to_the_back(db: Db, server_id: str, people: Iterable[str]) -> None:
    """Puts a server behind the other servers, and these people behind the others on it."""
    move = "UPDATE {0} SET rank = (SELECT max(rank) + 1 FROM {0}) WHERE server_id = ?"
    db.execute(move.format("waiting_servers"), (server_id,))
    of_people = f"{move.format('waiting_people')} AND person = ?"
    db.executemany(of_people, [(server_id, each) for each in dict.fromkeys(people)])


def _none_of(conversations: Collection[Conversation]) -> tuple[str, list[str | None]]:
    """Returns the condition that a wake can have a turn, and its parameters.

    It must be in none of these conversations, and in none whose files are being converted.
    """
    is_in_one = "(waiting.server_id, channel_id, thread_id, audience) IS (?, ?, ?, ?)"
    parameters = [value for each in conversations for value in conversation_columns(each)]
    return f"NOT ({' OR '.join([_IS_CONVERTING, *[is_in_one] * len(conversations)])})", parameters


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
        SELECT * FROM messages WHERE id IN (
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
    for row in rows.fetchall():
        db.execute("DELETE FROM waiting WHERE kind = 'message' AND message_id = ?", (row["id"],))
        save_decision(db, row["id"], "never", ByKernel.DELETED)
        unread.release(db, codec.conversation_in(row))


def remove(db: Db, message_ids: Collection[int]) -> None:
    """Withdraws the wakes of some messages."""
    query = f"DELETE FROM waiting WHERE kind = 'message' AND message_id {codec.AMONG}"
    db.execute(query, (str(list(message_ids)),))


def remove_timers_of(db: Db, turn_ids: Collection[int]) -> None:
    """Withdraws the timers and the further turns that some turns asked for."""
    query = f"DELETE FROM waiting WHERE kind != 'message' AND asked_in {codec.AMONG}"
    db.execute(query, (str(list(turn_ids)),))


def first_from_people(db: Db) -> dict[Conversation, int]:
    """Returns the id of the oldest waiting message from a person, for each conversation."""
    rows = db.execute(
        "SELECT *, min(message_id) AS first FROM waiting WHERE sender = 'person' AND due <= ? "
        "GROUP BY server_id, channel_id, thread_id, audience ORDER BY first",
        (db.now(),),
    )
    return {codec.conversation_in(row): row["first"] for row in rows}


def take(db: Db, conversation: Conversation, turn_id: int) -> list[Wake]:
    """Gives a conversation's wakes to a turn, oldest first. That ends its timer, if it has one."""
    rows = db.execute(
        f"SELECT * FROM waiting WHERE {HERE} ORDER BY id", conversation_columns(conversation)
    )
    wakes = list(map(_wake, rows))
    db.execute(f"DELETE FROM waiting WHERE {HERE}", conversation_columns(conversation))
    db.executemany(
        "UPDATE decisions SET turn_id = ? WHERE message_id = ?",
        [(turn_id, wake.message_id) for wake in wakes if wake.kind == "message"],
    )
    send_to_the_back(db, conversation.server_id, (wake.person for wake in wakes))
    return wakes


def seconds_due(db: Db, conversation: Conversation) -> float:
    """Returns for how long a conversation has been due for a turn."""
    query = f"SELECT min(max(since, due)) FROM waiting WHERE {HERE}"
    first: float | None = db.execute(query, conversation_columns(conversation)).fetchone()[0]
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
    return [Queue(codec.conversation_in(row), row["messages"], row["oldest"]) for row in rows]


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
