"""Serves a plugin's `LocalChannel` as an MCPL server inside the host's process.

The rest of the kernel then needs no special case for such a channel.
"""

from collections.abc import AsyncIterator, Callable, Sequence
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from uuid import uuid4

import anyio
from anyio.abc import ObjectReceiveStream, ObjectSendStream
from attrs import frozen

from host_core.clock import Clock
from host_core.servers.server import SERVERS_LOG, Server
from host_core.tasks import background, plugin_code
from host_core.values.content import text_of
from host_core.values.servers import LocalChannel
from host_core.wire.errors import LinkClosed, unknown_method
from host_core.wire.links import Link
from host_core.wire.peer import Call, Peer
from host_core.wire.shapes import read_content, text_blocks

_Report = Callable[[Exception], object]

_MANIFEST = {"version": "0.5", "channels": {"register": True, "publish": True, "incoming": True}}


def connector(
    channel: LocalChannel, report: _Report
) -> Callable[[Server], AbstractAsyncContextManager[Link]]:
    """Returns the `connect` function for a local channel's `Server`."""

    @asynccontextmanager
    async def connect(server: Server) -> AsyncIterator[Link]:
        to_host, from_server = anyio.create_memory_object_stream[bytes](64)
        to_server, from_host = anyio.create_memory_object_stream[bytes](64)
        with to_host, from_server, to_server, from_host:
            far_end = _LocalServer(channel, _MemoryLink(to_host, from_host), report, server.clock)
            async with background(far_end.serve), background(far_end.listen):
                yield _MemoryLink(to_server, from_server)

    return connect


@frozen
class _MemoryLink:
    """A `Link` over in-memory streams."""

    _outgoing: ObjectSendStream[bytes]
    _incoming: ObjectReceiveStream[bytes]

    async def receive(self) -> bytes:
        try:
            return await self._incoming.receive()
        except anyio.EndOfStream:
            raise LinkClosed("the connection closed") from None

    async def send(self, frames: Sequence[bytes]) -> None:
        for frame in frames:
            await self._outgoing.send(frame)

    async def send_eof(self) -> None:
        await self._outgoing.aclose()


class _LocalServer:
    """The server's end of the connection."""

    def __init__(self, channel: LocalChannel, link: Link, report: _Report, clock: Clock) -> None:
        self._channel = channel
        self._link = link
        self._report = report
        self._listed = anyio.Event()
        self._peer = Peer(link, self._handle, SERVERS_LOG, clock=clock)

    async def serve(self) -> None:
        await self._peer.run()
        await self._link.send_eof()

    async def listen(self) -> None:
        """Sends each text that the channel yields to the host, and waits until it is stored."""
        await self._listed.wait()
        try:
            with plugin_code():
                async for text in self._channel.listen():
                    await self._peer.request("channels/incoming", self._batch(text), 60)
        except Exception as error:
            self._report(error)

    def _batch(self, text: str) -> object:
        message = {
            "channelId": self._channel.name,
            "messageId": uuid4().hex,
            "author": {"id": self._channel.author, "name": self._channel.author},
            "content": text_blocks(text),
            "tags": ["chat:dm", "chat:from-bot" if self._channel.is_bot else "chat:from-human"],
        }
        return {"messages": [message]}

    def _handle(self, call: Call) -> object:
        name, params = self._channel.name, call.params
        match call.method:
            case "initialize":
                capabilities = {"experimental": {"mcpl": _MANIFEST}}
                return {"capabilities": capabilities, "serverInfo": {"name": name}}
            case "notifications/initialized" | "featureSets/update":
                return {"accepted": True}
            case "channels/list":
                self._listed.set()
                declared = {"publish": {"target": "exact"}}
                descriptor = {"id": name, "type": "local", "label": name, "initiallyOpen": True}
                return {"channels": [descriptor | {"capabilities": declared}]}
            case "channels/publish" if params["threadId"] is None:
                return self._post(text_of(read_content(params["content"])))
            case "channels/publish":
                return {"delivered": False, "reason": "this channel has no threads"}
        raise unknown_method(call.method)

    async def _post(self, text: str) -> object:
        try:
            with plugin_code():
                await self._channel.post(text)
        except Exception as error:
            return {"reason": self._report(error)}
        return {"delivered": True, "threadId": None}
