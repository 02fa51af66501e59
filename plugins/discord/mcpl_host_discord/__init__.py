"""The mcpl-host plugin for Discord: the family, its send tools and its hooks.

The hooks call `inbound` for what the server sends to the host, and `sending` for what the agent
posts. Both use `channels` to turn Discord's ids and names into channels. `bundles` finds incoming
text that has no verified author. `pings` keeps the agent from pinging a guild or a role, and
`uploads` restricts which files it can send. `privacy` describes channels and tools for circles.
`members` records who has written where, and `export` reads DiscordChatExporter's files.
"""

from functools import partial
from typing import Any

from host_core import (
    Channel,
    Destination,
    Eraser,
    Family,
    ImportFormat,
    Inbound,
    Limits,
    Manifest,
    Place,
    PluginContext,
    Privacy,
    SendOutcome,
    ServerInfo,
    Text,
    ToolCall,
    ToolResult,
    WakeAction,
    hookimpl,
)
from mcpl_host_discord import bundles, export, inbound, members, pings, privacy, sending, uploads
from send_tool_specs import SendTool

FAMILY = "discord"

_STANZA = """\
[servers.discord]
command = ["discord-mcpl", "--stdio"]
env.DISCORD_TOKEN = "${DISCORD_TOKEN}"
env.DISCORD_WATERMARK_FILE = "data/discord/watermarks.json"  # lets it catch up after a restart
env.DISCORD_SUBSCRIPTIONS_FILE = "data/discord/subscriptions.json"  # the channels that it follows
"""

_INSTALL = (
    "Install Node.js 22.12 or later, and run: npm install --global @animalabs/discord-mcpl. "
    "The README of mcpl-host-discord has every step."
)

_SEND_TOOLS = (
    SendTool("send_message", words=("content",), silences=True, family=FAMILY),
    SendTool("reply_message", words=("content",), silences=True, family=FAMILY),
    SendTool("send_dm", words=("content",), silences=True, family=FAMILY),
    SendTool("edit_message", words=("content",), silences=False, family=FAMILY),
)

_DESTRUCTIVE_TOOLS = (
    *("delete_*", "create_*"),
    # These change what the agent hears.
    *("filters_update", "set_*", "mute_channel", "unmute_channel"),
    *("subscribe_channel", "unsubscribe_channel"),
    # These can act in any channel, and the host checks only where a send tool is aimed.
    *("add_reaction", "remove_reaction"),
)


@hookimpl
def mcpl_settings() -> type:
    return uploads.Settings


@hookimpl
def mcpl_families() -> list[Family]:
    family = Family(
        FAMILY,
        server_names=("discord-mcpl",),
        quirks=(*inbound.QUIRKS, *pings.QUIRKS),
        stanza=_STANZA,
        install=_INSTALL,
        destructive_tools=_DESTRUCTIVE_TOOLS,
    )
    return [family]


@hookimpl
def mcpl_send_tools() -> list[SendTool]:
    return list(_SEND_TOOLS)


@hookimpl
def mcpl_import_formats() -> list[ImportFormat]:
    return [
        ImportFormat(name="discord", family=FAMILY, recognises=export.recognises, read=export.read)
    ]


@hookimpl
def mcpl_erasers(context: PluginContext) -> list[Eraser]:
    return [partial(members.erase, context)]


@hookimpl
def mcpl_read_manifest(server: ServerInfo, manifest: Manifest) -> Manifest:
    return inbound.read_manifest(server, manifest)


@hookimpl
def mcpl_read_channel(server: ServerInfo, channel: Channel) -> Channel:
    return inbound.read_channel(server, channel)


@hookimpl
def mcpl_find_channel(server: ServerInfo, message: Inbound) -> Channel | None:
    return inbound.find_channel(server, message)


@hookimpl
def mcpl_read_message(server: ServerInfo, message: Inbound, context: PluginContext) -> Inbound:
    message = inbound.read_message(server, message)
    members.note_author(context, message)
    return bundles.attribute(server, message, context)


@hookimpl
def mcpl_privacy(channel: Channel, message: Inbound | None) -> Privacy:
    return privacy.of_channel(channel, message)


@hookimpl
def mcpl_reads(
    server: ServerInfo, call: ToolCall, context: PluginContext
) -> privacy.Revealed | None:
    return privacy.revealed_by(server, call, context)


@hookimpl
def mcpl_rewrite_result(
    server: ServerInfo, call: ToolCall, result: ToolResult, context: PluginContext
) -> list[Text] | None:
    return privacy.with_readable_channels(server, call, result, context)


@hookimpl
def mcpl_rewrite_call(
    server: ServerInfo, call: ToolCall, context: PluginContext
) -> dict[str, Any] | None:
    if _is_send(call):
        return sending.with_id_of_own_room(server, call, context.turn)
    return privacy.with_name_resolved(server, call)


@hookimpl
def mcpl_wake(message: Inbound) -> WakeAction | None:
    return inbound.wake(message)


@hookimpl
def mcpl_guard(server: ServerInfo, call: ToolCall, context: PluginContext) -> str | None:
    return uploads.guard(server, call, context.settings)


@hookimpl
def mcpl_rewrite(
    text: str,
    server: ServerInfo,
    where: Place | Destination | None,
    call: ToolCall | None,
    context: PluginContext,
) -> str:
    return pings.rewrite(text, server, where, call, context)


@hookimpl
def mcpl_limits(call: ToolCall | None) -> Limits | None:
    return sending.limits(call) if call is None or _is_send(call) else None


@hookimpl
def mcpl_may_stream(server: ServerInfo, place: Place, started: tuple[Destination, ...]) -> bool:
    return sending.may_stream(server, place, started)


@hookimpl
def mcpl_aim(server: ServerInfo, call: ToolCall) -> Destination | None:
    return sending.aim(server, call) if _is_send(call) else None


@hookimpl
def mcpl_read_send(
    server: ServerInfo, call: ToolCall, result: ToolResult | None
) -> SendOutcome | None:
    return sending.read_send(server, call, result) if _is_send(call) else None


@hookimpl
def mcpl_is_refusal(error: str) -> bool:
    return sending.is_refusal(error)


def _is_send(call: ToolCall) -> bool:
    """Returns whether the call is to one of the send tools that this plugin declares."""
    return any(tool.name == call.server_tool for tool in _SEND_TOOLS)
