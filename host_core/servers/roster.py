"""Keeps every configured server connected, each on its own."""

from collections.abc import Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

import anyio
from attrs import evolve, field, frozen

from host_core.config import Config
from host_core.config.secrets import secrets_of
from host_core.config.sections import ServerSettings
from host_core.history import messages
from host_core.history import servers as stored
from host_core.history.servers import KnownServer
from host_core.history.store import Store
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.servers import local
from host_core.servers.lookalikes import likely_row, remedy
from host_core.servers.methods import Methods
from host_core.servers.registry import Registry
from host_core.servers.server import Server
from host_core.servers.session import Session
from host_core.tasks import EventBus, backoff
from host_core.values.addresses import mcpl_address
from host_core.values.events import ManifestChanged, ServerConnected, ServerLost
from host_core.values.text import describe
from host_core.wire.child import spawn
from host_core.wire.errors import NoAnswer, NotSent, RpcError
from host_core.wire.links import Link, dial

STEADY_SECONDS = 10
"""A connection that lasted this long starts the backoff afresh."""


def configured(config: Config, catalog: Catalog) -> dict[str, Server]:
    connect = partial(_connect, config.source.folder)
    servers = {
        name: Server(name, settings, connect, secrets_of(config, name))
        for name, settings in config.servers.items()
    }
    for name, (plugin, channel) in catalog.channels.items():
        report = partial(catalog.manager.report, plugin, "mcpl_channels")
        settings = ServerSettings(command=(name,))
        servers[name] = Server(name, settings, local.connector(channel, report))
    return servers


def _connect(folder: Path, server: Server) -> AbstractAsyncContextManager[Link]:
    settings = server.settings
    if settings.url:
        address = mcpl_address(settings.url)
        if address and not server.attempted:
            forms = settings.url, address.canonical, address.transport
            server.log.info("%s is %s, and is dialled as %s", *(f.split("?")[0] for f in forms))
        url = address.transport if address else settings.url
        return dial(url, settings.headers, settings.request_seconds)
    return spawn(settings.command, settings.env, folder, server.log.info)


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
        async with anyio.create_task_group() as tasks:
            for server in self._registry.servers.values():
                tasks.start_soon(self._keep_connected, server)

    def _learn(self, server: Server, known: KnownServer) -> None:
        known = evolve(known, family=server.settings.family or self._catalog.recognise(known.name))
        self._catalog.learn(server.id, known.family, known.send_tools)
        self._catalog.name_tools(server.id, (tool.name for tool in server.tools))
        find = partial(self._catalog.send_tools.find, server_id=server.id)
        server.permissions.sends = {tool.name for tool in server.tools if find(tool.name)}
        server.quirks = self._catalog.quirks_of(known.family) - set(server.settings.disable_quirks)
        self._point_out_lookalikes(server)
        if known != server.known:
            server.known = known
            self._store.submit(stored.remember, server.id, known)

    def _point_out_lookalikes(self, server: Server) -> None:
        rows = [
            row
            for tool in server.tools
            if (server.id, tool.name) not in self._pointed_out
            and server.permissions.permits_tool(tool.name)
            if tool.name not in server.permissions.sends and (row := likely_row(tool))
        ]
        if rows:
            self._pointed_out.update((server.id, row.name) for row in rows)
            server.log.warning("%s", remedy(server.id, rows))

    async def _keep_connected(self, server: Server) -> None:
        pauses = backoff(server.settings.reconnect_seconds)
        while True:
            began = anyio.current_time()
            try:
                reason = server.log.clean(await self._connect_once(server))
            except RpcError as error:
                reason = server.log.clean(f"it refused the connection: {error}")
                if why := self._hooks.give_up(server.info, error.code, str(error)):
                    server.log.error("%s; not trying again: %s", reason, why)
                    server.is_abandoned = True
                    return self._events.emit(ServerLost(server.id, reason))
            if anyio.current_time() - began > STEADY_SECONDS:
                pauses = backoff(server.settings.reconnect_seconds)
            pause = next(pauses)
            server.log.warning("%s; trying again in %.1f s", reason, pause)
            self._events.emit(ServerLost(server.id, reason))
            await anyio.sleep(pause)

    async def _connect_once(self, server: Server) -> str:
        try:
            async with server.connect(server) as link:
                session = Session(server, link, self._methods, self._hooks, self._learn)
                try:
                    return await session.run(partial(self._announce, server), self._tell_of)
                finally:
                    self._registry.disconnect(server)  # At once: a child can take seconds to stop.
        except RpcError:  # Only `initialize` lets one out.
            raise
        except (NoAnswer, NotSent) as error:
            return f"the handshake failed: {error}"
        except Exception as error:
            return f"cannot connect: {describe(error)}"
        finally:
            self._registry.disconnect(server)

    def _announce(self, server: Server) -> None:
        self._registry.restore_inferred(server)
        server.set_ready(True)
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
