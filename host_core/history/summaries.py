"""What stands in the context for the stretches that were cut from it."""

from collections.abc import Iterable

from attrs import astuple, frozen

from host_core.history import messages
from host_core.history.store import Db
from host_core.values.content import Text, text_of
from host_core.values.model import Usage


@frozen(kw_only=True)
class Summary:
    """It covers all from the summary before it to `last_position`. `text` is "" if none came."""

    id: int = 0
    level: int
    last_position: int
    since: str
    until: str
    text: str = ""


def add(db: Db, summary: Summary, usage: Usage, replaces: Iterable[Summary] = ()) -> None:
    new_id = messages.append(db, "summary", [Text(summary.text)])
    facts = summary.level, summary.last_position, summary.since, summary.until
    query = "INSERT INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)"
    db.execute(query, (new_id, *facts, *astuple(usage)))
    query = "UPDATE summaries SET merged_into = ? WHERE message_id = ?"
    db.executemany(query, [(new_id, each.id) for each in replaces])


def get(db: Db, message_id: int) -> Summary:
    row = db.execute("SELECT * FROM summaries WHERE message_id = ?", (message_id,)).fetchone()
    return Summary(
        id=message_id,
        level=row["level"],
        last_position=row["last_position"],
        since=row["since"],
        until=row["until"],
        text=text_of(messages.get(db, message_id).content),
    )


def current(db: Db) -> list[Summary]:
    """Those that have not been merged into another, oldest first."""
    query = "SELECT message_id FROM summaries WHERE merged_into IS NULL ORDER BY last_position"
    return [get(db, row[0]) for row in db.execute(query).fetchall()]


def reach(db: Db) -> int:
    """The last position that a summary covers."""
    query = "SELECT max(last_position) FROM summaries WHERE merged_into IS NULL"
    return db.execute(query).fetchone()[0] or 0
