"""The background service that keeps the index up to date with history, and answers searches."""

import logging
from collections.abc import Callable
from typing import Any

import anyio
from attrs import evolve, frozen

from host_core import HistoryEntry, HistoryFeed, HistoryScope, PluginContext
from mcpl_host_semantic.embedding import Model, Unavailable, same_model
from mcpl_host_semantic.index import Counts, Damaged, Hit, Index, Selection
from mcpl_host_semantic.readable import ReadableSearch
from mcpl_host_semantic.settings import Settings

log = logging.getLogger("mcpl_host.semantic")

PAGE_SIZE = 64
POLL_SECONDS = 3
FIRST_RETRY_SECONDS = 1
LONGEST_RETRY_SECONDS = 300
# How long a search waits for the model to load, and then for the index to catch up.
LOAD_SECONDS = 15
CATCH_UP_SECONDS = 2
# The host gives a ranker 2 seconds.
RANK_SECONDS = 1.5
MAX_QUERY_CHARACTERS = 2000


@frozen
class Answer:
    """A search's hits, with the state of the index when it was made.

    A turn that cannot read every circle gets no `counts` or `last_error`, which cover them all.
    """

    hits: list[Hit]
    behind: int
    counts: Counts | None = None
    last_error: str | None = None


class Service:
    """Runs the indexer for as long as the host runs, and lets searches wait for it."""

    def __init__(self, context: PluginContext) -> None:
        self.context = context
        self._model = Model(context.settings)
        self._index = Index(lambda: context.data_dir / "index.sqlite3")
        self._indexer = Indexer(context, self._index, self._model)
        self._last_error: str | None = None
        # Searches are numbered, and `_asked` is the latest number. `_served` reaches a search's
        # number once a step that began after that search has failed or found nothing left to do.
        self._asked = self._served = 0
        self._woken, self._stepped = anyio.Event(), anyio.Event()

    async def run(self) -> None:
        """Only the host calls this, outside any turn. In a turn the feed would skip circles."""
        try:
            await self._keep_indexing()
        finally:
            await self._index.close()
            self._model.close()

    async def search(self, query: str, selection: Selection) -> Answer:
        """Lets the index catch up briefly, and then searches what the calling turn may read.

        Raises `Unavailable`, with a reason that may quote any circle.
        """
        await self._catch_up()
        if not self._indexer.searchable:
            raise Unavailable(self._last_error or "the model is still being downloaded or loaded")
        # These are read before the ranking. Otherwise the answer could claim to cover entries
        # that were indexed only after it.
        behind, last_error = self._indexer.behind, self._last_error
        history, settings = self.context.history, self.context.settings
        search = ReadableSearch(history, self._index, self._model, settings.batch_size)
        try:
            vector = await self._embed(query)
            if not history.may_read():
                behind = await search.behind()
                return Answer(await search.best(vector, selection), behind)
            hits = await search.best(vector, selection)
            return Answer(hits, behind, await self._index.counts(), last_error)
        except Unavailable as error:
            log.warning("semantic search: a search failed, because %s", error)
            self._indexer.recheck_model()
            raise
        except Damaged as error:
            self._woken.set()
            raise Unavailable(str(error)) from error

    async def rank(self, question: str, scope: HistoryScope, count: int) -> dict[str, float]:
        """The plugin's `Ranker`. It wakes the indexer, but waits for neither it nor the model."""
        self._ask()
        if not (self._indexer.searchable and question.strip() and count > 0):
            return {}
        history, settings = self.context.history, self.context.settings
        search = ReadableSearch(history, self._index, self._model, settings.batch_size)
        selection = Selection.within(scope, limit=count, summaries=False)
        hits: list[Hit] = []
        try:
            with anyio.move_on_after(RANK_SECONDS):
                hits = await search.best(await self._embed(question), selection)
        except (Unavailable, Damaged) as error:
            log.warning("semantic search: a ranking failed, because %s", error)
            self._indexer.recheck_model()
        scores: dict[str, float] = {}
        for hit in hits:  # A reply that went to several places has a hit for each.
            scores.setdefault(hit.message, hit.score)
        return scores

    async def _embed(self, query: str) -> bytes:
        # JSON allows a lone surrogate, such as half of an emoji, which UTF-8 cannot encode.
        text = query[:MAX_QUERY_CHARACTERS].encode(errors="replace").decode()
        (vector,) = await self._model.embed([text])
        return vector

    def _ask(self) -> int:
        """Wakes the indexer for a new search, and returns that search's number."""
        self._asked += 1
        self._woken.set()
        return self._asked

    async def _catch_up(self) -> None:
        """Wakes the indexer, and waits a limited time for it to load the model and finish."""
        number = self._ask()
        await self._until(lambda: self._served >= number or self._indexer.searchable, LOAD_SECONDS)
        await self._until(lambda: self._served >= number, CATCH_UP_SECONDS)

    async def _until(self, condition: Callable[[], bool], seconds: float) -> None:
        with anyio.move_on_after(seconds):
            while not condition():
                await self._stepped.wait()

    async def _keep_indexing(self) -> None:
        """Steps the indexer for ever. A search cuts short any pause, even one after a failure."""
        retry = FIRST_RETRY_SECONDS
        while True:
            self._woken, asked, before = anyio.Event(), self._asked, self._index.progress
            try:
                more = await self._indexer.step(model_wanted=asked > self._served)
            except Exception as error:  # The host does not restart a service that raises.
                self._record_failure(error)
                pause, retry = retry, min(2 * retry, LONGEST_RETRY_SECONDS)
            else:
                pause = 0 if more else POLL_SECONDS
                if not more or self._index.progress != before:
                    self._last_error, retry = None, FIRST_RETRY_SECONDS
            if pause:
                self._served = asked
            self._stepped.set()
            self._stepped = anyio.Event()
            with anyio.move_on_after(pause):
                await self._woken.wait()

    def _record_failure(self, error: Exception) -> None:
        """Remembers an error for the next search to show, and logs it unless it is a repeat."""
        self._indexer.recheck_model()
        expected = isinstance(error, Unavailable | Damaged | OSError)
        reason = str(error) if expected else repr(error)
        if reason != self._last_error:
            trace = None if expected else error
            log.warning("semantic search: %s. It will be tried again", reason, exc_info=trace)
        self._last_error = reason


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
        self._unread = 0

    @property
    def behind(self) -> int:
        """Roughly how many messages are still to be read, or to be read again."""
        return max(self._unread, int(self._index.progress.walk_cursor is not None))

    async def step(self, *, model_wanted: bool) -> bool:
        """Does a bounded piece of work, and returns whether there may be more.

        `model_wanted` means that a search is waiting, so the model is loaded even if there is
        nothing to embed.
        """
        if not (self._resumed and self._index.is_open):
            await self._resume()
        progress, rendering = self._index.progress, self._context.history.rendering
        source_changed = progress.signature and progress.source != self._settings.source
        if (model_wanted or source_changed) and not self._model_checked:
            await self._check_model()
            return True
        if progress.rendering != rendering:
            # With no signature nothing has been stored, so start from the beginning with no walk.
            start = {"walk_cursor": 0} if progress.signature else {"cursor": 0}
            await self._save(rendering=rendering, walk=progress.walk + 1, **start)
        # New messages come first, so that a long walk does not delay finding what was just said.
        return await self._read_new() or await self._continue_walk()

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
        changes: dict[str, Any] = {"cursor": page.cursor}
        if page.entries:
            changes |= {"landmark": _landmark(page.entries[-1]), "landmark_cursor": progress.cursor}
        await self._store(page, **changes)
        return True

    async def _continue_walk(self) -> bool:
        """Reads one more page of the walk, or finishes it. Returns whether one was under way."""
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
        """Embeds a page's new passages, and stores its entries with these changes to progress."""
        self._unread = page.remaining + len({entry.id for entry in page.entries})
        records, texts = await self._index.prepare(
            page.entries, with_notes=self._settings.include_private_tools
        )
        if texts and not self._model_checked:
            # The check may empty the index, so this page is left for the next step to read again.
            await self._check_model()
            return
        for start in range(0, len(texts), self._settings.batch_size):
            batch = texts[start : start + self._settings.batch_size]
            await self._index.add_vectors(batch, await self._model.embed_accepted(batch))
        await self._index.put(evolve(self._index.progress, **changes), records)
        self._unread = page.remaining

    async def _save(self, **changes: Any) -> None:
        await self._index.put(evolve(self._index.progress, **changes))

    async def _feed(self, after: int) -> HistoryFeed:
        return await self._context.history.feed(after, PAGE_SIZE, "semantic")


def _landmark(entry: HistoryEntry) -> str:
    return f"{entry.id} {entry.time.isoformat()}"
