"""Reads the notes that plugins keep in the model's context, within limits on time and size.

A note is added to the end of the context only when its text has changed, so the provider's cache
keeps hitting. `layout.py` keeps the latest text of each note through every cut.
"""

import anyio
from attrs import define, field

from host_core.plugins.catalog import Catalog
from host_core.store import context
from host_core.store.database import Store
from host_core.tasks import plugin_code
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
        texts: dict[str, str] = {}

        async def read_one(plugin: str, source: NoteSource) -> None:
            self._catalog.current_turn.set(turn)  # A preview's turn is not running.
            try:
                texts[source.name] = await _read(source, turn)
            except Exception as error:
                self._catalog.report(plugin, f"the note {source.name}", error)

        if sources := self._catalog.notes:
            async with anyio.create_task_group() as tasks:
                for plugin, source in sources.values():
                    tasks.start_soon(read_one, plugin, source)
        read = {name: texts[name] for name in sources if name in texts}
        return dict.fromkeys(self._orphans, "") | read


async def _read(source: NoteSource, turn: TurnInfo) -> str:
    with anyio.move_on_after(READ_SECONDS), plugin_code():
        if not isinstance(text := await source.read(turn), str | None):
            raise TypeError(f"it returned {text!r:.200}. Return a string, or None for no note")
        text = (text or "").strip()
        return repair_surrogates(text[:LONGEST_NOTE] + "\n[Clipped.]" * (len(text) > LONGEST_NOTE))
    raise TimeoutError(f"it took more than {READ_SECONDS} s")
