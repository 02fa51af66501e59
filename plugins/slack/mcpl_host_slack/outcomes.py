"""What a send's answer proves."""

from host_core import Place, SendOutcome, ServerInfo, ToolCall, ToolResult
from mcpl_host_slack import conversations
from mcpl_host_slack.aiming import aim
from mcpl_host_slack.failures import surely_posted_nothing
from mcpl_host_slack.replies import Replies


def read(
    server: ServerInfo, call: ToolCall, result: ToolResult | None, replies: Replies
) -> SendOutcome:
    where = aim(server, call, replies)
    if result is None:
        return SendOutcome("maybe", where)
    if result.is_error:
        return SendOutcome("no" if surely_posted_nothing(result.text) else "maybe", where)
    if call.server_tool == "edit_message":
        return SendOutcome("yes", where)

    answer = result.fields
    if call.server_tool == "send_dm" and (
        dm := conversations.by_id(server, answer.get("channelId"))
    ):
        where = Place(dm)
    # Older builds answer with an empty id when Slack named no message.
    posted_id = answer.get("fileId" if call.server_tool == "upload_file" else "messageId")
    if not (isinstance(posted_id, str) and posted_id):
        return SendOutcome("maybe", where)
    if call.server_tool == "reply_message" and isinstance(where, Place):
        replies.add(where.destination, posted_id)
    return SendOutcome("yes", where)
