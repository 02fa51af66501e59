"""Counts the turns running in each channel that no person asked for."""

from typing import Literal, TypeAlias

from host_core.history.store import Db
from host_core.history.waiting import Conversation

Kind: TypeAlias = Literal["bot", "own"]

_ONE = "(channel_id, server_id, kind) = (?, ?, ?)"


def length(db: Db, where: Conversation, kind: Kind) -> int:
    query = f"SELECT turns FROM streaks WHERE {_ONE}"
    return max(
        (row[0] for key in _keys(db, where, kind) for row in db.execute(query, key)), default=0
    )


def lengthen(db: Db, where: Conversation, kind: Kind) -> None:
    query = "INSERT INTO streaks VALUES (?, ?, ?, 1, 0) ON CONFLICT DO UPDATE SET turns = turns + 1"
    db.executemany(query, _keys(db, where, kind))


def stop(db: Db, where: Conversation, kind: Kind) -> bool:
    """False if it had been stopped already."""
    query = (
        "INSERT INTO streaks VALUES (?, ?, ?, 0, 1) "
        "ON CONFLICT DO UPDATE SET is_stopped = 1 WHERE NOT is_stopped"
    )
    keys = _keys(db, where, kind)
    return db.executemany(query, keys).rowcount == len(keys)


def end(db: Db, where: Conversation, kind: Kind) -> None:
    db.execute(f"DELETE FROM streaks WHERE {_ONE}", _key(where, kind))


def end_all(db: Db, where: Conversation) -> None:
    """Those of this channel, and every one that has no channel for a person to speak in."""
    query = "DELETE FROM streaks WHERE (channel_id = ? AND server_id = ?) OR channel_id = ''"
    db.execute(query, _key(where, "bot")[:2])


def _keys(db: Db, where: Conversation, kind: Kind) -> list[tuple[str, str, str]]:
    """A channel that was never registered may be any other's thread, so it counts as none too."""
    own = _key(where, kind)
    query = "SELECT 1 FROM channels WHERE channel_id = ? AND server_id = ? AND is_inferred"
    is_shared = kind == "bot" and db.execute(query, own[:2]).fetchone()
    return [own, ("", *own[1:])] if is_shared else [own]


def _key(where: Conversation, kind: Kind) -> tuple[str, str, str]:
    return where.place.channel_id if where.place else "", where.server_id, kind
