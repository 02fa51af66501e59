"""Says where a send is aimed, and where it landed."""

from host_core import Destination, Place, SendOutcome, ServerInfo, ToolCall, ToolResult, hookimpl
from mcpl_host_telegram.answers import read_answer
from mcpl_host_telegram.chat_ids import account_named
from mcpl_host_telegram.chats import Chat


@hookimpl
def mcpl_aim(server: ServerInfo, call: ToolCall) -> Place | Destination | None:
    account = account_named(server, call.arguments.get("account"))
    chat = account.named(call.arguments.get("chat_id")) if account else None
    return _within(server, chat, call) if chat else None


@hookimpl
def mcpl_read_send(server: ServerInfo, call: ToolCall, result: ToolResult | None) -> SendOutcome:
    """Of the operator's rows too, since no tool of this server marks a failure as an error."""
    answer = read_answer(result)
    account = account_named(server, call.arguments.get("account"))
    if account and answer.chat_id is not None:
        return SendOutcome(answer.posted, _within(server, account.signed(answer.chat_id), call))
    return SendOutcome(answer.posted, mcpl_aim(server, call))


def _within(server: ServerInfo, chat: Chat, call: ToolCall) -> Place | Destination:
    destination = Destination(server.id, chat.channel_id)
    return destination if chat.may_have_topics and not _goes_to_root(call) else Place(destination)


def _goes_to_root(call: ToolCall) -> bool:
    """A reply or an edit is in its message's topic, which neither call nor answer names."""
    if call.server_tool in ("send_file", "send_album"):
        return call.arguments.get("topic_id") is None  # It may be the id of any message.
    return call.server_tool in ("send_message", "send_scheduled_message", "create_poll")
