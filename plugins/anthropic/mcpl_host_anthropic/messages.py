"""The wire format of Anthropic's Messages API: writes a request, and reads the streamed reply."""

import json
import re
from collections.abc import AsyncIterable, Iterable, Iterator, Sequence
from typing import Any

from attrs import evolve

from host_core import (
    Block,
    Image,
    Message,
    ModelError,
    ModelReply,
    ModelRequest,
    ModelSettings,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
)
from host_core.providers import IdleTimer, Rules, with_options

_TOKEN_FIELDS = ("text", "thinking", "partial_json")
_STREAMED_FIELDS = (*_TOKEN_FIELDS, "signature")

# How an error names an image in a message, or in one of the message's tool results.
_IMAGE_PATH = re.compile(
    r"\bmessages\.(\d{1,6})\.content\.(\d{1,6})(?:(?:\.tool_result)?\.content\.(\d{1,6}))?"
    r"(?:\.image|\.source|:)"
)


# Writing a request.


def _is_signed(thinking: Thinking) -> bool:
    """Returns whether this is Anthropic's own signed or redacted thinking, which can be sent back.

    A block that the output limit cut short has no signature.
    """
    data = thinking.data
    return thinking.provider == "anthropic" and bool(data.get("signature") or data.get("data"))


RULES = Rules(
    call_id_pattern=r"[a-zA-Z0-9_-]{1,64}",
    max_image_base64_bytes=5 * 2**20,
    takes_thinking=_is_signed,
)


def write_request(request: ModelRequest, settings: ModelSettings) -> dict[str, Any]:
    """Returns the body of a request. `request.messages` must already satisfy `RULES`."""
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
    """Sets the four cache breakpoints that the API allows.

    They follow the tools, the system prompt and the last two user messages. The earlier of those
    two is where the previous request ended. It needs its own breakpoint because the API looks only
    a few blocks back from each one, and a round of parallel calls can add more than that.
    """
    marker = body.pop("cache_control", {"type": "ephemeral"})
    user_contents = [each["content"] for each in body["messages"] if each["role"] == "user"]
    for blocks in (body.get("tools"), body.get("system"), *user_contents[-2:]):
        if blocks:
            blocks[-1]["cache_control"] = marker


def _may_think(messages: Sequence[Message]) -> bool:
    """Returns False during a loop of tool calls that began without thinking.

    The API does not allow thinking with a token budget to be switched on in such a loop.
    """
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
    return {"role": message.role, "content": [_block(block) for block in _blocks_sent(message)]}


def _blocks_sent(message: Message) -> list[Block]:
    """Returns a message's blocks, with the images of failed results moved after all the results.

    The API takes only text in a result with `is_error`, and nothing may come between two results.
    """
    results: list[Block] = []
    moved: list[Block] = []
    others: list[Block] = []
    for block in message.content:
        if not isinstance(block, ToolResult):
            others.append(block)
        elif block.is_error and (images := [b for b in block.content if isinstance(b, Image)]):
            texts = (part for part in block.content if isinstance(part, Text))
            results.append(evolve(block, content=(*texts, Text("[images follow the results]"))))
            moved += [Text(f"[images from call {block.call_id}]"), *images]
        else:
            results.append(block)
    return results + moved + others


def image_named(error_message: str, request: ModelRequest) -> Image | None:
    """Returns the image of `request` that an error names by its path, if there is one."""
    if not (path := _IMAGE_PATH.search(error_message)):
        return None
    message, position, position_in_result = path.groups()
    try:
        block = _blocks_sent(request.messages[int(message)])[int(position)]
        if position_in_result and isinstance(block, ToolResult):
            block = block.content[int(position_in_result)]
    except IndexError:  # A gateway may have changed the request.
        return None
    return block if isinstance(block, Image) else None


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
    """Returns the output limit, which is the request's own unless thinking is configured.

    The limit must exceed the thinking budget, and the request's own may be too small for that.
    """
    asked = None if "thinking" in settings.options else request.max_output_tokens
    return asked or settings.max_output_tokens


# Reading a reply.


async def read_reply(events: AsyncIterable[dict[str, Any]], timer: IdleTimer) -> ModelReply:
    """Assembles a reply from the stream's events. Raises `ModelError` if it did not end properly.

    The SDK's own accumulator is not used because it completes unfinished JSON, which would let a
    call that was cut off run.
    """
    blocks: dict[int, dict[str, Any]] = {}
    counts: dict[str, Any] = {}
    stop_reason = None
    stopped = False
    async for event in events:
        timer.reset(is_writing=_has_tokens(event))
        match event.get("type"):
            case "message_start":
                counts |= _token_counts(event["message"])
            case "content_block_start":
                blocks[event["index"]] = event["content_block"]
            case "content_block_delta":
                _apply_delta(blocks[event["index"]], event["delta"])
            case "message_delta":
                counts |= _token_counts(event)
                stop_reason = _string_in(event["delta"], "stop_reason") or stop_reason
            case "message_stop":
                stopped = True
    if not (stopped and stop_reason):
        raise ModelError("The model's reply was cut short.", "transient")
    if stop_reason == "model_context_window_exceeded":
        raise ModelError("The model's context filled up before its reply ended.", "context")
    if stop_reason in ("refusal", "schema_enforcement_failed"):
        raise ModelError(f"The model's API stopped the reply: {stop_reason}.", "refused")
    content = tuple(_parts(blocks.values()))
    return ModelReply(content, usage=_usage(counts), truncated=stop_reason == "max_tokens")


def _has_tokens(event: dict[str, Any]) -> bool:
    """Returns whether an event holds text, readable thinking or part of a call's input."""
    return any(map((event.get("delta") or {}).get, _TOKEN_FIELDS))


def _apply_delta(block: dict[str, Any], delta: dict[str, Any]) -> None:
    for field in _STREAMED_FIELDS:
        if delta.get(field):
            block[field] = (block.get(field) or "") + delta[field]


def _parts(blocks: Iterable[dict[str, Any]]) -> Iterator[Text | Thinking | ToolCall]:
    """Converts the API's content blocks to the host's, and skips those of unknown types."""
    for block in blocks:
        match block["type"]:
            case "text":
                yield Text(_string_in(block, "text"))
            case "thinking" | "redacted_thinking":
                yield Thinking("anthropic", block)
            case "tool_use":
                # Some compatible servers send the whole input with the start of the block.
                whole = json.dumps(block["input"]) if block.get("input") else ""
                arguments = _string_in(block, "partial_json") or whole
                call_id, name = _string_in(block, "id"), _string_in(block, "name")
                yield ToolCall(call_id, name, unparsed=arguments)


def _string_in(holder: dict[str, Any], field: str) -> str:
    """Returns a field's text, or "" if it has none. Raises `TypeError` for any other value."""
    value = holder.get(field) or ""
    if not isinstance(value, str):
        raise TypeError(f"{field} is not a string")
    return value


def _token_counts(holder: dict[str, Any]) -> dict[str, Any]:
    """Returns an event's non-zero token counts, so that merging never erases an earlier count."""
    return {name: count for name, count in (holder.get("usage") or {}).items() if count}


def _usage(counts: dict[str, Any]) -> Usage:
    """Converts the API's counts, adding the cached tokens that its `input_tokens` leaves out."""
    read = int(counts.get("cache_read_input_tokens", 0))
    written = int(counts.get("cache_creation_input_tokens", 0))
    return Usage(
        input_tokens=int(counts.get("input_tokens", 0)) + read + written,
        output_tokens=int(counts.get("output_tokens", 0)),
        cache_read_tokens=read,
        cache_write_tokens=written,
    )
