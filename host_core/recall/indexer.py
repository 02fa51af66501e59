"""Keeps the search index true to the log.

A message is indexed in the commit that stores it. When the renderers or the rows change, a pass
reads the log again, newest first, in steps short enough that turns go on.
"""

import logging
import time
from collections.abc import Iterable

import anyio
from attrs import frozen

from host_core.history import entries, matching, messages
from host_core.history.messages import Stored
from host_core.history.store import Db, Store
from host_core.recall.transcriber import Transcriber
from host_core.tasks import Signal
from host_core.values.history import HistoryEntry

log = logging.getLogger("mcpl_host.history")

STEP_SECONDS = 0.015
STEP_IDS = 5000
REPORT_SECONDS = 10


@frozen
class Indexer:
    _store: Store
    _transcriber: Transcriber
    _rows_changed: Signal

    def index_changes(self, db: Db) -> None:
        changed = messages.take_unindexed(db)
        entries.replace(db, {message.id: self._entries(db, message) for message in changed})

    async def run(self) -> None:
        while True:
            changed = self._rows_changed.next()
            try:
                await self._catch_up()
            except Exception:  # The store has logged it. Turns must go on.
                await anyio.sleep(REPORT_SECONDS)
            else:
                await changed.wait()

    async def _catch_up(self) -> None:
        reported = anyio.current_time()
        while behind := await self._store.run(self._step):
            if anyio.current_time() - reported > REPORT_SECONDS:
                log.info("the search index is catching up: %d messages to go", behind)
                reported = anyio.current_time()
            await anyio.sleep(STEP_SECONDS / 2)

    def _step(self, db: Db) -> int:
        """Returns how far behind the index still is."""
        renderer = self._transcriber.renderer
        fingerprints = {
            "rows": renderer.rows_fingerprint,
            "renderers": f"{renderer.fingerprint}, {matching.VERSION}",
        }
        for name, fingerprint in fingerprints.items():
            if top := entries.pass_for(db, name, fingerprint):
                bottom = max(top - STEP_IDS, 0)
                # Rows change only how the agent's own calls read.
                found = messages.by_arrival(
                    db, bottom, top, newest_first=True, own_only=name == "rows"
                )
                entries.advance(db, name, self._index_for_a_step(db, found) or bottom)
        return entries.behind(db)

    def _index_for_a_step(self, db: Db, found: Iterable[Stored]) -> int | None:
        """Returns the id of the first that there was no time for."""
        deadline, left = time.monotonic() + STEP_SECONDS, None
        done: dict[int, list[HistoryEntry]] = {}
        for message in found:
            if done and time.monotonic() > deadline:
                left = message.id
                break
            done[message.id] = self._entries(db, message)
        entries.replace(db, done)
        return left

    def _entries(self, db: Db, message: Stored) -> list[HistoryEntry]:
        """A summary only repeats what the index already has."""
        return [] if message.kind == "summary" else self._transcriber.entries(db, message, "search")
