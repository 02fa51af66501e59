"""Describes posting to Discord: its limits, what is read aloud, and where a send went."""

import re

from host_core import (
    Destination,
    Limits,
    Pace,
    Place,
    SendOutcome,
    ServerInfo,
    ToolCall,
    ToolResult,
)
from mcpl_host_discord import channels
from mcpl_host_discord.channels import text_at

# The server splits text at 1,900 units, counted after it has expanded each @name into a longer
# <@id>. The lower limit here leaves space for that.
_LENGTH = 1800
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


def limits(call: ToolCall | None) -> Limits:
    """Returns the limits for a send tool's call, or for prose if there is no call.

    A call has no length limit. Repeating it for each part of its text would upload its files
    again, or edit one message several times.
    """
    return Limits(length=_LENGTH, unit="utf-16", pace=_PACE) if call is None else Limits(pace=_PACE)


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


def read_send(server: ServerInfo, call: ToolCall, result: ToolResult | None) -> SendOutcome:
    """Returns whether a send posted, and where. A channel named in the result overrides the aim."""
    where = aim(server, call)
    if result is None:
        return SendOutcome("maybe", where)
    text = result.text.strip()
    if result.is_error:
        refused = _REFUSED_BEFORE_POSTING.match(text) or text.endswith(_NO_DM_CHANNEL)
        return SendOutcome("no" if refused else "maybe", where)
    receipt = result.fields
    named = text_at(receipt, "channelId") or text_at(receipt, "discordChannelId")
    posted = receipt.get("messageId") or text.startswith("Message edited")
    return SendOutcome("yes" if posted else "maybe", channels.by_id(server, named) or where)
