"""The queue of posts that wait for a server which is away or slow, or for a rate limit.

Each channel's posts leave in order, and only one post at a time goes to each server. The store has
the same posts, in the state `queued`, so they survive a restart. `delivery.py` does the sending.
"""

import logging
import math
from bisect import insort
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Iterator
from contextlib import asynccontextmanager, contextmanager

import anyio

from host_core.config import CurrentConfig
from host_core.servers.registry import ServerRegistry
from host_core.store.database import StoreError
from host_core.tasks import Signal, backoff
from host_core.values.places import Destination, Place, place_of
from host_core.values.posts import Post
from host_core.values.speech import Reason

log = logging.getLogger("mcpl_host.speech")

MAX_POSTS = 1000
"""The most posts that can wait for one server."""

RETRY_SECONDS = 5
"""The pause after the store has failed."""

POLL_SECONDS = 1
"""How often a waiting post is looked at, since nothing signals its expiry or the end of a pause."""


class Outbox:
    """Keeps queued posts in order, and decides when each is due."""

    def __init__(
        self, queued: Iterable[Post], current: CurrentConfig, registry: ServerRegistry
    ) -> None:
        self._current = current
        self._registry = registry
        self._clock = current.config.clock
        self._queues: dict[Destination, list[Post]] = {}
        self._busy_servers: set[str] = set()
        self._stalled: list[Destination] = []
        self._paused_until: dict[Destination, float] = {}
        self._pauses: dict[Destination, Iterator[float]] = {}
        self._senders: dict[Destination, anyio.Lock] = {}
        self._has_stopped = False
        self._changed = Signal(registry.changed)
        for post in queued:
            self.add(post)

    @asynccontextmanager
    async def in_order(
        self, destination: Destination, patience: float = math.inf
    ) -> AsyncIterator[bool]:
        """Lets one caller at a time send words to a channel, in the order that they ask.

        Otherwise a post from one turn could overtake another's, or land between its parts. It
        yields False if the caller's `patience` ran out first. Its words must then be queued.
        """
        lock, is_next = self._senders.setdefault(destination, anyio.Lock()), False
        try:
            lock.acquire_nowait()  # A caller that is being cancelled must still record its words.
            is_next = True
        except anyio.WouldBlock:
            with anyio.move_on_after(patience):
                await lock.acquire()
                is_next = True
        try:
            yield is_next
        finally:
            if is_next:
                lock.release()
            if not lock.locked() and self._senders.get(destination) is lock:
                del self._senders[destination]
                if destination in self._queues:
                    self._changed.fire()

    def reason_to_wait(self, place: Place) -> Reason | str | None:
        """Returns why new words for a place must be queued, or None if they can be sent now."""
        if self._registry.is_expected_back(place.destination):
            return f"server {place.server_id!r} is away"
        if self._is_stalled(place.server_id):
            return f"server {place.server_id!r} is slow to answer"
        return Reason.BEHIND_EARLIER_WORDS if place.destination in self._queues else None

    def would_overtake(self, server_id: str, aim: Destination | None) -> bool:
        """Whether a send tool's words could be posted ahead of earlier words for that channel.

        Words that wait for their channel to be registered do not count, as they may wait for hours.
        """
        if aim is None:
            return server_id in self._busy_servers or self._is_stalled(server_id)
        return aim in self._stalled or (aim in self._queues and bool(self._registry.get(aim)))

    @contextmanager
    def stalled(self, destination: Destination) -> Iterator[None]:
        """Makes new words for a server wait during this block, while it is slow with a post."""
        self._stalled.append(destination)
        try:
            yield
        finally:
            self._stalled.remove(destination)
            self._changed.fire()

    def pause(self, destination: Destination, seconds: float) -> None:
        """Holds a channel's posts back, because its platform refused one for a rate limit.

        The pause is at least `seconds`, and doubles with each refusal until the queue is empty.
        """
        growing = next(self._pauses.setdefault(destination, backoff(0.5)))
        self._paused_until[destination] = self._clock.monotonic() + max(seconds, growing)

    def is_full(self, server_id: str) -> bool:
        queues = (queue for to, queue in self._queues.items() if to.server_id == server_id)
        return sum(map(len, queues)) >= MAX_POSTS

    def add(self, post: Post) -> None:
        insort(self._queues.setdefault(aim_of(post).destination, []), post, key=_order)
        self._changed.fire()

    def remove(self, post: Post) -> None:
        queue = self._queues[destination := aim_of(post).destination]
        queue.remove(post)
        if not queue:
            del self._queues[destination]
            self._paused_until.pop(destination, None)
            self._pauses.pop(destination, None)

    def expiry(self, post: Post) -> str | None:
        """Returns the reason to give up on a post, if it has waited too long."""
        seconds = self._current.config.speech.outbox_seconds
        if self._clock.now() < (post.queued_at or 0) + seconds:
            return None
        waited = f"{seconds / 3600:g} hours" if seconds > 3600 else f"{seconds:g} s"
        return f"they waited in the outbox for {waited}"

    async def wait_idle(self) -> None:
        """Waits until every post that can be sent now has been."""
        await self._changed.until(
            lambda: self._has_stopped or not (self._busy_servers or any(self._due()))
        )

    async def run(self, send: Callable[[Post], Awaitable[None]]) -> None:
        """Calls `send` with each post that can be sent or has expired. `send` must remove it."""
        try:
            async with anyio.create_task_group() as tasks:
                while True:
                    changed = self._changed.next()
                    for post in self._due():
                        self._busy_servers.add(aim_of(post).server_id)
                        tasks.start_soon(self._hand_over, post, send)
                    with anyio.move_on_after(POLL_SECONDS if self._queues else None):
                        await changed.wait()
        finally:
            self._has_stopped = True
            self._changed.fire()

    async def _hand_over(self, post: Post, send: Callable[[Post], Awaitable[None]]) -> None:
        try:
            await send(post)
        except Exception as error:
            is_bug = not isinstance(error, StoreError)
            log.error("the outbox is held up: %s", error, exc_info=is_bug)
            await anyio.sleep(RETRY_SECONDS)
        finally:
            self._busy_servers.remove(aim_of(post).server_id)
            self._changed.fire()

    def _due(self) -> Iterator[Post]:
        """Yields each channel's first post if it can be sent or has expired, the oldest first."""
        for post in sorted((queue[0] for queue in self._queues.values()), key=_order):
            is_free = post.server_id not in self._busy_servers
            if is_free and (self.expiry(post) or self._can_send_to(aim_of(post))):
                yield post

    def _can_send_to(self, place: Place) -> bool:
        server = self._registry.servers.get(place.server_id)
        if not (server and server.is_connected) or server.is_overdue or self._is_stalled(server.id):
            return False
        is_paused = self._clock.monotonic() < self._paused_until.get(place.destination, 0)
        is_free = not is_paused and place.destination not in self._senders
        return is_free and place.channel_id in server.channels

    def _is_stalled(self, server_id: str) -> bool:
        return any(each.server_id == server_id for each in self._stalled)


def aim_of(post: Post) -> Place:
    """Returns where a queued post is going. Only posts with an aim are queued."""
    assert post.aim
    return place_of(post.aim)


def _order(post: Post) -> int:
    return post.order
