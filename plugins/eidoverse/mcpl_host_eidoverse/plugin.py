"""The hooks."""

from urllib.parse import quote

from attrs import evolve

from host_core import (
    Carrier,
    Family,
    Inbound,
    Limits,
    Place,
    PluginContext,
    SendOutcome,
    ServerInfo,
    ToolCall,
    ToolResult,
    hookimpl,
)
from mcpl_host_eidoverse import calls, messages, sightings
from mcpl_host_eidoverse.family import FAMILY, FOLLOW_TRAVEL, refuses_token
from mcpl_host_eidoverse.limits import Settings, limits_for
from mcpl_host_eidoverse.outcomes import outcome
from mcpl_host_eidoverse.whereabouts import Whereabouts, current_world
from send_tool_specs import SendTool


class EidoversePlugin:
    """A class, so that each host remembers its own people."""

    name = "eidoverse"

    def __init__(self) -> None:
        self._by_server: dict[str, Whereabouts] = {}

    @hookimpl
    def mcpl_settings(self) -> type:
        return Settings

    @hookimpl
    def mcpl_families(self) -> list[Family]:
        return [FAMILY]

    @hookimpl
    def mcpl_send_tools(self) -> list[SendTool]:
        return [calls.SAY, calls.WHISPER]

    @hookimpl
    def mcpl_give_up(self, server: ServerInfo, code: int, message: str) -> str | None:
        is_refused = refuses_token(server, code, message)
        return "correct the token in its url, and restart the host" if is_refused else None

    @hookimpl
    def mcpl_read_message(
        self, server: ServerInfo, message: Inbound, context: PluginContext
    ) -> Inbound:
        sightings.learn(message, self._whereabouts(server, context))
        return messages.read(server, message)

    @hookimpl
    def mcpl_limits(self, call: ToolCall | None, context: PluginContext) -> Limits:
        return limits_for(call, context.settings)

    @hookimpl
    def mcpl_follow(self, server: ServerInfo, place: Place, context: PluginContext) -> Place | None:
        if FOLLOW_TRAVEL not in server.quirks or (world := current_world(server)) is None:
            return None
        if place.audience is not None:
            seen = self._whereabouts(server, context).last_seen(place.audience)
            if seen is None or seen.has_left or seen.world != world.channel_id:
                return None
        return evolve(place, destination=world)

    @hookimpl
    def mcpl_carry(
        self, server: ServerInfo, place: Place, text: str, context: PluginContext
    ) -> Carrier | str | None:
        if not (person := place.audience):
            return None
        if self._whereabouts(server, context).is_elsewhere(person, place.destination):
            return f"{person!r} was last seen in another world"
        return Carrier(calls.WHISPER.name, {"to": person, "text": text})

    @hookimpl
    def mcpl_guard(self, server: ServerInfo, call: ToolCall, context: PluginContext) -> str | None:
        return calls.refusal(call, self._whereabouts(server, context))

    @hookimpl
    def mcpl_aim(self, server: ServerInfo, call: ToolCall, context: PluginContext) -> Place | None:
        return calls.aim(server, call, self._whereabouts(server, context))

    @hookimpl
    def mcpl_read_send(
        self, server: ServerInfo, call: ToolCall, result: ToolResult | None, context: PluginContext
    ) -> SendOutcome | None:
        if call.server_tool not in (calls.SAY.name, calls.WHISPER.name):
            return None
        whereabouts = self._whereabouts(server, context)
        return outcome(server, calls.aim(server, call, whereabouts), result, whereabouts)

    def _whereabouts(self, server: ServerInfo, context: PluginContext) -> Whereabouts:
        if server.id not in self._by_server:
            path = context.data_dir / f"people-{quote(server.id, safe='')}.json"
            self._by_server[server.id] = Whereabouts(path)
        return self._by_server[server.id]
