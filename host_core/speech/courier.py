"""Takes words to a place. Nothing else in the host sends `channels/publish`."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal

import anyio
from attrs import define, evolve, frozen

from host_core.plugins.hooks import Failure, Hooks
from host_core.servers.calls import call_tool
from host_core.servers.opening import Opening
from host_core.servers.registry import Registry
from host_core.servers.server import Server
from host_core.speech.outcomes import classify
from host_core.speech.splitting import first_part
from host_core.values.capabilities import PUBLISH
from host_core.values.content import ToolCall, ToolResult
from host_core.values.errors import ToolError
from host_core.values.places import Destination, Place
from host_core.values.speech import Carrier, Delivery, PublishWith
from host_core.wire.blocks import text_blocks
from host_core.wire.errors import NoAnswer, NotAnswering, NotSent, RpcError

PATIENCE_SECONDS = 5

OUTCOMES: dict[str, Literal["delivered", "failed", "unconfirmed"]] = {
    "yes": "delivered",
    "no": "failed",
    "maybe": "unconfirmed",
}


@frozen
class Receipt:
    """`published_to` is what the publish named: a place, or only its channel. None if carried."""

    delivery: Delivery
    published_to: Place | Destination | None = None


@define
class Errand:
    """One attempt. The courier cuts `text` down to what one message holds, and leaves the `rest`.

    `reply_to` is the platform's id of the message that the words answer, if that is in their place.
    """

    place: Place
    text: str
    reply_to: str | None
    patience: anyio.CancelScope
    rest: str = ""
    has_left: bool = False

    @contextmanager
    def waiting_for_the_server(self) -> Iterator[None]:
        self.patience.deadline = anyio.current_time() + PATIENCE_SECONDS
        try:
            yield
        finally:
            self.patience.deadline = math.inf


OnLate = Callable[[Receipt], object]


@frozen
class Courier:
    _registry: Registry
    _opening: Opening
    _hooks: Hooks
    _conversation_id: str

    def follow(self, place: Place) -> Place:
        """Where a place is now, if its channel is gone and its server's plugin knows."""
        server = self._registry.servers.get(place.server_id)
        if server is None or place.channel_id in server.channels:
            return place
        return self._hooks.follow(server.info, place) or place

    def landing(self, place: Place) -> Place | Destination:
        """Only its channel, if the server will pick the thread."""
        channel = self._registry.get(place.destination)
        if channel is None or channel.targets_threads or place.audience is not None:
            return place
        server = self._registry.servers[place.server_id].info
        return place if self._hooks.carry(server, place, "", None) else place.destination

    async def deliver(self, errand: Errand, on_late: OnLate) -> Receipt:
        place = errand.place
        try:
            server = self._writable(place)
            if isinstance(limits := self._hooks.limits(server.info, None), Failure):
                raise NotSent(limits.message)
            errand.text, errand.rest = first_part(errand.text, limits)
            way = self._way(server, errand)
            with errand.waiting_for_the_server():
                await self._opening.open_for_speech(place.destination)
            async with server.pacer.turn(limits.pace, place.channel_id):
                self._writable(place)  # Anything may have changed during those two waits.
                errand.has_left = True
                with errand.waiting_for_the_server():
                    if isinstance(way, ToolCall):
                        return await self._carry(server, place, way, on_late)
                    return await self._publish(server, errand, way, on_late)
        except (NotSent, ToolError) as error:
            is_hung = isinstance(error.__cause__ or error, NotAnswering)
            may_wait = is_hung or self._registry.is_awaited(place.destination)
            return Receipt(Delivery("queued" if may_wait else "failed", place, str(error)))
        except NoAnswer as error:
            return Receipt(Delivery("unconfirmed", place, str(error)))

    def _writable(self, place: Place) -> Server:
        if obstacle := self._registry.why_unwritable(place.destination):
            who = f"{place.audience!r} is out of reach, since " if place.audience else ""
            raise NotSent(who + obstacle)
        if not self._registry.granted(place.destination, PUBLISH):
            raise NotSent(f"server {place.server_id!r} is not granted {PUBLISH} there")
        return self._registry.servers[place.server_id]

    def _way(self, server: Server, errand: Errand) -> ToolCall | PublishWith | None:
        """The call that carries the words, or else what their publish needs besides."""
        carrier = self._hooks.carry(server.info, errand.place, errand.text, errand.reply_to)
        if isinstance(carrier, str):
            raise NotSent(carrier)
        if isinstance(carrier, Carrier):
            tool = carrier.tool
            call = ToolCall("", tool, carrier.arguments, server_id=server.id, server_tool=tool)
            if not server.permissions.permits_tool(tool):
                raise NotSent(f"it is reached through {tool}, which the operator has denied")
            if refusal := self._hooks.guard(server.info, call):
                raise NotSent(refusal)
            return call
        if errand.place.audience is not None:
            raise NotSent("the words are for one person, and a publish would show them to all")
        return carrier

    async def _publish(
        self, server: Server, errand: Errand, more: PublishWith | None, on_late: OnLate
    ) -> Receipt:
        place = errand.place
        targeted = server.channels[place.channel_id].targets_threads
        params = {
            **{k: v for k, v in (more.params.items() if more else ()) if k != "threadId"},
            "conversationId": self._conversation_id,
            "channelId": place.channel_id,
            **({"threadId": place.thread_id} if targeted else {}),
            "content": text_blocks(errand.text),
        }

        def read(answer: object) -> Receipt:
            delivery = classify(answer, place, targeted=targeted, secrets=server.secrets)
            delivery = evolve(delivery, placed_by_server=False) if more else delivery
            return Receipt(delivery, place if targeted else place.destination)

        try:
            answer = await server.request(
                PUBLISH, "channels/publish", params, on_late=lambda late: on_late(read(late))
            )
        except RpcError as error:
            answer = error
        return read(answer)

    async def _carry(
        self, server: Server, place: Place, call: ToolCall, on_late: OnLate
    ) -> Receipt:
        def read(result: ToolResult) -> Receipt:
            posted = self._hooks.read_send(server.info, call, result)[0].posted
            reason = (
                ""
                if posted == "yes"
                else f"{call.name} answered {server.log.clean(result.text)[:300]!r}"
            )
            return Receipt(Delivery(OUTCOMES[posted], place, reason))

        return read(await call_tool(server, call, lambda late: on_late(read(late))))
