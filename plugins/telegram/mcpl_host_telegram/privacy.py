"""Says which Telegram chats are private, and which of them a tool call would reveal."""

import re
from typing import Literal

from attrs import evolve

from host_core import Channel, Destination, Inbound, Privacy, ServerInfo, ToolCall
from mcpl_host_telegram.arguments import chats_named
from mcpl_host_telegram.channels import chat_of, find_chat

TRANSCRIPT_CHAT = "transcript_chat"
QUIRKS = (TRANSCRIPT_CHAT,)

# The metadata key in which `with_visibility` saves what a registered channel's descriptor showed.
_IS_PUBLIC = "isPublic"
_KINDS_THAT_CAN_BE_PUBLIC = ("supergroup", "channel")

_TRANSCRIPT_ID = re.compile(r"transcript:(-?[0-9]{1,19}):")
_UNKNOWN_CHAT = "telegram:unknown"

_REVEAL_NO_CHAT = frozenset(
    {
        # These post, or change a post.
        *("send_message", "reply_to_message", "send_scheduled_message", "create_poll"),
        *("send_file", "send_album", "send_voice", "send_sticker", "send_gif", "send_contact"),
        *("edit_message", "delete_message", "send_reaction", "remove_reaction", "save_draft"),
        # These are about the account itself, or about nobody.
        *("get_me", "list_accounts", "update_profile", "set_profile_photo", "delete_profile_photo"),
        *("set_privacy_settings", "set_bot_commands", "reorder_folders", "disable_incoming_feed"),
        *("get_sticker_sets", "get_gif_search", "upload_file"),
        # The results of these say nothing about any existing chat.
        *("create_group", "create_channel", "block_user", "unblock_user"),
        *("add_contact", "import_contacts", "delete_contact"),
    }
)

_READ_CHAT_ID = (
    # Messages and media.
    *("get_messages", "list_messages", "get_history", "search_messages", "get_message_context"),
    *("get_pinned_messages", "get_scheduled_messages", "get_message_link", "get_message_read_by"),
    *("get_message_reactions", "list_inline_buttons", "press_inline_button", "vote_poll"),
    *("get_media_info", "download_media", "inspect_document", "transcribe_voice"),
    *("list_photos", "open_photo", "get_photo_sheet"),
    # The chat and its members.
    *("get_chat", "get_full_chat", "list_topics", "get_participants", "get_admins"),
    *("get_banned_users", "get_recent_actions", "get_invite_link", "export_chat_invite"),
    # These manage a chat. Their answers give its title, a count, or at least that it exists.
    *("leave_chat", "edit_chat_title", "edit_chat_about", "edit_chat_photo", "delete_chat_photo"),
    *("ban_user", "unban_user", "edit_admin_rights", "set_default_chat_permissions"),
    *("toggle_slow_mode", "enable_forum_topics", "create_forum_topic"),
    *("pin_message", "unpin_message", "unpin_all_messages", "mark_as_read", "clear_draft"),
    *("delete_chat_history", "delete_messages_bulk", "delete_scheduled_message"),
    *("mute_chat", "unmute_chat", "archive_chat", "unarchive_chat"),
    *("add_chat_to_folder", "remove_chat_from_folder"),
)

# For each tool that reveals one chat, the argument that names it. A person's id or username stands
# for the private chat with them.
_ARGUMENT_READ = {
    **dict.fromkeys(_READ_CHAT_ID, "chat_id"),
    **dict.fromkeys(("forward_message", "forward_messages"), "from_chat_id"),
    **dict.fromkeys(("invite_to_group", "promote_admin", "demote_admin"), "group_id"),
    **dict.fromkeys(("get_user_photos", "get_user_status"), "user_id"),
    **dict.fromkeys(("get_full_user", "resolve_username"), "username"),
    "get_bot_info": "bot_username",
    "get_last_interaction": "contact_id",
    "subscribe_public_channel": "channel",
}

# An id, a phone number, a username, or the account itself. The server takes other text for a saved
# nickname, and if it has no such nickname it answers with a list of those that it has.
_IDENTIFIER = re.compile(r"[-+]?[0-9]++|@?\w{5,}+|me|self", re.ASCII | re.IGNORECASE)


def with_visibility(channel: Channel) -> Channel:
    """Records whether a registered supergroup or broadcast channel is public.

    This tells a private one from one that is known only from its messages. Neither has a username,
    because messages do not give it.
    """
    if (chat := chat_of(channel.id)) is None or chat.kind not in _KINDS_THAT_CAN_BE_PUBLIC:
        return channel
    is_public = bool(channel.metadata.get("username"))
    return evolve(channel, metadata={**channel.metadata, _IS_PUBLIC: is_public})


def of_channel(channel: Channel) -> Privacy:
    """Returns whether a chat is private.

    A registered chat with no username gets True rather than None. With None, the host would keep
    treating it as public if it once had a username.
    """
    if (chat := chat_of(channel.id)) is None:
        # This could stand for any chat, so it is kept apart if any chat has a circle.
        return Privacy(is_private=None, parent_prefix="telegram:")
    if chat.kind not in _KINDS_THAT_CAN_BE_PUBLIC:
        return Privacy(is_private=True)
    if channel.metadata.get("username"):
        return Privacy(is_private=False)
    return Privacy(is_private=True if _IS_PUBLIC in channel.metadata else None)


def with_transcript_chat(server: ServerInfo, push: Inbound) -> Inbound:
    """Names the chat of a voice message's late transcript, or else every circle would read it."""
    is_transcript = push.feature_set == "telegram.transcripts"
    if push.place or not (is_transcript and TRANSCRIPT_CHAT in server.quirks):
        return push
    found = _TRANSCRIPT_ID.match(push.event_id or "")
    room = _room(server, push.metadata.get("account"), found[1]) if found else None
    channel_id = room.channel_id if room and room.channel_id in server.channels else _UNKNOWN_CHAT
    return evolve(push, metadata={**push.metadata, "channelId": channel_id})


def reads(server: ServerInfo, call: ToolCall) -> list[Destination] | Literal["all"]:
    """Returns the chats that a call would reveal.

    A tool that is not known here could read any, even if the call has a `chat_id`. The server
    ignores an argument that a tool does not take, so a global search could be given one too.
    """
    named = (*chats_named(call), call.arguments.get("send_as"))
    if any(map(_may_be_a_nickname, named)):
        return "all"
    if call.server_tool in _REVEAL_NO_CHAT:
        return []
    if (argument := _ARGUMENT_READ.get(call.server_tool or "")) is None:
        return "all"
    room = _room(server, call.arguments.get("account"), call.arguments.get(argument))
    return [room] if room else "all"


def _room(server: ServerInfo, label: object, chat_id: object) -> Destination | None:
    """Returns the chat that the server would take these arguments for, if that is certain."""
    # Some tools look up `+42` as a phone number.
    if _may_be_a_nickname(chat_id) or (isinstance(chat_id, str) and "+" in chat_id):
        return None
    # With several accounts and none named, a tool that only reads runs for each of them.
    chat = find_chat(server, label, chat_id)
    return Destination(server.id, chat.channel_id) if chat else None


def _may_be_a_nickname(value: object) -> bool:
    return isinstance(value, str) and not _IDENTIFIER.fullmatch(value.strip())
