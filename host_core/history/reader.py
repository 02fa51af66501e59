"""Reads beside the store's writer, off the event loop, so that no query holds up a turn."""

import json
import signal
import sqlite3
import sys
import threading
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from typing import Concatenate, ParamSpec, TypeVar

import anyio

from host_core.history import search, store
from host_core.history.store import Db
from host_core.values.errors import HostError, ToolError
from host_core.values.history import HistoryPage, HistoryQuery, HistoryScope

P = ParamSpec("P")
T = TypeVar("T")

AT_ONCE = 4
REGEX_SECONDS = 30

_REGEX_WORKER = Path(__file__).with_name("regex_worker.py")
_TOO_SLOW = "query: that regex takes too long. Simplify it, or narrow the range"


class Reader:
    def __init__(self, folder: Path) -> None:
        self._folder = folder
        # Its own, so that a flood of searches leaves plugins their threads.
        self._limiter = anyio.CapacityLimiter(AT_ONCE)

    async def run(
        self, read: Callable[Concatenate[Db, P], T], *args: P.args, **kwargs: P.kwargs
    ) -> T:
        """`read` sees one moment of the store, and is interrupted if this is cancelled."""
        abandoned = threading.Event()

        def work() -> T:
            with closing(store.connect(self._folder, "ro")) as db:
                db.set_progress_handler(abandoned.is_set, 1_000_000)
                db.execute("BEGIN")
                return read(db, *args, **kwargs)

        try:
            return await anyio.to_thread.run_sync(
                work, abandon_on_cancel=True, limiter=self._limiter
            )
        except sqlite3.Error as error:
            raise HostError(f"cannot read the store in {self._folder}: {error}") from None
        finally:
            abandoned.set()

    async def search_by_regex(
        self, query: HistoryQuery, scope: HistoryScope, limit: int, cursor: int | None, order: str
    ) -> HistoryPage:
        sql, parameters = await self.run(search.for_regex, query.text, scope, cursor, order)
        job = {
            "uri": store.uri(self._folder, "ro"),
            "sql": sql,
            "parameters": parameters,
            "pattern": query.text,
            "case_sensitive": query.case_sensitive,
            "count": limit + 1,
            "seconds": REGEX_SECONDS,
        }
        command = [sys.executable, "-I", "-S", str(_REGEX_WORKER)]
        async with self._limiter:
            done = await anyio.run_process(command, input=json.dumps(job).encode(), check=False)
        if -done.returncode in (signal.SIGALRM, signal.SIGVTALRM):
            raise ToolError(_TOO_SLOW)
        if done.returncode:
            cause = done.stderr.decode(errors="replace").strip().rpartition("\n")[2]
            raise ToolError(f"query: the regex search failed ({cause or done.returncode})")
        answer = json.loads(done.stdout)
        if "invalid" in answer:
            raise ToolError(f"query is not a valid regex: {answer['invalid'][:200]}")
        return await self.run(search.page_of, answer["hits"], limit)
