"""The ids under which messages were delivered, so that a repeat is known for one."""

import hashlib
from typing import TypeAlias

from host_core.history import codec, messages
from host_core.history.store import Db
from host_core.values.inbound import Inbound

_Key: TypeAlias = tuple[str, str, str, str]


def find(db: Db, message: Inbound, channel_id: str | None) -> int | None:
    """The id of the stored message that this one repeats, which an older store gives as 0."""
    by_event, by_message = _keys(message, channel_id)
    if by_event and (found := _look_up(db, by_event)) is not None:
        return found
    found = _look_up(db, by_message) if by_message else None
    # A new event with other words is an edit, even if its server does not say so.
    is_edit = by_event and found and messages.get(db, found).content != message.content
    return None if is_edit else found


def add(db: Db, message: Inbound, channel_id: str | None, message_id: int) -> None:
    rows = [(*key, message_id) for key in _keys(message, channel_id) if key]
    db.executemany("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?, ?)", rows)


def _look_up(db: Db, key: _Key) -> int | None:
    query = "SELECT message_id FROM receipts WHERE (server_id, channel_id, id, variant) = (?,?,?,?)"
    row = db.execute(query, key).fetchone()
    return (row[0] or 0) if row else None


def _keys(message: Inbound, channel_id: str | None) -> tuple[_Key | None, _Key | None]:
    server_id, variant = message.server_id, ""
    if message.is_amendment:  # It may well carry the id of what it amends.
        author_id = message.author and message.author.id
        # Only the time tells an edit back to earlier words from a repeat of that earlier edit.
        is_timed = "chat:edited" in message.tags or not message.event_id
        timestamp = message.timestamp if is_timed else ""
        facts = codec.dump([sorted(message.tags), author_id, timestamp, message.text])
        variant = hashlib.sha256(facts.encode()).hexdigest()[:32]
    by_event = (server_id, "", message.event_id, variant) if message.event_id else None
    if message.event_id and "chat:edited" in message.tags:
        return by_event, (server_id, "", message.event_id, "its latest edit")
    if not (channel_id and message.message_id) or (by_event and variant):
        return by_event, None
    return by_event, (server_id, channel_id, message.message_id, variant)
