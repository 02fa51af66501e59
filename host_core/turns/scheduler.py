"""Gives each waiting conversation a turn, in the fair order that `store/waiting.py` keeps.

Up to `agent.max_concurrent_turns` run at once, each in a task of its own. No place has two.
Work that must not overlap a turn, such as applying a reload, also runs here, between turns.
"""

import logging
import math
from collections import deque
from collections.abc import Awaitable, Callable, Collection, Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

import anyio
from attrs import evolve, frozen

from host_core.config import CurrentConfig
from host_core.health import Health
from host_core.servers.registry import ServerRegistry
from host_core.servers.server import Server
from host_core.store import turns, waiting
from host_core.store.database import Db, Store, StoreDamaged, StoreError
from host_core.store.turns import Turn
from host_core.tasks import EventBus, Promise, Shutdown, Signal, backoff, ungrouped
from host_core.turns import interruptions
from host_core.turns.beginning import TurnStarter
from host_core.turns.failover import Failover
from host_core.turns.inbox import Inbox
from host_core.turns.outage_reply import OutageReply
from host_core.turns.spending import Meter
from host_core.turns.turn import Start
from host_core.values.errors import HostError, NotRunning
from host_core.values.events import Drafted, TurnEnded
from host_core.values.places import Conversation, Place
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


@frozen
class _Work:
    """What there is to do. `due` has each server's next conversation, in the servers' order.

    Once the day's budget is spent, `due` has only the conversations in which an owner waits.
    `for_owners` then has the unfinished turns that an owner woke, or that hold up an owner.
    """

    is_paused: bool
    unfinished: list[Turn]
    due: list[Conversation]
    seconds_until_more: float
    for_owners: Collection[int] | None = None


class Scheduler:
    """Reads the queue of wakes from the store, and calls `run_turn` for each turn.

    A turn that is unfinished in the store comes first. That is how a turn resumes after a crash
    or a pause, and why no other turn begins while one is paused. Only an owner's does, once the
    budget is spent. The scheduler adds to `cancelled_turns`, where the `Sender` looks before each
    request.
    """

    def __init__(
        self,
        run_turn: RunTurn,
        inbox: Inbox,
        starter: TurnStarter,
        meter: Meter,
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
        self._starter = starter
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
        self._running: dict[int, anyio.CancelScope] = {}
        self._running_alone: int | None = None
        self._is_beginning = False
        self._stopped_running = Signal()
        self._failures: dict[int, Exception] = {}
        """What interrupted each unfinished turn, if an exception did."""

        self._new_failure: Exception | None = None
        self._may_have_work = Signal(
            inbox.woken, registry.changed, models.changed, self._job_added, self._stopped_running
        )
        self._store_may_work = Signal(health.changed, self._job_added, self._stopped_running)
        self._announced_at_last_try = 0
        self._idle_as_of: float = -1
        """The value of `Inbox.announcements` when the scheduler last found nothing to do.

        The scheduler counts as idle until `Inbox.announcements` exceeds this.
        """

        self._became_idle = Signal()

    async def wait_idle(self) -> None:
        """Waits until no turn is running or due. A paused turn is not due until its next try."""
        await self._became_idle.until(
            lambda: self._idle_as_of >= self._inbox.announcements and not self._jobs
        )

    @property
    def is_in_a_turn(self) -> bool:
        return self._is_beginning or bool(self._running)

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
            if not (running := [each for each in self._running if turn_id in (None, each)]):
                raise HostError(f"{error}. No turn was cancelled") from None
            self._interrupt({each: [] for each in running})
            stopped = (
                f"Turn {each} has been stopped, but it would be resumed if the host were restarted "
                "before the store can be written"
                for each in running
            )
            raise HostError(". ".join((str(error), *stopped))) from None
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
            if scope := self._running.get(turn_id):
                scope.cancel()
        self._inbox.announce_work()

    async def _end_cancelled(self, turn: Turn) -> None:
        for event in await self._store.run(interruptions.end_cancelled, turn):
            self._events.emit(event, turn.id)
        self._failures.pop(turn.id, None)

    async def run(self) -> None:
        try:
            with ungrouped():
                async with anyio.create_task_group() as self._tasks:
                    await self._take_steps()
        finally:
            self._has_stopped = True
            self._drop_jobs()
            self._mark_idle(math.inf)

    async def _take_steps(self) -> None:
        pauses = backoff(1)
        while not self._shutdown.has_begun:
            try:
                if failure := self._new_failure:
                    self._new_failure = None
                    raise failure
                if not self._running:
                    await self._run_jobs()
                await self._step()
                pauses = pauses if self._failures else backoff(1)
            except StoreError as error:  # The store has reported it.
                await self._wait_for_the_store(error, next(pauses))
            except Exception:
                # The turn is still unfinished in the store, so a later step resumes it.
                log.exception("a turn failed")
                with anyio.move_on_after(next(pauses)):
                    await self._may_have_work.until(self._can_run_jobs)

    def _can_run_jobs(self) -> bool:
        return bool(self._jobs) and not self._running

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
                lambda: self._can_run_jobs() or not (is_damaged or self._health.get("store"))
            )

    async def _step(self) -> None:
        """Starts one turn if one is due and may start. Otherwise it waits until one may be."""
        changed, announced = self._may_have_work.next(), self._inbox.announcements
        running, delay = set(self._running), math.inf  # Those that end during the read count too.
        if self._has_a_free_slot() or not self._ending <= running:
            # This writes only if the clock was set back, to move the wakes with it.
            work = await self._store.run_without_sync(self._read_work)
            stopped = [turn for turn in work.unfinished if turn.id not in running]
            for turn in stopped:
                if turn.is_cancelled or turn.id in self._cancelled:
                    return await self._end_cancelled(turn)
            self._ending &= {turn.id for turn in work.unfinished}
            self._ended_cancelled.fire()
            if self._new_failure or self._can_run_jobs():
                return None
            if (
                self._has_a_free_slot()
                and (delay := await self._start_one(work, stopped, running, announced)) <= 0
            ):
                return None
        with anyio.move_on_after(delay):
            await changed.wait()
        return None

    def _has_a_free_slot(self) -> bool:
        """Whether another turn may start. In an outage, only one at a time tries the model."""
        if not self._running:
            return True
        if self._jobs or self._models.is_down or self._running_alone in self._running:
            return False
        return len(self._running) < self._current.config.agent.max_concurrent_turns

    async def _start_one(
        self, work: _Work, stopped: Sequence[Turn], running: Collection[int], announced: int
    ) -> float:
        """Starts the next turn and returns 0, or else returns how long to wait."""
        if work.is_paused:
            if not running:
                self._mark_idle(announced)
            return math.inf
        if (is_spent := work.for_owners is not None) != self._meter.is_spent:
            return 0
        resumable = [t for t in stopped if work.for_owners is None or t.id in work.for_owners]
        is_out_of_budget = is_spent and not (resumable or work.due)
        if is_out_of_budget or self._models.seconds_to_wait:
            if not running:
                await self._outage_reply.post()
            # Look again within a minute, in case the clock is corrected.
            delay = min((self._meter if is_out_of_budget else self._models).seconds_to_wait, 60)
            if not running:
                has_work = stopped or work.due or work.seconds_until_more < math.inf
                if delay > AWAITED_RETRY_SECONDS or not has_work:
                    self._repeat_pause(stopped, announced)
                self._mark_idle(self._announced_at_last_try)
            return min(delay, work.seconds_until_more)
        if resumable:
            return self._resume(resumable[0], is_exempt=is_spent)
        delay = work.seconds_until_more
        for conversation in work.due:
            if (for_servers := self._delay_for_servers(conversation, STARTING_SECONDS)) <= 0:
                await self._begin(conversation)
                return 0
            delay = min(delay, for_servers)
        if not (work.due or running):
            self._mark_idle(announced)
        return delay

    def _read_work(self, db: Db) -> _Work:
        unfinished = turns.unfinished(db)
        if waiting.paused_since(db):
            return _Work(True, unfinished, [], math.inf)
        busy = turns.busy_conversations(db)
        home = self._current.config.agent.home
        if home and Conversation(home.server, home.place) in busy:
            busy |= {Conversation(each, None) for each in waiting.servers(db)}
        due, seconds = waiting.next_on_each_server(db, busy), waiting.seconds_until_next_due(db)
        work = _Work(False, unfinished, due, math.inf if seconds is None else seconds)
        if not self._meter.is_spent:
            return work
        owners_in = self._inbox.where_owners_wait(db)
        places = {self._place_for(each) for each in owners_in} - {None}
        for_owners = [
            turn.id
            for turn in unfinished
            if self._inbox.has_an_owner(turn.people)
            or turn.conversation in owners_in
            or turn.place in places
        ]
        return evolve(work, due=[c for c in owners_in if c not in busy], for_owners=for_owners)

    async def _begin(self, conversation: Conversation) -> None:
        begin = self._starter.prepare(conversation, self._place_for(conversation))
        self._idle_as_of, self._is_beginning = -1, True
        try:
            # If a stop cancelled this wait, nobody would note that the turn was stopped cleanly.
            with anyio.CancelScope(shield=True):
                waited, turn = await self._store.run_without_sync(
                    lambda db: (waiting.seconds_due(db, conversation), begin(db))
                )
        finally:
            self._is_beginning = False
        self._start_task(turn, "new", waited)

    def _resume(self, turn: Turn, *, is_exempt: bool) -> float:
        """Resumes a turn and returns 0, or else returns how long it must wait."""
        if (delay := self._delay_for_servers(turn.conversation, SETTLING_SECONDS)) > 0:
            return delay
        is_stores_fault = isinstance(self._failures.get(turn.id), StoreError)
        is_blameless = turn.is_paused or self._models.is_down or is_stores_fault
        if turn.resumptions and not is_blameless:
            # It may be what crashes the host, and the turns beside it would share the blame.
            if self._running:
                return math.inf
            self._running_alone = turn.id
        if is_exempt:
            self._meter.exempt.add(turn.id)
        self._start_task(turn, "retried" if is_blameless else "resumed", None)
        return 0

    def _start_task(self, turn: Turn, start: Start, waited_seconds: float | None) -> None:
        if turn.id not in self._cancelled:  # That can happen while a new turn is being stored.
            self._idle_as_of, self._running[turn.id] = -1, anyio.CancelScope()
            self._tasks.start_soon(self._run, turn, start, waited_seconds)

    async def _run(self, turn: Turn, start: Start, waited_seconds: float | None) -> None:
        failure = self._failures.get(turn.id)
        try:
            with self._running[turn.id]:
                await self._run_turn(
                    turn, start, describe_error(failure) if failure else "", waited_seconds
                )
                self._announced_at_last_try = self._inbox.announcements
            self._failures.pop(turn.id, None)
        except Exception as error:
            self._failures[turn.id] = self._new_failure = error
        finally:
            del self._running[turn.id]
            self._meter.exempt.discard(turn.id)
            self._stopped_running.fire()

    def _repeat_pause(self, unfinished: Sequence[Turn], announced: int) -> None:
        """Emits the paused turn's event again, for a program that waits on a newer message."""
        if unfinished and announced > self._announced_at_last_try:
            turn = unfinished[0]
            self._events.emit(TurnEnded(turn.id, turn.error, is_paused=True), turn.id)
        self._announced_at_last_try = announced

    def _place_for(self, conversation: Conversation) -> Place | None:
        """Returns where a conversation is answered. Only one that names no room goes home."""
        home = self._current.config.agent.home
        goes_home = conversation == Conversation(conversation.server_id, None)
        return home.place if home and goes_home else conversation.place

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
