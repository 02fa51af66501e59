"""Opens the agent's one SQLite file, and commits work to it in groups, off the event loop."""

import logging
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import anyio

from host_core.history import lock, schema
from host_core.tasks import Promise, Signal, background, backoff
from host_core.values.errors import HostError

P = ParamSpec("P")
T = TypeVar("T")

Db: TypeAlias = sqlite3.Connection
Job: TypeAlias = tuple[Callable[[Db], Any], Promise[Any]]

FILE_NAME = "history.sqlite3"
LINGER_SECONDS = 0.05

log = logging.getLogger("mcpl_host.store")


class StoreError(HostError):
    """Nothing of that work was stored."""


class Store:
    def __init__(self, db: Db) -> None:
        self._db = db
        self._limiter = anyio.CapacityLimiter(1)  # Its own, so that no plugin can starve it.
        self._jobs: list[Job] = []
        self._queued = Signal()
        self._is_urgent = self._closed = False
        self._closing_work: list[Callable[[Db], object]] = []

    def before_each_commit(self, work: Callable[[Db], object]) -> None:
        """For what is derived from the other work, and must never lag behind it."""
        self._closing_work.append(work)

    def submit(
        self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Promise[T]:
        """Queues work now, behind all earlier work. It is done whether or not anyone waits."""
        self._is_urgent = True
        return self.defer(work, *args, **kwargs)

    def defer(
        self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Promise[T]:
        """The same for work that can wait a moment, to share a commit with whatever comes next."""
        promise = Promise[T]()
        if self._closed:
            promise.fail(StoreError("the store is closed"))
        else:
            self._jobs.append((lambda db: work(db, *args, **kwargs), promise))
            self._queued.fire()
        return promise

    async def run(
        self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Returns once the work is on disk."""
        return await self.submit(work, *args, **kwargs).wait()

    async def insist(
        self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """For what would be costly to get again: it is tried until the disk takes it."""
        pauses = backoff(0.5)
        while True:
            with suppress(StoreError):
                return await self.run(work, *args, **kwargs)
            await anyio.sleep(next(pauses))

    async def serve(self) -> None:
        try:
            while True:
                await self._queued.until(lambda: self._jobs)
                if not self._is_urgent:
                    with anyio.move_on_after(LINGER_SECONDS):
                        await self._queued.until(lambda: self._is_urgent)
                await self._flush()
        finally:
            self._closed = True
            await self._flush()

    async def _flush(self) -> None:
        jobs, self._jobs, self._is_urgent = self._jobs, [], False
        with anyio.CancelScope(shield=True):
            outcomes = await anyio.to_thread.run_sync(self._commit, jobs, limiter=self._limiter)
        for (_, promise), outcome in zip(jobs, outcomes, strict=True):
            promise.fail(outcome) if isinstance(outcome, Exception) else promise.keep(outcome)

    def _commit(self, jobs: list[Job]) -> list[object]:
        try:
            with self._db:
                self._db.execute("BEGIN")
                outcomes = [self._attempt(work) for work, _ in jobs]
                for work in self._closing_work:
                    self._attempt(work)
                return outcomes
        except sqlite3.Error as error:
            log.error("cannot write to the store: %s", error)
            return [StoreError(f"cannot write to the store: {error}") for _ in jobs]

    def _attempt(self, work: Callable[[Db], object]) -> object:
        """One job's mistake must not undo the others in its group."""
        self._db.execute("SAVEPOINT job")
        try:
            outcome = work(self._db)
        except sqlite3.OperationalError:
            raise
        except Exception as error:
            log.error("a write to the store failed", exc_info=error)
            self._db.execute("ROLLBACK TO job")
            outcome = error
        self._db.execute("RELEASE job")
        return outcome


@asynccontextmanager
async def opened(folder: Path) -> AsyncIterator[Store]:
    with ExitStack() as resources:
        with _explained(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            await lock.take(resources.enter_context((folder / lock.FILE_NAME).open("a")))
            db = resources.enter_context(closing(connect(folder, "rwc")))
            schema.version(db)  # A newer store is refused before anything is written to it.
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA temp_store = MEMORY")  # Or each savepoint may spill to a file.
            db.execute("PRAGMA wal_autocheckpoint = 4000")  # Busy pages are copied less often.
            schema.migrate(db)
        store = Store(db)
        async with background(store.serve):
            yield store


@asynccontextmanager
async def in_memory() -> AsyncIterator[Store]:
    """For parts that must leave nothing behind."""
    with closing(_connect("file::memory:")) as db:
        schema.migrate(db)
        async with background((store := Store(db)).serve):
            yield store


def peek(folder: Path, read: Callable[[Db], T]) -> T | None:
    """Reads one moment of the store, beside a running host. None if nothing has been stored yet."""
    with _explained(folder):
        if not (folder / FILE_NAME).exists():
            return None
        with closing(connect(folder, "ro")) as db:
            db.execute("BEGIN")
            return read(db) if schema.version(db) else None


def uri(folder: Path, mode: str) -> str:
    return f"{(folder / FILE_NAME).as_uri()}?mode={mode}"


def connect(folder: Path, mode: str) -> Db:
    return _connect(uri(folder, mode))


def _connect(address: str) -> Db:
    db = sqlite3.connect(address, uri=True, isolation_level=None, check_same_thread=False)
    db.row_factory = sqlite3.Row
    return db


@contextmanager
def _explained(folder: Path) -> Iterator[None]:
    try:
        yield
    except BrokenPipeError:  # Whoever read a listing has stopped.
        raise
    except (OSError, sqlite3.Error, HostError) as error:
        raise HostError(f"cannot open the store in {folder}: {error}") from None
