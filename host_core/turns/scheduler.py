"""Gives each waiting conversation a turn: one turn at a time, the longest waiting first."""

import logging
import math
from collections.abc import Awaitable, Callable

import anyio

from host_core.clock import Clock
from host_core.servers.registry import ServerRegistry
from host_core.speech.places import PlaceResolver
from host_core.store import turns, waiting
from host_core.store.database import Store, StoreError
from host_core.store.turns import Turn
from host_core.store.waiting import Conversation
from host_core.tasks import Signal, backoff
from host_core.turns.inbox import Inbox
from host_core.turns.limits import TokenMeter
from host_core.turns.turn import Start
from host_core.values.places import Place

log = logging.getLogger("mcpl_host.turns")

SETTLING_SECONDS = 3
"""How long a turn waits for all servers to connect at start-up, or for a server that has just
connected to register the turn's channel.
"""
STARTING_SECONDS = 30
"""How long a turn waits for its own server to connect at start-up, so that it has its tools."""


class Scheduler:
    """Reads the queue of wakes from the store, and calls `run_turn` for one turn after another.

    A turn that is unfinished in the store comes first. That is how a turn resumes after a crash.
    """

    def __init__(
        self,
        run_turn: Callable[[Turn, Start], Awaitable[None]],
        inbox: Inbox,
        places: PlaceResolver,
        meter: TokenMeter,
        registry: ServerRegistry,
        store: Store,
        clock: Clock,
        home: Place | None,
    ) -> None:
        self._run_turn = run_turn
        self._inbox = inbox
        self._places = places
        self._meter = meter
        self._registry = registry
        self._store = store
        self._clock = clock
        self._home = home
        self._started_at = clock.monotonic()
        self._store_has_failed = False
        self._may_have_work = Signal(inbox.woken, registry.changed)  # It fires when either does.
        self._idle_as_of: float = -1
        """The value of `Inbox.wakes` when the scheduler last found nothing to do.

        The scheduler counts as idle until `Inbox.wakes` exceeds this.
        """

        self._became_idle = Signal()

    async def wait_idle(self) -> None:
        """Waits until no turn is running or due."""
        await self._became_idle.until(lambda: self._idle_as_of >= self._inbox.wakes)

    async def run(self) -> None:
        pauses = backoff(1)
        try:
            while True:
                try:
                    await self._step()
                    pauses = backoff(1)
                except Exception as error:
                    self._store_has_failed = isinstance(error, StoreError)
                    # The turn is still unfinished in the store, so the next step resumes it.
                    log.error("a turn failed: %s", error, exc_info=not self._store_has_failed)
                    await anyio.sleep(next(pauses))
        finally:
            self._mark_idle(math.inf)

    async def _step(self) -> None:
        """Runs one turn if one is due. Otherwise it waits until one may be."""
        store, changed, wakes = self._store, self._may_have_work.next(), self._inbox.wakes
        reads = store.submit(turns.unfinished), store.submit(waiting.conversations)
        unfinished, conversations = await reads[0].wait(), await reads[1].wait()
        now = self._clock.now()
        if delay := self._meter.seconds_to_wait:
            delay = min(delay, 60)  # Look again soon, in case the clock is corrected.
            self._mark_idle(self._inbox.wakes)
        elif unfinished:
            delay = self._delay_for_servers(unfinished[0].conversation, SETTLING_SECONDS)
            if delay <= 0:
                start: Start = "retried" if self._store_has_failed else "resumed"
                return await self._run_turn(unfinished[0], start)
        else:
            delay = math.inf
            for conversation, due in conversations:
                for_servers = self._delay_for_servers(conversation, STARTING_SECONDS)
                if (delay := min(delay, max(due - now, for_servers))) <= 0:
                    return await self._begin(conversation)
            if all(due > now for _, due in conversations):
                self._mark_idle(wakes)
        with anyio.move_on_after(delay):
            await changed.wait()
        return None

    async def _begin(self, conversation: Conversation) -> None:
        self._idle_as_of = -1
        place = conversation.place or self._home
        caveat = self._places.caveat(place)
        turn = await self._store.run(self._inbox.begin_turn, conversation, place, caveat)
        await self._run_turn(turn, "new")

    def _mark_idle(self, as_of: float) -> None:
        self._idle_as_of = as_of
        self._became_idle.fire()

    def _delay_for_servers(self, conversation: Conversation, for_its_server: float) -> float:
        """Returns how many more seconds a turn should wait for servers that are still starting."""
        servers, place = self._registry.servers, conversation.place or self._home
        until = [-math.inf]
        if not all(server.attempted for server in servers.values()):
            until.append(self._started_at + SETTLING_SECONDS)
        if place and (server := servers.get(place.server_id)):
            if not server.attempted:
                until.append(self._started_at + for_its_server)
            elif server.ready and place.channel_id not in server.channels:
                until.append(server.ready_changed_at + SETTLING_SECONDS)
        return max(until) - self._clock.monotonic()
