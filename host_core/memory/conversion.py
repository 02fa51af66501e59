"""Has plugins convert the files in incoming messages, after those are stored and acknowledged.

No turn is given a message until that is done, and only its own conversation waits. The queue is in
the store, so a restart carries on.
"""

from collections.abc import Callable, Sequence
from datetime import datetime

import anyio

from host_core.clock import Clock
from host_core.plugins.catalog import Catalog
from host_core.store import conversions
from host_core.store.database import Store, StoreError
from host_core.store.messages import StoredMessage
from host_core.tasks import Signal, backoff, plugin_code
from host_core.values.content import Block, Content, Image, Text
from host_core.values.errors import ToolError
from host_core.values.memory import Converter
from host_core.values.places import Conversation

AT_ONCE = 4
"""How many conversations have their files converted at the same time."""

LONGEST_WAIT_SECONDS = 120
"""A file that has waited this long is not converted, so that a flood cannot silence its room."""


class Conversions:
    """Works through the queue. `on_converted` is called when a conversation may have its turn."""

    def __init__(
        self, catalog: Catalog, store: Store, clock: Clock, on_converted: Callable[[], None]
    ) -> None:
        self._catalog = catalog
        self._store = store
        self._clock = clock
        self._on_converted = on_converted
        self._started_at = clock.now()
        self._busy: set[Conversation | None] = set()
        self._may_have_work = True
        self._is_reading = False
        self._changed = Signal()

    def wants(self, content: Sequence[Content]) -> bool:
        """Whether a converter accepts any of these blocks. If so, queue the message at once."""
        return bool(self._catalog.converters) and any(map(self._converter_for, content))

    def announce_work(self) -> None:
        self._may_have_work = True
        self._changed.fire()

    @property
    def is_idle(self) -> bool:
        return not (self._may_have_work or self._is_reading or self._busy)

    async def wait_idle(self) -> None:
        await self._changed.until(lambda: self.is_idle)

    async def run(self) -> None:
        pauses = backoff(1)
        async with anyio.create_task_group() as tasks:
            while True:
                await self._changed.until(lambda: self._may_have_work and len(self._busy) < AT_ONCE)
                try:
                    if message := await self._take_next():
                        tasks.start_soon(self._convert, message)
                except StoreError:  # The store has reported it.
                    await anyio.sleep(next(pauses))
                    self.announce_work()
                else:
                    pauses = backoff(1)

    async def _take_next(self) -> StoredMessage | None:
        self._may_have_work, self._is_reading = False, True
        try:
            if message := await self._store.run(conversions.next_message, set(self._busy)):
                self._busy.add(message.conversation)
                self._may_have_work = True
            return message
        finally:
            self._is_reading = False
            self._changed.fire()

    async def _convert(self, message: StoredMessage) -> None:
        since = max(datetime.fromisoformat(message.time).timestamp(), self._started_at)
        content: list[Block] = []
        for block in message.content:
            is_late = self._clock.now() - since > LONGEST_WAIT_SECONDS
            content += (
                await self._converted(block, is_late) if isinstance(block, Content) else [block]
            )
        await self._store.run_until_stored(conversions.finish, message, content)
        self._busy.remove(message.conversation)
        self._on_converted()
        self.announce_work()

    async def _converted(self, block: Content, is_late: bool) -> Sequence[Content]:
        if (found := self._converter_for(block)) is None:
            return [block]
        plugin, converter = found
        problem = "too many files were waiting"
        try:
            if not is_late:
                problem = f"it took over {converter.timeout_seconds:g} s"
                with anyio.move_on_after(converter.timeout_seconds), plugin_code():
                    blocks = tuple(await converter.convert(block))
                    if not all(isinstance(each, Content) for each in blocks):
                        raise TypeError("a converter returns Text, Image and Attachment blocks")
                    return blocks
        except ToolError as error:
            problem = str(error).rstrip(".")
        except Exception as error:
            self._catalog.report(plugin, "mcpl_converters", error)
            problem = f"plugin {plugin!r} failed"
        note = Text(f"[A file could not be converted: {problem}.]")
        return [note] if isinstance(block, Image) else [block, note]  # An image may be huge.

    def _converter_for(self, block: Content) -> tuple[str, Converter] | None:
        for plugin, converter in self._catalog.converters.values():
            try:
                if converter.accepts(block):
                    return plugin, converter
            except Exception as error:
                self._catalog.report(plugin, "mcpl_converters", error)
        return None
