"""Gets past stored blocks that only the API can tell are unacceptable.

An image may be corrupt, or the model blind. Thinking is signed, and may stop being valid when the
model, the key or the messages before it change. Repeating such a request would never help.
"""

import json
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence, Set
from typing import TypeAlias

from attrs import evolve

from host_core import Block, Image, Message, ModelError, ModelReply, Thinking, ToolResult
from host_core.providers.images import stub

Culprit: TypeAlias = type[Image] | type[Thinking]


class Rejection(ModelError):
    """A failure that blames one kind of block."""

    def __init__(self, error: ModelError, culprit: Culprit) -> None:
        super().__init__(
            str(error), error.kind, error.retry_after, may_be_refusal=error.may_be_refusal
        )
        self.culprit = culprit


class RejectedBlocks:
    """Remembers what had to be left out, so that later requests succeed at the first attempt."""

    def __init__(self) -> None:
        self._fingerprints: set[int] = set()

    async def send_without(
        self, messages: Sequence[Message], send: Callable[[list[Message]], Awaitable[ModelReply]]
    ) -> ModelReply:
        left_out = set(self._fingerprints)
        while True:
            remaining = [_without(each, left_out) if left_out else each for each in messages]
            try:
                reply = await send(remaining)
            except Rejection as rejection:
                # The newest images matter most, so they are the last to go.
                older = _fingerprints(remaining[:-1], rejection.culprit)
                suspects = older or _fingerprints(remaining, rejection.culprit)
                if not suspects:
                    raise
                left_out |= suspects
            else:
                self._fingerprints |= left_out
                return reply


def _fingerprints(messages: Iterable[Message], culprit: Culprit) -> set[int]:
    blocks = (block for message in messages for block in _flattened(message))
    return {_fingerprint(block) for block in blocks if isinstance(block, culprit)}


def _fingerprint(block: Image | Thinking) -> int:
    if isinstance(block, Image):
        return hash(block.data)
    return hash(json.dumps(block.data, sort_keys=True, default=dict))


def _flattened(message: Message) -> Iterator[Block]:
    for block in message.content:
        yield from block.content if isinstance(block, ToolResult) else [block]


def _without(message: Message, left_out: Set[int]) -> Message:
    def is_left_out(block: Block) -> bool:
        return isinstance(block, Image | Thinking) and _fingerprint(block) in left_out

    placeholder = stub("the model's API rejected it, or another sent with it")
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
