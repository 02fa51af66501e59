"""Brings the index level with history, a page at a time."""

import logging
from typing import Any

from attrs import evolve

from host_core import HistoryEntry, HistoryFeed, PluginContext
from mcpl_host_semantic.embedding.model import Model, same_model
from mcpl_host_semantic.index import Index
from mcpl_host_semantic.settings import Settings

log = logging.getLogger("mcpl_host.semantic")

PAGE = 64


class Indexer:
    """`searchable` says that the index is open, and holds the vectors of the loaded model."""

    def __init__(self, context: PluginContext, index: Index, model: Model) -> None:
        self.searchable = False
        self._context, self._index, self._model = context, index, model
        self._settings: Settings = context.settings
        self._resumed = self._model_checked = False
        self._unread = 0

    @property
    def behind(self) -> int:
        """About how many messages are still to be read, or read again."""
        return max(self._unread, int(self._index.progress.walk_cursor is not None))

    async def step(self, *, model_wanted: bool) -> bool:
        """Does a bounded piece of work, and says whether there may be more."""
        if not (self._resumed and self._index.is_open):
            await self._resume()
        progress, rendering = self._index.progress, self._context.history.rendering
        model_moved = progress.signature and progress.source != self._settings.source
        if (model_wanted or model_moved) and not self._model_checked:
            await self._check_model()
            return True
        if progress.rendering != rendering:
            # With no signature nothing was ever stored, and there is nothing to walk.
            start = {"walk_cursor": 0} if progress.signature else {"cursor": 0}
            await self._save(rendering=rendering, walk=progress.walk + 1, **start)
        # New messages come first, so that a long walk does not hide what was just said.
        return await self._read_new() or await self._walk_on()

    def doubt_model(self) -> None:
        """An endpoint that was away may come back with another model."""
        self._model_checked = False

    async def _resume(self) -> None:
        self.searchable = self._resumed = self._model_checked = False
        await self._index.open()
        progress = self._index.progress
        if progress.landmark:
            page = await self._feed(progress.landmark_cursor)
            if progress.landmark not in map(_landmark, page.entries):
                # History may have been replaced, and then the cursor means nothing.
                await self._save(cursor=0, landmark=None, rendering="")
        if not self._settings.include_private_tools and await self._index.holds_notes():
            # The walk brings back whatever else those messages said.
            await self._save(rendering="")
            await self._index.drop_notes()
        self._resumed = True

    async def _check_model(self) -> None:
        signature, stored = await self._model.signature(), self._index.progress.signature
        was, now = (
            each.partition(" at ")[0]
            for each in (self._index.progress.source, self._settings.source)
        )
        if stored and (was != now or not same_model(signature, stored)):
            log.info("semantic search: the model has changed, so everything is embedded again")
            self.searchable = False
            await self._index.open(afresh=True)
        signature = self._index.progress.signature or signature
        await self._save(source=self._settings.source, signature=signature)
        self.searchable = self._model_checked = True

    async def _read_new(self) -> bool:
        progress = self._index.progress
        page = await self._feed(progress.cursor)
        if page.cursor == progress.cursor:
            return False
        changes: dict[str, Any] = {"cursor": page.cursor}
        if page.entries:
            changes |= {"landmark": _landmark(page.entries[-1]), "landmark_cursor": progress.cursor}
        await self._store(page, **changes)
        return True

    async def _walk_on(self) -> bool:
        progress = self._index.progress
        if progress.walk_cursor is None:
            self._unread = 0
            return False
        page = await self._feed(progress.walk_cursor)
        if progress.walk_cursor < progress.cursor and page.cursor != progress.walk_cursor:
            await self._store(page, walk_cursor=page.cursor)
        else:
            await self._index.drop_missed_by_walk()
            await self._save(walk_cursor=None)
        return True

    async def _store(self, page: HistoryFeed, **changes: Any) -> None:
        self._unread = page.remaining + len({entry.id for entry in page.entries})
        records, texts = await self._index.prepare(
            page.entries, with_notes=self._settings.include_private_tools
        )
        if texts and not self._model_checked:
            await self._check_model()  # That may empty the index, so the page is read again.
            return
        for start in range(0, len(texts), self._settings.batch_size):
            batch = texts[start : start + self._settings.batch_size]
            await self._index.add_vectors(batch, await self._model.embed_accepted(batch))
        await self._index.put(evolve(self._index.progress, **changes), records)
        self._unread = page.remaining

    async def _save(self, **changes: Any) -> None:
        await self._index.put(evolve(self._index.progress, **changes))

    async def _feed(self, after: int) -> HistoryFeed:
        return await self._context.history.feed(after, PAGE, "semantic")


def _landmark(entry: HistoryEntry) -> str:
    return f"{entry.id} {entry.time.isoformat()}"
