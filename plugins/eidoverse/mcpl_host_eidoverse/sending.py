"""Describes speaking in Eidoverse: its limits, whispers, travel, and where a send went."""

import re
from typing import Any

from attrs import evolve, field, frozen, validators

from host_core import (
    Carrier,
    Destination,
    Limits,
    Pace,
    Place,
    SendOutcome,
    ServerInfo,
    ToolCall,
    ToolResult,
)
from mcpl_host_eidoverse.people import PeopleTracker, Sighting, current_world, is_person
from send_tool_specs import SendTool

FOLLOW_TRAVEL = "follow_travel"
QUIRKS = (FOLLOW_TRAVEL,)

_LENGTH = 4000

# The tools that do not count towards the world's limit on actions. The list is of exemptions, so
# that any tool added by a later build is paced. `walk_to` and `posture` are left out because they
# make a seated avatar dismount, which is an action. `whisper` is not an action, but is left out
# because the world also drops frames of any kind beyond 60 a second.
_UNPACED_TOOLS = frozenset(
    {
        *("look", "snapshot", "catch_up", "activity", "measure", "list_bans"),
        *("world_history", "world_debug", "list_library", "library_sheet", "library_preview"),
        *("face", "stop", "emote", "pose", "clear_pose", "animate", "ragdoll", "set_avatar"),
    }
)

_SENT = re.compile(r"said\b|whispered to ")
_QUEUED = "they aren't here"
# These refusals are recognised by their wording, because not every build marks them as errors.
_REFUSED = re.compile(
    r"^((spoken-)?say refused|whispers are (disabled|turned off)|whisper needs|Unknown tool)"
    r"|: not joined$"
)

_positive: Any = validators.gt(0)


@frozen(kw_only=True)
class Settings:
    """The settings in `[plugins.eidoverse]`.

    The defaults leave a margin below the world's limit of 12 actions in 4 seconds.
    """

    pace_actions: int = field(default=10, validator=_positive)
    pace_seconds: float = field(default=4.5, validator=_positive)


def guard(call: ToolCall, send_tool: SendTool | None, people: PeopleTracker) -> str | None:
    """Returns the reason to refuse a call that the server would mishandle, or else None.

    `send_tool` is the call's send-tool row, if it is a `say` or a `whisper`.
    """
    if call.server_tool == "world_verb":
        return _guard_verb(call.arguments.get("verb"))
    # The server converts every argument to a string, so a missing text would be sent as
    # "undefined".
    if send_tool is not None and send_tool.words_of(call.arguments) is None:
        return "`text` must be a string that is not blank"
    if call.server_tool != "whisper":
        return None
    if (person := _recipient(call)) is None:
        return "`to` must be exactly a participant's id"
    if meant := people.likely_meant(person):
        return f"ids must match exactly, and the one known here is {meant!r}"
    return None


def _guard_verb(verb: object) -> str | None:
    """Refuses to let the agent speak through `world_verb`.

    That tool's text is in a nested argument, which a send-tool row cannot name. The host could not
    split or index the text, nor silence prose after it.
    """
    if not isinstance(verb, str):
        return "`verb` must be a string"
    return "to speak, use the `say` tool" if verb.strip().lower() == "say" else None


def _recipient(call: ToolCall) -> str | None:
    """Returns a whisper's `to` argument, if it could be a person's id."""
    to = call.arguments.get("to")
    return str(to) if type(to) in (str, int) and is_person(str(to)) else None


def limits(call: ToolCall | None, settings: Settings) -> Limits:
    """Returns the limits for a tool call, or for prose if there is no call.

    The world truncates long text and drops actions that come too fast, yet reports both as sent.
    """
    if call and call.server_tool in _UNPACED_TOOLS:
        return Limits()
    pace = Pace(settings.pace_actions, settings.pace_seconds)
    if call is None or call.server_tool in ("say", "whisper"):
        return Limits(length=_LENGTH, unit="utf-16", pace=pace)
    return Limits(pace=pace)


def follow(server: ServerInfo, place: Place, seen: Sighting | None) -> Place | None:
    """Redirects text for a world that the agent has left to the world that it is in now.

    A whisper is redirected only if `seen`, its recipient's last sighting, is in the new world.
    """
    if FOLLOW_TRAVEL not in server.quirks or (world := current_world(server)) is None:
        return None
    is_present = seen is not None and not seen.has_left and seen.world == world.channel_id
    if place.audience is not None and not is_present:
        return None
    return evolve(place, destination=world)


def carry(person: str, world: Destination, text: str, people: PeopleTracker) -> Carrier | str:
    """Returns the `whisper` call that takes text to one person, or the reason that none can."""
    if people.is_elsewhere(person, world):
        return f"{person!r} was last seen in another world"
    return Carrier("whisper", {"to": person, "text": text})


def aim(server: ServerInfo, call: ToolCall, people: PeopleTracker) -> Place | None:
    """Returns where a `say` or a `whisper` is aimed.

    A whisper is aimed at the world where its recipient was last seen. If the agent has left that
    world, its channel is gone, and so the host holds the text as a draft.
    """
    if (world := current_world(server)) is None:
        return None
    if call.server_tool == "say":
        return Place(world)
    if call.server_tool != "whisper" or (person := _recipient(call)) is None:
        return None
    seen = people.last_seen(person)
    return Place(Destination(server.id, seen.world) if seen else world, audience=person)


def read_send(
    server: ServerInfo, call: ToolCall, result: ToolResult | None, people: PeopleTracker
) -> SendOutcome:
    """Returns whether a `say` or a `whisper` posted, and where."""
    where = aim(server, call, people)
    if result is None:
        return SendOutcome("maybe", where)
    if _SENT.match(result.text) and not result.is_error:
        # The world keeps a whisper to an absent person only in memory, and may never deliver it.
        is_queued = _QUEUED in result.text or _recipient_is_absent(server, where, people)
        return SendOutcome("maybe" if is_queued else "yes", where)
    return SendOutcome("no" if _REFUSED.search(result.text) else "maybe", where)


def _recipient_is_absent(server: ServerInfo, where: Place | None, people: PeopleTracker) -> bool:
    """Returns whether a whisper's recipient has left, or is in a different world from the agent.

    The worlds can differ here because the agent may have travelled while the call was queued at
    the server.
    """
    if where is None or where.audience is None:
        return False
    seen = people.last_seen(where.audience)
    return where.destination != current_world(server) or (seen is not None and seen.has_left)
