"""Takes in a server's messages. Each is judged on its own, and acknowledged once it is on disk."""

from collections.abc import Awaitable, Callable, Generator
from contextlib import suppress
from typing import Any, Literal, Protocol, TypeAlias

from attrs import evolve, frozen

from host_core.history.store import StoreError
from host_core.plugins.hooks import Hooks
from host_core.servers.grant import CHANNEL_NOT_PERMITTED
from host_core.servers.refusals import Json, Refused, require_at_most
from host_core.servers.registration import Registration
from host_core.servers.server import Server
from host_core.tasks import Promise
from host_core.values.capabilities import INCOMING, PUSH
from host_core.values.inbound import BACKSCROLL, Inbound, WakeAction
from host_core.values.parsing import Invalid
from host_core.wire import shapes
from host_core.wire.errors import UNAVAILABLE, RpcError
from host_core.wire.peer import Call

MAX_BATCH = 10_000

Lane: TypeAlias = Literal["request", "notification", "history"]
Outcome: TypeAlias = WakeAction | Literal["repeat", "overloaded"]


class Inbox(Protocol):
    def accept(
        self, server: Server, message: Inbound, channel_id: str | None, lane: Lane
    ) -> Promise[Outcome]:
        """`channel_id` is where it says that it came from, even if it has no place there."""


@frozen
class Intake:
    _registration: Registration
    _hooks: Hooks
    _inbox: Inbox

    def incoming(self, server: Server, call: Call) -> Awaitable[Json]:
        batch = shapes.read(shapes.Batch, call.params).messages
        require_at_most(MAX_BATCH, batch)
        fates: list[Promise[Outcome] | Refused] = []
        for raw in batch:
            try:
                fates.append(self._take(server, raw, _lane(call)))
            except Refused as refusal:
                fates.append(refusal.with_traceback(None))

        async def answer() -> Json:
            ids = (shapes.member(raw, "messageId") for raw in batch)
            results = [
                {"messageId": each} | await _result(server, f"message {each}", fate)
                for each, fate in zip(ids, fates, strict=True)
            ]
            return {"results": results}

        return _Later(answer)

    def push(self, server: Server, call: Call) -> Awaitable[Json]:
        push = shapes.read(shapes.Push, call.params)
        server.grant.require_use(push.featureSet, PUSH)
        message, channel_id = self._read(server, push.inbound(server.id))
        if channel_id and server.permissions.narrows(INCOMING, channel_id):
            raise RpcError(CHANNEL_NOT_PERMITTED, f"Channel not permitted: {channel_id}")
        fate = self._inbox.accept(server, message, channel_id, _lane(call))
        return _Later(lambda: _result(server, f"event {push.eventId}", fate))

    def history(self, server: Server, channel_id: str, items: object) -> None:
        """What the opening of a channel has brought."""
        for raw in items[-shapes.MAX_HISTORY :] if isinstance(items, list) else ():
            with suppress(Refused):
                if isinstance(raw, dict):
                    self._take(server, {"channelId": channel_id} | raw, "history")

    def _take(self, server: Server, raw: object, lane: Lane) -> Promise[Outcome]:
        try:
            incoming = shapes.read(shapes.Incoming, raw)
            if lane == "history":
                incoming = evolve(incoming, tags=(*incoming.tags, BACKSCROLL))
            message, channel_id = self._read(server, incoming.inbound(server.id))
        except Invalid as error:
            raise Refused("invalid", str(error)) from None
        if not server.may(INCOMING, channel_id or incoming.channelId):
            raise Refused("not_permitted", "capability_denied")
        if channel_id not in server.channels:
            raise Refused("unknown_channel", f"{incoming.channelId} is not a registered channel")
        return self._inbox.accept(server, message, channel_id, lane)

    def _read(self, server: Server, message: Inbound) -> tuple[Inbound, str | None]:
        """The message in the host's terms, and the id of the channel that it names."""
        read = self._hooks.read_message(server.info, message)
        if read is None or read.place is None:
            claimed = message.place.channel_id if message.place else None
            return evolve(read or message, place=None), claimed
        if (channel_id := read.place.channel_id) not in server.channels:
            self._registration.infer(server, read, channel_id)
        return read if channel_id in server.channels else evolve(read, place=None), channel_id


def _lane(call: Call) -> Lane:
    return "notification" if call.id is None else "request"


async def _result(server: Server, what: str, fate: Promise[Outcome] | Refused) -> Json:
    if isinstance(fate, Refused):
        return fate.result(server, what)
    try:
        outcome = fate.result() if fate.done else await fate.wait()
    except StoreError:
        data = {"refusal": "unavailable"}
        raise RpcError(UNAVAILABLE, "The host cannot store messages now", data) from None
    if outcome == "overloaded":
        reason = f"the host's max_waiting for this server is {server.settings.max_waiting}"
        return Refused("unavailable", reason).result(server, what)
    return {"accepted": True}


@frozen
class _Later:
    """Unlike a coroutine, it need not be awaited if the connection is lost first."""

    _answer: Callable[[], Awaitable[Json]]

    def __await__(self) -> Generator[Any, None, Json]:
        return self._answer().__await__()
