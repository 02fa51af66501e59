"""The mcpl-host plugin for Eidoverse, a shared 3D world: the family, its send tools and its hooks.

The hooks call `inbound` for what the server sends to the host, and `sending` for what the agent
posts. Both use `people`, which tracks who is in which world so that whispers can reach them.
`privacy` describes the tools for circles, and keeps whispers out of `look`.
"""

from typing import Literal
from urllib.parse import quote

from host_core import (
    Carrier,
    Destination,
    Eraser,
    Erasure,
    Family,
    Inbound,
    Limits,
    Place,
    PluginContext,
    Privacy,
    SendOutcome,
    ServerInfo,
    Text,
    ToolCall,
    ToolResult,
    hookimpl,
)
from mcpl_host_eidoverse import inbound, privacy, sending
from mcpl_host_eidoverse.people import PeopleTracker
from send_tool_specs import SendTool

__all__ = ["EidoversePlugin"]

FAMILY = "eidoverse"

_STANZA = """\
[servers.eidoverse]
url = "wss://${EIDOVERSE_HOST}/mcpl?token=${EIDOVERSE_TOKEN}"
"""

_SEND_TOOLS = (
    SendTool("say", words=("text",), silences=True, family=FAMILY),
    SendTool("whisper", words=("text",), silences=True, family=FAMILY),
)

_DESTRUCTIVE_TOOLS = (
    *("kick", "ban", "unban"),
    # These change the world's things for everyone.
    *("remove", "edit", "place", "light", "spawn", "create", "blueprint_place"),
    # These take any of the world's verbs, including those that grant rights or speak.
    *("world_verb", "act"),
    # After travel, a reply is said in the new world.
    "travel",
    # The server keeps these settings for later connections.
    *("set_avatar", "activity"),
)

# The JSON-RPC error code with which the server rejects a token.
_UNAUTHORIZED = -32001


class EidoversePlugin:
    """The plugin's hooks. They are in a class so that each host tracks its own people."""

    name = "eidoverse"

    def __init__(self) -> None:
        self._people_by_server: dict[str, PeopleTracker] = {}

    @hookimpl
    def mcpl_settings(self) -> type:
        return sending.Settings

    @hookimpl
    def mcpl_families(self) -> list[Family]:
        family = Family(
            FAMILY,
            server_names=("eidoverse-worlds",),
            quirks=(*sending.QUIRKS, *inbound.QUIRKS),
            stanza=_STANZA,
            connection_hazard="any connection marks the mentions that the agent missed as seen, "
            "and disconnects a running host",
            destructive_tools=_DESTRUCTIVE_TOOLS,
        )
        return [family]

    @hookimpl
    def mcpl_send_tools(self) -> list[SendTool]:
        return list(_SEND_TOOLS)

    @hookimpl
    def mcpl_erasers(self, context: PluginContext) -> list[Eraser]:
        async def erase(erasure: Erasure) -> None:
            person, world = erasure.person, erasure.channel
            if named := person or world:
                people = self._people(named.server_id, context)
                people.forget(person.id if person else None, world.channel_id if world else None)

        return [erase]

    @hookimpl
    def mcpl_give_up(self, server: ServerInfo, code: int, message: str) -> str | None:
        """Stops the host from reconnecting after the server has rejected its token.

        The server rejects a token before it gives its name, so its family may be unknown. Other
        servers use the same code for a timeout, so the error must then mention a token.
        """
        is_ours = server.family == FAMILY or "token" in message.lower()
        is_refused = is_ours and code == _UNAUTHORIZED
        return "correct the token in its url, and restart the host" if is_refused else None

    @hookimpl
    def mcpl_read_message(
        self, server: ServerInfo, message: Inbound, context: PluginContext
    ) -> Inbound:
        inbound.track_people(message, self._people(server.id, context))
        return inbound.read_message(server, message)

    @hookimpl
    def mcpl_privacy(self) -> Privacy:
        """A world is public, even after a whisper whose author is unknown."""
        return Privacy(is_private=False)

    @hookimpl
    def mcpl_reads(
        self, server: ServerInfo, call: ToolCall
    ) -> list[Destination] | Literal["all"] | None:
        return privacy.revealed_by(server, call)

    @hookimpl
    def mcpl_rewrite_result(
        self, server: ServerInfo, call: ToolCall, result: ToolResult, context: PluginContext
    ) -> list[Text] | None:
        if call.server_tool != "look":
            return None
        return privacy.without_whispers(server, result, context.history)

    @hookimpl
    def mcpl_guard(self, server: ServerInfo, call: ToolCall, context: PluginContext) -> str | None:
        return sending.guard(call, _send_tool(call), self._people(server.id, context))

    @hookimpl
    def mcpl_limits(self, call: ToolCall | None, context: PluginContext) -> Limits:
        return sending.limits(call, context.settings)

    @hookimpl
    def mcpl_follow(self, server: ServerInfo, place: Place, context: PluginContext) -> Place | None:
        person = place.audience
        seen = None if person is None else self._people(server.id, context).last_seen(person)
        return sending.follow(server, place, seen)

    @hookimpl
    def mcpl_carry(
        self, server: ServerInfo, place: Place, text: str, context: PluginContext
    ) -> Carrier | str | None:
        if not (person := place.audience):
            return None
        return sending.carry(person, place.destination, text, self._people(server.id, context))

    @hookimpl
    def mcpl_aim(self, server: ServerInfo, call: ToolCall, context: PluginContext) -> Place | None:
        return sending.aim(server, call, self._people(server.id, context))

    @hookimpl
    def mcpl_read_send(
        self, server: ServerInfo, call: ToolCall, result: ToolResult | None, context: PluginContext
    ) -> SendOutcome | None:
        if _send_tool(call) is None:
            return None
        return sending.read_send(server, call, result, self._people(server.id, context))

    def _people(self, server_id: str, context: PluginContext) -> PeopleTracker:
        """Returns the server's tracker, and loads it from its file on first use."""
        if server_id not in self._people_by_server:
            path = context.data_dir / f"people-{quote(server_id, safe='')}.json"
            self._people_by_server[server_id] = PeopleTracker(path)
        return self._people_by_server[server_id]


def _send_tool(call: ToolCall) -> SendTool | None:
    """Returns this plugin's send-tool row for the call, or None if it declares none."""
    return next((tool for tool in _SEND_TOOLS if tool.name == call.server_tool), None)
