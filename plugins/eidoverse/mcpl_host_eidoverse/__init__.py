"""Teaches mcpl-host the Eidoverse server."""

from host_core import Family, hookimpl
from send_tool_specs import SendTool

FAMILY = "eidoverse"


@hookimpl
def mcpl_families() -> list[Family]:
    return [Family(FAMILY, server_names=("eidoverse-worlds",))]


@hookimpl
def mcpl_send_tools() -> list[SendTool]:
    return [
        SendTool("say", words=("text",), silences=True, family=FAMILY),
        SendTool("whisper", words=("text",), silences=True, family=FAMILY),
    ]
