"""Classifies a model API's failures for the kernel, and recovers from rejected blocks.

APIs agree on what HTTP statuses mean but word their errors differently, so each provider reads its
own API's wording and passes the conclusion to `failure_of`. The wordings for a prompt that is too
long are shared, in `says_too_long`, because the same servers and gateways offer several APIs.

Only the API can tell that some stored blocks are unacceptable. An image may be corrupt, or the
model may not support images. Thinking is signed, and may stop being valid when the model, the key
or the earlier messages change. Repeating such a request would never help, so `RejectedBlocks` sends
it again without those blocks.
"""

import json
import math
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence, Set
from contextlib import suppress
from email.utils import parsedate_to_datetime
from json import JSONDecodeError
from typing import Literal, TypeAlias

from attrs import evolve

from host_core import Block, Image, Message, ModelError, ModelReply, Thinking, ToolResult, ToolSpec
from host_core.clock import SYSTEM_CLOCK
from host_core.providers.request import image_placeholder

_MAX_MESSAGE_LENGTH = 1000

# A bare "too many tokens" or "token limit exceeded" is not here, since rate limits say those too.
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)"
    r"|(prompt|input)( token length)?[ _](is[ _])?too[ _]long"
    r"|maximum (model|prompt|allowed input) length"
    r"|(prompt|input)( token count| length| tokens)[ (\w,)]{0,24} exceeds? the "
    r"(maximum|(model |configured )?limit)"
    r"|(prompt|input) exceeds (the )?max(imum)? (length|number of tokens)"
    r"|model token limit|too many input tokens|range of input length"
    r"|reduce the length of the messages|tokens in request more than max"
    r"|`inputs` tokens \+ `max_new_tokens` must be",
    re.IGNORECASE,
)

# Where an error turns to the messages or to a call, either of which it may go on to quote.
_CONVERSATION = re.compile(
    r"(?<![\w-])((messages|input|contents)[\[./]\d|(tool|function)[ _](call|use)s?\b)"
    r"|did not match schema",
    re.IGNORECASE,
)
_TOOL_NAME = re.compile(
    r"\b(?:function|tool) \W{0,3}([\w-]+)"
    r"|(?<![\w-])([\w-]+)(?:` functionDeclaration|: tool parameter)"
)
_TOOL_PATH = re.compile(
    r"\btools[\[./](\d{1,6})(?:\]|(?=:|[./]\w))(?!\.function_?declarations)"
    r"|(?:\btools\[(\d{1,6})\]\.)?function_?declarations\[(\d{1,6})\]",
    re.IGNORECASE,
)
_TOO_MANY_TOOLS = re.compile(
    r"(too many|maximum( number of)?|(at most|more than|maximum of|limit of) \d+) "
    r"(tools|functions|function declarations)"
    r"|\btools\W{1,6}(array too long|maximum number|list should have at most)",
    re.IGNORECASE,
)
_LIMIT = re.compile(r"(?:maximum|at most|more than|limit)[^\d.]{1,30}(\d{1,6})\b", re.IGNORECASE)
_USUAL_MAX_TOOLS = 128

# Each image that an error names costs another request, so only this many are left out one by one.
_MAX_NAMED_IMAGES = 8

_BlockType: TypeAlias = type[Image] | type[Thinking]


# Classifying a failure.


def says_too_long(text: str) -> bool:
    """Returns whether an error's text says that the prompt is too long for the model."""
    return _TOO_LONG.search(text) is not None


def failure_of(
    status: int,
    explanation: str,
    headers: Mapping[str, str],
    *,
    about: Literal["quota", "length", "images", "thinking"] | None = None,
    image: Image | None = None,
) -> ModelError:
    """Returns the `ModelError` for an HTTP error response.

    `about` is the cause that the provider recognised in the error's wording, if any. `quota` is
    anything that only a person can mend, such as an empty balance, and is fatal. `length` means
    that the prompt was too long. After `images` or `thinking`, `ResilientModel` sends the request
    again without those blocks. It treats status 413 like `images`, and reports the prompt as too
    long if leaving them out does not help. If an error about `images` names one of the request's
    images, pass it as `image`, and only that one is left out.

    Otherwise the status decides. 408, 409, 429 and 5xx are transient, with the delay that `headers`
    ask for. 400, 403, 422 and 451 are refusals, and the rest are fatal.
    """
    message = f"The model's API answered {status}: {explanation}"
    if about == "quota":
        return ModelError(message)
    if about == "length" and status != 429:  # A rate limit may advise a shorter prompt.
        return ModelError(message, "context")
    if status == 413:
        return _Rejection(ModelError(message, "context"), Image)
    failure = ModelError(message, "refused" if status in (400, 403, 422, 451) else "fatal")
    if status in (408, 409, 429) or status >= 500:
        failure = ModelError(
            message, "transient", _retry_after(headers), may_be_refusal=status == 500
        )
    # When a model does not support images, some servers answer 404 and some answer 500.
    if about in ("images", "thinking") and status in (400, 404, 422, 500):
        if about == "images":
            return _Rejection(failure, Image, image)
        return _Rejection(failure, Thinking)
    return failure


def default_error(error: Exception) -> ModelError:
    """Returns the `ModelError` for an exception that the provider did not recognise."""
    match error:
        case ModelError():
            return error
        case JSONDecodeError():
            return ModelError("The model's reply was garbled.", "transient")
    return ModelError(f"The request to the model failed: {error!r}")


def blaming_tools(error: ModelError, tools: Sequence[ToolSpec]) -> ModelError:
    """Returns the error with `rejected_tool` or `max_tools` set, if it is about the tools sent.

    An error about a tool quotes its name and schema, so a word such as `spend_limit` can make a
    provider take it for something else. Status 400 is therefore examined whatever its kind.
    """
    message = str(error)
    is_bad_request = message.startswith("The model's API answered 400:")
    if not (is_bad_request or error.kind in ("refused", "context")):
        return error
    complaint = _CONVERSATION.split(message, maxsplit=1)[0]
    if name := _tool_named(complaint, tools) or _tool_at_path(complaint, tools):
        return ModelError(message, rejected_tool=name)
    if error.kind == "refused" and _TOO_MANY_TOOLS.search(complaint):
        stated = [int(each) for each in _LIMIT.findall(complaint)]
        if limits := [each for each in stated or [_USUAL_MAX_TOOLS] if 0 < each < len(tools)]:
            return ModelError(message, max_tools=max(limits))
    return error


def _tool_named(complaint: str, tools: Sequence[ToolSpec]) -> str | None:
    """Returns the tool that a complaint about a schema names.

    A name is more reliable than an index, because a gateway may add tools of its own.
    """
    if "schema" not in complaint.lower():
        return None
    names = {tool.name for tool in tools}
    mentioned = (after or before for after, before in _TOOL_NAME.findall(complaint))
    return next((name for name in mentioned if name in names), None)


def _tool_at_path(complaint: str, tools: Sequence[ToolSpec]) -> str | None:
    """Returns the tool at the first path in a complaint, such as `tools.13.name` or `tools[13]`.

    Gemini groups its tools. The same one is `tools[0].function_declarations[13]` if they are all in
    one group, and `tools[13].function_declarations[0]` if each has its own.
    """
    if not (path := _TOOL_PATH.search(complaint)):
        return None
    plain, group, in_group = (int(each) for each in path.groups("0"))
    index = plain or in_group or group
    return tools[index].name if index < len(tools) else None


def redacted(error: ModelError, key: str | None) -> ModelError:
    """Returns the error with the API key removed from its message, and the message shortened.

    A server may quote the key that it refuses, or answer with a whole page of HTML.
    """
    message = str(error).replace(key, "[API key]") if key else str(error)
    message = message[:_MAX_MESSAGE_LENGTH]
    return ModelError(
        message,
        error.kind,
        error.retry_after,
        may_be_refusal=error.may_be_refusal,
        rejected_tool=error.rejected_tool,
        max_tools=error.max_tools,
    )


def _retry_after(headers: Mapping[str, str]) -> float | None:
    """Returns the delay in seconds that the headers ask for, or None if they give no valid one."""
    headers = {name.lower(): value for name, value in headers.items()}
    seconds = math.nan
    with suppress(KeyError, ValueError):
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif headers["retry-after"].endswith("GMT"):
            seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - SYSTEM_CLOCK.now()
        else:
            seconds = float(headers["retry-after"])
    return max(seconds, 0) if math.isfinite(seconds) else None


# Retrying without the blocks that the API rejected.


class _Rejection(ModelError):
    """A failure that the API blames on one type of block, either images or thinking.

    `image` is the one image that the API named, if it named one.
    """

    def __init__(
        self, error: ModelError, block_type: _BlockType, image: Image | None = None
    ) -> None:
        super().__init__(
            str(error), error.kind, error.retry_after, may_be_refusal=error.may_be_refusal
        )
        self.block_type = block_type
        self.image = image


class RejectedBlocks:
    """Remembers which blocks the API rejected, so that later requests succeed at once."""

    def __init__(self) -> None:
        self._fingerprints: set[int] = set()

    async def send_without(
        self, messages: Sequence[Message], send: Callable[[list[Message]], Awaitable[ModelReply]]
    ) -> ModelReply:
        """Sends the messages, leaving out more blocks after each rejection until one try succeeds.

        Unless a rejection names one image, all blocks of its type are left out. They are remembered
        only if the request then succeeds.
        """
        left_out = set(self._fingerprints)
        rejections = 0
        while True:
            remaining = [_without(each, left_out) if left_out else each for each in messages]
            try:
                reply = await send(remaining)
            except _Rejection as rejection:
                rejections += 1
                named = rejection.image if rejections <= _MAX_NAMED_IMAGES else None
                suspects = _suspects(remaining, rejection.block_type, named)
                if not suspects:
                    raise
                left_out |= suspects
            else:
                self._fingerprints |= left_out
                return reply


def _suspects(messages: Sequence[Message], block_type: _BlockType, named: Image | None) -> set[int]:
    """Returns the fingerprints of the blocks to leave out after a rejection."""
    every = _fingerprints(messages, block_type)
    if named and _fingerprint(named) in every:
        return {_fingerprint(named)}
    # The newest message's images matter most, so try dropping the older blocks first.
    return _fingerprints(messages[:-1], block_type) or every


def _fingerprints(messages: Iterable[Message], block_type: _BlockType) -> set[int]:
    blocks = (block for message in messages for block in _flattened(message))
    return {_fingerprint(block) for block in blocks if isinstance(block, block_type)}


def _fingerprint(block: Image | Thinking) -> int:
    if isinstance(block, Image):
        return hash(block.data)
    return hash(json.dumps(block.data, sort_keys=True, default=dict))


def _flattened(message: Message) -> Iterator[Block]:
    """Yields a message's blocks, with each tool result replaced by the blocks inside it."""
    for block in message.content:
        yield from block.content if isinstance(block, ToolResult) else [block]


def _without(message: Message, left_out: Set[int]) -> Message:
    """Returns the message without the blocks in `left_out`. An image leaves a placeholder."""

    def is_left_out(block: Block) -> bool:
        return isinstance(block, Image | Thinking) and _fingerprint(block) in left_out

    placeholder = image_placeholder("the model's API rejected it, or another sent with it")
    content: list[Block] = []
    for block in message.content:
        if isinstance(block, ToolResult):
            parts = tuple(placeholder if is_left_out(part) else part for part in block.content)
            content.append(evolve(block, content=parts))
        elif not is_left_out(block):
            content.append(block)
        elif isinstance(block, Image):
            content.append(placeholder)
    return Message(message.role, tuple(content))
