"""Records who may read each stored thing.

A label is a number that stands for a set of circles. A thing is readable by a turn that reads all
the circles of its label. Nearly every label has one circle, and is that circle's id.

- What was heard has the label of its room.
- What a turn made has the turn's label: the fewest circles whose readers can read all that it
  could. Until the turn ends, only the turn itself sees those things.

`relabelling.py` keeps the labels right when the rules change.
"""

from collections.abc import Collection, Iterable
from functools import partial

from attrs import astuple, frozen

from host_core.circles import SHARED, Circle, CircleRules, Reads, fewest, id_for, union
from host_core.store import codec, schema
from host_core.store.database import Db
from host_core.values.places import Destination, Privacy, Room

EVERY_CIRCLE = 1
"""The label of what only a turn that reads every circle may read."""

DELETED = -1 << 62
"""The label of a message that was deleted on its platform. No turn may read it."""

MOST_CIRCLES = 32
"""A label that would need more circles than this is `EVERY_CIRCLE`."""

ROOM_NOW = "server_id = ? AND channel_id IS ? AND audience IS ? AND last_turn IS NULL"


@frozen
class Viewer:
    """A turn as a reader. `labels` are those that it may read, or None if it may read all.

    `hidden_turns` are the other turns that have not ended.
    """

    turn_id: int
    labels: frozenset[int] | None
    hidden_turns: frozenset[int]

    def can_read(self, label: int, turn_id: int | None = None) -> bool:
        """Whether it may read something with this label, which `turn_id` made if a turn did."""
        if turn_id in self.hidden_turns or label == DELETED:
            return False
        return self.labels is None or label in self.labels


def viewer(db: Db, turn_id: int, reads: Reads) -> Viewer:
    others = db.execute("SELECT id FROM turns WHERE ended IS NULL AND id != ?", (turn_id,))
    return Viewer(turn_id, readable(db, reads), frozenset(row[0] for row in others))


def viewer_in(db: Db, room: Room) -> Viewer | None:
    """Returns the viewer that a new turn in a room would be, or None for an old format."""
    return viewer(db, 0, reads_in(db, room)) if has_labels(db) else None


def readable(db: Db, reads: Reads) -> frozenset[int] | None:
    """Returns the labels that a reader of these circles may read, or None for all."""
    if reads is None:
        return None
    mixed = db.execute(
        "WITH read AS (SELECT value FROM json_each(?)) SELECT label FROM mixed_labels "
        "WHERE label IN (SELECT label FROM mixed_labels WHERE circle IN read) "
        "GROUP BY label HAVING min(circle IN read)",
        (codec.dump_reads(reads),),
    )
    return reads.union(row[0] for row in mixed)


def is_among(column: str, labels: Collection[int] | None) -> str:
    """Returns the SQL condition that a column has one of these labels, or any that is stored."""
    if labels is None:
        return f"{column} >= 0"
    return f"{column} IN ({', '.join(str(int(each)) for each in sorted(labels))})"


def distinct(db: Db, table: str, condition: str = "1") -> list[int]:
    """Returns the stored labels in a table, with one look-up in its index for each."""
    least = f"SELECT min(label) FROM {table} WHERE {condition} AND label >"
    rows = db.execute(
        f"WITH RECURSIVE found (it) AS ({least} -1 "
        f"UNION ALL SELECT ({least} it) FROM found WHERE it IS NOT NULL) "
        "SELECT it FROM found WHERE it IS NOT NULL"
    )
    return [row[0] for row in rows]


# The rules, and what is known about channels.


def rules(db: Db) -> CircleRules:
    """Returns the rules by which the stored things are labelled."""
    if db.execute("SELECT digest FROM circle_rules").fetchone()[0] != db.circle_rules.digest:
        text = db.execute("SELECT json FROM circle_rules").fetchone()[0]
        db.circle_rules = CircleRules.from_json(text)
    return db.circle_rules


def rules_if_any(db: Db) -> CircleRules:
    """Like `rules`, but also works on a store whose format has no circles."""
    return rules(db) if has_labels(db) else CircleRules()


def generation(db: Db) -> int:
    """Returns a number that changes whenever a label does, or a message in the context."""
    return int(db.execute("SELECT generation FROM circle_rules").fetchone()[0])


def next_generation(db: Db) -> None:
    db.execute("UPDATE circle_rules SET generation = generation + 1")


def privacy_of(db: Db, channel: Destination) -> Privacy | None:
    query = "SELECT * FROM channel_privacy WHERE server_id = ? AND channel_id = ?"
    rows = db.execute(query, (channel.server_id, channel.channel_id))
    return next((_privacy(*row[2:]) for row in rows), None)


def all_privacy(db: Db) -> dict[Destination, Privacy]:
    rows = db.execute("SELECT * FROM channel_privacy") if has_labels(db) else ()
    return {Destination(*row[:2]): _privacy(*row[2:]) for row in rows}


def channels_of_unknown_privacy(db: Db) -> list[Destination]:
    rows = db.execute(
        "SELECT server_id, channel_id FROM memberships WHERE channel_id IS NOT NULL "
        "EXCEPT SELECT server_id, channel_id FROM channel_privacy"
    )
    return [Destination(*row) for row in rows]


def servers(db: Db) -> list[str]:
    """Returns every server of which something is stored."""
    return [row[0] for row in db.execute("SELECT DISTINCT server_id FROM memberships")]


def rooms(db: Db) -> list[Room]:
    """Returns every room of which turns can have learnt something."""
    query = "SELECT server_id, channel_id, audience FROM memberships WHERE last_turn IS NULL"
    return [Room(*row) for row in db.execute(query)]


def a_room_in(db: Db, circle: int) -> Room | None:
    query = (
        "SELECT server_id, channel_id, audience FROM memberships "
        "WHERE circle = ? AND last_turn IS NULL LIMIT 1"
    )
    return next((Room(*row) for row in db.execute(query, (circle,))), None)


def has_labels(db: Db) -> bool:
    """Whether the store's format has circles. A command that only reads may meet an older one."""
    return schema.has_table(db, "circle_rules")


def _privacy(is_private: int | None, parent_id: str | None, parent_prefix: str | None) -> Privacy:
    is_it = None if is_private is None else bool(is_private)
    return Privacy(is_private=is_it, parent_id=parent_id, parent_prefix=parent_prefix)


def circle_of(db: Db, room: Room) -> Circle:
    return rules_if_any(db).circle_of(room, partial(privacy_of, db))


def reads_in(db: Db, room: Room) -> Reads:
    return rules(db).reads_in(room, partial(privacy_of, db))


# The label of each kind of thing.


def of_room(db: Db, room: Room) -> int:
    """Returns a room's label, and records that turns can from now on learn something of it."""
    if row := db.execute(f"SELECT circle FROM memberships WHERE {ROOM_NOW}", _key(room)).fetchone():
        return int(row[0])
    begin_membership(db, room, circle := circle_of(db, room).id)
    return circle


def note_rooms_read(db: Db, rooms: Iterable[Room]) -> None:
    """Records that turns can learn something of these rooms, although nothing was heard there."""
    for room in rooms:
        of_room(db, room)


def note_crossing(db: Db, room: Room, turn_id: int) -> None:
    """Records that a room has had words of its own since this turn, so that they move with it."""
    of_room(db, room)
    query = f"UPDATE memberships SET first_turn = ? WHERE {ROOM_NOW} AND first_turn > ?"
    db.execute(query, (turn_id, *_key(room), turn_id))


def begin_membership(db: Db, room: Room, circle: int) -> None:
    db.execute(
        "INSERT INTO memberships VALUES (?, ?, ?, ?, coalesce("
        "(SELECT min(id) FROM turns WHERE ended IS NULL), (SELECT max(id) + 1 FROM turns), 1"
        "), NULL)",
        (*astuple(room), circle),
    )


def for_a_turn(db: Db, rooms: Iterable[Room]) -> tuple[int, Reads]:
    """Returns the label of a turn in these rooms, and what it reads."""
    reads = {of_room(db, room): reads_in(db, room) for room in rooms}
    return of_circles(db, fewest(reads, reads.__getitem__)), union(reads.values())


def of_turn(db: Db, turn_id: int) -> int:
    return int(db.execute("SELECT label FROM turns WHERE id = ?", (turn_id,)).fetchone()[0])


def of_turns(db: Db, turn_ids: Iterable[int]) -> dict[int, int]:
    """Returns the label of each of these turns that exists."""
    query = f"SELECT id, label FROM turns WHERE id {codec.AMONG}"
    return dict(db.execute(query, (str([int(each) for each in turn_ids]),)).fetchall())


def of_unknown_origin(db: Db) -> int:
    """Returns the label of a thing that could have come from any room."""
    return EVERY_CIRCLE if rules(db).are_active else SHARED


def of_circles(db: Db, circles: Collection[int]) -> int:
    if len(circles) <= 1:
        return next(iter(circles), SHARED)
    if len(circles) > MOST_CIRCLES:
        return EVERY_CIRCLE
    label = id_for("circles", *sorted(circles))
    db.executemany(
        "INSERT OR IGNORE INTO mixed_labels VALUES (?, ?)", [(label, each) for each in circles]
    )
    return label


def circles_in(db: Db, label: int) -> list[int]:
    rows = db.execute("SELECT circle FROM mixed_labels WHERE label = ?", (label,))
    return [row[0] for row in rows] or [label]


def reads_needed_for(db: Db, label: int) -> Reads:
    """Returns the least that a turn reads, if it may read this label."""
    if label == EVERY_CIRCLE:
        return None
    found = filter(None, (a_room_in(db, each) for each in circles_in(db, label)))
    return union(reads_in(db, room) for room in found)


def of_message(db: Db, message_id: int, turn_id: int | None, room: Room | None) -> int:
    """Returns the label of a stored message, given its turn and its room."""
    if turn_id:
        return of_turn(db, turn_id)
    if room:
        found = db.execute(f"SELECT circle FROM memberships WHERE {ROOM_NOW}", _key(room))
    else:
        found = db.execute("SELECT label FROM summaries WHERE message_id = ?", (message_id,))
    return row[0] if (row := found.fetchone()) else of_unknown_origin(db)


def of_crossing(db: Db, turn_label: int, room: Room) -> int | None:
    """Returns the label of a room in which a turn has posted, if the turn is unreadable there."""
    if turn_label == SHARED or (reads := reads_in(db, room)) is None:
        return None
    return None if reads.issuperset(circles_in(db, turn_label)) else circle_of(db, room).id


def _key(room: Room) -> tuple[str | None, ...]:
    return room.server_id, room.channel_id, room.audience
