"""Keeps a round's sends to one server in the order written, while its other calls overlap."""

from collections.abc import AsyncIterator
from contextlib import AbstractAsyncContextManager, asynccontextmanager

import anyio


class SendOrder:
    def __init__(self) -> None:
        self._tickets: list[tuple[str | None, anyio.Event]] = []

    def ticket(self, server_id: str | None) -> AbstractAsyncContextManager[None]:
        """Takes a place in line now. A send whose server is not yet known is in every line."""
        ahead = [
            done
            for other, done in self._tickets
            if server_id is None or other is None or other == server_id
        ]
        self._tickets.append((server_id, done := anyio.Event()))
        return _turn(ahead, done)


@asynccontextmanager
async def _turn(ahead: list[anyio.Event], done: anyio.Event) -> AsyncIterator[None]:
    try:
        for earlier in ahead:
            await earlier.wait()
        yield
    finally:
        done.set()
