"""The wire format of OpenAI's Responses API, used without storing anything on the server."""

from collections.abc import AsyncIterable, Iterator, Sequence
from typing import Any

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
    stream_error,
    string_in,
    usage_of,
)

# Writing a request.


def _can_send_back(thinking: Thinking) -> bool:
    """Returns whether this is a phase label or encrypted reasoning from the Responses API.

    Reasoning without its encrypted content would refer to an item that the server never stored.
    """
    data = thinking.data
    return thinking.provider == "openai" and ("phase" in data or "encrypted_content" in data)


_RULES = Rules(
    call_id_pattern=r"[a-zA-Z0-9_-]{1,64}",
    max_image_base64_bytes=MAX_IMAGE_BASE64_BYTES,
    takes_thinking=_can_send_back,
)


def _write_request(request: ModelRequest, settings: ModelSettings) -> dict[str, Any]:
    """Returns the body of a request. `request.messages` must already satisfy `_RULES`."""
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
    return body


def _ask_for_no_reasoning(body: dict[str, Any], settings: ModelSettings) -> None:
    """Stops asking for encrypted reasoning, which a model that does not reason may refuse."""
    body["include"] = []


def _items(message: Message) -> Iterator[dict[str, Any]]:
    return _results_then_user(message) if message.role == "user" else _assistant(message)


def _assistant(message: Message) -> Iterator[dict[str, Any]]:
    """Yields an assistant message's input items, with each phase label back on its text."""
    label: dict[str, Any] = {}
    for block in message.content:
        match block:
            case Thinking(data={"phase": phase}):
                label = {"phase": phase}
            case Thinking():
                yield dict(block.data)
            case Text(text):
                # OpenAI needs no type here, but llama.cpp refuses the item without one.
                yield {"type": "message", "role": "assistant", "content": text, **label}
                label = {}
            case ToolCall():
                yield {"type": "function_call", "call_id": block.id, **invocation_of(block)}


def _results_then_user(message: Message) -> Iterator[dict[str, Any]]:
    """Yields an item for each tool result, and then one user message with everything else."""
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
    """Returns the output limit, raising a request's own to the API's minimum of 16."""
    asked = request.max_output_tokens
    return max(asked, 16) if asked else settings.max_output_tokens


# Reading a reply.


async def _read_reply(events: AsyncIterable[dict[str, Any]], timer: IdleTimer) -> Answer:
    """Assembles a reply from the stream's events. Raises `ModelError` if it ended abnormally."""
    items: list[dict[str, Any]] = []
    response: dict[str, Any] | None = None
    async for event in events:
        timer.reset(is_writing=bool(event.get("delta")))
        match event.get("type"):
            case "response.output_item.done":
                items.append(event["item"])
            case "response.completed" | "response.incomplete":
                response = event["response"]
            case "response.failed":
                raise stream_error(event["response"].get("error"))
            case "error":
                raise stream_error(event)
    if response is None:
        raise ModelError("The model's reply was cut short.", "transient")
    reason = (response.get("incomplete_details") or {}).get("reason")
    truncated = reason == "max_output_tokens"
    if response.get("status") == "incomplete" and not truncated:
        raise ModelError(f"The model's API stopped the reply: {reason}.", "refused")
    parts = [part for item in items or response.get("output") or [] for part in _parts(item)]
    usage = usage_of(response.get("usage") or {}, "input_tokens", "output_tokens")
    return Answer(ModelReply(tuple(parts), usage=usage, truncated=truncated))


def _parts(item: dict[str, Any]) -> Iterator[Text | Thinking | ToolCall]:
    """Converts one output item to the host's blocks, and skips an item of an unknown type."""
    match item["type"]:
        case "reasoning":
            # Keep only what can be sent back: the API refuses some fields, such as `status`.
            kept = {key: item[key] for key in ("type", "id", "encrypted_content") if item.get(key)}
            yield Thinking("openai", kept | {"summary": item.get("summary") or []})
        case "message":
            if phase := item.get("phase"):
                # The phase must be sent back with this text, and `Text` has no field for it.
                yield Thinking("openai", {"phase": phase})
            yield Text("".join(p.get("text") or p.get("refusal") or "" for p in item["content"]))
        case "function_call":
            if not (name := string_in(item, "name")):
                raise KeyError("name")
            yield ToolCall(string_in(item, "call_id"), name, unparsed=string_in(item, "arguments"))


RESPONSES = Dialect(
    path="/responses",
    rules=_RULES,
    write_request=_write_request,
    read_reply=_read_reply,
    workarounds=(Workaround("encrypted content is not supported", _ask_for_no_reasoning),),
)
