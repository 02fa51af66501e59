"""Keeps the posts for a server that is away, and sends them in order once it is back."""

import logging
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

import anyio

from host_core.history.posts import Post
from host_core.history.store import StoreError
from host_core.servers.registry import Registry
from host_core.speech.backlog import Backlog, aim_of
from host_core.speech.courier import Courier
from host_core.speech.journal import Journal
from host_core.speech.sender import Consignment, Sender
from host_core.values.places import Destination, Place
from host_core.values.speech import Delivery

log = logging.getLogger("mcpl_host.speech")

MAX_POSTS = 1000
"""For each server."""
AFTER_A_FAILURE_SECONDS = 5
LOOK_AGAIN_SECONDS = 1
BEHIND = "earlier words for that channel are still on their way"


class Outbox:
    def __init__(
        self,
        waiting: Iterable[Post],
        seconds: float,
        sender: Sender,
        courier: Courier,
        journal: Journal,
        registry: Registry,
    ) -> None:
        self._backlog = Backlog(waiting)
        self._seconds = seconds
        self._sender = sender
        self._courier = courier
        self._journal = journal
        self._registry = registry
        self._draining: set[str] = set()
        self._stalls: list[Destination] = []
        self._has_stopped = False

    def reason_to_wait(self, place: Place) -> str | None:
        if self._registry.is_awaited(place.destination):
            return f"server {place.server_id!r} is away"
        if self._is_stalled(place.server_id):
            return f"server {place.server_id!r} is slow to answer"
        return BEHIND if place.destination in self._backlog else None

    def would_overtake(self, server_id: str, aim: Destination | None) -> bool:
        """Words that wait for their channel to be registered hold up none."""
        if aim is None:
            return server_id in self._draining or self._is_stalled(server_id)
        return aim in self._stalls or (aim in self._backlog and bool(self._registry.get(aim)))

    @contextmanager
    def stalled(self, destination: Destination) -> Iterator[None]:
        self._stalls.append(destination)
        try:
            yield
        finally:
            self._stalls.remove(destination)
            self._registry.changed.fire()

    async def keep(self, post: Post) -> Delivery:
        """Takes a post that has been recorded as queued."""
        place = aim_of(post)
        if self._backlog.count(place.server_id) < MAX_POSTS:
            self._backlog.add(post)
            self._registry.changed.fire()
            log.info("words for %s wait in the outbox: %s", place, post.reason)
            return Delivery("queued", place, post.reason, draft_id=post.draft_id)
        reason = f"{post.reason}, and the outbox is full"
        entry = await self._journal.settle(post, state="held", reason=reason).wait()
        return Delivery("failed", place, reason, draft_id=entry.post.draft_id)

    async def wait_idle(self) -> None:
        """Returns once all that can be sent has been."""
        await self._registry.changed.until(
            lambda: self._has_stopped or not (self._draining or any(self._due()))
        )

    async def run(self) -> None:
        try:
            async with anyio.create_task_group() as tasks:
                while True:
                    changed = self._registry.changed.next()
                    for post in self._due():
                        self._draining.add(aim_of(post).server_id)
                        tasks.start_soon(self._drain, post)
                    with anyio.move_on_after(LOOK_AGAIN_SECONDS if self._backlog else None):
                        await changed.wait()
        finally:
            self._has_stopped = True
            self._registry.changed.fire()

    def _due(self) -> Iterator[Post]:
        for post in self._backlog.firsts():
            is_free = post.server_id not in self._draining
            if is_free and (self._has_expired(post) or self._can_go(aim_of(post))):
                yield post

    def _is_stalled(self, server_id: str) -> bool:
        return any(each.server_id == server_id for each in self._stalls)

    def _has_expired(self, post: Post) -> bool:
        return time.time() >= (post.queued_at or 0) + self._seconds

    def _can_go(self, place: Place) -> bool:
        server = self._registry.servers.get(place.server_id)
        if not (server and server.is_connected) or server.is_overdue or self._is_stalled(server.id):
            return False
        return place.channel_id in server.channels

    async def _drain(self, post: Post) -> None:
        try:
            await self._send_or_expire(post)
        except Exception as error:
            log.error(
                "the outbox is held up: %s", error, exc_info=not isinstance(error, StoreError)
            )
            await anyio.sleep(AFTER_A_FAILURE_SECONDS)
        finally:
            self._draining.remove(aim_of(post).server_id)
            self._registry.changed.fire()

    async def _send_or_expire(self, post: Post) -> None:
        if self._has_expired(post):
            reason = f"they waited in the outbox for {_in_words(self._seconds)}"
            await self._journal.settle(post, state="held", reason=reason).wait()
            return self._backlog.remove(post)
        place = aim_of(post)
        terms = Consignment(place, await self._journal.answered_in(place, post.answering))
        with anyio.CancelScope(shield=True):
            landed = self._courier.landing(place)
            leaving = await self._journal.settle(post, state="sending", landed=landed).wait()
        try:
            _, last = await self._sender.send(leaving.post, terms)
        finally:
            self._backlog.remove(post)  # Only now, so that newer words stay behind it.
        if last.state == "queued":
            self._backlog.add(last)
        return None


def _in_words(seconds: float) -> str:
    return f"{seconds / 3600:g} hours" if seconds > 3600 else f"{seconds:g} s"
