"""One connection to one server, from `initialize` until it is lost.

The host greets the server, sends it its grant, and lists its tools and its channels. It then keeps
the grant and the tools current, and passes the server's requests to a handler.
"""

import inspect
from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial

import anyio
from attrs import evolve

from host_core.plugins.discovery import HOST_VERSION
from host_core.plugins.hooks import Hooks
from host_core.servers.grant import (
    CAPABILITY_DENIED,
    CHANNEL_NOT_PERMITTED,
    FEATURE_SET_DISABLED,
    Grant,
    impacts,
    negotiate,
    predates_grants,
    why_disabled,
)
from host_core.servers.server import Server
from host_core.servers.tools import ToolList
from host_core.store.servers import KnownServer
from host_core.tasks import Promise, Signal, background, backoff
from host_core.values.addresses import mcpl_address
from host_core.values.capabilities import REGISTER
from host_core.values.events import ManifestChanged
from host_core.values.parsing import Invalid
from host_core.values.servers import Manifest
from host_core.wire import shapes
from host_core.wire.child import GRACE_SECONDS
from host_core.wire.digest import digest
from host_core.wire.errors import NoAnswer, NotSent, RpcError, is_retryable
from host_core.wire.links import Link
from host_core.wire.peer import Call, Handler, Peer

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

_BY_POLICY = (FEATURE_SET_DISABLED, CAPABILITY_DENIED, CHANNEL_NOT_PERMITTED)

RECEIPT_SECONDS = 1
"""The short wait for an answer to the grant.

It is used for an older server, which may never answer, and after a change of manifest, since
another change may follow.
"""
BETWEEN_FETCHES_SECONDS = 1


class Connection:
    """Runs the protocol over one link.

    `handle` answers the server's requests. `on_identity` is called when the server's name or tools
    may have changed.
    """

    def __init__(
        self,
        server: Server,
        link: Link,
        handle: Callable[[Server, Call], object],
        hooks: Hooks,
        on_identity: Callable[[Server, KnownServer], None],
    ) -> None:
        self._server = server
        self._handle_request = handle
        self._on_identity = on_identity
        self._early = _EarlyRequests(self._dispatch)
        self._peer = Peer(
            link, self._early.take, server.log, server.secrets, server.clock, self._count_refusal
        )
        self._grants = _GrantExchange(server, self._peer, hooks, self._on_grant_known)
        self._tools = ToolList(server, on_identity)
        self._listed = False
        self._progressed = Signal()

    async def run(
        self, on_ready: Callable[[], None], on_change: Callable[[ManifestChanged], None]
    ) -> str:
        """Runs until the connection is lost, and returns why it was."""
        async with background(self._peer.run):
            try:
                self._server.attach(self._peer)
                await self._handshake()
                await self._tools.fetch()
                async with (
                    background(self._tools.keep_current),
                    background(partial(self._grants.keep_current, on_change)),
                    background(self._list_channels),
                    background(self._watch_for_a_hang),
                ):
                    await self._progressed.until(lambda: self._listed or self._server.channels)
                    on_ready()
                    return await self._peer.wait_lost()
            finally:
                with anyio.move_on_after(GRACE_SECONDS, shield=True):
                    await self._peer.finish()

    async def _handshake(self) -> None:
        hello = {
            "protocolVersion": shapes.MCP_VERSION,
            "capabilities": {"experimental": {"mcpl": _SUPPORTED}},
            "clientInfo": {"name": "mcpl-host", "version": HOST_VERSION},
        }
        settings = self._server.settings
        seconds = settings.request_seconds
        answer = await self._peer.request(
            "initialize", hello, seconds, on_answer=self._read_handshake
        )
        shapes.read(shapes.Handshake, answer)
        if self._grants.manifest is None and mcpl_address(settings.url or ""):
            raise NotSent("it does not speak MCPL. For plain MCP, write its address with wss://")
        self._peer.notify("notifications/initialized")
        if not await self._grants.agree(seconds):
            raise NoAnswer(f"no answer to its grant within {seconds:g} s")
        known = evolve(self._server.known, ignores_grant=self._grants.is_ignored)
        self._on_identity(self._server, known)

    def _read_handshake(self, answer: object) -> None:
        with suppress(Invalid):
            handshake, server = shapes.read(shapes.Handshake, answer), self._server
            server.version = str(handshake.serverInfo.get("version", ""))
            server.set_instructions(handshake.instructions)
            name = str(handshake.serverInfo.get("name", ""))
            self._on_identity(server, evolve(server.known, name=name))
            self._grants.read_handshake(handshake)

    def _on_grant_known(self) -> None:
        self._early.release()
        self._progressed.fire()

    def _dispatch(self, call: Call) -> object:
        """Handles the notifications about this connection, and passes other requests on."""
        self._progressed.fire()
        match call.method:
            case "notifications/tools/list_changed":
                self._tools.mark_stale()
            case "mcpl/manifestChanged":
                self._grants.mark_stale()
            case _:
                return self._handle_request(self._server, call)
        return {}

    def _count_refusal(self, call: Call, error: RpcError) -> None:
        """Counts the messages in a refused request, unless the operator's settings refused them."""
        if call.method in ("channels/incoming", "push/event") and error.code not in _BY_POLICY:
            batch = shapes.member(call.params, "messages")
            count = len(batch) if isinstance(batch, list) else 1
            self._server.report_refused(call, count, str(error))

    async def _list_channels(self) -> None:
        """Asks for the channels of a server that does not register them unprompted."""
        server = self._server

        def register(answer: object) -> None:
            with suppress(Invalid, RpcError):
                self._handle_request(server, Call("channels/register", answer))

        if REGISTER not in server.grant:
            self._mark_listed()
            await self._progressed.until(lambda: REGISTER in server.grant)
        if not server.channels.keys() - server.inferred.keys():
            with suppress(RpcError, NoAnswer, NotSent):
                await server.request(REGISTER, "channels/list", {}, on_answer=register)
        self._mark_listed()

    def _mark_listed(self) -> None:
        self._listed = True
        self._progressed.fire()

    async def _watch_for_a_hang(self) -> None:
        while not self._peer.lost:
            await self._peer.drop_if_hung(max(self._server.settings.request_seconds, 1))


class _GrantExchange:
    """Agrees a connection's grant with its server, at first and whenever its manifest changes.

    MCPL calls the server's answer to a grant its receipt. `on_known` is called as soon as the
    server's requests can be checked against a grant, before the next frame is read.
    """

    def __init__(
        self, server: Server, peer: Peer, hooks: Hooks, on_known: Callable[[], None]
    ) -> None:
        self.manifest: Manifest | None = None
        self.is_ignored = False
        """Whether this is an older server that did not accept its grant, and will not obey it."""

        self._server = server
        self._peer = peer
        self._hooks = hooks
        self._on_known = on_known
        self._handshake = shapes.Handshake()
        self._raw_manifest: object = None
        self._is_stale = False
        self._changed = Signal()

    def read_handshake(self, handshake: shapes.Handshake) -> None:
        self._handshake, self._raw_manifest = handshake, handshake.mcpl
        if (manifest := handshake.manifest()) is not None:
            self.manifest = self._hooks.read_manifest(self._server.info, manifest)
            self._check_revision()
        if not (self.manifest and predates_grants(self.manifest)):
            self._on_known()

    async def agree(self, seconds: float) -> bool:
        """Sends the grant, and returns False if its receipt has not come within `seconds`.

        Capabilities that are taken away go at once, and those that are added wait for the receipt
        (MCPL specification, section 6.7).
        """
        server, manifest = self._server, self.manifest
        if manifest is None:
            server.set_grant(grant := self._tools_only(), offer=grant)
            return True
        allow, deny = server.settings.allow, server.settings.deny
        offer = negotiate(manifest, allow, deny)
        for name in offer.as_policy()["disabled"]:
            why = why_disabled(manifest.feature_sets[name], offer, deny)
            server.log.warning("the whole feature set %s is off: %s", name, why)
        grant = negotiate(manifest, allow, (*deny, *server.omitted_capabilities))
        server.set_grant(server.grant & grant, offer=offer)
        is_older, receive = predates_grants(manifest), partial(self._take_receipt, manifest, grant)
        seconds = RECEIPT_SECONDS if is_older else seconds
        ask = partial(self._peer.request, "featureSets/update", grant.as_policy(), seconds)
        try:
            await ask(on_answer=receive, on_late=receive, must_answer=False)
        except RpcError:
            self.is_ignored = is_older
        except NoAnswer:
            if self._peer.lost:
                raise
            if is_older:
                self.is_ignored = True
                receive({})
            return is_older
        return True

    def mark_stale(self) -> None:
        self._is_stale = True
        self._changed.fire()

    async def keep_current(self, announce: Callable[[ManifestChanged], None]) -> None:
        """Fetches the manifest whenever the server says that it changed, and agrees a new grant."""
        server, pauses = self._server, backoff(BETWEEN_FETCHES_SECONDS)
        while True:
            await self._changed.until(lambda: self._is_stale and self.manifest)
            self._is_stale, before, was = False, server.offer, self._raw_manifest
            try:
                await self._fetch()
                pauses = backoff(BETWEEN_FETCHES_SECONDS)
            except (RpcError, NoAnswer, NotSent, Invalid) as error:
                server.log.warning("cannot take up its changed manifest: %s", error)
                self._is_stale |= is_retryable(error) and self._raw_manifest == was
            if self._raw_manifest != was:
                announce(ManifestChanged(server.id, impacts(before, server.offer)))
            await anyio.sleep(next(pauses))

    async def _fetch(self) -> None:
        server = self._server
        raw = await self._peer.request("mcpl/manifest", {}, server.settings.request_seconds)
        if not isinstance(raw, Mapping):
            raise Invalid("it is not an object")
        if raw != self._raw_manifest:
            self._raw_manifest = raw
            self._check_revision()
            self.manifest = self._hooks.read_manifest(
                server.info, self._handshake.read_manifest(raw)
            )
            await self.agree(RECEIPT_SECONDS)

    def _check_revision(self) -> None:
        """Warns of a wrong revision hash. The manifest is used all the same."""
        if (revision := shapes.member(self._raw_manifest, "revision")) is None:
            return
        try:
            if revision != (expected := digest(self._raw_manifest)):
                self._server.log.warning("its manifest's revision should be %s", expected)
        except Invalid as error:
            self._server.log.warning("its manifest can have no revision: %s", error)

    def _take_receipt(self, manifest: Manifest, grant: Grant, answer: object) -> None:
        """Puts the grant into effect.

        It runs in the reading task, so the next frame is subject to it.
        """
        if manifest is not self.manifest:
            return
        if isinstance(answer, RpcError):
            refusal = None if predates_grants(manifest) else str(answer)
        elif shapes.member(answer, "accepted") is False:
            refusal = str(shapes.member(answer, "reason") or "it gave no reason")
        else:
            refusal = None
        self._server.set_grant(grant if refusal is None else self._tools_only())
        if refusal is not None and shapes.member(answer, "fallback") == "close":
            self._peer.drop(f"it refused the grant: {refusal}")
        elif refusal is not None:
            self._server.log.warning("refused the grant, so only its tools are used: %s", refusal)
        self._on_known()

    def _tools_only(self) -> Grant:
        tools = Manifest(capabilities=self._handshake.tools())
        return negotiate(tools, (), self._server.settings.deny)


class _EarlyRequests:
    """Holds back the requests of a server that does not wait for its grant.

    Refusing them would lose messages, because such a server does not send them again. Their number
    is bounded by the peer's limit on unanswered requests.
    """

    def __init__(self, handle: Handler) -> None:
        self._handle = handle
        self._held: list[tuple[Call, Promise[object]]] | None = []

    def take(self, call: Call) -> object:
        if self._held is None or call.method == "ping":
            return self._handle(call)
        self._held.append((call, handled := Promise[object]()))
        return _answer_when_handled(handled)

    def release(self) -> None:
        """Handles the held requests in order. Later ones pass straight through."""
        held, self._held = self._held or [], None
        for call, handled in held:
            try:
                handled.resolve(self._handle(call))
            except Exception as error:
                handled.fail(error)


async def _answer_when_handled(handled: Promise[object]) -> object:
    answer = await handled.wait()
    return await answer if inspect.isawaitable(answer) else answer
