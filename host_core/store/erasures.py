"""The record of what has been forgotten, and the queries that find what is to be.

`memory/erasing.py` decides what to do with each thing. A forgotten message keeps its row, with only
its id, time and place. Its receipts stay too, so that a second delivery is recognised.
"""

import json
import sqlite3
from bisect import bisect_left, bisect_right
from collections.abc import Collection, Iterable, Iterator, Mapping
from enum import IntEnum
from typing import Any, Literal, Self, TypeAlias

from attrs import astuple, frozen

from host_core.store import codec, context, messages, unread, waiting
from host_core.store.codec import AMONG
from host_core.store.database import Db
from host_core.values.history import message_name
from host_core.values.inbound import ByKernel, Inbound
from host_core.values.memory import Erasure
from host_core.values.places import Destination
from host_core.values.turns import Person

Cause: TypeAlias = Literal["operator", "deletion", "age"]

_IN_CHANNELS = f"server_id = ? AND coalesce(channel_id, thread_id) {AMONG}"
_OWN = "messages INDEXED BY own_messages WHERE kind != 'heard'"


class Cleanup(IntEnum):
    """What the store's files need after an erasure. The values are part of the stored format."""

    NOTHING = 0
    REWRITE_LATER = 1
    """The log has been emptied, and the file waits for the daily rewrite."""

    EMPTY_THE_WAL = 2
    """SQLite overwrites what is deleted, but can miss a copy. So this is followed by a rewrite."""

    REWRITE = 3


def _ids(db: Db, query: str, *values: object) -> set[int]:
    listed = (codec.dump(list(v)) if isinstance(v, set | list | tuple) else v for v in values)
    return {row[0] for row in db.execute(query, tuple(listed)) if row[0]}


# Finding what to forget.


def with_threads(db: Db, channel: Destination) -> list[str]:
    """Returns a channel's id, and the ids of the channels that are its threads."""
    query = "SELECT channel_id FROM channel_privacy WHERE server_id = ? AND parent_id = ?"
    return [channel.channel_id, *(row[0] for row in db.execute(query, astuple(channel)))]


def by_person(db: Db, person: Person, channel_ids: list[str] | None) -> set[int]:
    query = "SELECT id FROM messages WHERE kind = 'heard' AND author_id = ? AND "
    if channel_ids is None:
        return _ids(db, f"{query} server_id = ?", person.id, person.server_id)
    return _ids(db, query + _IN_CHANNELS, person.id, person.server_id, channel_ids)


def in_channels(db: Db, server_id: str, channel_ids: list[str]) -> tuple[set[int], set[int]]:
    """Returns the messages that belong to some channels and to no turn, and the turns there."""
    heard = (
        f"SELECT id FROM messages WHERE turn_id IS NULL AND kind != 'forgotten' AND {_IN_CHANNELS}"
    )
    answering = f"json_extract(place, '$[0]') = ? AND json_extract(place, '$[1]') {AMONG}"
    turns = f"SELECT id FROM turns WHERE {_IN_CHANNELS} OR {answering}"
    return _ids(db, heard, server_id, channel_ids), _ids(db, turns, *(server_id, channel_ids) * 2)


def posts_for(db: Db, server_id: str, channel_ids: list[str]) -> set[int]:
    where = "iif(landed = 'null', aim, landed)"
    query = f"SELECT id FROM posts WHERE server_id = ? AND json_extract({where}, '$[1]') {AMONG}"
    return _ids(db, query, server_id, channel_ids)


def older_than(db: Db, time: str, most: int) -> tuple[set[int], set[int], set[int]]:
    """Returns a batch of old things: messages outside turns, turns, and posts outside turns."""
    heard = (
        "SELECT id FROM messages WHERE time < ? AND turn_id IS NULL "
        "AND kind NOT IN ('forgotten', 'summary') LIMIT ?"
    )
    turns = (
        f"SELECT id FROM turns WHERE ended < ? AND EXISTS (SELECT 1 FROM {_OWN} "
        "AND turn_id = turns.id AND kind NOT IN ('forgotten', 'summary')) LIMIT ?"
    )
    posts = "SELECT id FROM posts WHERE turn_id IS NULL AND time < ? AND text != '' LIMIT ?"
    return (
        _ids(db, heard, time, most),
        _ids(db, turns, time, most // 10),
        _ids(db, posts, time, most),
    )


def amendments_of(db: Db, message_ids: Collection[int]) -> set[int]:
    """Returns the edits of some messages, and the reactions to them, which may quote them."""
    return _ids(
        db,
        f"""
        SELECT later.id FROM messages AS first CROSS JOIN messages AS later INDEXED BY amendments
        WHERE first.id {AMONG} AND json_valid(first.details)
            AND later.kind = 'heard' AND json_valid(later.details)
            AND (instr(later.details, '"chat:edited"') OR instr(later.details, '"chat:reaction'))
            AND json_extract(later.details, '$.message_id')
                = json_extract(first.details, '$.message_id')
            AND later.server_id = first.server_id
            AND coalesce(later.channel_id, first.channel_id) IS first.channel_id
            AND EXISTS (
                SELECT 1 FROM json_each(later.details, '$.tags')
                WHERE value IN ('chat:edited', 'chat:reaction', 'chat:reaction-remove')
            )
            AND NOT instr(json_extract(first.details, '$.tags'), '"chat:reaction')
        """,
        list(message_ids),
    )


def turns_woken_by(db: Db, message_ids: Collection[int]) -> set[int]:
    """Returns the turns that some messages woke or joined."""
    ids = list(message_ids)
    return _ids(db, f"SELECT turn_id FROM decisions WHERE message_id {AMONG}", ids) | _ids(
        db, f"SELECT turn_id FROM posts WHERE answering {AMONG}", ids
    )


def turns_of_approved_calls(db: Db, turn_ids: Collection[int]) -> set[int]:
    return _ids(db, f"SELECT made_in FROM approvals WHERE turn_id {AMONG}", list(turn_ids))


def wakes_asked_in(db: Db, turn_ids: Collection[int]) -> set[int]:
    """Returns the wakes that some turns asked for, such as reminders."""
    return _ids(
        db,
        "SELECT id FROM messages WHERE kind = 'heard' AND author_id IS NULL "
        f"AND json_valid(details) AND json_extract(details, '$.asked_in') {AMONG}",
        list(turn_ids),
    )


def of_turns(db: Db, turn_ids: Collection[int]) -> set[int]:
    query = f"SELECT id FROM {_OWN} AND turn_id {AMONG} AND kind NOT IN ('forgotten', 'summary')"
    return _ids(db, query, list(turn_ids))


def notes(db: Db) -> set[int]:
    return _ids(db, f"SELECT id FROM {_OWN} AND kind = 'note'")


def posts_of_turns(db: Db, turn_ids: Collection[int]) -> set[int]:
    return _ids(db, f"SELECT id FROM posts WHERE turn_id {AMONG}", list(turn_ids))


def own_messages(db: Db, after_id: int, *, results_only: bool) -> Iterator[sqlite3.Row]:
    """Yields the id, kind, turn and stored content of what the agent and the host have written."""
    kinds = "IN ('result', 'inner')" if results_only else "!= 'forgotten'"
    for each in sorted(_ids(db, f"SELECT id FROM {_OWN} AND id > ? AND kind {kinds}", after_id)):
        query = "SELECT id, kind, turn_id, content FROM messages WHERE id = ?"
        yield db.execute(query, (each,)).fetchone()


def may_quote(db: Db, server_id: str) -> sqlite3.Cursor:
    """Yields the messages on a server that have metadata, are bundled, or amend another."""
    return db.execute(
        """
        SELECT id, channel_id, details FROM messages WHERE kind = 'heard' AND server_id = ? AND (
            NOT instr(details, '"metadata":{}') OR instr(details, '"bundled"')
            OR instr(details, '"chat:deleted"') OR instr(details, '"chat:reaction')
        )
        """,
        (server_id,),
    )


def texts_of(db: Db, table: Literal["posts", "drafts"]) -> Iterator[sqlite3.Row]:
    return db.execute(f"SELECT id, turn_id, text FROM {table} WHERE text != ''")


def summaries_covering(db: Db, message_ids: Collection[int]) -> set[int]:
    """Returns the summaries that may have been written from any of these messages.

    Rules can have changed since, so that goes by every circle that a message's room has been in.
    """
    spans = db.execute(
        "SELECT s.message_id, written_for, label, since, until FROM summaries AS s "
        'JOIN messages ON id = s.message_id WHERE content NOT LIKE \'[{"text":"",%\' OR is_stale'
    ).fetchall()
    if not spans:
        return set()
    rows = db.execute(
        f"""
        WITH shown AS (
            SELECT m.time, p.label, coalesce(t.server_id, m.server_id) AS server_id,
                coalesce(t.channel_id, m.channel_id, m.thread_id) AS channel_id,
                coalesce(t.audience, m.audience) AS audience
            FROM placements AS p CROSS JOIN messages AS m ON m.id = p.message_id
                LEFT JOIN turns AS t ON t.id = m.turn_id
            WHERE p.message_id {AMONG}
        )
        SELECT label, time FROM shown UNION SELECT circle, time FROM shown JOIN memberships AS r
            ON r.server_id = shown.server_id AND r.channel_id IS shown.channel_id
            AND r.audience IS shown.audience
        ORDER BY time
        """,
        (str(list(message_ids)),),
    )
    times: dict[int, list[str]] = {}
    for label, time in rows:
        times.setdefault(label, []).append(time)

    def has_any(label: int, since: str, until: str) -> bool:
        known = times.get(label, [])
        return bisect_left(known, since) < bisect_right(known, until)

    return {
        id
        for id, *labels, since, until in spans
        if any(has_any(each, since, until) for each in labels)
    }


# Forgetting it.


def take_out_of_the_context(db: Db, message_ids: Collection[int]) -> None:
    """Removes messages from the context and from every queue. Those that wait get no turn."""
    ids = (str(list(message_ids)),)
    waiting.remove(db, message_ids)
    db.execute(f"DELETE FROM unconverted WHERE message_id {AMONG}", ids)
    held = db.execute(f"SELECT * FROM unread WHERE is_held AND message_id {AMONG}", ids).fetchall()
    context.remove(db, message_ids)
    for conversation in set(map(codec.conversation_in, held)):
        unread.release(db, conversation)


def leave_unanswered(db: Db, message_ids: Collection[int]) -> None:
    """Takes messages away from the unfinished turns that they woke."""
    db.execute(
        "UPDATE decisions SET action = 'never', decided_by = ?, turn_id = "
        "(SELECT id FROM turns WHERE id = decisions.turn_id AND ended IS NOT NULL) "
        f"WHERE message_id {AMONG}",
        (ByKernel.DELETED.value, str(list(message_ids))),
    )


def erase(db: Db, message_ids: Collection[int]) -> None:
    ids = (str(list(message_ids)),)
    db.execute(
        "UPDATE messages SET kind = 'forgotten', content = '[]', details = NULL, author_id = NULL, "
        f"author_name = NULL WHERE id {AMONG}",
        ids,
    )
    db.execute(f"DELETE FROM originals WHERE message_id {AMONG}", ids)
    db.execute("INSERT OR IGNORE INTO unindexed SELECT value FROM json_each(?)", ids)


def add_receipts_by_time(db: Db, message_ids: Collection[int]) -> None:
    """Records where, when and by whom messages were written, before their entries are removed.

    That is how an import recognises those that have no platform id, such as the agent's posts.
    """
    db.executemany(
        "INSERT OR IGNORE INTO receipts SELECT server_id, channel_id, "
        "time || ' ' || coalesce(author_id, ''), 'forgotten', NULL "
        "FROM entries WHERE id BETWEEN ? AND ? AND channel_id IS NOT NULL",
        map(codec.entry_ids, message_ids),
    )


def has_receipt_by_time(db: Db, where: Destination, milliseconds: int, author_id: str) -> bool:
    query = "SELECT 1 FROM receipts WHERE (server_id, channel_id, id, variant) = (?, ?, ?, ?)"
    key = *astuple(where), f"{milliseconds} {author_id}", "forgotten"
    return bool(db.execute(query, key).fetchone())


def change_details(db: Db, message_id: int, **changes: Any) -> None:
    [text] = db.execute("SELECT details FROM messages WHERE id = ?", (message_id,)).fetchone()
    details = codec.dump(json.loads(text or "{}") | changes)
    db.execute("UPDATE messages SET details = ? WHERE id = ?", (details, message_id))
    messages.index_again(db, message_id)


def drop_original(db: Db, message_id: int) -> None:
    db.execute("DELETE FROM originals WHERE message_id = ?", (message_id,))


def set_draft_text(db: Db, draft_id: str, text: str) -> None:
    db.execute("UPDATE drafts SET text = ? WHERE id = ?", (text, draft_id))


def forget_name(db: Db, person: Person) -> None:
    """Removes a person's display name. Their id stays, since rights and erasures go by it."""
    start = codec.dump([person.server_id, person.id])[:-1]
    for table, key, column in (
        ("turns", "id", "people"),
        ("approvals", "number", "people"),
        ("approvals", "number", "answered_by"),
    ):
        for row in db.execute(
            f"SELECT {key}, {column} FROM {table} WHERE instr({column}, ?)", (start,)
        ).fetchall():
            people = (person if each == person else each for each in codec.load_people(row[1]))
            db.execute(
                f"UPDATE {table} SET {column} = ? WHERE {key} = ?",
                (codec.dump_people(people), row[0]),
            )
    query = "UPDATE costs SET name = '' WHERE person_server_id = ? AND person = ?"
    db.execute(query, (person.server_id, person.id))


# The record.


def add(
    db: Db,
    cause: Cause,
    person: Person | None,
    channel: Destination | None,
    ids: Iterable[Collection[int] | Collection[str]],
    cleanup: Cleanup,
) -> None:
    """Records an erasure. `ids` are the four lists of an `Erasure`, in the order of its fields."""
    named = person or channel
    about = named and named.server_id, person and person.id, channel and channel.channel_id
    db.execute(
        "INSERT INTO erasures VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (db.timestamp(), cause, *about, *(codec.dump(sorted(each)) for each in ids), cleanup),
    )


def last_id(db: Db) -> int:
    return int(db.execute("SELECT coalesce(max(id), 0) FROM erasures").fetchone()[0])


def operator_erased_since(db: Db, erasure_id: int) -> bool:
    """Whether the operator has had something erased since this erasure."""
    query = "SELECT 1 FROM erasures WHERE id > ? AND cause = 'operator'"
    return bool(db.execute(query, (erasure_id,)).fetchone())


def next_for(db: Db, plugin: str) -> tuple[int, Cause, Erasure] | None:
    """Returns the first erasure that a plugin has not dealt with, with its id and its cause."""
    done = "SELECT coalesce(max(erasure_id), 0) FROM plugin_erasures WHERE plugin = ?"
    row = db.execute(
        f"SELECT * FROM erasures WHERE id > ({done}) ORDER BY id LIMIT 1", (plugin,)
    ).fetchone()
    if row is None:
        return None
    erasure = Erasure(
        time=row["time"],
        message_ids=tuple(map(message_name, json.loads(row["message_ids"]))),
        changed_ids=tuple(map(message_name, json.loads(row["changed_ids"]))),
        turn_ids=tuple(json.loads(row["turn_ids"])),
        copy_digests=frozenset(json.loads(row["copy_digests"])),
        person=Person(row["server_id"], row["author_id"]) if row["author_id"] else None,
        channel=Destination(row["server_id"], row["channel_id"]) if row["channel_id"] else None,
    )
    return row["id"], row["cause"], erasure


def mark_done_by(db: Db, plugin: str, erasure_id: int) -> None:
    db.execute("INSERT OR REPLACE INTO plugin_erasures VALUES (?, ?)", (plugin, erasure_id))


def cleanup_due(db: Db) -> tuple[Cleanup, int]:
    """Returns what the files need, and the id of the last erasure that needs it."""
    most, last = db.execute(
        "SELECT max(cleanup), max(id) FROM erasures WHERE cleanup > 0"
    ).fetchone()
    return Cleanup(most or 0), last or 0


def mark_cleaned(db: Db, done: Cleanup, last_id: int) -> None:
    left = Cleanup.NOTHING if done is Cleanup.REWRITE else Cleanup.REWRITE_LATER
    db.execute("UPDATE erasures SET cleanup = ? WHERE cleanup > 0 AND id <= ?", (left, last_id))


def make_rewrites_due(db: Db) -> None:
    """Makes the rewrites that were put off due."""
    db.execute("UPDATE erasures SET cleanup = ? WHERE cleanup > 0", (Cleanup.REWRITE,))


def rewrite_the_file(db: Db) -> None:
    """Copies what is in use to new pages. That needs free disk space of twice the store's size."""
    db.execute("PRAGMA temp_store = FILE")
    try:
        db.execute("VACUUM")
    finally:
        db.execute("PRAGMA temp_store = MEMORY")


def empty_the_wal(db: Db) -> bool:
    """Empties the write-ahead log, which has old copies of pages. A reader can prevent that."""
    db.execute("PRAGMA busy_timeout = 200")
    try:
        return not db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()[0]
    finally:
        db.execute("PRAGMA busy_timeout = 5000")


@frozen
class Forgotten:
    """When each person and channel was last forgotten, by server, author and channel."""

    _times: Mapping[tuple[str, str | None, str | None], str]

    @classmethod
    def read(cls, db: Db) -> Self:
        rows = db.execute(
            """
            WITH named AS (
                SELECT * FROM erasures INDEXED BY erasures_by_server WHERE server_id IS NOT NULL
            )
            SELECT server_id, author_id, channel_id, time FROM named
            UNION ALL SELECT named.server_id, author_id, thread.channel_id, time
            FROM named JOIN channel_privacy AS thread
                ON (thread.server_id, thread.parent_id) = (named.server_id, named.channel_id)
            ORDER BY time
            """
        )
        return cls({tuple(row[:3]): row[3] for row in rows})

    def covers(self, message: Inbound, time: str) -> bool:
        """Whether a message of this time would have been forgotten, had it been stored then."""
        author = message.author.id if message.author else None
        channel = message.place.channel_id if message.place else None
        keys = (author, None), (None, channel), (author, channel)
        return any(time < self._times.get((message.server_id, *key), "") for key in keys)
