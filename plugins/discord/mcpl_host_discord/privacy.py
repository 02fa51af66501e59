"""Tells the host who can hear each channel, and which channels each tool reveals.

It also takes the channels that a turn may not read out of the result of `list_channels`.
"""

import json
import re
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from host_core import (
    Channel,
    Destination,
    Inbound,
    PluginContext,
    Privacy,
    ServerInfo,
    Text,
    ToolCall,
    ToolResult,
)
from mcpl_host_discord import channels
from mcpl_host_discord.channels import DM, guild_of, mcpl_id, raw_id, text_at

Revealed: TypeAlias = list[Destination] | Literal["all"]

_ANY_CHANNEL = "discord:"

_READS_ITS_CHANNEL = frozenset(
    {
        *("fetch_history", "fetch_around", "channel_missed", "list_channel_members"),
        # These answer with the channel's id, and most say whether it was already in that state.
        *("mute_channel", "unmute_channel", "set_reaction_visibility"),
        *("subscribe_channel", "unsubscribe_channel"),
    }
)
# Given `latestFrom`, these quote that person's newest message in the channel.
_MAY_QUOTE = frozenset({"reply_message", "add_reaction", "remove_reaction"})
# These list channels of any guild, or the people who may send a DM.
_READS_ALL = frozenset({"list_subscriptions", "refresh_channels", "filters_get", "filters_update"})
_READS_NOTHING = frozenset(
    {
        *("list_guilds", "list_emojis", "create_text_channel", "delete_channel"),
        *("send_message", "send_dm", "edit_message", "delete_message"),
    }
)
_MAY_NAME_A_ROOM = re.compile(r"channel|thread|guild", re.IGNORECASE)
_GUILD_ID = re.compile(r"[1-9][0-9]*")
_WITHHELD = "The result is withheld, because the host cannot tell which channels it names."


def of_channel(channel: Channel, message: Inbound | None) -> Privacy:
    """Returns whether a channel is a DM and, if it is or may be a thread, what its parent is."""
    kind, guild = text_at(channel.metadata, "channelType"), guild_of(channel.id)
    if DM in (kind, guild):
        return Privacy(is_private=True)
    is_undescribed = channel == Channel(server_id=channel.server_id, id=channel.id)
    if not is_undescribed and kind not in ("thread", "unknown"):
        # An ordinary channel has a `parentId` too, but that is its category.
        return Privacy(is_private=False)
    if not guild:
        return _of_raw_id(message.metadata if message else {})
    # A message gives at most its parent's name, which several channels can have.
    if kind == "thread" and (parent := text_at(channel.metadata, "parentId")):
        return Privacy(is_private=False, parent_id=mcpl_id(guild, raw_id(parent)))
    return Privacy(is_private=False, parent_prefix=mcpl_id(guild, ""))


def _of_raw_id(origin: Mapping[str, object]) -> Privacy:
    """Describes a channel that is known only by Discord's own id.

    The operator's rules name MCPL ids, so none matches it. The prefix keeps it out of `shared`
    wherever a rule could have meant it.
    """
    if origin.get("isDM") is True:
        return Privacy(is_private=True, parent_prefix=mcpl_id(DM, ""))
    if guild := text_at(origin, "guildId"):
        return Privacy(is_private=guild == DM, parent_prefix=mcpl_id(guild, ""))
    return Privacy(is_private=None, parent_prefix=_ANY_CHANNEL)


def revealed_by(server: ServerInfo, call: ToolCall, context: PluginContext) -> Revealed | None:
    """Returns the channels that a call would reveal, or None for a tool that is not known."""
    tool, arguments = call.server_tool, call.arguments
    if tool in _READS_ITS_CHANNEL or (
        tool in _MAY_QUOTE and arguments.get("latestFrom") is not None
    ):
        target = _target(arguments, "channelId")
        return _with_id(server, target) or _with_name(server, target) or "all"
    if tool == "list_channels":
        # `with_readable_channels` removes the channels that the turn may not read from the result.
        guild = _listed_guild(call)
        return list(filter(context.history.may_read, _in_guild(server, guild))) if guild else "all"
    if tool in _READS_ALL:
        return "all"
    return [] if tool in _READS_NOTHING or tool in _MAY_QUOTE else None


def with_name_resolved(server: ServerInfo, call: ToolCall) -> dict[str, Any] | None:
    """Puts a channel's id in place of its name, in a call that reads the channel.

    Some builds do not announce a renaming. Given the name, they could read a different channel from
    the one that the host allowed.
    """
    target = _target(call.arguments, "channelId")
    if call.server_tool not in _READS_ITS_CHANNEL or not (named := _with_name(server, target)):
        return None
    return {**call.arguments, "channelId": raw_id(named[0].channel_id)}


def with_readable_channels(
    server: ServerInfo, call: ToolCall, result: ToolResult, context: PluginContext
) -> list[Text] | None:
    """Returns a result of `list_channels` without the channels that the turn may not read."""
    if not (guild := _listed_guild(call)) or result.is_error or context.history.may_read():
        return None
    if (listed := _parse_listing(result.text)) is None:
        return [Text(_WITHHELD)]

    def may_read(channel_id: str) -> bool:
        known = channels.registered(server, channel_id)
        where = known.id if known else mcpl_id(guild, raw_id(channel_id))
        return context.history.may_read(Destination(server.id, where))

    kept = [each for each in listed if may_read(each["id"])]
    for each in kept:
        if (category := text_at(each, "parentId")) and not may_read(category):
            del each["parentId"]
    return [Text(json.dumps(kept, ensure_ascii=False, separators=(",", ":")))]


def _listed_guild(call: ToolCall) -> str:
    """Returns the id of the guild whose channels a call certainly lists, or an empty string."""
    guild = _target(call.arguments, "guildId") if call.server_tool == "list_channels" else ""
    return guild if _GUILD_ID.fullmatch(guild) else ""


def _parse_listing(text: str) -> list[dict[str, Any]] | None:
    """Returns a JSON list of objects that each have an id, or None for any other text."""
    try:
        listed = json.loads(text)
    except ValueError:
        return None
    is_listing = isinstance(listed, list) and all(
        isinstance(each, dict) and text_at(each, "id") for each in listed
    )
    return listed if is_listing else None


def _target(arguments: Mapping[str, Any], key: str) -> str:
    """Returns the argument that says what to read, or an empty string if that is not certain.

    A number is never certain. The server rounds one as long as an id, which makes it another id.
    """
    given = (name for name, value in arguments.items() if value not in (None, ""))
    names_another_room = any(name != key and _MAY_NAME_A_ROOM.search(name) for name in given)
    return "" if names_another_room else text_at(arguments, key).strip()


def _with_id(server: ServerInfo, target: str) -> list[Destination]:
    """Returns the channels with this id. The server ignores the guild in an MCPL id."""
    if not channels.is_id(target):
        return []
    raw = raw_id(target)
    return [each.destination for each in server.channels.values() if raw_id(each.id) == raw]


def _with_name(server: ServerInfo, target: str) -> list[Destination]:
    """Returns the text channel with this name, if there is exactly one.

    A voice channel does not count, because the server prefers an announcement channel of the same
    name, which it may never have registered.
    """
    if channels.is_id(target) or (found := channels.by_name(server, target)) is None:
        return []
    return [found] if channels.is_text(server.channels[found.channel_id]) else []


def _in_guild(server: ServerInfo, guild: str) -> list[Destination]:
    """Returns a guild's channels without its threads, which the server does not list."""
    return [
        each.destination
        for each in server.channels.values()
        if guild_of(each.id) == guild and text_at(each.metadata, "channelType") != "thread"
    ]
