"""Which messages are in the model's context, the notes that stay in it, and its summaries."""

import json
from collections.abc import Collection, Iterable, Mapping

from attrs import astuple, frozen

from host_core.store import codec, messages
from host_core.store.database import Db
from host_core.values.content import Text, text_of
from host_core.values.model import Usage
from host_core.values.places import Place


@frozen
class Cut:
    """Where the context starts. Positions up to this one are left out, except the ids in `kept`."""

    position: int
    kept: frozenset[int]


def cut(db: Db) -> Cut:
    position, kept = db.execute("SELECT cut, kept FROM context").fetchone()
    return Cut(position, frozenset(json.loads(kept)))


def save_cut(db: Db, new: Cut) -> None:
    if new != cut(db):
        db.execute("UPDATE context SET cut = ?, kept = ?", (new.position, str(sorted(new.kept))))


def refusals(db: Db) -> tuple[int, frozenset[int]]:
    """Returns how many requests in a row the API refused, and the ids of the withheld messages."""
    count, withheld = db.execute("SELECT refusals, withheld FROM context").fetchone()
    return count, frozenset(json.loads(withheld))


def save_refusals(db: Db, count: int, withheld: Collection[int]) -> None:
    db.execute("UPDATE context SET refusals = ?, withheld = ?", (count, str(sorted(withheld))))


def skip_backlog(db: Db, most: int) -> int:
    """Leaves all but the newest `most` unseen messages out of the context for good.

    It returns how many it skipped.
    """
    unseen = "FROM messages INDEXED BY unseen_messages WHERE position IS NULL AND kind = 'heard' "
    unseen += "AND id > (SELECT passed FROM context)"
    last = db.execute(f"SELECT id {unseen} ORDER BY id DESC LIMIT 1 OFFSET ?", (most,)).fetchone()
    if last is None:
        return 0
    count: int = db.execute(f"SELECT count(*) {unseen} AND id <= ?", (last[0],)).fetchone()[0]
    db.execute("UPDATE context SET passed = ?", (last[0],))
    return count


def add_new_messages(db: Db, server_id: str, place: Place | None, wakers: Collection[int]) -> None:
    """Gives positions to new messages: first from other places, then from this one, then notices.

    A message that is waiting for its own turn gets none, and nor does anything after it in its
    place, so the model cannot answer it in the wrong place. The `wakers` of this turn get positions
    even if `skip_backlog` skipped them.
    """
    db.execute(
        """
        UPDATE messages SET position = ? + visible.rank - 1
        FROM (
            SELECT id, row_number() OVER (
                ORDER BY kind = 'notice',
                    (server_id, channel_id, thread_id, audience) IS (?, ?, ?, ?), id
            ) AS rank
            FROM (
                SELECT id FROM messages INDEXED BY unseen_messages
                WHERE position IS NULL AND kind = 'heard' AND id > (SELECT passed FROM context)
                UNION SELECT id FROM messages INDEXED BY unseen_messages
                WHERE position IS NULL AND kind = 'notice'
                UNION SELECT value FROM json_each(?)
            ) CROSS JOIN messages AS m NOT INDEXED USING (id)
            WHERE position IS NULL
                AND id NOT IN (SELECT message_id FROM waiting WHERE kind = 'message')
                AND NOT EXISTS (
                    SELECT 1 FROM waiting AS w
                    WHERE w.kind = 'message' AND w.message_id < m.id
                        AND w.server_id = m.server_id AND w.channel_id = m.channel_id
                        AND w.thread_id IS m.thread_id AND w.audience IS m.audience
                )
        ) AS visible
        WHERE messages.id = visible.id
        """,
        (messages.next_position(db), *codec.place_columns(server_id, place), str(list(wakers))),
    )


def notes(db: Db) -> dict[str, int]:
    """Returns the id of the latest message of each note that is in force, by the note's name."""
    return dict(db.execute("SELECT name, message_id FROM notes").fetchall())


def update_notes(db: Db, texts: Mapping[str, str]) -> None:
    """Adds each note whose text has changed to the end of the context. Empty text withdraws it."""
    current = notes(db)
    for name, text in texts.items():
        if text != (text_of(messages.get(db, current[name]).content) if name in current else ""):
            position, details = messages.next_position(db), {"source": name}
            new_id = messages.append(db, "note", [Text(text)], position=position, details=details)
            db.execute("DELETE FROM notes WHERE name = ?", (name,))
            if text:
                db.execute("INSERT INTO notes VALUES (?, ?)", (name, new_id))


@frozen(kw_only=True)
class Summary:
    """A summary of the context from the end of the previous summary up to `last_position`.

    A summary of messages has level 1, and a summary of summaries has a higher level. `text` is
    empty if the model wrote none.
    """

    id: int = 0
    level: int
    last_position: int
    since: str
    until: str
    text: str = ""


def add_summary(db: Db, summary: Summary, usage: Usage, replaces: Iterable[Summary] = ()) -> None:
    new_id = messages.append(db, "summary", [Text(summary.text)])
    facts = summary.level, summary.last_position, summary.since, summary.until
    query = "INSERT INTO summaries VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, NULL)"
    db.execute(query, (new_id, *facts, *astuple(usage)))
    query = "UPDATE summaries SET merged_into = ? WHERE message_id = ?"
    db.executemany(query, [(new_id, each.id) for each in replaces])


def get_summary(db: Db, message_id: int) -> Summary:
    row = db.execute("SELECT * FROM summaries WHERE message_id = ?", (message_id,)).fetchone()
    return Summary(
        id=message_id,
        level=row["level"],
        last_position=row["last_position"],
        since=row["since"],
        until=row["until"],
        text=text_of(messages.get(db, message_id).content),
    )


def current_summaries(db: Db) -> list[Summary]:
    """Returns the summaries that have not been merged into another, oldest first."""
    query = "SELECT message_id FROM summaries WHERE merged_into IS NULL ORDER BY last_position"
    return [get_summary(db, row[0]) for row in db.execute(query).fetchall()]


def last_summarised(db: Db) -> int:
    """Returns the last position that a summary covers."""
    query = "SELECT max(last_position) FROM summaries WHERE merged_into IS NULL"
    return db.execute(query).fetchone()[0] or 0
