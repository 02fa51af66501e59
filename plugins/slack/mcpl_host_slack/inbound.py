"""Normalises what the Slack server sends: its channels, its messages and its pushes.

A message's text has up to three parts: the server's notes (`<system>` lines and a `<backscroll>`
block), the prefix `[location] Author: `, and the author's own words. The prefix is removed, because
the host shows the same facts, and the block becomes messages of its own.
"""

import re

from attrs import evolve, frozen

from host_core import BUNDLED, Author, Channel, Inbound, Place, ServerInfo, Text
from mcpl_host_slack import backscroll, channels
from mcpl_host_slack.names import QUOTED, unquote

BARE_PUSH_CHANNEL = "bare_push_channel"
PUSH_THREAD_TS = "push_thread_ts"
UNREGISTERED_CHANNELS = "unregistered_channels"
QUIRKS = (BARE_PUSH_CHANNEL, PUSH_THREAD_TS, UNREGISTERED_CHANNELS)

# The metadata key in which `read_message` saves the channel's label from the prefix that it
# removes, so that `find_channel` can use it.
_LABEL_KEY = "channelLabel"

# A direct message's label is `DM: @name (Team)`. Either name may itself contain parentheses.
_DM_LABEL = re.compile(r"DM: @(?P<name>.+?)(?: \((?:[^()]|\([^()]*+\))*+\))?")

_NOTE_TAG = re.compile(r"\s*+</?(?:system|backscroll)", re.IGNORECASE)

# The server writes a mention as `@name (uid:U1)`.
_LEADING_MENTION = re.compile(r"@[^\n]*? \(uid:(?P<id>[A-Z0-9]++)\)")

# A location such as `[#ops (Club) channelId=C1 id=3.3] `. Every part is optional, because the
# server leaves it out on some builds, or when the conversation has not changed.
_LOCATION = rf"""
    \[
    (?: (?P<channel> \#[^\s\]]++ | {QUOTED} ) | DM | {channels.CONVERSATION_ID} )?
    (?: \ ?in\ thread )?
    (?: \ ?\( (?P<team> {QUOTED} | [^\]\n]* ) \) )?
    (?: \ ?(?:channelId|thread|id)=[\w.]++ )*+
    \]\x20
"""


def read_channel(channel: Channel) -> Channel:
    """Names the recipient of a registered direct message, from its label and address."""
    label, user_id = _DM_LABEL.fullmatch(channel.label), channels.user_of(channel)
    if label is None or user_id is None:
        return channel
    return _with_recipient(channel, Author(user_id, unquote(label["name"])))


def find_channel(server: ServerInfo, message: Inbound) -> Channel | None:
    """Builds a channel for a conversation that the server has not registered.

    The server lists its conversations only once, so any that start later arrive unannounced.
    """
    if UNREGISTERED_CHANNELS not in server.quirks or message.place is None:
        return None
    if (bare_id := channels.bare_id(message.place.channel_id)) is None:
        return None
    channel = Channel(
        server_id=server.id,
        id=message.place.channel_id,
        type="slack",
        label=str(message.metadata.get(_LABEL_KEY) or bare_id),
        address={"channelId": bare_id},
    )
    person = message.author
    if not bare_id.startswith("D") or person is None or not person.id:
        return channel
    label, address = f"DM: @{person.name or person.id}", channel.address | {"userId": person.id}
    return _with_recipient(evolve(channel, label=label, address=address), person)


def _with_recipient(channel: Channel, person: Author) -> Channel:
    """Records who a direct message is with, so that the targets `@name` and `<@id>` find it."""
    recipient = {"recipientId": person.id, "recipientName": person.name}
    return evolve(channel, metadata={**recipient, **channel.metadata})


def read_message(server: ServerInfo, message: Inbound) -> Inbound:
    """Fills in a push's place, and takes the backscroll and the prefix out of the text."""
    if message.feature_set is not None:
        message = evolve(message, place=_place_of_push(server, message))
    first = message.content[0] if message.content else None
    if not isinstance(first, Text):
        return message
    earlier, text = backscroll.take_out(message, first.text)
    if text != first.text:
        content = (Text(text), *message.content[1:]) if text else message.content[1:]
        message = evolve(message, content=content, earlier=earlier)
    parts = _parse_text(text, message.author.name if message.author else "")
    words = parts.words if parts and not backscroll.has_unclear_end(first.text) else ""
    message = evolve(message, own_words=_as_typed(words))
    if parts is None:
        # Without a prefix to show where the author's words start, a block in the text may be real.
        is_unclear = "<backscroll" in text
        return evolve(message, tags=message.tags | {BUNDLED}) if is_unclear else message
    # Without the author's name before them, such words would look like a note from the server.
    return message if _NOTE_TAG.match(parts.words) else _without_prefix(message, parts)


def _as_typed(words: str) -> str:
    """Writes a mention at the start of the words as Slack does, in the form that the host knows."""
    found = _LEADING_MENTION.match(words)
    # If there seems to be a second mention, the first may be part of someone's display name.
    if found is None or words.count("(uid:") > 1:
        return words
    return f"<@{found['id']}>{words[found.end() :]}"


def _place_of_push(server: ServerInfo, push: Inbound) -> Place | None:
    """Returns a push's place, using Slack's own fields where the MCPL ones are missing."""
    place = push.place
    if place is None and BARE_PUSH_CHANNEL in server.quirks:
        destination = channels.by_id(server, push.metadata.get("channelId"))
        place = Place(destination) if destination else None
    if place is None or place.thread_id or PUSH_THREAD_TS not in server.quirks:
        return place
    thread_ts = push.metadata.get("threadTs")
    # A thread's parent has its own id in `threadTs`, but belongs to the channel's root.
    is_reply = isinstance(thread_ts, str) and thread_ts not in ("", push.message_id)
    return evolve(place, thread_id=thread_ts) if is_reply else place


def _without_prefix(message: Inbound, parts: "_TextParts") -> Inbound:
    """Removes the prefix, leaving the notes and the author's words as separate text blocks."""
    texts = (Text(text) for text in (parts.notes, parts.words) if text)
    metadata = {**message.metadata, _LABEL_KEY: parts.label} if parts.label else message.metadata
    return evolve(message, content=(*texts, *message.content[1:]), metadata=metadata)


@frozen
class _TextParts:
    """A message's text, split at its prefix. `label` is the channel's, if the prefix names it."""

    notes: str
    label: str | None
    words: str


def _parse_text(text: str, author: str) -> _TextParts | None:
    """Splits a message's text at its prefix, or returns None if it has none in a known format."""
    prefix = rf"(?x:{_LOCATION})??(?P<author>{re.escape(author)}|{QUOTED}): "
    found = re.match(rf"(?P<notes>{backscroll.SYSTEM_LINES}){prefix}", text) if author else None
    if found is None or author not in (found["author"], unquote(found["author"])):
        return None
    return _TextParts(found["notes"].removesuffix("\n"), _label(found), text[found.end() :])


def _label(location: re.Match[str]) -> str | None:
    """Returns the label `#name (Team)` for a matched location, if it names a channel."""
    if not location["channel"]:
        return None
    team = f" ({unquote(location['team'])})" if location["team"] else ""
    return unquote(location["channel"]) + team
