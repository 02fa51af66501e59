"""Keeps the file and its copy in memory in step, and all work on them off the event loop."""

import sqlite3
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

import anyio
from anyio import to_thread

from host_core import HistoryEntry
from mcpl_host_semantic.index import file, tables
from mcpl_host_semantic.index.values import Counts, Hit, Progress, Record, Selection

if TYPE_CHECKING:
    from mcpl_host_semantic.index.matrix import Matrix

T = TypeVar("T")

# Long jobs are done in steps of this many entries, between which the host can stop.
STEP = 2000


class Damaged(Exception):
    """The file cannot be read. The next `open` replaces it."""


class Index:
    """Any task may search, and one task does everything else."""

    def __init__(self, path: Callable[[], Path]) -> None:
        """`path` is not asked until `open`, since asking makes its folder."""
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
        def reopen() -> None:
            self._close()
            self._db = file.opened(self._path(), afresh=afresh or self._damaged)
            self._damaged = False

        await to_thread.run_sync(reopen, limiter=self._one_at_a_time)
        self.progress = await self._run(tables.progress)

    async def close(self) -> None:
        with anyio.CancelScope(shield=True):
            await to_thread.run_sync(self._close, limiter=self._one_at_a_time)

    async def prepare(
        self, entries: Sequence[HistoryEntry], *, with_notes: bool
    ) -> tuple[list[Record], list[str]]:
        """The entries as `put` takes them, and the texts that need a vector before that."""

        def prepare(db: sqlite3.Connection) -> tuple[list[Record], list[str]]:
            records = [Record.of(entry, with_notes=with_notes) for entry in entries]
            return records, tables.without_vectors(db, records)

        return await self._run(prepare)

    async def add_vectors(self, texts: Sequence[str], vectors: Sequence[bytes | None]) -> None:
        await self._run(lambda db: tables.add_vectors(db, texts, vectors))

    async def put(self, progress: Progress, records: Sequence[Record] = ()) -> None:
        def put(db: sqlite3.Connection) -> None:
            ousted = tables.put(db, records, progress.walk)
            tables.save_progress(db, progress)
            self._forget(ousted)

        await self._run(put)
        self.progress = progress

    async def holds_notes(self) -> bool:
        return bool(await self._run(tables.private_entries))

    async def drop_notes(self) -> None:
        await self._drop(await self._run(tables.private_entries))

    async def drop_missed_by_walk(self) -> None:
        await self._drop(
            await self._run(lambda db: tables.entries_missed_by(db, self.progress.walk))
        )

    async def search(self, query: bytes, selection: Selection) -> list[Hit]:
        while (hits := await self._run(lambda db: self._search(db, query, selection))) is None:
            pass
        return hits

    async def counts(self) -> Counts:
        return await self._run(tables.counts)

    def _search(
        self, db: sqlite3.Connection, query: bytes, selection: Selection
    ) -> list[Hit] | None:
        """None if it loaded vectors instead. A host that never searches keeps none in memory."""
        from mcpl_host_semantic.index.matrix import Matrix

        self._matrix = self._matrix or Matrix()
        rows, last = tables.rows_after(db, self._loaded_through, STEP)
        self._matrix.extend(rows)
        self._loaded_through = last or self._loaded_through
        if tables.has_entries_after(db, self._loaded_through):
            return None
        return [tables.hit(db, *found) for found in self._matrix.best(query, selection)]

    async def _drop(self, entries: Sequence[int]) -> None:
        def drop(db: sqlite3.Connection) -> None:
            tables.delete(db, step)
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
        def transaction() -> T:
            if self._db is None:
                raise Damaged("the index is not open")
            try:
                with self._db:
                    return work(self._db)
            except (sqlite3.Error, ValueError) as error:
                if isinstance(error, sqlite3.Error) and not file.is_damage(error):
                    raise
                self._damaged = True
                raise Damaged(f"the index is damaged ({error}), and will be rebuilt") from error

        return await to_thread.run_sync(transaction, limiter=self._one_at_a_time)
