"""Stored messages as text, for plugins."""

from collections.abc import Callable, Sequence

from attrs import frozen

from host_core.history import messages
from host_core.history.store import Store
from host_core.values.content import Block
from host_core.values.context import HistoryEntry, Purpose


@frozen
class Feed:
    _store: Store
    _render: Callable[[Block, Purpose], str]

    async def __call__(self, after: int, limit: int, purpose: Purpose) -> Sequence[HistoryEntry]:
        return [
            HistoryEntry(
                cursor=message.id,
                kind=message.kind,
                time=message.time,
                author=message.author,
                place=message.place,
                text="\n".join(filter(None, (self._render(b, purpose) for b in message.content))),
            )
            for message in await self._store.run(messages.by_arrival, after, limit)
        ]
