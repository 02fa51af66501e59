"""The family: its name, its quirks and its send tools."""

from host_core import Family, hookimpl
from send_tool_specs import SendTool

FAMILY = "telegram"

UNADVERTISED_MESSAGES = "unadvertised_messages"
UNREGISTERED_CHATS = "unregistered_chats"
TAGS_FROM_METADATA = "tags_from_metadata"
ROOT_IS_EXACT = "root_is_exact"
TOPICS_BY_REPLY = "topics_by_reply"

_STANZA = """\
[servers.telegram]
command = ["uv", "--directory", "telegram-mcpL", "run", "main.py"]  # a clone of the server
request_seconds = 120  # older builds load every dialog before they answer
env.TELEGRAM_API_ID = "${TELEGRAM_API_ID}"
env.TELEGRAM_API_HASH = "${TELEGRAM_API_HASH}"
env.TELEGRAM_SESSION_STRING = "${TELEGRAM_SESSION_STRING}"
"""

SEND_TOOLS = (
    SendTool("send_message", words=("message",), silences=True, family=FAMILY),
    SendTool("reply_to_message", words=("text",), silences=True, family=FAMILY),
    SendTool("send_file", words=("caption",), silences=False, family=FAMILY),
    SendTool("send_album", words=("caption",), silences=False, family=FAMILY),
    SendTool("send_scheduled_message", words=("message",), silences=False, family=FAMILY),
    SendTool("create_poll", words=("question",), silences=False, family=FAMILY),
    SendTool("edit_message", words=("new_text",), silences=False, family=FAMILY),
)


@hookimpl
def mcpl_families() -> list[Family]:
    quirks = (
        UNADVERTISED_MESSAGES,
        UNREGISTERED_CHATS,
        TAGS_FROM_METADATA,
        ROOT_IS_EXACT,
        TOPICS_BY_REPLY,
    )
    return [Family(FAMILY, server_names=("telegram",), quirks=quirks, stanza=_STANZA)]


@hookimpl
def mcpl_send_tools() -> tuple[SendTool, ...]:
    return SEND_TOOLS
