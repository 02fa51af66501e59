"""The mcpl-host plugin for Discord: the family, its send tools and its hooks.

The hooks call `inbound` for what the server sends to the host, and `sending` for what the agent
posts. Both use `channels` to turn Discord's ids and names into channels. `uploads` restricts which
files the agent can send.
"""

from host_core import (
    Channel,
    Destination,
    Family,
    Inbound,
    Limits,
    Manifest,
    Place,
    PluginContext,
    SendOutcome,
    ServerInfo,
    ToolCall,
    ToolResult,
    WakeAction,
    hookimpl,
)
from mcpl_host_discord import inbound, sending, uploads
from send_tool_specs import SendTool

FAMILY = "discord"

_STANZA = """\
[servers.discord]
command = ["discord-mcpl", "--stdio"]
env = { DISCORD_TOKEN = "${DISCORD_TOKEN}" }
"""

_SEND_TOOLS = (
    SendTool("send_message", words=("content",), silences=True, family=FAMILY),
    SendTool("reply_message", words=("content",), silences=True, family=FAMILY),
    SendTool("send_dm", words=("content",), silences=True, family=FAMILY),
    SendTool("edit_message", words=("content",), silences=False, family=FAMILY),
)


@hookimpl
def mcpl_settings() -> type:
    return uploads.Settings


@hookimpl
def mcpl_families() -> list[Family]:
    return [Family(FAMILY, server_names=("discord-mcpl",), quirks=inbound.QUIRKS, stanza=_STANZA)]


@hookimpl
def mcpl_send_tools() -> list[SendTool]:
    return list(_SEND_TOOLS)


@hookimpl
def mcpl_read_manifest(server: ServerInfo, manifest: Manifest) -> Manifest:
    return inbound.read_manifest(server, manifest)


@hookimpl
def mcpl_find_channel(server: ServerInfo, message: Inbound) -> Channel | None:
    return inbound.find_channel(server, message)


@hookimpl
def mcpl_read_message(server: ServerInfo, message: Inbound) -> Inbound:
    return inbound.read_message(server, message)


@hookimpl
def mcpl_wake(message: Inbound) -> WakeAction | None:
    return inbound.wake(message)


@hookimpl
def mcpl_guard(server: ServerInfo, call: ToolCall, context: PluginContext) -> str | None:
    return uploads.guard(server, call, context.settings)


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


def _is_send(call: ToolCall) -> bool:
    """Returns whether the call is to one of the send tools that this plugin declares."""
    return any(tool.name == call.server_tool for tool in _SEND_TOOLS)
