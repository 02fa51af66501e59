"""Normalises what the Discord server sends: its manifest, its messages and its pushes."""

import re

from attrs import evolve

from host_core import (
    UNVERIFIED,
    Author,
    Channel,
    Destination,
    Inbound,
    Manifest,
    Place,
    ServerInfo,
    Text,
    WakeAction,
)
from mcpl_host_discord import bundles
from mcpl_host_discord.channels import DM, MCPL_ID, is_dm, mcpl_id, raw_id, registered, text_at

VOICE_MANIFEST = "voice_manifest"
OPTIONAL_CAPABILITIES = "optional_capabilities"
UNREGISTERED_CHANNELS = "unregistered_channels"
RAW_CHANNEL_IDS = "raw_channel_ids"
MISSING_TAGS = "missing_tags"
QUIRKS = (
    VOICE_MANIFEST,
    OPTIONAL_CAPABILITIES,
    UNREGISTERED_CHANNELS,
    RAW_CHANNEL_IDS,
    MISSING_TAGS,
)

_MESSAGING = "discord.messaging"
# With voice switched on, the server still uses these capabilities but stops advertising them.
_LEFT_OUT_WITH_VOICE = frozenset(
    ("channels.incoming", "channels.lifecycle", "channels.typing", "channels.acknowledge")
)
# The messaging feature set lists these capabilities, but works without them.
_OPTIONAL = ("channels.streaming", "channels.typing", "channels.acknowledge")

# The event id of an edit or a deletion. On older builds nothing else identifies one.
_AMENDMENT = re.compile(r"discord_(?P<kind>edit|delete)_(?P<message_id>[^_]+)")
_AMENDMENT_TAGS = {"edit": "chat:edited", "delete": "chat:deleted"}

# What can remain before the author's name once the backscroll is out: notes, a reply marker and a
# location. Each part is matched lazily, so that the first possible name is taken, and never one
# that appears in the author's own text.
_BEFORE_THE_AUTHOR = (
    r"(?:<system>.*</system>\n)*?"
    r"(?:\[replying to .*\]\n)??"
    r"(?:\[(?:#|thread |in |DM).*?\] )??"
)
# What the server writes before the text of a forwarded message.
_FORWARDED = "[forwarded message]"


def read_manifest(server: ServerInfo, manifest: Manifest) -> Manifest:
    """Corrects which capabilities the server offers, and which of them messaging requires."""
    # Release 0.1.4 posts a stream's text when the stream ends, and so would post everything twice.
    # It offers every channel capability, but does not list streaming among those that it uses.
    uses = manifest.feature_sets.get(_MESSAGING)
    posts_streams = (
        uses and "channels.streaming" not in uses and "channels.incoming" in manifest.capabilities
    )
    if VOICE_MANIFEST in server.quirks and "channels.streaming" in manifest.capabilities:
        manifest = evolve(manifest, capabilities=manifest.capabilities | _LEFT_OUT_WITH_VOICE)
    if posts_streams:
        manifest = evolve(manifest, capabilities=manifest.capabilities - {"channels.streaming"})
    if OPTIONAL_CAPABILITIES in server.quirks and _MESSAGING in manifest.feature_sets:
        # The optional ones stay in `capabilities`, so the operator can still grant or deny each.
        needed = tuple(path for path in manifest.feature_sets[_MESSAGING] if path not in _OPTIONAL)
        manifest = evolve(manifest, feature_sets={**manifest.feature_sets, _MESSAGING: needed})
    return manifest


def read_channel(server: ServerInfo, channel: Channel) -> Channel:
    """Marks threads and DMs, which the server registers only once a message arrives from them.

    It forgets them when it restarts, so the host has to remember them and open them again.
    """
    is_forgotten = is_dm(channel) or text_at(channel.metadata, "channelType") == "thread"
    return evolve(channel, opens_by_id=is_forgotten and UNREGISTERED_CHANNELS in server.quirks)


def find_channel(server: ServerInfo, message: Inbound) -> Channel | None:
    """Builds a channel for a message whose own channel the server has not registered.

    That is most often a thread, which Discord treats as a channel of its own.
    """
    if UNREGISTERED_CHANNELS not in server.quirks:
        return None
    if message.place is None or not (parts := MCPL_ID.fullmatch(message.place.channel_id)):
        return None
    label, metadata = _describe_dm(message) if parts["guild"] == DM else _describe_thread(message)
    return Channel(
        server_id=message.server_id,
        id=message.place.channel_id,
        type="discord",
        label=label or message.place.channel_id,
        address={"guildId": parts["guild"], "channelId": parts["raw"]},
        metadata=metadata,
        opens_by_id=True,
    )


def _describe_dm(message: Inbound) -> tuple[str, dict[str, str]]:
    """Returns the label and metadata for a DM with the message's author."""
    # The author of a deleted message may be the agent itself.
    if (author := message.author) is None or "chat:deleted" in message.tags:
        return "", {"channelType": DM}
    recipient = {"recipientId": author.id, "recipientName": author.name}
    return author.name and f"DM: {author.name}", {"channelType": DM, **recipient}


def _describe_thread(message: Inbound) -> tuple[str, dict[str, str]]:
    """Returns the label and metadata for an unregistered guild channel, which may be a thread."""
    name, guild = (text_at(message.metadata, key) for key in ("channelName", "guildName"))
    # The label is not "#name", because a tool that was given that would post in an ordinary
    # channel of the same name, and never in the thread.
    label = f"\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} {name}"
    return name and (f"{label} ({guild})" if guild else label), {"channelType": "unknown"}


def wake(message: Inbound) -> WakeAction | None:
    """Keeps a report of truncated or failed speech from waking the agent.

    The text was still posted, and nobody is waiting for an answer.
    """
    return None if message.tags.isdisjoint(("voice:truncated", "voice:failed")) else "never"


def read_message(server: ServerInfo, message: Inbound) -> Inbound:
    """Fills in a message's or a push's place, tags and author, and leaves only its own words."""
    message = _with_reaction_author(_without_thread(message))
    if RAW_CHANNEL_IDS in server.quirks and message.place is None:
        message = evolve(message, place=_place_by_raw_id(server, message))
    if MISSING_TAGS in server.quirks:
        message = _with_missing_tags(message)
    if "chat:deleted" in message.tags and message.author:
        # The author is the deleted message's, and a moderator may have deleted it.
        message = evolve(message, tags=message.tags | {UNVERIFIED})
    message = bundles.without_backscroll(message)
    return _without_author_prefix(evolve(message, own_words=_own_words(message)))


def _own_words(message: Inbound) -> str:
    """Returns what the author typed, or an empty string if that is not certain."""
    first = message.content[0] if message.content else None
    if not (isinstance(first, Text) and message.author) or message.is_amendment:
        return ""
    if _FORWARDED in first.text:
        return ""
    # A push has no `rawContent`, so its words have to be found in the text.
    if isinstance(typed := message.metadata.get("rawContent"), str):
        return typed
    # Anyone can give a thread a name that imitates the prefix. The real one then follows it.
    prefix = f"{message.author.name}: "
    found = re.match(_BEFORE_THE_AUTHOR + re.escape(prefix), first.text)
    return first.text[found.end() :] if found and first.text.count(prefix) == 1 else ""


def _without_thread(message: Inbound) -> Inbound:
    """Removes the thread from a message's place, because a Discord thread is its own channel.

    The server's `threadId` names a thread that the message started. The `chat:thread` tag is kept
    only if that thread is also the message's channel.
    """
    if (place := message.place) is None or place.thread_id is None:
        return message
    is_inside = place.thread_id == raw_id(place.channel_id)
    tags = message.tags if is_inside else message.tags - {"chat:thread"}
    return evolve(message, place=Place(place.destination), tags=tags)


def _with_reaction_author(message: Inbound) -> Inbound:
    """Makes the person who reacted the author of a reaction that has none."""
    if message.author or not (reactor := text_at(message.metadata, "reactorId")):
        return message
    return evolve(message, author=Author(reactor, text_at(message.metadata, "reactorName")))


def _place_by_raw_id(server: ServerInfo, message: Inbound) -> Place | None:
    """Returns the place of a push that names its channel only by Discord's own id.

    If the channel is unregistered and the push does not say which guild it is in, the place has the
    bare id. The host cannot post there, but it knows that the push came from a channel. A guessed
    MCPL id would escape the operator's rules for the real one.
    """
    origin = message.metadata
    if not (raw := text_at(origin, "channelId")):
        return None
    if channel := registered(server, raw):
        return Place(channel.destination)
    # A reaction has no `isDM`, but its `guildId` is null in a DM.
    in_dm = origin.get("isDM", "guildId" in origin and origin["guildId"] is None) is True
    guild = DM if in_dm else text_at(origin, "guildId")
    return Place(Destination(server.id, mcpl_id(guild, raw) if guild else raw))


def _with_missing_tags(message: Inbound) -> Inbound:
    """Tags an edit or a deletion by its event id, and an untagged message by its metadata."""
    if amendment := _AMENDMENT.match(message.event_id or ""):
        tags = message.tags | {_AMENDMENT_TAGS[amendment["kind"]]}
        return evolve(message, tags=tags, message_id=message.message_id or amendment["message_id"])
    if message.is_amendment or not message.tags.isdisjoint(("chat:addressed", "chat:ambient")):
        return message
    return evolve(message, tags=message.tags | _tags_from_metadata(message))


def _tags_from_metadata(message: Inbound) -> set[str]:
    flags = {key: value for key, value in message.metadata.items() if isinstance(value, bool)}
    if "isMention" not in flags and "isDM" not in flags:
        return set()
    applies = {
        # `isMention` is also true of a reply to the bot, so the more exact flag comes first.
        "chat:mention": flags.get("isExplicitMention", flags.get("isMention")),
        "chat:reply": flags.get("isReplyToBot"),
        "chat:dm": flags.get("isDM"),
        "chat:ambient": not (flags.get("isMention") or flags.get("isDM")),
        "chat:from-bot": flags.get("isBot"),
        "chat:from-human": flags.get("isBot") is False,
    }
    return {tag for tag in applies if applies[tag]}


def _without_author_prefix(message: Inbound) -> Inbound:
    """Removes the author's name where the server wrote it, because the host shows it already."""
    match message.content:
        case (Text(text), *attachments) if message.author and message.author.name:
            if found := _find_author(message, text, re.escape(message.author.name)):
                rest = text[: found.start("author")] + text[found.end("author") :]
                words = [Text(rest)] if rest or not attachments else []
                return evolve(message, content=(*words, *attachments))
    return message


def _find_author(message: Inbound, text: str, name: str) -> re.Match[str] | None:
    """Returns a match whose `author` group is the text to remove. `name` is already escaped."""
    if message.is_amendment:
        return (
            re.match(rf"\[message edited\] (?P<author>{name}: )", text)
            or re.match(rf"\[message deleted\] \S+(?P<author> by @{name})\Z", text)
            or re.match(rf"\[reaction\] (?P<author>@{name} )", text)
        )
    if text == message.metadata.get("rawContent"):
        return None
    return re.match(rf"{_BEFORE_THE_AUTHOR}(?P<author>{name}: )", text)
