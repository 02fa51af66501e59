"""Answers what a server asks of the host. Each descriptor and message is judged on its own."""

from collections.abc import Awaitable, Callable, Generator, Iterable
from typing import Any, Protocol

from attrs import evolve, frozen

from host_core.history.store import StoreError
from host_core.plugins.hooks import Hooks
from host_core.servers.registry import Registry
from host_core.servers.server import Server
from host_core.tasks import Promise
from host_core.values.inbound import Inbound
from host_core.values.model import ModelSettings
from host_core.values.parsing import Invalid
from host_core.wire import shapes
from host_core.wire.errors import METHOD_NOT_FOUND, RpcError, unknown_method

UNAVAILABLE = -32030

Json = dict[str, Any]


class Intake(Protocol):
    def accept(
        self, server: Server, message: Inbound, channel_id: str | None
    ) -> Promise[Any] | None:
        """The promise of its being stored, or None if it is dropped.

        `channel_id` is where it says that it came from, even if it has no place there.
        """


@frozen
class Methods:
    _registry: Registry
    _hooks: Hooks
    _intake: Intake
    _model: ModelSettings

    def handle(self, server: Server, method: str, params: object) -> object:
        if method not in _METHODS:
            raise unknown_method(method)
        capability, handler = _METHODS[method]
        if capability:
            server.grant.require(capability)
        return handler(self, server, params)

    def register(self, server: Server, params: object) -> Json:
        return self._add_channels(server, shapes.read(shapes.ChannelList, params).channels)

    def _ping(self, server: Server, params: object) -> Json:
        return {}

    def _changed(self, server: Server, params: object) -> Json:
        changes = shapes.read(shapes.ChannelChanges, params)
        self._registry.remove(server, filter(None, map(shapes.optional_id, changes.removed)))
        return self._add_channels(server, [*changes.added, *changes.updated])

    def _list(self, server: Server, params: object) -> Json:
        return {"channels": [shapes.descriptor(channel) for channel in server.channels.values()]}

    def _model_info(self, server: Server, params: object) -> Json:
        model = self._model
        return {
            "id": model.name,
            "vendor": model.provider,
            "contextWindow": model.context_tokens,
            "capabilities": ["tools"],
        }

    def _infer(self, server: Server, params: object) -> Json:
        raise RpcError(METHOD_NOT_FOUND, "This host runs no inference for servers")

    def _add_channels(self, server: Server, descriptors: Iterable[object]) -> Json:
        results = []
        for raw in descriptors:
            result = {"id": shapes.member(raw, "id"), "accepted": True}
            try:
                channel = shapes.read(shapes.Descriptor, raw).channel(server.id)
                self._registry.add(server, self._hooks.read_channel(server.info, channel))
            except Invalid as error:
                result |= _refused(server, f"channel {result['id']}", "invalid", str(error))
            results.append(result)
        return {"results": results}

    def _incoming(self, server: Server, params: object) -> Awaitable[Json]:
        results, stored = [], []
        for raw in shapes.read(shapes.Batch, params).messages:
            result = {"messageId": shapes.member(raw, "messageId"), "accepted": True}
            what = f"message {result['messageId']}"
            try:
                message = shapes.read(shapes.Incoming, raw).inbound(server.id)
            except Invalid as error:
                result |= _refused(server, what, "invalid", str(error))
            else:
                read, channel_id = self._read(server, message)
                if channel_id in server.channels:
                    stored.append(self._intake.accept(server, read, channel_id))
                else:
                    reason = f"{shapes.member(raw, 'channelId')} is not a registered channel"
                    result |= _refused(server, what, "unknown_channel", reason)
            results.append(result)
        return _Acknowledgement(stored, {"results": results})

    def _push(self, server: Server, params: object) -> Awaitable[Json]:
        push = shapes.read(shapes.Push, params)
        server.grant.require_pushing(push.featureSet)
        stored = self._intake.accept(server, *self._read(server, push.inbound(server.id)))
        return _Acknowledgement([stored], {"accepted": True})

    def _read(self, server: Server, message: Inbound) -> tuple[Inbound, str | None]:
        """The message in the host's terms, and the id of the channel that it names."""
        read = self._hooks.read_message(server.info, message)
        if read is None or read.place is None:
            claimed = message.place.channel_id if message.place else None
            return evolve(read or message, place=None), claimed
        unknown = read.place.channel_id not in server.channels
        may_register = "channels.register" in server.grant
        if unknown and may_register and (found := self._hooks.find_channel(server.info, read)):
            self._registry.add(server, found, inferred=True)
        is_registered = read.place.channel_id in server.channels
        return read if is_registered else evolve(read, place=None), read.place.channel_id


_METHODS: dict[str, tuple[str | None, Callable[[Methods, Server, object], object]]] = {
    "ping": (None, Methods._ping),
    "channels/register": ("channels.register", Methods.register),
    "channels/changed": ("channels.register", Methods._changed),
    "channels/list": ("channels.register", Methods._list),
    "channels/incoming": ("channels.incoming", Methods._incoming),
    "push/event": ("pushEvents", Methods._push),
    "model/info": ("modelInfo", Methods._model_info),
    "inference/request": ("inferenceRequest", Methods._infer),
}


def _refused(server: Server, what: str, refusal: str, reason: str) -> Json:
    server.log.warning("refused %s: %s", what, reason)
    return {"accepted": False, "refusal": refusal, "reason": reason}


@frozen
class _Acknowledgement:
    """An answer that waits for its messages to reach the disk."""

    _stored: list[Promise[Any] | None]
    _answer: Json

    def __await__(self) -> Generator[Any, None, Json]:
        try:
            for promise in filter(None, self._stored):
                yield from promise.wait().__await__()
        except StoreError:
            raise RpcError(UNAVAILABLE, "The host cannot store messages now") from None
        return self._answer
