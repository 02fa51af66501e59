"""The wire format of Chat Completions, as other vendors' servers implement it.

Vendors add fields to a reply and expect them back. They are stored as `Thinking` blocks, each with
one of these keys:

- `message_fields`: fields of the assistant's message, such as `reasoning_content`;
- `call_fields`: fields of the tool call that follows the block, such as Gemini's `extra_content`.
  The block is tied to its call by position, because the call's id may be replaced;
- `content_part`: a thinking part of the message's content, as Mistral sends it.
"""

import json
from collections.abc import AsyncIterable, Iterator, Sequence
from typing import Any

from attrs import Factory, define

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
from host_core.providers import IdleTimer, Rules
from mcpl_host_openai.common import (
    MAX_IMAGE_BASE64_BYTES,
    Answer,
    Dialect,
    Workaround,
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

_THINKING_KEYS = ("message_fields", "call_fields", "content_part")


# Writing a request.


def _can_send_back(thinking: Thinking) -> bool:
    """Returns whether this reasoning came from Chat Completions."""
    return thinking.provider == "openai" and any(key in thinking.data for key in _THINKING_KEYS)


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
    return body


def _messages(request: ModelRequest) -> Iterator[dict[str, Any]]:
    if request.system.strip():
        yield {"role": "system", "content": request.system}
    for message in request.messages:
        if (text := _only_text(message)) is not None:
            yield {"role": message.role, "content": text}
        elif message.role == "user":
            yield from _results_then_user(message)
        else:
            yield _assistant(message)


def _only_text(message: Message) -> str | None:
    """Returns the text of a message that has nothing else, as nearly all in a long chat do."""
    texts = [block.text for block in message.content if type(block) is Text]
    return "\n".join(texts) if len(texts) == len(message.content) else None


def _assistant(message: Message) -> dict[str, Any]:
    text = text_of(message.content)
    written: dict[str, Any] = {"role": "assistant", "content": text}
    thinking_parts: list[dict[str, Any]] = []
    call_fields: dict[str, Any] = {}
    for block in message.content:
        match block:
            case Thinking(data={"message_fields": fields}):
                written.update(fields)
            case Thinking(data={"content_part": part}):
                thinking_parts.append(part)
            case Thinking(data={"call_fields": fields}):
                call_fields = fields
            case ToolCall():
                call = {"id": block.id, "type": "function", "function": invocation_of(block)}
                written.setdefault("tool_calls", []).append({**call, **call_fields})
                call_fields = {}
    if thinking_parts:
        written["content"] = thinking_parts + _as_parts(text)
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


# Changing a request for the servers that ask for it. A stored message may lack reasoning or a
# signature: another model may have written it, or the host may have left them out to save tokens.


def _use_max_completion_tokens(body: dict[str, Any], settings: ModelSettings) -> None:
    """Renames the output limit for OpenAI's reasoning models, which may be behind a gateway."""
    if body.pop("max_tokens", None):
        body["max_completion_tokens"] = settings.max_output_tokens


def _fill_missing_signatures(body: dict[str, Any], settings: ModelSettings) -> None:
    """Gives unsigned calls the value that Google documents for calls that Gemini did not write.

    Gemini signs and checks only the first call of a message.
    """
    for message in body["messages"]:
        for call in message.get("tool_calls", [])[:1]:
            extra = call.get("extra_content", {})
            google = {"thought_signature": "skip_thought_signature_validator"}
            call["extra_content"] = {**extra, "google": {**google, **extra.get("google", {})}}


def _fill_missing_reasoning(body: dict[str, Any], settings: ModelSettings) -> None:
    """Adds `reasoning_content` where it is missing. It is a space, since Kimi refuses ""."""
    for message in body["messages"]:
        if message["role"] == "assistant":
            message.setdefault("reasoning_content", " ")


def _fill_empty_reasoning(body: dict[str, Any], settings: ModelSettings) -> None:
    """Replaces empty reasoning, for a server that sends it and then refuses to take it back."""
    for message in body["messages"]:
        if message.get("reasoning_content") == "":
            message["reasoning_content"] = " "


def _says_missing(field: str) -> str:
    """Returns a pattern for the errors which say that a message lacks a field."""
    return rf"missing.{{0,30}}{field}|{field}.{{0,60}}(missing|required|must be passed back)"


_WORKAROUNDS = (
    Workaround(
        "max_tokens.{0,200}max_completion_tokens|max_completion_tokens.{0,200}max_tokens",
        _use_max_completion_tokens,
    ),
    Workaround(_says_missing("thought.?signature"), _fill_missing_signatures),
    Workaround(_says_missing("reasoning.content"), _fill_missing_reasoning),
    Workaround(_says_missing("reasoning.content"), _fill_empty_reasoning),
)


# Reading a reply.


async def _read_reply(chunks: AsyncIterable[dict[str, Any]], timer: IdleTimer) -> Answer:
    """Assembles a reply from the stream's chunks. Raises `ModelError` if it did not end properly.

    The SDK's own accumulator is not used because it needs indexes that some servers leave out.
    """
    content = _Content()
    reasoning = _Reasoning()
    calls = _Calls()
    counts: dict[str, Any] = {}
    finish_reason = None
    is_from_ollama = False
    async for chunk in chunks:
        counts = chunk.get("usage") or counts
        is_from_ollama |= chunk.get("system_fingerprint") == "fp_ollama"
        for choice in chunk.get("choices") or []:
            if choice.get("index"):
                continue  # This is an alternative reply, which the `n` option asked for.
            delta = choice.get("delta") or {}
            content.add(delta)
            reasoning.add(delta)
            for fragment in delta.get("tool_calls") or []:
                calls.add(fragment)
            finish_reason = string_in(choice, "finish_reason") or finish_reason
            timer.reset(is_writing=_has_tokens(delta))
    if finish_reason in _UNFINISHED:
        raise ModelError("The model's reply was cut short.", "transient")
    if finish_reason == "content_filter":
        raise ModelError("The model's API stopped the reply: content_filter.", "refused")
    blocks = (*reasoning.blocks(), *content.blocks(), *calls.blocks())
    usage = usage_of(counts, "prompt_tokens", "completion_tokens")
    reply = ModelReply(blocks, usage=usage, truncated=finish_reason == "length")
    return Answer(reply, is_from_ollama)


def _has_tokens(delta: dict[str, Any]) -> bool:
    """Returns whether a delta holds text, readable reasoning or part of a call's arguments."""
    details, calls = delta.get("reasoning_details") or [], delta.get("tool_calls") or []
    return (
        any(map(delta.get, ("content", "refusal", "reasoning_content", "reasoning")))
        or any(detail.get("text") or detail.get("summary") for detail in details)
        or any((call.get("function") or {}).get("arguments") for call in calls)
    )


class _Content:
    """Collects the streamed `content`, and keeps the reasoning in it apart from the text."""

    def __init__(self) -> None:
        self._text: list[str] = []
        self._thinking: list[str] = []
        self._thinking_fields: dict[str, Any] = {}
        self._is_after_a_thought = False

    def add(self, delta: dict[str, Any]) -> None:
        parts = _as_parts(delta.get("content") or delta.get("refusal"))
        for part in parts:
            if part.get("type") == "thinking":
                self._thinking.append(_text_in(_as_parts(part.get("thinking"))))
                self._thinking_fields |= {key: value for key, value in part.items() if value}
        text = _text_in(parts)
        # Gemini marks the summaries of its thoughts, and does not need them back. The tag that
        # closes them comes with the start of the answer.
        if _is_thought(delta):
            text = text.partition("</thought>")[2]
            self._is_after_a_thought = True
        elif text and self._is_after_a_thought:
            text = text.removeprefix("</thought>")
            self._is_after_a_thought = False
        self._text.append(text)

    def blocks(self) -> Iterator[Thinking | Text]:
        if thinking := "".join(self._thinking):
            part = self._thinking_fields | {"thinking": _as_parts(thinking)}
            yield Thinking("openai", {"content_part": part})
        yield Text("".join(self._text))


def _as_parts(content: str | list[dict[str, Any]] | None) -> list[dict[str, Any]]:
    """Returns content, which may be a string or a list of typed parts, as such a list."""
    if not content:
        return []
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _text_in(parts: list[dict[str, Any]]) -> str:
    """Joins the text parts. Parts of other types, such as citations, are skipped."""
    return "".join(
        string_in(part, "text") or string_in(part, "refusal")
        for part in parts
        if part.get("type", "text") in ("text", "output_text", "refusal")
    )


def _is_thought(delta: dict[str, Any]) -> bool:
    match delta:
        case {"extra_content": {"google": {"thought": True}}}:
            return True
    return False


def _merge_extra_content(fields: dict[str, Any], piece: dict[str, Any]) -> None:
    """Adds the `extra_content` of a delta, or of a call's fragment, to `fields`.

    Gemini's mark for a thought is left out. It describes one delta, and not the whole message.
    """
    extra = piece.get("extra_content")
    for vendor, added in extra.items() if isinstance(extra, dict) else ():
        if isinstance(added, dict):
            earlier = fields.get("extra_content", {}).get(vendor, {})
            added = earlier | {k: v for k, v in added.items() if v and k != "thought"}
        if added:
            fields.setdefault("extra_content", {})[vendor] = added


class _Reasoning:
    """Collects streamed reasoning by field, because it must be sent back in the same field."""

    def __init__(self) -> None:
        self._fields: dict[str, Any] = {}

    def add(self, delta: dict[str, Any]) -> None:
        for field in ("reasoning_content", "reasoning"):
            # DeepSeek wants `reasoning_content` back even when it is empty.
            if isinstance(text := delta.get(field), str) and (text or field == "reasoning_content"):
                self._fields[field] = self._fields.get(field, "") + text
        _merge_extra_content(self._fields, delta)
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
    fields: dict[str, Any] = Factory(dict)


class _Calls:
    """Joins streamed fragments into tool calls, even if indexes and ids are missing or repeated."""

    def __init__(self) -> None:
        self._in_order: list[_Call] = []
        self._open: dict[int | None, _Call] = {}
        self._by_id: dict[str, _Call] = {}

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
        if piece.id and not piece.name and (call is None or call.id != piece.id):
            call = self._by_id.get(piece.id, call)
        if call is None or _starts_another(piece, call):
            call = _Call()
            self._in_order.append(call)
        # A fragment without an index belongs to the call that was last written to.
        self._open[index] = self._open[None] = call
        call.id = call.id or piece.id
        call.name = call.name or piece.name
        call.arguments += piece.arguments
        _merge_extra_content(call.fields, fragment)
        self._by_id[call.id] = call

    def blocks(self) -> Iterator[Thinking | ToolCall]:
        for call in self._in_order:
            if call.fields:
                yield Thinking("openai", {"call_fields": call.fields})
            yield ToolCall(call.id, call.name, unparsed=call.arguments)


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
    workarounds=_WORKAROUNDS,
)
