"""The wire format of Chat Completions, as other vendors' servers implement it."""

import json
from collections.abc import AsyncIterable, Iterator, Sequence
from typing import Any

from attrs import define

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
    text_of,
)
from host_core.providers import IdleTimer, Rules, with_options
from mcpl_host_openai.common import (
    MAX_IMAGE_BASE64_BYTES,
    Dialect,
    data_url,
    function_of,
    images_of,
    invocation_of,
    output_of,
    string_in,
    usage_of,
)

# The finish reasons which mean that the reply was cut short.
_UNFINISHED = (None, "error", "abort", "insufficient_system_resource")


# Writing a request.


def _can_send_back(thinking: Thinking) -> bool:
    """Returns whether this reasoning came from Chat Completions."""
    return thinking.provider == "openai" and "message_fields" in thinking.data


_RULES = Rules(
    call_id_pattern=r"[!-~]{1,40}",
    max_image_base64_bytes=MAX_IMAGE_BASE64_BYTES,
    takes_thinking=_can_send_back,
)


def _write_request(request: ModelRequest, settings: ModelSettings) -> dict[str, Any]:
    """Returns the body of a request. `request.messages` must already satisfy `_RULES`."""
    body: dict[str, Any] = {
        "model": settings.name,
        "stream": True,
        "stream_options": {"include_usage": True},
        "messages": list(_messages(request)),
    }
    if "max_completion_tokens" not in settings.options:
        # Use the older name, because a server that does not know the newer one silently ignores it.
        body["max_tokens"] = request.max_output_tokens or settings.max_output_tokens
    if request.tools:
        body["tools"] = [{"type": "function", "function": function_of(t)} for t in request.tools]
    return with_options(body, settings.options)


def _options_after(error_message: str, settings: ModelSettings) -> dict[str, Any]:
    """Returns the option `max_completion_tokens` if the error asks for it.

    OpenAI's reasoning models, which may be behind a gateway, refuse `max_tokens` and name this
    replacement.
    """
    if "max_tokens" in error_message and "max_completion_tokens" in error_message:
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
    """Yields a tool message for each result, and then one user message with everything else.

    A tool message holds only text, and nothing may come between two of them, so the results' images
    go in the user message.
    """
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


# Reading a reply.


async def _read_reply(chunks: AsyncIterable[dict[str, Any]], timer: IdleTimer) -> ModelReply:
    """Assembles a reply from the stream's chunks. Raises `ModelError` if it did not end properly.

    The SDK's own accumulator is not used because it needs indexes that some servers leave out.
    """
    text = ""
    reasoning = _Reasoning()
    calls = _Calls()
    counts: dict[str, Any] = {}
    finish_reason = None
    async for chunk in chunks:
        counts = chunk.get("usage") or counts
        for choice in chunk.get("choices") or []:
            if choice.get("index"):
                continue  # This is an alternative reply, which the `n` option asked for.
            delta = choice.get("delta") or {}
            text += delta.get("content") or delta.get("refusal") or ""
            reasoning.add(delta)
            for fragment in delta.get("tool_calls") or []:
                calls.add(fragment)
            finish_reason = string_in(choice, "finish_reason") or finish_reason
            timer.reset(is_writing=_has_tokens(delta))
    if finish_reason in _UNFINISHED:
        raise ModelError("The model's reply was cut short.", "transient")
    if finish_reason == "content_filter":
        raise ModelError("The model's API stopped the reply: content_filter.", "refused")
    content: list[Text | Thinking | ToolCall] = [*reasoning.blocks(), Text(text), *calls.blocks()]
    usage = usage_of(counts, "prompt_tokens", "completion_tokens")
    return ModelReply(tuple(content), usage=usage, truncated=finish_reason == "length")


def _has_tokens(delta: dict[str, Any]) -> bool:
    """Returns whether a delta holds text, readable reasoning or part of a call's arguments."""
    details, calls = delta.get("reasoning_details") or [], delta.get("tool_calls") or []
    return (
        any(map(delta.get, ("content", "refusal", "reasoning_content", "reasoning")))
        or any(detail.get("text") or detail.get("summary") for detail in details)
        or any((call.get("function") or {}).get("arguments") for call in calls)
    )


class _Reasoning:
    """Collects streamed reasoning under the field that the server used, and expects it back in."""

    def __init__(self) -> None:
        self._fields: dict[str, Any] = {}

    def add(self, delta: dict[str, Any]) -> None:
        for field in ("reasoning_content", "reasoning"):
            if isinstance(text := delta.get(field), str) and text:
                self._fields[field] = self._fields.get(field, "") + text
        for fragment in delta.get("reasoning_details") or []:
            details = self._fields.setdefault("reasoning_details", [])
            if details and _continues(details[-1], fragment):
                _extend(details[-1], fragment)
            else:
                details.append({**fragment})

    def blocks(self) -> list[Thinking]:
        return [Thinking("openai", {"message_fields": self._fields})] if self._fields else []


def _continues(detail: dict[str, Any], fragment: dict[str, Any]) -> bool:
    """Returns whether `fragment` is more of the text in `detail`.

    The pieces have to be joined, because a signature is valid only for the whole text.
    """
    is_text = detail.get("type") in ("reasoning.text", "reasoning.summary")
    return is_text and all(detail.get(key) == fragment.get(key) for key in ("type", "index"))


def _extend(detail: dict[str, Any], fragment: dict[str, Any]) -> None:
    """Appends a fragment's text to `detail`, and copies its other non-empty fields over."""
    for key, value in fragment.items():
        if value:
            detail[key] = (detail.get(key) or "") + value if key in ("text", "summary") else value


@define
class _Call:
    """A tool call, or a fragment of one, with its arguments still as text."""

    id: str = ""
    name: str = ""
    arguments: str = ""


class _Calls:
    """Joins streamed fragments into tool calls, even if indexes and ids are missing or repeated."""

    def __init__(self) -> None:
        self._in_order: list[_Call] = []
        self._open: dict[int | None, _Call] = {}

    def add(self, fragment: dict[str, Any]) -> None:
        function = fragment.get("function") or {}
        arguments = function.get("arguments") or ""
        piece = _Call(
            string_in(fragment, "id"),
            string_in(function, "name"),
            arguments if isinstance(arguments, str) else json.dumps(arguments),
        )
        index = fragment.get("index")
        call = self._open.get(index)
        if call is None or _starts_another(piece, call):
            call = _Call()
            self._in_order.append(call)
        # A fragment without an index belongs to the call that was last written to.
        self._open[index] = self._open[None] = call
        call.id = call.id or piece.id
        call.name = call.name or piece.name
        call.arguments += piece.arguments

    def blocks(self) -> list[ToolCall]:
        return [ToolCall(call.id, call.name, unparsed=call.arguments) for call in self._in_order]


def _starts_another(piece: _Call, call: _Call) -> bool:
    """Returns whether `piece` begins a new call, as opposed to continuing `call`."""
    if not (piece.name and call.name):
        return False
    if piece.name != call.name or piece.id not in ("", call.id):
        return True
    # Either the server repeats the name in every fragment, or the same tool is called again.
    is_closing_fragment = bool(piece.id) and not piece.arguments
    return _is_json(call.arguments) and not is_closing_fragment


def _is_json(text: str) -> bool:
    try:
        json.loads(text)
    except ValueError:
        return False
    return True


CHAT = Dialect(
    path="/chat/completions",
    rules=_RULES,
    write_request=_write_request,
    read_reply=_read_reply,
    options_after=_options_after,
)
