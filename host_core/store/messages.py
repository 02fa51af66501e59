"""The message log: everything that the agent heard, said and did.

A message's `id` is its order of arrival. A reply has a `slot`, which is the column `position`, and
the results of its calls have the slots after it. The table `receipts` has the ids under which
servers delivered messages, so that a second delivery is recognised.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable, Iterator
from typing import Literal, TypeAlias

from attrs import evolve, frozen

from host_core.store import codec, labels, unread
from host_core.store.database import Db
from host_core.values.content import Block, Text, calls_in
from host_core.values.history import MessageKind
from host_core.values.inbound import Author, ByKernel, Inbound
from host_core.values.places import Conversation, Place, Room
from host_core.values.turns import Waker, writers

Kind: TypeAlias = MessageKind | Literal["inner", "note", "forgotten"]
"""`inner` marks what the agent did outside the model's context: the calls that a tool such as a
script made, approved calls, and the words of `Host.speak`. A `note` is text that a plugin added
to the context. A `forgotten` message has been erased, and keeps only its id, time and place.
"""

_ReceiptKey: TypeAlias = tuple[str, str, str, str]


@frozen(kw_only=True)
class StoredMessage:
    """One row of the log. `message_id` and `timestamp` are the platform's own.

    `model` is the label of the model that wrote a reply. An old reply may have none.
    `is_cut_off` says that a reply reached the limit on output tokens. `source` is the name of a
    note, or says who called `Control.wake`. `asked_in` is the turn that asked for such a wake.
    `conversation` is where it was heard, or what it is about. It `is_deleted` if it has been
    deleted on its platform.
    """

    id: int
    slot: int | None
    kind: Kind
    time: str
    server_id: str | None
    conversation: Conversation | None
    author: Author | None
    content: tuple[Block, ...]
    label: str = ""
    message_id: str | None = None
    timestamp: str = ""
    tags: tuple[str, ...] = ()
    turn_id: int | None = None
    round: int | None = None
    call: int | None = None
    model: str | None = None
    is_cut_off: bool = False
    source: str = ""
    asked_in: int | None = None
    is_deleted: bool = False

    @property
    def place(self) -> Place | None:
        return self.conversation.place if self.conversation else None

    @property
    def room(self) -> Room | None:
        return self.conversation.room if self.conversation else None


def append(
    db: Db,
    kind: Kind,
    content: Iterable[Block],
    *,
    slot: int | None = None,
    where: Conversation | Place | None = None,
    author: Author | None = None,
    details: object = None,
    turn_id: int | None = None,
    round: int | None = None,
    call: int | None = None,
    time: str | None = None,
) -> int:
    """Adds a message to the log, and returns its id."""
    where = Conversation(where.server_id, where) if isinstance(where, Place) else where
    cursor = db.execute(
        "INSERT INTO messages VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (
            slot,
            kind,
            time or db.timestamp(),
            *(codec.conversation_columns(where) if where else (None,) * 4),
            *((author.id, author.name) if author else (None, None)),
            codec.dump_blocks(content),
            details and codec.dump(details),
            turn_id,
            round,
            call,
        ),
    )
    assert cursor.lastrowid
    return cursor.lastrowid


def add_notice(db: Db, text: str, about: int | Room | None, details: object = None) -> int:
    """Adds a notice from the host, which the model reads at the start of a round.

    It is `about` a turn, given by its id, or a room. That decides which turns are shown it. If that
    is unknown, only a turn that reads every circle is.
    """
    turn_id, where, label = None, None, labels.of_unknown_origin(db)
    if isinstance(about, Room):
        where = Conversation(about.server_id, None, about.channel_id, about.audience)
        label = labels.of_room(db, about)
    elif turn_id := about:
        query = "SELECT iif(ended IS NULL, -id, label) FROM turns WHERE id = ?"
        label = db.execute(query, (turn_id,)).fetchone()[0]
    message_id = append(db, "notice", [Text(text)], where=where, details=details, turn_id=turn_id)
    unread.add_notice(db, message_id, label)
    return message_id


def add_heard(
    db: Db, message: Inbound, conversation: Conversation, label: str, **about_a_wake: object
) -> int:
    """Adds a message from a server, or a wake. `label` is the name that its channel has now."""
    details = _details(message, label) | about_a_wake
    message_id = append(
        db, "heard", message.content, where=conversation, author=message.author, details=details
    )
    unread.add_heard(db, message_id, conversation)
    return message_id


def add_imported(db: Db, message: Inbound, label: str, time: str) -> int:
    """Adds a message from the past, under its own time. It is never put into the context."""
    details, author = _details(message, label), message.author
    return append(
        db, "heard", message.content, where=message.place, author=author, details=details, time=time
    )


def _details(message: Inbound, label: str) -> dict[str, object]:
    return {
        "label": label,
        **({"handle": message.author.handle} if message.author and message.author.handle else {}),
        "message_id": message.message_id,
        "event_id": message.event_id,
        "feature_set": message.feature_set,
        "timestamp": message.timestamp,
        "tags": sorted(message.tags),
        "metadata": dict(message.metadata),
    }


def set_content(db: Db, message_id: int, content: Iterable[Block]) -> None:
    """Replaces a message's content, and has it indexed again."""
    query = "UPDATE messages SET content = ? WHERE id = ?"
    db.execute(query, (codec.dump_blocks(content), message_id))
    index_again(db, message_id)


def index_again(db: Db, message_id: int) -> None:
    db.execute("INSERT OR IGNORE INTO unindexed VALUES (?)", (message_id,))


def original_content(db: Db, message: StoredMessage) -> tuple[Block, ...]:
    """Returns a message's content as it arrived, before any converter replaced a block."""
    rows = db.execute("SELECT content FROM originals WHERE message_id = ?", (message.id,))
    return next((codec.load_blocks(row[0]) for row in rows), message.content)


def add_quoted(
    db: Db, message: Inbound, conversation: Conversation, channel_id: str | None, label: str
) -> int | None:
    """Adds a message that a server quoted inside another. It returns None if it is not new.

    Its id is only text that anyone could have typed. So it gets no receipt under that id, which
    would make the host ignore the real message.
    """
    digest = hashlib.sha256(message.text.encode()).hexdigest()[:32]
    by_text = message.server_id, channel_id or "", digest, "quoted"
    if _look_up(db, by_text) is not None or find_duplicate(db, message, channel_id) is not None:
        return None
    message_id = add_heard(db, evolve(message, message_id=None), conversation, label)
    db.execute("INSERT INTO receipts VALUES (?, ?, ?, ?, ?)", (*by_text, message_id))
    return message_id


def claim_wake_key(db: Db, source: str, key: str) -> bool:
    """Records that a caller of `Control.wake` has used a key. Returns False if it had already."""
    query = "INSERT OR IGNORE INTO receipts VALUES ('', ?, ?, 'wake', NULL)"
    return bool(db.execute(query, (source, key)).rowcount)


def authors(db: Db, ids: Iterable[int]) -> Iterator[Waker]:
    """Yields who wrote each message."""
    rows = db.execute(
        "SELECT server_id, author_id, author_name, json_extract(details, '$.source'), "
        "json_extract(details, '$.tags') "
        f"FROM messages WHERE id {codec.AMONG} ORDER BY id",
        (str(list(ids)),),
    )
    for server_id, author_id, name, source, tags in rows.fetchall():
        if source == ByKernel.OPERATOR:
            yield "operator"
        else:
            yield from writers(server_id, Author(author_id or "", name), json.loads(tags or "[]"))


def next_slot(db: Db) -> int:
    """Returns a slot for the next message, with enough free slots after it for any results."""
    return last_id(db) + 1 << 24


def with_results(db: Db, message: StoredMessage) -> tuple[StoredMessage, ...]:
    """Returns a message with the results of its calls."""
    if not (calls := len(calls_in(message.content))) or message.slot is None:
        return (message,)
    query = "SELECT * FROM messages WHERE position BETWEEN ? AND ? ORDER BY position"
    rows = db.execute(query, (message.slot + 1, message.slot + calls))
    return (message, *map(_message, rows))


def inner_calls(db: Db, turn_id: int, round: int) -> list[StoredMessage]:
    """Returns the calls that tools, such as scripts, made during a round."""
    query = "SELECT * FROM messages WHERE turn_id = ? AND round = ? AND kind = 'inner' ORDER BY id"
    found = map(_message, db.execute(query, (turn_id, round)))
    return [each for each in found if calls_in(each.content)]


def label_of(db: Db, message: StoredMessage) -> int:
    if message.is_deleted:
        return labels.DELETED
    return labels.of_message(db, message.id, message.turn_id, message.room)


def last_id(db: Db) -> int:
    last: int | None = db.execute("SELECT max(id) FROM messages").fetchone()[0]
    return last or 0


def by_arrival(
    db: Db, after_id: int, up_to_id: int, *, newest_first: bool = False, own_only: bool = False
) -> Iterator[StoredMessage]:
    """Yields the messages between two ids. With `own_only`, they are only the agent's."""
    own = "AND kind IN ('said', 'inner')" if own_only else ""
    order = "DESC" if newest_first else "ASC"
    query = f"SELECT * FROM messages WHERE id > ? AND id <= ? {own} ORDER BY id {order}"
    return map(_message, db.execute(query, (after_id, up_to_id)))


def heard(db: Db, platform_id: str | None = None, after_id: int = 0) -> Iterator[StoredMessage]:
    """Yields the messages from servers that came after the one with `after_id`, newest first.

    With `platform_id`, it yields only those that arrived with that message id or event id.
    """
    query = """
        SELECT * FROM messages NOT INDEXED WHERE id > :after AND kind = 'heard'
        AND (:id IS NULL OR (
            instr(details, :quoted) AND json_valid(details)
            AND :id IN (json_extract(details, '$.message_id'), json_extract(details, '$.event_id'))
        )) ORDER BY id DESC
    """
    values = {"id": platform_id, "quoted": codec.dump(platform_id), "after": after_id}
    return map(_message, db.execute(query, values))


def take_unindexed(db: Db) -> list[int]:
    """Returns the ids of messages that were added, or whose posts changed, since the last call."""
    if found := [row[0] for row in db.execute("SELECT message_id FROM unindexed ORDER BY 1")]:
        db.execute("DELETE FROM unindexed")
    return found


def get(db: Db, message_id: int) -> StoredMessage:
    return _message(db.execute("SELECT * FROM messages WHERE id = ?", (message_id,)).fetchone())


def time_of(db: Db, message_id: int) -> str:
    return str(db.execute("SELECT time FROM messages WHERE id = ?", (message_id,)).fetchone()[0])


def _message(row: sqlite3.Row) -> StoredMessage:
    details = json.loads(row["details"] or "{}")
    return StoredMessage(
        id=row["id"],
        slot=row["position"],
        kind=row["kind"],
        time=row["time"],
        server_id=row["server_id"],
        conversation=None if row["server_id"] is None else codec.conversation_in(row),
        author=None
        if row["author_id"] is None
        else Author(row["author_id"], row["author_name"], handle=details.get("handle", "")),
        content=codec.load_blocks(row["content"]),
        label=details.get("label", ""),
        message_id=details.get("message_id"),
        timestamp=details.get("timestamp", ""),
        tags=tuple(details.get("tags", ())),
        turn_id=row["turn_id"],
        round=row["round"],
        call=row["call"],
        model=details.get("model"),
        is_cut_off=details.get("is_cut_off", False),
        source=details.get("source", ""),
        asked_in=details.get("asked_in"),
        is_deleted=details.get("is_deleted", False),
    )


def find_duplicate(db: Db, message: Inbound, channel_id: str | None) -> int | None:
    """Returns the id of the stored message that this one repeats, or None if it is new.

    The id is 0 if the receipt names no message, as those from before format 3 do not.
    """
    by_event, by_message = _receipt_keys(message, channel_id)
    if by_event and (found := _look_up(db, by_event)) is not None:
        return found
    found = _look_up(db, by_message) if by_message else None
    if (message.is_amendment and "chat:deleted" not in message.tags) or (by_event and found):
        # An edit or a reaction could bring back the words of a message that is gone.
        first_id = with_platform_id(db, message.server_id, channel_id, message.message_id)
        if first_id and ((first := get(db, first_id)).kind == "forgotten" or first.is_deleted):
            return first_id
        in_advance = message.server_id, channel_id or "", message.message_id or "", "deleted"
        if first_id == 0 and _look_up(db, in_advance) is not None:
            return 0
    # A new event with different content is an edit, even if its server does not say so.
    is_edit = by_event and found and original_content(db, get(db, found)) != message.content
    return None if is_edit else found


def with_platform_id(
    db: Db, server_id: str, channel_id: str | None, platform_id: str | None
) -> int | None:
    """Returns the id of the message that has this id in its channel, not counting amendments."""
    return (
        _look_up(db, (server_id, channel_id or "", platform_id or "", "")) if channel_id else None
    )


def add_receipt_in_advance(db: Db, server_id: str, channel_id: str, platform_id: str) -> None:
    """Makes a message and its edits count as repeats, because it has already been deleted."""
    query = "INSERT OR IGNORE INTO receipts VALUES (?, ?, ?, ?, NULL)"
    db.executemany(query, [(server_id, channel_id, platform_id, each) for each in ("", "deleted")])


def add_receipts(db: Db, message: Inbound, channel_id: str | None, message_id: int) -> None:
    rows = [(*key, message_id) for key in _receipt_keys(message, channel_id) if key]
    db.executemany("INSERT OR REPLACE INTO receipts VALUES (?, ?, ?, ?, ?)", rows)


def _look_up(db: Db, key: _ReceiptKey) -> int | None:
    query = "SELECT message_id FROM receipts WHERE (server_id, channel_id, id, variant) = (?,?,?,?)"
    row = db.execute(query, key).fetchone()
    return (row[0] or 0) if row else None


def _receipt_keys(
    message: Inbound, channel_id: str | None
) -> tuple[_ReceiptKey | None, _ReceiptKey | None]:
    """Returns the keys that identify a delivery: one by event id, and one by message id."""
    server_id, variant = message.server_id, ""
    if message.is_amendment:
        # An amendment often has the id of the message that it amends, so its content counts too.
        author_id = message.author and message.author.id
        # An edit that restores earlier words differs from a redelivery only by its time.
        is_timed = "chat:edited" in message.tags or not message.event_id
        timestamp = message.timestamp if is_timed else ""
        facts = codec.dump([sorted(message.tags), author_id, timestamp, message.text])
        variant = hashlib.sha256(facts.encode()).hexdigest()[:32]
    by_event = (server_id, "", message.event_id, variant) if message.event_id else None
    if message.event_id and "chat:edited" in message.tags:
        # The second key points to the latest edit under this event id, so only an edit with
        # different content counts as new.
        return by_event, (server_id, "", message.event_id, "its latest edit")
    if not (channel_id and message.message_id) or (by_event and variant):
        return by_event, None
    return by_event, (server_id, channel_id, message.message_id, variant)
