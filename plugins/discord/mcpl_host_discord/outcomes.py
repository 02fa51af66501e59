"""What a send's answer proves."""

import re

from host_core import SendOutcome, ServerInfo, ToolCall, ToolResult
from mcpl_host_discord import aims
from mcpl_host_discord.channels import text_at

# How the errors start that the server raises before it posts anything. Any other error can follow
# the first parts of a long message, and can quote anything.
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


def read(server: ServerInfo, call: ToolCall, result: ToolResult | None) -> SendOutcome:
    aim = aims.of(server, call)
    if result is None:
        return SendOutcome("maybe", aim)
    text = result.text.strip()
    if result.is_error:
        refused = _REFUSED_BEFORE_POSTING.match(text) or text.endswith(_NO_DM_CHANNEL)
        return SendOutcome("no" if refused else "maybe", aim)
    receipt = result.fields
    named = text_at(receipt, "channelId") or text_at(receipt, "discordChannelId")
    posted = receipt.get("messageId") or text.startswith("Message edited")
    return SendOutcome("yes" if posted else "maybe", aims.by_id(server, named) or aim)
