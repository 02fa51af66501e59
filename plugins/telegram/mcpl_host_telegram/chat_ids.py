"""Finds the chat that a tool's `chat_id` and `account` mean."""

from collections.abc import Mapping

from attrs import frozen

from host_core import Channel, ServerInfo
from mcpl_host_telegram.chats import Chat, chat_of

# A signed id is N for a user, -N for a basic group, and this less N for the other two kinds.
_CHANNEL_MARK = -1_000_000_000_000


@frozen
class Account:
    """One of the server's logins, and the chats that it registers."""

    label: str
    chats: Mapping[Chat, Channel]

    def named(self, chat_id: object) -> Chat | None:
        """An argument: a signed or bare id, as a number or a string, or else a username."""
        if isinstance(chat_id, bool) or not isinstance(chat_id, int | str):
            return None
        try:
            number = int(chat_id)
        except ValueError:
            return self._with_username(str(chat_id))
        # The server tries a positive id as every kind of chat, in no order to rely on.
        found = [chat for chat in self.chats if self._peer_id(chat) == number]
        return _only(found) if found else self.signed(number)

    def signed(self, number: int) -> Chat:
        """A signed id says what kind of chat it is, so the chat need not be registered."""
        if number < _CHANNEL_MARK:
            broadcast = Chat(self.label, "channel", _CHANNEL_MARK - number)
            supergroup = Chat(self.label, "supergroup", _CHANNEL_MARK - number)
            return broadcast if broadcast in self.chats else supergroup
        if number < 0:
            return Chat(self.label, "group", -number)
        saved = Chat(self.label, "saved")
        return saved if self._peer_id(saved) == number else Chat(self.label, "dm", number)

    def _with_username(self, written: str) -> Chat | None:
        if written.lower() in ("me", "self"):
            return Chat(self.label, "saved")
        wanted = written.strip().removeprefix("@").lower()
        usernames = {chat: each.metadata.get("username") for chat, each in self.chats.items()}
        return _only(
            [chat for chat, name in usernames.items() if name and str(name).lower() == wanted]
        )

    def _peer_id(self, chat: Chat) -> object:
        if chat.peer_id is not None or chat not in self.chats:
            return chat.peer_id
        address = self.chats[chat].address
        return address.get("peerId") if isinstance(address, Mapping) else None


def account_named(server: ServerInfo, label: object) -> Account | None:
    """With no label, the only account. The server refuses such a send if it has several."""
    chats = {chat: each for each in server.channels.values() if (chat := chat_of(each.id))}
    # The server's MCP library reads the string "null" as a null.
    if label in (None, "null") and len(labels := {chat.account for chat in chats}) == 1:
        label = labels.pop()
    if not isinstance(label, str):
        return None
    label = label.lower()
    return Account(label, {chat: each for chat, each in chats.items() if chat.account == label})


def _only(chats: list[Chat]) -> Chat | None:
    return chats[0] if len(chats) == 1 else None
