"""One connection to one server, from `initialize` until it is lost."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import anyio
from attrs import evolve

from host_core.history.servers import KnownServer
from host_core.plugins.discovery import HOST_VERSION
from host_core.plugins.hooks import Hooks
from host_core.servers.early import EarlyFrames
from host_core.servers.policy import Policy
from host_core.servers.server import Server
from host_core.servers.tool_list import ToolList
from host_core.tasks import Signal, background
from host_core.values.addresses import mcpl_address
from host_core.values.capabilities import REGISTER
from host_core.values.events import ManifestChanged
from host_core.values.parsing import Invalid
from host_core.wire import shapes
from host_core.wire.child import GRACE_SECONDS
from host_core.wire.errors import NoAnswer, NotSent, RpcError
from host_core.wire.links import Link
from host_core.wire.peer import Call, Peer

MCP_VERSION = "2025-11-25"

_CHANNELS = ("register", "lifecycle", "publish", "incoming", "streaming", "typing", "acknowledge")
_SUPPORTED = {
    "version": "0.5",
    "pushEvents": True,
    "inferenceLifecycle": True,
    "inferenceRequest": {"streaming": True},
    "modelInfo": True,
    "featureSets": True,
    "channels": dict.fromkeys(_CHANNELS, True),
}


class Session:
    def __init__(
        self,
        server: Server,
        link: Link,
        handle: Callable[[Server, Call], object],
        hooks: Hooks,
        learn: Callable[[Server, KnownServer], None],
    ) -> None:
        self._server = server
        self._answer = handle
        self._learn = learn
        self._early = EarlyFrames(self._handle)
        self._peer = Peer(link, self._early.take, server.log, server.secrets)
        self._policy = Policy(server, self._peer, hooks, self._settled)
        self._tools = ToolList(server, learn)
        self._listed = False
        self._heard = Signal()

    async def run(
        self, on_ready: Callable[[], None], on_change: Callable[[ManifestChanged], None]
    ) -> str:
        """Returns why the connection ended."""
        async with background(self._peer.run):
            try:
                self._server.peer = self._peer
                await self._handshake()
                await self._tools.fetch()
                async with (
                    background(self._tools.follow),
                    background(partial(self._policy.follow, on_change)),
                    background(self._list_channels),
                    background(self._watch_for_a_hang),
                ):
                    await self._heard.until(lambda: self._listed or self._server.channels)
                    on_ready()
                    return await self._peer.wait_lost()
            finally:
                with anyio.move_on_after(GRACE_SECONDS, shield=True):
                    await self._peer.finish()

    async def _handshake(self) -> None:
        hello = {
            "protocolVersion": MCP_VERSION,
            "capabilities": {"experimental": {"mcpl": _SUPPORTED}},
            "clientInfo": {"name": "mcpl-host", "version": HOST_VERSION},
        }
        settings = self._server.settings
        seconds = settings.request_seconds
        answer = await self._peer.request("initialize", hello, seconds, on_answer=self._greeted)
        shapes.read(shapes.Handshake, answer)
        if self._policy.manifest is None and mcpl_address(settings.url or ""):
            raise NotSent("it does not speak MCPL. For plain MCP, write its address with wss://")
        self._peer.notify("notifications/initialized")
        if not await self._policy.agree(seconds):
            raise NoAnswer(f"no answer to its grant within {seconds:g} s")
        known = evolve(self._server.known, ignores_grant=self._policy.is_ignored)
        self._learn(self._server, known)

    def _greeted(self, answer: object) -> None:
        with suppress(Invalid):
            handshake, server = shapes.read(shapes.Handshake, answer), self._server
            server.version = str(handshake.serverInfo.get("version", ""))
            name = str(handshake.serverInfo.get("name", ""))
            self._learn(server, evolve(server.known, name=name))
            self._policy.greet(handshake)

    def _settled(self) -> None:
        self._early.release()
        self._heard.fire()

    def _handle(self, call: Call) -> object:
        self._heard.fire()
        match call.method:
            case "notifications/tools/list_changed":
                self._tools.mark_stale()
            case "mcpl/manifestChanged":
                self._policy.mark_stale()
            case _:
                return self._answer(self._server, call)
        return {}

    async def _list_channels(self) -> None:
        """For a server that waits to be asked, once it may register."""
        server = self._server

        def register(answer: object) -> None:
            with suppress(Invalid, RpcError):
                self._answer(server, Call("channels/register", answer))

        if REGISTER not in server.grant:
            self._mark_listed()
            await self._heard.until(lambda: REGISTER in server.grant)
        if not server.channels.keys() - server.inferred.keys():
            with suppress(RpcError, NoAnswer, NotSent):
                await server.request(REGISTER, "channels/list", {}, on_answer=register)
        self._mark_listed()

    def _mark_listed(self) -> None:
        self._listed = True
        self._heard.fire()

    async def _watch_for_a_hang(self) -> None:
        while not self._peer.lost:
            await self._peer.drop_if_hung(max(self._server.settings.request_seconds, 1))
