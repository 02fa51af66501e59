"""What the Responses API and Chat Completions share: an interface, content formats and errors."""

import json
import re
from collections.abc import AsyncIterable, Awaitable, Callable, Iterable, Mapping
from typing import Any, Literal, TypeAlias

from attrs import frozen
from openai import APIConnectionError, APIError, APIStatusError

from host_core import (
    Block,
    Image,
    ModelError,
    ModelReply,
    ModelRequest,
    ModelSettings,
    Text,
    ToolCall,
    ToolResult,
    ToolSpec,
    Usage,
)
from host_core.providers import IdleTimer, Rules, failure_of, says_too_long

MAX_IMAGE_BASE64_BYTES = 20 * 2**20

_Cause: TypeAlias = Literal["quota", "length", "images", "thinking"]

# Tests that recognise a failure's cause in the body of an error. The first match wins.
_WORDING: dict[_Cause, Callable[[str], object]] = {
    "quota": re.compile(
        r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded", re.I
    ).search,
    "length": says_too_long,
    "images": re.compile(r"image|multimodal", re.I).search,
    "thinking": re.compile(
        r"reasoning|thinking|signature|extra_content|encrypted.content|'rs_", re.I
    ).search,
}
# A bad key, no credit, a spend limit or an unknown model, which some servers report with status 400
# or 403. Gateways pass on other vendors' wording.
_NEEDS_A_PERSON = re.compile(
    r"api key (not valid|expired)|(incorrect|invalid)[ _]api[ _]key"
    r"|credit balance|(out of|any|all available) credits"
    r"|reached your specified .{0,20}usage limits|budget has been exceeded|key limit exceeded"
    r"|model[ _](not[ _]found|not exist|decommissioned)|not a valid model|invalid model (name|id)",
    re.IGNORECASE,
)
# Only the start of a message is searched for those, since the rest may quote the conversation.
_OPENING_LENGTH = 200
_BLAMES_THE_REQUEST = re.compile(r"invalid|image|policy|mismatch")
# An error that recommends the Responses API, or that rules out Chat Completions. One that first
# names a message may only be quoting that message.
_WANTS_RESPONSES = re.compile(
    r"\b(use|only|requires?)\b[^.]{0,40}(/responses|responses api)"
    r"|\bnot (supported|accessible) .{0,80}chat/completions",
    re.IGNORECASE,
)
_MESSAGE_PATH = re.compile(r"\bmessages[\[.]\d")


@frozen
class Workaround:
    """A change to requests that some servers need and others refuse.

    It is used once a server has answered with an error whose body matches the pattern `error`.
    `apply` changes a request's body in place, before the operator's options are added.
    """

    error: str
    apply: Callable[[dict[str, Any], ModelSettings], None]


@frozen
class Answer:
    """A reply, and whether the server that sent it identified itself as Ollama."""

    reply: ModelReply
    is_from_ollama: bool = False


@frozen(kw_only=True)
class Dialect:
    """The parts that differ between OpenAI's two APIs.

    `write_request` leaves out the operator's options. `read_reply` tells the timer whether the
    model is writing. `workarounds` are tried in order.
    """

    path: str
    rules: Rules
    write_request: Callable[[ModelRequest, ModelSettings], dict[str, Any]]
    read_reply: Callable[[AsyncIterable[dict[str, Any]], IdleTimer], Awaitable[Answer]]
    workarounds: tuple[Workaround, ...]


# Content that both APIs write in the same way.


def function_of(tool: ToolSpec) -> dict[str, Any]:
    """Returns a tool's definition as a function."""
    return {"name": tool.name, "description": tool.description, "parameters": tool.input_schema}


def invocation_of(call: ToolCall) -> dict[str, Any]:
    """Returns a call's name, and its arguments as JSON text."""
    arguments = json.dumps(call.arguments, ensure_ascii=False, default=dict)
    return {"name": call.name, "arguments": arguments}


def output_of(result: ToolResult) -> tuple[Block, ...]:
    """Returns a result's content, marked in text if it failed: neither API has a flag for that."""
    return (Text("[error]"), *result.content) if result.is_error else result.content


def images_of(blocks: Iterable[Block]) -> list[Image]:
    return [block for block in blocks if isinstance(block, Image)]


def usage_of(counts: dict[str, Any], input_field: str, output_field: str) -> Usage:
    """Converts token counts, whose input and output fields each API names differently."""
    details = counts.get(f"{input_field}_details") or {}
    return Usage(
        input_tokens=int(counts.get(input_field) or 0),
        output_tokens=int(counts.get(output_field) or 0),
        cache_read_tokens=int(details.get("cached_tokens") or 0),
        cache_write_tokens=int(details.get("cache_write_tokens") or 0),
    )


def string_in(holder: dict[str, Any], field: str) -> str:
    """Returns a field's text, or "" if it has none. Raises `TypeError` for any other value."""
    value = holder.get(field) or ""
    if not isinstance(value, str):
        raise TypeError(f"{field} is not a string")
    return value


def data_url(image: Image) -> str:
    return f"data:{image.mime_type};base64,{image.data}"


# Errors.


def model_error(error: Exception) -> ModelError | None:
    """Returns the `ModelError` for one of the SDK's exceptions, or None for any other."""
    match error:
        case APIStatusError():
            return _classified(error.status_code, error.body, error.response.headers)
        case APIConnectionError():
            cause = error.__cause__ or error
            return ModelError(f"The connection to the model failed: {cause!r}", "transient")
        case APIError():
            return stream_error(error.body)
    return None


def wrong_api_error(error: APIError) -> ModelError | None:
    """Returns a fatal `ModelError` if an error from Chat Completions asks for the Responses API.

    Such an error often speaks of tools and of reasoning, but leaving either out is not the remedy.
    If it speaks of images, the model can still answer without them, so it is not fatal.
    """
    if isinstance(error, APIStatusError) and error.status_code not in (400, 404, 422):
        return None
    explanation = _explanation(error.body)
    opening = _MESSAGE_PATH.split(explanation[: 2 * _OPENING_LENGTH])[0]
    if _WORDING["images"](opening) or not _WANTS_RESPONSES.search(opening):
        return None
    return ModelError(
        'This model needs the Responses API, so set model.api = "responses" (for a fallback, set '
        f"api in its own table). The API answered: {explanation}"
    )


def stream_error(body: object) -> ModelError:
    """Returns the `ModelError` for an error that arrived inside a stream.

    The HTTP status of the stream is 200, so a status is inferred from the error's code and type.
    """
    fields = body if isinstance(body, Mapping) else {}
    code = str(fields.get("code"))
    if re.fullmatch(r"[45]\d\d", code):
        status = int(code)
    elif "rate_limit" in code:
        status = 429
    else:
        status = 400 if _BLAMES_THE_REQUEST.search(f"{code} {fields.get('type')}") else 500
    return _classified(status, body, {})


def _classified(status: int, body: object, headers: Mapping[str, str]) -> ModelError:
    """Classifies an error that the API reported, by its status and its wording."""
    match body:
        case [{"error": error}, *_]:  # Gemini puts its error in a list.
            body = error
    explanation = _explanation(body)
    if status == 429 and explanation.startswith("Request too large"):
        # This one request is over the account's tokens for a minute, so waiting cannot help.
        return ModelError(f"The model's API answered 429: {explanation}", "context")
    return failure_of(status, explanation, headers, about=_cause(status, body, explanation))


def _explanation(body: object) -> str:
    """Returns an error's message, with the details that only its other fields give."""
    if not isinstance(body, Mapping):
        return str(body)
    message = str(body.get("message", body))
    match body:
        case {"metadata": {"raw": raw}} if raw:  # OpenRouter keeps the vendor's own error here.
            return f"{message}: {raw}"
        case {"param": str(param)} if param not in message and param != "None":
            return f"{param}: {message}"
    return message


def _cause(status: int, body: object, explanation: str) -> _Cause | None:
    """Returns the cause that an error's wording shows. `quota` is any that needs a person."""
    code = body.get("code") if isinstance(body, Mapping) else None
    # The words of a proxy's web page, or of a call that the model got wrong, are no evidence.
    if status in (401, 402) or explanation.startswith("<") or code == "tool_use_failed":
        return None
    if _NEEDS_A_PERSON.search(f"{code} {explanation[:_OPENING_LENGTH]}"):
        return "quota"
    text = str(body)
    return next((cause for cause, shows in _WORDING.items() if shows(text)), None)
