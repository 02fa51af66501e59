"""The record of every stretch of the agent's words, and of what became of it."""

import sqlite3
from typing import Literal, TypeAlias

from attrs import asdict, evolve, field, fields_dict, frozen

from host_core.history import codec
from host_core.history.store import Db
from host_core.values.places import Destination, Place
from host_core.values.text import mended

Position: TypeAlias = tuple[int, int, int]
State: TypeAlias = Literal[
    "queued",
    "sending",
    "delivered",
    "unconfirmed",
    "failed",
    "repeated",
    "held",
    "bounced",
    "private",
]


@frozen(kw_only=True)
class Post:
    """`kind` is prose, a publish that a host tool asked for, or a call of a server's send tool.

    `aim` is where it was meant to go and `landed` where it did or may have; for a send tool
    either can be unknown. `round` and `call` place it in its turn, and prose has call 0.
    A call that a tool made has a number of its own, and is `within` the model's call of that tool.
    Of long words, a post sends only the first part. The rest is a post that `continues` it.
    `queued_at` is when its words were first left to the host to send, if they ever were.
    """

    id: int | None = None
    turn_id: int | None = None
    answering: int | None = None
    round: int = 0
    call: int = 0
    within: int | None = None
    kind: Literal["prose", "publish", "send"]
    text: str = field(converter=mended)
    server_id: str | None = None
    aim: Place | Destination | None = None
    landed: Place | Destination | None = None
    state: State = "sending"
    silences: bool = False
    fingerprint: str | None = None
    draft_id: str | None = None
    decided_by: str = "kernel"
    reason: str = ""
    message_id: str | None = None
    continues: int | None = None
    queued_at: float | None = None

    def rest(self, text: str, *, is_late: bool) -> "Post":
        """What follows once its first part is confirmed. After a late answer, nobody sends it."""
        rest = evolve(
            self, id=None, continues=self.order, draft_id=None, text=text, state="sending"
        )
        reason = "the part before them was confirmed too late"
        return evolve(rest, state="held", reason=reason) if is_late else rest

    @property
    def position(self) -> Position:
        """Where its call was written."""
        return (self.round, self.within, self.call) if self.within else (self.round, self.call, 0)

    @property
    def order(self) -> int:
        """The same for each part of long words."""
        return self.continues or self.id or 0

    @property
    def is_said(self) -> bool:
        """It was posted, or will be with nothing more for the agent to do."""
        return self.state in ("delivered", "queued")

    @property
    def where(self) -> Place | Destination | None:
        """The best that is known of where it went."""
        return self.landed or self.aim

    @property
    def may_have_posted(self) -> bool:
        return self.is_said or self.state in ("sending", "unconfirmed")


_COLUMNS = tuple(fields_dict(Post))
_SAVE = (
    f"INSERT INTO posts (time, {', '.join(_COLUMNS)}) VALUES (:time, :{', :'.join(_COLUMNS)}) "
    f"ON CONFLICT (id) DO UPDATE SET {', '.join(f'{name} = :{name}' for name in _COLUMNS[1:])}"
)


def save(db: Db, post: Post) -> Post:
    where = {"aim": codec.dump_where(post.aim), "landed": codec.dump_where(post.landed)}
    cursor = db.execute(_SAVE, asdict(post, recurse=False) | where | {"time": codec.now()})
    return evolve(post, id=post.id or cursor.lastrowid)


def get(db: Db, post_id: int | None) -> Post:
    return _post(db.execute("SELECT * FROM posts WHERE id = ?", (post_id,)).fetchone())


def of_turn(db: Db, turn_id: int | None, answering: int | None) -> list[Post]:
    """A turn's posts, and those of earlier turns that answered the same message."""
    query = "SELECT * FROM posts WHERE turn_id = ? OR answering = ? ORDER BY id"
    return [_post(row) for row in db.execute(query, (turn_id, answering))]


def of_round(db: Db, turn_id: int | None, number: int) -> list[Post]:
    """Each stretch of words once, in however many parts it went."""
    query = "SELECT * FROM posts WHERE turn_id = ? AND round = ? AND continues IS NULL ORDER BY id"
    return [_post(row) for row in db.execute(query, (turn_id, number))]


def of_draft(db: Db, draft_id: str) -> list[Post]:
    query = "SELECT * FROM posts WHERE draft_id = ? ORDER BY id"
    return [_post(row) for row in db.execute(query, (draft_id,))]


def answered_by(db: Db, platform_id: str, most: int) -> list[int]:
    """The ids of the messages that a post with this id was the answer to."""
    query = "SELECT answering FROM posts WHERE message_id = ? AND answering ORDER BY id DESC"
    return [row[0] for row in db.execute(query, (platform_id,)).fetchmany(most)]


def in_flight(db: Db) -> list[Post]:
    return [_post(row) for row in db.execute("SELECT * FROM posts WHERE state = 'sending'")]


def queued(db: Db) -> list[Post]:
    return [_post(row) for row in db.execute("SELECT * FROM posts WHERE state = 'queued'")]


def _post(row: sqlite3.Row) -> Post:
    values = {name: row[name] for name in _COLUMNS}
    values |= {name: codec.load_where(row[name]) for name in ("aim", "landed")}
    return evolve(Post(**values), silences=bool(row["silences"]))
