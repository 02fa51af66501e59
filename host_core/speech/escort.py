"""Stays with a post while its server answers promptly, and else lets it go on alone.

Turns run one at a time, so a turn that waited for a server that hangs would hold up every other.
"""

import math
from contextlib import ExitStack, suppress

import anyio
from anyio.abc import TaskGroup

from host_core.history.posts import Post
from host_core.servers.registry import Registry
from host_core.speech.outbox import Outbox
from host_core.speech.sender import Consignment, Sender
from host_core.tasks import Promise
from host_core.values.errors import HostError
from host_core.values.speech import Delivery


class Escort:
    def __init__(self, sender: Sender, outbox: Outbox, registry: Registry) -> None:
        self._sender = sender
        self._outbox = outbox
        self._registry = registry
        self._tasks: TaskGroup | None = None

    async def run(self) -> None:
        async with anyio.create_task_group() as self._tasks:
            try:
                await anyio.sleep_forever()
            finally:
                self._tasks = None

    async def send(self, post: Post, terms: Consignment) -> Delivery:
        # A new task would not know that its caller has been cancelled.
        if self._tasks is None or anyio.current_effective_deadline() == -math.inf:
            return await self._send(post, terms)
        sent, scope, stall = Promise[Delivery](), anyio.CancelScope(), ExitStack()
        self._tasks.start_soon(self._send_apart, post, terms, scope, sent, stall)
        try:
            with terms.patience:
                return await sent.wait()
        except anyio.get_cancelled_exc_class():
            scope.cancel()
            with anyio.CancelScope(shield=True), suppress(HostError):
                await sent.wait()
            raise
        if sent.done:
            return sent.result()
        stall.enter_context(self._outbox.stalled(terms.place.destination))
        return Delivery(
            "queued", terms.place, f"server {terms.place.server_id!r} is slow to answer"
        )

    async def _send(self, post: Post, terms: Consignment) -> Delivery:
        delivery, last = await self._sender.send(post, terms)
        return await self._outbox.keep(last) if last.state == "queued" else delivery

    async def _send_apart(
        self,
        post: Post,
        terms: Consignment,
        scope: anyio.CancelScope,
        sent: Promise[Delivery],
        stall: ExitStack,
    ) -> None:
        with stall:
            try:
                with scope:
                    sent.keep(await self._send(post, terms))
            except Exception as error:
                sent.fail(error)
            finally:
                if not sent.done:
                    sent.fail(HostError("the host stopped before the words were confirmed"))
            if (server := self._registry.servers.get(terms.place.server_id)) and server.peer:
                await server.peer.wait_answering()
