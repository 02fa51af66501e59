"""Spots tools that look like sends. With no row, their words are posted twice and never found."""

import json
import re
from collections.abc import Iterable

from host_core.wire.shapes import ToolDefinition, member
from send_tool_specs import SendTool

_VERBS = {"send", "post", "reply", "say", "whisper", "publish", "announce", "broadcast", "tweet"}
_READS = {"get", "list", "read", "search", "fetch", "delete", "remove", "pin", "unpin"}
_WORDLESS = {"reaction", "typing", "sticker", "gif", "voice", "contact", "location", "request"}
_ARGUMENTS = ("content", "text", "message", "body", "caption", "comment", "msg", "status")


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


def remedy(server_id: str, rows: Iterable[SendTool]) -> str:
    first, *others = rows
    return (
        f"{', '.join(row.name for row in (first, *others))} may send the agent's words, but no row "
        "says so. Replies may then be posted twice, and search will miss them. Install and pick "
        "this server's plugin, or add a row for each, such as: [[send_tools]] "
        f"server = {json.dumps(server_id)}, name = {json.dumps(first.name)}, "
        f"words = {json.dumps(first.words)}, silences = {json.dumps(first.silences)}"
    )
