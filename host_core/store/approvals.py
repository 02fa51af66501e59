"""The table of requests for approval. `access/approvals.py` decides what to write in it."""

import secrets
import sqlite3
from collections.abc import Collection
from typing import Any

from attrs import asdict, frozen

from host_core.clock import iso_time
from host_core.store import codec, labels, schema
from host_core.store.database import Db
from host_core.values.access import PROSE, Approval, ApprovalState
from host_core.values.content import ToolCall, calls_in
from host_core.values.places import Place
from host_core.values.turns import Person, Waker

_ID_LENGTH = 6
_ID_LETTERS = "abcdefghjkmnpqrstuvwxyz23456789"
"""Ids are typed on phones, so they have no characters that look alike."""


@frozen(kw_only=True)
class StoredApproval:
    """One request. Its fields are the columns of the table, which `schema.py` explains."""

    id: str
    state: ApprovalState = "pending"
    turn_id: int
    place: Place | None
    people: tuple[Waker, ...]
    call: ToolCall | None
    text: str | None = None
    aim: Place | None = None
    draft_id: str | None = None
    required_by: str
    created: float
    expires: float
    alerted: float | None = None
    answered: float | None = None
    answered_by: Person | None = None
    answered_through: str | None = None
    made_in: int | None = None
    wake_id: int | None = None
    result_id: int | None = None

    @property
    def tool(self) -> str:
        return self.call.name if self.call else PROSE

    @property
    def info(self) -> Approval:
        """The view of this request that operators and plugins are given."""
        return Approval(
            id=self.id,
            state=self.state,
            tool=self.tool,
            arguments=self.call.arguments if self.call else {"text": self.text},
            text=self.text,
            to=self.aim,
            draft_id=self.draft_id,
            turn_id=self.turn_id,
            place=self.place,
            people=tuple(each for each in self.people if isinstance(each, Person)),
            has_unverified_author="unverified" in self.people,
            required_by=self.required_by,
            created=iso_time(self.created),
            expires=iso_time(self.expires),
            answered=None if self.answered is None else iso_time(self.answered),
            answered_by=self.answered_by,
            answered_through=self.answered_through,
        )


def new_id(db: Db) -> str:
    """Returns a random id, so that neither a slip nor an old answer approves another request."""
    while get(db, found := "".join(secrets.choice(_ID_LETTERS) for _ in range(_ID_LENGTH))):
        continue
    return found


def save(db: Db, approval: StoredApproval) -> StoredApproval:
    """Inserts or updates a request."""
    values = asdict(approval, recurse=False) | {
        "place": codec.dump_where(approval.place),
        "aim": codec.dump_where(approval.aim),
        "people": codec.dump_people(approval.people),
        "call": approval.call and codec.dump_blocks([approval.call]),
        "answered_by": approval.answered_by and codec.dump_people([approval.answered_by]),
    }
    db.execute(
        f"INSERT INTO approvals ({', '.join(values)}) VALUES (:{', :'.join(values)}) "
        f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = :{name}' for name in values)}",
        values,
    )
    return approval


def mark_alerted(db: Db, approval_id: str) -> None:
    db.execute("UPDATE approvals SET alerted = ? WHERE id = ?", (db.now(), approval_id))


def withdraw_for_draft(db: Db, draft_id: str) -> None:
    query = "UPDATE approvals SET state = 'withdrawn' WHERE state = 'pending' AND draft_id = ?"
    db.execute(query, (draft_id,))


def get(db: Db, approval_id: str) -> StoredApproval | None:
    return next(iter(_where(db, "id = ?", approval_id)), None)


def unsettled(db: Db) -> list[StoredApproval]:
    """Returns the requests that are pending, approved or running, oldest first."""
    return _where(db, "state IN ('pending', 'approved', 'running')")


def pending(db: Db) -> list[StoredApproval]:
    """Returns the requests that an owner can still approve, oldest first."""
    return [each for each in unsettled(db) if each.state == "pending" and each.expires > db.now()]


def closed_unapproved_since(db: Db, time: float) -> list[StoredApproval]:
    return _where(db, "created > ? AND state IN ('denied', 'expired', 'withdrawn')", time)


def alerted_since(db: Db, time: float) -> list[StoredApproval]:
    return _where(db, "alerted > ?", time)


def every_one(db: Db) -> list[StoredApproval]:
    return _where(db, "1")


def of_turn(db: Db, turn_id: int) -> list[StoredApproval]:
    return _where(db, "turn_id = ?", turn_id)


def told_by(db: Db, message_id: int) -> list[StoredApproval]:
    """Returns the request whose outcome a message tells, if it tells one."""
    return _where(db, "wake_id = ?", message_id)


def results_for(db: Db, turn_id: int, readable: Collection[int] | None) -> list[int]:
    """Returns the ids of the results whose outcomes woke a turn, if it may read them."""
    rows = db.execute(
        "SELECT result_id FROM decisions CROSS JOIN approvals ON wake_id = message_id "
        "CROSS JOIN turns ON turns.id = made_in WHERE decisions.turn_id = ? "
        f"AND result_id IS NOT NULL AND {labels.is_among('label', readable)}",
        (turn_id,),
    )
    return [row[0] for row in rows]


def _where(db: Db, condition: str, *values: object) -> list[StoredApproval]:
    if not schema.has_table(db, "approvals"):
        return []
    rows = db.execute(f"SELECT * FROM approvals WHERE {condition}", values)
    return [_approval(row) for row in sorted(rows, key=lambda row: row["number"])]


def _approval(row: sqlite3.Row) -> StoredApproval:
    values: dict[str, Any] = dict(row) | {
        "place": codec.load_where(row["place"]),
        "aim": codec.load_where(row["aim"]),
        "people": codec.load_people(row["people"]),
        "call": row["call"] and calls_in(codec.load_blocks(row["call"]))[0],
        "answered_by": row["answered_by"] and codec.load_people(row["answered_by"])[0],
    }
    del values["number"]
    return StoredApproval(**values)
