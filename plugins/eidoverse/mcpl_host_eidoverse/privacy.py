"""Tells the host which places each tool reveals, and takes the whispers out of `look`."""

import re
from typing import Literal

from host_core import Destination, History, Place, ServerInfo, Text, ToolCall, ToolResult
from mcpl_host_eidoverse.people import WORLD

# `pending_pings` repeats anyone's recent whispers. `worlds` says who is in every world.
_READS_ALL = frozenset({"pending_pings", "worlds"})
# These show the world's log, its people or its things. Whispers are never written to the log.
_READS_THE_WORLD = frozenset(
    {
        "look",  # Its whispers are taken out by `without_whispers`.
        *("catch_up", "world_history", "world_debug", "activity", "list_bans", "whois", "act"),
        *("snapshot", "screenshot", "body_state", "hierarchy", "inspect", "measure", "blueprints"),
    }
)
_READS_NOTHING = frozenset({"list_library", "library_sheet", "library_preview"})

# The heading of the last part of `look`, and what follows a whisperer's name in that part.
_RECENT_CHAT = re.compile(r"^Since you last looked:", re.MULTILINE)
_WHISPER_MARK = ": (whisper) "
_WITHHELD = "The result is withheld, because it may repeat a whisper."


def revealed_by(server: ServerInfo, call: ToolCall) -> list[Destination] | Literal["all"] | None:
    """Returns the worlds that a call would reveal, or None for a tool not known to read any."""
    if call.server_tool in _READS_ALL or _lists_every_ban(call):
        return "all"
    if call.server_tool in _READS_THE_WORLD:
        # During travel two worlds are registered, and the server could answer from either.
        return [each.destination for each in server.channels.values()] or "all"
    return [] if call.server_tool in _READS_NOTHING else None


def without_whispers(server: ServerInfo, result: ToolResult, history: History) -> list[Text] | None:
    """Returns what `look` answered without its recent chat, or None if the turn may read it all.

    The server does not escape line breaks, so the rest of a whisper can pass for public lines. The
    chat goes even if it has no whisper, or else its absence would show that someone had whispered.
    """
    if _may_read_every_whisper(server, history):
        return None
    # Anyone can forge the heading, but the first one is never later than the real one.
    scene = _RECENT_CHAT.split(result.text, maxsplit=1)[0].rstrip()
    # A mark that is still there may be from a build that lays the result out in another way.
    return [Text(_WITHHELD if _WHISPER_MARK in scene else scene)]


def _may_read_every_whisper(server: ServerInfo, history: History) -> bool:
    # No turn is in a whisper with the world itself, and no rule names a person. So a turn that may
    # read that place may read everyone's whispers in the same world.
    places = [Place(each.destination, audience=WORLD) for each in server.channels.values()]
    return all(map(history.may_read, places)) if places else history.may_read()


def _lists_every_ban(call: ToolCall) -> bool:
    return call.server_tool == "list_bans" and call.arguments.get("global") not in (None, False)
