"""The mcpl-host plugin for Telegram: the family, its send tools and its hooks.

The hooks call `inbound` for what the server sends to the host, `sending` and `escaping` for what
the agent posts, `arguments` for the chats that a tool call names, and `login_codes` to hide those
codes. `channels` converts between Telegram's ids and channels. `privacy` answers the questions that
circles ask, and `authors` finds the messages whose author's id proves nothing. `export` reads
Telegram Desktop's export.
"""

from typing import Any, Literal

from host_core import (
    Channel,
    Destination,
    Family,
    ImportFormat,
    Inbound,
    Limits,
    Manifest,
    Place,
    PluginContext,
    Privacy,
    PublishWith,
    SendOutcome,
    ServerInfo,
    ToolCall,
    ToolResult,
    hookimpl,
)
from mcpl_host_telegram import (
    arguments,
    authors,
    escaping,
    export,
    inbound,
    login_codes,
    privacy,
    sending,
)
from send_tool_specs import SendTool

FAMILY = "telegram"

_STANZA = """\
[servers.telegram]
command = ["uv", "--directory", "telegram-mcpL", "run", "main.py"]  # a clone of the server
request_seconds = 120  # older builds load every dialog before they answer
# The server's other tools can read every chat, delete messages and change the account.
allow_tools = ["send_message", "reply_to_message", "send_reaction", "create_poll"]
env.TELEGRAM_API_ID = "${TELEGRAM_API_ID}"
env.TELEGRAM_API_HASH = "${TELEGRAM_API_HASH}"
env.TELEGRAM_SESSION_STRING = "${TELEGRAM_SESSION_STRING}"
"""

_INSTALL = (
    "Install uv (https://docs.astral.sh/uv/), clone https://github.com/anima-research/telegram-mcpL"
    " and run `uv sync` in the clone. Do not install `telegram-mcp` from PyPI, which is a different"
    " project."
)

_SEND_TOOLS = (
    SendTool("send_message", words=("message",), silences=True, family=FAMILY),
    SendTool("reply_to_message", words=("text",), silences=True, family=FAMILY),
    SendTool("send_file", words=("caption",), silences=False, family=FAMILY),
    SendTool("send_album", words=("caption",), silences=False, family=FAMILY),
    SendTool("send_scheduled_message", words=("message",), silences=False, family=FAMILY),
    SendTool("create_poll", words=("question",), silences=False, family=FAMILY),
    SendTool("edit_message", words=("new_text",), silences=False, family=FAMILY),
)

# The server marks most of these itself, but not all, and a build may mark none.
_DESTRUCTIVE_TOOLS = (
    # These change messages, chats, people's rights, contacts or the account.
    *("delete_*", "remove_*", "clear_*", "edit_*", "set_*", "update_*", "create_*", "add_*"),
    *("ban_*", "unban_*", "block_*", "unblock_*", "promote_*", "demote_*", "toggle_*"),
    *("pin_*", "unpin_*", "mute_*", "unmute_*", "archive_*", "unarchive_*", "reorder_*"),
    *("enable_*", "disable_*", "mark_as_read"),
    # These join, leave or invite. The server marks the last two as read-only, but they make a link.
    *("join_*", "leave_*", "subscribe_*", "import_*", "invite_*"),
    *("export_chat_invite", "get_invite_link"),
    # These can act in any chat, and the host checks only where a send tool is aimed.
    *("forward_*", "send_voice", "send_sticker", "send_gif", "send_contact", "send_reaction"),
    *("save_draft", "press_inline_button", "vote_poll"),
    # These read or write the server's files, or post later.
    *("send_file", "send_album", "upload_file", "download_media", "send_scheduled_message"),
)


@hookimpl
def mcpl_families() -> list[Family]:
    quirks = (
        *inbound.QUIRKS,
        *sending.QUIRKS,
        *escaping.QUIRKS,
        *login_codes.QUIRKS,
        *privacy.QUIRKS,
    )
    family = Family(
        FAMILY,
        server_names=("telegram",),
        quirks=quirks,
        stanza=_STANZA,
        install=_INSTALL,
        destructive_tools=_DESTRUCTIVE_TOOLS,
    )
    return [family]


@hookimpl
def mcpl_send_tools() -> tuple[SendTool, ...]:
    return _SEND_TOOLS


@hookimpl
def mcpl_import_formats() -> list[ImportFormat]:
    return [
        ImportFormat(name="telegram", family=FAMILY, recognises=export.recognises, read=export.read)
    ]


@hookimpl
def mcpl_read_manifest(server: ServerInfo, manifest: Manifest) -> Manifest | None:
    return inbound.read_manifest(server, manifest)


@hookimpl
def mcpl_read_channel(server: ServerInfo, channel: Channel) -> Channel:
    return privacy.with_visibility(inbound.read_channel(server, channel))


@hookimpl
def mcpl_find_channel(server: ServerInfo, message: Inbound) -> Channel | None:
    return inbound.find_channel(server, message)


@hookimpl
def mcpl_read_message(server: ServerInfo, message: Inbound, context: PluginContext) -> Inbound:
    message = authors.with_unverified_tag(server, message, context)
    return inbound.read_message(server, message) or privacy.with_transcript_chat(server, message)


@hookimpl
def mcpl_privacy(channel: Channel) -> Privacy:
    return privacy.of_channel(channel)


@hookimpl
def mcpl_reads(server: ServerInfo, call: ToolCall) -> list[Destination] | Literal["all"]:
    return privacy.reads(server, call)


@hookimpl
def mcpl_ignore(server: ServerInfo, message: Inbound) -> bool | None:
    return login_codes.should_drop(server, message) or None


@hookimpl
def mcpl_rewrite_call(
    server: ServerInfo, call: ToolCall, context: PluginContext
) -> dict[str, Any] | None:
    if translated := arguments.translate(server, call):
        return translated
    return arguments.with_id_of_own_room(server, call, context.turn) if _is_send(call) else None


@hookimpl
def mcpl_guard(server: ServerInfo | None, call: ToolCall) -> str | None:
    if server is None:
        return None
    return arguments.refuse_mixed_accounts(server, call) or login_codes.refuse(server, call)


@hookimpl
def mcpl_rewrite(text: str, server: ServerInfo, call: ToolCall | None) -> str | None:
    return escaping.rewrite(server, text, call)


@hookimpl
def mcpl_limits(call: ToolCall | None) -> Limits | None:
    return sending.limits(call) if call is None or _is_send(call) else None


@hookimpl
def mcpl_carry(server: ServerInfo, place: Place, reply_to: str | None) -> PublishWith | str | None:
    return sending.carry(server, place, reply_to)


@hookimpl
def mcpl_aim(server: ServerInfo, call: ToolCall) -> Place | Destination | None:
    # The server may look up `+42` as a phone number, and so reach someone other than the user 42.
    return None if "+" in str(call.arguments.get("chat_id")) else sending.aim(server, call)


@hookimpl
def mcpl_read_send(server: ServerInfo, call: ToolCall, result: ToolResult | None) -> SendOutcome:
    """Reads the result of any send tool, including one that the operator declared.

    The host's default reading relies on `isError`, which this server's tools do not set when
    they fail.
    """
    return sending.read_send(server, call, result)


@hookimpl
def mcpl_retry_after(error: str) -> float | None:
    return sending.retry_after(error)


def _is_send(call: ToolCall) -> bool:
    """Returns whether the call is to one of the send tools that this plugin declares."""
    return any(tool.name == call.server_tool for tool in _SEND_TOOLS)
