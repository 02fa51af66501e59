"""Turns and their rounds, written before they act so that a restart can take them up."""

import sqlite3
from collections.abc import Sequence

from attrs import astuple, frozen

from host_core.history import codec, messages
from host_core.history.messages import Stored
from host_core.history.store import Db
from host_core.history.waiting import Conversation
from host_core.values.content import Block, calls_in
from host_core.values.inbound import Author
from host_core.values.model import Usage
from host_core.values.places import Place
from host_core.values.speech import Pin


@frozen(kw_only=True)
class Turn:
    """`answering` is the id of the latest message that woke it. `again` asks for another turn."""

    id: int
    conversation: Conversation
    place: Place | None
    pin: Pin
    again: bool
    answering: int
    resumptions: int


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


def begin(db: Db, conversation: Conversation, place: Place | None) -> int:
    cursor = db.execute(
        "INSERT INTO turns (server_id, channel_id, thread_id, audience, place, answering, started) "
        "VALUES (?, ?, ?, ?, ?, 0, ?)",
        (*conversation.columns, codec.dump_where(place), codec.now()),
    )
    assert cursor.lastrowid
    return cursor.lastrowid


def get(db: Db, turn_id: int) -> Turn | None:
    row = db.execute("SELECT * FROM turns WHERE id = ?", (turn_id,)).fetchone()
    return _turn(row) if row else None


def unfinished(db: Db) -> list[Turn]:
    return [_turn(row) for row in db.execute("SELECT * FROM turns WHERE ended IS NULL")]


def answer(db: Db, turn_id: int, message_id: int) -> None:
    db.execute("UPDATE turns SET answering = ? WHERE id = ?", (message_id, turn_id))


def count_resumption(db: Db, turn_id: int) -> None:
    db.execute("UPDATE turns SET resumptions = resumptions + 1 WHERE id = ?", (turn_id,))


def end(db: Db, turn_id: int, error: str | None) -> None:
    db.execute("UPDATE turns SET ended = ?, error = ? WHERE id = ?", (codec.now(), error, turn_id))


def add_round(
    db: Db, turn: Turn, number: int, content: Sequence[Block], usage: Usage, author: Author
) -> int:
    """Returns the reply's position. Its calls' results take the ones right after it."""
    position = messages.next_position(db)
    message_id = messages.append(
        db, "said", content, position=position, place=turn.place, author=author, turn_id=turn.id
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


def last_call(db: Db, turn_id: int) -> tuple[int, int]:
    """Its round, and its number in that round."""
    query = "SELECT number, calls FROM rounds WHERE turn_id = ? AND calls"
    return max(((row[0], row[1]) for row in db.execute(query, (turn_id,))), default=(0, 0))


def last_round(db: Db, turn_id: int) -> StoredRound | None:
    query = "SELECT * FROM rounds WHERE turn_id = ? ORDER BY number DESC LIMIT 1"
    if (row := db.execute(query, (turn_id,)).fetchone()) is None:
        return None
    return StoredRound(
        number=row["number"],
        reply=messages.get(db, row["message_id"]),
        answering=row["answering"],
        routed=bool(row["routed"]),
        wishes=Wishes(bool(row["is_private"]), bool(row["ends_turn"]), row["wake_in_seconds"]),
    )


def _turn(row: sqlite3.Row) -> Turn:
    return Turn(
        id=row["id"],
        conversation=Conversation(row["server_id"], codec.place_in(row)),
        place=codec.load_where(row["place"]),
        pin=codec.load_where(row["pin"]),
        again=bool(row["again"]),
        answering=row["answering"],
        resumptions=row["resumptions"],
    )
