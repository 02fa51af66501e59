"""How much Telegram takes, how often, and how a publish reaches a forum's topic."""

import re

from host_core import Limits, Pace, Place, PublishWith, ServerInfo, ToolCall, hookimpl
from mcpl_host_telegram.chats import chat_of
from mcpl_host_telegram.family import SEND_TOOLS, TOPICS_BY_REPLY

# Telegram asks for about one message a second in a chat, and tolerates bursts.
_PACE = Pace(10, 10, per_channel=True)
_MESSAGE = Limits(length=4096, unit="utf-16", pace=_PACE)


@hookimpl
def mcpl_limits(call: ToolCall | None) -> Limits | None:
    if call is None or _can_be_split(call):
        return _MESSAGE
    is_send = any(tool.name == call.server_tool for tool in SEND_TOOLS)
    return Limits(pace=_PACE) if is_send else None


@hookimpl
def mcpl_carry(server: ServerInfo, place: Place, reply_to: str | None) -> PublishWith | str | None:
    """A reply lands in the topic of the message that it answers, and a topic's id is that of the
    message that opened it.
    """
    chat, channel = chat_of(place.channel_id), server.channels.get(place.channel_id)
    in_a_topic = place.thread_id and chat and chat.may_have_topics
    needs_a_reply = in_a_topic and channel and not channel.targets_threads
    if not (needs_a_reply and TOPICS_BY_REPLY in server.quirks):
        return None
    for message_id in reply_to, place.thread_id:
        # The server ignores anything but a number, and posts in General.
        if message_id and re.fullmatch("[1-9][0-9]*", message_id):
            return PublishWith({"replyToMessageId": message_id})
    return f"{place.thread_id!r} is no topic's id"


def _can_be_split(call: ToolCall) -> bool:
    """A rich message is one document. A date or an emoji to mark must be in every part."""
    arguments = call.arguments
    is_rich = str(arguments.get("parse_mode")).lower().startswith("rich")
    is_marked = arguments.get("format_date") or arguments.get("custom_emojis")
    return call.server_tool in ("send_message", "reply_to_message") and not (is_rich or is_marked)
