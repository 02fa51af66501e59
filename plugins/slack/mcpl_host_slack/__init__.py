"""Teaches mcpl-host the Slack server."""

from host_core import Family, hookimpl
from send_tool_specs import SendTool

FAMILY = "slack"


@hookimpl
def mcpl_families() -> list[Family]:
    return [Family(FAMILY, server_names=("slack-mcpl",))]


@hookimpl
def mcpl_send_tools() -> list[SendTool]:
    return [
        SendTool("send_message", words=("content",), silences=True, family=FAMILY),
        SendTool("reply_message", words=("content",), silences=True, family=FAMILY),
        SendTool("send_dm", words=("content",), silences=True, family=FAMILY),
        SendTool("edit_message", words=("content",), silences=False, family=FAMILY),
        SendTool("upload_file", words=("comment",), silences=False, family=FAMILY),
    ]
