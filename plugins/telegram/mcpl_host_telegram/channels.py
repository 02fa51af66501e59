"""Maps Telegram's ways of naming a chat to the host's channels.

A channel id is `telegram:ACCOUNT:KIND:PEER_ID`, or `telegram:ACCOUNT:saved` for Saved Messages.
The server's tools name the same chat with two arguments, `account` and `chat_id`.
"""

import re
from collections.abc import Mapping

from attrs import frozen

from host_core import Channel, ServerInfo

_CHANNEL_ID = re.compile(
    r"telegram:([^:]*):(?:saved|(dm|group|supergroup|channel):([0-9]{1,19}))",
)

# A signed id encodes the kind of chat. For the peer id N, it is N for a user, -N for a basic
# group, and this offset minus N for a supergroup or a broadcast channel.
_CHANNEL_OFFSET = -1_000_000_000_000


@frozen
class Chat:
    """A chat as one account sees it. `peer_id` is None for Saved Messages."""

    account: str
    kind: str
    peer_id: int | None = None

    @property
    def channel_id(self) -> str:
        peer = "" if self.peer_id is None else f":{self.peer_id}"
        return f"telegram:{self.account}:{self.kind}{peer}"

    @property
    def is_private(self) -> bool:
        return self.kind in ("dm", "saved")

    @property
    def may_have_topics(self) -> bool:
        """Whether the chat could be a forum.

        Any supergroup can become one, and older builds of the server do not say when it has.
        """
        return self.kind == "supergroup"


def chat_of(channel_id: str) -> Chat | None:
    """Parses a channel id. Returns None if it is not in this server's format."""
    if (found := _CHANNEL_ID.fullmatch(channel_id)) is None:
        return None
    account, kind, peer_id = found.groups()
    return Chat(account, kind, int(peer_id)) if kind else Chat(account, "saved")


@frozen
class Account:
    """One of the server's Telegram logins, with the chats that are registered for it."""

    label: str
    chats: Mapping[Chat, Channel]

    def by_chat_id(self, chat_id: object) -> Chat | None:
        """Returns the chat that a tool's `chat_id` means, or None if it is unknown or ambiguous.

        The argument is a signed id or a bare peer id, as a number or a string, or else a username.
        """
        if isinstance(chat_id, bool) or not isinstance(chat_id, int | str):
            return None
        try:
            number = int(chat_id)
        except ValueError:
            return self._by_username(str(chat_id))
        # The server tries a positive id as every kind of chat, in no reliable order, so an id
        # that two chats share could mean either.
        found = [chat for chat in self.chats if self._peer_id(chat) == number]
        return _only(found) if found else self.by_signed_id(number)

    def by_signed_id(self, number: int) -> Chat:
        """Returns the chat with this signed id.

        The id encodes the kind of chat, so the chat does not have to be registered.
        """
        if number < _CHANNEL_OFFSET:
            broadcast = Chat(self.label, "channel", _CHANNEL_OFFSET - number)
            supergroup = Chat(self.label, "supergroup", _CHANNEL_OFFSET - number)
            return broadcast if broadcast in self.chats else supergroup
        if number < 0:
            return Chat(self.label, "group", -number)
        saved = Chat(self.label, "saved")
        return saved if self._peer_id(saved) == number else Chat(self.label, "dm", number)

    def chat_id(self, chat: Chat) -> int | str | None:
        """Returns a `chat_id` that means this chat and no other, or None if there is none."""
        peer_id = self._peer_id(chat)
        if not isinstance(peer_id, int):
            return "me"
        if not chat.is_private:
            return -peer_id if chat.kind == "group" else _CHANNEL_OFFSET - peer_id
        if all(other.is_private or other.peer_id != peer_id for other in self.chats):
            return peer_id
        # The server could take the person's id for the group or channel with the same number.
        if chat.kind == "saved":
            return "me"
        username = self.chats[chat].metadata.get("username") if chat in self.chats else None
        return f"@{username}" if username else None

    def _by_username(self, username: str) -> Chat | None:
        if username.lower() in ("me", "self"):
            return Chat(self.label, "saved")
        wanted = username.strip().removeprefix("@").lower()
        usernames = {chat: each.metadata.get("username") for chat, each in self.chats.items()}
        return _only(
            [chat for chat, name in usernames.items() if name and str(name).lower() == wanted]
        )

    def _peer_id(self, chat: Chat) -> object:
        """Returns the chat's peer id. For Saved Messages, only the channel's address has it."""
        if chat.peer_id is not None or chat not in self.chats:
            return chat.peer_id
        address = self.chats[chat].address
        return address.get("peerId") if isinstance(address, Mapping) else None


def find_account(server: ServerInfo, label: object) -> Account | None:
    """Returns the account that a tool's `account` argument means.

    A missing argument means the only account. If there are several, the result is None, and the
    server refuses the call.
    """
    chats = {chat: each for each in server.channels.values() if (chat := chat_of(each.id))}
    # The server's MCP library treats the string "null" as null.
    if label in (None, "null") and len(labels := {chat.account for chat in chats}) == 1:
        label = labels.pop()
    if not isinstance(label, str):
        return None
    label = label.lower()
    return Account(label, {chat: each for chat, each in chats.items() if chat.account == label})


def find_chat(server: ServerInfo, label: object, chat_id: object) -> Chat | None:
    """Returns the chat that a tool's `account` and `chat_id` mean, or None if that is uncertain."""
    account = find_account(server, label)
    return account.by_chat_id(chat_id) if account else None


def account_user_ids(server: ServerInfo) -> dict[str, str | None]:
    """Maps each account's label to its user id, which only a registered Saved Messages gives."""
    user_ids: dict[str, str | None] = {}
    for channel in server.channels.values():
        if chat := chat_of(channel.id):
            user_ids.setdefault(chat.account, None)
            address = channel.address if isinstance(channel.address, Mapping) else {}
            if chat.kind == "saved" and "peerId" in address:
                user_ids[chat.account] = str(address["peerId"])
    return user_ids


def _only(chats: list[Chat]) -> Chat | None:
    return chats[0] if len(chats) == 1 else None
