"""Agrees one connection's grant with its server: at first, and whenever its manifest changes."""

from collections.abc import Callable, Mapping
from functools import partial

import anyio

from host_core.plugins.hooks import Hooks
from host_core.servers.grant import Grant, impacts, negotiate, predates_policy, why_off
from host_core.servers.server import Server
from host_core.tasks import Signal, backoff
from host_core.values.events import ManifestChanged
from host_core.values.parsing import Invalid
from host_core.values.servers import Manifest
from host_core.wire import shapes
from host_core.wire.digest import digest
from host_core.wire.errors import NoAnswer, NotSent, RpcError, may_pass
from host_core.wire.peer import Peer

RECEIPT_SECONDS = 1
"""The wait for an older server, which may never answer, or when another change may follow."""
BETWEEN_FETCHES_SECONDS = 1


class Policy:
    """`on_settled` is called once frames can be judged, before the very next one is read."""

    def __init__(
        self, server: Server, peer: Peer, hooks: Hooks, on_settled: Callable[[], None]
    ) -> None:
        self.manifest: Manifest | None = None
        self.is_ignored = False
        """The server is an older one that did not take up its grant, and so will not keep to it."""

        self._server = server
        self._peer = peer
        self._hooks = hooks
        self._on_settled = on_settled
        self._handshake = shapes.Handshake()
        self._as_written: object = None
        self._is_stale = False
        self._changed = Signal()

    def greet(self, handshake: shapes.Handshake) -> None:
        self._handshake, self._as_written = handshake, handshake.mcpl
        if (manifest := handshake.manifest()) is not None:
            self.manifest = self._hooks.read_manifest(self._server.info, manifest)
            self._check_revision()
        if not (self.manifest and predates_policy(self.manifest)):
            self._on_settled()

    async def agree(self, seconds: float) -> bool:
        """What is taken away goes at once, and what is added waits for the receipt (SPEC 6.7).

        False if the receipt has yet to come.
        """
        server, manifest = self._server, self.manifest
        if manifest is None:
            server.grant = server.offer = self._tools_only()
            return True
        allow, deny = server.settings.allow, server.settings.deny
        server.offer = negotiate(manifest, allow, deny)
        for name in server.offer.as_policy()["disabled"]:
            why = why_off(manifest.feature_sets[name], server.offer, deny)
            server.log.warning("the whole feature set %s is off: %s", name, why)
        grant = negotiate(manifest, allow, (*deny, *server.withheld))
        server.grant &= grant
        is_older, receive = predates_policy(manifest), partial(self._take_receipt, manifest, grant)
        seconds = RECEIPT_SECONDS if is_older else seconds
        ask = partial(self._peer.request, "featureSets/update", grant.as_policy(), seconds)
        try:
            await ask(on_answer=receive, on_late=receive, is_owed=False)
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

    async def follow(self, announce: Callable[[ManifestChanged], None]) -> None:
        server, pauses = self._server, backoff(BETWEEN_FETCHES_SECONDS)
        while True:
            await self._changed.until(lambda: self._is_stale and self.manifest)
            self._is_stale, before, was = False, server.offer, self._as_written
            try:
                await self._fetch()
                pauses = backoff(BETWEEN_FETCHES_SECONDS)
            except (RpcError, NoAnswer, NotSent, Invalid) as error:
                server.log.warning("cannot take up its changed manifest: %s", error)
                self._is_stale |= may_pass(error) and self._as_written == was
            if self._as_written != was:
                announce(ManifestChanged(server.id, impacts(before, server.offer)))
            await anyio.sleep(next(pauses))

    async def _fetch(self) -> None:
        server = self._server
        written = await self._peer.request("mcpl/manifest", {}, server.settings.request_seconds)
        if not isinstance(written, Mapping):
            raise Invalid("it is not an object")
        if written != self._as_written:
            self._as_written = written
            self._check_revision()
            self.manifest = self._hooks.read_manifest(server.info, self._handshake.reading(written))
            await self.agree(RECEIPT_SECONDS)

    def _check_revision(self) -> None:
        """A wrong one is only a defect. It is the content that counts."""
        if (revision := shapes.member(self._as_written, "revision")) is None:
            return
        try:
            if revision != (expected := digest(self._as_written)):
                self._server.log.warning("its manifest's revision should be %s", expected)
        except Invalid as error:
            self._server.log.warning("its manifest can have no revision: %s", error)

    def _take_receipt(self, manifest: Manifest, grant: Grant, answer: object) -> None:
        """Runs in the reader, so that the very next frame is judged by the grant."""
        if manifest is not self.manifest:
            return
        if isinstance(answer, RpcError):
            refusal = None if predates_policy(manifest) else str(answer)
        elif shapes.member(answer, "accepted") is False:
            refusal = str(shapes.member(answer, "reason") or "it gave no reason")
        else:
            refusal = None
        self._server.grant = grant if refusal is None else self._tools_only()
        if refusal is not None and shapes.member(answer, "fallback") == "close":
            self._peer.drop(f"it refused the grant: {refusal}")
        elif refusal is not None:
            self._server.log.warning("refused the grant, so only its tools are used: %s", refusal)
        self._on_settled()

    def _tools_only(self) -> Grant:
        tools = Manifest(capabilities=self._handshake.tools())
        return negotiate(tools, (), self._server.settings.deny)
