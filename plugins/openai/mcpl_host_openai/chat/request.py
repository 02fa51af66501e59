"""Writes a Chat Completions request."""

from collections.abc import Iterator, Sequence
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
    text_of,
)
from host_core.providers import Rules, with_options
from mcpl_host_openai.content import (
    MAX_IMAGE_BASE64_BYTES,
    data_url,
    function_of,
    images_of,
    invocation_of,
    output_of,
)


def _is_ours(thinking: Thinking) -> bool:
    return thinking.provider == "openai" and "message_fields" in thinking.data


RULES = Rules(
    call_id_pattern=r"[!-~]{1,40}",
    max_image_base64_bytes=MAX_IMAGE_BASE64_BYTES,
    takes_thinking=_is_ours,
)


def write_request(request: ModelRequest, settings: ModelSettings) -> dict[str, Any]:
    """`request.messages` already keep to `RULES`."""
    body: dict[str, Any] = {
        "model": settings.name,
        "stream": True,
        "stream_options": {"include_usage": True},
        "messages": list(_messages(request)),
    }
    if "max_completion_tokens" not in settings.options:
        # The older name, because a server that does not know the newer one silently ignores it.
        body["max_tokens"] = request.max_output_tokens or settings.max_output_tokens
    if request.tools:
        body["tools"] = [{"type": "function", "function": function_of(t)} for t in request.tools]
    return with_options(body, settings.options)


def options_after(complaint: str, settings: ModelSettings) -> dict[str, Any]:
    """OpenAI's reasoning models, behind a gateway, refuse `max_tokens` and name its successor."""
    if "max_tokens" in complaint and "max_completion_tokens" in complaint:
        return {"max_completion_tokens": settings.max_output_tokens}
    return {}


def _messages(request: ModelRequest) -> Iterator[dict[str, Any]]:
    if request.system.strip():
        yield {"role": "system", "content": request.system}
    for message in request.messages:
        if message.role == "user":
            yield from _results_then_user(message)
        else:
            yield _assistant(message)


def _assistant(message: Message) -> dict[str, Any]:
    written: dict[str, Any] = {"role": "assistant", "content": text_of(message.content)}
    for block in message.content:
        match block:
            case Thinking():
                written.update(block.data["message_fields"])
            case ToolCall():
                call = {"id": block.id, "type": "function", "function": invocation_of(block)}
                written.setdefault("tool_calls", []).append(call)
    return written


def _results_then_user(message: Message) -> Iterator[dict[str, Any]]:
    """A tool message holds only text, and nothing may come between two of them."""
    from_user: list[Block] = []
    for block in message.content:
        if not isinstance(block, ToolResult):
            from_user.append(block)
            continue
        output = output_of(block)
        if images := images_of(output):
            output += (Text("[images follow the results]"),)
            from_user += [Text(f"[images from call {block.call_id}]"), *images]
        yield {"role": "tool", "tool_call_id": block.call_id, "content": text_of(output)}
    if from_user:
        yield {"role": "user", "content": _user_content(from_user)}


def _user_content(blocks: Sequence[Block]) -> str | list[dict[str, Any]]:
    if not images_of(blocks):
        return text_of(blocks)  # Many chat templates cannot render a list.
    return [
        {"type": "image_url", "image_url": {"url": data_url(block)}}
        if isinstance(block, Image)
        else {"type": "text", "text": text_of([block])}
        for block in blocks
    ]
