"""What the model is offered, and which tool each offered name means."""

import hashlib
import json
import re
from collections.abc import Collection, Iterable
from functools import lru_cache

from attrs import evolve

from host_core.plugins.catalog import Catalog
from host_core.servers.server import Server
from host_core.values.content import ToolCall
from host_core.values.model import ToolSpec


@lru_cache(maxsize=4096)
def offered_name(server_id: str, tool: str, *, taken: bool = False) -> str:
    """`SERVER--TOOL` if providers accept that and it splits only one way. Else it gets a hash."""
    name = f"{server_id}--{tool}"
    splits_one_way = name.index("--") == len(server_id)
    if splits_one_way and not taken and re.fullmatch(r"[a-zA-Z0-9_-]{1,64}", name):
        return name
    digest = hashlib.sha256(json.dumps([server_id, tool]).encode()).hexdigest()[:8]
    prefix, bare = (re.sub(r"[^a-zA-Z0-9_-]", "_", part) for part in (server_id[:20], tool))
    return f"{f'{prefix}--{bare}'[:55]}_{digest}"


class Toolbox:
    """The tools of one round."""

    def __init__(self, catalog: Catalog, servers: Iterable[Server]) -> None:
        self.host_tools = host_tools = {name: tool for name, (_, tool) in catalog.tools.items()}
        self.specs = [ToolSpec(t.name, t.description, t.input_schema) for t in host_tools.values()]
        self._owners: dict[str, tuple[str, str]] = {}
        for server in servers:
            for tool in server.tools:
                taken = f"{server.id}--{tool.name}" in host_tools
                name = offered_name(server.id, tool.name, taken=taken)
                self._owners[name] = server.id, tool.name
                if server.permits_tool(tool.name):
                    self.specs.append(ToolSpec(name, tool.description, tool.inputSchema))

    @property
    def names(self) -> Collection[str]:
        return [spec.name for spec in self.specs]

    def identify(self, call: ToolCall) -> ToolCall:
        server_id, server_tool = self._owners.get(call.name, (None, None))
        return evolve(call, server_id=server_id, server_tool=server_tool)
