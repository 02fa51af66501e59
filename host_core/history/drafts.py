"""Words that were not posted, or may not have been. A draft is never deleted."""

import sqlite3

from host_core.history import codec
from host_core.history.store import Db
from host_core.values.places import Place
from host_core.values.speech import Draft


def add(db: Db, text: str, reason: str, place: Place | None, *, bounced: bool) -> str:
    number = db.execute("SELECT coalesce(max(number), 0) + 1 FROM drafts").fetchone()[0]
    draft_id = f"d-{number:07}"
    db.execute(
        "INSERT INTO drafts VALUES (?, ?, ?, 'held', ?, ?, ?, ?)",
        (number, draft_id, text, reason, codec.dump_where(place), codec.now(), bounced),
    )
    return draft_id


def get(db: Db, draft_id: str) -> Draft | None:
    row = db.execute("SELECT * FROM drafts WHERE id = ?", (draft_id,)).fetchone()
    return _draft(row) if row else None


def update(db: Db, draft_id: str, state: str, reason: str = "") -> None:
    db.execute(
        "UPDATE drafts SET state = ?, reason = coalesce(nullif(?, ''), reason) WHERE id = ?",
        (state, reason, draft_id),
    )


def unsettled(db: Db, limit: int = -1, offset: int = 0) -> list[Draft]:
    rows = db.execute(
        "SELECT * FROM drafts WHERE state IN ('held', 'unconfirmed') "
        "ORDER BY number DESC LIMIT ? OFFSET ?",
        (limit, offset),
    )
    return [_draft(row) for row in rows]


def unsent(db: Db) -> Draft | None:
    """The latest bounce, if it is still held. An older one never stands in for it."""
    row = db.execute("SELECT * FROM drafts WHERE bounced ORDER BY number DESC LIMIT 1").fetchone()
    return _draft(row) if row and row["state"] == "held" else None


def _draft(row: sqlite3.Row) -> Draft:
    return Draft(
        id=row["id"],
        text=row["text"],
        state=row["state"],
        reason=row["reason"],
        place=codec.load_where(row["place"]),
        created=row["created"],
    )
