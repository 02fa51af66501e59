"""Async building blocks that several layers share: tasks, promises, signals and shutdown."""

import asyncio
import random
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Any, Generic, Self, TypeVar
from weakref import WeakSet

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint

from host_core.values.events import Event
from host_core.values.turns import CurrentTurn

T = TypeVar("T")

EVENT_BACKLOG = 10_000
LONGEST_BACKOFF_SECONDS = 60
JITTER = 0.25

SENDING_GRACE_SECONDS = 2
"""How long a host that is stopping still begins new requests to post, and waits for tool calls."""

ANSWER_GRACE_SECONDS = 4
"""How much longer it then waits for the answers to the posts that it has begun."""


@asynccontextmanager
async def background(work: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    """Runs `work` in a task for as long as this block lasts.

    The task is shielded from outside cancellation and is cancelled only when the block ends. Nested
    blocks therefore always stop in reverse order.
    """
    scope = anyio.CancelScope(shield=True)

    async def run() -> None:
        with scope:
            await work()

    with ungrouped():
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(run)
            try:
                yield
            finally:
                scope.cancel()


@contextmanager
def ungrouped() -> Iterator[None]:
    """Unwraps an exception group that holds one error, so that callers can catch it by type."""
    try:
        yield
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        raise group.exceptions[0] from group.exceptions[0].__cause__


@contextmanager
def plugin_code() -> Iterator[None]:
    """Wraps an `await` of a plugin's coroutine.

    If the plugin awaits a task that it has cancelled, a `CancelledError` escapes although nobody
    cancelled the host. This turns it into an ordinary error, so that it cannot stop the host's
    task.
    """
    try:
        yield
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        raise RuntimeError("it awaited something that had been cancelled") from error


def backoff(first: float) -> Iterator[float]:
    """Yields the pauses between retries: they double from `first` up to a minute, with jitter."""
    while True:
        yield first * random.uniform(1, 1 + JITTER)
        first = max(first, min(first * 2, LONGEST_BACKOFF_SECONDS / (1 + JITTER)))


class TaskPool:
    """Runs tasks that may outlive the caller that started them. They end when `run` does."""

    def __init__(self) -> None:
        self._group: TaskGroup | None = None

    @property
    def is_running(self) -> bool:
        return self._group is not None

    async def run(self) -> None:
        async with anyio.create_task_group() as self._group:
            try:
                await anyio.sleep_forever()
            finally:
                self._group = None

    def start(self, work: Callable[[], Coroutine[Any, Any, None]]) -> None:
        assert self._group
        self._group.start_soon(work)

    def submit(self, work: Callable[[], Awaitable[T]]) -> "Promise[T]":
        """Starts work that goes on even if its caller stops waiting for the result."""
        promise = Promise[T]()

        async def run() -> None:
            try:
                promise.resolve(await work())
            except Exception as error:
                promise.fail(error)

        self.start(run)
        return promise


class Promise(Generic[T]):
    """A result that will arrive later.

    Unlike `anyio.Future`, it raises the original error when it fails, and not a wrapper.
    """

    _result: T

    def __init__(self) -> None:
        self.done = False
        self._changed = Signal()
        self._error: Exception | None = None
        self._callbacks: list[Callable[[T], object]] = []
        self._error_callbacks: list[Callable[[Exception], object]] = []

    def then(self, callback: Callable[[T], object]) -> Self:
        """Adds a callback for the result. It runs before any waiting task resumes."""
        self._callbacks.append(callback)
        return self

    def otherwise(self, callback: Callable[[Exception], object]) -> Self:
        """Adds a callback for the error, if it fails."""
        self._error_callbacks.append(callback)
        return self

    def resolve(self, result: T) -> None:
        self._result, self.done = result, True
        self._changed.fire()
        for callback in self._callbacks:
            callback(result)

    def fail(self, error: Exception) -> None:
        self._error, self.done = error, True
        self._changed.fire()
        for callback in self._error_callbacks:
            callback(error)

    async def wait(self) -> T:
        await (checkpoint() if self.done else self._changed.next().wait())
        return self.result()

    def result(self) -> T:
        if self._error:
            raise self._error
        return self._result


class Signal:
    """Tells waiting tasks that its owner's state has changed. Only the owner fires it.

    A signal also fires whenever one of its `sources` does. That is how a part waits for its own
    state and another part's at once.
    """

    def __init__(self, *sources: "Signal") -> None:
        self._event: anyio.Event | None = None
        self._followers: list[Signal] = []
        for source in sources:
            self.follow(source)

    def follow(self, source: "Signal") -> None:
        source._followers.append(self)

    def next(self) -> anyio.Event:
        """Returns an event that is set at the next change.

        Call it before reading the state, or a change can be missed.
        """
        self._event = self._event or anyio.Event()
        return self._event

    def fire(self) -> None:
        if self._event:
            self._event.set()
            self._event = None
        for follower in self._followers:
            follower.fire()

    async def until(self, condition: Callable[[], object]) -> None:
        """Waits until `condition` is true, checking it after each change."""
        while not condition():
            await self.next().wait()


class Shutdown:
    """Gives the posts that are in flight a few seconds to finish before the host's tasks stop."""

    def __init__(self) -> None:
        self.has_begun = False
        self.allows_new_posts = True
        self.is_hurried = False
        self._delays = self._long_delays = 0
        self._hurried = Signal()  # Every child process waits on this, so posts must not fire it.
        self._changed = Signal(self._hurried)

    @contextmanager
    def delayed(self, *, briefly: bool = False) -> Iterator[None]:
        """Makes `drain` wait for this block: for both periods of grace, or `briefly` the first."""
        self._count(+1, briefly)
        try:
            yield
        finally:
            self._count(-1, briefly)

    def _count(self, change: int, briefly: bool) -> None:
        self._delays += change
        self._long_delays += 0 if briefly else change
        self._changed.fire()

    async def drain(self) -> None:
        """Waits until no block delays it, or the time is up. Only `hurry` can cut it short."""
        self.has_begun = True
        with anyio.move_on_after(SENDING_GRACE_SECONDS, shield=True):
            await self._changed.until(lambda: self.is_hurried or not self._delays)
        self.allows_new_posts = False
        with anyio.CancelScope(shield=True):
            await self.wait_for_answers()

    async def wait_for_answers(self) -> None:
        """Waits a few seconds for the posts that are in flight. A reload does that too."""
        with anyio.move_on_after(ANSWER_GRACE_SECONDS):
            await self._changed.until(lambda: self.is_hurried or not self._long_delays)

    def hurry(self) -> None:
        self.is_hurried = True
        self._hurried.fire()

    async def wait_hurried(self) -> None:
        await self._hurried.until(lambda: self.is_hurried)


class EventBus:
    """Gives every event to every subscriber.

    A subscriber that falls `EVENT_BACKLOG` events behind loses the oldest ones. `record` is also
    given each event, with the id of the turn in which it happened.
    """

    def __init__(
        self, record: Callable[[Event, int | None], None], current_turn: CurrentTurn
    ) -> None:
        self._record = record
        self._current_turn = current_turn
        self.closed = False
        self.changed = Signal()
        self._subscribers: WeakSet[_Subscription] = WeakSet()

    def emit(self, event: Event, turn_id: int | None = None) -> None:
        """Reports an event. `turn_id` is needed only if the running task is not that turn's."""
        turn = self._current_turn.get()
        self._record(event, turn_id or (turn.id if turn else None))
        if self._subscribers:
            for subscriber in self._subscribers:
                subscriber.backlog.append(event)
            self.changed.fire()

    def subscribe(self) -> AsyncIterator[Event]:
        subscription = _Subscription(self)
        self._subscribers.add(subscription)
        return subscription

    def close(self) -> None:
        self.closed = True
        self.changed.fire()


class _Subscription(AsyncIterator[Event]):
    """One subscriber's queue of unread events."""

    def __init__(self, bus: EventBus) -> None:
        self.backlog: deque[Event] = deque(maxlen=EVENT_BACKLOG)
        self._bus = bus

    async def __anext__(self) -> Event:
        await self._bus.changed.until(lambda: self.backlog or self._bus.closed)
        if not self.backlog:
            raise StopAsyncIteration
        return self.backlog.popleft()
