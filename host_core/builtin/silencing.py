"""The default rules for where a send tool posts, and whether it did.

They read `channelId` and `threadId` from the call and its result. The kernel uses the answer to
hold prose for the place where the tool has spoken.
"""

from collections.abc import Mapping

from host_core import (
    Destination,
    Place,
    SendOutcome,
    ServerInfo,
    ToolCall,
    ToolResult,
    hookimpl,
)


@hookimpl
def mcpl_aim(server: ServerInfo, call: ToolCall) -> Place | Destination | None:
    return _where(server, call.arguments)


@hookimpl
def mcpl_read_send(server: ServerInfo, call: ToolCall, result: ToolResult | None) -> SendOutcome:
    # A tool can fail after it has posted all or part of the words, so an error proves nothing.
    if result is None or result.is_error:
        return SendOutcome("maybe")
    answered = _where(server, result.fields)
    aim = _where(server, call.arguments)
    # If the result names only the channel, the thread is taken from the call.
    names_the_thread = isinstance(aim, Place) and aim.destination == answered
    return SendOutcome("yes", aim if names_the_thread else answered)


def _where(server: ServerInfo, fields: Mapping[str, object]) -> Place | Destination | None:
    """Returns the registered channel, and any thread, that a call's or a result's fields name."""
    if type(fields.get("channelId")) not in (str, int):
        return None
    if (channel := server.find(str(fields["channelId"]))) is None:
        return None
    thread_id = fields.get("threadId")
    if thread_id and isinstance(thread_id, str):
        return Place(channel.destination, thread_id)
    return channel.destination
