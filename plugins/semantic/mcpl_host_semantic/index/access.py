"""Runs the work on the index in a thread, and keeps its file and its vectors in memory in step."""

import sqlite3
from collections.abc import Callable, Collection, Sequence
from contextlib import closing
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import anyio
from anyio import to_thread
from attrs import evolve

from host_core import HistoryEntry
from mcpl_host_semantic.index import files, tables
from mcpl_host_semantic.index.tables import Counts, Progress
from mcpl_host_semantic.records import Record
from mcpl_host_semantic.selection import Hit, Room, Selection

if TYPE_CHECKING:
    from mcpl_host_semantic.vectors import Matrix

T = TypeVar("T")

# A long job handles this many entries at a time, so that the host can stop between its steps.
STEP = 2000


class Damaged(Exception):
    """The file cannot be read. The next `open` replaces it."""


class Index:
    """Keeps the file and the vectors in memory in step.

    All its work runs in a thread, one job at a time. Any task may search or erase, but only one
    task may call the other methods that change the index.
    """

    def __init__(self, path: Callable[[], Path]) -> None:
        """`path` is not called until `open`, because calling it creates the plugin's folder."""
        self.progress = Progress()
        self._path = path
        self._db: sqlite3.Connection | None = None
        self._damaged = False
        self._matrix: Matrix | None = None
        self._loaded_through = 0
        self._erased: set[str] = set()
        self._one_at_a_time = anyio.CapacityLimiter(1)

    @property
    def is_open(self) -> bool:
        return self._db is not None and not self._damaged

    async def open(self, *, afresh: bool = False) -> None:
        """Opens the file. It is replaced by an empty one if it is damaged, or if `afresh`."""

        def reopen() -> None:
            self._close()
            self._db = files.open_file(self._path(), afresh=afresh or self._damaged)
            self._damaged = False

        await to_thread.run_sync(reopen, limiter=self._one_at_a_time)
        await self._run(self._load_progress)

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            await to_thread.run_sync(self._close, limiter=self._one_at_a_time)

    async def begin_batch(self) -> None:
        """Call this before reading history. Whatever is erased after it will not be stored."""
        await self._run(lambda db: self._erased.clear())

    async def prepare(
        self, entries: Sequence[HistoryEntry], *, with_notes: bool
    ) -> tuple[list[Record], list[str]]:
        """Returns the records for `put`, and the passages that need `add_vectors` first."""

        def prepare(db: sqlite3.Connection) -> tuple[list[Record], list[str]]:
            records = [Record.of(entry, with_notes=with_notes) for entry in entries]
            return records, tables.stage(db, self._not_erased(records))

        return await self._run(prepare)

    async def still_needed(self, texts: Sequence[str]) -> Sequence[str]:
        """Returns those of `prepare`'s passages that have not been erased since."""
        if not self._erased:
            return texts
        return await self._run(lambda db: [text for text in texts if tables.is_staged(db, text)])

    async def add_vectors(self, texts: Sequence[str], vectors: Sequence[bytes | None]) -> None:
        await self._run(lambda db: tables.add_vectors(db, texts, vectors))

    async def put(self, progress: Progress, records: Sequence[Record] = ()) -> None:
        """Stores the records and the progress in one transaction."""

        def put(db: sqlite3.Connection) -> None:
            replaced = tables.put_records(db, self._not_erased(records), progress.walk)
            tables.save_progress(db, self._without_erased_landmark(progress))
            self._forget(replaced)

        await self._run(put)
        self.progress = self._without_erased_landmark(progress)

    async def erase(self, gone: Collection[str], changed: Collection[str]) -> None:
        """Removes messages from memory and from the files, whether or not the index is open.

        The `changed` ones are noted, so that the indexer reads them again.
        """
        to_read = set(changed).difference(gone)
        messages = [*gone, *to_read]
        for start in range(0, len(messages), STEP):
            step = messages[start : start + STEP]
            await to_thread.run_sync(self._erase, step, to_read, limiter=self._one_at_a_time)
            if self.progress.landmark_id in step:
                self.progress = evolve(self.progress, landmark=None)

    async def changed(self, limit: int, *, checked: bool) -> list[str]:
        """Returns messages to read again: the new ones, or else those checked longest ago."""
        return await self._run(lambda db: tables.changed(db, limit, checked=checked))

    async def finish_changed(self, messages: Collection[str], blank: Collection[str]) -> None:
        """Notes that these messages have been read. The `blank` ones are to be checked later."""

        def finish(db: sqlite3.Connection) -> None:
            tables.unmark_changed(db, set(messages) - self._erased)
            tables.mark_changed(db, set(blank) - self._erased, checked=True)

        await self._run(finish)

    async def holds_notes(self) -> bool:
        return bool(await self._run(tables.private_entries))

    async def drop_notes(self) -> None:
        await self._drop(await self._run(tables.private_entries))

    async def drop_missed_by_walk(self) -> None:
        """Deletes the entries that the finished walk did not see, which history no longer gives."""
        await self._drop(
            await self._run(lambda db: tables.entries_missed_by(db, self.progress.walk))
        )

    async def load(self) -> None:
        """Brings all the vectors into memory. If it is cancelled, those loaded so far stay."""
        while await self._run(self._load_step):
            pass

    async def load_more(self) -> bool:
        """Loads more vectors, if a search has started loading them. Returns whether any remain."""
        return self._matrix is not None and await self._run(self._load_step)

    async def search(self, query: bytes, selection: Selection) -> list[Hit]:
        while (hits := await self._run(lambda db: self._search(db, query, selection))) is None:
            pass
        return hits

    async def rooms(self) -> list[Room]:
        """Returns the rooms in which something was heard, as of the latest search."""
        return await self._run(lambda db: self._matrix.rooms() if self._matrix else [])

    async def lacking(self, messages: Sequence[str]) -> list[str]:
        """Returns those of these messages that have no entry."""
        return await self._run(lambda db: [m for m in messages if not tables.entries_of(db, [m])])

    async def counts(self) -> Counts:
        return await self._run(tables.count)

    def _search(
        self, db: sqlite3.Connection, query: bytes, selection: Selection
    ) -> list[Hit] | None:
        """Loads the next step of vectors, and then searches, or returns None if more remain."""
        if self._load_step(db) and not selection.allow_partial:
            return None
        assert self._matrix
        among = None
        if selection.only_messages is not None:
            among = tables.entries_of(db, selection.only_messages)
        return [tables.load_hit(db, *found) for found in self._matrix.best(query, selection, among)]

    def _load_step(self, db: sqlite3.Connection) -> bool:
        """Loads the next step of vectors, and returns whether more remain.

        Only a search starts this, so a host that never searches keeps none in memory.
        """
        from mcpl_host_semantic.vectors import Matrix

        self._matrix = self._matrix or Matrix()
        rows, last = tables.rows_after(db, self._loaded_through, STEP)
        self._matrix.extend(rows)
        self._loaded_through = last or self._loaded_through
        return tables.has_entries_after(db, self._loaded_through)

    def _load_progress(self, db: sqlite3.Connection) -> None:
        self.progress = tables.load_progress(db)

    def _erase(self, messages: Sequence[str], to_read: set[str]) -> None:
        """Erases messages from the file, or removes the file if it cannot be read."""
        path = self._path()
        try:
            if self.is_open:
                assert self._db
                self._erased.update(messages)
                self._erase_from(self._db, messages, to_read)
                return
            if not self._damaged and files.has_current_format(path):
                with closing(files.open_file(path, afresh=False)) as db:
                    self._erase_from(db, messages, to_read)
                return
        except sqlite3.Error as error:
            if not files.is_damage(error):
                raise
        self._close()
        files.remove(path)

    def _erase_from(
        self, db: sqlite3.Connection, messages: Sequence[str], to_read: set[str]
    ) -> None:
        with db:
            self._forget(tables.erase(db, messages))
            tables.mark_changed(db, to_read.intersection(messages), checked=False)
            if (progress := tables.load_progress(db)).landmark_id in messages:
                tables.save_progress(db, evolve(progress, landmark=None))
        files.empty_log(db)

    def _not_erased(self, records: Sequence[Record]) -> list[Record]:
        return [record for record in records if record.message not in self._erased]

    def _without_erased_landmark(self, progress: Progress) -> Progress:
        """Clears an erased landmark, which would make the next start read all of history again."""
        return evolve(progress, landmark=None) if progress.landmark_id in self._erased else progress

    async def _drop(self, entries: Sequence[int]) -> None:
        def drop(db: sqlite3.Connection) -> None:
            tables.delete_entries(db, step)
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
                if isinstance(error, sqlite3.Error) and not files.is_damage(error):
                    raise
                self._damaged = True
                raise Damaged(f"the index is damaged ({error}), and will be rebuilt") from error

        return await to_thread.run_sync(transaction, limiter=self._one_at_a_time)
