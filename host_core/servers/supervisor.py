"""Creates the host's servers, and keeps each one connected independently of the others."""

from collections.abc import Awaitable, Callable, Collection, Mapping
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path
from typing import Any

import anyio

from host_core.clock import Clock
from host_core.config import Config
from host_core.config.secrets import secrets_of, sure_secrets_of
from host_core.config.sections import ServerSettings
from host_core.health import PATIENCE_SECONDS, Health
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.servers import local
from host_core.servers.channels import OpenChannels
from host_core.servers.connection import Connection
from host_core.servers.registry import ServerRegistry
from host_core.servers.server import Server
from host_core.servers.tools import recognise, undeclared_send_tools, undeclared_warning
from host_core.store import messages
from host_core.store import servers as stored
from host_core.store.database import Store
from host_core.store.servers import KnownServer
from host_core.tasks import EventBus, Shutdown, Signal, background, backoff
from host_core.values.addresses import mcpl_address
from host_core.values.events import ManifestChanged, ServerConnected, ServerLost
from host_core.values.places import Room
from host_core.values.text import describe_error
from host_core.wire.child import CannotStart, spawn
from host_core.wire.errors import NoAnswer, NotSent, RpcError
from host_core.wire.links import Link, dial
from host_core.wire.peer import Call
from host_core.wire.refusals import newer_revision

STEADY_SECONDS = 10
"""After a connection has lasted this long, the pause before reconnecting starts small again."""

_LAUNCHERS = {
    **dict.fromkeys(("node", "npx", "npm"), "It comes with Node.js: https://nodejs.org."),
    **dict.fromkeys(("uv", "uvx"), "It comes with uv: pip install uv."),
}
"""How to install the programs that most servers are started with."""


def configured_server(
    config: Config, catalog: Catalog, name: str, shutdown: Shutdown | None = None, **options: Any
) -> Server:
    """Returns the `Server` for a `[servers.NAME]` table. `options` are further fields for it."""
    connect = partial(_open_link, config.source.folder, catalog, shutdown or Shutdown())
    secrets, sure = secrets_of(config, name), sure_secrets_of(config, name)
    settings = config.servers[name]
    return Server(name, settings, connect, secrets, config.clock, sure_secrets=sure, **options)


def reporting_server(
    config: Config, catalog: Catalog, health: Health, shutdown: Shutdown, name: str
) -> Server:
    """Returns a configured server that reports to `health` when the host refuses its messages."""
    report = partial(_report_refused, health, name)
    return configured_server(config, catalog, name, shutdown, report_refused=report)


def _report_refused(health: Health, name: str, call: Call, count: int, reason: str) -> None:
    # A notification gets no answer, so its server cannot know to send it again.
    health.count("lost" if call.id is None else "refused", name, count, reason)


def all_servers(
    config: Config, catalog: Catalog, health: Health, shutdown: Shutdown
) -> dict[str, Server]:
    """Returns the configured servers, and one for each plugin's `LocalChannel`."""
    servers = {n: reporting_server(config, catalog, health, shutdown, n) for n in config.servers}
    for name, (plugin, channel) in catalog.channels.items():
        connect = local.connector(channel, partial(catalog.report, plugin, "mcpl_channels"))
        settings, refused = ServerSettings(command=(name,)), partial(_report_refused, health, name)
        servers[name] = Server(name, settings, connect, clock=config.clock, report_refused=refused)
    return servers


class Supervisor:
    """Connects to every server, and reconnects with a growing pause when a connection is lost."""

    def __init__(
        self,
        registry: ServerRegistry,
        open_channels: OpenChannels,
        known: Mapping[str, KnownServer],
        handle: Callable[[Server, Call], object],
        catalog: Catalog,
        hooks: Hooks,
        store: Store,
        health: Health,
        events: EventBus,
        clock: Clock,
    ) -> None:
        self._registry = registry
        self._open_channels = open_channels
        self._stored = dict(known)
        self._handle = handle
        self._catalog = catalog
        self._hooks = hooks
        self._store = store
        self._health = health
        self._events = events
        self._clock = clock
        self._warned_of: set[tuple[str, str]] = set()
        self._scopes: dict[str, anyio.CancelScope] = {}
        """The scope of each server's task, for as long as that task runs."""

        self._stopped = Signal()

    async def run(self) -> None:
        self._store.defer(stored.forget_connections)
        self._health.keep_only("server", self._registry.servers)
        async with anyio.create_task_group() as self._tasks:
            for server in self._registry.servers.values():
                self._start(server)
            await anyio.sleep_forever()

    async def disconnect(self, server_ids: Collection[str], reason: str) -> None:
        """Ends these servers' connections for good, and waits until their processes have gone."""
        connected = [each for each in server_ids if self._registry.servers[each].ready]
        for server_id in server_ids:
            self._scopes[server_id].cancel()
        await self._stopped.until(lambda: self._scopes.keys().isdisjoint(server_ids))
        for server_id in server_ids:
            self._store.submit(stored.forget_connections, server_id)
        for server_id in connected:
            self._events.emit(ServerLost(server_id, reason))

    def add(self, server: Server) -> None:
        """Starts a server that is new, or that replaces one which `disconnect` has ended."""
        recognise(self._catalog, server, self._stored.get(server.id, server.known))
        self._registry.add_server(server)
        self._start(server)

    def remove(self, server_id: str) -> None:
        """Removes a server that `disconnect` has ended."""
        self._registry.remove_server(server_id)
        self._catalog.name_tools(server_id, ())
        self._health.keep_only("server", self._registry.servers)

    def _start(self, server: Server) -> None:
        self._store_identity(server)
        self._scopes[server.id] = anyio.CancelScope()
        self._tasks.start_soon(self._supervise, server)

    async def _supervise(self, server: Server) -> None:
        try:
            with self._scopes[server.id]:
                async with background(partial(self._keep_connected, server)):
                    await self._open_channels.keep_in_step(server)
        finally:
            del self._scopes[server.id]
            self._stopped.fire()

    async def _keep_connected(self, server: Server) -> None:
        pauses = backoff(server.settings.reconnect_seconds)
        unsteady_since = None
        while True:
            began = self._clock.monotonic()
            reason, refusal = await connect_once(server, partial(self._serve, server))
            self._registry.disconnect(server)
            was_ready = not self._health.get("server", server.id)
            if refusal and (why := self._hooks.give_up(server.info, refusal.code, str(refusal))):
                server.log.error("%s; not trying again: %s", reason, why)
                server.abandon()
                self._health.begin("server", server.id, f"{reason}; not trying again: {why}")
                return self._on_lost(server, "abandoned", reason)
            if self._clock.monotonic() - began > STEADY_SECONDS:
                pauses = backoff(server.settings.reconnect_seconds)
            # A server that keeps connecting and failing at once counts as away for all that time.
            now = self._clock.monotonic()
            if unsteady_since is None or (was_ready and now - began > STEADY_SECONDS):
                unsteady_since = now
            patience = max(PATIENCE_SECONDS - (now - unsteady_since), 0)
            self._health.begin("server", server.id, reason, alert_after=patience)
            pause = next(pauses)
            server.log.warning("%s; trying again in %.1f s", reason, pause)
            self._on_lost(server, "away", reason)
            await anyio.sleep(pause)

    async def _serve(self, server: Server, link: Link) -> str:
        connection = Connection(server, link, self._handle, self._hooks, self._on_identity)
        try:
            return await connection.run(partial(self._on_ready, server), self._on_manifest_change)
        finally:
            # Do this before the link closes, because a child process can take seconds to stop.
            self._registry.disconnect(server)

    def _on_identity(self, server: Server, known: KnownServer) -> None:
        recognise(self._catalog, server, known)
        self._store_identity(server)
        undeclared = undeclared_send_tools(server)
        if new := [tool for tool in undeclared if (server.id, tool.name) not in self._warned_of]:
            self._warned_of.update((server.id, tool.name) for tool in new)
            server.log.warning("%s", undeclared_warning(server.id, new))

    def _store_identity(self, server: Server) -> None:
        if server.known != self._stored.get(server.id, KnownServer()):
            self._stored[server.id] = server.known
            self._store.submit(stored.remember, server.id, server.known)

    def _on_ready(self, server: Server) -> None:
        self._registry.mark_ready(server)
        self._store.submit(stored.note_connection, server.id, "connected")
        self._health.end("server", server.id)
        server.log.info(
            "connected to %s (family: %s, tools: %d)",
            server.known.name or "a server with no name",
            server.known.family or "none",
            len(server.tools),
        )
        self._events.emit(ServerConnected(server.id))

    def _on_manifest_change(self, change: ManifestChanged) -> None:
        """Reports a change of manifest.

        The model is told only of lost capabilities. Their names come from the protocol, whereas a
        feature set's name is the server's own text and must not appear in a host notice.
        """
        server = self._registry.servers[change.server_id]
        changes = [f"{name}: {kind} ({action})" for kind, name, action in change.impacts]
        server.log.info("its manifest has changed: %s", "; ".join(changes) or "the grant has not")
        if lost := [name for kind, name, _ in change.impacts if kind == "capability-revoked"]:
            notice = f"Server {server.id!r} no longer offers {', '.join(lost)}."
            self._store.submit(messages.add_notice, notice, Room(server.id))
        self._events.emit(change)

    def _on_lost(self, server: Server, state: stored.ConnectionState, reason: str) -> None:
        self._store.defer(stored.note_connection, server.id, state, reason)
        self._events.emit(ServerLost(server.id, reason))


def restore_identities(
    known: Mapping[str, KnownServer], catalog: Catalog, servers: Mapping[str, Server]
) -> None:
    """Gives the catalog each server's family and send tools, as they were stored in the last run.

    History then renders the same before a server has connected, or after it has been removed from
    the settings.
    """
    for server_id, each in known.items():
        catalog.add_server(server_id, each.family, each.send_tools)
    for server in servers.values():
        recognise(catalog, server, known.get(server.id, server.known))


async def connect_once(
    server: Server, use: Callable[[Link], Awaitable[str]]
) -> tuple[str, RpcError | None]:
    """Opens a link and runs `use` on it.

    Returns why the connection ended or was never made, and the error if `initialize` was refused.
    """
    refusal = None
    try:
        async with server.connect(server) as link:
            reason = await use(link)
    except RpcError as error:  # Only the request `initialize` lets this escape.
        reason, refusal = f"it refused the connection: {error}", error
        if explanation := newer_revision(error):
            reason = f"{reason.rstrip('.')}; {explanation}"
    except (NoAnswer, NotSent) as error:
        reason = f"the handshake failed: {error}"
    except CannotStart as error:
        reason = str(error)
    except Exception as error:
        reason = f"cannot connect: {describe_error(error)}"
    return server.log.clean(reason), refusal


def _open_link(
    folder: Path, catalog: Catalog, shutdown: Shutdown, server: Server
) -> AbstractAsyncContextManager[Link]:
    settings = server.settings
    if settings.url:
        address = mcpl_address(settings.url)
        if address and not server.attempted:
            forms = settings.url, address.canonical, address.transport
            server.log.info("%s is %s, and is dialled as %s", *(f.split("?")[0] for f in forms))
        url = address.transport if address else settings.url
        return dial(url, settings.headers, settings.request_seconds)
    command, install = settings.command, _how_to_install(catalog, server)
    return spawn(command, settings.env, folder, server.log.info, shutdown.wait_hurried, install)


def _how_to_install(catalog: Catalog, server: Server) -> str:
    """Returns what to tell an operator if a server's command is not found.

    A server that has never run has no family, so that is guessed from its command or its name.
    """
    program = Path(server.settings.command[0]).name
    guess = server.known.family or catalog.family_of(program) or server.id
    _, family = catalog.families.get(guess, ("", None))
    return f"{_LAUNCHERS.get(program, '')} {family.install if family else ''}".strip()
