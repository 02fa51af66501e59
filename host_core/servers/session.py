"""One connection to one server, from `initialize` until it is lost."""

import inspect
from collections.abc import Awaitable, Callable
from contextlib import suppress
from functools import partial
from typing import Any

import anyio
from attrs import evolve

from host_core.history.servers import KnownServer
from host_core.plugins.discovery import HOST_VERSION
from host_core.plugins.hooks import Hooks
from host_core.servers.grant import Grant, negotiate, predates_policy
from host_core.servers.methods import Methods
from host_core.servers.server import Server
from host_core.servers.tool_list import ToolList
from host_core.tasks import Promise, Signal, background
from host_core.values.parsing import Invalid
from host_core.values.servers import Manifest
from host_core.wire import shapes
from host_core.wire.child import GRACE_SECONDS
from host_core.wire.errors import NoAnswer, NotSent, RpcError
from host_core.wire.links import Link
from host_core.wire.peer import Peer

MCP_VERSION = "2025-11-25"
MAX_EARLY_FRAMES = 256
LONGEST_HOLD_SECONDS = 1

_CHANNELS = ("register", "lifecycle", "publish", "incoming", "streaming", "typing")
_SUPPORTED = {
    "version": "0.5",
    "pushEvents": True,
    "inferenceLifecycle": True,
    "modelInfo": True,
    "featureSets": True,
    "channels": dict.fromkeys(_CHANNELS, True),
}


class Session:
    def __init__(
        self,
        server: Server,
        link: Link,
        methods: Methods,
        hooks: Hooks,
        learn: Callable[[Server, KnownServer], None],
    ) -> None:
        self._server = server
        self._methods = methods
        self._hooks = hooks
        self._learn = learn
        self._peer = Peer(link, self._handle, server.log, server.secrets)
        self._tools = ToolList(server, learn)
        self._listed = False
        self._heard = Signal()
        self._manifest: Manifest | None = None
        self._tools_only = Grant()
        self._early: list[Callable[[], None]] | None = None

    async def run(self, on_ready: Callable[[], None]) -> str:
        """Returns why the connection ended."""
        async with background(self._peer.run):
            try:
                self._server.peer = self._peer
                await self._handshake()
                await self._tools.fetch()
                async with background(self._tools.follow), background(self._list_channels):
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
        request = partial(self._peer.request, timeout=settings.request_seconds)
        shapes.read(shapes.Handshake, await request("initialize", hello, on_answer=self._greeted))
        self._peer.notify("notifications/initialized")
        if self._manifest is None:
            self._server.grant = self._tools_only
            return
        grant = negotiate(self._manifest, settings.allow, settings.deny)
        for name in grant.as_policy()["disabled"]:
            missing = set(self._manifest.feature_sets[name]) - grant.capabilities
            why = f"it uses {', '.join(sorted(missing))}" if missing else "it lists no `uses`"
            self._server.log.warning("the feature set %s is off: %s", name, why)
        with suppress(RpcError):
            receive = partial(self._take_receipt, grant)
            async with background(partial(self._stop_holding, grant)):
                await request("featureSets/update", grant.as_policy(), on_answer=receive)

    async def _stop_holding(self, grant: Grant) -> None:
        """An older server may not read its policy until its own request has been answered."""
        await anyio.sleep(LONGEST_HOLD_SECONDS)
        if self._early is not None:
            self._take_receipt(grant, {})

    def _greeted(self, answer: object) -> None:
        with suppress(Invalid):
            handshake = shapes.read(shapes.Handshake, answer)
            server, settings = self._server, self._server.settings
            server.version = str(handshake.serverInfo.get("version", ""))
            self._learn(
                server, evolve(server.known, name=str(handshake.serverInfo.get("name", "")))
            )
            self._tools_only = negotiate(
                Manifest(capabilities=handshake.tools()), (), settings.deny
            )
            if (manifest := handshake.manifest()) is not None:
                self._manifest = self._hooks.read_manifest(server.info, manifest)
                self._early = [] if predates_policy(self._manifest) else None

    def _take_receipt(self, grant: Grant, answer: object) -> None:
        """Runs in the reader, so that the very next frame is judged by the grant."""
        assert self._manifest
        if isinstance(answer, RpcError):
            refusal = None if predates_policy(self._manifest) else str(answer)
        elif shapes.member(answer, "accepted") is False:
            refusal = str(shapes.member(answer, "reason") or "it gave no reason")
        else:
            refusal = None
        self._server.grant = grant if refusal is None else self._tools_only
        if refusal is not None and shapes.member(answer, "fallback") == "close":
            self._peer.drop(f"it refused the grant: {refusal}")
        elif refusal is not None:
            self._server.log.warning("refused the grant, so only its tools are used: %s", refusal)
        early, self._early = self._early or [], None
        for replay in early:
            replay()

    def _handle(self, method: str, params: object) -> object:
        self._heard.fire()
        if method == "notifications/tools/list_changed":
            self._tools.mark_stale()
            return {}
        if self._early is not None and method != "ping" and len(self._early) < MAX_EARLY_FRAMES:
            return self._hold(self._early, method, params)
        return self._methods.handle(self._server, method, params)

    def _hold(self, early: list[Callable[[], None]], method: str, params: object) -> Awaitable[Any]:
        """An older server does not wait for its grant, and would not send this again."""
        handled = Promise[object]()

        def replay() -> None:
            try:
                handled.keep(self._handle(method, params))
            except Exception as error:
                handled.fail(error)

        async def answer() -> object:
            result = await handled.wait()
            return await result if inspect.isawaitable(result) else result

        early.append(replay)
        return answer()

    async def _list_channels(self) -> None:
        """For a server that waits to be asked."""
        server = self._server

        def register(answer: object) -> None:
            with suppress(Invalid):
                self._methods.register(server, answer)

        if "channels.register" in server.grant and not server.channels:
            with suppress(RpcError, NoAnswer, NotSent):
                await server.request("channels.register", "channels/list", {}, on_answer=register)
        self._listed = True
        self._heard.fire()
