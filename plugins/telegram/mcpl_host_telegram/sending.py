"""Describes posting to Telegram: its limits, forum topics, and where a send went."""

import re
from collections.abc import Mapping
from typing import Any, Literal

from attrs import frozen

from host_core import (
    Destination,
    Limits,
    Pace,
    Place,
    PublishWith,
    SendOutcome,
    ServerInfo,
    ToolCall,
    ToolResult,
)
from mcpl_host_telegram.channels import Chat, chat_of, find_account, find_chat

TOPICS_BY_REPLY = "topics_by_reply"
QUIRKS = (TOPICS_BY_REPLY,)

# Telegram asks for about one message a second in each chat, and tolerates bursts.
_PACE = Pace(10, 10, per_channel=True)


def limits(call: ToolCall | None) -> Limits:
    """Returns the limits for a send tool's call, or for prose if there is no call."""
    if call is None or _can_be_split(call):
        return Limits(length=4096, unit="utf-16", pace=_PACE)
    return Limits(pace=_PACE)


def _can_be_split(call: ToolCall) -> bool:
    """Returns whether the call still works if it is repeated for each part of its text.

    A rich message is a single document. `format_date` and `custom_emojis` refer to pieces of the
    text, which every part would have to contain.
    """
    arguments = call.arguments
    is_rich = str(arguments.get("parse_mode")).lower().startswith("rich")
    is_marked = arguments.get("format_date") or arguments.get("custom_emojis")
    return call.server_tool in ("send_message", "reply_to_message") and not (is_rich or is_marked)


def carry(server: ServerInfo, place: Place, reply_to: str | None) -> PublishWith | str | None:
    """Makes a publish reach a forum topic on a build that cannot target threads.

    A reply lands in the topic of the message that it answers. So the publish replies to the message
    being answered, or else to the message that opened the topic, whose id is the topic's id.
    """
    chat, channel = chat_of(place.channel_id), server.channels.get(place.channel_id)
    in_a_topic = place.thread_id and chat and chat.may_have_topics
    needs_a_reply = in_a_topic and channel and not channel.targets_threads
    if not (needs_a_reply and TOPICS_BY_REPLY in server.quirks):
        return None
    for message_id in reply_to, place.thread_id:
        # The server ignores an id that is not a number, and would post in the General topic.
        if message_id and re.fullmatch("[1-9][0-9]*", message_id):
            return PublishWith({"replyToMessageId": message_id})
    return f"{place.thread_id!r} is not the id of a topic"


def aim(server: ServerInfo, call: ToolCall) -> Place | Destination | None:
    """Returns where a send's arguments point, or None if the chat is unknown."""
    chat = find_chat(server, call.arguments.get("account"), call.arguments.get("chat_id"))
    return _where_in_chat(server, chat, call) if chat else None


def _where_in_chat(server: ServerInfo, chat: Chat, call: ToolCall) -> Place | Destination:
    """Returns the chat's root, or the whole chat if the send could be in any of its topics."""
    destination = Destination(server.id, chat.channel_id)
    return destination if chat.may_have_topics and not _goes_to_root(call) else Place(destination)


def _goes_to_root(call: ToolCall) -> bool:
    """Returns whether the call is sure to post outside any topic.

    A reply or an edit lands in the topic of its message, and neither the call nor its result says
    which topic that is.
    """
    if call.server_tool in ("send_file", "send_album"):
        # `topic_id` can be the id of any message, so it does not identify the topic.
        return call.arguments.get("topic_id") is None
    return call.server_tool in ("send_message", "send_scheduled_message", "create_poll")


def read_send(server: ServerInfo, call: ToolCall, result: ToolResult | None) -> SendOutcome:
    """Returns whether a send posted, and where. A chat named in the result overrides the aim."""
    receipt = _parse_result(result)
    account = find_account(server, call.arguments.get("account"))
    if account and receipt.chat_id is not None:
        chat = account.by_signed_id(receipt.chat_id)
        return SendOutcome(receipt.posted, _where_in_chat(server, chat, call))
    return SendOutcome(receipt.posted, aim(server, call))


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.DOTALL)


# How newer builds end the report of a successful send. The group is the chat's signed id.
_SENT_WITH_IDS = re.compile(
    r"\((?:scheduled )?message_ids? [^()]*?(?:, chat_id (?:(-?[0-9]{1,19})|[^()]*))?\)\.\Z"
)
# How older builds begin that report.
_SENT = _any_of(
    r"Message sent successfully\.",
    r"Replied to message \d+ in chat ",
    r"Message \d+ edited\.",
    r"Scheduled message \w+ for ",
    r"Poll created successfully in chat ",
    r"(?:File|Album) sent to chat ",
)
# How the server begins a refusal that it makes before it contacts Telegram.
_REFUSED = _any_of(
    # The tool's name or arguments are invalid.
    r"Unknown tool: ",
    r"Input validation error: ",
    r"Error executing tool \w+: \d+ validation errors? for \w+Arguments\b",
    # The chat cannot be identified, or is not allowed.
    r"Invalid chat_id: ",
    r"Error: 'account' is required\.",
    r"Access to chat .* is restricted by privacy policy",
    # The formatting, the poll or the schedule is invalid.
    r"(?:format_date|custom_emojis|Each custom_emojis|custom emoji) ",
    r"parse_mode=\S+ is not supported ",
    r"Error: Poll ",
    r"Invalid close_date ",
    r"schedule_date must be ",
    # A file cannot be sent.
    r"\w+ is disabled (?:because|until) ",
    r"File (?:not found:|is not readable:|is too large for) ",
    r"Path (?:is|must|contains|traversal) ",
    r"Albums must contain ",
    r"file_paths must be ",
)

# How a refusal for slow mode or a flood wait begins. These are matched only at the start of a text,
# because the rest may quote anything. The one group that matches, if any, is the seconds to wait.
_RATE_LIMITED = re.compile(
    # What the server, its MCP library or the host puts before an exception's own text.
    r"(?:The server answered with an error: )?"
    r"(?:Internal error: |Error executing tool \w+: |could not confirm topic \d+ in this forum \()?"
    r"(?:"
    # Telethon's wording, and Telegram's own name for the error.
    r"A wait of ([0-9]{1,9}) seconds is required\b"
    r"|(?:RPCError 420: )?(?:SLOWMODE|FLOOD|FLOOD_PREMIUM)_WAIT_([0-9]{1,9})\b"
    # How the tools of newer builds report a flood wait.
    r"|Rate limit exceeded \(FloodWait\): Telegram requires waiting "
    r"(?:([0-9]{1,9}) seconds|an unknown duration)"
    r")"
)


def retry_after(error: str) -> float | None:
    """Returns a rate-limit error's seconds to wait, or 0 if it gives none. Other errors give None.

    The server posts each text with a single request to Telegram, so a refusal covers all of it.
    """
    if (found := _RATE_LIMITED.match(error)) is None:
        return None
    return int(found[found.lastindex]) if found.lastindex else 0


@frozen
class _Receipt:
    """What a send tool's result says. `chat_id` is a signed id, which only newer builds give."""

    posted: Literal["yes", "no", "maybe"]
    chat_id: int | None = None


def _parse_result(result: ToolResult | None) -> _Receipt:
    """Classifies a send tool's result by its wording.

    The server reports most failures as ordinary text without `isError`. So only a known success
    counts as posted, and only a known refusal counts as not posted. `An error occurred` is
    neither, because the server also reports a timeout that way.
    """
    text = result.text.strip() if result else ""
    if _REFUSED.match(text) or _RATE_LIMITED.match(text):
        return _Receipt("no")
    if result is None or result.is_error:
        return _Receipt("maybe")
    if text.startswith("{"):
        return _parse_json_result(result.fields)
    if found := _SENT_WITH_IDS.search(text):
        return _Receipt("yes", int(found[1]) if found[1] else None)
    return _Receipt("yes" if _SENT.match(text) else "maybe")


def _parse_json_result(fields: Mapping[str, Any]) -> _Receipt:
    """Reads the JSON that the server returns for a rich message or an unknown nickname."""
    if fields.get("sent") is True:
        chat_id = fields.get("chat_id")
        return _Receipt("yes", chat_id if type(chat_id) is int else None)
    refused = fields.get("sent") is False or fields.get("nothing_sent") is True
    return _Receipt("no" if refused else "maybe")
