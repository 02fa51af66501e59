"""The index: a SQLite file of passages and their vectors, and a copy of the vectors in memory.

Each history entry is cut into passages, and each distinct passage has one vector. Everything here
can be rebuilt from history, so a file that is damaged or in another format is simply replaced.
"""

import json
import logging
import sqlite3
from collections.abc import Callable, Collection, Iterable, Sequence
from datetime import datetime
from hashlib import blake2b
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple, Self, TypeAlias, TypeVar

import anyio
from anyio import to_thread
from attrs import astuple, frozen

from host_core import HistoryEntry, HistoryScope
from mcpl_host_semantic.notes import may_hold_note

if TYPE_CHECKING:
    from mcpl_host_semantic.vectors import Matrix

log = logging.getLogger("mcpl_host.semantic")

T = TypeVar("T")

Room: TypeAlias = tuple[str, str, str | None]
"""A server, a channel and, for a whisper, the one person who hears it."""

MAX_CHARACTERS = 32_000
# Passages are measured in bytes, which predict tokens across languages far better than characters.
PASSAGE_BYTES = 600
OVERLAP_BYTES = 100
# A long job handles this many entries at a time, so that the host can stop between its steps.
STEP = 2000
MESSAGE_LEVEL = -1
"""The `level` that is stored for anything but a summary."""

APPLICATION_ID = 0x4D53454D
FORMAT = 1

_PRIVATE = 0o600

_SCHEMA = f"""
BEGIN;
CREATE TABLE progress (
    cursor INTEGER, rendering TEXT, walk INTEGER, walk_cursor INTEGER,
    landmark TEXT, landmark_cursor INTEGER, source TEXT, signature BLOB
);
-- Ids are never reused, so the copy in memory catches up by reading those above its last.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB UNIQUE, message TEXT, walk INTEGER,
    time INTEGER, level INTEGER, server TEXT, channel TEXT, private INTEGER, shown TEXT
);
CREATE INDEX entries_of_message ON entries (message);
CREATE INDEX private_entries ON entries (id) WHERE private;
CREATE TABLE passages (
    entry INTEGER REFERENCES entries ON DELETE CASCADE, part INTEGER, digest BLOB, text TEXT,
    PRIMARY KEY (entry, part)
);
CREATE INDEX passages_by_digest ON passages (digest);
-- There is one vector for each distinct passage. It is null if the model rejected the passage.
CREATE TABLE vectors (digest BLOB PRIMARY KEY, vector BLOB);
CREATE INDEX rejected_vectors ON vectors (digest) WHERE vector IS NULL;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


@frozen(kw_only=True)
class Progress:
    """How far the indexer has read. The fields are the columns of the table `progress`.

    `cursor` is where to read new messages from, and `rendering` is the `History.rendering` that
    they were read with. When that changes, a walk begins: a second pass that reads the older
    messages again. `walk` numbers the passes, and `walk_cursor` is where the current one has got
    to, or None if there is none.

    `landmark` is the id and time of an entry on the page after `landmark_cursor`. If that entry is
    no longer there, history has been replaced. `source` and `signature` identify the model.
    """

    cursor: int = 0
    rendering: str = ""
    walk: int = 0
    walk_cursor: int | None = None
    landmark: str | None = None
    landmark_cursor: int = 0
    source: str = ""
    signature: bytes | None = None


@frozen(kw_only=True)
class Record:
    """A history entry in the form in which the index stores it.

    `digest` changes whenever anything else in it does. `shown` is the JSON of the fields that a hit
    shows, and `private` is true if the text may include one of the agent's notes.
    """

    digest: bytes
    message: str
    time: int
    level: int
    server: str | None
    channel: str | None
    private: bool
    shown: str
    passages: tuple[str, ...]

    @classmethod
    def of(cls, entry: HistoryEntry, *, with_notes: bool) -> Self:
        level = (entry.level or 0) if entry.kind == "summary" else MESSAGE_LEVEL
        kind = {"kind": "message"} if level < 0 else {"kind": "summary", "level": level}
        shown = json.dumps({**entry.heading(), **kind, "chars": len(entry.text)})
        return cls(
            digest=_digest(shown + entry.text),
            message=entry.id,
            time=milliseconds(entry.time),
            level=level,
            server=entry.server_id,
            channel=entry.place.channel_id if entry.place else None,
            private=with_notes and entry.kind == "said" and may_hold_note(entry.text),
            shown=shown,
            passages=tuple(_split_passages(entry.text)),
        )


@frozen(kw_only=True)
class Selection:
    """The filters of a search.

    `summaries` is true for only summaries, false for only messages, and None for both.

    The last three narrow a search that is repeated. It leaves out the `skipped` entries, what was
    heard in `hidden_rooms`, and any message, but no summary, that is not among `only_messages`.
    """

    limit: int
    since: datetime | None = None
    until: datetime | None = None
    server_id: str | None = None
    channel_id: str | None = None
    summaries: bool | None = None
    level: int | None = None
    min_score: float | None = None
    skipped: Collection[int] = ()
    hidden_rooms: Collection[Room] = ()
    only_messages: Collection[str] | None = None

    @classmethod
    def within(cls, scope: HistoryScope, **more: Any) -> Self:
        where = {"server_id": scope.server_id, "channel_id": scope.channel_id}
        return cls(since=scope.since, until=scope.until, **where | more)


@frozen
class Hit:
    """An entry that a search found. `snippet` is its passage that matched best.

    `digest` is that of its `Record`. `entry` is its id in the index, or 0 if it is not from there.
    """

    shown: dict[str, object]
    score: float
    snippet: str
    digest: bytes
    entry: int = 0

    @property
    def message(self) -> str:
        return str(self.shown["id"])


@frozen
class Counts:
    """How many entries are indexed, and how many passages the model rejected."""

    entries: int
    rejected_passages: int


class PassageRow(NamedTuple):
    """A passage's vector, with the fields that a search filters by.

    `is_heard` is true only for what a person said, which is the only entry with an author's id.
    """

    entry: int
    part: int
    time: int
    level: int
    server: str | None
    channel: str | None
    audience: str | None
    is_heard: bool
    vector: bytes


class Damaged(Exception):
    """The file cannot be read. The next `open` replaces it."""


class Index:
    """Keeps the file and the vectors in memory in step.

    All its work runs in a thread, one job at a time. Any task may search, but only one task may
    call the methods that change the index.
    """

    def __init__(self, path: Callable[[], Path]) -> None:
        """`path` is not called until `open`, because calling it creates the plugin's folder."""
        self.progress = Progress()
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._damaged = False
        self._matrix: Matrix | None = None
        self._loaded_through = 0
        self._one_at_a_time = anyio.CapacityLimiter(1)

    @property
    def is_open(self) -> bool:
        return self._db is not None and not self._damaged

    async def open(self, *, afresh: bool = False) -> None:
        """Opens the file. It is replaced by an empty one if it is damaged, or if `afresh`."""

        def reopen() -> None:
            self._close()
            self._db = _open_file(self._path(), afresh=afresh or self._damaged)
            self._damaged = False

        await to_thread.run_sync(reopen, limiter=self._one_at_a_time)
        self.progress = await self._run(_load_progress)

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            await to_thread.run_sync(self._close, limiter=self._one_at_a_time)

    async def prepare(
        self, entries: Sequence[HistoryEntry], *, with_notes: bool
    ) -> tuple[list[Record], list[str]]:
        """Returns the records for `put`, and the passages that need `add_vectors` first."""

        def prepare(db: sqlite3.Connection) -> tuple[list[Record], list[str]]:
            records = [Record.of(entry, with_notes=with_notes) for entry in entries]
            return records, _texts_without_vectors(db, records)

        return await self._run(prepare)

    async def add_vectors(self, texts: Sequence[str], vectors: Sequence[bytes | None]) -> None:
        await self._run(lambda db: _add_vectors(db, texts, vectors))

    async def put(self, progress: Progress, records: Sequence[Record] = ()) -> None:
        """Stores the records and the progress in one transaction."""

        def put(db: sqlite3.Connection) -> None:
            replaced = _put_records(db, records, progress.walk)
            _save_progress(db, progress)
            self._forget(replaced)

        await self._run(put)
        self.progress = progress

    async def holds_notes(self) -> bool:
        return bool(await self._run(_private_entries))

    async def drop_notes(self) -> None:
        await self._drop(await self._run(_private_entries))

    async def drop_missed_by_walk(self) -> None:
        """Deletes the entries that the finished walk did not see, which history no longer gives."""
        await self._drop(await self._run(lambda db: _entries_missed_by(db, self.progress.walk)))

    async def search(self, query: bytes, selection: Selection) -> list[Hit]:
        while (hits := await self._run(lambda db: self._search(db, query, selection))) is None:
            pass
        return hits

    async def rooms(self) -> list[Room]:
        """Returns the rooms in which something was heard, as of the latest search."""
        return await self._run(lambda db: self._matrix.rooms() if self._matrix else [])

    async def lacking(self, messages: Sequence[str]) -> list[str]:
        """Returns those of these messages that have no entry."""
        return await self._run(lambda db: [m for m in messages if not _entries_of(db, [m])])

    async def counts(self) -> Counts:
        return await self._run(_count)

    def _search(
        self, db: sqlite3.Connection, query: bytes, selection: Selection
    ) -> list[Hit] | None:
        """Loads the next step of vectors, and then searches, or returns None if more remain.

        Vectors are loaded only here, so a host that never searches keeps none in memory.
        """
        from mcpl_host_semantic.vectors import Matrix

        self._matrix = self._matrix or Matrix()
        rows, last = _rows_after(db, self._loaded_through, STEP)
        self._matrix.extend(rows)
        self._loaded_through = last or self._loaded_through
        if _has_entries_after(db, self._loaded_through):
            return None
        among = None
        if selection.only_messages is not None:
            among = _entries_of(db, selection.only_messages)
        return [_load_hit(db, *found) for found in self._matrix.best(query, selection, among)]

    async def _drop(self, entries: Sequence[int]) -> None:
        def drop(db: sqlite3.Connection) -> None:
            _delete_entries(db, step)
            self._forget(step)

        for start in range(0, len(entries), STEP):
            step = entries[start : start + STEP]
            await self._run(drop)

    def _forget(self, entries: Sequence[int]) -> None:
        if self._matrix:
            self._matrix.remove(entries)

    def _close(self) -> None:
        if self._db:
            self._db.close()
        self._db, self._matrix, self._loaded_through = None, None, 0

    async def _run(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Runs `work` as one transaction in a thread. Raises `Damaged` if the file is corrupt."""

        def transaction() -> T:
            if self._db is None:
                raise Damaged("the index is not open")
            try:
                with self._db:
                    return work(self._db)
            except (sqlite3.Error, ValueError) as error:
                if isinstance(error, sqlite3.Error) and not _is_damage(error):
                    raise
                self._damaged = True
                raise Damaged(f"the index is damaged ({error}), and will be rebuilt") from error

        return await to_thread.run_sync(transaction, limiter=self._one_at_a_time)


# Preparing entries


def _split_passages(text: str) -> list[str]:
    """Cuts a text into passages that are short enough for a small model to read whole.

    They overlap, so that a phrase that crosses a cut is whole in one of them.
    """
    data = text[:MAX_CHARACTERS].strip().encode(errors="replace")
    pieces, start = [], 0
    while len(data) - start > PASSAGE_BYTES:
        end = _space_before(data, start + PASSAGE_BYTES)
        pieces.append(data[start:end])
        start = _space_before(data, end - OVERLAP_BYTES)
    pieces.append(data[start:])
    # A character that a cut splits can be dropped, since the neighbouring passage has it whole.
    passages = (piece.decode(errors="ignore").strip() for piece in pieces)
    return [passage for passage in passages if passage]


def snippet_of(passage: str, part: int, last_part: int) -> str:
    """Marks each end of a passage at which its text goes on."""
    return f"{'…' * (part > 0)}{passage}{'…' * (part < last_part)}"


def _space_before(data: bytes, position: int) -> int:
    """Returns the index of a space shortly before `position`.

    If there is none, as in a language that is written without spaces, it returns `position`.
    """
    found = data.rfind(b" ", position - 40, position)
    return position if found < 0 else found


def _digest(text: str) -> bytes:
    return blake2b(text.encode(errors="replace"), digest_size=16).digest()


def milliseconds(time: datetime) -> int:
    return round(time.timestamp() * 1_000_000) // 1000


# Opening the file


def _open_file(path: Path, *, afresh: bool) -> sqlite3.Connection:
    _make_private(path)
    if afresh or not _has_current_format(path):
        if path.exists():
            log.info("semantic search: %s is being rebuilt", path)
        for file in _files_of(path):
            file.unlink(missing_ok=True)
    is_new = not path.exists()
    path.touch(_PRIVATE)
    _make_private(path)  # The umask may have taken away the owner's own permissions.
    db = sqlite3.connect(path, check_same_thread=False)
    try:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;" + (_SCHEMA if is_new else "")
        )
    except sqlite3.Error:
        db.close()
        raise
    return db


def _files_of(path: Path) -> list[Path]:
    return [Path(f"{path}{suffix}") for suffix in ("-wal", "-shm", "")]


def _make_private(path: Path) -> None:
    """Restricts the index's existing files to their owner.

    SQLite gives any `-wal` or `-shm` file that it creates later the mode of the main file.
    """
    for file in _files_of(path):
        try:
            file.chmod(_PRIVATE)
        except FileNotFoundError:
            pass
        except OSError as error:
            log.warning("semantic search: cannot make %s private: %s", file, error)


def _has_current_format(path: Path) -> bool:
    if not path.exists():
        return False
    db = sqlite3.connect(path)
    try:
        marks = db.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
        return bool(marks == (APPLICATION_ID, FORMAT))
    except sqlite3.Error as error:
        if _is_damage(error):
            return False
        raise
    finally:
        db.close()


def _is_damage(error: sqlite3.Error) -> bool:
    """Returns whether a new file would cure the error. It would not cure a full disk or a lock."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


# Queries. Each runs inside the transaction that `Index._run` holds.


def _load_progress(db: sqlite3.Connection) -> Progress:
    found = db.execute("SELECT * FROM progress")
    names = [column[0] for column in found.description]
    return Progress(**dict(zip(names, found.fetchone() or (), strict=False)))


def _save_progress(db: sqlite3.Connection, progress: Progress) -> None:
    db.execute("DELETE FROM progress")
    db.execute("INSERT INTO progress VALUES (?, ?, ?, ?, ?, ?, ?, ?)", astuple(progress))


def _texts_without_vectors(db: sqlite3.Connection, records: Iterable[Record]) -> list[str]:
    texts = dict.fromkeys(text for record in records for text in record.passages)
    known = "SELECT 1 FROM vectors WHERE digest = ?"
    return [text for text in texts if not db.execute(known, (_digest(text),)).fetchone()]


def _add_vectors(
    db: sqlite3.Connection, texts: Sequence[str], vectors: Sequence[bytes | None]
) -> None:
    rows = zip(map(_digest, texts), vectors, strict=True)
    db.executemany("INSERT OR REPLACE INTO vectors VALUES (?, ?)", rows)


def _put_records(db: sqlite3.Connection, records: Sequence[Record], walk: int) -> list[int]:
    """Makes these the only entries of their messages. Returns the ids of those they replace."""
    current = {record.digest for record in records}
    of_message = "SELECT id, digest FROM entries WHERE message = ?"
    replaced = [
        entry
        for message in {record.message for record in records}
        for entry, digest in db.execute(of_message, (message,))
        if digest not in current
    ]
    for record in records:
        seen = db.execute("UPDATE entries SET walk = ? WHERE digest = ?", (walk, record.digest))
        if not seen.rowcount:
            _insert(db, record, walk)
    _delete_entries(db, replaced)
    return replaced


def _delete_entries(db: sqlite3.Connection, entries: Iterable[int]) -> None:
    """Deletes entries, and any of their vectors that no other entry shares."""
    unused = (
        "DELETE FROM vectors WHERE digest = ?"
        " AND NOT EXISTS (SELECT 1 FROM passages WHERE digest = vectors.digest)"
    )
    for entry in entries:
        digests = db.execute("SELECT digest FROM passages WHERE entry = ?", (entry,)).fetchall()
        db.execute("DELETE FROM entries WHERE id = ?", (entry,))
        db.executemany(unused, digests)


def _private_entries(db: sqlite3.Connection) -> list[int]:
    return [entry for (entry,) in db.execute("SELECT id FROM entries WHERE private")]


def _entries_of(db: sqlite3.Connection, messages: Collection[str]) -> list[int]:
    query = "SELECT id FROM entries WHERE message IN (SELECT value FROM json_each(?))"
    return [entry for (entry,) in db.execute(query, (json.dumps(list(messages)),))]


def _entries_missed_by(db: sqlite3.Connection, walk: int) -> list[int]:
    return [entry for (entry,) in db.execute("SELECT id FROM entries WHERE walk != ?", (walk,))]


def _rows_after(
    db: sqlite3.Connection, entry: int, limit: int
) -> tuple[list[PassageRow], int | None]:
    """Returns the passages of the next `limit` entries, and the last of those entries' ids."""
    (last,) = db.execute(
        "SELECT max(id) FROM (SELECT id FROM entries WHERE id > ? ORDER BY id LIMIT ?)",
        (entry, limit),
    ).fetchone()
    found = db.execute(
        "SELECT id, part, time, level, server, channel, json_extract(shown, '$.privateWith'),"
        " json_type(shown, '$.authorId') IS NOT NULL, vector FROM entries"
        " JOIN passages ON entry = id JOIN vectors ON vectors.digest = passages.digest"
        " WHERE id > ? AND id <= ? AND vector IS NOT NULL",
        (entry, last),
    )
    return list(map(PassageRow._make, found)), last


def _has_entries_after(db: sqlite3.Connection, entry: int) -> bool:
    return bool(db.execute("SELECT 1 FROM entries WHERE id > ? LIMIT 1", (entry,)).fetchone())


def _load_hit(db: sqlite3.Connection, entry: int, part: int, score: float) -> Hit:
    shown, digest, text, last = db.execute(
        "SELECT shown, entries.digest, text, (SELECT max(part) FROM passages WHERE entry = :entry)"
        " FROM entries JOIN passages ON entry = id WHERE id = :entry AND part = :part",
        {"entry": entry, "part": part},
    ).fetchone()
    return Hit(json.loads(shown), score, snippet_of(text, part, last), digest, entry)


def _count(db: sqlite3.Connection) -> Counts:
    (entries,) = db.execute("SELECT count(*) FROM entries").fetchone()
    (rejected,) = db.execute("SELECT count(*) FROM vectors WHERE vector IS NULL").fetchone()
    return Counts(entries, rejected)


def _insert(db: sqlite3.Connection, record: Record, walk: int) -> None:
    where = record.time, record.level, record.server, record.channel
    entry = db.execute(
        "INSERT INTO entries VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?)",
        (record.digest, record.message, walk, *where, record.private, record.shown),
    ).lastrowid
    db.executemany(
        "INSERT INTO passages VALUES (?, ?, ?, ?)",
        ((entry, part, _digest(text), text) for part, text in enumerate(record.passages)),
    )
