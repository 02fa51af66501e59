"""The channel registry as tools and embedders see it, and the gate of the outgoing stream."""

from contextlib import suppress

from host_core.servers import targets
from host_core.servers.opening import Opening
from host_core.servers.registry import Registry
from host_core.values.errors import ToolError
from host_core.values.places import Channel, Destination, Place, destination_of
from host_core.wire import shapes
from host_core.wire.blocks import text_blocks
from host_core.wire.errors import NoAnswer, NotSent, RpcError

STREAMING = "channels.streaming"
ACKNOWLEDGE = "channels.acknowledge"


class ChannelRegistry:
    """The channels that servers register. Get it from `Host.channels`."""

    def __init__(self, registry: Registry, opening: Opening, conversation_id: str) -> None:
        self._registry = registry
        self._opening = opening
        self._conversation_id = conversation_id
        self._started: dict[tuple[str, Destination], Place | Destination] = {}

    def all(self) -> list[Channel]:
        return self._registry.all()

    def get(self, destination: Destination) -> Channel | None:
        return self._registry.get(destination)

    def resolve(self, target: str) -> Channel:
        """The one channel with this id or name. Raises `UnknownTarget`."""
        return targets.resolve(target, self.all())

    def is_open(self, destination: Destination) -> bool:
        return self._opening.is_open(destination)

    async def open(self, destination: Destination, *, history: int = 0) -> None:
        """Raises `ToolError` if the server will not. `history` asks for its latest messages."""
        await self._opening.set_open(destination, True, history)

    async def close(self, destination: Destination) -> None:
        """Raises `ToolError` if the server will not. Speech does not open the channel again."""
        await self._opening.set_open(destination, False)

    async def acknowledge(
        self, destination: Destination, message_id: str, value: str | None = None
    ) -> None:
        """Shows that a message was seen, perhaps by an emoji. Raises `ToolError` if it is not."""
        if not self._registry.granted(destination, ACKNOWLEDGE):
            raise ToolError(f"{destination} takes no acknowledgements")
        intent = "seen" if self.is_open(destination) else "seen-not-opening"
        params = {"channelId": destination.channel_id, "messageId": message_id, "intent": intent}
        server = self._registry.servers[destination.server_id]
        try:
            params |= {"value": value} if value else {}
            answer = await server.request(ACKNOWLEDGE, "channels/acknowledge", params)
        except (NotSent, NoAnswer, RpcError) as error:
            raise ToolError(f"the acknowledgement was not confirmed: {error}") from None
        if shapes.member(answer, "acknowledged") is not True:
            reason = server.log.clean(str(shapes.member(answer, "reason") or "no reason"))
            raise ToolError(f"the server did not acknowledge it: {reason[:300]!r}")

    @property
    def streams(self) -> tuple[tuple[str, Destination], ...]:
        """The streams that have started and not ended: each one's inference id and destination."""
        return tuple(self._started)

    def send_chunk(
        self, to: Destination | Place | str, inference_id: str, index: int, delta: str
    ) -> bool:
        """Sends `channels/outgoing/chunk` if the rules allow, and says whether they did.

        A `Place` puts its `threadId` on the wire, null for the root; a `Destination` puts none.
        A bare channel id is resolved at each call and keeps no record.
        """
        where = self._sole_owner(to) if isinstance(to, str) else self._start(to, inference_id)
        return self._send(where, "chunk", inference_id, {"index": index, "delta": delta})

    def send_complete(self, to: Destination | Place | str, inference_id: str, text: str) -> bool:
        """Ends the stream that was started with this same `to`."""
        where = self._sole_owner(to) if isinstance(to, str) else self._end(to, inference_id)
        return self._send(where, "complete", inference_id, {"content": text_blocks(text)})

    def _sole_owner(self, channel_id: str) -> Destination | None:
        found = [channel for channel in self.all() if channel.id == channel_id]
        return found[0].destination if len(found) == 1 and not found[0].inbound_only else None

    def _start(self, to: Destination | Place, inference_id: str) -> Destination | Place | None:
        destination = destination_of(to)
        key = inference_id, destination
        if key not in self._started and self._may_start(to):
            self._started[key] = to  # Before the send: if that fails, a complete is still owed.
        return to if self._started.get(key) == to else None

    def _may_start(self, to: Destination | Place) -> bool:
        channel = self.get(destination_of(to))
        if channel is None or channel.inbound_only:
            return False
        if isinstance(to, Place) and to.audience is not None:
            return False
        return self._registry.granted(channel.destination, STREAMING)

    def _end(self, to: Destination | Place, inference_id: str) -> Destination | Place | None:
        key = inference_id, destination_of(to)
        return self._started.pop(key) if self._started.get(key) == to else None

    def _send(
        self,
        where: Destination | Place | None,
        kind: str,
        inference_id: str,
        body: dict[str, object],
    ) -> bool:
        if where is None or not self._registry.granted(destination_of(where), STREAMING):
            return False
        params = {
            "inferenceId": inference_id,
            "conversationId": self._conversation_id,
            "channelId": where.channel_id,
            **({"threadId": where.thread_id} if isinstance(where, Place) else {}),
            **body,
        }
        with suppress(NotSent):
            server = self._registry.servers[where.server_id]
            server.notify(STREAMING, f"channels/outgoing/{kind}", params)
        return True
