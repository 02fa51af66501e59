"""The order of the model's context, and each turn's view of it.

The context is one list, in which each message has a position and a label. A view is the part of it
that a turn may read. Words that a reply posted in another circle are listed again at the reply's
position, with that circle's label.

A turn works like a transaction. It sees the list as far as its `base`, which is where the list
ended when the turn began. All that it adds goes into a block of its own, with provisional positions
and minus its id for a label. When the turn ends, that block joins the end of the list.
"""

import heapq
import json
from collections.abc import Collection, Iterable, Iterator, Mapping
from operator import itemgetter
from typing import Any, NamedTuple

from attrs import evolve, field, frozen

from host_core.store import (
    approvals,
    codec,
    labels,
    messages,
    posts,
    summaries,
    turns,
    unread,
    waiting,
)
from host_core.store.database import Db
from host_core.store.turns import Turn
from host_core.values.content import Text, text_of
from host_core.values.inbound import Author
from host_core.values.model import ModelReply

PROVISIONAL = 1 << 62
"""The positions in the blocks of unfinished turns are above this."""

_BRIEFING = ""
"""The name under which the latest briefing is kept among the notes. No note can have it."""

_COLUMNS = "position, post_id, label, message_id"


class Placement(NamedTuple):
    """A message in the context. With `post_ids`, it is only the words of those of its posts."""

    position: int
    label: int
    message_id: int
    post_ids: tuple[int, ...] = ()


@frozen
class Fold:
    """How a view is folded. It shows `summaries`, by their ids, in place of what they cover.

    Positions up to `cut` are left out too, except the messages in `kept`.
    """

    cut: int = 0
    kept: frozenset[int] = frozenset()
    summaries: frozenset[int] = frozenset()

    def is_behind(self, other: "Fold") -> bool:
        has_older_summaries = max(self.summaries, default=0) < max(other.summaries, default=0)
        return self.cut < other.cut or (self.cut == other.cut and has_older_summaries)


@frozen(kw_only=True)
class View:
    """What one turn sees. `labels` are those that it may read, or None if it may read all.

    `notes` has the id of the latest message of each note.
    """

    own_label: int
    labels: frozenset[int] | None
    base: int
    fold: Fold
    notes: Mapping[str, int] = field(factory=dict)


@frozen
class Joined:
    """How a block joined the list: `shift` was added to give its `positions`.

    `fold` is its view's now. That `has_lost_more` if it leaves out something that the turn did not:
    a block that joined meanwhile, or a summary of the turn's own.
    """

    shift: int
    base: int
    positions: range
    fold: Fold
    has_lost_more: bool


# The beginning and the end of a turn.


def open_view(db: Db, turn: Turn) -> None:
    """Adds the unread messages from other places to the list, and starts a turn's view there."""
    readable = labels.readable(db, turn.reads)
    found = unread.heard(db, readable, turn.conversation)
    _append(db, [(label, message_id) for message_id, label, is_own in found if not is_own])
    query = f"SELECT name, message_id FROM notes WHERE {labels.is_among('label', readable)}"
    notes = dict(db.execute(f"{query} ORDER BY position").fetchall())
    db.execute(
        "INSERT INTO views VALUES (?, ?, ?, ?, ?, ?)",
        (-turn.id, *_columns(_fold(db, turn.label)), _last_position(db), codec.dump(notes)),
    )


def view_of(db: Db, turn: Turn) -> View:
    row = db.execute("SELECT * FROM views WHERE label = ?", (-turn.id,)).fetchone()
    notes = {name: each for name, each in json.loads(row["notes"]).items() if name != _BRIEFING}
    return View(
        own_label=-turn.id,
        labels=labels.readable(db, turn.reads),
        base=row["base"],
        fold=_fold_in(row),
        notes=notes,
    )


def join(db: Db, turn: Turn) -> Joined:
    """Moves the block of a turn that has ended to the end of the list."""
    view, label, first = view_of(db, turn), labels.of_turn(db, turn.id), _last_position(db)
    is_overtaken = any(after(db, evolve(view, base=first), view.base, with_own=False))
    is_cut_in_block = view.fold.cut > PROVISIONAL
    has_lost_more = is_cut_in_block and is_overtaken
    shift = first - _start_of_block(turn.id)
    fold = evolve(view.fold, cut=view.fold.cut + shift) if is_cut_in_block else view.fold
    if summaries.last_summarised(db, view.own_label):
        covered = summaries.last_summarised(db, label)
        continues_chain = covered <= view.base and not any(of_label(db, label, covered))
        if not continues_chain:
            others = (each.id for each in summaries.with_ids(db, fold.summaries) if each.label >= 0)
            fold, has_lost_more = evolve(fold, summaries=frozenset(others)), True
        summaries.hand_over(db, turn.id, label, shift, continues_chain=continues_chain)
    # Notices that it has not read stay beside it, or a turn running elsewhere would take them for
    # its own. An unread briefing could only mislead.
    unread.remove(db, [turn.briefing or 0])
    notices = unread.notices(db, [view.own_label], turn.id)
    _add_to_block(db, turn.id, [each for each in notices if not find(db, view, each)])
    _place_block(db, turn, shift)
    if label == turn.label and fold != (stored := _fold(db, label)) and not fold.is_behind(stored):
        query = "INSERT OR REPLACE INTO views (label, cut, kept, summaries) VALUES (?, ?, ?, ?)"
        db.execute(query, (label, *_columns(fold)))
    db.executemany(
        "INSERT OR REPLACE INTO notes SELECT label, ?, message_id, position FROM placements "
        "INDEXED BY placements_by_message WHERE message_id = ? AND position > ? AND position < ?",
        [(*note, first, PROVISIONAL) for note in _notes(db, turn.id).items()],
    )
    if is_overtaken:
        # The next request shows this block ahead of those that joined meanwhile, to keep the cache.
        # Its briefing is then not the last that the model sees, so no turn may rely on it.
        query = "INSERT OR REPLACE INTO notes VALUES (?, ?, 0, ?)"
        db.execute(query, (label, _BRIEFING, _last_position(db)))
    db.execute("DELETE FROM views WHERE label = ?", (view.own_label,))
    unread.release(db, turn.conversation)
    return Joined(shift, view.base, range(first + 1, _last_position(db) + 1), fold, has_lost_more)


def _place_block(db: Db, turn: Turn, shift: int) -> None:
    """Gives a block its final positions. Another turn may have placed some of its messages."""
    block = db.execute(
        "SELECT placements.position, id, turn_id, round, server_id, channel_id, thread_id, "
        "audience FROM placements CROSS JOIN messages ON id = message_id WHERE label = ? "
        "ORDER BY placements.position",
        (-turn.id,),
    ).fetchall()
    db.execute("DELETE FROM placements WHERE label = ?", (-turn.id,))
    for row in (each for each in block if not is_placed(db, each["id"])):
        label = labels.of_message(db, row["id"], row["turn_id"], codec.room_in(row))
        _insert(db, [(row["position"] + shift, 0, label, row["id"])])
        if row["round"]:
            place_crossings(db, row["id"], row["turn_id"], row["round"])
    unread.remove(db, [row["id"] for row in block])
    if block:
        db.execute("UPDATE context SET last_position = ?", (block[-1]["position"] + shift,))


def place_crossings(db: Db, reply_id: int, turn_id: int, number: int) -> bool:
    """Lists a reply's posted words in the circles that cannot read the reply.

    Returns whether that changed anything.
    """
    crossings = posts.crossings(db, turn_id, number)
    query = f"SELECT {_COLUMNS} FROM placements WHERE message_id = ? ORDER BY post_id"
    if not (listed := [tuple(row) for row in db.execute(query, (reply_id,))]):
        return False
    for room in filter(None, (post.room for post, _ in crossings)):
        labels.note_crossing(db, room, turn_id)
    if (position := listed[0][0]) > PROVISIONAL:
        return True
    rows = [(position, post.id or 0, label, reply_id) for post, label in crossings]
    if has_changed := rows != listed[1:]:
        db.execute("DELETE FROM placements WHERE position = ? AND post_id > 0", (position,))
        _insert(db, rows)
    return has_changed


# What a turn adds to its block.


def add_new_messages(db: Db, turn: Turn) -> None:
    """Adds what has arrived: first from other places, then from the turn's own, then notices.

    The messages that woke the turn are added even if they were skipped as part of a backlog.
    """
    view = view_of(db, turn)
    found = unread.heard(db, view.labels, turn.conversation)
    elsewhere = {message_id for message_id, _, is_own in found if not is_own}
    own = {message_id for message_id, _, is_own in found if is_own}
    own.update(unread.held_for_the_turn_in(db, turn.conversation), waiting.wakers(db, turn.id))
    own.update(approvals.results_for(db, turn.id, view.labels))
    # A turn that began later may already have put some of them into the list.
    placed_since = db.execute(
        "SELECT message_id FROM placements JOIN decisions USING (message_id) "
        f"WHERE position > ? AND position < ? AND {labels.is_among('+label', view.labels)} "
        "AND turn_id IS NULL",
        (view.base, PROVISIONAL),
    )
    elsewhere.update(row[0] for row in placed_since)
    notices = unread.notices(db, view.labels, turn.id)
    in_order = *sorted(elsewhere - own), *sorted(own), *notices
    gone = _forgotten_or_deleted(db, own)
    _add_to_block(db, turn.id, [e for e in in_order if e not in gone and not find(db, view, e)])


def _forgotten_or_deleted(db: Db, message_ids: Collection[int]) -> set[int]:
    rows = db.execute(
        f"SELECT id FROM messages WHERE id {codec.AMONG} AND (kind = 'forgotten' "
        "OR json_valid(details) AND json_extract(details, '$.is_deleted'))",
        (str(list(message_ids)),),
    )
    return {row[0] for row in rows}


def remove(db: Db, message_ids: Collection[int]) -> None:
    """Takes messages out of the context for good."""
    for table in "placements", "notes":
        query = f"DELETE FROM {table} WHERE message_id {codec.AMONG}"
        db.execute(query, (str(list(message_ids)),))
    unread.remove(db, message_ids)


def add_round(
    db: Db, turn: Turn, number: int, reply: ModelReply, author: Author, model: str
) -> int:
    """Stores a round, adds its reply to the turn's block, and returns the reply's slot."""
    slot = messages.next_slot(db)
    _add_to_block(db, turn.id, [turns.add_round(db, turn, number, reply, author, model, slot)])
    return slot


def _add_to_block(db: Db, turn_id: int, message_ids: Iterable[int]) -> None:
    query = "SELECT max(position) FROM placements WHERE label = ?"
    last = db.execute(query, (-turn_id,)).fetchone()[0] or _start_of_block(turn_id)
    _insert(db, [(at, 0, -turn_id, each) for at, each in enumerate(message_ids, last + 1)])


def brief(db: Db, turn: Turn, text: str) -> int:
    """Tells a turn where it is, unless that is what its view last said. Returns the notice's id."""
    notes = _notes(db, turn.id)
    if _text_of_note(db, notes, _BRIEFING) != text:
        notes[_BRIEFING] = messages.add_notice(db, text, turn.id)
        _save_notes(db, turn.id, notes)
    turns.set_briefing(db, turn.id, notes[_BRIEFING])
    return notes[_BRIEFING]


def update_notes(db: Db, turn_id: int, texts: Mapping[str, str]) -> None:
    """Adds each note whose text has changed to a turn's block. Empty text withdraws a note."""
    notes = _notes(db, turn_id)
    for name, text in texts.items():
        if text != _text_of_note(db, notes, name):
            about = {"source": name}
            notes[name] = messages.append(db, "note", [Text(text)], details=about, turn_id=turn_id)
            _add_to_block(db, turn_id, [notes[name]])
            _save_notes(db, turn_id, notes)


def withdraw_notes_except(db: Db, turn_id: int, names: Collection[str]) -> None:
    if others := _notes(db, turn_id).keys() - {_BRIEFING, *names}:
        update_notes(db, turn_id, dict.fromkeys(sorted(others), ""))


def save_fold(db: Db, view: View, fold: Fold) -> None:
    if fold != view.fold:
        query = "UPDATE views SET cut = ?, kept = ?, summaries = ? WHERE label = ?"
        db.execute(query, (*_columns(fold), view.own_label))


def forget_folds(db: Db) -> None:
    """Makes every view start again from all that it may read."""
    db.execute("DELETE FROM views WHERE label >= 0")
    db.execute("UPDATE views SET cut = 0, kept = '[]', summaries = '[]'")
    db.execute("DELETE FROM notes")


# Reading a view.


def find(db: Db, view: View, message_id: int) -> Placement | None:
    """Returns where a whole message is in a view, if it is there."""
    query = f"SELECT {_COLUMNS} FROM placements WHERE message_id = ? AND post_id = 0"
    for position, _, label, _ in db.execute(query, (message_id,)):
        is_readable = view.labels is None or label in view.labels
        if label == view.own_label or (position <= view.base and is_readable):
            return Placement(position, label, message_id)
    return None


def notes_in_force(db: Db, view: View) -> list[int]:
    """Returns the id of the latest message of each note, unless that withdrew the note."""
    return [each for name, each in view.notes.items() if _text_of_note(db, view.notes, name)]


def is_placed(db: Db, message_id: int) -> bool:
    query = "SELECT 1 FROM placements WHERE message_id = ? AND label >= 0"
    return bool(db.execute(query, (message_id,)).fetchone())


def labels_in(db: Db, view: View) -> list[int]:
    """Returns the labels of which a view could have messages or summaries."""
    if view.labels is not None:
        return [*view.labels, view.own_label]
    summarised = labels.distinct(db, "summaries", "merged_into IS NULL")
    return list({*labels.distinct(db, "placements"), *summarised, view.own_label})


def after(db: Db, view: View, position: int, *, with_own: bool = True) -> Iterator[Placement]:
    """Yields what a view has after a recent position, newest first."""
    if with_own:
        yield from of_label(db, view.own_label, position, newest_first=True)
    yield from _placements(
        db.execute(
            f"SELECT {_COLUMNS} FROM placements WHERE position > ? AND position <= ? "
            f"AND {labels.is_among('+label', view.labels)} ORDER BY position DESC",
            (position, view.base),
        )
    )


def after_each(db: Db, view: View, positions: Mapping[int, int]) -> Iterator[Placement]:
    """Yields what a view has after a position that is given for each label, newest first."""
    by_label = (
        _rows(db, label, start, None if label == view.own_label else view.base, "DESC")
        for label, start in positions.items()
    )
    return _placements(heapq.merge(*by_label, key=itemgetter(0), reverse=True))


def of_label(
    db: Db, label: int, start: int, end: int | None = None, *, newest_first: bool = False
) -> Iterator[Placement]:
    """Yields what one label has after `start` and up to `end`. Rows are read as they are used."""
    return _placements(_rows(db, label, start, end, "DESC" if newest_first else "ASC"))


def _rows(db: Db, label: int, start: int, end: int | None, order: str) -> Iterable[tuple[int, ...]]:
    return db.execute(
        f"SELECT {_COLUMNS} FROM placements INDEXED BY placements_by_label "
        f"WHERE label = ? AND position > ? AND position <= ? ORDER BY position {order}",
        (label, start, (1 << 63) - 1 if end is None else end),
    )


def _placements(rows: Iterable[tuple[int, ...]]) -> Iterator[Placement]:
    """Makes one placement of the rows at each position. A whole reply includes its posted words."""
    last = None
    for position, post_id, label, message_id in rows:
        new = Placement(position, label, message_id, (post_id,) if post_id else ())
        if last and last.position != position:
            yield last
        elif last and post_id:
            post_ids = last.post_ids and tuple(sorted((*last.post_ids, post_id)))
            new = last._replace(post_ids=post_ids)
        last = new
    if last:
        yield last


# Messages that the model's API refuses.


def refusals(db: Db) -> tuple[dict[int, int], frozenset[int]]:
    """Returns how many requests in a row the API refused in each view, and the withheld ids."""
    counts, withheld = db.execute("SELECT refusals, withheld FROM context").fetchone()
    by_label = {int(label): count for label, count in json.loads(counts).items()}
    return by_label, frozenset(json.loads(withheld))


def save_refusals(db: Db, counts: Mapping[int, int], withheld: Collection[int]) -> None:
    query = "UPDATE context SET refusals = ?, withheld = ?"
    db.execute(query, (json.dumps(counts), str(sorted(withheld))))


def _start_of_block(turn_id: int) -> int:
    return PROVISIONAL + (turn_id << 28)


def _last_position(db: Db) -> int:
    return int(db.execute("SELECT last_position FROM context").fetchone()[0])


def _append(db: Db, labelled: list[tuple[int, int]]) -> None:
    """Adds unread messages, each given as its label and its id, to the end of the list."""
    if labelled:
        last = _last_position(db)
        _insert(db, [(at, 0, *each) for at, each in enumerate(labelled, last + 1)])
        db.execute("UPDATE context SET last_position = ?", (last + len(labelled),))
        unread.remove(db, [message_id for _, message_id in labelled])


def _insert(db: Db, rows: list[tuple[int, int, int, int]]) -> None:
    if rows:
        db.executemany(f"INSERT INTO placements ({_COLUMNS}) VALUES (?, ?, ?, ?)", rows)


def _fold(db: Db, label: int) -> Fold:
    rows = db.execute("SELECT * FROM views WHERE label = ?", (label,))
    return next(map(_fold_in, rows), Fold())


def _fold_in(row: Mapping[str, Any]) -> Fold:
    return Fold(row["cut"], *(frozenset(json.loads(row[key])) for key in ("kept", "summaries")))


def _columns(fold: Fold) -> tuple[int, str, str]:
    return fold.cut, str(sorted(fold.kept)), str(sorted(fold.summaries))


def _notes(db: Db, turn_id: int) -> dict[str, int]:
    row = db.execute("SELECT notes FROM views WHERE label = ?", (-turn_id,)).fetchone()
    return dict(json.loads(row[0]))


def _save_notes(db: Db, turn_id: int, notes: Mapping[str, int]) -> None:
    db.execute("UPDATE views SET notes = ? WHERE label = ?", (codec.dump(notes), -turn_id))


def _text_of_note(db: Db, notes: Mapping[str, int], name: str) -> str:
    return text_of(messages.get(db, notes[name]).content) if notes.get(name) else ""
