"""Normalises what the Telegram server sends: its manifest, its channels and its messages."""

import re

from attrs import evolve

from host_core import Channel, Inbound, Manifest, ServerInfo, Text
from mcpl_host_telegram.channels import chat_of

UNADVERTISED_MESSAGES = "unadvertised_messages"
UNREGISTERED_CHATS = "unregistered_chats"
TAGS_FROM_METADATA = "tags_from_metadata"
ROOT_IS_EXACT = "root_is_exact"
QUIRKS = (UNADVERTISED_MESSAGES, UNREGISTERED_CHATS, TAGS_FROM_METADATA, ROOT_IS_EXACT)

# What newer builds write after the name of a message's author.
_MESSAGE_ID = r"(?: \[message_id [0-9]++\])?"


def read_manifest(server: ServerInfo, manifest: Manifest) -> Manifest | None:
    """Adds the capabilities that MCPL 0.4 builds use without advertising them.

    Those builds deliver messages and show typing, but their manifest lists neither.
    """
    is_early = manifest.version == "0.4" and "channels.register" in manifest.capabilities
    if not (is_early and UNADVERTISED_MESSAGES in server.quirks):
        return None
    used = {"channels.incoming", "channels.typing"}
    return evolve(manifest, capabilities=manifest.capabilities | used)


def read_channel(server: ServerInfo, channel: Channel) -> Channel:
    """Corrects a registered channel's publish target, and names a private chat's recipient."""
    # Every build that declares "root" echoes a null thread and refuses any other thread. A publish
    # therefore lands where it was aimed or not at all, which is what "exact" promises.
    if channel.publish_target == "root" and ROOT_IS_EXACT in server.quirks:
        channel = evolve(channel, publish_target="exact")
    return _with_recipient(channel)


def find_channel(server: ServerInfo, message: Inbound) -> Channel | None:
    """Builds a channel for a chat that the server has not registered, such as a stranger's."""
    chat = chat_of(message.place.channel_id) if message.place else None
    if chat is None or UNREGISTERED_CHATS not in server.quirks:
        return None
    where = {"account": chat.account, "kind": chat.kind}
    title, username = map(message.metadata.get, ("chatTitle", "senderUsername"))
    channel = Channel(
        server_id=server.id,
        id=chat.channel_id,
        type="telegram",
        label=title if isinstance(title, str) else "",
        # Only administrators can post in a broadcast channel, and a message does not say whether
        # the account is one.
        direction="inbound" if chat.kind == "channel" else "bidirectional",
        address={**where, "peerId": chat.peer_id},
        metadata=where | ({"username": username} if chat.kind == "dm" and username else {}),
    )
    return _with_recipient(channel)


def _with_recipient(channel: Channel) -> Channel:
    """Records who a private chat is with, so that the targets `@username` and `<@id>` find it."""
    if (chat := chat_of(channel.id)) is None or chat.kind != "dm":
        return channel
    recipient = {"recipientId": str(chat.peer_id)}
    if username := channel.metadata.get("username"):
        recipient["recipientName"] = username
    return evolve(channel, metadata={**recipient, **channel.metadata})


def read_message(server: ServerInfo, message: Inbound) -> Inbound | None:
    """Removes the author prefix from a message, and adds tags if the server sent none."""
    # A push comes from the server itself, so it has no author prefix and needs no chat tags.
    if message.feature_set is not None:
        return None
    message = _without_author_prefix(message)
    is_tagged = not message.tags.isdisjoint(("chat:addressed", "chat:ambient"))
    if is_tagged or TAGS_FROM_METADATA not in server.quirks:
        return message
    return evolve(message, tags=message.tags | _tags_from_metadata(message))


def _without_author_prefix(message: Inbound) -> Inbound:
    """Removes `Name (@username) [message_id 4]: ` from the text, and sets the author's handle.

    What follows the prefix becomes `own_words`, unless the message was forwarded.

    The reply line before the prefix is kept, and so is the note of a forward inside it. A name or a
    quotation can contain any characters, so both are taken from the metadata and compared whole.
    """
    if message.author is None:
        return message
    username = message.metadata.get("senderUsername")
    handle = f"@{username}" if username else ""
    name = _name_pattern(message.author.name) + (re.escape(f" ({handle})") if handle else "")
    prefix = re.compile(
        rf"(?P<reply>{_reply_line_pattern(message)}){name}{_MESSAGE_ID}"
        r"(?: (?P<forward>\[forwarded from [^\]]*+\]))?"
        # The server leaves the colon out if the message has only attachments.
        + (r"(?P<colon>: |\Z)" if len(message.content) > 1 else "(?P<colon>: )")
    )
    content, own_words = list(message.content), ""
    for at, block in enumerate(content):
        if isinstance(block, Text):
            if found := prefix.match(block.text):
                forward = found["forward"] + found["colon"] if found["forward"] else ""
                text = found["reply"] + forward + block.text[found.end() :]
                content[at : at + 1] = [Text(text)] if text or len(content) == 1 else []
                own_words = "" if forward else block.text[found.end() :]
            elif not re.match(f"↳|{_name_pattern(message.author.name)}", block.text):
                own_words = block.text  # The first builds write no prefix.
            break
    author = evolve(message.author, handle=handle)
    return evolve(message, author=author, content=tuple(content), own_words=own_words)


def _reply_line_pattern(message: Inbound) -> str:
    """Returns a pattern for the line that the server writes above a reply, if it wrote one."""
    if not message.metadata.get("isReply"):
        return ""
    name, quoted = map(message.metadata.get, ("replyToAuthorName", "replyToContent"))
    whom = f" {_name_pattern(str(name))}" if name else ""
    what = re.escape(f': "{quoted}"') if quoted else ""
    return f"(?:↳ in reply to{whom}{_MESSAGE_ID}{what}\n)?"


def _name_pattern(name: str) -> str:
    """Returns a pattern for a name. Newer builds turn its square brackets into parentheses."""
    return f"(?:{re.escape(name)}|{re.escape(name.replace('[', '(').replace(']', ')'))})"


def _tags_from_metadata(message: Inbound) -> frozenset[str]:
    """Works out the tags of a message from a build that sends none."""
    metadata, place = message.metadata, message.place
    chat = chat_of(place.channel_id) if place else None
    topic = place.thread_id if place else None
    # Telegram treats every post in a topic as a reply to the message that opened the topic. That
    # does not address the account, even if the account opened it.
    is_plain_post = topic is not None and str(metadata.get("replyToMessageId")) == topic
    applies = {
        "chat:dm": chat.is_private if chat else metadata.get("isPrivate"),
        "chat:mention": _mentions_account(message),
        "chat:reply": metadata.get("isReplyToBot") and not is_plain_post,
    }
    tags = {tag for tag in applies if applies[tag]} or {"chat:ambient"}
    return frozenset(tags | {"chat:thread"} if topic else tags)


def _mentions_account(message: Inbound) -> bool:
    """Returns whether the message mentions the agent's account, rather than only replying to it."""
    metadata = message.metadata
    if not (metadata.get("isMention") and metadata.get("isReplyToBot")):
        return bool(metadata.get("isMention"))
    # Telegram sets `isMention` on every reply to the account, so look for an actual mention.
    mentioned = metadata.get("mentionIds")
    if isinstance(mentioned, list) and metadata.get("botUserId") in mentioned:
        return True
    words = re.sub(rf"\A{_reply_line_pattern(message)}", "", message.text)
    usernames = re.findall(r"(?<!\w)@(\w+)", words.lower(), re.ASCII)
    own = metadata.get("replyToAuthorUsername")
    return str(own).lower() in usernames if own else bool(usernames)
