"""Reads the notes that plugins keep in the model's context, within limits on time and size.

A note is added to the end of the context only when its text has changed, so the provider's cache
keeps hitting. `layout.py` keeps the latest text of each note through every cut.
"""

from functools import partial

import anyio
from attrs import define, field

from host_core.clock import deadline_in
from host_core.plugins.catalog import Catalog
from host_core.store import context
from host_core.store.database import Store
from host_core.tasks import Promise, TaskPool, plugin_code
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
    _overdue: set[str] = field(factory=set, init=False)
    """The notes whose last read is still running, past its time. They are not read again yet."""

    _orphans: set[str] = field(factory=set, init=False)
    """The notes of earlier runs whose plugins are gone. The next turn withdraws them."""

    async def load(self) -> None:
        in_force = await self._store.load(context.notes) or {}
        self._orphans = in_force.keys() - self._catalog.notes.keys()

    async def refresh(self, turn: TurnInfo) -> None:
        if texts := await self.read(turn):
            await self._store.run(context.update_notes, texts)
            self._orphans.clear()

    async def read(self, turn: TurnInfo) -> dict[str, str]:
        """Returns each note's text, in the order of the plugins.

        A source that fails is reported and left out, so its note stays as it was.
        """
        sources, texts = self._catalog.notes, dict.fromkeys(self._orphans, "")
        deadline = deadline_in(READ_SECONDS)
        # Each read has a task of its own, because one that is in a thread cannot be cancelled.
        reads = {
            name: self._pool.submit(partial(self._read, source, turn, deadline))
            for name, (_, source) in sources.items()
            if name not in self._overdue
        }
        for name, (plugin, _) in sources.items():
            try:
                if name not in reads:
                    raise TimeoutError("its last read has still not returned")
                texts[name] = await self._wait(name, reads[name], deadline)
            except Exception as error:
                self._catalog.report(plugin, f"the note {name}", error)
        return texts

    async def _wait(self, name: str, read: Promise[str], deadline: float) -> str:
        with anyio.CancelScope(deadline=deadline):
            await read.wait()
        if read.done:
            return read.result()
        self._overdue.add(name)
        read.then(lambda _: self._overdue.discard(name))
        read.otherwise(lambda _: self._overdue.discard(name))
        raise _too_slow()

    async def _read(self, source: NoteSource, turn: TurnInfo, deadline: float) -> str:
        self._catalog.current_turn.set(turn)  # The turn of a preview is not running.
        with anyio.CancelScope(deadline=deadline), plugin_code():
            if not isinstance(text := await source.read(turn), str | None):
                raise TypeError(f"it returned {text!r:.200}. Return a string, or None for no note")
            text = (text or "").strip()
            clipped = "\n[Clipped.]" if len(text) > LONGEST_NOTE else ""
            return repair_surrogates(text[:LONGEST_NOTE] + clipped)
        raise _too_slow()


def _too_slow() -> TimeoutError:
    return TimeoutError(f"it took more than {READ_SECONDS} s")
