"""Runs the indexer beside the host, and answers searches."""

import logging
from collections.abc import Callable

import anyio
from attrs import frozen

from host_core import PluginContext
from mcpl_host_semantic.embedding.embedder import Unavailable
from mcpl_host_semantic.embedding.model import Model
from mcpl_host_semantic.index import Counts, Damaged, Hit, Index, Selection
from mcpl_host_semantic.indexer import Indexer

log = logging.getLogger("mcpl_host.semantic")

POLL_SECONDS = 3
FIRST_RETRY_SECONDS = 1
LONGEST_RETRY_SECONDS = 300
LOAD_SECONDS = 15
CATCH_UP_SECONDS = 2


@frozen
class Answer:
    hits: list[Hit]
    counts: Counts
    behind: int
    last_error: str | None


class Service:
    def __init__(self, context: PluginContext) -> None:
        self.context = context
        self._model = Model(context.settings)
        self._index = Index(lambda: context.data_dir / "index.sqlite3")
        self._indexer = Indexer(context, self._index, self._model)
        self._last_error: str | None = None
        # A search takes a number. It is served by a step that began later and ended the work.
        self._asked = self._served = 0
        self._woken, self._stepped = anyio.Event(), anyio.Event()

    async def run(self) -> None:
        try:
            await self._keep_indexing()
        finally:
            await self._index.close()
            self._model.close()

    async def search(self, query: str, selection: Selection) -> Answer:
        """Raises `Unavailable`."""
        await self._catch_up()
        if not self._indexer.searchable:
            raise Unavailable(self._last_error or "the model is still being downloaded or loaded")
        # Read first, or the answer could claim entries that arrived after the ranking.
        behind, last_error = self._indexer.behind, self._last_error
        try:
            (vector,) = await self._model.embed([query])
            hits = await self._index.search(vector, selection)
            return Answer(hits, await self._index.counts(), behind, last_error)
        except Unavailable:
            self._indexer.doubt_model()
            raise
        except Damaged as error:
            self._woken.set()
            raise Unavailable(str(error)) from error

    async def _catch_up(self) -> None:
        number = self._asked = self._asked + 1
        self._woken.set()
        await self._until(lambda: self._served >= number or self._indexer.searchable, LOAD_SECONDS)
        await self._until(lambda: self._served >= number, CATCH_UP_SECONDS)

    async def _until(self, condition: Callable[[], bool], seconds: float) -> None:
        with anyio.move_on_after(seconds):
            while not condition():
                await self._stepped.wait()

    async def _keep_indexing(self) -> None:
        retry = FIRST_RETRY_SECONDS
        while True:
            self._woken, asked, before = anyio.Event(), self._asked, self._index.progress
            try:
                more = await self._indexer.step(model_wanted=asked > self._served)
            except Exception as error:  # The host would not start this service again.
                self._failed(error)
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

    def _failed(self, error: Exception) -> None:
        self._indexer.doubt_model()
        expected = isinstance(error, Unavailable | Damaged | OSError)
        reason = str(error) if expected else repr(error)
        if reason != self._last_error:
            trace = None if expected else error
            log.warning("semantic search: %s. It will be tried again", reason, exc_info=trace)
        self._last_error = reason
