"""Works out the tags of a message from a build that sends none."""

import re

from host_core import Inbound
from mcpl_host_telegram.chats import chat_of
from mcpl_host_telegram.headers import reply_line


def tags_of(message: Inbound) -> frozenset[str]:
    facts, place = message.metadata, message.place
    chat = chat_of(place.channel_id) if place else None
    topic = place.thread_id if place else None
    # To Telegram, every post in a topic replies to the message that opened it.
    is_plain_post = topic is not None and str(facts.get("replyToMessageId")) == topic
    ways = {
        "chat:dm": chat.is_private if chat else facts.get("isPrivate"),
        "chat:mention": _mentions_the_account(message),
        "chat:reply": facts.get("isReplyToBot") and not is_plain_post,
    }
    tags = {tag for tag, holds in ways.items() if holds} or {"chat:ambient"}
    return frozenset(tags | {"chat:thread"} if topic else tags)


def _mentions_the_account(message: Inbound) -> bool:
    facts = message.metadata
    if not (facts.get("isMention") and facts.get("isReplyToBot")):
        return bool(facts.get("isMention"))
    # Telegram flags any reply to the account as a mention, so here the flag proves nothing.
    mentioned = facts.get("mentionIds")
    if isinstance(mentioned, list) and facts.get("botUserId") in mentioned:
        return True
    words = message.text.removeprefix(reply_line(message))
    usernames = re.findall(r"(?<!\w)@(\w+)", words.lower(), re.ASCII)
    own = facts.get("replyToAuthorUsername")
    return str(own).lower() in usernames if own else bool(usernames)
