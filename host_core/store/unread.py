"""The messages that have not yet been put into the model's context.

A message is held while it waits for its own turn, and so is everything after it in its
conversation. No other turn is given a held message, so the model cannot answer it in the wrong
place. A notice for a turn that is under way has that turn's own label, which is minus its id. No
turn is given a message until its files have been converted.
"""

from collections.abc import Collection, Iterable

from host_core.store import codec, labels
from host_core.store.codec import HERE
from host_core.store.database import Db
from host_core.values.places import Conversation

_FIRST_WAITING = f"SELECT min(message_id) FROM waiting WHERE kind = 'message' AND {HERE}"
_BEFORE_ANY_THAT_WAIT = f"is_held AND {HERE} AND message_id < coalesce(({_FIRST_WAITING}), 1 << 62)"
_IS_FREE = "NOT is_held AND NOT is_notice"
_IS_CONVERTED = "message_id NOT IN (SELECT message_id FROM unconverted)"
_FREE = (
    f"FROM unread INDEXED BY unread_by_label WHERE {_IS_FREE} AND label = ? "
    "AND message_id > coalesce((SELECT passed FROM backlogs WHERE label = ?), 0) "
    f"AND {_IS_CONVERTED}"
)
_HAS_A_TURN = f"EXISTS (SELECT 1 FROM turns WHERE ended IS NULL AND {HERE})"


def add_heard(db: Db, message_id: int, conversation: Conversation) -> None:
    here, label = codec.conversation_columns(conversation), labels.of_room(db, conversation.room)
    is_held = f"{_HAS_A_TURN} OR EXISTS (SELECT 1 FROM waiting WHERE kind = 'message' AND {HERE})"
    query = f"INSERT INTO unread VALUES (?, ?, 0, {is_held}, ?, ?, ?, ?)"
    db.execute(query, (message_id, label, *here, *here, *here))


def add_notice(db: Db, message_id: int, label: int) -> None:
    query = "INSERT INTO unread (message_id, label, is_notice, is_held) VALUES (?, ?, 1, 0)"
    db.execute(query, (message_id, label))


def hold(db: Db, message_id: int) -> None:
    db.execute("UPDATE unread SET is_held = 1 WHERE message_id = ?", (message_id,))


def release(db: Db, conversation: Conversation) -> None:
    """Releases a conversation's messages, if what held them has gone."""
    query = f"UPDATE unread SET is_held = 0 WHERE {_BEFORE_ANY_THAT_WAIT} AND NOT {_HAS_A_TURN}"
    db.execute(query, codec.conversation_columns(conversation) * 3)


def held_for_the_turn_in(db: Db, conversation: Conversation) -> list[int]:
    query = f"SELECT message_id FROM unread WHERE {_BEFORE_ANY_THAT_WAIT} AND {_IS_CONVERTED}"
    return [row[0] for row in db.execute(query, codec.conversation_columns(conversation) * 2)]


def heard(
    db: Db, readable: Collection[int] | None, own: Conversation
) -> list[tuple[int, int, bool]]:
    """Returns the id and label of each message that is not held, and whether it is from `own`."""
    query, here = f"SELECT message_id, label, {HERE} {_FREE}", codec.conversation_columns(own)
    found = (db.execute(query, (*here, label, label)) for label in _labels(db, readable))
    return sorted(tuple(row) for rows in found for row in rows)


def notices(db: Db, readable: Collection[int] | None, turn_id: int) -> list[int]:
    found = "SELECT message_id FROM unread INDEXED BY unread_notices WHERE is_notice"
    query = f"{found} AND {labels.is_among('label', readable)} UNION {found} AND label = ?"
    return [row[0] for row in db.execute(query, (-turn_id,))]


def skip_backlog(db: Db, readable: Collection[int] | None, most: int) -> int:
    """Leaves all but the newest `most` messages of each label out of the context for good.

    It returns how many it skipped.
    """
    skipped, query = 0, f"SELECT message_id {_FREE} ORDER BY message_id DESC LIMIT 1 OFFSET ?"
    for label in _labels(db, readable):
        if last := db.execute(query, (label, label, most)).fetchone():
            skipped += db.execute(f"SELECT count(*) {_FREE}", (label, label)).fetchone()[0] - most
            db.execute("INSERT OR REPLACE INTO backlogs VALUES (?, ?)", (label, last[0]))
    return skipped


def remove(db: Db, message_ids: Collection[int]) -> None:
    query = f"DELETE FROM unread WHERE message_id {codec.AMONG}"
    db.execute(query, (str(list(message_ids)),))


def _labels(db: Db, readable: Collection[int] | None) -> Iterable[int]:
    return labels.distinct(db, "unread", _IS_FREE) if readable is None else readable
