"""Turns what a stream delivered into a reply that the kernel can act on."""

import json
from collections.abc import Iterable
from uuid import uuid4

from attrs import evolve

from host_core import Message, ModelReply, Text, ToolCall


def finished(reply: ModelReply, history: Iterable[Message]) -> ModelReply:
    content = [block for block in reply.content if block != Text("")]
    if reply.truncated and content and isinstance(content[-1], ToolCall) and _is_bare(content[-1]):
        content.pop()  # Cut off before its arguments, it would pass for a call that takes none.
    earlier = (block for message in history for block in message.content)
    taken = {block.id for block in earlier if isinstance(block, ToolCall)}
    for index, block in enumerate(content):
        if isinstance(block, ToolCall):
            # Some servers give their calls no ids, and some count from zero in every round.
            call_id = block.id if block.id and block.id not in taken else f"call_{uuid4().hex}"
            taken.add(call_id)
            content[index] = evolve(_parsed(block), id=call_id)
    return evolve(reply, content=tuple(content))


def _is_bare(call: ToolCall) -> bool:
    return call.unparsed is not None and not call.unparsed.strip()


def _parsed(call: ToolCall) -> ToolCall:
    if call.unparsed is None:
        return call
    try:
        arguments = json.loads(call.unparsed.strip() or "{}")
        json.dumps(arguments, allow_nan=False)  # Python reads NaN and Infinity, which JSON lacks.
    except (ValueError, RecursionError):
        return call
    return evolve(call, arguments=arguments, unparsed=None) if isinstance(arguments, dict) else call
