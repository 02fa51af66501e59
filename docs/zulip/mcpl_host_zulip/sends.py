"""Delivers prose to a topic, and works out where the agent's own sends went."""

import re
from collections.abc import Mapping
from typing import Any

from host_core import (
    Carrier,
    Destination,
    Place,
    SendOutcome,
    ServerInfo,
    ToolCall,
    ToolResult,
    hookimpl,
)
from mcpl_host_zulip.channels import dm_with, find_dm, find_stream, stream_name
from mcpl_host_zulip.family import SENDS

# The server returns these errors before it posts anything. Any other error may come after it has
# posted the first parts of a long message.
REFUSED = re.compile(
    r"Feature set '.*' is not enabled"
    r"|Error: (content is required|type and to are required|to must name|reply_to (must|sets) )"
    r"|Error: ((Channel|Stream) '.*' does not exist|Missing topic)"
)


@hookimpl
def mcpl_carry(place: Place, text: str) -> Carrier | None:
    stream, topic = stream_name(place.channel_id), place.thread_id
    if stream is None or topic is None:
        return None
    arguments = {"type": "stream", "to": stream, "topic": topic, "content": text}
    return Carrier("send_message", arguments)


@hookimpl
def mcpl_aim(server: ServerInfo, call: ToolCall) -> Place | Destination | None:
    kind, to = call.arguments.get("type"), call.arguments.get("to")
    if call.server_tool not in SENDS or not to:
        return None
    if call.server_tool == "send_dm" or kind in ("private", "direct"):
        dm = find_dm(server, to if isinstance(to, list) else str(to).split(","))
        return Place(dm) if dm else None
    if not isinstance(to, str | int):
        return None
    return _in_topic(find_stream(server, str(to).strip()), call.arguments.get("topic"))


@hookimpl
def mcpl_read_send(
    server: ServerInfo, call: ToolCall, result: ToolResult | None
) -> SendOutcome | None:
    if call.server_tool not in SENDS:
        return None
    if result and result.is_error and REFUSED.match(result.text):
        return SendOutcome("no")
    answer, aim = result.fields if result else {}, mcpl_aim(server, call)
    if answer.get("result") != "success":
        return SendOutcome("maybe", aim)
    return SendOutcome("yes", _landing(server, call, answer) or aim)


def _landing(
    server: ServerInfo, call: ToolCall, answer: Mapping[str, Any]
) -> Place | Destination | None:
    """Returns where the server's answer says that a send landed, or None if it does not say.

    Newer servers name the channel of every send. Older ones only list whom a `send_dm` reached.
    """
    # `channelId` may merely echo the arguments, so it is trusted only for a registered channel.
    if channel := server.channels.get(str(answer.get("channelId"))):
        if stream_name(channel.id) is None:
            return Place(channel.destination)
        return _in_topic(channel.destination, answer.get("topic") or call.arguments.get("topic"))
    users = answer.get("to_user_ids")
    if users and isinstance(users, list) and all(isinstance(user, int) for user in users):
        return Place(dm_with(server, users))
    return None


def _in_topic(stream: Destination, topic: object) -> Place | Destination:
    """Returns that topic of the stream, or the whole stream if `topic` is missing or blank."""
    return Place(stream, topic.strip()) if isinstance(topic, str) and topic.strip() else stream
