"""The messages that have not yet been put into the model's context.

A message is held while it waits for its own turn, and so is everything after it in its
conversation. No other turn is given a held message, so the model cannot answer it in the wrong
place. A notice for a turn that is under way has that turn's own label, which is minus its id.
"""

from collections.abc import Collection

from host_core.store import codec, labels
from host_core.store.codec import HERE
from host_core.store.database import Db
from host_core.values.places import Conversation

_FIRST_WAITING = f"SELECT min(message_id) FROM waiting WHERE kind = 'message' AND {HERE}"
_BEFORE_ANY_THAT_WAIT = f"is_held AND {HERE} AND message_id < coalesce(({_FIRST_WAITING}), 1 << 62)"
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
    query = f"SELECT message_id FROM unread WHERE {_BEFORE_ANY_THAT_WAIT}"
    return [row[0] for row in db.execute(query, codec.conversation_columns(conversation) * 2)]


def heard(
    db: Db, readable: Collection[int] | None, own: Conversation
) -> list[tuple[int, int, bool]]:
    """Returns the id and label of each message that is not held, and whether it is from `own`."""
    rows = db.execute(
        f"SELECT message_id, label, {HERE} FROM unread INDEXED BY unread_by_label "
        f"WHERE NOT is_held AND {labels.is_among('label', readable)} AND is_notice = 0",
        codec.conversation_columns(own),
    )
    return sorted(map(tuple, rows))


def notices(db: Db, readable: Collection[int] | None, turn_id: int) -> list[int]:
    found = (
        "SELECT message_id FROM unread INDEXED BY unread_by_label WHERE NOT is_held AND is_notice"
    )
    query = f"{found} AND {labels.is_among('label', readable)} UNION {found} AND label = ?"
    return [row[0] for row in db.execute(query, (-turn_id,))]


def skip_backlog(db: Db, readable: Collection[int] | None, most: int) -> int:
    """Leaves all but the newest `most` messages of each label out of the context for good.

    It returns how many it skipped.
    """
    free = "FROM unread INDEXED BY unread_by_label WHERE NOT is_held AND is_notice = 0"
    backlogs = db.execute(
        f"SELECT label, count(*) - ? AS surplus {free} AND {labels.is_among('label', readable)} "
        "GROUP BY label HAVING surplus > 0",
        (most,),
    ).fetchall()
    oldest = f"SELECT message_id {free} AND label = ? ORDER BY message_id LIMIT ?"
    db.executemany(f"DELETE FROM unread WHERE message_id IN ({oldest})", map(tuple, backlogs))
    return sum(row["surplus"] for row in backlogs)


def remove(db: Db, message_ids: Collection[int]) -> None:
    db.executemany("DELETE FROM unread WHERE message_id = ?", zip(message_ids))


def pass_on_notices(db: Db, turn_id: int, label: int) -> None:
    """Leaves the notices of a turn that has ended for any turn that may read its label."""
    db.execute("UPDATE unread SET label = ? WHERE label = ? AND NOT is_held", (label, -turn_id))
