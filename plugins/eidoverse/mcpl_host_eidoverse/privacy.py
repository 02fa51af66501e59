"""Tells the host which places each tool reveals."""

from typing import Literal

from host_core import Destination, ServerInfo, ToolCall

# `look` and `pending_pings` repeat what the agent has heard lately, including anyone's whispers.
# `worlds` says who is in every world.
_READS_ALL = frozenset({"look", "pending_pings", "worlds"})
# These show the world's log, its people or its things. Whispers are never written to the log.
_READS_THE_WORLD = frozenset(
    {
        *("catch_up", "world_history", "world_debug", "activity", "list_bans", "whois", "act"),
        *("snapshot", "screenshot", "body_state", "hierarchy", "inspect", "measure", "blueprints"),
    }
)
_READS_NOTHING = frozenset({"list_library", "library_sheet", "library_preview"})


def revealed_by(server: ServerInfo, call: ToolCall) -> list[Destination] | Literal["all"] | None:
    """Returns the worlds that a call would reveal, or None for a tool not known to read any."""
    if call.server_tool in _READS_ALL or _reaches_beyond_the_world(call):
        return "all"
    if call.server_tool in _READS_THE_WORLD:
        # During travel two worlds are registered, and the server could answer from either.
        return [each.destination for each in server.channels.values()] or "all"
    return [] if call.server_tool in _READS_NOTHING else None


def _reaches_beyond_the_world(call: ToolCall) -> bool:
    if call.server_tool == "act":
        # A batch can hold any verb.
        verb = call.arguments.get("verb")
        return not isinstance(verb, str) or verb.strip().lower() in ("look", "batch")
    return call.server_tool == "list_bans" and call.arguments.get("global") not in (None, False)
