"""The table of summaries.

Each label has a chain of summaries, which cover its messages up to some position in the context.
Every view that reads the label shares that chain. A turn that is too long for the context also has
a chain of its own, under minus its id, until it ends.
"""

from collections.abc import Collection, Iterable
from operator import attrgetter

from attrs import astuple, frozen

from host_core.store import codec, labels, messages, turns
from host_core.store.database import Db
from host_core.values.content import Text, text_of
from host_core.values.model import Usage


@frozen(kw_only=True)
class Summary:
    """A summary of a label's messages, from the end of the previous summary to `last_position`.

    A summary of messages has level 1, and a summary of summaries has a higher level. `text` is
    empty if the model wrote none. One whose `last_position` is 0 stands for no messages, because
    the circles have changed since it was written, and is shown beside them.
    """

    id: int = 0
    label: int
    level: int
    last_position: int
    since: str
    until: str
    text: str = ""


@frozen
class Link:
    """Where one summary stands in its label's chain."""

    id: int
    label: int
    last_position: int


def add(db: Db, summary: Summary, usage: Usage, replaces: Iterable[Summary] = ()) -> None:
    """Stores a summary. Like a turn, it records what could be read when it was written."""
    turn = turns.get(db, -summary.label) if summary.label < 0 else None
    reads = turn.reads if turn else labels.reads_needed_for(db, summary.label)
    new_id = messages.append(db, "summary", [Text(summary.text)], turn_id=turn.id if turn else None)
    facts = summary.level, summary.last_position, summary.since, summary.until
    origin = summary.label, codec.dump_reads(reads), turns.last_id(db)
    query = "INSERT INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL, ?, ?, ?, ?, 0)"
    db.execute(
        query, (new_id, *facts, *astuple(usage), *origin, turn.label if turn else summary.label)
    )
    query = "UPDATE summaries SET merged_into = ? WHERE message_id = ?"
    db.executemany(query, [(new_id, each.id) for each in replaces])


def get(db: Db, message_id: int) -> Summary:
    row = db.execute("SELECT * FROM summaries WHERE message_id = ?", (message_id,)).fetchone()
    return Summary(
        id=message_id,
        label=dict(row).get("label", 0),
        level=row["level"],
        last_position=row["last_position"],
        since=row["since"],
        until=row["until"],
        text=text_of(messages.get(db, message_id).content),
    )


def current(db: Db, of_labels: Collection[int]) -> list[Link]:
    """Returns the summaries of these labels that have not been merged into others, oldest first."""
    return _links(db, f"merged_into IS NULL AND {labels.is_among('label', of_labels)}")


def newest(db: Db, limit: int, offset: int) -> list[Summary]:
    """Returns summaries of any label that have not been merged into others, the newest first."""
    query = "SELECT message_id FROM summaries WHERE merged_into IS NULL ORDER BY 1 DESC"
    rows = db.execute(f"{query} LIMIT ? OFFSET ?", (limit, offset)).fetchall()
    return [get(db, row[0]) for row in rows]


def detached(db: Db, of_labels: Collection[int]) -> list[Link]:
    """Returns the summaries of these labels that stand for no messages."""
    return _links(
        db, f"merged_into IS NULL AND {labels.is_among('label', of_labels)} AND last_position = 0"
    )


def with_ids(db: Db, ids: Collection[int]) -> list[Link]:
    return _links(db, f"message_id {codec.AMONG}", str(list(ids))) if ids else []


def last_summarised(db: Db, label: int) -> int:
    """Returns the last position that a label's summaries cover."""
    query = "SELECT max(last_position) FROM summaries WHERE merged_into IS NULL AND label = ?"
    return db.execute(query, (label,)).fetchone()[0] or 0


def hand_over(db: Db, turn_id: int, label: int, shift: int, *, continues_chain: bool) -> None:
    """Gives an ended turn's summaries its label, and moves their positions by `shift`.

    Unless they continue that label's chain, they leave the context, which gets new ones.
    """
    db.execute(
        "UPDATE summaries SET label = ?, last_position = last_position + ?, "
        "merged_into = coalesce(merged_into, ?) WHERE label = ?",
        (label, shift, None if continues_chain else 0, -turn_id),
    )


def make_stale(db: Db, ids: Collection[int]) -> None:
    """Removes the text of some summaries, which keep their places until they are written again."""
    for summary_id in ids:
        messages.set_content(db, summary_id, [Text("")])
        db.execute("UPDATE summaries SET is_stale = 1 WHERE message_id = ?", (summary_id,))


def next_stale(db: Db) -> Summary | None:
    """Returns a summary to write again. Those that it was merged from come before it."""
    query = (
        "SELECT message_id FROM summaries WHERE is_stale ORDER BY level, message_id DESC LIMIT 1"
    )
    return next((get(db, row[0]) for row in db.execute(query).fetchall()), None)


def merged_into(db: Db, summary: Summary) -> list[Summary]:
    return [get(db, each.id) for each in _links(db, "merged_into = ?", summary.id)]


def start_of(db: Db, summary: Summary) -> int:
    """Returns the position after which a summary of messages begins."""
    query = (
        "SELECT max(last_position) FROM summaries "
        "WHERE label = ? AND last_position < ? AND merged_into IS NOT 0"
    )
    return db.execute(query, (summary.label, summary.last_position)).fetchone()[0] or 0


def rewrite(db: Db, summary: Summary) -> None:
    """Gives a stale summary its new text. One that it was merged into must be written again too."""
    messages.set_content(db, summary.id, [Text(summary.text)])
    db.execute("UPDATE summaries SET is_stale = 0 WHERE message_id = ?", (summary.id,))
    if summary.text:
        parent = "SELECT merged_into FROM summaries WHERE message_id = ?"
        db.execute(
            f"UPDATE summaries SET is_stale = 1 WHERE message_id = ({parent})", (summary.id,)
        )
        labels.next_generation(db)


def _links(db: Db, condition: str, *values: object) -> list[Link]:
    query = f"SELECT message_id, label, last_position FROM summaries WHERE {condition}"
    return sorted(
        (Link(*row) for row in db.execute(query, values)), key=attrgetter("last_position", "id")
    )
