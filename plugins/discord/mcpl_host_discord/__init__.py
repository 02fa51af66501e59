"""Teaches mcpl-host the Discord server."""

from host_core import Family, hookimpl
from send_tool_specs import SendTool

FAMILY = "discord"


@hookimpl
def mcpl_families() -> list[Family]:
    return [Family(FAMILY, server_names=("discord-mcpl",))]


@hookimpl
def mcpl_send_tools() -> list[SendTool]:
    return [
        SendTool("send_message", words=("content",), silences=True, family=FAMILY),
        SendTool("reply_message", words=("content",), silences=True, family=FAMILY),
        SendTool("send_dm", words=("content",), silences=True, family=FAMILY),
        SendTool("edit_message", words=("content",), silences=False, family=FAMILY),
    ]
