"""Acts on registered channels: opening and closing them, and sending the outgoing stream.

A server delivers the ordinary talk of a channel only while that channel is open. `ChannelRegistry`
is the public interface, for embedders and for tools.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from itertools import islice

import anyio
from attrs import evolve, frozen

from host_core.circles import Reads
from host_core.servers.inbound import MessageIntake
from host_core.servers.privacy import PrivacyRegistry
from host_core.servers.registry import ServerRegistry
from host_core.servers.server import Server
from host_core.store import servers as stored
from host_core.store.database import Store
from host_core.tasks import backoff
from host_core.values import targets
from host_core.values.errors import ToolError
from host_core.values.places import Channel, Destination, Place, Room, destination_of
from host_core.wire import shapes
from host_core.wire.errors import INVALID_PARAMS, NoAnswer, NotSent, RpcError, is_retryable
from host_core.wire.shapes import text_blocks

STREAMING = "channels.streaming"
ACKNOWLEDGE = "channels.acknowledge"

LIFECYCLE = "channels.lifecycle"
MAX_RETRIES = 8


class ChannelRegistry:
    """The channels that servers have registered. Get it from `Host.channels`."""

    def __init__(
        self, registry: ServerRegistry, open_channels: "OpenChannels", agent_name: str
    ) -> None:
        self._registry = registry
        self._open_channels = open_channels
        self._agent_name = agent_name
        self._started: dict[tuple[str, Destination], Place | Destination] = {}

    def all(self) -> list[Channel]:
        return self._registry.all()

    def get(self, destination: Destination) -> Channel | None:
        return self._registry.get(destination)

    def resolve(self, target: str) -> Channel:
        """Returns the one channel with this id or name, or raises `UnknownTarget`."""
        return targets.resolve(target, self.all())

    def is_open(self, destination: Destination) -> bool:
        return self._open_channels.is_open(destination)

    async def open(self, destination: Destination, *, history: int = 0) -> None:
        """Opens a channel, or raises `ToolError`. `history` asks for that many past messages."""
        await self._open_channels.set_open(destination, True, history)

    async def close(self, destination: Destination) -> None:
        """Closes a channel, or raises `ToolError`. Posting there later does not reopen it."""
        await self._open_channels.set_open(destination, False)

    async def acknowledge(
        self, destination: Destination, message_id: str, value: str | None = None
    ) -> None:
        """Marks a message as seen, perhaps with an emoji. Raises `ToolError` if that fails."""
        if not self._registry.granted(destination, ACKNOWLEDGE):
            raise _takes_no_acknowledgements(destination)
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
        """The inference id and the destination of each stream that has started and not ended."""
        return tuple(self._started)

    def send_chunk(
        self, to: Destination | Place | str, inference_id: str, index: int, delta: str
    ) -> bool:
        """Sends `channels/outgoing/chunk` if the rules allow it, and returns whether they did.

        For a `Place` the chunk has a `threadId`, which is null for the channel's root. For a
        `Destination` it has none. A bare channel id is resolved anew at each call, and its stream
        is not listed in `streams`.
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
            # Record it before sending, because the stream must be ended even if that fails.
            self._started[key] = to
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
            "conversationId": self._agent_name,
            "channelId": where.channel_id,
            **({"threadId": where.thread_id} if isinstance(where, Place) else {}),
            **body,
        }
        with suppress(NotSent):
            server = self._registry.servers[where.server_id]
            server.notify(STREAMING, f"channels/outgoing/{kind}", params)
        return True


@frozen
class ReadableChannels:
    """Implements `Channels` for a turn. A channel that it may not read seems not to exist."""

    _channels: ChannelRegistry
    _privacy: PrivacyRegistry
    _reads: Reads

    def all(self) -> list[Channel]:
        found = [each for each in self._channels.all() if self._has(each.destination)]
        self._privacy.note_listed(each.destination for each in found)
        return found

    def is_open(self, destination: Destination) -> bool:
        return self._has(destination) and self._channels.is_open(destination)

    async def open(self, destination: Destination, *, history: int = 0) -> None:
        if not self._has(destination):
            raise _not_registered(destination)
        await self._channels.open(destination, history=history)

    async def close(self, destination: Destination) -> None:
        if not self._has(destination):
            raise _not_registered(destination)
        await self._channels.close(destination)

    async def acknowledge(
        self, destination: Destination, message_id: str, value: str | None = None
    ) -> None:
        if not self._has(destination):
            raise _takes_no_acknowledgements(destination)
        await self._channels.acknowledge(destination, message_id, value)

    def _has(self, destination: Destination) -> bool:
        return self._privacy.can_read(self._reads, Room.of(destination))


def _not_registered(destination: Destination) -> ToolError:
    return ToolError(f"{destination} is not registered")


def _takes_no_acknowledgements(destination: Destination) -> ToolError:
    return ToolError(f"{destination} takes no acknowledgements")


class OpenChannels:
    """Keeps track of which channels should be open, and tells their servers.

    A server forgets this when it restarts, so the host stores each choice and repeats it whenever
    the channel is registered again.
    """

    def __init__(
        self,
        registry: ServerRegistry,
        intake: MessageIntake,
        store: Store,
        choices: Mapping[Destination, bool],
    ) -> None:
        self._registry = registry
        self._intake = intake
        self._store = store
        self._choices = dict(choices)
        self._changing: list[Destination] = []

    def is_open(self, destination: Destination) -> bool:
        channel = self._registry.get(destination)
        return self._choices.get(destination, channel is not None and channel.initially_open)

    async def set_open(self, destination: Destination, is_open: bool, history: int = 0) -> None:
        """Asks the server to open or close a channel, and stores the choice if it agrees."""
        channel = self._registry.get(destination)
        if channel is None or not self._can_open(destination):
            raise _not_registered(destination)
        server = self._registry.servers[channel.server_id]
        if server.restrictions.narrows(LIFECYCLE, channel.id):
            raise ToolError(f"the operator has denied {LIFECYCLE} in {destination}")
        self._changing.append(destination)
        try:
            await self._request(channel, is_open, min(history, channel.longest_history or history))
        finally:
            self._changing.remove(destination)
        self._choose(destination, is_open)

    async def open_before_post(self, destination: Destination) -> None:
        """Opens a channel that the agent is about to post in, so that it hears the replies."""
        if self._registry.is_inferred(destination):
            # Its server may refuse to open it and still take the post, so the post does not wait.
            self.open_in_background(destination)
        elif self._should_open_to_post(destination):
            await self.set_open(destination, True)

    def open_in_background(self, destination: Destination) -> None:
        """Opens a channel that the agent posts in, without waiting for the server's answer."""
        if self._should_open_to_post(destination):
            self._choose(destination, True)
            self._registry.queue_for_opening(destination)

    def _should_open_to_post(self, destination: Destination) -> bool:
        # A channel with a stored choice is left alone: if it is closed, the agent closed it.
        undecided = destination not in self._choices and not self.is_open(destination)
        is_granted = self._registry.granted(destination, LIFECYCLE)
        return undecided and is_granted and self._can_open(destination)

    def _can_open(self, destination: Destination) -> bool:
        # Some servers, when asked to open a channel that they do not know, open a different one.
        channel = self._registry.get(destination)
        return not self._registry.is_inferred(destination) or bool(channel and channel.opens_by_id)

    def _choose(self, destination: Destination, is_open: bool) -> None:
        self._choices[destination] = is_open
        self._store.submit(stored.choose, destination, is_open)

    async def keep_in_step(self, server: Server) -> None:
        """Applies the stored choice to each channel that a server registers, with retries."""
        failing: dict[Destination, Iterator[float]] = {}
        async with anyio.create_task_group() as retries:
            while True:
                channel = await self._registry.next_to_open(server)
                where, first = channel.destination, server.settings.reconnect_seconds
                pauses = failing.pop(where, None) or islice(backoff(first), MAX_RETRIES)
                if not await self._reconcile(server, channel) and (pause := next(pauses, None)):
                    failing[where] = pauses
                    retries.start_soon(self._retry_after, pause, where)

    async def _reconcile(self, server: Server, channel: Channel) -> bool:
        """Tells the server of a channel's stored choice.

        Returns False if that should be retried.
        """
        if channel.destination in self._changing:
            return False
        if channel.initially_open and channel.destination not in self._choices:
            # The server's default applies the first time. After that, the stored choice does.
            self._choose(channel.destination, True)
        is_open = self.is_open(channel.destination)
        try:
            if server.may(LIFECYCLE, channel.id) and (is_open or channel.initially_open):
                await self._request(channel, is_open)
        except ToolError as error:
            # A server may not know a channel that it never registered, so its refusal is final.
            is_inferred = self._registry.is_inferred(channel.destination)
            is_refused = is_inferred and isinstance(error.__cause__, RpcError)
            return is_refused or not is_retryable(error.__cause__)
        return True

    async def _retry_after(self, seconds: float, destination: Destination) -> None:
        await anyio.sleep(seconds)
        self._registry.queue_for_opening(destination)

    async def _request(
        self, channel: Channel, is_open: bool, history: int = 0, *, needs_type: bool = False
    ) -> None:
        """Sends `channels/open` or `channels/close`.

        It raises `ToolError` if that fails, or if the server opens a different channel.

        Some servers select by `type` and `address`. They open the wrong channel without those, and
        also with them if they do not know the address. So an inferred channel is named only by its
        id, unless the server then says that the request is invalid.
        """
        server, verb = self._registry.servers[channel.server_id], "open" if is_open else "close"
        params: dict[str, object] = {"channelId": channel.id}
        is_inferred = self._registry.is_inferred(channel.destination)
        if is_open and (needs_type or not is_inferred):
            params |= {"type": channel.type, "address": channel.address or {}}
        if history > 0:
            params["history"] = {"limit": history}
        try:
            answered = partial(self._read_answer, channel.destination)
            answer = await server.request(LIFECYCLE, f"channels/{verb}", params, on_answer=answered)
        except (NotSent, NoAnswer, RpcError) as error:
            is_invalid = isinstance(error, RpcError) and error.code == INVALID_PARAMS
            if is_invalid and is_open and "type" not in params:
                return await self._request(channel, is_open, history, needs_type=True)
            if history > 0 and isinstance(error, RpcError):
                # The server may only lack permission to read history, so try again without it.
                return await self._request(channel, is_open)
            report = server.log.info if is_inferred else server.log.warning
            report("cannot %s %s: %s", verb, channel.id, error)
            raise ToolError(f"cannot {verb} {channel.destination}: {error}") from error
        opened = server.channels.get(
            shapes.optional_id(shapes.member(answer, "channel", "id")) or ""
        )
        if is_open and opened and opened.id != channel.id:
            server.log.warning("asked to open %s, it opened %s", channel.id, opened.id)
            if not self.is_open(opened.destination):
                await self._request(opened, is_open=False)
            raise ToolError(f"cannot open {channel.destination}: the server opened another")
        return None

    def _read_answer(self, destination: Destination, answer: object) -> None:
        """Takes what an answer says about the channel: that it is inbound-only, or its history."""
        about, direction = (shapes.member(answer, "channel", key) for key in ("id", "direction"))
        channel, server = (
            self._registry.get(destination),
            self._registry.servers[destination.server_id],
        )
        if channel and (about, direction) == (channel.id, "inbound"):
            inferred = self._registry.is_inferred(destination)
            self._registry.add(server, evolve(channel, direction="inbound"), inferred=inferred)
        if channel and about in (channel.id, None):
            self._intake.take_backscroll(server, channel.id, shapes.member(answer, "history"))
