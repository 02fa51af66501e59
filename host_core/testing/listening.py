"""Lets a host reach a stand-in over any of its transports, on loopback."""

import sys
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any, Literal, TypeAlias

import anyio
from anyio.abc import SocketAttribute, SocketStream

from host_core.tasks import background
from host_core.wire.links import LineLink, Link, WebSocketLink

Transport: TypeAlias = Literal["tcp", "ws", "stdio"]


@asynccontextmanager
async def listening(
    transport: Transport, serve: Callable[[Link], Awaitable[None]]
) -> AsyncIterator[dict[str, Any]]:
    """Yields the server's settings."""
    if transport == "ws":
        from websockets.asyncio.server import serve as serve_websocket

        async with serve_websocket(lambda ws: serve(WebSocketLink(ws)), "127.0.0.1", 0) as server:
            yield {"url": f"ws://127.0.0.1:{next(iter(server.sockets)).getsockname()[1]}/"}
        return

    async def accept(stream: SocketStream) -> None:
        async with stream:
            await serve(LineLink(stream))

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener:
        port = listener.extra(SocketAttribute.local_port)
        async with background(lambda: listener.serve(accept)):
            relay = [sys.executable, "-IS", str(Path(__file__).with_name("relay.py")), str(port)]
            yield {"command": relay} if transport == "stdio" else {"url": f"tcp://127.0.0.1:{port}"}
