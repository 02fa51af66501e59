"""Turns and their rounds, written before they act so that a restart can take them up."""

import sqlite3
from collections.abc import Iterator, Sequence

from attrs import astuple, frozen

from host_core.history import codec, messages
from host_core.history.messages import Stored
from host_core.history.posts import Position
from host_core.history.store import Db
from host_core.history.waiting import Conversation
from host_core.values.content import Block, calls_in
from host_core.values.inbound import Author
from host_core.values.model import Usage
from host_core.values.places import Place
from host_core.values.speech import Pin


@frozen(kw_only=True)
class Turn:
    """`answering` is the id of the latest message that woke it. `again` asks for another turn.

    `briefing` is the id of the notice that told the model of its place.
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


@frozen
class Wishes:
    """What a round's tools have asked of it."""

    is_private: bool = False
    ends_turn: bool = False
    wake_in_seconds: float | None = None


@frozen(kw_only=True)
class StoredRound:
    number: int
    reply: Stored
    answering: int
    routed: bool
    wishes: Wishes


def begin(db: Db, conversation: Conversation, place: Place | None, briefing: int) -> int:
    cursor = db.execute(
        "INSERT INTO turns (server_id, channel_id, thread_id, audience, place, briefing, started, "
        "answering) VALUES (?, ?, ?, ?, ?, ?, ?, 0)",
        (*conversation.columns, codec.dump_where(place), briefing, codec.now()),
    )
    assert cursor.lastrowid
    return cursor.lastrowid


def get(db: Db, turn_id: int) -> Turn | None:
    row = db.execute("SELECT * FROM turns WHERE id = ?", (turn_id,)).fetchone()
    return _turn(row) if row else None


def latest(db: Db) -> Turn | None:
    row = db.execute("SELECT * FROM turns ORDER BY id DESC LIMIT 1").fetchone()
    return _turn(row) if row else None


def unfinished(db: Db) -> list[Turn]:
    return [_turn(row) for row in db.execute("SELECT * FROM turns WHERE ended IS NULL")]


def that_answered(db: Db, message_id: int) -> list[int]:
    """The ids of the turns whose last waker it was."""
    return [row[0] for row in db.execute("SELECT id FROM turns WHERE answering = ?", (message_id,))]


def answer(db: Db, turn_id: int, message_id: int) -> None:
    db.execute("UPDATE turns SET answering = ? WHERE id = ?", (message_id, turn_id))


def count_resumptions(db: Db, turn_id: int, times: int) -> None:
    db.execute("UPDATE turns SET resumptions = ? WHERE id = ?", (times, turn_id))


def end(db: Db, turn_id: int, error: str | None) -> None:
    db.execute("UPDATE turns SET ended = ?, error = ? WHERE id = ?", (codec.now(), error, turn_id))


def add_round(
    db: Db, turn: Turn, number: int, content: Sequence[Block], usage: Usage, author: Author
) -> int:
    """Returns the reply's position. Its calls' results take the ones right after it."""
    position = messages.next_position(db)
    message_id = messages.append(
        db,
        "said",
        content,
        position=position,
        place=turn.place,
        author=author,
        turn_id=turn.id,
        round=number,
    )
    calls = len(calls_in(content))
    db.execute(
        "INSERT INTO rounds VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, 0, 0, 0, NULL)",
        (turn.id, number, message_id, turn.answering, calls, *astuple(usage)),
    )
    return position


def wish(db: Db, turn_id: int, number: int, wishes: Wishes) -> None:
    db.execute(
        "UPDATE rounds SET is_private = ?, ends_turn = ?, wake_in_seconds = ? "
        "WHERE turn_id = ? AND number = ?",
        (*astuple(wishes), turn_id, number),
    )


def mark_routed(db: Db, turn_id: int, number: int, pin: Pin, again: bool) -> None:
    db.execute("UPDATE rounds SET routed = 1 WHERE turn_id = ? AND number = ?", (turn_id, number))
    db.execute(
        "UPDATE turns SET pin = ?, again = ? WHERE id = ?", (codec.dump_where(pin), again, turn_id)
    )


def first_answering(db: Db, turn_id: int) -> int | None:
    query = "SELECT answering FROM rounds WHERE turn_id = ? AND number = 1"
    return next((row[0] for row in db.execute(query, (turn_id,))), None)


def last_call(db: Db, turn_id: int) -> Position:
    """Of those that the model made itself."""
    query = "SELECT number, calls FROM rounds WHERE turn_id = ? AND calls"
    return max(((row[0], row[1], 0) for row in db.execute(query, (turn_id,))), default=(0, 0, 0))


def rounds(db: Db, turn_id: int) -> Iterator[StoredRound]:
    """The latest first."""
    query = "SELECT * FROM rounds WHERE turn_id = ? ORDER BY number DESC"
    for row in db.execute(query, (turn_id,)).fetchall():
        yield StoredRound(
            number=row["number"],
            reply=messages.get(db, row["message_id"]),
            answering=row["answering"],
            routed=bool(row["routed"]),
            wishes=Wishes(bool(row["is_private"]), bool(row["ends_turn"]), row["wake_in_seconds"]),
        )


def last_round(db: Db, turn_id: int) -> StoredRound | None:
    return next(rounds(db, turn_id), None)


def replies(db: Db, turn_id: int) -> list[tuple[int, int]]:
    """The id and the position of each round's reply, in order."""
    query = "SELECT id, position FROM messages WHERE turn_id = ? AND round > 0 AND call IS NULL"
    return sorted((row[0], row[1]) for row in db.execute(query, (turn_id,)))


def last_reply_position(db: Db) -> int:
    """Of any turn. All before it was in a request that the model answered."""
    query = "SELECT message_id FROM rounds ORDER BY turn_id DESC, number DESC LIMIT 1"
    return next((messages.get(db, row[0]).position or 0 for row in db.execute(query)), 0)


def last_settled_id(db: Db) -> int:
    """The last message before the round that is being played, if one is."""
    playing = (replies(db, turn.id) for turn in unfinished(db))
    return min((each[-1][0] - 1 for each in playing if each), default=messages.last_id(db))


def _turn(row: sqlite3.Row) -> Turn:
    return Turn(
        id=row["id"],
        conversation=Conversation(row["server_id"], codec.place_in(row)),
        place=codec.load_where(row["place"]),
        pin=codec.load_where(row["pin"]),
        again=bool(row["again"]),
        answering=row["answering"],
        resumptions=row["resumptions"],
        briefing=row["briefing"],
        started=row["started"],
        ended=row["ended"],
        error=row["error"],
    )
