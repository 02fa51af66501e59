"""An MCPL server that a test drives, and that records what the host sends it."""

import inspect
import itertools
import json
import logging
from collections.abc import AsyncIterator, Callable, Iterable, Mapping
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime
from typing import Any, Self

import anyio

from host_core.tasks import Signal, background
from host_core.testing.listening import Transport, listening
from host_core.wire.blocks import text_blocks
from host_core.wire.errors import NoAnswer, NotSent, unknown_method
from host_core.wire.links import Link
from host_core.wire.peer import Call, Peer

Json = dict[str, Any]

PATIENCE_SECONDS = 20


def channel(id: str, label: str | None = None, *, threads: bool = False, **more: Any) -> Json:
    """A descriptor. With `threads` it declares exact publishing (RFC-011)."""
    declared = {"capabilities": {"publish": {"target": "exact"}}} if threads else {}
    basics = {"id": id, "type": "chat", "label": label or f"#{id}", "direction": "bidirectional"}
    return {**basics, "initiallyOpen": True, **declared, **more}


def manifest(**more: Any) -> Json:
    """Every channel capability, pushes under the feature set `chat`, and the lifecycle."""
    sets = {"chat": {"description": "Chat", "uses": ["pushEvents"]}}
    offers = {"channels": True, "pushEvents": True, "inferenceLifecycle": True}
    return {"version": "0.5", **offers, "featureSets": sets, **more}


class StandInServer(anyio.AsyncContextManagerMixin):
    """`tools` maps a name to its answer, or to a function of the arguments that gives one.

    An answer is text, a whole result, or other data to be sent as JSON text. `on` replaces the
    answer to a method with a function of its params. Those functions may be async, and may raise
    `RpcError`. `manifest` is read at each connection; None makes a plain MCP server.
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
        async with listening(self._transport, self._serve) as address:
            self.settings |= address
            yield self

    # What the host sent.

    def sent(self, method: str) -> list[Json]:
        return [params for name, params in self.received if name == method]

    def calls(self, tool: str) -> list[Json]:
        return [each["arguments"] for each in self.sent("tools/call") if each["name"] == tool]

    @property
    def posts(self) -> list[tuple[str, str]]:
        """Each publish's channel id and text. `chunks` and `completes` have the same form."""
        return [(p["channelId"], p["content"][0]["text"]) for p in self.sent("channels/publish")]

    @property
    def chunks(self) -> list[tuple[str, str]]:
        return [(p["channelId"], p["delta"]) for p in self.sent("channels/outgoing/chunk")]

    @property
    def completes(self) -> list[tuple[str, str]]:
        sent = self.sent("channels/outgoing/complete")
        return [(p["channelId"], p["content"][0]["text"]) for p in sent]

    async def until(self, condition: Callable[[], object]) -> None:
        """Looks again after each frame from the host."""
        with anyio.fail_after(PATIENCE_SECONDS):
            await self._changed.until(condition)

    async def catch_up(self) -> None:
        """Returns once each side has read all that the other had written."""
        with suppress(NotSent, NoAnswer):
            await self.request("ping", {})

    # What the server does.

    def message(self, channel_id: str, text: str, **more: Any) -> Json:
        """A mention by a person. `more` replaces or adds fields, such as `tags` or `threadId`."""
        return {
            "channelId": channel_id,
            "messageId": f"m{next(self._numbers)}",
            "author": {"id": "ann", "name": "Ann"},
            "timestamp": datetime.now(UTC).isoformat(),
            "content": text_blocks(text),
            "tags": ["chat:mention", "chat:from-human"],
            **more,
        }

    async def hear(self, channel_id: str, text: str, **more: Any) -> Any:
        messages = [self.message(channel_id, text, **more)]
        return (await self.request("channels/incoming", {"messages": messages}))["results"][0]

    async def push(self, text: str, **more: Any) -> Any:
        event = {
            "featureSet": "chat",
            "eventId": f"e{next(self._numbers)}",
            "timestamp": datetime.now(UTC).isoformat(),
            "payload": {"content": text_blocks(text)},
        }
        return await self.request("push/event", event | more)

    async def register(self, *channels: Json) -> Any:
        """Adds channels, or replaces those with the same ids."""
        self.channels = list({each["id"]: each for each in (*self.channels, *channels)}.values())
        return await self.request("channels/changed", {"added": channels})

    async def unregister(self, *ids: str) -> Any:
        self.channels = [each for each in self.channels if each["id"] not in ids]
        return await self.request("channels/changed", {"removed": ids})

    async def request(self, method: str, params: object) -> Any:
        """Raises `RpcError` if the host refuses."""
        return await self._connected.request(method, params, PATIENCE_SECONDS)

    def notify(self, method: str, params: object = None) -> None:
        self._connected.notify(method, params)

    def write(self, frame: bytes) -> None:
        """Sends these bytes as one frame, whatever they are."""
        self._connected.enqueue(frame)

    def disconnect(self) -> None:
        """The host will connect again."""
        self._connected.drop("the stand-in hung up")

    def answer(self, method: str, params: Json) -> Any:
        """The answer that this server gives unless `on` has another."""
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
                    self._after_receipt.set()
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
        peer = Peer(link, self._handle, logging.getLogger("mcpl_host.testing"))
        self._connection, self._after_receipt = peer, anyio.Event()

        async def register() -> None:
            await self._after_receipt.wait()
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
        answer = answer(arguments) if callable(answer) else answer
        answer = await answer if inspect.isawaitable(answer) else answer
        if isinstance(answer, dict) and "content" in answer:
            return answer
        return {"content": text_blocks(answer if isinstance(answer, str) else json.dumps(answer))}
