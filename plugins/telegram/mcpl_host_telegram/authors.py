"""Tags the messages whose author's id does not prove which person wrote them."""

from functools import cache
from pathlib import Path

from attrs import evolve

from host_core import UNVERIFIED, Inbound, PluginContext, ServerInfo
from mcpl_host_telegram.channels import Chat, account_user_ids, chat_of

# The id that the server gives an anonymous admin, or any other sender that it cannot look up.
_UNKNOWN = "unknown"


def with_unverified_tag(server: ServerInfo, message: Inbound, context: PluginContext) -> Inbound:
    """Tags a message, as the server sent it, if its id is shared or is an account of the server.

    An account's own message may be the agent's, or may be typed on the owner's phone. It does not
    get `chat:from-self`, which would keep the second kind from waking the agent.
    """
    if message.author is None:
        return message
    chat = chat_of(message.place.channel_id) if message.place else None
    accounts = _user_ids_seen(context.data_dir, server.id)
    if chat and (own_id := message.metadata.get("botUserId")):
        accounts[chat.account] = str(own_id)
    # One account hears what the agent posts from another, in a chat that they share.
    is_own = message.author.id in {*accounts.values(), *account_user_ids(server).values()}
    if is_own or message.author.id == _UNKNOWN or (chat and _is_shared(message, chat)):
        return evolve(message, tags=message.tags | {UNVERIFIED})
    return message


@cache
def _user_ids_seen(data_dir: Path, server_id: str) -> dict[str, str]:
    """Returns the dict in which the caller keeps each account's user id, as messages reveal it.

    The arguments are only the cache's key, so each server of each host gets a dict of its own.
    """
    return {}


def _is_shared(message: Inbound, chat: Chat) -> bool:
    """Returns whether a message is in the name of a group, a channel or the account itself.

    Any admin can write in the name of a group or a channel, whose id can also be some person's.
    """
    if chat.kind == "dm":
        return False
    if chat.kind in ("channel", "saved"):
        return True
    if not message.tags.isdisjoint(("chat:from-human", "chat:from-bot")):
        return False
    # A build that sends tags gives one of those two to every user.
    return bool(message.tags) or (
        message.author is not None and message.author.id == str(chat.peer_id)
    )
