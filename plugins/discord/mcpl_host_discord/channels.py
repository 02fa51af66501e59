"""Channel ids and descriptors. An MCPL id is `discord:GUILD:RAW`, and a DM's guild is `dm`."""

import re
from collections.abc import Mapping

from host_core import Channel, Inbound, ServerInfo

DM = "dm"

_MCPL_ID = re.compile(r"discord:(?P<guild>[^:]+):(?P<raw>[^:]+)")


def mcpl_id(guild: str, raw: str) -> str:
    return f"discord:{guild}:{raw}"


def raw_id(channel_id: str) -> str:
    """Discord's own id for a channel, given either form."""
    return parts["raw"] if (parts := _MCPL_ID.fullmatch(channel_id)) else channel_id


def registered(server: ServerInfo, channel_id: str) -> Channel | None:
    """The channel with this id, in either form. The server too ignores the guild in an MCPL id."""
    raw = raw_id(channel_id)
    by_raw_id = (each for each in server.channels.values() if raw_id(each.id) == raw)
    return server.channels.get(channel_id) or next(by_raw_id, None)


def is_dm(channel: Channel | None) -> bool:
    return channel is not None and channel.id.startswith(mcpl_id(DM, ""))


def text_at(fields: Mapping[str, object], key: str) -> str:
    """The string under this key of free-form data, or else an empty one."""
    return value if isinstance(value := fields.get(key), str) else ""


def inferred_from(message: Inbound) -> Channel | None:
    """A descriptor for the channel of a message: most often a thread, which is a channel too."""
    if message.place is None or not (parts := _MCPL_ID.fullmatch(message.place.channel_id)):
        return None
    label, metadata = _as_dm(message) if parts["guild"] == DM else _as_guild_channel(message)
    return Channel(
        server_id=message.server_id,
        id=message.place.channel_id,
        type="discord",
        label=label or message.place.channel_id,
        address={"guildId": parts["guild"], "channelId": parts["raw"]},
        metadata=metadata,
    )


def _as_dm(message: Inbound) -> tuple[str, dict[str, str]]:
    if (author := message.author) is None:
        return "", {"channelType": DM}
    recipient = {"recipientId": author.id, "recipientName": author.name}
    return author.name and f"DM: {author.name}", {"channelType": DM, **recipient}


def _as_guild_channel(message: Inbound) -> tuple[str, dict[str, str]]:
    name, guild = (text_at(message.metadata, key) for key in ("channelName", "guildName"))
    # Not "#name": a tool given that would post in a channel of that name, never in a thread.
    label = f"\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} {name}"
    return name and (f"{label} ({guild})" if guild else label), {"channelType": "unknown"}
