"""Gives each waiting conversation a turn, one at a time, the longest waiting first."""

import logging
import math
import time

import anyio

from host_core.history import turns, waiting
from host_core.history.store import StoreError
from host_core.history.waiting import Conversation
from host_core.servers.registry import Registry
from host_core.tasks import Signal, backoff
from host_core.turns import agenda
from host_core.turns.turn import Start, TurnParts, TurnRun
from host_core.values.places import Place

log = logging.getLogger("mcpl_host.turns")

SETTLING_SECONDS = 3
"""For servers to connect at start-up, and for one that has connected to register a channel."""
STARTING_SECONDS = 30
"""For a conversation's own server to connect at start-up, so that the turn has its tools."""


class Scheduler:
    def __init__(self, parts: TurnParts, registry: Registry) -> None:
        self._parts = parts
        self._registry = registry
        self._started_at = anyio.current_time()
        self._wakes = 0
        self._store_has_failed = False
        self._idle = False
        self._idle_changed = Signal()

    def wake(self) -> None:
        self._wakes += 1
        self._idle = False
        self._registry.changed.fire()

    async def wait_idle(self) -> None:
        await self._idle_changed.until(lambda: self._idle)

    async def run(self) -> None:
        try:
            await self._keep_stepping()
        finally:
            self._set_idle()

    def _set_idle(self) -> None:
        self._idle = True
        self._idle_changed.fire()

    async def _keep_stepping(self) -> None:
        pauses = backoff(1)
        while True:
            try:
                await self._step()
                pauses = backoff(1)
            except Exception as error:
                self._store_has_failed = isinstance(error, StoreError)
                # The turn is still unfinished in the store, so the next step resumes it.
                log.error("a turn failed: %s", error, exc_info=not self._store_has_failed)
                await anyio.sleep(next(pauses))

    async def _step(self) -> None:
        """Runs a turn, or else waits for a reason to look again."""
        store, changed, wakes = self._parts.store, self._registry.changed.next(), self._wakes
        unfinished, queued = store.submit(turns.unfinished), store.submit(waiting.conversations)
        interrupted, conversations = await unfinished.wait(), await queued.wait()
        now = time.time()
        if delay := self._parts.meter.seconds_to_wait:
            delay = min(delay, 60)  # The clock may be put right meanwhile.
            self._set_idle()
        elif interrupted:
            delay = self._patience(interrupted[0].conversation, SETTLING_SECONDS)
            if delay <= 0:
                start: Start = "retried" if self._store_has_failed else "resumed"
                return await TurnRun(self._parts, interrupted[0]).run(start)
        else:
            delay = math.inf
            for conversation, due in conversations:
                delay = min(delay, max(due - now, self._patience(conversation, STARTING_SECONDS)))
                if delay <= 0:
                    return await self._begin(conversation)
            if wakes == self._wakes and all(due > now for _, due in conversations):
                self._set_idle()
        with anyio.move_on_after(delay):
            await changed.wait()
        return None

    async def _begin(self, conversation: Conversation) -> None:
        self._idle, place = False, self._place(conversation)
        turn = await self._parts.store.run(
            agenda.begin, self._parts.loops, conversation, place, self._remark(place)
        )
        await TurnRun(self._parts, turn).run("new")

    def _place(self, conversation: Conversation) -> Place | None:
        home = self._parts.agent.home
        return conversation.place or (home.place if home else None)

    def _remark(self, place: Place | None) -> str:
        channel = self._registry.get(place.destination) if place else None
        if place is None or channel is None:
            return ""
        if channel.inbound_only:
            return "That channel is inbound-only, so nothing can be posted there."
        if place.thread_id and self._parts.speech.poster.courier.landing(place) != place:
            return "Its server may choose the thread in which a reply lands."
        return ""

    def _patience(self, conversation: Conversation, for_its_server: float) -> float:
        """For how many more seconds a turn is worth putting off."""
        servers, place = self._registry.servers, self._place(conversation)
        until = [-math.inf]
        if not all(server.attempted for server in servers.values()):
            until.append(self._started_at + SETTLING_SECONDS)
        if place and (server := servers.get(place.server_id)):
            if not server.attempted:
                until.append(self._started_at + for_its_server)
            elif server.ready and place.channel_id not in server.channels:
                until.append(server.changed_at + SETTLING_SECONDS)
        return max(until) - anyio.current_time()
