"""Sees each erasure through: in the store, in the plugins' data, and in the files.

The store's part is one transaction, which also records the erasure. The rest is worked out from
that record, so it is tried until it succeeds, and a crash only puts it off until the next start.
"""

import logging
from collections.abc import Callable, Iterable

import anyio

from host_core.clock import DAY_SECONDS, iso_time
from host_core.config import CurrentConfig
from host_core.memory import erasing
from host_core.memory.erasing import Erasing
from host_core.plugins.catalog import Catalog
from host_core.search import index
from host_core.store import erasures
from host_core.store.database import Db, Store, StoreError
from host_core.store.erasures import Cleanup
from host_core.tasks import Signal, backoff, plugin_code
from host_core.values.memory import Erasure

log = logging.getLogger("mcpl_host.store")

ERASER_SECONDS = 120
WAL_TRIES = 10


class Forgetter:
    """Finishes erasures. `on_erased` is called after each change to the stored messages."""

    def __init__(
        self, store: Store, catalog: Catalog, on_erased: Callable[[], None] = lambda: None
    ) -> None:
        self._store = store
        self._catalog = catalog
        self._on_erased = on_erased
        self._lock = anyio.Lock()
        self._rewritten_up_to = 0
        self._has_work = True
        self._is_working = False
        self._changed = Signal()

    def announce_erasure(self) -> None:
        self._on_erased()
        self._has_work = True
        self._changed.fire()

    @property
    def is_idle(self) -> bool:
        return not (self._has_work or self._is_working)

    async def wait_idle(self) -> None:
        await self._changed.until(lambda: self.is_idle)

    async def finish(self) -> list[str]:
        """Does all that the recorded erasures still need. Returns what has failed."""
        async with self._lock:
            try:
                problems: dict[str, str] = {}
                # Texts that one plugin returns can cause a new erasure, which all must be told of.
                while any(
                    [await self._tell(name, problems) for name in self._plugins_except(problems)]
                ):
                    continue
                return [*problems.values(), *await self._clean_the_files()]
            except StoreError as error:
                return [str(error)]

    async def run(self, current: CurrentConfig) -> None:
        """Finishes erasures as they come. Once a day it erases by age, and rewrites if need be."""
        clock, pauses = current.config.clock, backoff(1)
        retry_in: float | None = None
        last_day: object = None
        while True:
            with anyio.move_on_after(retry_in or 60):
                await self._changed.until(lambda: self._has_work)
            days = current.config.privacy.keep_days
            today = days, int(clock.now() // DAY_SECONDS)
            if not (self._has_work or retry_in or today != last_day):
                continue
            self._has_work, self._is_working = False, True
            try:
                if today != last_day:
                    await self._store.run(erasures.make_rewrites_due)
                    if days:
                        await self._erase_older_than(iso_time(clock.now() - days * DAY_SECONDS))
                    last_day = today
                problems = await self.finish()
            except StoreError as error:
                problems = [str(error)]
            finally:
                self._is_working = False
                self._changed.fire()
            for problem in problems:
                log.warning("forgetting is not finished, and will be tried again: %s", problem)
            retry_in, pauses = (next(pauses), pauses) if problems else (None, backoff(1))

    async def _erase_older_than(self, time: str) -> None:
        while await self._store.run(erasing.erase_some_older_than, time):
            self._on_erased()

    def _plugins_except(self, failed: Iterable[str]) -> set[str]:
        return {plugin for plugin, _ in self._catalog.erasers}.difference(failed)

    async def _tell(self, plugin: str, problems: dict[str, str]) -> bool:
        """Gives a plugin its next erasure. Returns whether it had one and dealt with it."""
        if (found := await self._store.run(erasures.next_for, plugin)) is None:
            return False
        erasure_id, cause, erasure = found
        try:
            texts = await self._call_erasers(plugin, erasure)
        except Exception as error:
            problems[plugin] = self._catalog.report(plugin, "mcpl_erasers", error)
            return False

        def record(db: Db) -> None:
            erasures.mark_done_by(db, plugin, erasure_id)
            # A note may repeat what its plugin has just forgotten.
            has_notes = any(owner == plugin for owner, _ in self._catalog.notes.values())
            is_about_people = erasure.turn_ids or erasure.person or erasure.channel
            if texts or (has_notes and cause == "operator" and is_about_people):
                Erasing(cause).erase_texts(db, texts)

        await self._store.run(record)
        self._on_erased()
        return True

    async def _call_erasers(self, plugin: str, erasure: Erasure) -> list[str]:
        texts: list[str] = []
        for erase in (each for owner, each in self._catalog.erasers if owner == plugin):
            with anyio.fail_after(ERASER_SECONDS), plugin_code():
                removed = await erase(erasure) or ()
            texts += [removed] if isinstance(removed, str) else map(str, removed)
        return texts

    async def _clean_the_files(self) -> list[str]:
        cleanup, last_id = await self._store.run(erasures.cleanup_due)
        if cleanup < Cleanup.EMPTY_THE_WAL:
            return []
        if cleanup is Cleanup.REWRITE and last_id > self._rewritten_up_to:
            await self._store.run(index.merge_segments)
            await self._store.run_between_commits(erasures.rewrite_the_file)
            self._rewritten_up_to = last_id
        for _ in range(WAL_TRIES):
            if await self._store.run_between_commits(erasures.empty_the_wal):
                await self._store.run(erasures.mark_cleaned, cleanup, last_id)
                return []
        return ["the store's write-ahead log cannot be emptied while another program reads it"]
