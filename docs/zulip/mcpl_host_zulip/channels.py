"""Finds Zulip's channels from the names and ids that a tool call uses.

A stream's channel id is `zulip:NAME`. A DM's lists its users' ids, as in `zulip:dm:7+42`.
"""

import re
from collections.abc import Iterable, Mapping

from host_core import Destination, ServerInfo


def stream_name(channel_id: str) -> str | None:
    """Returns the name of the stream with this channel id, or None if the channel is a DM."""
    found = re.fullmatch(r"zulip:(?!dm:[\d+]+$)(.+)", channel_id)
    return found[1] if found else None


def find_stream(server: ServerInfo, name: str) -> Destination:
    """Returns the stream that `name` means. Zulip accepts a name in any case, or a number."""
    for channel in server.channels.values():
        known_as = _spellings(channel.address, "stream_id")
        if name.lower() in known_as or f"zulip:{name}".lower() == channel.id.lower():
            return channel.destination
    return Destination(server.id, f"zulip:{name}")


def find_dm(server: ServerInfo, recipients: Iterable[object]) -> Destination | None:
    """Returns the one registered DM with exactly these people, given by id, email or full name."""
    wanted = {str(each).strip().lower() for each in recipients}
    found = []
    for channel in server.channels.values():
        listed = channel.metadata.get("participants")
        if stream_name(channel.id) is None and isinstance(listed, list) and listed:
            people = [_spellings(person, "id", "email", "name") for person in listed]
            if len(people) == len(wanted) and all(person & wanted for person in people):
                found.append(channel.destination)
    return found[0] if len(found) == 1 else None


def dm_with(server: ServerInfo, user_ids: Iterable[int]) -> Destination:
    """Returns the DM with these users, whether or not it is registered."""
    return Destination(server.id, "zulip:dm:" + "+".join(map(str, sorted(user_ids))))


def _spellings(fields: object, *keys: str) -> set[str]:
    """Returns the values of those keys in lower case, or nothing if `fields` is not a mapping."""
    if not isinstance(fields, Mapping):
        return set()
    return {str(fields[key]).lower() for key in keys if fields.get(key)}
