"""Where a send's arguments point, by the rules that the server itself applies to them."""

import re

from host_core import Channel, Destination, ServerInfo, ToolCall
from mcpl_host_discord.channels import DM, is_dm, mcpl_id, raw_id, registered, text_at

_SNOWFLAKE = re.compile(r"[0-9]{17,20}")
_NAME_AND_GUILD = re.compile(r"#?(?P<name>.*?)(?: ?\((?P<guild>[^()]+)\))?", re.DOTALL)
_LABEL = re.compile(r"#(?P<name>.*?)(?: \((?P<guild>.*)\))?", re.DOTALL)

# A name means a text channel if it can, and never a thread, a category or a forum.
_KINDS_BY_RANK = (("text", "announcement", ""), ("voice", "stage"))


def of(server: ServerInfo, call: ToolCall) -> Destination | None:
    is_direct = call.server_tool == "send_dm"
    given = call.arguments.get("userId" if is_direct else "channelId")
    if type(given) not in (str, int) or not (target := str(given).strip()):
        return None
    if is_direct:
        return _dm_with(server, target.removeprefix("@").lower())
    return by_id(server, target) or _by_name(server, target)


def by_id(server: ServerInfo, channel_id: str) -> Destination | None:
    """An id that is not registered is still surely no other channel."""
    if channel := registered(server, channel_id):
        return channel.destination
    return Destination(server.id, channel_id) if _SNOWFLAKE.fullmatch(raw_id(channel_id)) else None


def _by_name(server: ServerInfo, target: str) -> Destination | None:
    name, guild = _parts(_NAME_AND_GUILD, target)
    named = [each for each in server.channels.values() if _is_called(each, name, guild)]
    for kinds in _KINDS_BY_RANK:
        if found := [each for each in named if text_at(each.metadata, "channelType") in kinds]:
            return _only(found)
    return None


def _is_called(channel: Channel, name: str, guild: str) -> bool:
    labelled_name, labelled_guild = _parts(_LABEL, channel.label)
    its_name = text_at(channel.metadata, "channelName").lower() or labelled_name
    its_guild = text_at(channel.metadata, "guildName").lower() or labelled_guild
    return name == its_name != "" and guild in ("", its_guild)


def _parts(pattern: re.Pattern[str], text: str) -> tuple[str, str]:
    if match := pattern.fullmatch(text.lower()):
        return match["name"].strip(), (match["guild"] or "").strip()
    return "", ""


def _dm_with(server: ServerInfo, user: str) -> Destination | None:
    dms = list(filter(is_dm, server.channels.values()))
    if found := [each for each in dms if user in _recipient(each)]:
        return _only(found)
    # The server takes nicknames too, so an unknown name could be anyone's.
    is_id = _SNOWFLAKE.fullmatch(user)
    if all(is_id and text_at(each.metadata, "recipientId") for each in dms):
        # The server announces no channel for a new DM, so the person stands in for its id.
        return Destination(server.id, mcpl_id(DM, f"@{user}"))
    return None


def _recipient(dm: Channel) -> set[str]:
    name = text_at(dm.metadata, "recipientName") or dm.label.removeprefix("DM: ")
    return {text_at(dm.metadata, "recipientId"), name.lower()} - {""}


def _only(channels: list[Channel]) -> Destination | None:
    return channels[0].destination if len(channels) == 1 else None
