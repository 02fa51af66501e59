"""The mcpl-host plugin for Slack: the family, its send tools and its hooks.

The hooks call `inbound` for what the server sends to the host, and `sending` for what the agent
posts. Both use `channels` to turn Slack's ids and names into channels. Outgoing words go through
`markup` and then `pings`. `privacy` answers the questions that circles ask, and `export` reads
Slack's workspace export.
"""

from collections.abc import Iterable, Mapping
from typing import Any, Literal

from host_core import (
    Carrier,
    Channel,
    Destination,
    Family,
    ImportFormat,
    Inbound,
    Limits,
    Place,
    PluginContext,
    Privacy,
    SendOutcome,
    ServerInfo,
    ToolCall,
    ToolResult,
    hookimpl,
)
from mcpl_host_slack import export, inbound, pings, privacy, sending
from send_tool_specs import SendTool

__all__ = ["SlackPlugin"]

FAMILY = "slack"

_STANZA = """\
[servers.slack]
command = ["slack-mcpl", "--stdio"]
env.SLACK_BOT_TOKEN = "${SLACK_BOT_TOKEN}"
env.SLACK_APP_TOKEN = "${SLACK_APP_TOKEN}"
env.SLACK_SUBSCRIPTIONS_FILE = "slack-subscriptions.json"  # or a restart forgets what it follows
"""
_INSTALL = (
    "To install slack-mcpl, clone https://github.com/anima-research/slack-mcpl and run "
    "`npm install && npm run build && npm link` in it, with Node.js 22.12 or later."
)

_SEND_TOOLS = (
    SendTool("send_message", words=("content",), silences=True, family=FAMILY),
    SendTool("reply_message", words=("content",), silences=True, family=FAMILY),
    SendTool("send_dm", words=("content",), silences=True, family=FAMILY),
    SendTool("edit_message", words=("content",), silences=False, family=FAMILY),
    # This tool's `content` argument is the file, not the agent's text.
    SendTool("upload_file", words=("comment",), silences=False, family=FAMILY),
)

_DESTRUCTIVE_TOOLS = (
    "delete_*",
    # These change what the agent hears.
    *("subscribe_channel", "unsubscribe_channel"),
    # This can act in any conversation, and the host checks only where a send tool is aimed.
    "*_reaction",
)


class SlackPlugin:
    """The plugin's hooks. They are in a class so that each host has its own replies and files."""

    name = "slack"

    def __init__(self) -> None:
        self._replies = sending.ThreadReplies()
        self._files = privacy.SharedFiles()

    @hookimpl
    def mcpl_families(self) -> Iterable[Family]:
        family = Family(
            FAMILY,
            server_names=("slack-mcpl",),
            quirks=(*inbound.QUIRKS, *sending.QUIRKS),
            stanza=_STANZA,
            install=_INSTALL,
            destructive_tools=_DESTRUCTIVE_TOOLS,
        )
        return [family]

    @hookimpl
    def mcpl_send_tools(self) -> Iterable[SendTool]:
        return _SEND_TOOLS

    @hookimpl
    def mcpl_import_formats(self) -> Iterable[ImportFormat]:
        return [
            ImportFormat(
                name="slack", family=FAMILY, recognises=export.recognises, read=export.read
            )
        ]

    @hookimpl
    def mcpl_read_channel(self, channel: Channel) -> Channel:
        return privacy.with_kind(inbound.read_channel(channel))

    @hookimpl
    def mcpl_find_channel(self, server: ServerInfo, message: Inbound) -> Channel | None:
        return inbound.find_channel(server, message)

    @hookimpl
    def mcpl_read_message(self, server: ServerInfo, message: Inbound) -> Inbound:
        """Normalises a message, and remembers its files and whether it is a reply in a thread."""
        sent, message = message, inbound.read_message(server, message)
        # Only in the content as it was sent are the author's words sure to be the first block.
        self._files.add(message.place, sent.content[1:])
        place, ts = message.place, message.message_id
        if place and ts and place.thread_id not in (None, ts):
            self._replies.add(place.destination, ts)
        return message

    @hookimpl
    def mcpl_privacy(self, channel: Channel, message: Inbound | None) -> Privacy:
        return privacy.of_channel(channel, message)

    @hookimpl
    def mcpl_reads(self, server: ServerInfo, call: ToolCall) -> list[Destination] | Literal["all"]:
        return privacy.reads(server, call, self._files)

    @hookimpl
    def mcpl_rewrite_call(
        self, server: ServerInfo, call: ToolCall, context: PluginContext
    ) -> Mapping[str, Any] | None:
        if arguments := sending.with_bare_id(server, call):
            return arguments
        return sending.with_id_of_own_room(server, call, context.turn) if _is_send(call) else None

    @hookimpl
    def mcpl_rewrite(self, text: str, server: ServerInfo, call: ToolCall | None) -> str:
        """The server passes text to Slack unchanged, so it is converted and escaped here."""
        if sending.SLACK_MARKUP in server.quirks:
            from mcpl_host_slack import markup  # Its parser is slow to import.

            # The descriptions of the server's tools ask the model for Slack's markup.
            text = markup.to_slack(text, expects_mrkdwn=call is not None)
        return pings.without_pings(text) if sending.NO_MASS_PINGS in server.quirks else text

    @hookimpl
    def mcpl_may_stream(self) -> bool:
        """Never streams: the first build would post the text twice, and later ones ignore it."""
        return False

    @hookimpl
    def mcpl_limits(self, call: ToolCall | None) -> Limits | None:
        return sending.limits(call)

    @hookimpl
    def mcpl_carry(self, server: ServerInfo, place: Place, text: str) -> Carrier | None:
        return sending.carry(server, place, text)

    @hookimpl
    def mcpl_aim(self, server: ServerInfo, call: ToolCall) -> Place | Destination | None:
        return sending.aim(server, call, self._replies) if _is_send(call) else None

    @hookimpl
    def mcpl_read_send(
        self, server: ServerInfo, call: ToolCall, result: ToolResult | None
    ) -> SendOutcome | None:
        return sending.read_send(server, call, result, self._replies) if _is_send(call) else None

    @hookimpl
    def mcpl_retry_after(self, error: str) -> float | None:
        return sending.retry_after(error)

    @hookimpl
    def mcpl_is_refusal(self, error: str) -> bool:
        return sending.is_refusal(error)


def _is_send(call: ToolCall) -> bool:
    """Returns whether the call is to one of the send tools that this plugin declares.

    The operator or the server can declare others, whose arguments the plugin does not know.
    """
    return any(tool.name == call.server_tool for tool in _SEND_TOOLS)
