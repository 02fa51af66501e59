"""Says which Slack conversations are private, and which of them a tool call would reveal."""

import re
from collections.abc import Iterable
from typing import Literal

from attrs import evolve

from host_core import (
    Channel,
    Content,
    Destination,
    Inbound,
    Place,
    Privacy,
    ServerInfo,
    Text,
    ToolCall,
)
from mcpl_host_slack import channels

# The values of a descriptor's `kind`, and of a message's `channel_type`, that mean private. In
# both, "channel" means public.
_PRIVATE_KINDS = ("dm", "group_dm", "private_channel", "im", "mpim", "group")

# These post, or change a post. `find_user` searches the workspace's directory, which is in no room.
_REVEAL_NO_ROOM = frozenset(
    {
        *("send_message", "reply_message", "send_dm", "upload_file", "edit_message"),
        *("delete_message", "add_reaction", "find_user"),
    }
)
# The answer to a change of subscription says whether the agent was following that conversation.
_READ_ONE_CHANNEL = frozenset(
    {"fetch_history", "fetch_thread", "subscribe_channel", "unsubscribe_channel"}
)

_MAX_FILES = 10_000
_FILE_LINE = re.compile(r"- .* fetch_attachment: (https://\S{1,2000})")


def with_kind(channel: Channel) -> Channel:
    """Marks a registered channel as public if it has no `kind` and nothing suggests otherwise.

    The mark tells it from a channel that is known only from its messages, which also has no `kind`.
    """
    may_be_private = _first_letter(channel) in ("D", "G") or _looks_like_a_dm(channel)
    if may_be_private or "kind" in channel.metadata:
        return channel
    return evolve(channel, metadata={**channel.metadata, "kind": "channel"})


def of_channel(channel: Channel, message: Inbound | None) -> Privacy:
    """Returns whether a conversation is private, which any one sign of privacy is enough to show.

    An id that starts with C proves nothing, because a conversation of any kind can have one.
    """
    kinds = channel.metadata.get("kind"), message and message.metadata.get("channel_type")
    if _looks_like_a_dm(channel) or any(kind in _PRIVATE_KINDS for kind in kinds):
        return Privacy(is_private=True)
    return Privacy(is_private=False if "channel" in kinds else None)


def _looks_like_a_dm(channel: Channel) -> bool:
    has_a_dm_label = channel.label.startswith(("DM: ", "Group DM: "))
    return has_a_dm_label or _first_letter(channel) == "D" or channels.user_of(channel) is not None


def _first_letter(channel: Channel) -> str:
    """Returns the letter that starts Slack's id. An unregistered channel may have only that id."""
    bare_id = channels.bare_id(channel.id) or channel.id
    return bare_id[0] if re.fullmatch(channels.CONVERSATION_ID, bare_id) else ""


class SharedFiles:
    """The conversation in which each recent file was last shared. A file's URL does not say."""

    def __init__(self) -> None:
        self._rooms: dict[tuple[str, str], Destination] = {}

    def add(self, place: Place | None, notes: Iterable[Content]) -> None:
        """Remembers the files in the list that the server puts after a message's text."""
        if place is None:
            return
        for block in notes:
            for url in _urls_in(block.text) if isinstance(block, Text) else ():
                self._rooms.pop((place.server_id, url), None)
                self._rooms[place.server_id, url] = place.destination
        while len(self._rooms) > _MAX_FILES:
            del self._rooms[next(iter(self._rooms))]

    def room_of(self, server: ServerInfo, url: object) -> Destination | None:
        return self._rooms.get((server.id, url)) if isinstance(url, str) else None


def _urls_in(note: str) -> list[str]:
    """Returns the URL that ends each line of a list of files.

    A file's name is its sender's to choose. If one adds a line, the count is wrong, and none of the
    list is believed.
    """
    heading, *lines = note.split("\n")
    if heading != f"[attachments: {len(lines)}]":
        return []
    return [found[1] for line in lines if (found := _FILE_LINE.fullmatch(line))]


def reads(
    server: ServerInfo, call: ToolCall, files: SharedFiles
) -> list[Destination] | Literal["all"]:
    """Returns the conversations that a call would reveal.

    A tool that is not known here could read any, even if the call has a `channelId`: a tool may
    ignore an argument that it does not take.
    """
    if call.server_tool in _REVEAL_NO_ROOM:
        return []
    room = None
    if call.server_tool in _READ_ONE_CHANNEL:
        room = channels.by_id(server, call.arguments.get("channelId"))
    elif call.server_tool == "fetch_attachment":
        room = files.room_of(server, call.arguments.get("url"))
    return [room] if room else "all"
