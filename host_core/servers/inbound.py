"""Handles the requests that a server sends to the host: its channels and its messages.

`RequestRouter` checks the grant and picks the handler. Each item of a batch is accepted or refused
on its own, and a message is acknowledged only once it is on disk.
"""

import json
from collections.abc import Awaitable, Callable, Generator, Sequence, Sized
from contextlib import suppress
from typing import Any, Literal, NamedTuple, Protocol, TypeAlias

from attrs import evolve, frozen

from host_core.plugins.hooks import Hooks
from host_core.servers.grant import CHANNEL_NOT_PERMITTED
from host_core.servers.inference import ServerInference
from host_core.servers.privacy import PrivacyRegistry
from host_core.servers.registry import ServerRegistry
from host_core.servers.server import Server
from host_core.servers.sizes import SMALL_FRAME_BYTES, enforce_limits
from host_core.store.database import StoreError
from host_core.tasks import Promise
from host_core.values.capabilities import INCOMING, PUSH, REGISTER
from host_core.values.inbound import BACKSCROLL, Inbound, WakeAction
from host_core.values.parsing import Invalid
from host_core.values.places import Channel, Conversation
from host_core.wire import shapes
from host_core.wire.errors import TOO_LARGE, UNAVAILABLE, RpcError, unknown_method
from host_core.wire.peer import Call
from host_core.wire.shapes import JsonObject

MAX_DESCRIPTOR_CHARACTERS = 16 << 10
MAX_CHANNELS_IN_A_BATCH = 50_000

MAX_MESSAGES_IN_A_BATCH = 10_000

Arrival: TypeAlias = Literal["request", "notification", "backscroll"]
"""How a message came: in a request, in a notification (which cannot be refused), or as the history
of a channel that was opened.
"""
IntakeResult: TypeAlias = WakeAction | Literal["repeat", "overloaded", "buffered"]
"""What became of a message: its wake action, or that it was a repeat, was refused, or waits in
memory for the store.
"""

_RefusalKind: TypeAlias = Literal[
    "invalid", "not_permitted", "unknown_channel", "unavailable", "too_large"
]

LONGEST_REASON = 300


class RequestRouter:
    """Maps each method to the capability that it needs and the function that handles it."""

    def __init__(
        self,
        channel_intake: "ChannelIntake",
        message_intake: "MessageIntake",
        inference: ServerInference,
    ) -> None:
        self._methods: dict[str, tuple[str, Callable[[Server, Call], object]]] = {
            "channels/register": (REGISTER, channel_intake.register),
            "channels/changed": (REGISTER, channel_intake.change),
            "channels/list": (REGISTER, channel_intake.list),
            "channels/incoming": (INCOMING, message_intake.incoming),
            "push/event": (PUSH, message_intake.push),
            "model/info": ("modelInfo", inference.model_info),
            "inference/request": ("inferenceRequest", inference.request),
        }

    def handle(self, server: Server, call: Call) -> object:
        """Returns the answer to a request, or an awaitable for it. Raises `RpcError` to refuse."""
        if call.method == "ping":
            return {}
        if call.method not in self._methods:
            raise unknown_method(call.method)
        capability, handler = self._methods[call.method]
        server.grant.require(capability)
        return handler(server, call)


@frozen
class ChannelIntake:
    """Handles `channels/register`, `channels/changed` and `channels/list`."""

    _registry: ServerRegistry
    _hooks: Hooks
    _privacy: PrivacyRegistry

    def register(self, server: Server, call: Call) -> JsonObject:
        return self._add_all(server, shapes.read(shapes.ChannelList, call.params).channels)

    def change(self, server: Server, call: Call) -> JsonObject:
        changes = shapes.read(shapes.ChannelChanges, call.params)
        self._registry.remove(server, set(filter(None, map(shapes.optional_id, changes.removed))))
        return self._add_all(server, [*changes.added, *changes.updated])

    def list(self, server: Server, call: Call) -> JsonObject:
        listed = () if call.id is None else server.channels.values()
        return {"channels": [shapes.descriptor(channel) for channel in listed]}

    def restore_inferred(self, server: Server) -> None:
        self._registry.restore_inferred(server)

    def infer(self, server: Server, message: Inbound, channel_id: str) -> None:
        """Registers a channel that only a message has named, if a plugin can describe it."""
        found = server.may(REGISTER, channel_id) and self._hooks.find_channel(server.info, message)
        if found and self._has_space_for(server, channel_id):
            self._registry.add(server, found, inferred=True)

    def _add_all(self, server: Server, descriptors: Sequence[object]) -> JsonObject:
        _require_at_most(max(MAX_CHANNELS_IN_A_BATCH, server.settings.max_channels), descriptors)
        results = []
        for raw in descriptors:
            result = {"id": shapes.member(raw, "id"), "accepted": True}
            try:
                self._add(server, raw)
            except _Refused as refusal:
                result |= refusal.result(server, f"channel {result['id']}")
            results.append(result)
        self._privacy.save()
        return {"results": results}

    def _add(self, server: Server, raw: object) -> None:
        if len(json.dumps(raw, ensure_ascii=False)) > MAX_DESCRIPTOR_CHARACTERS:
            raise _Refused("too_large", f"it has over {MAX_DESCRIPTOR_CHARACTERS} characters")
        try:
            channel = shapes.read(shapes.Descriptor, raw).channel(server.id)
        except Invalid as error:
            raise _Refused("invalid", str(error)) from None
        if not server.may(REGISTER, channel.id):
            raise _Refused("not_permitted", "capability_denied")
        if not self._has_space_for(server, channel.id):
            most = server.settings.max_channels
            raise _Refused("too_large", f"the host's max_channels for this server is {most}")
        channel, has_failed = self._hooks.read_channel(server.info, channel)
        self._privacy.note_registered(server, channel, is_misread=has_failed)
        self._registry.add(server, channel)

    def _has_space_for(self, server: Server, channel_id: str) -> bool:
        """Whether a channel fits within `max_channels`, after evicting inferred channels if needed.

        An evicted channel comes back with its next message.
        """
        if channel_id in server.channels:
            return True
        while len(server.channels) >= server.settings.max_channels and server.inferred:
            self._registry.remove(server, [next(iter(server.inferred))])
        return len(server.channels) < server.settings.max_channels


class MessageSink(Protocol):
    """Where accepted messages go. `Inbox` in `turns/inbox.py` implements it."""

    def accept(
        self,
        server: Server,
        message: Inbound,
        channel_id: str | None,
        conversation: Conversation,
        arrival: Arrival,
    ) -> Promise[IntakeResult]:
        """Stores a message. `channel_id` is the channel that it names, even if unregistered."""


class _Read(NamedTuple):
    """A message as its server's plugin reads it, and the id of the channel that it names."""

    message: Inbound
    channel_id: str | None
    has_failed: bool = False
    audience: str | None = None
    """The audience of the place that it has lost, because that channel is not registered."""


@frozen
class MessageIntake:
    """Handles `channels/incoming` and `push/event`: checks each message, and passes it to the
    inbox.
    """

    _channel_intake: ChannelIntake
    _hooks: Hooks
    _privacy: PrivacyRegistry
    _inbox: MessageSink

    def incoming(self, server: Server, call: Call) -> Awaitable[JsonObject]:
        batch = shapes.read(shapes.Batch, call.params).messages
        _require_at_most(MAX_MESSAGES_IN_A_BATCH, batch)
        outcomes: list[Promise[IntakeResult] | _Refused] = []
        for raw in batch:
            try:
                if problem := call.size > SMALL_FRAME_BYTES and enforce_limits(server, raw):
                    raise _Refused("too_large", problem)
                outcomes.append(self._take(server, raw, _arrival_of(call)))
            except _Refused as refusal:
                outcomes.append(refusal.with_traceback(None))

        async def answer() -> JsonObject:
            ids = (shapes.member(raw, "messageId") for raw in batch)
            results = [
                {"messageId": each} | await _result(server, f"message {each}", pending)
                for each, pending in zip(ids, outcomes, strict=True)
            ]
            _count_refused(server, call, results)
            return {"results": results}

        return _LazyAnswer(answer)

    def push(self, server: Server, call: Call) -> Awaitable[JsonObject]:
        if problem := call.size > SMALL_FRAME_BYTES and enforce_limits(server, call.params):
            raise RpcError(TOO_LARGE, f"The event is refused: {problem}", {"refusal": "too_large"})
        push = shapes.read(shapes.Push, call.params)
        server.grant.require_use(push.featureSet, PUSH)
        read = self._read(server, push.inbound(server.id))
        if (channel_id := read.channel_id) and server.restrictions.narrows(INCOMING, channel_id):
            raise RpcError(CHANNEL_NOT_PERMITTED, f"Channel not permitted: {channel_id}")
        pending = self._pass_on(server, read, _arrival_of(call))

        async def answer() -> JsonObject:
            result = await _result(server, f"event {push.eventId}", pending)
            _count_refused(server, call, [result])
            return result

        return _LazyAnswer(answer)

    def take_backscroll(self, server: Server, channel_id: str, items: object) -> None:
        """Takes the past messages that a server sent when a channel was opened."""
        for raw in items[-shapes.MAX_HISTORY :] if isinstance(items, list) else ():
            with suppress(_Refused):
                if isinstance(raw, dict) and not enforce_limits(server, raw):
                    self._take(server, {"channelId": channel_id} | raw, "backscroll")

    def _take(self, server: Server, raw: object, arrival: Arrival) -> Promise[IntakeResult]:
        try:
            incoming = shapes.read(shapes.Incoming, raw)
            if arrival == "backscroll":
                incoming = evolve(incoming, tags=(*incoming.tags, BACKSCROLL))
            read = self._read(server, incoming.inbound(server.id))
        except Invalid as error:
            raise _Refused("invalid", str(error)) from None
        if not server.may(INCOMING, read.channel_id or incoming.channelId):
            raise _Refused("not_permitted", "capability_denied")
        if read.channel_id not in server.channels:
            raise _Refused("unknown_channel", f"{incoming.channelId} is not a registered channel")
        return self._pass_on(server, read, arrival)

    def _read(self, server: Server, message: Inbound) -> _Read:
        """Has plugins read a message. It keeps its place only if that channel is registered."""
        if not server.ready:  # Some servers send missed messages before the handshake is over.
            self._channel_intake.restore_inferred(server)
        read, has_failed = self._hooks.read_message(server.info, message)
        if read.place is None:
            return _Read(read, message.place.channel_id if message.place else None, has_failed)
        if (channel_id := read.place.channel_id) not in server.channels:
            self._channel_intake.infer(server, read, channel_id)
        if channel_id in server.channels:
            return _Read(read, channel_id)
        return _Read(evolve(read, place=None), channel_id, audience=read.place.audience)

    def _pass_on(self, server: Server, read: _Read, arrival: Arrival) -> Promise[IntakeResult]:
        """Works out a message's conversation and who can hear it, and gives it to the inbox."""
        message, channel_id, has_failed, audience = read
        named = channel_id or shapes.optional_id(message.metadata.get("channelId"))
        channel = None
        if named:
            channel = server.channels.get(named) or server.info.find(named)
            channel = channel or Channel(server_id=server.id, id=named)
            self._privacy.learn(server, channel, None if has_failed else message)
        conversation = Conversation(server.id, message.place)
        if message.place is None:
            # A message that its plugin could not read may have been a whisper.
            is_doubtful = has_failed and (named or self._privacy.rules.are_active)
            is_private = is_doubtful or "chat:private" in message.tags
            person = (message.author.id if message.author else "") if is_private else audience
            if person == "" and not named and self._privacy.rules.are_active:
                person = message.event_id or ""  # The next may be from someone else.
            conversation = Conversation(server.id, None, channel.id if channel else None, person)
        return self._inbox.accept(server, message, channel_id, conversation, arrival)


def _arrival_of(call: Call) -> Arrival:
    return "notification" if call.id is None else "request"


async def _result(
    server: Server, what: str, pending: "Promise[IntakeResult] | _Refused"
) -> JsonObject:
    """Waits until a message is stored, and returns its entry in the answer."""
    if isinstance(pending, _Refused):
        return pending.result(server, what)
    try:
        outcome = pending.result() if pending.done else await pending.wait()
    except StoreError:
        data = {"refusal": "unavailable"}
        raise RpcError(UNAVAILABLE, "The host cannot store messages now", data) from None
    if outcome == "overloaded":
        reason = f"the host's max_waiting for this server is {server.settings.max_waiting}"
        return _Refused("unavailable", reason).result(server, what)
    return {"accepted": True}


def _count_refused(server: Server, call: Call, results: Sequence[JsonObject]) -> None:
    """Reports the refused messages, except those that the operator's settings refused."""
    if refused := [r for r in results if not r["accepted"] and r["refusal"] != "not_permitted"]:
        server.report_refused(call, len(refused), str(refused[-1]["reason"]))


@frozen
class _LazyAnswer:
    """An awaitable answer.

    Unlike a coroutine, it can be dropped without a warning if the connection is lost.
    """

    _answer: Callable[[], Awaitable[JsonObject]]

    def __await__(self) -> Generator[Any, None, JsonObject]:
        return self._answer().__await__()


class _Refused(Exception):
    """Refuses one item of a batch, with one of the kinds of refusal in MCPL RFC-013."""

    def __init__(self, kind: _RefusalKind, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind

    def result(self, server: Server, what: str) -> JsonObject:
        server.log.warning("refused %s: %s", what, self)
        return {"accepted": False, "refusal": self.kind, "reason": str(self)[:LONGEST_REASON]}


def _require_at_most(most: int, batch: Sized) -> None:
    """Refuses an oversized batch before parsing it, which would hold up every other server."""
    if len(batch) > most:
        raise RpcError(TOO_LARGE, f"A batch can hold at most {most}", {"refusal": "too_large"})
