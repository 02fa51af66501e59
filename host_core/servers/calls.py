"""Calls a server's tool."""

from collections.abc import Callable

from attrs import evolve

from host_core.servers.server import Server
from host_core.values.content import Text, ToolCall, ToolResult, failure
from host_core.values.parsing import Invalid
from host_core.values.text import redacted
from host_core.wire import shapes
from host_core.wire.errors import RpcError


async def call_tool(
    server: Server, call: ToolCall, on_late: Callable[[ToolResult], object] | None = None
) -> ToolResult:
    """Any answer is a result. Raises `NotSent` or `NoAnswer` if there is none."""

    def read(answer: object) -> ToolResult:
        if isinstance(answer, RpcError):
            return failure(call, f"The server answered with an error: {answer}")
        try:
            result = shapes.tool_result(call.id, answer)
        except Invalid as error:
            return failure(call, f"The server's answer is malformed: {error}")
        return _without_secrets(result, server) if result.is_error else result

    params = {"name": call.server_tool, "arguments": dict(call.arguments)}
    late = (lambda answer: on_late(read(answer))) if on_late else None
    try:
        return read(await server.request("tools", "tools/call", params, on_late=late))
    except RpcError as error:
        return read(error)


def _without_secrets(result: ToolResult, server: Server) -> ToolResult:
    """An error often quotes the request that failed, token and all."""
    blocks = result.content
    clean = (Text(redacted(b.text, server.secrets)) if isinstance(b, Text) else b for b in blocks)
    return evolve(result, content=tuple(clean))


def not_sent(call: ToolCall, reason: object) -> ToolResult:
    return failure(call, f"The call was not made: {reason}" + "." * (str(reason)[-1:] != "?"))


def unanswered(call: ToolCall, reason: object) -> ToolResult:
    return failure(call, f"Outcome unknown: {reason}. The call may or may not have taken effect.")
