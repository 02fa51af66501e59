"""Spots tools that look like sends. With no row, their words are posted twice and never found."""

import re
from collections.abc import Sequence

from host_core.servers.server import Server
from host_core.values.text import as_toml
from host_core.wire.shapes import ToolDefinition, member
from send_tool_specs import SendTool

_VERBS = {"send", "post", "reply", "say", "whisper", "publish", "announce", "broadcast", "tweet"}
_READS = {"get", "list", "read", "search", "fetch", "delete", "remove", "pin", "unpin"}
_WORDLESS = {"reaction", "typing", "sticker", "gif", "voice", "contact", "location", "request"}
_ARGUMENTS = ("content", "text", "message", "body", "caption", "comment", "msg", "status")


def rowless(server: Server) -> list[SendTool]:
    """A likely row for each tool that the model is offered and that has none."""
    permissions = server.permissions
    others = (tool for tool in server.tools if tool.name not in permissions.sends)
    offered = (tool for tool in others if permissions.permits_tool(tool.name))
    return list(filter(None, map(likely_row, offered)))


def likely_row(tool: ToolDefinition) -> SendTool | None:
    """A tool that declares no arguments is judged by its name alone."""
    name = {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", tool.name)}
    if not name & _VERBS or name & _READS:
        return None
    if not (properties := member(tool.inputSchema, "properties")):
        return None if name & _WORDLESS else SendTool(tool.name, ("text",), silences=True)
    words = [key for key in _ARGUMENTS if takes_text(member(properties, key))]
    return SendTool(tool.name, words[:1], silences=words[0] != "caption") if words else None


def takes_text(schema: object) -> bool:
    """Whether an argument is declared, and may be a string."""
    if not isinstance(schema, dict):
        return schema is True
    if isinstance(choices := schema.get("anyOf", schema.get("oneOf")), list):
        return any(map(takes_text, choices))
    kind = schema.get("type", "string")
    return "string" in (kind if isinstance(kind, list) else [kind])


def remedy(server_id: str, rows: Sequence[SendTool]) -> str:
    """In one line, for the log."""
    return (
        f"{complaint(rows)}, such as: [[send_tools]] {', '.join(settings_of(server_id, rows[0]))}"
    )


def complaint(rows: Sequence[SendTool]) -> str:
    return (
        f"{', '.join(row.name for row in rows)} may send the agent's words, but no row says so. "
        "Replies may then be posted twice, and search will miss them. Install and pick this "
        "server's plugin, or add a row for each"
    )


def settings_of(server_id: str, row: SendTool) -> list[str]:
    values = {"server": server_id, "name": row.name, "words": row.words, "silences": row.silences}
    return [f"{key} = {as_toml(value)}" for key, value in values.items()]
