"""The hooks."""

from collections.abc import Iterable

from host_core import (
    Carrier,
    Channel,
    Destination,
    Family,
    Inbound,
    Limits,
    Place,
    SendOutcome,
    ServerInfo,
    ToolCall,
    ToolResult,
    hookimpl,
)
from mcpl_host_slack import aiming, channels, conversations, inbound, outcomes, speech
from mcpl_host_slack.family import FAMILY, SEND_TOOLS
from mcpl_host_slack.replies import Replies
from send_tool_specs import SendTool


class SlackPlugin:
    name = "slack"

    def __init__(self) -> None:
        self._replies = Replies()

    @hookimpl
    def mcpl_families(self) -> Iterable[Family]:
        return [FAMILY]

    @hookimpl
    def mcpl_send_tools(self) -> Iterable[SendTool]:
        return SEND_TOOLS

    @hookimpl
    def mcpl_read_channel(self, channel: Channel) -> Channel:
        return channels.read(channel)

    @hookimpl
    def mcpl_find_channel(self, server: ServerInfo, message: Inbound) -> Channel | None:
        return channels.infer(server, message)

    @hookimpl
    def mcpl_read_message(self, server: ServerInfo, message: Inbound) -> Inbound:
        message = inbound.read(server, message)
        place, ts = message.place, message.message_id
        if place and ts and place.thread_id not in (None, ts):
            self._replies.add(place.destination, ts)
        return message

    @hookimpl
    def mcpl_guard(self, call: ToolCall) -> str | None:
        # The model is shown MCPL ids. With one a subscription only seems to work; a send fails.
        if _is_known(call):
            return None
        bare_id = conversations.bare_id(call.arguments.get("channelId"))
        return (
            f"channelId takes Slack's own id, so call again with {bare_id!r}" if bare_id else None
        )

    @hookimpl
    def mcpl_limits(self, call: ToolCall | None) -> Limits | None:
        return speech.limits(call)

    @hookimpl
    def mcpl_carry(self, server: ServerInfo, place: Place, text: str) -> Carrier | None:
        return speech.carrier(server, place, text)

    @hookimpl
    def mcpl_aim(self, server: ServerInfo, call: ToolCall) -> Place | Destination | None:
        return aiming.aim(server, call, self._replies) if _is_known(call) else None

    @hookimpl
    def mcpl_read_send(
        self, server: ServerInfo, call: ToolCall, result: ToolResult | None
    ) -> SendOutcome | None:
        return outcomes.read(server, call, result, self._replies) if _is_known(call) else None


def _is_known(call: ToolCall) -> bool:
    """The operator, or the server, may have given rows for other tools."""
    return any(row.name == call.server_tool for row in SEND_TOOLS)
