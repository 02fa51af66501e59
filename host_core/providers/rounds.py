"""Turns what a stream delivered into a reply that the kernel can act on."""

import json
from collections.abc import Iterable
from typing import TypeAlias
from uuid import uuid4

from attrs import define, evolve

from host_core import Message, ModelReply, Text, Thinking, ToolCall, Usage


@define
class RawCall:
    """A call as it was streamed. Any part of it may be missing."""

    id: str = ""
    name: str = ""
    arguments: str = ""


Part: TypeAlias = Text | Thinking | RawCall


def reply_of(parts: Iterable[Part], usage: Usage, *, truncated: bool) -> ModelReply:
    kept = [part for part in parts if part != Text("")]
    if truncated and kept and isinstance(kept[-1], RawCall) and not kept[-1].arguments.strip():
        kept.pop()  # Cut off before its arguments, it would pass for a call that takes none.
    content = tuple(_parsed(part) if isinstance(part, RawCall) else part for part in kept)
    return ModelReply(content, usage=usage, truncated=truncated)


def with_unique_ids(reply: ModelReply, history: Iterable[Message]) -> ModelReply:
    """Some servers give their calls no ids, and some count from zero in every round."""
    blocks = (block for message in history for block in message.content)
    taken = {block.id for block in blocks if isinstance(block, ToolCall)}
    content = []
    for block in reply.content:
        if isinstance(block, ToolCall):
            if not block.id or block.id in taken:
                block = evolve(block, id=f"call_{uuid4().hex}")
            taken.add(block.id)
        content.append(block)
    return evolve(reply, content=tuple(content))


def _parsed(call: RawCall) -> ToolCall:
    try:
        arguments = json.loads(call.arguments.strip() or "{}")
        json.dumps(arguments, allow_nan=False)  # Python reads NaN and Infinity, which JSON lacks.
    except (ValueError, RecursionError):
        arguments = None
    if isinstance(arguments, dict):
        return ToolCall(call.id, call.name, arguments)
    return ToolCall(call.id, call.name, unparsed=call.arguments)
