"""Reads the notes that plugins keep in the model's context, within limits on time and size.

A note is added to the end of the context only when its text has changed, so the provider's cache
keeps hitting. `layout.py` keeps the latest text of each note through every cut.
"""

from contextlib import suppress
from contextvars import ContextVar
from functools import partial

import anyio
from attrs import define, field

from host_core.clock import deadline_in
from host_core.plugins.catalog import Catalog
from host_core.store import context
from host_core.store.database import Store
from host_core.tasks import TaskPool, plugin_code
from host_core.values.errors import HostError
from host_core.values.text import repair_surrogates
from host_core.values.turns import NoteSource, TurnInfo

READ_SECONDS = 5
"""How long a turn waits for its notes. All of them are read at once."""

LONGEST_NOTE = 8000
"""The most characters that a note may have. The rest is cut off."""


@define
class Notes:
    """Brings the notes in the context up to date with their sources."""

    _catalog: Catalog
    _store: Store
    _pool: TaskPool
    _deadlines: dict[str, list[float]] = field(factory=dict, init=False)
    """For each note, the deadlines of its reads that are still running."""

    _is_reading: ContextVar[bool] = field(
        factory=lambda: ContextVar("is_reading", default=False), init=False
    )

    async def refresh(self, turn: TurnInfo) -> None:
        """Reads the notes and queues their write, which shares a commit with the next layout."""
        if texts := await self.read(turn):
            self._store.submit(context.update_notes, turn.id, texts)

    async def read(self, turn: TurnInfo) -> dict[str, str]:
        """Returns each note's text, in the order of the plugins.

        A source that fails is reported and left out, so its note stays as it was.
        """
        if self._is_reading.get():
            raise HostError("a note cannot ask for a context, since that would read the note again")
        sources, deadline = self._catalog.notes, deadline_in(READ_SECONDS)
        # Each read has a task of its own, because one that is in a thread cannot be cancelled.
        reads = {
            name: self._pool.submit(partial(self._read, source, turn, deadline))
            for name, (_, source) in sources.items()
        }
        texts = {}
        for name, (plugin, _) in sources.items():
            try:
                with anyio.CancelScope(deadline=deadline), suppress(Exception):
                    await reads[name].wait()
                if not reads[name].done:
                    raise _too_slow()
                texts[name] = reads[name].result()
            except Exception as error:
                self._catalog.report(plugin, f"the note {name}", error)
        return texts

    async def _read(self, source: NoteSource, turn: TurnInfo, deadline: float) -> str:
        running = self._deadlines.setdefault(source.name, [])
        if running and running[0] <= deadline_in(0):
            raise TimeoutError("an earlier read has still not returned")
        self._is_reading.set(True)
        self._catalog.current_turn.set(turn)  # The turn of a preview is not running.
        running.append(deadline)
        try:
            with anyio.CancelScope(deadline=deadline), plugin_code():
                return _as_note(await source.read(turn))
        finally:
            running.remove(deadline)
        raise _too_slow()


def _as_note(answer: object) -> str:
    if not isinstance(answer, str | None):
        raise TypeError(f"it returned {answer!r:.200}. Return a string, or None for no note")
    text = (answer or "").strip()
    clipped = "\n[Clipped.]" if len(text) > LONGEST_NOTE else ""
    return repair_surrogates(text[:LONGEST_NOTE] + clipped)


def _too_slow() -> TimeoutError:
    return TimeoutError(f"it took more than {READ_SECONDS} s")
