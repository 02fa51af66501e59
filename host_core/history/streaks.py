"""Counts the turns running in each channel that no person asked for."""

from typing import Literal, TypeAlias

from host_core.history.store import Db
from host_core.history.waiting import Conversation

Kind: TypeAlias = Literal["bot", "own"]

_ONE = "(channel_id, server_id, kind) = (?, ?, ?)"


def length(db: Db, where: Conversation, kind: Kind) -> int:
    row = db.execute(f"SELECT turns FROM streaks WHERE {_ONE}", _key(where, kind)).fetchone()
    return row[0] if row else 0


def lengthen(db: Db, where: Conversation, kind: Kind) -> None:
    query = "INSERT INTO streaks VALUES (?, ?, ?, 1, 0) ON CONFLICT DO UPDATE SET turns = turns + 1"
    db.execute(query, _key(where, kind))


def stop(db: Db, where: Conversation, kind: Kind) -> bool:
    """False if it had been stopped already."""
    query = (
        "INSERT INTO streaks VALUES (?, ?, ?, 0, 1) "
        "ON CONFLICT DO UPDATE SET is_stopped = 1 WHERE NOT is_stopped"
    )
    return bool(db.execute(query, _key(where, kind)).rowcount)


def end(db: Db, where: Conversation, kind: Kind) -> None:
    db.execute(f"DELETE FROM streaks WHERE {_ONE}", _key(where, kind))


def end_all(db: Db, where: Conversation) -> None:
    """Those of this channel, and every one that has no channel for a person to speak in."""
    query = "DELETE FROM streaks WHERE (channel_id = ? AND server_id = ?) OR channel_id = ''"
    db.execute(query, _key(where, "bot")[:2])


def _key(where: Conversation, kind: Kind) -> tuple[str, str, str]:
    return where.place.channel_id if where.place else "", where.server_id, kind
