"""Describes posting to Discord: its limits, what is read aloud, and where a send went."""

import re
from typing import Any

from host_core import (
    Destination,
    Limits,
    Pace,
    Place,
    SendOutcome,
    ServerInfo,
    ToolCall,
    ToolResult,
    TurnInfo,
)
from mcpl_host_discord import channels, lengths
from mcpl_host_discord.channels import text_at

_PACE = Pace(10, 10, per_channel=True)

# How the errors begin that the server raises before it posts anything. Any other error may have
# come after the first parts of a long message were posted. It may also quote any text, so these
# patterns are matched only at the start.
_REFUSED_BEFORE_POSTING = re.compile(
    "|".join(
        (
            r"No visible channel named ",
            r"No channel #.* in a guild named ",
            r"No [a-z, ]+ channel that the configured channel filters allow is named ",
            r"Unusable channel reference",
            r"Cannot address a channel by name ",
            r"Channel \S+ not found",
            r"No Discord member matches ",
            r"[#\"].* is ambiguous \W+\d+ (channels|members) match",
            r"Provide \"content\", \"files\", or both",
            r"Too many files",
            r"File not found ",
            r"Feature set '\S+' is not enabled",
            r"\w+ is turned off here",
            r"Nothing was (done|sent)\b",
        )
    )
)
_NO_DM_CHANNEL = "no DM channel was resolved, so no message was sent."

# Discord's own errors, which the server passes on without saying which part of a long text failed.
# These say that the bot cannot post in the channel at all.
_CHANNEL_IS_CLOSED = (
    "Missing Permissions",
    "Missing Access",
    "Unknown Channel",
    "Unknown User",
    "Cannot send messages to this user",
    "Cannot send messages in a non-text channel",
    "Thread is archived",
    "Thread is locked",
)
# These depend on what one message holds, or on which message it replies to or edits.
_MESSAGE_IS_REJECTED = (
    "Unknown Message",
    "Invalid Form Body",
    "Request entity too large",
    "Cannot send an empty message",
    "Cannot reply without permission to read message history",
    "Cannot edit a message authored by another user",
    "Message was blocked by automatic moderation",
)


def limits(call: ToolCall | None) -> Limits:
    """Returns the limits for a send tool's call, or for prose if there is no call.

    A call has no length limit. Repeating it for each part of its text would upload its files
    again, or edit one message several times.
    """
    return (
        Limits(pace=_PACE) if call else Limits(length=lengths.HOST_LIMIT, unit="utf-16", pace=_PACE)
    )


def may_stream(server: ServerInfo, place: Place, started: tuple[Destination, ...]) -> bool:
    """Allows a stream only in the first channel that an inference streams to, and never in a DM.

    The server reads the stream aloud in a voice channel, with all of an inference's chunks joined
    into one utterance.
    """
    return not started and not channels.is_dm(server.channels.get(place.channel_id))


def aim(server: ServerInfo, call: ToolCall) -> Destination | None:
    """Returns where a send's arguments point, or None if that is unknown or ambiguous."""
    is_direct = call.server_tool == "send_dm"
    given = call.arguments.get("userId" if is_direct else "channelId")
    if type(given) not in (str, int) or not (target := str(given).strip()):
        return None
    if is_direct:
        return channels.by_user(server, target.removeprefix("@").lower())
    return channels.by_id(server, target) or channels.by_name(server, target)


def with_id_of_own_room(
    server: ServerInfo, call: ToolCall, turn: TurnInfo | None
) -> dict[str, Any] | None:
    """Returns a send's arguments with an id, if they name the turn's own room in another way.

    Permissions never stop such a send, so it must not land anywhere else. A name could, because its
    channel or its person may have been renamed since the server last said so.
    """
    where = aim(server, call)
    if not (where and turn and turn.place and turn.place.destination == where):
        return None
    key, exact = "channelId", channels.raw_id(where.channel_id)
    if call.server_tool == "send_dm":
        dm = server.channels.get(where.channel_id)
        key, exact = "userId", text_at(dm.metadata, "recipientId") if dm else ""
    # The server rounds an id that is given as a JSON number.
    is_exact = channels.is_id(text_at(call.arguments, key))
    return {**call.arguments, key: exact} if channels.is_id(exact) and not is_exact else None


def read_send(server: ServerInfo, call: ToolCall, result: ToolResult | None) -> SendOutcome:
    """Returns whether a send posted, and where. A channel named in the result overrides the aim."""
    where = aim(server, call)
    if result is None:
        return SendOutcome("maybe", where)
    text = result.text.strip()
    if result.is_error:
        return SendOutcome("no" if _posted_nothing(call, text) else "maybe", where)
    receipt = result.fields
    named = text_at(receipt, "channelId") or text_at(receipt, "discordChannelId")
    posted = receipt.get("messageId") or text.startswith("Message edited")
    return SendOutcome("yes" if posted else "maybe", channels.by_id(server, named) or where)


def _posted_nothing(call: ToolCall, error: str) -> bool:
    """Returns whether a send tool's error proves that no part of its text was posted."""
    if _REFUSED_BEFORE_POSTING.match(error) or error.endswith(_NO_DM_CHANNEL):
        return True
    content = text_at(call.arguments, "content")
    if call.server_tool == "edit_message" or lengths.is_one_message(content):
        return error.startswith(_CHANNEL_IS_CLOSED + _MESSAGE_IS_REJECTED)
    # Files go with the last part of a long text, and need a permission of their own.
    return is_refusal(error) and not call.arguments.get("files")


def is_refusal(error: str) -> bool:
    """Returns whether an error proves that no part of a text without files was posted.

    The server may have split the text, but a channel that is closed to the bot refuses the first
    part.
    """
    return error.startswith(_CHANNEL_IS_CLOSED) or bool(_REFUSED_BEFORE_POSTING.match(error))
