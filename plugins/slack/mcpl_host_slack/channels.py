"""Maps Slack's ways of naming a conversation to the host's channels.

A channel's MCPL id is `slack:ID`, where ID is Slack's own id for the conversation, such as `C1`.
The server's tools take that bare id. The lookups accept any value, because their arguments come
unvalidated from the model or the server.
"""

import re
from collections.abc import Callable, Mapping

from host_core import Channel, Destination, ServerInfo

CONVERSATION_ID = r"[CGD][A-Z0-9]+"

_PREFIX = "slack:"


def bare_id(channel_id: object) -> str | None:
    """Returns Slack's own id from an MCPL id, or None if the value is not an MCPL id."""
    if not isinstance(channel_id, str):
        return None
    found = re.fullmatch(f"{_PREFIX}({CONVERSATION_ID})", channel_id)
    return found[1] if found else None


def user_of(channel: Channel) -> str | None:
    """Returns the id of the other person in a direct message, or None for any other channel."""
    user_id = channel.address.get("userId") if isinstance(channel.address, Mapping) else None
    return user_id if isinstance(user_id, str) else None


def by_id(server: ServerInfo, conversation_id: object) -> Destination | None:
    """Returns the destination with this bare id, whether or not the server has registered it."""
    if isinstance(conversation_id, str) and re.fullmatch(CONVERSATION_ID, conversation_id):
        return Destination(server.id, _PREFIX + conversation_id)
    return None


def by_user(server: ServerInfo, user_id: object) -> Destination | None:
    """Returns the registered direct message with this user, if there is exactly one."""
    if not isinstance(user_id, str):
        return None
    return _only(server, lambda channel: user_of(channel) == user_id)


def by_name(server: ServerInfo, name: object) -> Destination | None:
    """Returns the registered channel that `name` or `#name` means, if exactly one matches."""
    if not isinstance(name, str):
        return None
    label = f"#{name.removeprefix('#')}"
    return _only(server, lambda channel: channel.label.partition(" ")[0] == label)


def _only(server: ServerInfo, matches: Callable[[Channel], bool]) -> Destination | None:
    found = [channel for channel in server.channels.values() if matches(channel)]
    return found[0].destination if len(found) == 1 else None
