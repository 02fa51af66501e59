"""Keeps the agent away from the chat in which Telegram sends login codes.

Whoever learns such a code can log in as the account, unless it also has a password.
"""

import re

from host_core import Inbound, ServerInfo, ToolCall
from mcpl_host_telegram.arguments import chats_named
from mcpl_host_telegram.channels import chat_of

DROP_LOGIN_CODES = "drop_login_codes"
QUIRKS = (DROP_LOGIN_CODES,)

# The user id and the phone number of Telegram's own service account.
_SERVICE_ID = 777000
_SERVICE_PHONE = 42777

# The keys under which a message's metadata, or a push's origin, can name its chat or its author.
_ORIGIN_KEYS = ("mcplChannelId", "channelId", "chatId", "chat_id", "senderId", "authorId")


def should_drop(server: ServerInfo, message: Inbound) -> bool:
    """Returns whether a message comes from the private chat with the service account."""
    if DROP_LOGIN_CODES not in server.quirks:
        return False
    channel_id = message.place.channel_id if message.place else ""
    # In a group, that account only relays the posts of a linked channel.
    if (chat := chat_of(channel_id)) and not chat.is_private:
        return False
    author_id = message.author.id if message.author else None
    return any(map(is_service, (channel_id, author_id, *map(message.metadata.get, _ORIGIN_KEYS))))


def refuse(server: ServerInfo, call: ToolCall) -> str | None:
    """Returns a reason to refuse a call of any tool that names that chat."""
    if DROP_LOGIN_CODES not in server.quirks or not (named := list(chats_named(call))):
        return None
    usernames = {
        str(username).lower()
        for channel in server.channels.values()
        if (username := channel.metadata.get("username")) and is_service(channel.id)
    }
    if any(is_service(each) or _username(each) in usernames for each in named):
        return "that chat holds the account's Telegram login codes, so it is closed to the agent"
    return None


def is_service(value: object) -> bool:
    """Returns whether a channel id, a user id or a phone number means the service account."""
    if chat := chat_of(str(value)):
        return chat.kind == "dm" and chat.peer_id == _SERVICE_ID
    try:
        # The server accepts a number in any of Python's notations, and a spaced phone number.
        return float(re.sub(r"[+()\s]|(?<=\d)-", "", str(value))) in (_SERVICE_ID, _SERVICE_PHONE)
    except ValueError:
        return False


def _username(value: object) -> str:
    """Returns the username in `name`, `@name` or `t.me/name`."""
    return str(value).strip().rstrip("/").rpartition("/")[2].removeprefix("@").lower()
