"""Rewrites a request's messages, images and tool schemas into a form that a model API accepts.

Stored messages may come from any provider or server, and they are sent again with every request, so
one block that the API rejects would fail every request. A message is rewritten in the same way each
time, which keeps the prompt's prefix cacheable.
"""

import base64
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar

from attrs import define, evolve, frozen

from host_core import Block, Content, Image, Message, Text, Thinking, ToolCall, ToolResult, ToolSpec

_B = TypeVar("_B", bound=Block)

_SIGNATURES = {
    "image/png": rb"\x89PNG\r\n\x1a\n",
    "image/jpeg": rb"\xff\xd8\xff",
    "image/gif": rb"GIF8[79]a",
    "image/webp": rb"RIFF....WEBP",
}

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_NOT_AT_TOP_LEVEL = (*_COMBINATORS, "enum", "not")
_SCHEMA_MAP_KEYWORDS = ("properties", "$defs", "definitions")
_SUBSCHEMA_KEYWORDS = (*_COMBINATORS, "items", "prefixItems", "additionalProperties")

_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")


# Messages.


@frozen(kw_only=True)
class Rules:
    """The limits that one API puts on a stored conversation.

    A call id that does not match `call_id_pattern` is replaced by `call_` and 24 hexadecimal
    digits, which the pattern must allow. An image over `max_image_base64_bytes` becomes a line of
    text. A thinking block is sent back only if `takes_thinking` returns true for it.
    """

    call_id_pattern: str
    max_image_base64_bytes: int
    takes_thinking: Callable[[Thinking], bool]


def repaired_messages(messages: Iterable[Message], rules: Rules) -> list[Message]:
    """Returns the messages rewritten to satisfy `rules`.

    In the result the roles still alternate, and no message, tool result or text is empty.
    """
    ids = _CallIds(rules.call_id_pattern)
    kept: list[Message] = []
    for message in messages:
        if not _is_plain_text(message):
            message = Message(message.role, _rewritten(message, rules, ids))
        if kept and kept[-1].role == message.role:
            message = Message(message.role, kept.pop().content + message.content)
        if message.content:
            kept.append(message)
    return kept


def _is_plain_text(message: Message) -> bool:
    """Returns whether the message is all non-blank text, and so needs no repair.

    This is a fast path: most messages are plain text, and every request checks all of them.
    """
    for block in message.content:
        if type(block) is not Text or not block.text.strip():
            return False
    return bool(message.content)


class _CallIds:
    """Replaces malformed or repeated call ids, giving each result the same id as its call."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)
        self._used: set[str] = set()
        self._unanswered: dict[str, list[str]] = {}

    def for_call(self, stored: str) -> str:
        sent = stored
        if not self._pattern.fullmatch(sent):
            sent = _hashed_id(sent)
        while sent in self._used:
            sent = _hashed_id(sent)
        self._used.add(sent)
        self._unanswered.setdefault(stored, []).append(sent)
        return sent

    def for_result(self, stored: str) -> str:
        waiting = self._unanswered.get(stored)
        return waiting.pop(0) if waiting else stored


def _hashed_id(call_id: str) -> str:
    return "call_" + sha256(ascii(call_id).encode()).hexdigest()[:24]


def _rewritten(message: Message, rules: Rules, ids: _CallIds) -> tuple[Block, ...]:
    """Returns the blocks of one message that the API accepts, repaired where necessary."""
    if message.role == "user":
        return _never_empty(_user_blocks(message, rules, ids))
    return _without_trailing_thinking(_assistant_blocks(message, rules, ids))


def _user_blocks(message: Message, rules: Rules, ids: _CallIds) -> Iterator[Block]:
    """Yields a user message's tool results first, and then its text and images."""
    for block in message.content:
        if isinstance(block, ToolResult):
            content = _never_empty(_text_and_images(block.content, rules))
            yield evolve(block, call_id=ids.for_result(block.call_id), content=content)
    yield from _text_and_images(message.content, rules)


def _text_and_images(blocks: Iterable[Block], rules: Rules) -> Iterator[Content]:
    for block in blocks:
        match block:
            case Text(text) if text.strip():
                yield block
            case Image():
                yield _checked_image(block, rules.max_image_base64_bytes)


def _assistant_blocks(message: Message, rules: Rules, ids: _CallIds) -> Iterator[Block]:
    for block in message.content:
        match block:
            case Text(text) if text.strip():
                yield block
            case Thinking() if rules.takes_thinking(block):
                yield block
            case ToolCall():
                yield _replayable(block, ids.for_call(block.id))


def _replayable(call: ToolCall, call_id: str) -> ToolCall:
    """Returns the call with a valid name, and with arguments that are a JSON object.

    A model can invent a name, or write arguments, that its own API rejects when they are sent back.
    """
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "unnamed"
    arguments = call.arguments if call.unparsed is None else {"invalid_json": call.unparsed}
    return ToolCall(call_id, name, arguments)


def _never_empty(blocks: Iterable[_B]) -> tuple[_B | Text, ...]:
    return tuple(blocks) or (Text("[empty]"),)


def _without_trailing_thinking(blocks: Iterable[Block]) -> tuple[Block, ...]:
    """Drops thinking at the end of a message: APIs require a text or a call to follow it."""
    kept = list(blocks)
    while kept and isinstance(kept[-1], Thinking):
        kept.pop()
    return tuple(kept)


# Images.


def _checked_image(image: Image, max_base64_bytes: int) -> Image | Text:
    """Returns the image with its true type, or a placeholder that says why it cannot be sent.

    The type is read from the image's bytes, because the one that the server declared may be wrong.
    """
    data = "".join(image.data.split())
    if len(data) > max_base64_bytes:
        return image_placeholder("too large")
    try:
        content = base64.b64decode(data, validate=True)
    except ValueError:
        return image_placeholder("not valid base64")
    for mime_type, signature in _SIGNATURES.items():
        if re.match(signature, content, re.DOTALL):
            return Image(mime_type, data)
    return image_placeholder("not a PNG, JPEG, GIF or WebP")


def image_placeholder(reason: str) -> Text:
    """Returns the text that the model sees in place of an image."""
    return Text(f"[image left out: {reason}]")


# Tool schemas.


@define
class PlainTools:
    """Simplifies each tool's schema to one plain object, which every API accepts.

    Constraints may be lost, but the tool's server still checks the arguments that it gets. The last
    result is cached, since the tools seldom change between rounds.
    """

    _given: tuple[ToolSpec, ...] = ()
    _plain: tuple[ToolSpec, ...] = ()

    def of(self, tools: tuple[ToolSpec, ...]) -> tuple[ToolSpec, ...]:
        """Returns the tools with their schemas simplified."""
        if tools and tools != self._given:
            self._plain = tuple(evolve(t, input_schema=_as_object(t.input_schema)) for t in tools)
            self._given = tools
        return self._plain if tools else ()


def _as_object(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Returns one plain object schema, with the properties of all the top-level alternatives."""
    properties: dict[str, Any] = {}
    branches = [branch for keyword in _COMBINATORS for branch in _as_list(schema.get(keyword))]
    for part in (*branches, schema):
        if isinstance(part, Mapping) and isinstance(part.get("properties"), Mapping):
            properties.update(part["properties"])
    plain = {key: value for key, value in schema.items() if key not in _NOT_AT_TOP_LEVEL}
    if not _as_list(plain.get("required")):
        plain.pop("required", None)
    return _with_items(plain | {"type": "object", "properties": properties})


def _with_items(schema: Mapping[str, Any]) -> dict[str, Any]:
    """Adds `items` to each array schema that lacks it. JSON Schema allows that; some APIs don't."""
    complete = dict(schema)
    for keyword, value in schema.items():
        if keyword in _SUBSCHEMA_KEYWORDS:
            complete[keyword] = _nested_with_items(value)
        elif keyword in _SCHEMA_MAP_KEYWORDS and isinstance(value, Mapping):
            complete[keyword] = {name: _nested_with_items(each) for name, each in value.items()}
    if "array" in (schema.get("type"), *_as_list(schema.get("type"))):
        complete.setdefault("items", {})
    return complete


def _nested_with_items(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_nested_with_items(each) for each in value]
    return _with_items(value) if isinstance(value, Mapping) else value


def _as_list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []


# The request body.


def with_options(body: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """Returns `body` with the operator's `model.options` added, replacing fields of the same name.

    Options that concern tools are left out if the body has no `tools`.
    """
    unusable = () if "tools" in body else _ONLY_WITH_TOOLS
    return {**body, **{key: value for key, value in options.items() if key not in unusable}}


def as_json(body: Mapping[str, Any]) -> bytes:
    """Encodes `body` as UTF-8 JSON, replacing lone surrogates and NaN, which that cannot hold."""
    write = partial(json.dumps, ensure_ascii=False, separators=(",", ":"), default=dict)
    try:
        text = write(body, allow_nan=False)
    except ValueError:
        text = write(json.loads(write(body), parse_constant=str))
    return text.encode(errors="replace")
