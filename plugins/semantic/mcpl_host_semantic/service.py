"""The background service that keeps the index up to date with history, and answers searches."""

import logging
from collections.abc import Callable

import anyio
from attrs import frozen

from host_core import Erasure, HistoryScope, PluginContext
from mcpl_host_semantic.embedding import Model, Unavailable
from mcpl_host_semantic.index import Counts, Damaged, Index
from mcpl_host_semantic.indexer import Indexer
from mcpl_host_semantic.readable import ReadableSearch
from mcpl_host_semantic.selection import Hit, Selection

log = logging.getLogger("mcpl_host.semantic")

POLL_SECONDS = 3
FIRST_RETRY_SECONDS = 1
LONGEST_RETRY_SECONDS = 300
# How long a search waits for the model to load, and then for the index to catch up.
LOAD_SECONDS = 15
CATCH_UP_SECONDS = 2
# The host gives a ranker 2 seconds. Only a small part of that may go to loading the vectors.
RANK_SECONDS = 1.5
RANK_LOAD_SECONDS = 0.3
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
        """Runs the indexer. Call it outside any turn, or history would hide some circles."""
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
        search = self._readable_search()
        try:
            vector = await self._embed(query)
            if not self.context.history.may_read():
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
        search = self._readable_search()
        selection = Selection.within(scope, limit=count, summaries=False, allow_partial=True)
        hits: list[Hit] = []
        try:
            with anyio.move_on_after(RANK_SECONDS):
                with anyio.move_on_after(RANK_LOAD_SECONDS) as loading:
                    await self._index.load()
                if loading.cancelled_caught:
                    self._woken.set()  # The indexer loads the rest.
                hits = await search.best(await self._embed(question), selection)
        except (Unavailable, Damaged) as error:
            log.warning("semantic search: a ranking failed, because %s", error)
            self._indexer.recheck_model()
        scores: dict[str, float] = {}
        for hit in hits:  # A reply that went to several places has a hit for each.
            scores.setdefault(hit.message, hit.score)
        return scores

    async def erase(self, erasure: Erasure) -> None:
        """The plugin's `Eraser`. It needs neither a running host nor the model."""
        await self._index.erase(erasure.message_ids, erasure.changed_ids)
        if erasure.changed_ids:
            self._woken.set()

    def _readable_search(self) -> ReadableSearch:
        history, settings = self.context.history, self.context.settings
        return ReadableSearch(history, self._index, self._model, settings.batch_size)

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
