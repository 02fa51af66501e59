"""Opens the agent's SQLite file, and commits work to it in groups, off the event loop.

A unit of work is a synchronous function whose first argument is the connection. `Store` runs queued
work in one thread and in order, and all the work that is waiting shares one commit.
"""

import fcntl
import logging
import os
import shutil
import sqlite3
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import ExitStack, asynccontextmanager, closing, contextmanager, suppress
from json import JSONDecodeError
from pathlib import Path
from typing import IO, Any, Concatenate, ParamSpec, TypeAlias, TypeVar

import anyio

from host_core.circles import CircleRules
from host_core.clock import SYSTEM_CLOCK, Clock, SetBackDetector, iso_time
from host_core.health import FILE_NAME as HEALTH_FILE
from host_core.store import file_modes, schema
from host_core.tasks import Promise, Signal, background, backoff
from host_core.values.errors import HostError, ToolError

P = ParamSpec("P")
T = TypeVar("T")

Job: TypeAlias = tuple[Callable[["Db"], Any], Promise[Any]]

FILE_NAME = "history.sqlite3"
LINGER_SECONDS = 0.05
"""How long deferred work waits for other work to share its commit."""

log = logging.getLogger("mcpl_host.store")

LOCK_NAME = "lock"
_HOSTS_FILES = (f"{FILE_NAME}*", LOCK_NAME, HEALTH_FILE, "plugins", "plugins/**/*")
LOCK_PAUSES_SECONDS = (0, 0.01, 0.05, 0.2, 0.7)
"""A host tries the lock a few times, because `is_in_use` and some commands hold it for a moment."""

OLDEST_SQLITE = (3, 34, 0)
"""The first version with the trigram tokenizer, which the search index needs."""

HOW_TO_RECOVER = (
    "Stop the host and restore a backup, as docs/operations.md explains under 'A damaged store'"
)


class StoreError(HostError):
    """A commit failed, so none of its work was stored."""


class StoreInUse(HostError):
    """Another process has locked the data folder."""


class StoreDamaged(StoreError):
    """The store's file is corrupt."""

    def __init__(self, finding: object) -> None:
        self.detail = f"{finding}. {HOW_TO_RECOVER}"
        super().__init__(f"the store is damaged: {self.detail}")


def is_damage(error: BaseException) -> bool:
    """Whether an error in reading the store means that the file is corrupt.

    SQLite checks only its own structures. Damage within a long value shows as invalid JSON.
    """
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    is_corrupt = code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)
    return is_corrupt or isinstance(error, JSONDecodeError)


class Db(sqlite3.Connection):
    """A connection to the store. It carries the host's clock, which dates the rows it writes."""

    def __init__(self, address: str, clock: Clock = SYSTEM_CLOCK) -> None:
        if sqlite3.sqlite_version_info < OLDEST_SQLITE:
            found = sqlite3.sqlite_version
            raise HostError(f"mcpl-host needs SQLite 3.34 or later, and this Python has {found}")
        super().__init__(address, uri=True, isolation_level=None, check_same_thread=False)
        self.row_factory = sqlite3.Row
        self._clock = clock
        self.set_backs = SetBackDetector(clock)
        self.circle_rules = CircleRules()
        """The rules that were last read from the store. `labels.rules` keeps them up to date."""

    def now(self) -> float:
        return self._clock.now()

    def timestamp(self) -> str:
        """Returns the time in the form that text columns have."""
        return iso_time(self.now())


class Store:
    """The one writer of a store.

    `before_commit` runs at the end of every transaction. It is for derived data, such as the
    search index, that must never lag behind the rest. `on_error` is told of each commit that fails.
    """

    def __init__(
        self,
        db: Db,
        before_commit: Callable[[Db], object] = lambda db: None,
        on_error: Callable[[StoreError], object] = lambda error: None,
    ) -> None:
        self._db = db
        self._before_commit = before_commit
        self._on_error = on_error
        # With anyio's shared limiter, plugins could take every thread and starve the store.
        self._limiter = anyio.CapacityLimiter(1)
        self._jobs: list[Job] = []
        self._queued = Signal()
        self._is_urgent = self._needs_sync = self._closed = False

    def submit(
        self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Promise[T]:
        """Queues work behind all earlier work. It is done whether or not anyone waits for it."""
        self._is_urgent = True
        return self.defer(work, *args, **kwargs)

    def defer(
        self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> Promise[T]:
        """Like `submit`, but lets the work wait a moment to share a commit with later work."""
        self._needs_sync = True
        return self._queue(lambda db: work(db, *args, **kwargs))

    def _queue(self, work: Callable[[Db], T]) -> Promise[T]:
        promise = Promise[T]()
        if self._closed:
            promise.fail(StoreError("the store is closed"))
        else:
            self._jobs.append((work, promise))
            self._queued.fire()
        return promise

    async def run(
        self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Queues work, and returns its result once it is on disk."""
        return await self.submit(work, *args, **kwargs).wait()

    async def run_without_sync(
        self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `run`, but does not wait for the disk to flush the commit.

        The commit survives a crash of the host. A power cut can undo it, until a later commit has
        been flushed. So use it only for work that the host would then simply do again.
        """
        self._is_urgent = True
        return await self._queue(lambda db: work(db, *args, **kwargs)).wait()

    async def load(self, work: Callable[[Db], T]) -> T | None:
        """Runs work that the host needs at start-up, or returns None if the store is damaged.

        The host must start even then, so that it can alert the operator.
        """
        try:
            return await self.run(work)
        except StoreDamaged:
            return None

    async def run_until_stored(
        self, work: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """Like `run`, but retries until the disk accepts it.

        Use it for what is costly to get again, such as the model's reply.
        """
        pauses = backoff(0.5)
        while True:
            with suppress(StoreError):
                return await self.run(work, *args, **kwargs)
            await anyio.sleep(next(pauses))

    async def rehearse(self, work: Callable[[Db], T]) -> T:
        """Runs work and returns its result, but undoes all that it wrote."""

        def undone(db: Db) -> T:
            result = work(db)
            db.execute("ROLLBACK TO job")
            return result

        return await self.run(undone)

    async def run_between_commits(self, work: Callable[[Db], T]) -> T:
        """Runs work that cannot be in a transaction. Queued work waits until it is done."""
        try:
            return await anyio.to_thread.run_sync(work, self._db, limiter=self._limiter)
        except sqlite3.Error as error:
            raise _store_error(error) from None

    async def serve(self) -> None:
        """Commits queued work until it is cancelled, and then commits what is left."""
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
        jobs, needs_sync = self._jobs, self._needs_sync
        self._jobs, self._is_urgent, self._needs_sync = [], False, False
        commit = self._commit if needs_sync else self._commit_without_sync
        try:
            with anyio.CancelScope(shield=True):
                outcomes = await anyio.to_thread.run_sync(commit, jobs, limiter=self._limiter)
        except (sqlite3.Error, JSONDecodeError, MemoryError) as error:
            outcomes = [_store_error(error) for _ in jobs]
            self._on_error(_store_error(error))
        for (_, promise), outcome in zip(jobs, outcomes, strict=True):
            promise.fail(outcome) if isinstance(outcome, Exception) else promise.resolve(outcome)

    def _commit(self, jobs: list[Job]) -> list[object]:
        with self._db:
            self._db.execute("BEGIN")
            outcomes = [self._attempt(work) for work, _ in jobs]
            self._attempt(self._before_commit)
            return outcomes

    def _commit_without_sync(self, jobs: list[Job]) -> list[object]:
        self._db.execute("PRAGMA synchronous = NORMAL")
        try:
            return self._commit(jobs)
        finally:
            self._db.execute("PRAGMA synchronous = FULL")

    def _attempt(self, work: Callable[[Db], object]) -> object:
        """Runs one job in a savepoint, so that its failure does not undo the other jobs."""
        self._db.execute("SAVEPOINT job")
        try:
            outcome = work(self._db)
        except Exception as error:
            if isinstance(error, sqlite3.OperationalError) or is_damage(error):
                raise
            if not isinstance(error, HostError | ToolError):  # Their callers report these.
                log.error("a write to the store failed", exc_info=error)
            self._db.execute("ROLLBACK TO job")
            outcome = error
        self._db.execute("RELEASE job")
        return outcome


def _store_error(error: Exception) -> StoreError:
    if is_damage(error):
        return StoreDamaged(error)
    return StoreError(f"cannot write to the store: {str(error) or 'out of memory'}")


@asynccontextmanager
async def open_database(folder: Path, clock: Clock) -> AsyncIterator[Db]:
    """Locks the data folder against a second host, and opens its store in the current format."""
    with ExitStack() as resources:
        with explain_errors(folder):
            folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            file_modes.create_private(folder / LOCK_NAME)
            await _lock(resources.enter_context((folder / LOCK_NAME).open("a")))
            file_modes.create_private(folder / FILE_NAME)  # Its journal files take its mode.
            file_modes.make_private(folder, _HOSTS_FILES)
            db = resources.enter_context(closing(Db(_uri(folder, "mode=rw"), clock)))
            schema.version(db)  # A newer store is refused before anything is written to it.
            db.execute("PRAGMA journal_mode = WAL")
            db.execute("PRAGMA synchronous = FULL")
            db.execute("PRAGMA fullfsync = ON")  # On macOS, fsync does not flush the disk's cache.
            db.execute("PRAGMA secure_delete = ON")  # What is forgotten is overwritten.
            db.execute("PRAGMA temp_store = MEMORY")  # Otherwise a savepoint can spill to a file.
            db.execute("PRAGMA wal_autocheckpoint = 4000")  # Busy pages are copied less often.
            schema.migrate(db)
        yield db


@asynccontextmanager
async def in_memory() -> AsyncIterator[Store]:
    """Opens a store that is never written to disk, for `mcpl-host check`."""
    with closing(Db("file::memory:")) as db:
        schema.migrate(db)
        async with background((store := Store(db)).serve):
            yield store


def peek(folder: Path, read: Callable[[Db], T], clock: Clock = SYSTEM_CLOCK) -> T | None:
    """Runs `read` on a snapshot of the store, which works beside a running host.

    It returns None if nothing has been stored yet.
    """
    with explain_errors(folder):
        if not (folder / FILE_NAME).exists():
            return None
        with closing(connect_to_read(folder, clock)) as db:
            db.execute("BEGIN")
            return read(db) if schema.version(db) else None


def peek_as_if_migrated(folder: Path, read: Callable[[Db], T]) -> T:
    """Like `peek`, for a `read` that needs the current format.

    If the store is older or missing, it reads a migrated copy, which SQLite deletes afterwards.
    """
    with explain_errors(folder), closing(Db("file:")) as copy:
        if (folder / FILE_NAME).exists():
            with closing(connect_to_read(folder)) as db:
                db.execute("BEGIN")
                if schema.version(db) == len(schema.MIGRATIONS):
                    return read(db)
                db.backup(copy)
        schema.migrate(copy)
        return read(copy)


def connect_to_read(folder: Path, clock: Clock = SYSTEM_CLOCK) -> Db:
    address, setup = how_to_read(folder)
    (db := Db(address, clock)).execute(setup)
    return db


def how_to_read(folder: Path) -> tuple[str, str]:
    """Returns the URI that opens a store for reading, and a statement to run first.

    A reader normally creates a file of shared memory, through which it works beside a writer. On a
    read-only or full disk it cannot create one. But if the file is missing then no writer is
    running, and the reader can do without it.
    """
    can_create = os.access(folder, os.W_OK) and shutil.disk_usage(folder).free > 1 << 20
    if can_create or (folder / f"{FILE_NAME}-shm").exists():
        return _uri(folder, "mode=ro"), ""
    if (folder / f"{FILE_NAME}-wal").exists():  # It has commits that the main file lacks.
        return _uri(folder, "mode=ro&vfs=unix-none"), "PRAGMA locking_mode = EXCLUSIVE"
    return _uri(folder, "immutable=1"), ""


def _uri(folder: Path, query: str) -> str:
    return f"{(folder / FILE_NAME).as_uri()}?{query}"


@contextmanager
def explain_errors(folder: Path) -> Iterator[None]:
    """Turns a failure to open the store into a `HostError` that names the folder."""
    try:
        yield
    except BrokenPipeError:  # The reader of a command's output has gone; the store is fine.
        raise
    except (OSError, sqlite3.Error, JSONDecodeError, HostError) as error:
        if is_damage(error):
            raise StoreDamaged(f"{error} ({folder / FILE_NAME})") from None
        kind = StoreInUse if isinstance(error, StoreInUse) else HostError
        raise kind(f"cannot open the store in {folder}: {error}") from None


async def _lock(file: IO[str]) -> None:
    """Takes an exclusive lock, which lasts until the file is closed."""
    for pause in LOCK_PAUSES_SECONDS:
        await anyio.sleep(pause)
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    raise StoreInUse("another mcpl-host is using it")


def is_in_use(folder: Path) -> bool:
    """Whether a host is running on this data folder."""
    try:
        with (folder / LOCK_NAME).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
