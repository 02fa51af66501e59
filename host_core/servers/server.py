"""A configured server: what is known of it, and its connection if it has one."""

from collections.abc import Callable, MutableMapping
from contextlib import AbstractAsyncContextManager
from types import MappingProxyType
from typing import Any

import anyio
from attrs import define, field

from host_core.config.sections import ServerSettings
from host_core.history.servers import KnownServer
from host_core.servers.grant import Grant
from host_core.servers.log import ServerLog
from host_core.servers.pacing import Pacer
from host_core.servers.permissions import Permissions
from host_core.values.places import Channel
from host_core.values.servers import ServerInfo
from host_core.wire.errors import NotAnswering, NotSent
from host_core.wire.links import Link
from host_core.wire.peer import OnAnswer, Peer
from host_core.wire.shapes import ToolDefinition

FOR_A_PING_SECONDS = 2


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
    withheld: tuple[str, ...] = ()
    """Capabilities that the operator's policy gives, and that it is not sent."""

    offer: Grant = field(factory=Grant)
    """What that policy makes of its latest manifest."""

    grant: Grant = field(factory=Grant)
    channels: MutableMapping[str, Channel] = field(factory=dict)
    inferred: dict[str, Channel] = field(factory=dict)
    """Those that a plugin described and the server never registered. They outlast a connection."""
    remembered: dict[str, Channel] = field(factory=dict)
    """Those that it had when last seen, by which words are addressed while it is away."""
    has_registered: bool = False

    pacer: Pacer = field(factory=Pacer)
    ready: bool = False
    attempted: bool = False
    is_abandoned: bool = False
    changed_at: float = field(factory=anyio.current_time)
    log: ServerLog = field(init=False)
    permissions: Permissions = field(init=False)

    def __attrs_post_init__(self) -> None:
        self.log = ServerLog(self.id, self.secrets)
        self.permissions = Permissions(self.id, self.settings)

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

    @property
    def is_connected(self) -> bool:
        return self.peer is not None and not self.peer.lost

    @property
    def is_overdue(self) -> bool:
        """It has let a request time out, and answered none since."""
        return self.peer is not None and self.peer.is_overdue

    def may(self, capability: str, channel_id: str) -> bool:
        return capability in self.grant and not self.permissions.narrows(capability, channel_id)

    def set_ready(self, ready: bool) -> None:
        if ready != self.ready:
            self.ready, self.changed_at = ready, anyio.current_time()
        self.attempted = True

    def disconnect(self) -> None:
        """A grant ends with its connection."""
        self.peer, self.grant, self.has_registered = None, Grant(), False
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
        if since := (peer := self._peer_for(capability)).overdue_since:
            with anyio.CancelScope(deadline=since + FOR_A_PING_SECONDS):
                await peer.wait_answering()
            if (peer := self._peer_for(capability)).is_overdue:
                raise NotAnswering(f"server {self.id!r} is not answering")
        return await peer.request(method, params, timeout, on_answer=on_answer, on_late=on_late)

    def _peer_for(self, capability: str) -> Peer:
        if self.peer is None:
            raise NotSent(f"server {self.id!r} is not connected")
        if capability not in self.grant:
            raise NotSent(f"server {self.id!r} is not granted {capability}")
        return self.peer
