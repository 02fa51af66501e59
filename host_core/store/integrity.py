"""Finds out whether the store is damaged or cannot be written, and reports that as a trouble."""

import logging
import math
import sqlite3
import threading
from collections.abc import Callable
from contextlib import closing, suppress
from pathlib import Path

import anyio

from host_core.clock import SYSTEM_CLOCK, Clock
from host_core.health import Health
from host_core.store import database, schema
from host_core.store.database import Db, Store, StoreDamaged, StoreError
from host_core.values.errors import HostError

log = logging.getLogger("mcpl_host.store")

STEADY_SECONDS = 2
"""The store counts as writable again once no commit has failed for this long."""


def verify(folder: Path, seconds: float = math.inf) -> None:
    """Reads the store's pages for at most `seconds`, and raises `StoreDamaged` at a corrupt one."""
    deadline = SYSTEM_CLOCK.monotonic() + seconds
    _verify(folder, lambda: SYSTEM_CLOCK.monotonic() > deadline)


def _verify(folder: Path, should_stop: Callable[[], bool]) -> None:
    with database.explain_errors(folder):
        if not (folder / database.FILE_NAME).exists():
            return
        with closing(database.connect_to_read(folder)) as db:
            # SQLite calls `should_stop` after this many instructions. The number is large because
            # each call takes Python's interpreter lock, and so holds up the host's other threads.
            db.set_progress_handler(should_stop, 100_000)
            try:
                found = find_damage(db)
            except sqlite3.OperationalError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_INTERRUPT:
                    raise
                return
    if found and not should_stop():
        raise StoreDamaged(f"{found} ({folder / database.FILE_NAME})")


def find_damage(db: sqlite3.Connection) -> str | None:
    """Describes the first damage in a store, or returns None if there is none."""
    if (found := db.execute("PRAGMA quick_check(1)").fetchone()[0]) != "ok":
        return str(found.splitlines()[-1])
    if not db.execute("SELECT 1 FROM sqlite_master WHERE name = 'messages'").fetchone():
        return None
    # That check does not look inside values. Stored JSON never has a zero byte, unless a page of it
    # was zeroed.
    zeroed = "instr(CAST(content AS BLOB), x'00') OR instr(CAST(details AS BLOB), x'00')"
    row = db.execute(f"SELECT id FROM messages WHERE {zeroed} LIMIT 1").fetchone()
    return f"part of message {row[0]} is overwritten" if row else None


class StoreWatch:
    """Reports the store's failures, and notices when they are over."""

    def __init__(self, folder: Path, health: Health, clock: Clock) -> None:
        self._folder = folder
        self._health = health
        self._clock = clock
        self._failed_at = -math.inf
        self._has_met_damage = False

    def on_error(self, error: StoreError) -> None:
        """Takes note of a failed commit. Only the first of a series is logged."""
        if isinstance(error, StoreDamaged):
            if not self._has_met_damage:
                log.error("%s", error)
                self._health.begin("damage", "", error.detail, stops_turns=True)
            self._has_met_damage = True
            return
        self._failed_at = self._clock.monotonic()
        if not self._health.get("store"):
            log.error("%s", error)
            cause = str(error).partition(": ")[2]
            advice = (
                f"Make room on the disk that holds {self._folder}, or check that it is writable"
            )
            self._health.begin("store", "", f"{cause}. {advice}", stops_turns=True)

    async def scan(self) -> None:
        """Reads the whole store once, so that damage is found before a message depends on it."""
        stopped = threading.Event()
        try:
            await anyio.to_thread.run_sync(
                _verify, self._folder, stopped.is_set, abandon_on_cancel=True
            )
        except StoreDamaged as error:
            self.on_error(error)
        except HostError as error:
            log.warning("the store was not checked for damage: %s", error)
        else:
            if not self._has_met_damage:
                self._health.end("damage")
        finally:
            stopped.set()

    async def watch_for_recovery(self, store: Store) -> None:
        """Whenever the store cannot be written, tries a small write until one succeeds."""
        while True:
            await self._health.changed.until(lambda: self._health.get("store"))
            await anyio.sleep(STEADY_SECONDS / 4)
            with suppress(StoreError):
                await store.run(_write_a_page)
                if self._clock.monotonic() - self._failed_at > STEADY_SECONDS:
                    self._health.end("store")


def _write_a_page(db: Db) -> None:
    """Makes a commit that changes nothing, but that SQLite must write to the disk."""
    db.execute(f"PRAGMA user_version = {schema.version(db)}")
