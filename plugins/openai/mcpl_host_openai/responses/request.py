"""Writes a request to the Responses API."""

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
    """Reasoning without its encrypted content refers to an item that was never stored."""
    data = thinking.data
    return thinking.provider == "openai" and ("phase" in data or "encrypted_content" in data)


RULES = Rules(
    call_id_pattern=r"[a-zA-Z0-9_-]{1,64}",
    max_image_base64_bytes=MAX_IMAGE_BASE64_BYTES,
    takes_thinking=_is_ours,
)


def write_request(request: ModelRequest, settings: ModelSettings) -> dict[str, Any]:
    """`request.messages` already keep to `RULES`."""
    body: dict[str, Any] = {
        "model": settings.name,
        "max_output_tokens": _max_output_tokens(request, settings),
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "input": [item for message in request.messages for item in _items(message)],
    }
    if request.system.strip():
        body["instructions"] = request.system
    if request.tools:
        # Strict mode would make every optional argument of a server's tool a required one.
        body["tools"] = [
            {"type": "function", "strict": False, **function_of(tool)} for tool in request.tools
        ]
    return with_options(body, settings.options)


def options_after(complaint: str, settings: ModelSettings) -> dict[str, Any]:
    """A model that does not reason may refuse to be asked for its reasoning."""
    return {"include": []} if "encrypted content is not supported" in complaint.lower() else {}


def _items(message: Message) -> Iterator[dict[str, Any]]:
    return _results_then_user(message) if message.role == "user" else _assistant(message)


def _assistant(message: Message) -> Iterator[dict[str, Any]]:
    label: dict[str, Any] = {}
    for block in message.content:
        match block:
            case Thinking(data={"phase": phase}):
                label = {"phase": phase}
            case Thinking():
                yield dict(block.data)
            case Text(text):
                yield {"role": "assistant", "content": text, **label}
                label = {}
            case ToolCall():
                yield {"type": "function_call", "call_id": block.id, **invocation_of(block)}


def _results_then_user(message: Message) -> Iterator[dict[str, Any]]:
    for block in message.content:
        if isinstance(block, ToolResult):
            output = _content(output_of(block))
            yield {"type": "function_call_output", "call_id": block.call_id, "output": output}
    if from_user := [block for block in message.content if not isinstance(block, ToolResult)]:
        yield {"role": "user", "content": _content(from_user)}


def _content(blocks: Sequence[Block]) -> str | list[dict[str, Any]]:
    if not images_of(blocks):
        return text_of(blocks)
    return [
        {"type": "input_image", "image_url": data_url(block), "detail": "auto"}
        if isinstance(block, Image)
        else {"type": "input_text", "text": text_of([block])}
        for block in blocks
    ]


def _max_output_tokens(request: ModelRequest, settings: ModelSettings) -> int:
    asked = request.max_output_tokens
    return max(asked, 16) if asked else settings.max_output_tokens  # The API takes no fewer.
