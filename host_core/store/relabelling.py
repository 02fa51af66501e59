"""Keeps labels right when the rules change, or more is learned about a channel.

Labels are worked out again from facts that never change: the room in which each message was heard,
the circles that each turn and summary could read, and which rooms were in those circles then. So a
new rule covers the past, and taking it out again restores all that it hid.
"""

import logging
from collections import defaultdict
from collections.abc import Iterator, Mapping
from functools import cache

from attrs import astuple

from host_core.circles import HOST, SHARED, CircleRules, Reads, can_read, fewest, union
from host_core.store import codec, context, labels, messages, turns
from host_core.store.database import Db
from host_core.values.places import Destination, Privacy, Room

log = logging.getLogger("mcpl_host.store")

_FOR_EVER = 1 << 62


def update(db: Db, rules: CircleRules, learned: Mapping[Destination, Privacy]) -> None:
    """Stores the rules and what has been learned about channels. It is cheap if neither is new."""
    changed = {each: it for each, it in learned.items() if labels.privacy_of(db, each) != it}
    if changed:
        rows = [(*astuple(each), *astuple(privacy)) for each, privacy in changed.items()]
        db.executemany("INSERT OR REPLACE INTO channel_privacy VALUES (?, ?, ?, ?, ?)", rows)
    if db.execute("SELECT digest FROM circle_rules").fetchone()[0] != rules.digest:
        if messages.last_id(db):
            log.info("the circles have changed, and are being applied to the stored messages")
        db.execute("UPDATE circle_rules SET digest = ?, json = ?", (rules.digest, rules.as_json))
        db.circle_rules = rules
        _relabel(db, has_new_rules=True)
    elif rules.are_active and any(_has_moved(db, each) for each in changed):
        _relabel(db, has_new_rules=False)


def _has_moved(db: Db, channel: Destination) -> bool:
    """Whether anything is stored for a channel or its threads that needs another label now."""
    rows = db.execute(
        "SELECT server_id, channel_id, audience, circle FROM memberships "
        "WHERE last_turn IS NULL AND server_id = ?1 AND channel_id IN (SELECT ?2 UNION ALL "
        "SELECT channel_id FROM channel_privacy WHERE server_id = ?1 AND parent_id = ?2)",
        astuple(channel),
    )
    return any(labels.circle_of(db, Room(*row[:3])).id != row[3] for row in rows)


def _relabel(db: Db, *, has_new_rules: bool) -> None:
    past = _Past(db)
    moved = past.move_rooms()
    first_turn = 0 if has_new_rules else min(map(past.first_turn_of, moved))
    changed_turns = dict(_relabel_turns(db, past, first_turn))
    written_for = _relabel_summaries(db, past, first_turn)
    # Whatever came after the start of the turn before came after that turn's briefing.
    before = turns.get(db, first_turn - 1)
    first_id = (before.briefing or 0) if before else 0
    changes = _new_labels_of_messages(db, moved, changed_turns, first_id)
    _detach_summaries(db, written_for, changes)
    _relabel_messages(db, changes)
    _cross_again(db, first_turn, changed_turns)
    context.forget_folds(db)
    labels.next_generation(db)


class _Past:
    """Which rooms each circle has had, and the circle that each of those rooms is in now."""

    def __init__(self, db: Db) -> None:
        self._db = db
        self._rules = labels.rules(db)
        self._privacy_of = labels.all_privacy(db).get
        self._a_room_in = {SHARED: HOST}
        self.circle_now = cache(self._find_circle)
        self._reads_of = cache(lambda circle: self._reads_in(self._a_room_in[circle]))
        self._label_for = cache(self._find_label)
        self._first_turns: dict[Room, int] = {}
        self._open: dict[Room, int] = {}
        self._spans: dict[int, dict[int, list[tuple[int, int]]]] = defaultdict(dict)
        """For a circle of the past and one of the present, the spans of turns that they overlap."""

        for *key, circle, first, last in db.execute(
            "SELECT * FROM memberships ORDER BY first_turn"
        ):
            self._first_turns.setdefault(room := Room(*key), first)
            if last is None:
                self._open[room], last = circle, _FOR_EVER
            spans = self._spans[circle].setdefault(self.circle_now(room), [])
            if spans and first <= spans[-1][1]:
                spans[-1] = spans[-1][0], max(spans[-1][1], last)
            else:
                spans.append((first, last))

    def first_turn_of(self, room: Room) -> int:
        return self._first_turns[room]

    def move_rooms(self) -> dict[Room, int]:
        """Records each room that is now in another circle. Returns those with their circles."""
        db, last_turn = self._db, turns.last_id(self._db)
        moved = {r: now for r, was in self._open.items() if (now := self.circle_now(r)) != was}
        for room, circle in moved.items():
            query = f"UPDATE memberships SET last_turn = ? WHERE {labels.ROOM_NOW}"
            db.execute(query, (last_turn, *astuple(room)))
            labels.begin_membership(db, room, circle)
        return moved

    def label_for(self, own: list[int], reads: Reads, first_turn: int, last_turn: int) -> int:
        """Returns the label of something that could read these circles during these turns.

        `own` are the circles of the present to which it belongs in any case.
        """
        own = [each for each in own if each in self._a_room_in]
        needed, included = dict.fromkeys(own), union(map(self._reads_of, own))
        for circle in () if included is None else self._spans if reads is None else reads:
            for now, spans in self._spans.get(circle, {}).items():
                could_read = any(a <= last_turn and first_turn <= b for a, b in spans)
                if could_read and not can_read(included, now):
                    needed[now] = None
                if len(needed) > labels.MOST_CIRCLES:
                    return labels.EVERY_CIRCLE
        return self._label_for(tuple(needed))

    def _find_label(self, needed: tuple[int, ...]) -> int:
        return labels.of_circles(self._db, fewest(needed, self._reads_of))

    def _find_circle(self, room: Room) -> int:
        circle = self._rules.circle_of(room, self._privacy_of).id
        self._a_room_in.setdefault(circle, room)
        return circle

    def _reads_in(self, room: Room) -> Reads:
        return self._rules.reads_in(room, self._privacy_of)


def _relabel_turns(db: Db, past: _Past, first_turn: int) -> Iterator[tuple[int, int]]:
    """Yields the id and the new label of each turn whose label changes."""
    for row in db.execute("SELECT * FROM turns WHERE id >= ?", (first_turn,)).fetchall():
        rooms = turns.rooms_of(codec.conversation_in(row), codec.load_where(row["place"]))
        own, reads = list(map(past.circle_now, rooms)), codec.load_reads(row["reads"])
        if (label := past.label_for(own, reads, row["id"], row["id"])) != row["label"]:
            db.execute("UPDATE turns SET label = ? WHERE id = ?", (label, row["id"]))
            yield row["id"], label


def _relabel_summaries(db: Db, past: _Past, first_turn: int) -> dict[int, int]:
    """Returns the old label of each summary whose label changes, by the summary's id."""
    old_labels = {}
    query = "SELECT * FROM summaries WHERE label >= 0 AND after_turn + 1 >= ?"
    for row in db.execute(query, (first_turn,)).fetchall():
        reads, turn_id = codec.load_reads(row["reads"]), row["after_turn"]
        own = [each for each in labels.circles_in(db, row["label"]) if can_read(reads, each)]
        # A room that is first heard between two turns is a member from the second.
        if (label := past.label_for(own, reads, turn_id, turn_id + 1)) != row["label"]:
            query = "UPDATE summaries SET label = ? WHERE message_id = ?"
            db.execute(query, (label, row["message_id"]))
            old_labels[row["message_id"]] = row["label"]
    return old_labels


def _detach_summaries(
    db: Db, old_labels: Mapping[int, int], changes: Mapping[int, list[int]]
) -> None:
    """Stops a summary from standing for its label's messages, if it was not written from them all.

    That happens when circles merge, or a room joins one. The summary is still shown.
    """

    @cache
    def first_by_old_label(label: int) -> dict[int, int]:
        rows = db.execute(
            "SELECT label, min(position) FROM json_each(?1) AS changed CROSS JOIN placements "
            "WHERE message_id = changed.value AND +post_id = 0 AND +label >= 0 GROUP BY label "
            "UNION ALL SELECT ?2, min(position) FROM placements WHERE label = ?2",
            (str(changes.get(label, [])), label),
        )
        return {old: position for old, position in rows if position is not None}

    query = "SELECT message_id, label, last_position FROM summaries WHERE merged_into IS NULL"
    for summary_id, label, last_position in db.execute(f"{query} AND label >= 0").fetchall():
        written_for, firsts = old_labels.get(summary_id, label), first_by_old_label(label)
        if any(old != written_for and first <= last_position for old, first in firsts.items()):
            db.execute("UPDATE summaries SET last_position = 0 WHERE message_id = ?", (summary_id,))


def _new_labels_of_messages(
    db: Db, moved: Mapping[Room, int], changed_turns: Mapping[int, int], first_id: int
) -> dict[int, list[int]]:
    """Returns the ids of the messages that are to be given each label."""
    unknown, changes = labels.of_unknown_origin(db), defaultdict[int, list[int]](list)
    columns = "id, turn_id, server_id, channel_id, thread_id, audience"
    query = f"SELECT {columns} FROM messages WHERE id >= ? AND kind != 'summary'"
    for row in db.execute(query, (first_id,)):
        if row["turn_id"]:
            label = changed_turns.get(row["turn_id"])
        else:
            label = moved.get(room) if (room := codec.room_in(row)) else unknown
        if label is not None:
            changes[label].append(row["id"])
    return changes


def _relabel_messages(db: Db, changes: Mapping[int, list[int]]) -> None:
    """Changes the labels that the context and the search index keep for each message."""
    # A few statements that go through each table in order are far quicker than one for each row.
    # A plus sign keeps SQLite from choosing an index that would make it scan the large table.
    db.execute("CREATE TEMP TABLE IF NOT EXISTS relabelled (changed INTEGER PRIMARY KEY, new)")
    rows = sorted((each, label) for label, ids in changes.items() for each in ids)
    db.executemany("INSERT INTO relabelled VALUES (?, ?)", rows)
    first, last = (f"(changed << {codec.PART_BITS}) + {each}" for each in codec.entry_ids(0))
    for table, condition in (
        ("placements", "message_id = +changed AND +post_id = 0"),
        ("unread", "message_id = +changed"),
        ("entries", f"id BETWEEN {first} AND {last} AND origin IS NULL"),
    ):
        db.execute(
            f"UPDATE {table} SET label = new FROM relabelled "
            f"WHERE {condition} AND +label >= 0 AND +label != new"
        )
    db.execute("DELETE FROM relabelled")


def _cross_again(db: Db, first_turn: int, changed_turns: Mapping[int, int]) -> None:
    """Lists each posted word again where it landed, in the context and in the search index."""
    db.execute(  # An approved call is made in a turn that has no rounds.
        "INSERT OR IGNORE INTO unindexed SELECT id FROM messages "
        "WHERE round IS NOT NULL AND turn_id IN (SELECT made_in FROM approvals)"
    )
    rounds = db.execute(
        "SELECT message_id, turn_id, number FROM rounds JOIN turns ON id = turn_id "
        f"WHERE turn_id >= ? AND (label != 0 OR turn_id {codec.AMONG})",
        (first_turn, str(list(changed_turns))),
    )
    for reply_id, turn_id, number in rounds.fetchall():
        if context.place_crossings(db, reply_id, turn_id, number) or turn_id in changed_turns:
            db.execute(
                "INSERT OR IGNORE INTO unindexed "
                "SELECT id FROM messages WHERE turn_id = ? AND round = ?",
                (turn_id, number),
            )
