"""Writes a request to the Messages API."""

from collections.abc import Sequence
from typing import Any

from host_core import (
    Block,
    Image,
    Message,
    ModelRequest,
    ModelSettings,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    ToolSpec,
)
from host_core.providers import Rules, with_options


def _is_signed(thinking: Thinking) -> bool:
    """A block that the output limit cut short has no signature, and cannot be sent back."""
    data = thinking.data
    return thinking.provider == "anthropic" and bool(data.get("signature") or data.get("data"))


RULES = Rules(
    call_id_pattern=r"[a-zA-Z0-9_-]{1,64}",
    max_image_base64_bytes=5 * 2**20,
    takes_thinking=_is_signed,
)


def write_request(request: ModelRequest, settings: ModelSettings) -> dict[str, Any]:
    """`request.messages` already keep to `RULES`."""
    body: dict[str, Any] = {
        "model": settings.name,
        "max_tokens": _max_tokens(request, settings),
        "stream": True,
        "messages": [_message(message) for message in request.messages],
    }
    if request.system.strip():
        body["system"] = [_block(Text(request.system))]
    if request.tools:
        body["tools"] = [_tool(tool) for tool in request.tools]
    body = with_options(body, settings.options)
    _mark_for_caching(body)
    if body.get("thinking", {}).get("type") == "enabled" and not _may_think(request.messages):
        del body["thinking"]
    return body


def _mark_for_caching(body: dict[str, Any]) -> None:
    """Sets the four breakpoints that the API allows.

    The last but one is where the previous request ended. The API looks only a few blocks back
    from a breakpoint, and a round of parallel calls can add more than that.
    """
    marker = body.pop("cache_control", {"type": "ephemeral"})
    user_contents = [each["content"] for each in body["messages"] if each["role"] == "user"]
    for blocks in (body.get("tools"), body.get("system"), *user_contents[-2:]):
        if blocks:
            blocks[-1]["cache_control"] = marker


def _may_think(messages: Sequence[Message]) -> bool:
    """Thinking on a budget cannot be switched on in a loop of calls that began without it."""
    may_think = True
    for message in reversed(messages):
        if message.role == "assistant":
            may_think = isinstance(message.content[0], Thinking)
        elif not isinstance(message.content[0], ToolResult):
            break
    return may_think


def _tool(tool: ToolSpec) -> dict[str, Any]:
    return {"name": tool.name, "description": tool.description, "input_schema": tool.input_schema}


def _message(message: Message) -> dict[str, Any]:
    return {"role": message.role, "content": [_block(block) for block in message.content]}


def _block(block: Block) -> dict[str, Any]:
    match block:
        case Text(text):
            return {"type": "text", "text": text}
        case Image(mime_type, data):
            source = {"type": "base64", "media_type": mime_type, "data": data}
            return {"type": "image", "source": source}
        case Thinking():
            return dict(block.data)
        case ToolCall(call_id, name, arguments):
            return {"type": "tool_use", "id": call_id, "name": name, "input": arguments}
        case ToolResult(call_id, content, is_error):
            return {
                "type": "tool_result",
                "tool_use_id": call_id,
                "content": [_block(part) for part in content],
                "is_error": is_error,
            }
    raise TypeError(f"{type(block).__name__} cannot be sent to a model")


def _max_tokens(request: ModelRequest, settings: ModelSettings) -> int:
    # It has to be more than any budget for thinking.
    asked = None if "thinking" in settings.options else request.max_output_tokens
    return asked or settings.max_output_tokens
