"""The tables of posts and drafts.

A post records one attempt to send words. A draft keeps words that were not posted, or may not have
been, and is never deleted. `speech/record.py` decides what to write in both.
"""

import sqlite3

from attrs import asdict, evolve, fields_dict

from host_core.store import codec
from host_core.store.database import Db
from host_core.values.places import Place
from host_core.values.posts import Post
from host_core.values.speech import Draft

_COLUMNS = tuple(fields_dict(Post))
_SAVE = (
    f"INSERT INTO posts (time, {', '.join(_COLUMNS)}) VALUES (:time, :{', :'.join(_COLUMNS)}) "
    f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = :{name}' for name in _COLUMNS[1:])}"
)


def save(db: Db, post: Post) -> Post:
    """Inserts or updates a post, and returns it with its id."""
    encoded = {
        "aim": codec.dump_where(post.aim),
        "landed": codec.dump_where(post.landed),
        "reason": codec.dump_reason(post.reason),
        "time": db.timestamp(),
    }
    cursor = db.execute(_SAVE, asdict(post, recurse=False) | encoded)
    return evolve(post, id=post.id or cursor.lastrowid)


def get(db: Db, post_id: int | None) -> Post:
    return _post(db.execute("SELECT * FROM posts WHERE id = ?", (post_id,)).fetchone())


def of_turn_or_message(db: Db, turn_id: int | None, answering: int | None) -> list[Post]:
    """Returns a turn's posts, and those of other turns that answered the same message."""
    query = "SELECT * FROM posts WHERE turn_id = ? OR answering = ? ORDER BY id"
    return [_post(row) for row in db.execute(query, (turn_id, answering))]


def related_to(db: Db, post: Post) -> list[Post]:
    """Returns the posts of the same turn, of the same message being answered or the same draft."""
    query = "SELECT * FROM posts WHERE turn_id = ? OR answering = ? OR draft_id = ? ORDER BY id"
    return [_post(row) for row in db.execute(query, (post.turn_id, post.answering, post.draft_id))]


def of_turn(db: Db, turn_id: int | None) -> list[Post]:
    return of_turn_or_message(db, turn_id, None)


def answering(db: Db, message_id: int) -> list[Post]:
    """Returns the posts that answered a message, in any turn."""
    return of_turn_or_message(db, None, message_id)


def of_round(db: Db, turn_id: int | None, number: int) -> list[Post]:
    """Returns a round's posts. Words that were sent in several parts appear once."""
    query = "SELECT * FROM posts WHERE turn_id = ? AND round = ? AND continues IS NULL ORDER BY id"
    return [_post(row) for row in db.execute(query, (turn_id, number))]


def of_draft(db: Db, draft_id: str) -> list[Post]:
    query = "SELECT * FROM posts WHERE draft_id = ? ORDER BY id"
    return [_post(row) for row in db.execute(query, (draft_id,))]


def answered_by(db: Db, platform_id: str, most: int) -> list[int]:
    """Returns the ids of the messages that were answered by posts with this platform id."""
    query = "SELECT answering FROM posts WHERE message_id = ? AND answering ORDER BY id DESC"
    return [row[0] for row in db.execute(query, (platform_id,)).fetchmany(most)]


def in_flight(db: Db) -> list[Post]:
    return [_post(row) for row in db.execute("SELECT * FROM posts WHERE state = 'sending'")]


def queued(db: Db) -> list[Post]:
    return [_post(row) for row in db.execute("SELECT * FROM posts WHERE state = 'queued'")]


def _post(row: sqlite3.Row) -> Post:
    values = {name: row[name] for name in _COLUMNS}
    values |= {name: codec.load_where(row[name]) for name in ("aim", "landed")}
    values |= {"silences": bool(row["silences"]), "reason": codec.load_reason(row["reason"])}
    return Post(**values)


def add_draft(db: Db, text: str, reason: str, place: Place | None, *, bounced: bool) -> str:
    """Adds a held draft, and returns its id."""
    number = db.execute("SELECT coalesce(max(number), 0) + 1 FROM drafts").fetchone()[0]
    draft_id = f"d-{number:07}"
    db.execute(
        "INSERT INTO drafts VALUES (?, ?, ?, 'held', ?, ?, ?, ?)",
        (number, draft_id, text, reason, codec.dump_where(place), db.timestamp(), bounced),
    )
    return draft_id


def get_draft(db: Db, draft_id: str) -> Draft | None:
    row = db.execute("SELECT * FROM drafts WHERE id = ?", (draft_id,)).fetchone()
    return _draft(row) if row else None


def update_draft(db: Db, draft_id: str, state: str, reason: str = "") -> None:
    """Sets a draft's state. An empty `reason` keeps the one that it has."""
    db.execute(
        "UPDATE drafts SET state = ?, reason = coalesce(nullif(?, ''), reason) WHERE id = ?",
        (state, reason, draft_id),
    )


def unsettled_drafts(db: Db, limit: int = -1, offset: int = 0) -> list[Draft]:
    """Returns the held and unconfirmed drafts, newest first."""
    rows = db.execute(
        "SELECT * FROM drafts WHERE state IN ('held', 'unconfirmed') "
        "ORDER BY number DESC LIMIT ? OFFSET ?",
        (limit, offset),
    )
    return [_draft(row) for row in rows]


def latest_bounced_draft(db: Db) -> Draft | None:
    """Returns the latest bounced draft if it is still held. It never falls back to an older one."""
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
