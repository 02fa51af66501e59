"""A stand-in MCPL server that a test drives, and that records what the host sends it."""

import inspect
import itertools
import json
import logging
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from pathlib import Path
from typing import Any, Literal, Self, TypeAlias

import anyio
from anyio.abc import SocketAttribute, SocketStream

from host_core.clock import SYSTEM_CLOCK
from host_core.tasks import Signal, background
from host_core.wire.errors import NoAnswer, NotSent, unknown_method
from host_core.wire.links import LineLink, Link, WebSocketLink
from host_core.wire.peer import Call, Peer
from host_core.wire.shapes import text_blocks

Json = dict[str, Any]

TIMEOUT_SECONDS = 20

Transport: TypeAlias = Literal["tcp", "ws", "stdio"]


def channel(id: str, label: str | None = None, *, threads: bool = False, **more: Any) -> Json:
    """Returns the descriptor of an open, two-way channel. `more` replaces or adds fields.

    With `threads`, the channel declares exact publishing (RFC-011), so a publish can name a thread.
    """
    declared = {"capabilities": {"publish": {"target": "exact"}}} if threads else {}
    basics = {"id": id, "type": "chat", "label": label or f"#{id}", "direction": "bidirectional"}
    return {**basics, "initiallyOpen": True, **declared, **more}


def manifest(**more: Any) -> Json:
    """Returns an MCPL manifest. `more` replaces or adds fields.

    It offers every channel capability, the inference lifecycle, and push events under the feature
    set `chat`.
    """
    sets = {"chat": {"description": "Chat", "uses": ["pushEvents"]}}
    offers = {"channels": True, "pushEvents": True, "inferenceLifecycle": True}
    return {"version": "0.5", **offers, "featureSets": sets, **more}


class StandInServer(anyio.AsyncContextManagerMixin):
    """An MCPL server that runs in the test's own process, and listens on loopback.

    `tools` maps each tool's name to its answer, or to a function of the arguments that returns one.
    An answer is text, a whole tool result, or other data to be sent as JSON text.

    The attribute `on` maps a method to a function of its params, which replaces the default answer.
    Functions in `on` and `tools` may be async, and may raise `RpcError`. The attribute `manifest`
    is read at each connection; setting it to None makes this a plain MCP server.
    """

    def __init__(
        self,
        id: str,
        channels: Iterable[Json] = (),
        *,
        name: str = "stand-in",
        tools: Mapping[str, Any] | None = None,
        transport: Transport = "tcp",
        settings: Mapping[str, Any] | None = None,
    ) -> None:
        self.id, self.name = id, name
        self.channels = list(channels)
        self.tools = dict(tools or {})
        self.manifest: Json | None = manifest()
        self.on: dict[str, Callable[[Json], Any]] = {}
        self.settings = {"reconnect_seconds": 0.01, **(settings or {})}
        self.received: list[tuple[str, Json]] = []
        self._transport = transport
        self._numbers = itertools.count(1)
        self._changed = Signal()
        self._connection: Peer | None = None

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        async with _listening(self._transport, self._serve) as address:
            self.settings |= address
            yield self

    # Inspecting what the host sent.

    def sent(self, method: str) -> list[Json]:
        """Returns the params of each request or notification received for `method`, in order."""
        return [params for name, params in self.received if name == method]

    def calls(self, tool: str) -> list[Json]:
        """Returns the arguments of each call of `tool`, in order."""
        return [each["arguments"] for each in self.sent("tools/call") if each["name"] == tool]

    @property
    def posts(self) -> list[tuple[str, str]]:
        """The channel id and text of each `channels/publish` request."""
        return [(p["channelId"], p["content"][0]["text"]) for p in self.sent("channels/publish")]

    @property
    def chunks(self) -> list[tuple[str, str]]:
        """The channel id and text of each `channels/outgoing/chunk` notification."""
        return [(p["channelId"], p["delta"]) for p in self.sent("channels/outgoing/chunk")]

    @property
    def completes(self) -> list[tuple[str, str]]:
        """The channel id and text of each `channels/outgoing/complete` notification."""
        sent = self.sent("channels/outgoing/complete")
        return [(p["channelId"], p["content"][0]["text"]) for p in sent]

    async def until(self, condition: Callable[[], object]) -> None:
        """Waits until `condition()` is true, checking it after each frame from the host."""
        with anyio.fail_after(TIMEOUT_SECONDS):
            await self._changed.until(condition)

    async def catch_up(self) -> None:
        """Waits until each side has read all that the other had written, by sending a ping."""
        with suppress(NotSent, NoAnswer):
            await self.request("ping", {})

    # Acting as the server.

    def message(self, channel_id: str, text: str, **more: Any) -> Json:
        """Returns a message in which a person mentions the agent, without sending it.

        `more` replaces or adds fields, such as `tags` or `threadId`.
        """
        return {
            "channelId": channel_id,
            "messageId": f"m{next(self._numbers)}",
            "author": {"id": "ann", "name": "Ann"},
            "timestamp": SYSTEM_CLOCK.utc().isoformat(),
            "content": text_blocks(text),
            "tags": ["chat:mention", "chat:from-human"],
            **more,
        }

    async def hear(self, channel_id: str, text: str, **more: Any) -> Any:
        """Sends the host one `message`, and returns the host's result for it."""
        messages = [self.message(channel_id, text, **more)]
        return (await self.request("channels/incoming", {"messages": messages}))["results"][0]

    async def push(self, text: str, **more: Any) -> Any:
        """Sends the host a `push/event`, and returns its answer. `more` replaces or adds fields."""
        event = {
            "featureSet": "chat",
            "eventId": f"e{next(self._numbers)}",
            "timestamp": SYSTEM_CLOCK.utc().isoformat(),
            "payload": {"content": text_blocks(text)},
        }
        return await self.request("push/event", event | more)

    async def register(self, *channels: Json) -> Any:
        """Adds channels, or replaces those with the same ids, and tells the host."""
        self.channels = list({each["id"]: each for each in (*self.channels, *channels)}.values())
        return await self.request("channels/changed", {"added": channels})

    async def unregister(self, *ids: str) -> Any:
        """Removes the channels with these ids, and tells the host."""
        self.channels = [each for each in self.channels if each["id"] not in ids]
        return await self.request("channels/changed", {"removed": ids})

    async def request(self, method: str, params: object) -> Any:
        """Sends the host a request and returns its result. Raises `RpcError` if it refuses."""
        return await self._connected.request(method, params, TIMEOUT_SECONDS)

    def notify(self, method: str, params: object = None) -> None:
        """Sends the host a notification."""
        self._connected.notify(method, params)

    def write(self, frame: bytes) -> None:
        """Sends these bytes as one frame, even if they are not valid JSON-RPC."""
        self._connected.enqueue(frame)

    def disconnect(self) -> None:
        """Drops the connection. The server keeps listening, so the host can reconnect."""
        self._connected.drop("the stand-in hung up")

    def answer(self, method: str, params: Json) -> Any:
        """Returns the default answer to a request, which is used unless `on` has the method."""
        match method:
            case "initialize":
                mcpl = {"experimental": {"mcpl": self.manifest}} if self.manifest else {}
                return {
                    "protocolVersion": params["protocolVersion"],
                    "capabilities": {"tools": {"listChanged": True}, **mcpl},
                    "serverInfo": {"name": self.name, "version": "1"},
                }
            case "featureSets/update":
                if self.channels and "channels.register" in params["effectiveCapabilities"]:
                    self._may_register.set()
                return {"accepted": True}
            case "tools/list":
                return {
                    "tools": [
                        {"name": name, "inputSchema": {"type": "object"}} for name in self.tools
                    ]
                }
            case "tools/call":
                return self._call(self.tools[params["name"]], params["arguments"])
            case "channels/list":
                return {"channels": self.channels}
            case "channels/open":
                return {
                    "channel": next(
                        (c for c in self.channels if c["id"] == params["channelId"]), None
                    )
                }
            case "channels/acknowledge":
                return {"acknowledged": True}
            case "mcpl/manifest":
                return self.manifest
            case "channels/close":
                return {"closed": True}
            case "channels/publish":
                echo = {"threadId": params["threadId"]} if "threadId" in params else {}
                return {"delivered": True, "messageId": f"p{next(self._numbers)}", **echo}
        raise unknown_method(method)

    @property
    def _connected(self) -> Peer:
        if self._connection is None:
            raise NotSent(f"no host has connected to {self.id}")
        return self._connection

    async def _serve(self, link: Link) -> None:
        """Serves one connection, and registers the channels once the host has granted that."""
        peer = Peer(link, self._handle, logging.getLogger("mcpl_host.testing"))
        self._connection, self._may_register = peer, anyio.Event()

        async def register() -> None:
            await self._may_register.wait()
            with suppress(NotSent):
                peer.notify("channels/register", {"channels": self.channels})

        async with background(register):
            await peer.run()

    def _handle(self, call: Call) -> object:
        method, params = call.method, call.params
        self.received.append((method, params))
        self._changed.fire()
        return self.on[method](params) if method in self.on else self.answer(method, params)

    @staticmethod
    async def _call(answer: Any, arguments: Json) -> Any:
        """Turns a value of `tools` into the result of a `tools/call` request."""
        answer = answer(arguments) if callable(answer) else answer
        answer = await answer if inspect.isawaitable(answer) else answer
        if isinstance(answer, dict) and "content" in answer:
            return answer
        return {"content": text_blocks(answer if isinstance(answer, str) else json.dumps(answer))}


@asynccontextmanager
async def _listening(
    transport: Transport, serve: Callable[[Link], Awaitable[None]]
) -> AsyncIterator[dict[str, Any]]:
    """Listens on a loopback port, and yields the server settings with which a host reaches it.

    For stdio, the settings name a command that runs `relay.py`, which connects to that port.
    """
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
