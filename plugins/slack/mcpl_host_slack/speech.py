"""How words reach Slack: by which method, how many at once, and how often."""

from host_core import Carrier, Limits, Pace, Place, ServerInfo, ToolCall
from mcpl_host_slack import conversations
from mcpl_host_slack.family import SPEECH_THROUGH_TOOLS

# Slack allows a post a second in each channel, and short bursts.
_PACE = Pace(10, 10, per_channel=True)
# It does not say what a character is, so this takes the stricter reading.
_MESSAGE = Limits(length=4000, unit="utf-16", pace=_PACE)


def limits(call: ToolCall | None) -> Limits | None:
    if call is None or call.server_tool in ("send_message", "reply_message", "send_dm"):
        return _MESSAGE
    # In parts, an upload would repeat its file, and an edit would overwrite itself.
    return Limits(pace=_PACE) if call.server_tool == "upload_file" else None


def carrier(server: ServerInfo, place: Place, text: str) -> Carrier | None:
    """Without RFC-011, a publish lands in whichever thread of its channel spoke last."""
    channel, bare_id = (
        server.channels.get(place.channel_id),
        conversations.bare_id(place.channel_id),
    )
    if SPEECH_THROUGH_TOOLS not in server.quirks or (channel and channel.targets_threads):
        return None
    if bare_id is None or place.audience is not None:  # Both tools post for all to see.
        return None
    arguments = {"channelId": bare_id, "content": text}
    if place.thread_id is None:
        return Carrier("send_message", arguments)
    return Carrier("reply_message", arguments | {"messageId": place.thread_id})
