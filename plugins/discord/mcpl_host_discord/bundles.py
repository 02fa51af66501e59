"""Finds the text that the server delivers without saying who wrote it.

The operator's rules match an author's id. The server writes only names beside such text, and anyone
can type a line that looks like someone else's, so the names are never trusted.
"""

import re

from attrs import evolve

from host_core import BUNDLED, Author, Inbound, PluginContext, ServerInfo, Text
from mcpl_host_discord import members
from mcpl_host_discord.channels import is_dm, registered, text_at

# The event ids of messages that arrived while the server was down, or that the host did not take.
_CATCH_UPS = ("discord_missed_", "discord_owed_")
# What comes before the start of another message, where a reaction quotes it.
_QUOTE = ' \N{EM DASH} "'

# The server puts its backscroll before the author's name, so a block that someone types never
# matches this.
_START_OF_BACKSCROLL = re.compile(r"(?P<notes>(?:<system>.*</system>\n)*+)<backscroll\b.*\n?")
_END_OF_BACKSCROLL = "\n</backscroll>\n"
# Each message in a backscroll starts with its date or time, unless the operator turned those off.
_TIME = r"\[(?:\d{4}-\d\d-\d\d|\d\d:\d\d)[^\n]{0,80}?\] "
_BETWEEN_MESSAGES = re.compile(rf"\n(?={_TIME})")


def without_backscroll(message: Inbound) -> Inbound:
    """Moves the earlier messages that the server put before a mention or a DM into `earlier`."""
    match message.content:
        case (Text(text), *attachments) if start := _START_OF_BACKSCROLL.match(text):
            block, *rest = text[start.end() :].split(_END_OF_BACKSCROLL, 2)
            if len(rest) != 1 or rest[0].startswith(_END_OF_BACKSCROLL[1:]):
                # Someone typed the closing tag, so there is no telling where the block ends.
                return evolve(message, tags=message.tags | {BUNDLED})
            earlier = tuple(_quoted(message, each) for each in _BETWEEN_MESSAGES.split(block))
            remainder = Text(start["notes"] + rest[0])
            return evolve(message, content=(remainder, *attachments), earlier=earlier)
    return message


def _quoted(message: Inbound, text: str) -> Inbound:
    """Returns one message of a backscroll. It has an author only in a DM, where one person writes.

    The server leaves the agent's own messages out.
    """
    quoted = Inbound(server_id=message.server_id, content=(Text(text),))
    author = message.author if "chat:dm" in message.tags else None
    if author and (found := re.match(rf"({_TIME})?{re.escape(author.name)}: ", text)):
        words = Text((found[1] or "") + text[found.end() :])
        return evolve(quoted, author=author, content=(words,), tags={"chat:dm"})
    return quoted


def attribute(server: ServerInfo, message: Inbound, context: PluginContext) -> Inbound:
    """Tags a message `bundled` if it has words by an unknown author.

    In a DM whose person is known, the words can only be that person's.
    """
    event_id = message.event_id or ""
    is_edit = "chat:edited" in message.tags or event_id.startswith("discord_edit_")
    is_anonymous = event_id.startswith(_CATCH_UPS) or (is_edit and message.author is None)
    if not (is_anonymous or _quotes_someone(message)):
        return message
    if person := _person_of_dm(server, message, context):
        return evolve(message, author=message.author or person)
    return evolve(message, tags=message.tags | {BUNDLED})


def _quotes_someone(message: Inbound) -> bool:
    """Returns whether a message is a reaction that quotes anyone other than the agent."""
    is_reaction = not message.tags.isdisjoint(("chat:reaction", "chat:reaction-remove"))
    return is_reaction and _QUOTE in message.text and not message.metadata.get("onOwnMessage")


def _person_of_dm(server: ServerInfo, message: Inbound, context: PluginContext) -> Author | None:
    place = message.place
    channel_id = place.channel_id if place else text_at(message.metadata, "channelId")
    dm = registered(server, channel_id)
    if dm and is_dm(dm) and (id := text_at(dm.metadata, "recipientId")):
        return Author(id, text_at(dm.metadata, "recipientName"))
    return members.person_of_dm(context, server.id, channel_id)
