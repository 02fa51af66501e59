"""Teaches mcpl-host the Telegram server."""

from host_core import Family, hookimpl
from send_tool_specs import SendTool

FAMILY = "telegram"


@hookimpl
def mcpl_families() -> list[Family]:
    return [Family(FAMILY, server_names=("telegram",))]


@hookimpl
def mcpl_send_tools() -> list[SendTool]:
    return [
        SendTool("send_message", words=("message",), silences=True, family=FAMILY),
        SendTool("reply_to_message", words=("text",), silences=True, family=FAMILY),
        SendTool("send_file", words=("caption",), silences=False, family=FAMILY),
        SendTool("send_album", words=("caption",), silences=False, family=FAMILY),
        SendTool("send_scheduled_message", words=("message",), silences=False, family=FAMILY),
        SendTool("create_poll", words=("question",), silences=False, family=FAMILY),
        SendTool("edit_message", words=("new_text",), silences=False, family=FAMILY),
    ]
