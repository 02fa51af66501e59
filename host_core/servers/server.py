"""One configured server: what the host knows about it, and how to send it a request.

Every request that needs a capability is checked against the grant here. A `Server` lasts across any
number of connections, until the host stops or a reload replaces it.
"""

import logging
import math
from collections.abc import AsyncIterator, Callable, Iterable, Mapping, MutableMapping, Set
from contextlib import AbstractAsyncContextManager, asynccontextmanager
from types import MappingProxyType
from typing import Any

import anyio
from anyio.lowlevel import checkpoint_if_cancelled
from attrs import define, evolve, field

from host_core.clock import SYSTEM_CLOCK, Clock
from host_core.config.sections import ServerSettings
from host_core.servers.grant import Grant, Restrictions
from host_core.servers.resources import READ_RESOURCE, ResourceLinks, as_call_result
from host_core.store.servers import KnownServer
from host_core.tasks import Signal
from host_core.values.content import Text, ToolCall, ToolResult, failure
from host_core.values.parsing import Invalid
from host_core.values.places import Channel
from host_core.values.servers import ServerInfo
from host_core.values.speech import Pace
from host_core.values.text import printable, redacted, repair_surrogates
from host_core.wire import shapes
from host_core.wire.errors import NotAnswering, NotSent, RpcError
from host_core.wire.links import Link
from host_core.wire.peer import Call, OnAnswer, Peer
from host_core.wire.shapes import ToolDefinition

PING_WAIT_SECONDS = 2
"""After a timeout, new requests wait this long for the server to answer a ping."""

SERVERS_LOG = logging.getLogger("mcpl_host.servers")
LONGEST_LINE = 2000
LINES_A_SECOND = 200


@define(eq=False)
class Server:
    """A configured server. `connect` opens a new link to it."""

    id: str
    settings: ServerSettings
    connect: Callable[["Server"], AbstractAsyncContextManager[Link]]
    secrets: frozenset[str] = field(default=frozenset(), repr=False)
    clock: Clock = SYSTEM_CLOCK
    _logger: logging.Logger = SERVERS_LOG
    omitted_capabilities: tuple[str, ...] = ()
    """Capabilities to leave out of its grant. `mcpl-host check` uses this to take no messages."""

    sure_secrets: frozenset[str] = field(default=frozenset(), repr=False)
    """Those of its `secrets` that are removed even from a tool's ordinary result."""

    report_refused: Callable[[Call, int, str], None] = lambda call, count, reason: None
    """Reports that the host refused some of the messages in one of its calls."""

    # What the server says about itself. It is kept while the server is away, so that the model's
    # list of tools does not change.
    known: KnownServer = field(factory=KnownServer)
    version: str = ""
    instructions: str = ""
    links: ResourceLinks = field(factory=ResourceLinks)
    quirks: frozenset[str] = frozenset()
    tools: tuple[ToolDefinition, ...] = ()
    restrictions: Restrictions = field(init=False)

    # The connection.
    peer: Peer | None = None
    connections: int = 0
    """How many connections it has had, which tells one connection from the next."""
    offer: Grant = field(factory=Grant)
    """The grant that the settings give for its latest manifest."""

    grant: Grant = field(factory=Grant)
    """The grant that is in effect. It is empty until the handshake has settled it."""

    grant_changed: Signal = field(factory=Signal, init=False)
    ready: bool = False
    """Whether the handshake is over, and its tools and channels have been listed."""

    ready_changed_at: float = field(init=False)
    attempted: bool = False
    """Whether the first attempt to connect has succeeded or failed."""

    is_abandoned: bool = False
    """Whether a plugin has told the host not to reconnect. Only a reload tries again."""

    # Its channels, which only the `ServerRegistry` changes.
    channels: MutableMapping[str, Channel] = field(factory=dict)
    inferred: dict[str, Channel] = field(factory=dict)
    """Channels that a plugin described and the server never registered. They survive restarts."""

    last_seen: dict[str, Channel] = field(factory=dict)
    """The channels that it last registered, so that words can be addressed while it is away."""

    has_registered: bool = False
    """Whether it has registered a channel on this connection."""

    log: "ServerLog" = field(init=False)
    pacer: "Pacer" = field(init=False)

    def __attrs_post_init__(self) -> None:
        self.log = ServerLog(self._logger, self.id, self.secrets, self.clock)
        self.pacer = Pacer(self.clock)
        self.ready_changed_at = self.clock.monotonic()
        self.restrictions = Restrictions(self.id, self.settings)

    @property
    def info(self) -> ServerInfo:
        """The view of this server that plugins are given."""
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
        """Whether a request has timed out, and the server has answered nothing since."""
        return self.peer is not None and self.peer.is_overdue

    @property
    def offered_tools(self) -> list[ToolDefinition]:
        """The tools that the model may call.

        Once the server has linked to a resource, they include the host's tool for reading one.
        """
        tools = list(self.tools)
        if self.links and self._is_resource_tool(READ_RESOURCE.name):
            tools.append(READ_RESOURCE)
        return [each for each in tools if self.restrictions.permits_tool(each.name)]

    def _is_resource_tool(self, tool: str | None) -> bool:
        """Whether a name means the host's tool for reading resources, and not the server's own."""
        return tool == READ_RESOURCE.name and all(each.name != tool for each in self.tools)

    def may(self, capability: str, channel_id: str) -> bool:
        """Whether the server holds a capability in this channel."""
        return capability in self.grant and not self.restrictions.narrows(capability, channel_id)

    def attach(self, peer: Peer) -> None:
        """Starts using a new connection."""
        self.peer = peer
        self.connections += 1

    def set_instructions(self, given: object) -> None:
        text = repair_surrogates(given.strip()) if isinstance(given, str) else ""
        self.instructions = redacted(text, self.sure_secrets)

    def identify(self, known: KnownServer, quirks: frozenset[str], sends: Set[str]) -> None:
        """Records who the server is, and what follows from its family."""
        self.known, self.quirks = known, quirks
        self.restrictions = evolve(self.restrictions, sends=sends)

    def set_tools(
        self, tools: Iterable[ToolDefinition], classes: Mapping[str, Iterable[object]]
    ) -> None:
        self.tools = tuple(tools)
        self.restrictions = evolve(self.restrictions, declared_classes=classes)

    def set_grant(self, grant: Grant, *, offer: Grant | None = None) -> None:
        """Puts a grant into effect. `offer` is given when the manifest has changed."""
        self.grant, self.offer = grant, offer or self.offer
        self.grant_changed.fire()

    def abandon(self) -> None:
        self.is_abandoned = True

    def set_ready(self, ready: bool) -> None:
        if ready != self.ready:
            self.ready, self.ready_changed_at = ready, self.clock.monotonic()
        self.attempted = True

    def disconnect(self) -> None:
        """Forgets the connection, and with it the grant."""
        self.peer, self.grant, self.has_registered = None, Grant(), False
        self.set_ready(False)

    def paced(self, pace: Pace | None, channel_id: str | None) -> AbstractAsyncContextManager[None]:
        """Waits until the platform's rate limit allows a request. Make it inside the block."""
        return self.pacer.slot(pace, channel_id)

    async def wait_answering(self) -> None:
        """Waits until the server is no longer overdue, or its connection is lost."""
        if self.peer:
            await self.peer.wait_answering()

    def notify(self, capability: str, method: str, params: object) -> None:
        """Sends a notification that needs `capability`, or raises `NotSent`."""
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
        """Sends a request that needs `capability`. Raises `NotSent`, `NoAnswer` or `RpcError`.

        The callbacks are those of `Peer.request`.
        """
        settings = self.settings
        timeout = settings.tool_seconds if method == "tools/call" else settings.request_seconds
        if since := (peer := self._peer_for(capability)).overdue_since:
            with anyio.move_on_after(since + PING_WAIT_SECONDS - self.clock.monotonic()):
                await peer.wait_answering()
            if (peer := self._peer_for(capability)).is_overdue:
                raise NotAnswering(f"server {self.id!r} is not answering")
        return await peer.request(method, params, timeout, on_answer=on_answer, on_late=on_late)

    async def call_tool(
        self, call: ToolCall, on_late: Callable[[ToolResult], object] | None = None
    ) -> ToolResult:
        """Calls a tool. Any answer, even an error, is a result. Raises `NotSent` or `NoAnswer`."""
        if self._is_resource_tool(call.server_tool):
            return await self._read_resource(call)
        params = {"name": call.server_tool, "arguments": dict(call.arguments)}
        late = (lambda answer: on_late(self._result_of(call, answer))) if on_late else None
        try:
            answer = await self.request("tools", "tools/call", params, on_late=late)
        except RpcError as error:
            answer = error
        return self._result_of(call, answer)

    async def _read_resource(self, call: ToolCall) -> ToolResult:
        params = self.links.params_to_read(call.arguments)
        try:
            answer = as_call_result(await self.request("tools", "resources/read", params))
        except RpcError as error:
            answer = error
        return self._result_of(call, answer)

    def _result_of(self, call: ToolCall, answer: object) -> ToolResult:
        if isinstance(answer, RpcError):
            return failure(call, f"The server answered with an error: {answer}")
        try:
            # Any result may echo the server's setup. Parsing could cut or escape a secret.
            secrets = self.sure_secrets
            result = shapes.tool_result(call.id, _without(secrets, answer) if secrets else answer)
        except Invalid as error:
            return failure(call, f"The server's answer is malformed: {error}")
        self.links.note(result.content)
        if not result.is_error:
            return result
        # An error often quotes the request that failed, so even doubtful secrets are removed.
        blocks = (
            Text(redacted(block.text, self.secrets)) if isinstance(block, Text) else block
            for block in result.content
        )
        return evolve(result, content=tuple(blocks))

    def _peer_for(self, capability: str) -> Peer:
        if self.peer is None:
            raise NotSent(f"server {self.id!r} is not connected")
        if capability not in self.grant:
            raise NotSent(f"server {self.id!r} is not granted {capability}")
        return self.peer


def _without(secrets: frozenset[str], value: Any) -> Any:
    """Removes secrets from parsed JSON, but not from base64 data, which could match by chance."""
    if isinstance(value, dict):
        encoded = ("data", "blob") if "mimeType" in value else ()
        return {
            redacted(key, secrets): each if key in encoded else _without(secrets, each)
            for key, each in value.items()
        }
    if isinstance(value, list):
        return [_without(secrets, each) for each in value]
    return redacted(value, secrets) if isinstance(value, str) else value


class ServerLog(logging.LoggerAdapter[logging.Logger]):
    """One server's lines in the host's log.

    It adds the server's id, removes secrets and control characters, and drops lines during a flood.
    """

    def __init__(
        self, logger: logging.Logger, server_id: str, secrets: frozenset[str], clock: Clock
    ) -> None:
        super().__init__(logger)
        self._clock = clock
        self._server_id = server_id
        self._secrets = secrets
        self._second = self._lines = 0

    def clean(self, text: str) -> str:
        """Returns text from the server as one short, printable line without secrets."""
        return printable(redacted(text, self._secrets)[:LONGEST_LINE]).replace("\n", "\\n")

    def log(self, level: int, msg: object, *args: object, **kwargs: Any) -> None:
        if self.isEnabledFor(level) and not (
            logging.DEBUG < level < logging.ERROR and self._floods()
        ):
            line = self.clean(str(msg) % args if args else str(msg))
            self._write(level, line, **kwargs)

    def _write(self, level: int, line: str, **options: Any) -> None:
        extra = {"server_id": self._server_id, "server_line": line}
        self.logger.log(level, "%s: %s", self._server_id, line, extra=extra, **options)

    def _floods(self) -> bool:
        if (second := int(self._clock.monotonic())) != self._second:
            self._second, self._lines = second, 0
        self._lines += 1
        if self._lines == LINES_A_SECOND + 1:
            self._write(logging.WARNING, "too many lines; leaving some out")
        return self._lines > LINES_A_SECOND


@define(eq=False)
class _Use:
    """One request that counts against a rate limit."""

    channel_id: str | None
    counts_until: float = math.inf


class Pacer:
    """Keeps one server's requests within its platform's rate limits."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._uses: list[_Use] = []
        self._ended = Signal()

    @asynccontextmanager
    async def slot(self, pace: Pace | None, channel_id: str | None) -> AsyncIterator[None]:
        """Waits for a free slot, and holds it during the block and for `pace.seconds` after it.

        The time runs from the answer, because nobody knows how late the platform saw the request. A
        cancelled task never gets a slot, even if one is free.
        """
        await checkpoint_if_cancelled()
        if pace is None:
            yield
            return
        while len(counted := self._counted(pace, channel_id)) >= pace.count:
            first_free = min(use.counts_until for use in counted)
            with anyio.move_on_after(first_free - self._clock.monotonic()):
                await self._ended.next().wait()
        self._uses.append(use := _Use(channel_id))
        try:
            yield
        finally:
            use.counts_until = self._clock.monotonic() + pace.seconds
            self._ended.fire()

    def _counted(self, pace: Pace, channel_id: str | None) -> list[_Use]:
        now = self._clock.monotonic()
        self._uses = [use for use in self._uses if use.counts_until > now]
        return [use for use in self._uses if not pace.per_channel or use.channel_id == channel_id]
