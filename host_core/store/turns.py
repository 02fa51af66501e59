"""The tables of turns and their rounds.

A turn and each of its rounds are stored before they act, so that a restart can resume them.
"""

import sqlite3
from collections.abc import Iterable, Iterator
from datetime import datetime

from attrs import astuple, fields_dict, frozen

from host_core.circles import Reads
from host_core.store import codec, labels, messages
from host_core.store.database import Db
from host_core.store.messages import StoredMessage
from host_core.values.content import ReplyBlock, Text, calls_in
from host_core.values.events import TurnEnded
from host_core.values.inbound import Author
from host_core.values.model import ModelReply, Usage
from host_core.values.places import Conversation, Place, Room
from host_core.values.posts import CallOrder
from host_core.values.speech import Pin
from host_core.values.turns import Person, TurnInfo, Waker

_COUNTS = tuple(fields_dict(Usage))


@frozen(kw_only=True)
class Turn:
    """One turn, as stored.

    `conversation` is what woke it, and `place` is where it speaks; they differ when `agent.home`
    applies. `answering` is the id of the latest message that woke it. `briefing` is the id of the
    notice that told the model its place. `again` means that the agent asked for another turn.
    `error` says why it ended early or, if it has not ended, why it is paused. `people` are all
    who woke or joined it. If it `is_cancelled`, it is ended and never resumed. It `reads` some
    circles, and what it makes has its `label`.
    """

    id: int
    conversation: Conversation
    place: Place | None
    pin: Pin
    again: bool
    answering: int
    resumptions: int
    briefing: int | None
    started: str
    ended: str | None
    error: str | None
    people: tuple[Waker, ...]
    is_cancelled: bool
    label: int
    reads: Reads

    @property
    def info(self) -> TurnInfo:
        """The view of this turn that plugins are given."""
        return TurnInfo(
            id=self.id,
            place=self.place,
            people=tuple(each for each in self.people if isinstance(each, Person)),
            has_unverified_author="unverified" in self.people,
            is_woken_by_operator="operator" in self.people,
            circles=self.reads,
        )

    @property
    def room(self) -> Room:
        return rooms_of(self.conversation, self.place)[0]

    @property
    def is_paused(self) -> bool:
        """Whether the host set it aside on purpose, as opposed to dying in the middle of it."""
        return self.ended is None and self.error is not None


@frozen
class RoundFlags:
    """What a round's tools asked for, through `Round.keep_private` and `Round.end_turn`."""

    is_private: bool = False
    ends_turn: bool = False
    wake_in_seconds: float | None = None


@frozen(kw_only=True)
class StoredRound:
    """One round, as stored. It is `routed` once all of its prose has been dealt with."""

    number: int
    reply: StoredMessage
    answering: int
    routed: bool
    flags: RoundFlags

    @property
    def model_reply(self) -> ModelReply:
        """The reply as the model gave it, without its token usage."""
        blocks = (b for b in self.reply.content if isinstance(b, ReplyBlock))
        return ModelReply(tuple(blocks), truncated=self.reply.is_cut_off)


def rooms_of(conversation: Conversation, place: Place | None) -> list[Room]:
    """Returns the room in which a turn speaks, and the one that woke it if that is another."""
    return list(dict.fromkeys([Room.of(place) if place else conversation.room, conversation.room]))


def begin(db: Db, conversation: Conversation, place: Place | None) -> Turn:
    label, reads = labels.for_a_turn(db, rooms_of(conversation, place))
    where = *codec.conversation_columns(conversation), codec.dump_where(place)
    cursor = db.execute(
        "INSERT INTO turns (server_id, channel_id, thread_id, audience, place, started, label, "
        "reads, answering, people) VALUES (?, ?, ?, ?, ?, ?, ?, ?, 0, '[]')",
        (*where, db.timestamp(), label, codec.dump_reads(reads)),
    )
    turn = get(db, cursor.lastrowid or 0)
    assert turn
    return turn


def set_briefing(db: Db, turn_id: int, message_id: int) -> None:
    db.execute("UPDATE turns SET briefing = ? WHERE id = ?", (message_id, turn_id))


def has_outdated_circles(db: Db, turn: Turn) -> bool:
    """Whether a turn that began now, in the same place, would read something else."""
    if turn.reads is None and not labels.rules(db).are_active:
        return False
    now = labels.for_a_turn(db, rooms_of(turn.conversation, turn.place))
    return now != (turn.label, turn.reads) or turn.label != labels.of_turn(db, turn.id)


def get(db: Db, turn_id: int) -> Turn | None:
    row = db.execute("SELECT * FROM turns WHERE id = ?", (turn_id,)).fetchone()
    return _turn(row) if row else None


def last_id(db: Db) -> int:
    return db.execute("SELECT max(id) FROM turns").fetchone()[0] or 0


def unfinished(db: Db) -> list[Turn]:
    return [_turn(row) for row in db.execute("SELECT * FROM turns WHERE ended IS NULL")]


def busy_conversations(db: Db) -> set[Conversation]:
    """Returns the conversations that have an unfinished turn, or are the place of one."""
    under_way = unfinished(db)
    places = (Conversation(turn.place.server_id, turn.place) for turn in under_way if turn.place)
    return {*places, *(turn.conversation for turn in under_way)}


def that_answered(db: Db, message_id: int) -> list[int]:
    """Returns the ids of the turns for which this was the latest message to wake them."""
    return [row[0] for row in db.execute("SELECT id FROM turns WHERE answering = ?", (message_id,))]


def answer(db: Db, turn_id: int, message_id: int) -> None:
    db.execute(
        "UPDATE turns SET answering = :id, began_answering = coalesce(began_answering, :id) "
        "WHERE id = :turn",
        {"id": message_id, "turn": turn_id},
    )


def began_answering(db: Db, turn_id: int) -> int:
    """Returns the id of the latest of the messages with which a turn began."""
    query = "SELECT coalesce(began_answering, answering) FROM turns WHERE id = ?"
    return int(db.execute(query, (turn_id,)).fetchone()[0])


def set_people(db: Db, turn_id: int, people: Iterable[Waker]) -> None:
    db.execute("UPDATE turns SET people = ? WHERE id = ?", (codec.dump_people(people), turn_id))


def pause(db: Db, turn_id: int, reason: str) -> None:
    db.execute("UPDATE turns SET error = ? WHERE id = ? AND ended IS NULL", (reason, turn_id))


def resume(db: Db, turn_id: int, resumptions: int) -> None:
    query = "UPDATE turns SET resumptions = ?, error = NULL WHERE id = ?"
    db.execute(query, (resumptions, turn_id))


def end(db: Db, turn: Turn, error: str | None) -> TurnEnded:
    """Ends a turn, and returns the event that reports it."""
    db.execute(
        "UPDATE turns SET ended = ?, error = ? WHERE id = ?", (db.timestamp(), error, turn.id)
    )
    totals = ", ".join(f"coalesce(sum({name}), 0) AS {name}" for name in _COUNTS)
    usage = db.execute(f"SELECT {totals} FROM rounds WHERE turn_id = ?", (turn.id,)).fetchone()
    seconds = max(db.now() - datetime.fromisoformat(turn.started).timestamp(), 0)
    return TurnEnded(turn.id, error, seconds=seconds, usage=Usage(**usage))


def mark_cancelled(db: Db, turn_id: int) -> None:
    db.execute("UPDATE turns SET is_cancelled = 1 WHERE id = ?", (turn_id,))


def is_cancelled(db: Db, turn_id: int) -> bool:
    query = "SELECT 1 FROM turns WHERE id = ? AND is_cancelled"
    return bool(db.execute(query, (turn_id,)).fetchone())


def add_round(
    db: Db,
    turn: Turn,
    number: int,
    reply: ModelReply,
    author: Author,
    model: str,
    slot: int,
) -> int:
    """Stores a reply, with the label of the `model` that wrote it, and returns its id."""
    message_id = messages.append(
        db,
        "said",
        reply.content,
        slot=slot,
        where=turn.place,
        author=author,
        details={"model": model, **({"is_cut_off": True} if reply.truncated else {})},
        turn_id=turn.id,
        round=number,
    )
    calls = len(calls_in(reply.content))
    db.execute(
        "INSERT INTO rounds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0, 0, NULL)",
        (turn.id, number, message_id, turn.answering, calls, *astuple(reply.usage)),
    )
    return message_id


def set_flags(db: Db, turn_id: int, number: int, flags: RoundFlags) -> None:
    db.execute(
        "UPDATE rounds SET is_private = ?, ends_turn = ?, wake_in_seconds = ? "
        "WHERE turn_id = ? AND number = ?",
        (*astuple(flags), turn_id, number),
    )


def mark_routed(db: Db, turn_id: int, number: int, pin: Pin, again: bool) -> None:
    db.execute("UPDATE rounds SET routed = 1 WHERE turn_id = ? AND number = ?", (turn_id, number))
    db.execute(
        "UPDATE turns SET pin = ?, again = ? WHERE id = ?", (codec.dump_where(pin), again, turn_id)
    )


def last_call(db: Db, turn_id: int) -> CallOrder:
    """Returns the position of the last call that the model itself made in a turn."""
    query = "SELECT number, calls FROM rounds WHERE turn_id = ? AND calls"
    return max(((row[0], row[1], 0) for row in db.execute(query, (turn_id,))), default=(0, 0, 0))


def rounds(db: Db, turn_id: int) -> Iterator[StoredRound]:
    """Yields a turn's rounds, the latest first."""
    query = "SELECT * FROM rounds WHERE turn_id = ? ORDER BY number DESC"
    for row in db.execute(query, (turn_id,)).fetchall():
        yield StoredRound(
            number=row["number"],
            reply=messages.get(db, row["message_id"]),
            answering=row["answering"],
            routed=bool(row["routed"]),
            flags=RoundFlags(
                bool(row["is_private"]), bool(row["ends_turn"]), row["wake_in_seconds"]
            ),
        )


def answered_in(db: Db, turn_id: int, number: int | None) -> int | None:
    """Returns the id of the message that a round answered, or None if there is no such round."""
    query = "SELECT answering FROM rounds WHERE turn_id = ? AND number = ?"
    return next((row[0] for row in db.execute(query, (turn_id, number))), None)


def input_tokens(db: Db, turn_id: int, number: int) -> int | None:
    """Returns the size of a round's request as its API counted it, or None if that is unknown."""
    query = "SELECT input_tokens FROM rounds WHERE turn_id = ? AND number = ? AND input_tokens"
    return next((row[0] for row in db.execute(query, (turn_id, number))), None)


def last_round(db: Db, turn_id: int) -> StoredRound | None:
    return next(rounds(db, turn_id), None)


def replies(db: Db, turn_id: int) -> list[int]:
    """Returns the id of each round's reply, in order."""
    query = "SELECT message_id FROM rounds WHERE turn_id = ? ORDER BY number"
    return [row[0] for row in db.execute(query, (turn_id,))]


def latest_replies(db: Db, most: int) -> list[StoredMessage]:
    """Returns the model's latest replies in any turn, the newest first."""
    query = "SELECT message_id FROM rounds ORDER BY turn_id DESC, number DESC LIMIT ?"
    return [messages.get(db, row[0]) for row in db.execute(query, (most,)).fetchall()]


def put_notice(db: Db, turn_id: int, topic: str, text: str) -> bool:
    """Adds a notice to a turn, or rewrites its earlier one on this topic if no reply follows that.

    A paused turn is tried many times, and must not leave a notice each time. It returns whether it
    rewrote one.
    """
    details, replied = codec.dump({"topic": topic}), max(replies(db, turn_id), default=0)
    unanswered = db.execute(
        "SELECT id FROM messages WHERE details = :details AND id > :replied AND id IN ("
        "SELECT message_id FROM placements WHERE label = -:turn "
        "UNION SELECT message_id FROM unread WHERE label = -:turn AND is_notice)",
        {"turn": turn_id, "details": details, "replied": replied},
    ).fetchone()
    if unanswered:
        query = "UPDATE messages SET content = ? WHERE id = ?"
        db.execute(query, (codec.dump_blocks([Text(text)]), unanswered[0]))
    else:
        messages.add_notice(db, text, turn_id, {"topic": topic})
    return unanswered is not None


def last_settled_id(db: Db) -> int:
    """Returns the id of the last message, before any round or conversion that is in progress."""
    in_progress = [each[-1] for turn in unfinished(db) if (each := replies(db, turn.id))]
    in_progress += (
        row[0] for row in db.execute("SELECT message_id FROM unconverted ORDER BY 1 LIMIT 1")
    )
    return min(in_progress, default=messages.last_id(db) + 1) - 1


def _turn(row: sqlite3.Row) -> Turn:
    optional = dict(row)  # Format 4 has no columns for the last four fields.
    return Turn(
        id=row["id"],
        conversation=codec.conversation_in(row),
        place=codec.load_where(row["place"]),
        pin=codec.load_where(row["pin"]),
        again=bool(row["again"]),
        answering=row["answering"],
        resumptions=row["resumptions"],
        briefing=row["briefing"],
        started=row["started"],
        ended=row["ended"],
        error=row["error"],
        people=codec.load_people(optional.get("people", '["unverified"]')),
        is_cancelled=bool(optional.get("is_cancelled")),
        label=optional.get("label", 0),
        reads=codec.load_reads(optional.get("reads")),
    )
