"""Keeps a round's sends to one server in the order written, while its other calls overlap."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import anyio
from attrs import define, field


@define
class SendOrder:
    _tickets: list[tuple[str | None, anyio.Event]] = field(factory=list)
    prose: anyio.Event | None = None
    """If the round's prose stands at this point in the order: set once it has been dealt with."""

    def ticket(
        self, server_id: str | None, *, after_prose: bool
    ) -> AbstractAsyncContextManager[None]:
        """Takes a place in line now. A send whose server is not yet known is in every line."""
        ahead = [
            done
            for other, done in self._tickets
            if server_id is None or other is None or other == server_id
        ]
        ahead += [self.prose] if self.prose and after_prose else []
        self._tickets.append((server_id, done := anyio.Event()))
        return _turn(ahead, done)

    def so_far(self) -> "SendOrder":
        """For a tool's own calls, which wait only for those that were written before it."""
        return SendOrder(list(self._tickets), self.prose)


@asynccontextmanager
async def _turn(ahead: list[anyio.Event], done: anyio.Event) -> AsyncIterator[None]:
    try:
        for earlier in ahead:
            await earlier.wait()
        yield
    finally:
        done.set()
