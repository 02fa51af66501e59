"""Gives each waiting conversation a turn: one turn at a time, the longest waiting first."""

import logging
import math
from collections.abc import Awaitable, Callable, Sequence

import anyio

from host_core.clock import Clock
from host_core.health import Health
from host_core.servers.registry import ServerRegistry
from host_core.speech.places import PlaceResolver
from host_core.store import turns, waiting
from host_core.store.database import Store, StoreDamaged, StoreError
from host_core.store.turns import Turn
from host_core.store.waiting import Conversation
from host_core.tasks import EventBus, Shutdown, Signal, backoff
from host_core.turns.failover import Failover
from host_core.turns.inbox import Inbox
from host_core.turns.limits import TokenMeter
from host_core.turns.outage_reply import OutageReply
from host_core.turns.turn import Start
from host_core.values.events import TurnEnded
from host_core.values.places import Place
from host_core.values.text import describe_error

log = logging.getLogger("mcpl_host.turns")

SETTLING_SECONDS = 3
"""How long a turn waits for all servers to connect at start-up, or for a server that has just
connected to register the turn's channel.
"""
STARTING_SECONDS = 30
"""How long a turn waits for its own server to connect at start-up, so that it has its tools."""

AWAITED_RETRY_SECONDS = 10
"""If a message arrives in an outage, `wait_idle` waits for the next try if that is this near."""


class Scheduler:
    """Reads the queue of wakes from the store, and calls `run_turn` for one turn after another.

    A turn that is unfinished in the store comes first. That is how a turn resumes after a crash
    or a pause, and why no other turn begins while one is paused.
    """

    def __init__(
        self,
        run_turn: Callable[[Turn, Start, str], Awaitable[None]],
        inbox: Inbox,
        places: PlaceResolver,
        meter: TokenMeter,
        models: Failover,
        outage_reply: OutageReply,
        registry: ServerRegistry,
        store: Store,
        health: Health,
        shutdown: Shutdown,
        events: EventBus,
        clock: Clock,
        home: Place | None,
    ) -> None:
        self._run_turn = run_turn
        self._inbox = inbox
        self._places = places
        self._meter = meter
        self._models = models
        self._outage_reply = outage_reply
        self._health = health
        self._shutdown = shutdown
        self._events = events
        self._registry = registry
        self._store = store
        self._clock = clock
        self._home = home
        self._started_at = clock.monotonic()
        self._failure: Exception | None = None
        """What made the latest step fail, if it did."""

        self._may_have_work = Signal(inbox.woken, registry.changed, models.changed)
        self._wakes_at_last_try = 0
        self._idle_as_of: float = -1
        """The value of `Inbox.wakes` when the scheduler last found nothing to do.

        The scheduler counts as idle until `Inbox.wakes` exceeds this.
        """

        self._became_idle = Signal()

    async def wait_idle(self) -> None:
        """Waits until no turn is running or due. A paused turn is not due until its next try."""
        await self._became_idle.until(lambda: self._idle_as_of >= self._inbox.wakes)

    async def run(self) -> None:
        pauses = backoff(1)
        try:
            while not self._shutdown.has_begun:
                try:
                    await self._step()
                    self._failure, pauses = None, backoff(1)
                except StoreError as error:  # The store has reported it.
                    self._failure = error
                    await self._wait_for_the_store(error, next(pauses))
                except Exception as error:
                    # The turn is still unfinished in the store, so the next step resumes it.
                    self._failure = error
                    log.exception("a turn failed")
                    await anyio.sleep(next(pauses))
        finally:
            self._mark_idle(math.inf)

    async def _wait_for_the_store(self, error: StoreError, seconds: float) -> None:
        if isinstance(error, StoreDamaged):
            self._mark_idle(math.inf)  # Waiting for this host to finish its work would never end.
            await anyio.sleep(seconds)
        else:
            with anyio.move_on_after(seconds):
                await self._health.changed.until(lambda: not self._health.get("store"))

    async def _step(self) -> None:
        """Runs one turn if one is due. Otherwise it waits until one may be."""
        store, changed, wakes = self._store, self._may_have_work.next(), self._inbox.wakes
        reads = store.submit(turns.unfinished), store.submit(waiting.conversations)
        unfinished, conversations = await reads[0].wait(), await reads[1].wait()
        if self._meter.is_spent or self._models.seconds_to_wait:
            await self._outage_reply.post()
            # Look again within a minute, in case the clock is corrected.
            delay = min(self._meter.seconds_to_wait or self._models.seconds_to_wait, 60)
            if delay > AWAITED_RETRY_SECONDS or not (unfinished or conversations):
                self._repeat_pause(unfinished, wakes)
            self._mark_idle(self._wakes_at_last_try)
        elif unfinished:
            delay = self._delay_for_servers(unfinished[0].conversation, SETTLING_SECONDS)
            if delay <= 0:
                return await self._resume(unfinished[0])
        else:
            delay = math.inf
            for conversation, until_due in conversations:
                for_servers = self._delay_for_servers(conversation, STARTING_SECONDS)
                if (delay := min(delay, max(until_due, for_servers))) <= 0:
                    return await self._begin(conversation)
            if all(until_due > 0 for _, until_due in conversations):
                self._mark_idle(wakes)
        with anyio.move_on_after(delay):
            await changed.wait()
        return None

    async def _begin(self, conversation: Conversation) -> None:
        self._idle_as_of = -1
        place = self._place_for(conversation)
        caveat = self._places.caveat(place)
        # If a stop cancelled this wait, nobody would note that the new turn was stopped cleanly.
        with anyio.CancelScope(shield=True):
            turn = await self._store.run(self._inbox.begin_turn, conversation, place, caveat)
        await self._run(turn, "new")

    async def _resume(self, turn: Turn) -> None:
        self._idle_as_of = -1
        is_stores_fault = isinstance(self._failure, StoreError)
        is_blameless = turn.is_paused or self._models.is_down or is_stores_fault
        await self._run(turn, "retried" if is_blameless else "resumed")

    async def _run(self, turn: Turn, start: Start) -> None:
        await self._run_turn(turn, start, describe_error(self._failure) if self._failure else "")
        self._wakes_at_last_try = self._inbox.wakes

    def _repeat_pause(self, unfinished: Sequence[Turn], wakes: int) -> None:
        """Emits the paused turn's event again, for a program that waits on a newer message."""
        if unfinished and wakes > self._wakes_at_last_try:
            self._events.emit(TurnEnded(unfinished[0].id, unfinished[0].error, is_paused=True))
        self._wakes_at_last_try = wakes

    def _place_for(self, conversation: Conversation) -> Place | None:
        """Returns where a conversation is answered. Only one that names no room goes home."""
        return conversation.place or (None if conversation.unknown_room else self._home)

    def _mark_idle(self, as_of: float) -> None:
        self._idle_as_of = as_of
        self._became_idle.fire()

    def _delay_for_servers(self, conversation: Conversation, for_its_server: float) -> float:
        """Returns how many more seconds a turn should wait for servers that are still starting."""
        servers, place = self._registry.servers, self._place_for(conversation)
        until = [-math.inf]
        if not all(server.attempted for server in servers.values()):
            until.append(self._started_at + SETTLING_SECONDS)
        if place and (server := servers.get(place.server_id)):
            if not server.attempted:
                until.append(self._started_at + for_its_server)
            elif server.ready and place.channel_id not in server.channels:
                until.append(server.ready_changed_at + SETTLING_SECONDS)
        return max(until) - self._clock.monotonic()
