"""Lets the agent read the resources that a server has linked to, through one more tool.

An MCP server can answer with a `resource_link` in place of the content. Only those addresses can be
read, so the tool reaches nothing that the server's own tools and messages have not shown.
"""

from collections.abc import Iterable, Mapping
from typing import Any

from host_core.values.content import Attachment, Block
from host_core.wire.errors import NotSent
from host_core.wire.shapes import LONGEST_URI, ToolDefinition, member

MAX_LINKS = 1000

READ_RESOURCE = ToolDefinition(
    name="read_resource",
    description="Reads a resource_link that this server gave you.",
    inputSchema={"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]},
)


class ResourceLinks:
    """The latest addresses that one server has linked to since the host started."""

    def __init__(self) -> None:
        self._uris: dict[str, None] = {}

    def __bool__(self) -> bool:
        return bool(self._uris)

    def note(self, blocks: Iterable[Block]) -> None:
        """Remembers the links among some blocks, except those that no model may follow."""
        for block in blocks:
            if isinstance(block, Attachment) and not block.is_withheld:
                match block.raw:
                    case {"type": "resource_link", "uri": str(uri)} if len(uri) <= LONGEST_URI:
                        self._uris.pop(uri, None)
                        self._uris[uri] = None
        while len(self._uris) > MAX_LINKS:
            del self._uris[next(iter(self._uris))]

    def params_to_read(self, arguments: Mapping[str, Any]) -> dict[str, str]:
        """Returns the parameters of `resources/read` for a call, or raises `NotSent`."""
        if not isinstance(uri := arguments.get("uri"), str) or uri not in self._uris:
            raise NotSent(
                "`uri` must be that of a resource_link which this server gave recently. To get the "
                "link again, repeat the call that gave it"
            )
        return {"uri": uri}


def as_call_result(answer: object) -> object:
    """Rewrites the answer to `resources/read` as one to `tools/call`."""
    contents = member(answer, "contents")
    if not isinstance(contents, list):
        return {"content": "The server's answer has no `contents`.", "isError": True}
    return {"content": [{"type": "resource", "resource": each} for each in contents]}
