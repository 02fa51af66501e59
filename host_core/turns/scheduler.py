"""Gives each waiting conversation a turn: one turn at a time, the longest waiting first.

Work that must not overlap a turn, such as applying a reload, also runs here, between turns.
"""

import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any, TypeAlias, TypeVar

import anyio

from host_core.config import CurrentConfig
from host_core.health import Health
from host_core.servers.registry import ServerRegistry
from host_core.servers.server import Server
from host_core.speech.places import PlaceResolver
from host_core.store import turns, waiting
from host_core.store.database import Db, Store, StoreDamaged, StoreError
from host_core.store.turns import Turn
from host_core.store.waiting import Conversation
from host_core.tasks import EventBus, Promise, Shutdown, Signal, backoff
from host_core.turns import interruptions
from host_core.turns.failover import Failover
from host_core.turns.inbox import Inbox
from host_core.turns.limits import TokenMeter
from host_core.turns.outage_reply import OutageReply
from host_core.turns.turn import Start
from host_core.values.errors import HostError, NotRunning
from host_core.values.events import Drafted, TurnEnded
from host_core.values.places import Place
from host_core.values.speech import Draft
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

ENDING_SECONDS = 2
"""How long `cancel` waits for its turns to end. A tool in a thread cannot be interrupted."""

T = TypeVar("T")

RunTurn: TypeAlias = Callable[[Turn, Start, str, float | None], Awaitable[None]]
"""Runs a turn, given how it starts, what interrupted it, and the seconds that a new one waited."""


class Scheduler:
    """Reads the queue of wakes from the store, and calls `run_turn` for one turn after another.

    A turn that is unfinished in the store comes first. That is how a turn resumes after a crash
    or a pause, and why no other turn begins while one is paused. The scheduler adds to
    `cancelled_turns`, where the `Sender` looks before each request.
    """

    def __init__(
        self,
        run_turn: RunTurn,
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
        current: CurrentConfig,
        cancelled_turns: set[int],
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
        self._current = current
        self._clock = current.config.clock
        self._started_at = self._clock.monotonic()
        self._jobs: deque[tuple[Callable[[], Awaitable[Any]], Promise[Any]]] = deque()
        self._job_added = Signal()
        self._has_stopped = False
        self._cancelled = cancelled_turns
        self._ending: set[int] = set()
        """The cancelled turns that are not known to have ended yet."""

        self._ended_cancelled = Signal()
        self._turn_scope: anyio.CancelScope | None = None
        self._running_id: int | None = None
        """The id of the turn that is running. It is None until a new turn has been stored."""

        self._failure: Exception | None = None
        """What made the latest step fail, if it did."""

        self._may_have_work = Signal(inbox.woken, registry.changed, models.changed, self._job_added)
        self._store_may_work = Signal(health.changed, self._job_added)
        self._wakes_at_last_try = 0
        self._idle_as_of: float = -1
        """The value of `Inbox.wakes` when the scheduler last found nothing to do.

        The scheduler counts as idle until `Inbox.wakes` exceeds this.
        """

        self._became_idle = Signal()

    async def wait_idle(self) -> None:
        """Waits until no turn is running or due. A paused turn is not due until its next try."""
        await self._became_idle.until(
            lambda: self._idle_as_of >= self._inbox.wakes and not self._jobs
        )

    @property
    def is_in_a_turn(self) -> bool:
        return self._turn_scope is not None

    def between_turns(self, job: Callable[[], Awaitable[T]]) -> Promise[T]:
        """Runs a job as soon as no turn is running, and before another starts."""
        promise = Promise[T]()
        self._jobs.append((job, promise))
        self._job_added.fire()
        if self._has_stopped:
            self._drop_jobs()
        return promise

    async def cancel(self, turn_id: int | None) -> list[int]:
        """Cancels one unfinished turn, or all of them. Returns their ids.

        It first stores the decision, which is final. The next step ends the turn, and this waits a
        moment for that.
        """
        marking = self._store.submit(interruptions.mark_cancelled, turn_id).then(self._interrupt)
        try:
            cancelled = list(await marking.wait())
        except StoreError as error:
            if (running := self._running_id) is None or turn_id not in (None, running):
                raise HostError(f"{error}. No turn was cancelled") from None
            self._interrupt({running: []})
            raise HostError(
                f"{error}. Turn {running} has been stopped, but it would be resumed if the host "
                "were restarted before the store can be written"
            ) from None
        with anyio.move_on_after(ENDING_SECONDS):
            await self._ended_cancelled.until(lambda: self._ending.isdisjoint(cancelled))
        return cancelled

    def _interrupt(self, drafts_by_turn: Mapping[int, list[Draft]]) -> None:
        for turn_id, drafts in drafts_by_turn.items():
            log.info("turn %d is cancelled", turn_id)
            self._cancelled.add(turn_id)
            self._ending.add(turn_id)
            for draft in drafts:
                self._events.emit(Drafted(draft), turn_id)
            if self._turn_scope and turn_id == self._running_id:
                self._turn_scope.cancel()
        self._inbox.announce_work()

    async def _end_cancelled(self, turn: Turn) -> None:
        for event in await self._store.run(interruptions.end_cancelled, turn):
            self._events.emit(event, turn.id)

    async def run(self) -> None:
        pauses = backoff(1)
        try:
            while not self._shutdown.has_begun:
                try:
                    await self._run_jobs()
                    await self._step()
                    self._failure, pauses = None, backoff(1)
                except StoreError as error:  # The store has reported it.
                    self._failure = error
                    await self._wait_for_the_store(error, next(pauses))
                except Exception as error:
                    # The turn is still unfinished in the store, so the next step resumes it.
                    self._failure = error
                    log.exception("a turn failed")
                    with anyio.move_on_after(next(pauses)):
                        await self._job_added.until(lambda: self._jobs)
        finally:
            self._has_stopped = True
            self._drop_jobs()
            self._mark_idle(math.inf)

    async def _run_jobs(self) -> None:
        while self._jobs:
            job, promise = self._jobs[0]
            try:
                promise.resolve(await job())
            except Exception as error:
                if not isinstance(error, HostError):  # It is a bug, and nobody may be waiting.
                    log.exception("a job between turns failed")
                promise.fail(error)
            self._jobs.popleft()
            self._idle_as_of = -1

    def _drop_jobs(self) -> None:
        while self._jobs:
            self._jobs.popleft()[1].fail(NotRunning("the host is stopping"))

    async def _wait_for_the_store(self, error: StoreError, seconds: float) -> None:
        if is_damaged := isinstance(error, StoreDamaged):
            self._mark_idle(math.inf)  # Waiting for this host to finish its work would never end.
        with anyio.move_on_after(seconds):
            await self._store_may_work.until(
                lambda: self._jobs or not (is_damaged or self._health.get("store"))
            )

    async def _step(self) -> None:
        """Runs one turn if one is due. Otherwise it waits until one may be."""
        changed, wakes = self._may_have_work.next(), self._inbox.wakes
        is_paused, unfinished, conversations = await self._store.run(_read_work)
        for turn in unfinished:
            if turn.is_cancelled or turn.id in self._cancelled:
                return await self._end_cancelled(turn)
        self._ending &= {turn.id for turn in unfinished}
        self._ended_cancelled.fire()
        if self._jobs:
            return None
        if is_paused:
            delay = math.inf
            self._mark_idle(wakes)
        elif self._meter.is_spent or self._models.seconds_to_wait:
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
        place = self._place_for(conversation)
        caveat = self._places.caveat(place)

        def begin(db: Db) -> tuple[float, Turn]:
            waited = waiting.seconds_due(db, conversation)
            return waited, self._inbox.begin_turn(db, conversation, place, caveat)

        with self._in_a_turn():
            # If a stop cancelled this wait, nobody would note that the turn was stopped cleanly.
            with anyio.CancelScope(shield=True):
                waited, turn = await self._store.run(begin)
            await self._run(turn, "new", waited)

    async def _resume(self, turn: Turn) -> None:
        is_stores_fault = isinstance(self._failure, StoreError)
        is_blameless = turn.is_paused or self._models.is_down or is_stores_fault
        with self._in_a_turn():
            await self._run(turn, "retried" if is_blameless else "resumed", None)

    @contextmanager
    def _in_a_turn(self) -> Iterator[None]:
        """Marks a block in which a turn runs, and which `cancel` can interrupt."""
        self._idle_as_of = -1
        try:
            with anyio.CancelScope() as self._turn_scope:
                yield
        finally:
            self._turn_scope = self._running_id = None

    async def _run(self, turn: Turn, start: Start, waited_seconds: float | None) -> None:
        if turn.id in self._cancelled:  # That happened while a new turn was being stored.
            return
        self._running_id = turn.id
        failure = describe_error(self._failure) if self._failure else ""
        await self._run_turn(turn, start, failure, waited_seconds)
        self._wakes_at_last_try = self._inbox.wakes

    def _repeat_pause(self, unfinished: Sequence[Turn], wakes: int) -> None:
        """Emits the paused turn's event again, for a program that waits on a newer message."""
        if unfinished and wakes > self._wakes_at_last_try:
            turn = unfinished[0]
            self._events.emit(TurnEnded(turn.id, turn.error, is_paused=True), turn.id)
        self._wakes_at_last_try = wakes

    def _place_for(self, conversation: Conversation) -> Place | None:
        """Returns where a conversation is answered. Only one that names no room goes home."""
        home = self._current.config.agent.home
        return conversation.place or (
            home.place if home and not conversation.unknown_room else None
        )

    def _mark_idle(self, as_of: float) -> None:
        self._idle_as_of = as_of
        self._became_idle.fire()

    def _delay_for_servers(self, conversation: Conversation, for_its_server: float) -> float:
        """Returns how many more seconds a turn should wait for servers that are still starting."""
        servers, place = self._registry.servers, self._place_for(conversation)
        starting = [self._start_of(each) for each in servers.values() if not each.attempted]
        until = [max(starting, default=-math.inf) + SETTLING_SECONDS]
        if place and (server := servers.get(place.server_id)):
            if not server.attempted:
                until.append(self._start_of(server) + for_its_server)
            elif server.ready and place.channel_id not in server.channels:
                until.append(server.ready_changed_at + SETTLING_SECONDS)
        return max(until) - self._clock.monotonic()

    def _start_of(self, server: Server) -> float:
        """Returns when the host began to connect to a server: at start-up, or in a reload."""
        return max(self._started_at, server.ready_changed_at)


def _read_work(db: Db) -> tuple[bool, list[Turn], list[tuple[Conversation, float]]]:
    """Returns whether the agent is paused, the unfinished turns and the waiting conversations."""
    if waiting.paused_since(db):
        return True, turns.unfinished(db), []
    return False, turns.unfinished(db), waiting.conversations(db)
