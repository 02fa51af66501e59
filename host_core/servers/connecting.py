"""Makes the configured servers, and one attempt at a connection to each."""

from collections.abc import Awaitable, Callable
from contextlib import AbstractAsyncContextManager
from functools import partial
from pathlib import Path

from host_core.config import Config
from host_core.config.secrets import secrets_of
from host_core.config.sections import ServerSettings
from host_core.plugins.catalog import Catalog
from host_core.servers import local
from host_core.servers.server import Server
from host_core.values.addresses import mcpl_address
from host_core.values.text import describe
from host_core.wire.child import spawn
from host_core.wire.errors import NoAnswer, NotSent, RpcError
from host_core.wire.links import Link, dial


def configured(config: Config) -> dict[str, Server]:
    connect = partial(_connect, config.source.folder)
    return {
        name: Server(name, settings, connect, secrets_of(config, name))
        for name, settings in config.servers.items()
    }


def in_process(catalog: Catalog) -> dict[str, Server]:
    servers = {}
    for name, (plugin, channel) in catalog.channels.items():
        report = partial(catalog.manager.report, plugin, "mcpl_channels")
        settings = ServerSettings(command=(name,))
        servers[name] = Server(name, settings, local.connector(channel, report))
    return servers


async def attempt(
    server: Server, use: Callable[[Link], Awaitable[str]]
) -> tuple[str, RpcError | None]:
    """Why the connection ended or was never made, and the error if `initialize` was refused."""
    refusal = None
    try:
        async with server.connect(server) as link:
            reason = await use(link)
    except RpcError as error:  # Only `initialize` lets one out.
        reason, refusal = f"it refused the connection: {error}", error
    except (NoAnswer, NotSent) as error:
        reason = f"the handshake failed: {error}"
    except Exception as error:
        reason = f"cannot connect: {describe(error)}"
    return server.log.clean(reason), refusal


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
