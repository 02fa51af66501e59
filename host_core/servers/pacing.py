"""Keeps one server's requests to its platform's pace."""

import math
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

import anyio
from anyio.lowlevel import checkpoint_if_cancelled
from attrs import define

from host_core.tasks import Signal
from host_core.values.limits import Pace


@define(eq=False)
class _Use:
    channel_id: str | None
    counts_until: float = math.inf


class Pacer:
    def __init__(self) -> None:
        self._uses: list[_Use] = []
        self._ended = Signal()

    @asynccontextmanager
    async def turn(self, pace: Pace | None, channel_id: str | None) -> AsyncIterator[None]:
        """A request counts from its answer, since nobody knows how late the platform saw it.

        A cancelled task never gets its turn, even if it has nothing to wait for.
        """
        await checkpoint_if_cancelled()
        if pace is None:
            yield
            return
        while len(counted := self._counted(pace, channel_id)) >= pace.count:
            with anyio.CancelScope(deadline=min(use.counts_until for use in counted)):
                await self._ended.next().wait()
        self._uses.append(use := _Use(channel_id))
        try:
            yield
        finally:
            use.counts_until = anyio.current_time() + pace.seconds
            self._ended.fire()

    def _counted(self, pace: Pace, channel_id: str | None) -> list[_Use]:
        self._uses = [use for use in self._uses if use.counts_until > anyio.current_time()]
        return [use for use in self._uses if not pace.per_channel or use.channel_id == channel_id]
