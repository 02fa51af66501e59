"""Makes stored messages acceptable, whichever provider or server they came from.

History is sent again with every request, so one block that the API rejects would fail them all.
A message is rewritten in the same way each time, which keeps the prompt's prefix cacheable.
"""

import re
from collections.abc import Callable, Iterable, Iterator
from hashlib import sha256
from typing import TypeVar

from attrs import evolve, frozen

from host_core import Block, Content, Image, Message, Text, Thinking, ToolCall, ToolResult
from host_core.providers.images import checked

_B = TypeVar("_B", bound=Block)


@frozen(kw_only=True)
class Rules:
    """What one API accepts of a stored conversation.

    A call id that does not match `call_id_pattern` is replaced by `call_` and 24 hexadecimal
    digits, which the pattern must allow. An image over `max_image_base64_bytes` becomes a line of
    text. Thinking is sent back only if `takes_thinking` says so.
    """

    call_id_pattern: str
    max_image_base64_bytes: int
    takes_thinking: Callable[[Thinking], bool]


def acceptable(messages: Iterable[Message], rules: Rules) -> list[Message]:
    """Roles still alternate, and no message, result or text is empty."""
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
    """Most messages are, and every request goes through all of them."""
    for block in message.content:
        if type(block) is not Text or not block.text.strip():
            return False
    return bool(message.content)


class _CallIds:
    """Replaces each malformed or repeated id, in a call and then in its result."""

    def __init__(self, pattern: str) -> None:
        self._pattern = re.compile(pattern)
        self._used: set[str] = set()
        self._unanswered: dict[str, list[str]] = {}

    def for_call(self, stored: str) -> str:
        sent = stored
        if not self._pattern.fullmatch(sent):
            sent = _derived(sent)
        while sent in self._used:
            sent = _derived(sent)
        self._used.add(sent)
        self._unanswered.setdefault(stored, []).append(sent)
        return sent

    def for_result(self, stored: str) -> str:
        waiting = self._unanswered.get(stored)
        return waiting.pop(0) if waiting else stored


def _derived(call_id: str) -> str:
    return "call_" + sha256(ascii(call_id).encode()).hexdigest()[:24]


def _rewritten(message: Message, rules: Rules, ids: _CallIds) -> tuple[Block, ...]:
    if message.role == "user":
        return _never_empty(_user_blocks(message, rules, ids))
    return _without_last_thoughts(_assistant_blocks(message, rules, ids))


def _user_blocks(message: Message, rules: Rules, ids: _CallIds) -> Iterator[Block]:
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
                yield checked(block, rules.max_image_base64_bytes)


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
    """A model can make up a name, and write arguments, that its own API will not take back."""
    name = re.sub(r"[^a-zA-Z0-9_-]", "_", call.name)[:64] or "unnamed"
    arguments = call.arguments if call.unparsed is None else {"invalid_json": call.unparsed}
    return ToolCall(call_id, name, arguments)


def _never_empty(blocks: Iterable[_B]) -> tuple[_B | Text, ...]:
    return tuple(blocks) or (Text("[empty]"),)


def _without_last_thoughts(blocks: Iterable[Block]) -> tuple[Block, ...]:
    """Thinking is accepted only together with the text or call that it led to."""
    kept = list(blocks)
    while kept and isinstance(kept[-1], Thinking):
        kept.pop()
    return tuple(kept)
