"""The send tools: which calls may be made, and where each is aimed."""

from host_core import Destination, Place, ServerInfo, ToolCall
from mcpl_host_eidoverse.family import FAMILY
from mcpl_host_eidoverse.people import is_person
from mcpl_host_eidoverse.whereabouts import Whereabouts, current_world
from send_tool_specs import SendTool

SAY = SendTool("say", words=("text",), silences=True, family=FAMILY.name)
WHISPER = SendTool("whisper", words=("text",), silences=True, family=FAMILY.name)


def refusal(call: ToolCall, whereabouts: Whereabouts) -> str | None:
    """The server turns any argument into a string, so a missing one becomes "undefined"."""
    if call.server_tool == "world_verb":
        return _refusal_of_verb(call.arguments.get("verb"))
    if call.server_tool in (SAY.name, WHISPER.name) and SAY.words_of(call.arguments) is None:
        return "`text` must be a string that is not blank"
    if call.server_tool != WHISPER.name:
        return None
    if (person := _recipient(call)) is None:
        return "`to` must be exactly a participant's id"
    if meant := whereabouts.likely_meant(person):
        return f"ids must match exactly, and the one known here is {meant!r}"
    return None


def aim(server: ServerInfo, call: ToolCall, whereabouts: Whereabouts) -> Place | None:
    """A whisper is aimed where its recipient was last seen. If that world is gone, it is held."""
    if (world := current_world(server)) is None:
        return None
    if call.server_tool == SAY.name:
        return Place(world)
    if call.server_tool != WHISPER.name or (person := _recipient(call)) is None:
        return None
    seen = whereabouts.last_seen(person)
    return Place(Destination(server.id, seen.world) if seen else world, audience=person)


def _refusal_of_verb(verb: object) -> str | None:
    if not isinstance(verb, str):
        return "`verb` must be a string"
    # Its words are nested where no row can find them, to hold prose, split them or index them.
    return "to speak, use the `say` tool" if verb.strip().lower() == "say" else None


def _recipient(call: ToolCall) -> str | None:
    to = call.arguments.get("to")
    return str(to) if type(to) in (str, int) and is_person(str(to)) else None
