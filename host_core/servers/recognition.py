"""Works out a server's family, and with it which of its tools are sends."""

from functools import partial

from attrs import evolve

from host_core.history.servers import KnownServer
from host_core.plugins.catalog import Catalog
from host_core.servers.server import Server


def recognise(catalog: Catalog, server: Server, known: KnownServer) -> None:
    """Called whenever its name or its tools may have changed."""
    family = server.settings.family or catalog.recognise(known.name)
    server.known = evolve(known, family=family)
    catalog.learn(server.id, family, known.send_tools)
    catalog.name_tools(server.id, (tool.name for tool in server.tools))
    find = partial(catalog.send_tools.find, server_id=server.id)
    server.permissions.sends = {tool.name for tool in server.tools if find(tool.name)}
    server.quirks = catalog.quirks_of(family) - set(server.settings.disable_quirks)
