"""Brings messages and pushes to one form: their place, tags and author."""

import re

from attrs import evolve

from host_core import Author, Destination, Inbound, Place, ServerInfo
from mcpl_host_discord import bylines, quirks
from mcpl_host_discord.channels import DM, mcpl_id, raw_id, registered, text_at

_AMENDMENT = re.compile(r"discord_(?P<kind>edit|delete)_(?P<message_id>[^_]+)")
_AMENDMENT_TAGS = {"edit": "chat:edited", "delete": "chat:deleted"}


def read(server: ServerInfo, message: Inbound) -> Inbound:
    message = _with_reactor(_without_thread(message))
    if quirks.RAW_CHANNEL_IDS in server.quirks and message.place is None:
        message = evolve(message, place=_place_by_raw_id(server, message))
    if quirks.MISSING_TAGS in server.quirks:
        message = _tagged(message)
    return bylines.without_byline(message)


def _without_thread(message: Inbound) -> Inbound:
    """A thread is a channel of its own, and `threadId` names one that this message started."""
    if (place := message.place) is None or place.thread_id is None:
        return message
    is_inside = place.thread_id == raw_id(place.channel_id)
    tags = message.tags if is_inside else message.tags - {"chat:thread"}
    return evolve(message, place=Place(place.destination), tags=tags)


def _with_reactor(message: Inbound) -> Inbound:
    if message.author or not (reactor := text_at(message.metadata, "reactorId")):
        return message
    return evolve(message, author=Author(reactor, text_at(message.metadata, "reactorName")))


def _place_by_raw_id(server: ServerInfo, message: Inbound) -> Place | None:
    origin = message.metadata
    if not (raw := text_at(origin, "channelId")):
        return None
    if channel := registered(server, raw):
        return Place(channel.destination)
    guild = DM if origin.get("isDM") is True else text_at(origin, "guildId")
    return Place(Destination(server.id, mcpl_id(guild, raw))) if guild else None


def _tagged(message: Inbound) -> Inbound:
    if amendment := _AMENDMENT.match(message.event_id or ""):
        tags = message.tags | {_AMENDMENT_TAGS[amendment["kind"]]}
        return evolve(message, tags=tags, message_id=message.message_id or amendment["message_id"])
    if message.is_amendment or not message.tags.isdisjoint(("chat:addressed", "chat:ambient")):
        return message
    return evolve(message, tags=message.tags | _tags_for_flags(message))


def _tags_for_flags(message: Inbound) -> set[str]:
    flags = {key: value for key, value in message.metadata.items() if isinstance(value, bool)}
    if "isMention" not in flags and "isDM" not in flags:
        return set()
    applies = {
        # isMention is true of a reply to the bot too.
        "chat:mention": flags.get("isExplicitMention", flags.get("isMention")),
        "chat:reply": flags.get("isReplyToBot"),
        "chat:dm": flags.get("isDM"),
        "chat:ambient": not (flags.get("isMention") or flags.get("isDM")),
        "chat:from-bot": flags.get("isBot"),
        "chat:from-human": flags.get("isBot") is False,
    }
    return {tag for tag in applies if applies[tag]}
