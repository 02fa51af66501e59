"""Keeps every configured server connected, each on its own."""

from collections.abc import Mapping
from functools import partial

import anyio
from attrs import field, frozen

from host_core.history import messages
from host_core.history import servers as stored
from host_core.history.servers import KnownServer
from host_core.history.store import Store
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.servers.connecting import attempt
from host_core.servers.lookalikes import remedy, rowless
from host_core.servers.methods import Methods
from host_core.servers.recognition import recognise
from host_core.servers.registry import Registry
from host_core.servers.server import Server
from host_core.servers.session import Session
from host_core.tasks import EventBus, backoff
from host_core.values.events import ManifestChanged, ServerConnected, ServerLost
from host_core.wire.links import Link

STEADY_SECONDS = 10
"""A connection that lasted this long starts the backoff afresh."""


@frozen
class Roster:
    _registry: Registry
    _methods: Methods
    _catalog: Catalog
    _hooks: Hooks
    _store: Store
    _events: EventBus
    _pointed_out: set[tuple[str, str]] = field(factory=set, init=False)

    def recall(self, known: Mapping[str, KnownServer]) -> None:
        """Makes history read the same before a server connects, or after it is taken out."""
        for server_id, each in known.items():
            self._catalog.learn(server_id, each.family, each.send_tools)
        for server in self._registry.servers.values():
            server.known = known.get(server.id, server.known)
            self._learn(server, server.known)

    async def run(self) -> None:
        self._store.defer(stored.forget_connections)
        async with anyio.create_task_group() as tasks:
            for server in self._registry.servers.values():
                tasks.start_soon(self._keep_connected, server)

    def _learn(self, server: Server, known: KnownServer) -> None:
        before = server.known
        recognise(self._catalog, server, known)
        if server.known != before:
            self._store.submit(stored.remember, server.id, server.known)
        if rows := [r for r in rowless(server) if (server.id, r.name) not in self._pointed_out]:
            self._pointed_out.update((server.id, row.name) for row in rows)
            server.log.warning("%s", remedy(server.id, rows))

    async def _keep_connected(self, server: Server) -> None:
        pauses = backoff(server.settings.reconnect_seconds)
        while True:
            began = anyio.current_time()
            reason, refusal = await attempt(server, partial(self._serve, server))
            self._registry.disconnect(server)
            if refusal and (why := self._hooks.give_up(server.info, refusal.code, str(refusal))):
                server.log.error("%s; not trying again: %s", reason, why)
                server.is_abandoned = True
                return self._note_loss(server, "abandoned", reason)
            if anyio.current_time() - began > STEADY_SECONDS:
                pauses = backoff(server.settings.reconnect_seconds)
            pause = next(pauses)
            server.log.warning("%s; trying again in %.1f s", reason, pause)
            self._note_loss(server, "away", reason)
            await anyio.sleep(pause)

    async def _serve(self, server: Server, link: Link) -> str:
        session = Session(server, link, self._methods.handle, self._hooks, self._learn)
        try:
            return await session.run(partial(self._announce, server), self._tell_of)
        finally:
            self._registry.disconnect(server)  # At once: a child can take seconds to stop.

    def _note_loss(self, server: Server, state: stored.State, reason: str) -> None:
        self._store.defer(stored.note_connection, server.id, state, reason)
        self._events.emit(ServerLost(server.id, reason))

    def _announce(self, server: Server) -> None:
        self._registry.restore_inferred(server)
        server.set_ready(True)
        self._store.submit(stored.note_connection, server.id, "connected")
        server.log.info(
            "connected to %s (family: %s, tools: %d)",
            server.known.name or "a server with no name",
            server.known.family or "none",
            len(server.tools),
        )
        self._registry.changed.fire()
        self._events.emit(ServerConnected(server.id))

    def _tell_of(self, change: ManifestChanged) -> None:
        """The agent is told only of capabilities, whose names no server has written."""
        server = self._registry.servers[change.server_id]
        told = [f"{name}: {kind} ({fate})" for kind, name, fate in change.impacts]
        server.log.info("its manifest has changed: %s", "; ".join(told) or "the grant has not")
        if lost := [name for kind, name, _ in change.impacts if kind == "capability-revoked"]:
            notice = f"Server {server.id!r} no longer offers {', '.join(lost)}."
            self._store.submit(messages.notice, notice)
        self._registry.changed.fire()
        self._events.emit(change)
