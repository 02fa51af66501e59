"""Reads history, embeds what is new or has changed, and stores it in the index."""

import logging
from collections.abc import Sequence
from typing import Any

import anyio
from attrs import evolve

from host_core import HistoryEntry, HistoryFeed, HistoryScope, PluginContext, Text, ToolError
from mcpl_host_semantic.embedding import Model, same_model
from mcpl_host_semantic.index import Index
from mcpl_host_semantic.settings import Settings

log = logging.getLogger("mcpl_host.semantic")

PAGE_SIZE = 64
# With more unread messages than `FAR_BEHIND`, the latest entries are indexed ahead of the rest.
FAR_BEHIND = 500
LATEST_ENTRIES = 200
# How often a busy indexer looks at the latest entries, and at summaries that were blank.
LOOK_AGAIN_SECONDS = 1


class Indexer:
    """Brings the index up to date with history, one page at a time.

    `searchable` is true when the index is open and its vectors are those of the loaded model.
    `Progress` explains the walk and the landmark.
    """

    def __init__(self, context: PluginContext, index: Index, model: Model) -> None:
        self.searchable = False
        self._context, self._index, self._model = context, index, model
        self._settings: Settings = context.settings
        self._resumed = self._model_checked = False
        self._unread = self._changed_unread = 0
        self._latest_due = self._blank_due = 0.0

    @property
    def behind(self) -> int:
        """Roughly how many messages are still to be read, or to be read again."""
        is_walking = self._index.progress.walk_cursor is not None
        return max(self._unread + self._changed_unread, int(is_walking))

    async def step(self, *, model_wanted: bool) -> bool:
        """Does a bounded piece of work, and returns whether there may be more.

        `model_wanted` means that a search is waiting, so the model is loaded even if there is
        nothing to embed. It is also loaded if the index has been used before, because a ranking
        cannot wait for it.
        """
        if not (self._resumed and self._index.is_open):
            await self._resume()
        await self._index.begin_batch()
        progress, rendering = self._index.progress, self._context.history.rendering
        if (model_wanted or progress.signature) and not self._model_checked:
            await self._check_model()
            return True
        if progress.rendering != rendering:
            # With no signature nothing has been stored, so start from the beginning with no walk.
            start = {"walk_cursor": 0} if progress.signature else {"cursor": 0}
            await self._save(rendering=rendering, walk=progress.walk + 1, **start)
        # New messages come first, so that a long walk does not delay finding what was just said.
        more = await self._read_new()
        more |= await self._read_changed()
        if not more or anyio.current_time() >= self._blank_due:
            await self._read_blank()
        more |= await self._index.load_more()
        return more or await self._continue_walk()

    def recheck_model(self) -> None:
        """Has the model checked again, since an endpoint may return from a failure with another."""
        self._model_checked = False

    async def _resume(self) -> None:
        """Opens the index, and checks that it still matches history and the settings."""
        self.searchable = self._resumed = self._model_checked = False
        await self._index.open()
        progress = self._index.progress
        if progress.landmark:
            page = await self._feed(progress.landmark_cursor)
            if progress.landmark not in map(_landmark, page.entries):
                # History may have been replaced, in which case the cursor is meaningless.
                await self._save(cursor=0, landmark=None, rendering="")
        if not self._settings.include_private_tools and await self._index.holds_notes():
            # Whole entries are deleted, so force a walk to restore their text other than notes.
            await self._save(rendering="")
            await self._index.drop_notes()
        self._resumed = True

    async def _check_model(self) -> None:
        """Loads the model, and empties the index if another model made its vectors."""
        signature, stored = await self._model.signature(), self._index.progress.signature
        # An endpoint's address is left out, because moving it does not change the model.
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
        """Indexes one page of new messages. Returns whether there were any."""
        progress = self._index.progress
        page = await self._feed(progress.cursor)
        if page.cursor == progress.cursor:
            return False
        self._count_unread(page)
        is_due = page.remaining > FAR_BEHIND and anyio.current_time() >= self._latest_due
        if is_due and not await self._read_latest():
            return True
        changes: dict[str, Any] = {"cursor": page.cursor}
        if page.entries:
            changes |= {"landmark": _landmark(page.entries[-1]), "landmark_cursor": progress.cursor}
        await self._store_page(page, **changes)
        return True

    async def _read_latest(self) -> bool:
        """Indexes the latest messages by time, ahead of the feed. Returns what `_store` does.

        The feed is in order of arrival, so it gives a live message only after a whole import.
        """
        history = self._context.history
        page = await history.extract(HistoryScope(), limit=LATEST_ENTRIES, newest_first=True)
        lacking = await self._index.lacking([e.id for e in page.entries if e.kind != "result"])
        if lacking and not await self._store(await history.entries(lacking, "semantic")):
            return False
        self._latest_due = anyio.current_time() + LOOK_AGAIN_SECONDS
        return True

    async def _read_changed(self) -> bool:
        """Indexes one page of the messages that erasures changed. Returns whether there was one."""
        messages = await self._index.changed(PAGE_SIZE, checked=False)
        self._changed_unread = len(messages)
        if not messages:
            return False
        entries = await self._context.history.entries(messages, "semantic")
        if await self._store(entries):
            without_text = set(messages).difference(entry.id for entry in entries)
            blank = [each for each in without_text if await self._is_blank(each)]
            await self._index.finish_changed(messages, blank)
        return True

    async def _read_blank(self) -> None:
        """Checks one page of the blank summaries, and indexes any that have been written again."""
        self._blank_due = anyio.current_time() + LOOK_AGAIN_SECONDS
        if messages := await self._index.changed(PAGE_SIZE, checked=True):
            entries = await self._context.history.entries(messages, "semantic")
            if await self._store(entries):
                blank = set(messages).difference(entry.id for entry in entries)
                await self._index.finish_changed(messages, blank)

    async def _is_blank(self, message: str) -> bool:
        """Tells a blank summary from a message that never has an entry, such as a tool's result."""
        try:
            blocks = await self._context.history.blocks(message)
        except ToolError:  # It has been erased since.
            return False
        return all(isinstance(block, Text) and not block.text.strip() for block in blocks)

    async def _continue_walk(self) -> bool:
        """Reads one more page of the walk, or finishes it. Returns whether one was under way."""
        progress = self._index.progress
        if progress.walk_cursor is None:
            self._unread = 0
            return False
        page = await self._feed(progress.walk_cursor)
        if progress.walk_cursor < progress.cursor and page.cursor != progress.walk_cursor:
            await self._store_page(page, walk_cursor=page.cursor)
        else:
            await self._index.drop_missed_by_walk()
            await self._save(walk_cursor=None)
        return True

    def _count_unread(self, page: HistoryFeed) -> None:
        self._unread = page.remaining + len({entry.id for entry in page.entries})

    async def _store_page(self, page: HistoryFeed, **changes: Any) -> None:
        self._count_unread(page)
        if await self._store(page.entries, **changes):
            self._unread = page.remaining

    async def _store(self, entries: Sequence[HistoryEntry], **changes: Any) -> bool:
        """Embeds the new passages, and stores the entries with these changes to progress.

        It returns False if it had to check the model instead. The check may empty the index, so
        the entries are then left for the next step to read again.
        """
        records, texts = await self._index.prepare(
            entries, with_notes=self._settings.include_private_tools
        )
        if texts and not self._model_checked:
            await self._check_model()
            return False
        size = self._settings.batch_size
        for start in range(0, len(texts), size):
            if batch := await self._index.still_needed(texts[start : start + size]):
                await self._index.add_vectors(batch, await self._model.embed_accepted(batch))
        await self._index.put(evolve(self._index.progress, **changes), records)
        return True

    async def _save(self, **changes: Any) -> None:
        await self._index.put(evolve(self._index.progress, **changes))

    async def _feed(self, after: int) -> HistoryFeed:
        return await self._context.history.feed(after, PAGE_SIZE, "semantic")


def _landmark(entry: HistoryEntry) -> str:
    return f"{entry.id} {entry.time.isoformat()}"
