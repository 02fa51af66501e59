"""Where a send is aimed, by its arguments."""

from host_core import Destination, Place, ServerInfo, ToolCall
from mcpl_host_slack.conversations import bare_id, by_id, by_name, by_user
from mcpl_host_slack.replies import Replies


def aim(server: ServerInfo, call: ToolCall, replies: Replies) -> Place | Destination | None:
    if (destination := _conversation(server, call)) is None:
        return None
    parent = call.arguments.get("messageId")
    match call.server_tool:
        case "send_message" | "send_dm":
            return Place(destination)
        case "upload_file" if parent in (None, ""):
            return Place(destination)
        case "reply_message" | "upload_file" if isinstance(parent, str) and parent:
            # Slack asks for a parent's ts, and does not say where a post under a reply lands.
            return destination if replies.has(destination, parent) else Place(destination, parent)
    return destination


def _conversation(server: ServerInfo, call: ToolCall) -> Destination | None:
    if call.server_tool == "send_dm":
        return by_user(server, call.arguments.get("userId"))
    # The server hands this to Slack as it is, and Slack also takes a user's id or a name.
    named = call.arguments.get("channelId")
    named = bare_id(named) or named
    return by_id(server, named) or by_user(server, named) or by_name(server, named)
