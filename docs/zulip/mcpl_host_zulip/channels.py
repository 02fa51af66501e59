"""Channel ids: `zulip:NAME` for a stream, and `zulip:dm:7+42` for a DM with those users."""

import re
from collections.abc import Iterable, Mapping

from host_core import Destination, ServerInfo


def stream_name(channel_id: str) -> str | None:
    """None for a direct message."""
    found = re.fullmatch(r"zulip:(?!dm:[\d+]+$)(.+)", channel_id)
    return found[1] if found else None


def find_stream(server: ServerInfo, name: str) -> Destination:
    """Zulip takes a stream's name in any case, or its number."""
    for channel in server.channels.values():
        known_as = _spellings(channel.address, "stream_id")
        if name.lower() in known_as or f"zulip:{name}".lower() == channel.id.lower():
            return channel.destination
    return Destination(server.id, f"zulip:{name}")


def find_dm(server: ServerInfo, recipients: Iterable[object]) -> Destination | None:
    """The registered DM with just these people, each given by id, email or full name."""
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
    return Destination(server.id, "zulip:dm:" + "+".join(map(str, sorted(user_ids))))


def _spellings(fields: object, *keys: str) -> set[str]:
    if not isinstance(fields, Mapping):
        return set()
    return {str(fields[key]).lower() for key in keys if fields.get(key)}
