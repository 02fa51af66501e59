"""Teaches mcpl-host the Discord server."""

from host_core import (
    Channel,
    Destination,
    Family,
    Inbound,
    Limits,
    Manifest,
    Pace,
    Place,
    PluginContext,
    SendOutcome,
    ServerInfo,
    ToolCall,
    ToolResult,
    WakeAction,
    hookimpl,
)
from mcpl_host_discord import aims, channels, inbound, manifests, outcomes, quirks, uploads
from send_tool_specs import SendTool

FAMILY = "discord"

_STANZA = """\
[servers.discord]
command = ["discord-mcpl", "--stdio"]
env = { DISCORD_TOKEN = "${DISCORD_TOKEN}" }
"""

_SENDS = {"send_message": True, "reply_message": True, "send_dm": True, "edit_message": False}

# The server splits at 1,900, counted after it has turned each @name into a longer <@id>.
_LENGTH = 1800
_PACE = Pace(10, 10, per_channel=True)

# The words were posted all the same, and nobody is waiting for an answer.
_QUIET_VOICE_RECEIPTS = ("voice:truncated", "voice:failed")


@hookimpl
def mcpl_settings() -> type:
    return uploads.Settings


@hookimpl
def mcpl_families() -> list[Family]:
    return [Family(FAMILY, server_names=("discord-mcpl",), quirks=quirks.ALL, stanza=_STANZA)]


@hookimpl
def mcpl_send_tools() -> list[SendTool]:
    return [
        SendTool(name, words=("content",), silences=silences, family=FAMILY)
        for name, silences in _SENDS.items()
    ]


@hookimpl
def mcpl_read_manifest(server: ServerInfo, manifest: Manifest) -> Manifest:
    return manifests.read(server, manifest)


@hookimpl
def mcpl_read_message(server: ServerInfo, message: Inbound) -> Inbound:
    return inbound.read(server, message)


@hookimpl
def mcpl_find_channel(server: ServerInfo, message: Inbound) -> Channel | None:
    wanted = quirks.UNREGISTERED_CHANNELS in server.quirks and not message.is_amendment
    return channels.inferred_from(message) if wanted else None


@hookimpl
def mcpl_wake(message: Inbound) -> WakeAction | None:
    return None if message.tags.isdisjoint(_QUIET_VOICE_RECEIPTS) else "never"


@hookimpl
def mcpl_guard(server: ServerInfo, call: ToolCall, context: PluginContext) -> str | None:
    return uploads.refusal(server, call, context.settings)


@hookimpl
def mcpl_limits(call: ToolCall | None) -> Limits | None:
    if call is None:
        return Limits(length=_LENGTH, unit="utf-16", pace=_PACE)
    # No length: a call for each part would repeat its files, or edit one message many times.
    return Limits(pace=_PACE) if call.server_tool in _SENDS else None


@hookimpl
def mcpl_aim(server: ServerInfo, call: ToolCall) -> Destination | None:
    return aims.of(server, call) if call.server_tool in _SENDS else None


@hookimpl
def mcpl_read_send(
    server: ServerInfo, call: ToolCall, result: ToolResult | None
) -> SendOutcome | None:
    return outcomes.read(server, call, result) if call.server_tool in _SENDS else None


@hookimpl
def mcpl_may_stream(server: ServerInfo, place: Place, started: tuple[Destination, ...]) -> bool:
    """The stream is read aloud in a voice channel, all of an inference as one utterance."""
    return not started and not channels.is_dm(server.channels.get(place.channel_id))
