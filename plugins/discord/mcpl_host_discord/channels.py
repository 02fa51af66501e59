"""Maps Discord's ways of naming a channel to the host's channels.

A channel's MCPL id is `discord:GUILD:RAW`, where RAW is Discord's own id and GUILD is `dm` for a
direct message (DM). The server's tools accept either id, a channel's name, or a user. The lookups
here follow the rules that the server applies to those arguments.
"""

import re
from collections.abc import Mapping

from host_core import Channel, Destination, ServerInfo

DM = "dm"
MCPL_ID = re.compile(r"discord:(?P<guild>[^:]+):(?P<raw>[^:]+)")

# "Snowflake" is Discord's name for its numeric ids.
_SNOWFLAKE = re.compile(r"[0-9]{17,20}")
# A channel's name as a tool accepts it, and as it appears in a channel's label.
_NAME_AND_GUILD = re.compile(r"#?(?P<name>.*?)(?: ?\((?P<guild>[^()]+)\))?", re.DOTALL)
_LABEL = re.compile(r"#(?P<name>.*?)(?: \((?P<guild>.*)\))?", re.DOTALL)

# The server looks for a name among text channels first, and then among voice channels. A name never
# matches a thread, a category or a forum.
_TEXT_KINDS = ("text", "announcement", "")
_KINDS_BY_RANK = (_TEXT_KINDS, ("voice", "stage"))


def mcpl_id(guild: str, raw: str) -> str:
    return f"discord:{guild}:{raw}"


def raw_id(channel_id: str) -> str:
    """Returns Discord's own id for a channel, given either form of its id."""
    return parts["raw"] if (parts := MCPL_ID.fullmatch(channel_id)) else channel_id


def guild_of(channel_id: str) -> str:
    """Returns the guild in an MCPL id, or an empty string for any other id."""
    return parts["guild"] if (parts := MCPL_ID.fullmatch(channel_id)) else ""


def is_id(target: str) -> bool:
    """Returns whether the server reads a tool's argument as an id, and not as a name."""
    return bool(_SNOWFLAKE.fullmatch(target) or MCPL_ID.fullmatch(target))


def is_text(channel: Channel) -> bool:
    return text_at(channel.metadata, "channelType") in _TEXT_KINDS


def is_dm(channel: Channel | None) -> bool:
    return channel is not None and channel.id.startswith(mcpl_id(DM, ""))


def text_at(fields: Mapping[str, object], key: str) -> str:
    """Returns the string under `key` in unvalidated data, or an empty string if there is none."""
    return value if isinstance(value := fields.get(key), str) else ""


def registered(server: ServerInfo, channel_id: str) -> Channel | None:
    """Returns the registered channel with this id, in either form.

    The guild in an MCPL id does not have to match, because the server ignores it too.
    """
    raw = raw_id(channel_id)
    by_raw_id = (each for each in server.channels.values() if raw_id(each.id) == raw)
    return server.channels.get(channel_id) or next(by_raw_id, None)


def by_id(server: ServerInfo, channel_id: str) -> Destination | None:
    """Returns the destination with this id, or None if the text is not an id.

    An unregistered id still gets a destination, because it cannot mean any other channel.
    """
    if channel := registered(server, channel_id):
        return channel.destination
    return Destination(server.id, channel_id) if _SNOWFLAKE.fullmatch(raw_id(channel_id)) else None


def by_name(server: ServerInfo, target: str) -> Destination | None:
    """Returns the channel that `name` or `#name (Guild)` means, if exactly one matches."""
    name, guild = _name_and_guild(_NAME_AND_GUILD, target)
    named = [each for each in server.channels.values() if _has_name(each, name, guild)]
    for kinds in _KINDS_BY_RANK:
        if found := [each for each in named if text_at(each.metadata, "channelType") in kinds]:
            return _only(found)
    return None


def _has_name(channel: Channel, name: str, guild: str) -> bool:
    """Returns whether the channel has this name. An empty `guild` matches any guild."""
    labelled_name, labelled_guild = _name_and_guild(_LABEL, channel.label)
    its_name = text_at(channel.metadata, "channelName").lower() or labelled_name
    its_guild = text_at(channel.metadata, "guildName").lower() or labelled_guild
    return name == its_name != "" and guild in ("", its_guild)


def _name_and_guild(pattern: re.Pattern[str], text: str) -> tuple[str, str]:
    """Splits text into a channel's name and a guild's, in lower case. A missing one is empty."""
    if match := pattern.fullmatch(text.lower()):
        return match["name"].strip(), (match["guild"] or "").strip()
    return "", ""


def by_user(server: ServerInfo, user: str) -> Destination | None:
    """Returns the DM with this user id or lower-case name, or None if it could be several DMs."""
    dms = list(filter(is_dm, server.channels.values()))
    if found := [each for each in dms if user in _recipient_keys(each)]:
        return _only(found)
    # The server also accepts nicknames, so an unknown name could mean any known DM. The DM is
    # certainly new only if there are no others, or if `user` is an id and theirs are all known.
    is_user_id = _SNOWFLAKE.fullmatch(user)
    if all(is_user_id and text_at(each.metadata, "recipientId") for each in dms):
        # The server announces no channel for a new DM, so the user stands in for the channel's id.
        return Destination(server.id, mcpl_id(DM, f"@{user}"))
    return None


def _recipient_keys(dm: Channel) -> set[str]:
    """Returns the id and the lower-case name of a DM's recipient, where they are known."""
    name = text_at(dm.metadata, "recipientName") or dm.label.removeprefix("DM: ")
    if _SNOWFLAKE.fullmatch(name):  # The server would take this name for someone else's id.
        name = ""
    return {text_at(dm.metadata, "recipientId"), name.lower()} - {""}


def _only(channels: list[Channel]) -> Destination | None:
    return channels[0].destination if len(channels) == 1 else None
