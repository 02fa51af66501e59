"""Which messages the model's context takes in, and where it has been cut."""

import json
from collections.abc import Collection

from attrs import frozen

from host_core.history import codec, messages
from host_core.history.store import Db
from host_core.values.places import Place


@frozen
class Cut:
    """No position up to this one is shown, but for the messages with the ids in `kept`."""

    position: int
    kept: frozenset[int]


def cut(db: Db) -> Cut:
    position, kept = db.execute("SELECT cut, kept FROM context").fetchone()
    return Cut(position, frozenset(json.loads(kept)))


def save(db: Db, new: Cut) -> None:
    if new != cut(db):
        db.execute("UPDATE context SET cut = ?, kept = ?", (new.position, str(sorted(new.kept))))


def refusals(db: Db) -> tuple[int, frozenset[int]]:
    """How many requests running were refused, and the ids of the messages that are withheld."""
    count, withheld = db.execute("SELECT refusals, withheld FROM context").fetchone()
    return count, frozenset(json.loads(withheld))


def save_refusals(db: Db, count: int, withheld: Collection[int]) -> None:
    db.execute("UPDATE context SET refusals = ?, withheld = ?", (count, str(sorted(withheld))))


def pass_over(db: Db, most: int) -> int:
    """Gives up on showing all but the newest of a backlog, and says on how many messages."""
    unseen = "FROM messages INDEXED BY unseen_messages WHERE position IS NULL AND kind = 'heard' "
    unseen += "AND id > (SELECT passed FROM context)"
    last = db.execute(f"SELECT id {unseen} ORDER BY id DESC LIMIT 1 OFFSET ?", (most,)).fetchone()
    if last is None:
        return 0
    count: int = db.execute(f"SELECT count(*) {unseen} AND id <= ?", (last[0],)).fetchone()[0]
    db.execute("UPDATE context SET passed = ?", (last[0],))
    return count


def reveal(db: Db, server_id: str, place: Place | None, wakers: Collection[int]) -> None:
    """Puts what has arrived into the context: other places, then this one, then notices.

    A message that waits for a turn stays out, and so does all that follows it in its place.
    `wakers` come in even from a backlog that was passed over.
    """
    db.execute(
        """
        UPDATE messages SET position = ? + visible.rank - 1
        FROM (
            SELECT id, row_number() OVER (
                ORDER BY kind = 'notice',
                    (server_id, channel_id, thread_id, audience) IS (?, ?, ?, ?), id
            ) AS rank
            FROM (
                SELECT id FROM messages INDEXED BY unseen_messages
                WHERE position IS NULL AND kind = 'heard' AND id > (SELECT passed FROM context)
                UNION SELECT id FROM messages INDEXED BY unseen_messages
                WHERE position IS NULL AND kind = 'notice'
                UNION SELECT value FROM json_each(?)
            ) CROSS JOIN messages AS m NOT INDEXED USING (id)
            WHERE position IS NULL
                AND id NOT IN (SELECT message_id FROM waiting WHERE kind = 'message')
                AND NOT EXISTS (
                    SELECT 1 FROM waiting AS w
                    WHERE w.kind = 'message' AND w.message_id < m.id
                        AND w.server_id = m.server_id AND w.channel_id = m.channel_id
                        AND w.thread_id IS m.thread_id AND w.audience IS m.audience
                )
        ) AS visible
        WHERE messages.id = visible.id
        """,
        (messages.next_position(db), *codec.place_columns(server_id, place), str(list(wakers))),
    )
