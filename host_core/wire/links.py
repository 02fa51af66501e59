"""Links, which carry whole frames: over a byte stream such as TCP, or over a WebSocket."""

import logging
import socket as sockets
from collections import deque
from collections.abc import AsyncIterator, Mapping, Sequence
from contextlib import asynccontextmanager
from typing import TYPE_CHECKING, Protocol
from urllib.parse import urlsplit

import anyio
from anyio.abc import ByteStream, SocketAttribute, SocketStream

from host_core.wire.errors import LinkClosed
from host_core.wire.frames import MAX_FRAME_BYTES, Lines, Unreadable

if TYPE_CHECKING:
    from websockets.asyncio.connection import Connection


class Link(Protocol):
    """A transport for frames."""

    async def receive(self) -> bytes:
        """Returns the next frame.

        Raises `LinkClosed`, or `Unreadable` for a frame that it skipped.
        """

    async def send(self, frames: Sequence[bytes]) -> None: ...

    async def send_eof(self) -> None: ...


_BROKEN = (anyio.EndOfStream, anyio.BrokenResourceError, anyio.ClosedResourceError, OSError)


class LineLink:
    """A link over a byte stream, with one frame on each line."""

    def __init__(self, stream: ByteStream) -> None:
        self._stream = stream
        self._lines = Lines()
        self._unread: deque[bytes | Unreadable] = deque()

    async def receive(self) -> bytes:
        try:
            while not self._unread:
                self._unread += self._lines.feed(await self._stream.receive())
        except _BROKEN:
            raise LinkClosed("the connection closed") from None
        if isinstance(line := self._unread.popleft(), Unreadable):
            raise line
        return line

    async def send(self, frames: Sequence[bytes]) -> None:
        try:
            await self._stream.send(b"\n".join(frames) + b"\n")
        except _BROKEN:
            raise LinkClosed("the connection closed") from None

    async def send_eof(self) -> None:
        try:
            await self._stream.send_eof()
        except _BROKEN:
            raise LinkClosed("the connection closed") from None


class WebSocketLink:
    """A link over a WebSocket, with one frame in each text message."""

    def __init__(self, socket: "Connection") -> None:
        from websockets import ConnectionClosed

        self._socket = socket
        self._closed = ConnectionClosed

    async def receive(self) -> bytes:
        try:
            while not isinstance(message := await self._socket.recv(), str):
                pass  # Binary messages are ignored (MCPL specification, section 4.2).
        except self._closed as error:
            raise LinkClosed(f"the connection closed: {error}") from None
        return message.encode()

    async def send(self, frames: Sequence[bytes]) -> None:
        try:
            for frame in frames:
                await self._socket.send(frame, text=True)
        except self._closed as error:
            raise LinkClosed(f"the connection closed: {error}") from None

    async def send_eof(self) -> None:
        await self._socket.close()


@asynccontextmanager
async def dial(url: str, headers: Mapping[str, str], timeout: float) -> AsyncIterator[Link]:
    """Connects to a server's address, with the transport that its scheme names."""
    address = urlsplit(url)
    if address.scheme == "tcp":
        with anyio.fail_after(timeout):
            stream = await anyio.connect_tcp(address.hostname or "", address.port or 0)
        try:
            _keep_alive(stream)
            yield LineLink(stream)
        finally:
            await anyio.aclose_forcefully(stream)
    elif address.scheme in ("http", "https"):
        from host_core.wire.http import over_http

        async with over_http(url, headers, timeout) as link:
            yield link
    else:
        socket = await _open_websocket(url, headers, timeout)
        try:
            yield WebSocketLink(socket)
        finally:
            socket.transport.abort()


def _keep_alive(stream: SocketStream) -> None:
    """Turns on TCP keep-alive. The host may write nothing for hours, and so miss a dead machine."""
    raw = stream.extra(SocketAttribute.raw_socket)
    raw.setsockopt(sockets.SOL_SOCKET, sockets.SO_KEEPALIVE, 1)
    for name, value in {"TCP_KEEPIDLE": 60, "TCP_KEEPINTVL": 10, "TCP_KEEPCNT": 6}.items():
        if hasattr(sockets, name):
            raw.setsockopt(sockets.IPPROTO_TCP, getattr(sockets, name), value)


async def _open_websocket(url: str, headers: Mapping[str, str], timeout: float) -> "Connection":
    from websockets.asyncio.client import connect

    class ConnectWithoutRedirects(connect):
        # A redirect would take the operator's token somewhere that they never named.
        def process_redirect(self, exc: Exception) -> Exception:
            return exc

    silent = logging.Logger("websockets")  # Its debug lines hold the URL and the headers.
    silent.disabled = True
    return await ConnectWithoutRedirects(
        url,
        additional_headers=headers,
        max_size=MAX_FRAME_BYTES,
        open_timeout=timeout,
        logger=silent,
    )
