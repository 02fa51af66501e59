"""What the model is offered, and which tool each offered name means."""

from collections.abc import Collection, Iterable

from attrs import evolve

from host_core.plugins.catalog import Catalog
from host_core.servers.server import Server
from host_core.values.content import ToolCall
from host_core.values.model import ToolSpec
from host_core.values.parsing import MAX_NESTING, is_too_deep


class Toolbox:
    """The tools of one round."""

    def __init__(self, catalog: Catalog, servers: Iterable[Server]) -> None:
        self.host_tools = host_tools = {name: tool for name, (_, tool) in catalog.tools.items()}
        self.specs = [ToolSpec(t.name, t.description, t.input_schema) for t in host_tools.values()]
        self._owners = catalog.owners
        self.specs += (
            ToolSpec(catalog.offered_name(server.id, tool.name), tool.description, tool.inputSchema)
            for server in servers
            for tool in server.tools
            if server.permissions.permits_tool(tool.name)
        )

    @property
    def names(self) -> Collection[str]:
        return [spec.name for spec in self.specs]

    def identify(self, call: ToolCall) -> ToolCall:
        if is_too_deep(call.arguments):
            call = evolve(call, arguments={}, unparsed=f"[nested more than {MAX_NESTING} deep]")
        server_id, server_tool = self._owners.get(call.name, (None, None))
        return evolve(call, server_id=server_id, server_tool=server_tool)
