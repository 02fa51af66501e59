"""Turns the channel ids that the model is shown into the arguments that the server's tools take."""

from collections.abc import Iterator
from typing import Any

from host_core import Destination, ServerInfo, ToolCall, TurnInfo
from mcpl_host_telegram.channels import Chat, chat_of, find_account

# The arguments that name a chat or a person, or hold a list of them. A person's id is also the id
# of the private chat with them.
_CHAT_ARGUMENTS = (
    *("chat_id", "chat_ids", "from_chat_id", "to_chat_id", "group_id", "channel"),
    *("user_id", "user_ids", "contact_id", "username", "allow_users", "disallow_users"),
)


def chats_named(call: ToolCall) -> Iterator[object]:
    """Yields each value with which a call names a chat."""
    for name, value in call.arguments.items():
        if name in _CHAT_ARGUMENTS:
            yield from value if isinstance(value, list | tuple) else [value]


def translate(server: ServerInfo, call: ToolCall) -> dict[str, Any] | None:
    """Returns the call's arguments with signed ids in place of channel ids, and their account.

    Returns None if there is no channel id, or if the call mixes accounts.
    """
    labels = _accounts(server, call)
    account = find_account(server, labels.pop()) if len(labels) == 1 else None
    if account is None:
        return None

    def translated(value: object) -> object:
        if isinstance(value, list | tuple):
            return list(map(translated, value))
        chat = _chat(server, value)
        if chat is None or (chat_id := account.chat_id(chat)) is None:
            return value
        # This tool alone refuses a number.
        return str(chat_id) if call.server_tool == "set_contact_alias" else chat_id

    arguments = {
        name: translated(value) if name in _CHAT_ARGUMENTS else value
        for name, value in call.arguments.items()
    }
    # "default" is the label of a login that was given none, and is usually the only one.
    if account.label != "default" or find_account(server, None) != account:
        arguments["account"] = account.label
    elif arguments.get("account") == "":
        del arguments["account"]
    return arguments


def with_id_of_own_room(
    server: ServerInfo, call: ToolCall, turn: TurnInfo | None
) -> dict[str, Any] | None:
    """Returns a send's arguments with a signed id, if they name the turn's own chat in another way.

    Permissions never stop such a send, so it must not land anywhere else. A username could, because
    it may have changed hands. So could a group's bare id, which a person can have too.
    """
    given = call.arguments.get("chat_id")
    account = find_account(server, call.arguments.get("account"))
    chat = account.by_chat_id(given) if account and "+" not in str(given) else None
    if not (account and chat and turn and turn.place):
        return None
    if turn.place.destination != Destination(server.id, chat.channel_id):
        return None
    exact = account.chat_id(chat)
    return (
        None if exact is None or str(exact) == str(given) else {**call.arguments, "chat_id": exact}
    )


def refuse_mixed_accounts(server: ServerInfo, call: ToolCall) -> str | None:
    """Returns a reason to refuse a call whose channel ids and `account` disagree."""
    if len(labels := _accounts(server, call)) < 2:
        return None
    return (
        f"this call names more than one Telegram account ({', '.join(sorted(labels))}). "
        "Use the channel ids of one account, and leave out `account`"
    )


def _accounts(server: ServerInfo, call: ToolCall) -> set[str]:
    """Returns the accounts that a call names, or none if it has no channel id."""
    labels = {chat.account.lower() for each in chats_named(call) if (chat := _chat(server, each))}
    given = call.arguments.get("account")
    if labels and given not in (None, "null", ""):
        labels.add(str(given).lower())
    return labels


def _chat(server: ServerInfo, value: object) -> Chat | None:
    """Parses a channel id, which may have this server's id in front."""
    if not isinstance(value, str):
        return None
    return chat_of(value.strip()) or chat_of(value.strip().removeprefix(f"{server.id}:"))
