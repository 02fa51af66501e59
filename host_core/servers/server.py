"""A configured server: what is known of it, and its connection if it has one."""

import logging
from collections.abc import Callable, MutableMapping
from contextlib import AbstractAsyncContextManager
from types import MappingProxyType
from typing import Any

import anyio
from attrs import define, field

from host_core.config.sections import ServerSettings, any_glob
from host_core.history.servers import KnownServer
from host_core.servers.grant import Grant
from host_core.servers.pacing import Pacer
from host_core.values.places import Channel
from host_core.values.servers import ServerInfo
from host_core.values.text import printable, redacted
from host_core.wire.errors import NotSent
from host_core.wire.links import Link
from host_core.wire.peer import OnAnswer, Peer
from host_core.wire.shapes import ToolDefinition

_LONGEST_LOG_LINE = 2000


class ServerLog(logging.LoggerAdapter[logging.Logger]):
    """Names the server on each line, and keeps its secrets and control sequences out."""

    def __init__(self, server_id: str, secrets: frozenset[str]) -> None:
        super().__init__(logging.getLogger("mcpl_host.servers"))
        self._server_id = server_id
        self._secrets = secrets

    def clean(self, text: str) -> str:
        return printable(redacted(text, self._secrets)[:_LONGEST_LOG_LINE]).replace("\n", "\\n")

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        if self.isEnabledFor(level):
            line = self.clean(str(msg) % args if args else str(msg))
            self.logger.log(level, "%s: %s", self._server_id, line, **kwargs)


@define(eq=False)
class Server:
    id: str
    settings: ServerSettings
    connect: Callable[["Server"], AbstractAsyncContextManager[Link]]
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    known: KnownServer = field(factory=KnownServer)
    version: str = ""
    quirks: frozenset[str] = frozenset()
    tools: tuple[ToolDefinition, ...] = ()
    """Kept while the server is away, so that the model's prompt does not change."""

    peer: Peer | None = None
    grant: Grant = field(factory=Grant)
    channels: MutableMapping[str, Channel] = field(factory=dict)
    inferred: dict[str, Channel] = field(factory=dict)
    """Those that a plugin described and the server never registered. They outlast a connection."""

    pacer: Pacer = field(factory=Pacer)
    ready: bool = False
    attempted: bool = False
    changed_at: float = field(factory=anyio.current_time)
    log: ServerLog = field(init=False)

    def __attrs_post_init__(self) -> None:
        self.log = ServerLog(self.id, self.secrets)

    @property
    def info(self) -> ServerInfo:
        return ServerInfo(
            id=self.id,
            name=self.known.name,
            version=self.version,
            family=self.known.family,
            quirks=self.quirks,
            channels=MappingProxyType(self.channels),
        )

    def permits_tool(self, name: str) -> bool:
        allow, deny = self.settings.allow_tools, self.settings.deny_tools
        allowed = allow is None or any(self.names_tool(pattern, name) for pattern in allow)
        return allowed and not any(self.names_tool(pattern, name) for pattern in deny)

    def names_tool(self, pattern: str, name: str) -> bool:
        """The operator may write a tool as its server names it, or as the model sees it."""
        return any_glob((pattern, pattern.removeprefix(f"{self.id}--")), name)

    def set_ready(self, ready: bool) -> None:
        if ready != self.ready:
            self.ready, self.changed_at = ready, anyio.current_time()
        self.attempted = True

    def disconnect(self) -> None:
        """A grant ends with its connection."""
        self.peer, self.grant = None, Grant()
        self.set_ready(False)

    def notify(self, capability: str, method: str, params: object) -> None:
        self._peer_for(capability).notify(method, params)

    async def request(
        self,
        capability: str,
        method: str,
        params: object,
        *,
        on_answer: OnAnswer | None = None,
        on_late: OnAnswer | None = None,
    ) -> Any:
        """Raises `NotSent`, `NoAnswer` or `RpcError`."""
        settings = self.settings
        timeout = settings.tool_seconds if method == "tools/call" else settings.request_seconds
        peer = self._peer_for(capability)
        return await peer.request(method, params, timeout, on_answer=on_answer, on_late=on_late)

    def _peer_for(self, capability: str) -> Peer:
        if self.peer is None:
            raise NotSent(f"server {self.id!r} is not connected")
        if capability not in self.grant:
            raise NotSent(f"server {self.id!r} is not granted {capability}")
        return self.peer
