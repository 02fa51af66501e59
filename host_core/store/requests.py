"""The tables that record what each round's request showed the model.

A request is recorded by reference: as the ids of its messages, and only of those that it adds to
an earlier request. Its preamble, which is all that it has besides messages, is stored once for all
the requests that share it.
"""

import hashlib
import json
import sqlite3
from collections.abc import Iterable
from typing import Any, TypeAlias

from attrs import frozen

from host_core.store import codec, schema
from host_core.store.database import Db
from host_core.store.turns import Turn

ItemReference: TypeAlias = tuple[int, ...] | str
"""A message's id and the tokens that it was allowed, or the text of a notice that is not stored.

If only words that a reply posted were shown, the ids of those posts follow.
"""


@frozen(kw_only=True)
class StoredRequest:
    """The latest request for one round. `answering` is the id of the message that it answered."""

    id: int
    turn_id: int
    round: int
    answering: int
    time: str


def add_preamble(db: Db, preamble: object) -> int:
    """Stores a preamble unless it is stored already, and returns its id."""
    text = codec.dump(preamble)
    digest = hashlib.sha256(text.encode()).hexdigest()
    db.execute("INSERT OR IGNORE INTO preambles VALUES (NULL, ?, ?)", (digest, text))
    return int(db.execute("SELECT id FROM preambles WHERE digest = ?", (digest,)).fetchone()[0])


def add(
    db: Db,
    turn: Turn,
    number: int,
    preamble_id: int,
    extends: int | None,
    repeats: int,
    items: Iterable[ItemReference],
) -> int:
    """Records a round's request in place of any earlier try at that round, and returns its id.

    It `repeats` that many items of the request that it `extends`, and then has its own `items`.
    """
    about = turn.id, number, turn.answering, db.timestamp()
    cursor = db.execute(
        "INSERT OR REPLACE INTO requests VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?)",
        (*about, preamble_id, extends, codec.dump(list(items)), repeats),
    )
    assert cursor.lastrowid
    return cursor.lastrowid


def of_turn(db: Db, turn_id: int) -> list[StoredRequest]:
    """Returns a turn's requests in order."""
    return _select(db, "WHERE turn_id = ? ORDER BY round", turn_id)


def latest(db: Db) -> StoredRequest | None:
    return next(iter(_select(db, "ORDER BY id DESC LIMIT 1")), None)


def contents(db: Db, request_id: int) -> tuple[Any, list[ItemReference]]:
    """Returns a request's preamble, and all of its items in order."""
    query = "SELECT json FROM preambles WHERE id = (SELECT preamble FROM requests WHERE id = ?)"
    preamble = json.loads(db.execute(query, (request_id,)).fetchone()[0])
    newest_first, extends = [], request_id
    while extends:
        row = dict(db.execute("SELECT * FROM requests WHERE id = ?", (extends,)).fetchone())
        newest_first.append((row.get("repeats"), json.loads(row["items"])))
        extends = row["extends"]
    items: list[ItemReference] = []
    for repeats, own in reversed(newest_first):
        items[len(items) if repeats is None else repeats :] = own
    return preamble, items


def _select(db: Db, clauses: str, *parameters: object) -> list[StoredRequest]:
    query = f"SELECT id, turn_id, round, answering, time FROM requests {clauses}"
    rows: Iterable[sqlite3.Row] = ()
    if schema.has_table(db, "requests"):
        rows = db.execute(query, parameters)
    return [StoredRequest(**row) for row in rows]
