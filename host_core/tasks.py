"""Small pieces of async plumbing that several layers share."""

import asyncio
import random
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import Generic, Self, TypeVar
from weakref import WeakSet

import anyio
from anyio.lowlevel import checkpoint

from host_core.values.events import Event

T = TypeVar("T")

EVENT_BACKLOG = 10_000
LONGEST_BACKOFF_SECONDS = 60
JITTER = 0.25


@asynccontextmanager
async def background(work: Callable[[], Awaitable[object]]) -> AsyncIterator[None]:
    """Runs `work` until this block ends, and no shorter.

    Cancellation from outside does not reach it, so nested blocks always stop in reverse order.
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
    """Raises a task group's lone error as itself."""
    try:
        yield
    except BaseExceptionGroup as group:
        if len(group.exceptions) > 1:
            raise
        raise group.exceptions[0] from group.exceptions[0].__cause__


@contextmanager
def foreign() -> Iterator[None]:
    """Around a plugin's coroutine. Awaiting a task that it cancelled must not stop the host's."""
    try:
        yield
    except asyncio.CancelledError as error:
        task = asyncio.current_task()
        if task is None or task.cancelling():
            raise
        raise RuntimeError("it awaited something that had been cancelled") from error


def backoff(first: float) -> Iterator[float]:
    """Pauses that double, up to a minute, with jitter."""
    while True:
        yield first * random.uniform(1, 1 + JITTER)
        first = max(first, min(first * 2, LONGEST_BACKOFF_SECONDS / (1 + JITTER)))


class Promise(Generic[T]):
    """A result to come. Unlike `anyio.Future`, it raises the very error that it was failed with."""

    _result: T

    def __init__(self) -> None:
        self.done = False
        self._changed = Signal()
        self._error: Exception | None = None
        self._callbacks: list[Callable[[T], object]] = []

    def then(self, callback: Callable[[T], object]) -> Self:
        """`callback` runs as soon as the promise is kept, before any waiter."""
        self._callbacks.append(callback)
        return self

    def keep(self, result: T) -> None:
        self._result, self.done = result, True
        self._changed.fire()
        for callback in self._callbacks:
            callback(result)

    def fail(self, error: Exception) -> None:
        self._error, self.done = error, True
        self._changed.fire()

    async def wait(self) -> T:
        await (checkpoint() if self.done else self._changed.next().wait())
        return self.result()

    def result(self) -> T:
        if self._error:
            raise self._error
        return self._result


class Signal:
    """Wakes whoever waits for something to change. Take `next()` before looking at that thing."""

    def __init__(self) -> None:
        self._event: anyio.Event | None = None

    def next(self) -> anyio.Event:
        self._event = self._event or anyio.Event()
        return self._event

    def fire(self) -> None:
        if self._event:
            self._event.set()
            self._event = None

    async def until(self, condition: Callable[[], object]) -> None:
        while not condition():
            await self.next().wait()


class EventBus:
    """Gives every subscriber every event. One that falls far behind loses the oldest."""

    def __init__(self) -> None:
        self.closed = False
        self.changed = Signal()
        self._subscribers: WeakSet[_Subscription] = WeakSet()

    def emit(self, event: Event) -> None:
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
    def __init__(self, bus: EventBus) -> None:
        self.backlog: deque[Event] = deque(maxlen=EVENT_BACKLOG)
        self._bus = bus

    async def __anext__(self) -> Event:
        await self._bus.changed.until(lambda: self.backlog or self._bus.closed)
        if not self.backlog:
            raise StopAsyncIteration
        return self.backlog.popleft()
