"""Keeps the search index up to date with the message log.

A new message is indexed in the commit that stores it. When the rendering plugins or the send-tool
table change, old messages may render differently, so a background pass indexes them again. It
starts with the newest, and works in steps short enough that turns are not held up.
"""

import logging
from collections.abc import Iterable
from contextlib import suppress

import anyio
from attrs import define, evolve, field

from host_core.clock import Clock
from host_core.search import index, matching, terms
from host_core.search.entries import EntryRenderer
from host_core.search.index import Labelled
from host_core.search.matching import LONGEST_ENTRY
from host_core.store import messages
from host_core.store.database import Db, Store, StoreError
from host_core.store.messages import StoredMessage
from host_core.tasks import Signal
from host_core.values.history import message_name

log = logging.getLogger("mcpl_host.history")

STEP_SECONDS = 0.015
STEP_IDS = 5000
REPORT_SECONDS = 10

TERMS_IN_A_STEP = 500
QUIET_SECONDS = 1
"""The index of words is extended only after this long, and only if few messages came meanwhile."""

MOST_WITHOUT_TERMS = 20_000
"""With a backlog of this many messages, it is extended however busy the host is."""


@define
class Indexer:
    """Writes the entries of new and changed messages."""

    _renderer: EntryRenderer
    _table_changed: Signal
    _clock: Clock
    _indexed: int = field(default=0, init=False)
    """How many messages have been indexed since the host started."""

    def index_changes(self, db: Db) -> None:
        """Indexes what this transaction has added or changed. It runs before each commit."""
        rendered: dict[int, list[Labelled]] = {}
        for message_id in messages.take_unindexed(db):
            try:
                rendered[message_id] = self._entries(db, messages.get(db, message_id))
            except (MemoryError, ValueError) as error:
                # If it stayed in the queue, it would fail again in every later commit.
                log.error(
                    "%s is stored, but cannot be indexed: %r", message_name(message_id), error
                )
            if len(rendered) >= STEP_IDS:  # New rules for circles can change many at once.
                index.replace(db, rendered)
                self._indexed += len(rendered)
                rendered = {}
        index.replace(db, rendered)
        self._indexed += len(rendered)

    def start_if_empty(self, db: Db) -> None:
        """Records that a store with no messages has none to index again."""
        if not messages.last_id(db):
            self._step(db)

    async def run(self, store: Store) -> None:
        """Reindexes old messages at start-up, and whenever the send-tool table changes."""
        while True:
            changed = self._table_changed.next()
            try:
                await self._catch_up(store)
            except Exception:  # The store has logged it, and it must not stop the host.
                await anyio.sleep(REPORT_SECONDS)
            else:
                await changed.wait()

    async def keep_terms_current(self, store: Store) -> None:
        """Extends the index of words in short steps, while few messages are arriving."""
        covered, is_behind = 0, True
        while True:
            before = self._indexed
            await anyio.sleep(QUIET_SECONDS)
            backlog, is_busy = self._indexed - covered, self._indexed - before > TERMS_IN_A_STEP
            if is_behind or backlog > (MOST_WITHOUT_TERMS if is_busy else TERMS_IN_A_STEP // 5):
                covered, is_behind = self._indexed, True
                with suppress(StoreError):  # The store has reported it.
                    while await store.run(terms.extend, TERMS_IN_A_STEP):
                        await anyio.sleep(STEP_SECONDS / 2)
                    is_behind = False

    async def _catch_up(self, store: Store) -> None:
        reported = self._clock.monotonic()
        while behind := await store.run(self._step):
            if self._clock.monotonic() - reported > REPORT_SECONDS:
                log.info("the search index is catching up: %d messages to go", behind)
                reported = self._clock.monotonic()
            await anyio.sleep(STEP_SECONDS / 2)

    def _step(self, db: Db) -> int:
        """Advances each unfinished pass a little. Returns how many messages remain."""
        fingerprints = {
            "rows": self._renderer.table_fingerprint,
            "renderers": f"{self._renderer.hooks_fingerprint}, {matching.VERSION}",
        }
        for name, fingerprint in fingerprints.items():
            if top := index.pass_for(db, name, fingerprint):
                bottom = max(top - STEP_IDS, 0)
                # The pass for the send-tool table ("rows") affects only the agent's own calls.
                found = messages.by_arrival(
                    db, bottom, top, newest_first=True, own_only=name == "rows"
                )
                index.advance_pass(db, name, self._index_for_a_step(db, found) or bottom)
        return index.behind(db)

    def _index_for_a_step(self, db: Db, found: Iterable[StoredMessage]) -> int | None:
        """Indexes messages until the step's time is up. Returns the id of the first one left."""
        deadline, left = self._clock.monotonic() + STEP_SECONDS, None
        done: dict[int, list[Labelled]] = {}
        for message in found:
            if done and self._clock.monotonic() > deadline:
                left = message.id
                break
            done[message.id] = self._entries(db, message)
        index.replace(db, done)
        return left

    def _entries(self, db: Db, message: StoredMessage) -> list[Labelled]:
        """Renders a message. Summaries are not indexed, because they only repeat other messages."""
        found = [] if message.kind == "summary" else self._renderer.labelled(db, message, "search")
        return [
            each
            if len(text := each.entry.text) <= LONGEST_ENTRY
            else each._replace(entry=evolve(each.entry, text=text[:LONGEST_ENTRY]))
            for each in found
        ]
