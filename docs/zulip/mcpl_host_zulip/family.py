"""Declares the Zulip family and its send tools."""

from host_core import Family, hookimpl
from send_tool_specs import SendTool

# The tools that post a new message. `edit_message` carries text too, but only changes an old one.
SENDS = ("send_message", "send_dm")


@hookimpl
def mcpl_families() -> list[Family]:
    return [Family("zulip", server_names=("zulip-mcp-server",), quirks=("topic_as_thread",))]


@hookimpl
def mcpl_send_tools() -> list[SendTool]:
    return [
        SendTool("send_message", words=("content",), silences=True, family="zulip"),
        SendTool("send_dm", words=("content",), silences=True, family="zulip"),
        SendTool("edit_message", words=("content",), silences=False, family="zulip"),
    ]
