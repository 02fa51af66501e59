"""The tables of posts and drafts.

A post records one attempt to send words. A draft keeps words that were not posted, or may not have
been, and is never deleted. `speech/record.py` decides what to write in both.
"""

import sqlite3
from collections.abc import Iterator
from itertools import islice
from typing import Any

from attrs import asdict, evolve, fields_dict

from host_core.store import codec, labels
from host_core.store.database import Db
from host_core.store.labels import Viewer
from host_core.values.inbound import Inbound
from host_core.values.places import Place, Room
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
    return _where(db, "turn_id = ? OR answering = ?", turn_id, answering)


def related_to(db: Db, post: Post) -> list[Post]:
    """Returns the posts of the same turn, of the same message being answered or the same draft."""
    condition = "turn_id = ? OR answering = ? OR draft_id = ?"
    return _where(db, condition, post.turn_id, post.answering, post.draft_id)


def of_turn(db: Db, turn_id: int | None) -> list[Post]:
    return _where(db, "turn_id = ?", turn_id)


def answering(db: Db, message_id: int) -> list[Post]:
    """Returns the posts that answered a message, in any turn."""
    return _where(db, "answering = ?", message_id)


def of_round(db: Db, turn_id: int | None, number: int) -> list[Post]:
    """Returns a round's posts. Words that were sent in several parts appear once."""
    return _where(db, "turn_id = ? AND round = ? AND continues IS NULL", turn_id, number)


def crossings(db: Db, turn_id: int, number: int) -> list[tuple[Post, int]]:
    """Returns a round's words that were posted where the rest of their turn cannot be read.

    Each post has only the text that was sent, and comes with the label of the room that it reached.
    """
    if not (turn_label := labels.of_turn(db, turn_id)):
        return []
    return [
        (evolve(post, text=words), label)
        for post in of_round(db, turn_id, number)
        if post.may_have_posted and post.room
        if (label := labels.of_crossing(db, turn_label, post.room)) is not None
        if (words := words_sent(db, post))
    ]


def words_sent(db: Db, first: Post) -> str:
    """Returns as much of a post's words, in all their parts, as is known to have left the host."""
    query = "SELECT state, sent FROM posts WHERE turn_id = ? AND ? IN (id, continues) ORDER BY id"
    parts = db.execute(query, (first.turn_id, first.id)).fetchall()
    if all(state == "delivered" for state, _ in parts):
        return first.text
    return "\n".join(
        sent for state, sent in parts if sent and state in ("delivered", "unconfirmed")
    )


def of_draft(db: Db, draft_id: str) -> list[Post]:
    return _where(db, "draft_id = ?", draft_id)


def answered_by(db: Db, platform_id: str, most: int) -> list[int]:
    """Returns the ids of the messages that were answered by posts with this platform id."""
    query = "SELECT answering FROM posts WHERE message_id = ? AND answering ORDER BY id DESC"
    return [row[0] for row in db.execute(query, (platform_id,)).fetchmany(most)]


def is_echoed_by(db: Db, message: Inbound) -> bool:
    """Whether a message is one of the agent's latest posts, which its server has sent back."""
    query = (
        "SELECT 1 FROM (SELECT * FROM posts ORDER BY id DESC LIMIT 200) WHERE server_id = ? AND ("
        "message_id = ? AND json_extract(landed, '$[1]') = ? "
        "OR state = 'sending' AND trim(text) = ?)"
    )
    channel_id = message.place.channel_id if message.place else None
    values = message.server_id, message.message_id, channel_id, message.text.strip()
    return bool(db.execute(query, values).fetchone())


def in_flight(db: Db) -> list[Post]:
    return _where(db, "state = 'sending'")


def queued(db: Db) -> list[Post]:
    return _where(db, "state = 'queued'")


def _where(db: Db, condition: str, *values: object) -> list[Post]:
    rows = db.execute(f"SELECT * FROM posts WHERE {condition} ORDER BY id", values)
    return list(map(_post, rows))


def _post(row: sqlite3.Row) -> Post:
    stored = dict(row)  # Formats 4 and 5 have no column `sent`.
    values: dict[str, Any] = {name: stored.get(name) for name in _COLUMNS}
    values |= {name: codec.load_where(row[name]) for name in ("aim", "landed")}
    values |= {"silences": bool(row["silences"]), "reason": codec.load_reason(row["reason"])}
    return Post(**values)


def add_draft(db: Db, text: str, post: Post) -> str:
    """Adds a held draft with some or all of a post's text, and returns its id."""
    place = codec.dump_where(post.aim if isinstance(post.aim, Place) else None)
    is_bounced = post.state == "bounced"
    number = db.execute("SELECT coalesce(max(number), 0) + 1 FROM drafts").fetchone()[0]
    draft_id = f"d-{number:07}"
    db.execute(
        "INSERT INTO drafts VALUES (?, ?, ?, 'held', ?, ?, ?, ?, ?)",
        (number, draft_id, text, str(post.reason), place, db.timestamp(), is_bounced, post.turn_id),
    )
    return draft_id


def get_draft(db: Db, draft_id: str, viewer: Viewer | None = None) -> Draft | None:
    return next(_drafts(db, viewer, "drafts.id = ?", draft_id), None)


def update_draft(db: Db, draft_id: str, state: str, reason: str = "") -> None:
    """Sets a draft's state. An empty `reason` keeps the one that it has."""
    db.execute(
        "UPDATE drafts SET state = ?, reason = coalesce(nullif(?, ''), reason) WHERE id = ?",
        (state, reason, draft_id),
    )


def unsettled_drafts(
    db: Db, limit: int | None = None, offset: int = 0, viewer: Viewer | None = None
) -> list[Draft]:
    """Returns the held and unconfirmed drafts, newest first."""
    found = islice(_drafts(db, viewer, "state IN ('held', 'unconfirmed')"), max(offset, 0), None)
    return list(found if limit is None or limit < 0 else islice(found, limit))


def latest_bounced_draft(db: Db, viewer: Viewer) -> Draft | None:
    """Returns the latest bounced draft if it is still held. It never falls back to an older one.

    A turn's own comes before one from a turn that ran beside it.
    """
    of_its_posts = "drafts.id IN (SELECT draft_id FROM posts WHERE turn_id = ?1)"
    own = _drafts(db, viewer, f"{of_its_posts} AND +bounced AND turn_id = ?1", viewer.turn_id)
    draft = next(own, None) or next(_drafts(db, viewer, "bounced"), None)
    return draft if draft and draft.state == "held" else None


def _drafts(db: Db, viewer: Viewer | None, condition: str, *values: object) -> Iterator[Draft]:
    """Yields the drafts that meet a condition and that the viewer may read, newest first."""
    if viewer is None:
        query = f"SELECT * FROM drafts WHERE {condition} ORDER BY number DESC"
        yield from map(_draft, db.execute(query, values))
        return
    query = (
        "SELECT drafts.*, label FROM drafts LEFT JOIN turns ON turns.id = turn_id "
        f"WHERE {condition} AND (label IS NULL OR {labels.is_among('label', viewer.labels)}) "
        "ORDER BY number DESC"
    )
    for row in db.execute(query, values):
        draft, label = _draft(row), row["label"]
        if label is None:  # No turn wrote it, so it belongs to the place that it was for.
            circle = draft.place and labels.circle_of(db, Room.of(draft.place))
            label = circle.id if circle else labels.of_unknown_origin(db)
        if viewer.can_read(label, row["turn_id"]):
            yield draft


def _draft(row: sqlite3.Row) -> Draft:
    return Draft(
        id=row["id"],
        text=row["text"],
        state=row["state"],
        reason=row["reason"],
        place=codec.load_where(row["place"]),
        created=row["created"],
    )
