"""The queue of messages whose files wait for a converter, and the originals of converted ones."""

from collections.abc import Collection, Sequence

from host_core.store import codec, messages
from host_core.store.database import Db
from host_core.store.messages import StoredMessage
from host_core.values.content import Block
from host_core.values.places import Conversation


def add(db: Db, message_id: int, conversation: Conversation) -> None:
    query = "INSERT OR IGNORE INTO unconverted VALUES (?, ?, ?, ?, ?)"
    db.execute(query, (message_id, *codec.conversation_columns(conversation)))


def next_message(db: Db, busy: Collection[Conversation | None]) -> StoredMessage | None:
    """Returns the next message of the conversation that has the fewest and is not `busy`."""
    rows = db.execute(
        "SELECT *, min(message_id) AS first FROM unconverted "
        "GROUP BY server_id, channel_id, thread_id, audience ORDER BY count(*), first"
    )
    free = (row["first"] for row in rows if codec.conversation_in(row) not in busy)
    return messages.get(db, first) if (first := next(free, None)) else None


def finish(db: Db, message: StoredMessage, content: Sequence[Block]) -> None:
    """Gives a message its converted content, unless it has been erased or changed meanwhile."""
    is_unchanged = messages.get(db, message.id).content == message.content
    db.execute("DELETE FROM unconverted WHERE message_id = ?", (message.id,))
    if is_unchanged and tuple(content) != message.content:
        query = "INSERT OR IGNORE INTO originals SELECT id, content FROM messages WHERE id = ?"
        db.execute(query, (message.id,))
        messages.set_content(db, message.id, content)
