"""Estimates sizes in tokens.

No tokenizer fits every model, so the estimates err on the high side.
"""

import json
import re

from host_core.values.content import Block, Image, Thinking, ToolCall, ToolResult, body_of
from host_core.values.text import escape_tags

LONGEST_TOKEN = 4
"""The most characters that an estimated token stands for. Real tokens are usually longer."""
PER_BLOCK = 8
PER_CALL = 32
PER_IMAGE = 1600
IMAGE_BYTES_PER_TOKEN = 200
"""An image counts as at least one token for this many bytes.

A request that fits the token budget then also fits an API's limit on bytes.
"""

_PIECES = re.compile(
    r"[A-Z]?[a-z]{1,4}|[A-Z]|[0-9\0-\x1f\x7f]|[!-/:-@\[-`{-~]{1,2}| (?=[0-9])| {2,4}"
)


def in_text(text: str, enough: int | None = None) -> int:
    """Estimates a text. One that is certainly over `enough` tokens is not measured to its end."""
    if enough is not None and len(text) > enough * LONGEST_TOKEN:
        return max(len(text) // LONGEST_TOKEN, enough + 1)
    other_bytes = len(text.encode(errors="replace")) - len(text.encode("ascii", "ignore"))
    return max(len(_PIECES.findall(text)) + other_bytes * 3 // 5, -(len(text) // -LONGEST_TOKEN))


def in_escaped_text(text: str, enough: int) -> int:
    """Estimates untrusted text as the model will see it, after `escape_tags`."""
    return in_text(text if len(text) > enough * LONGEST_TOKEN else escape_tags(text), enough)


def in_block(block: Block, enough: int | None = None) -> int:
    """Estimates a content block, including what an API adds around it."""
    match block:
        case Image(data=data):
            return max(min(PER_IMAGE, 100 + len(data) // 4), len(data) // IMAGE_BYTES_PER_TOKEN)
        case Thinking(data=data):
            return PER_BLOCK + len(json.dumps(data, default=str)) // LONGEST_TOKEN
        case ToolResult(content=content):
            return PER_CALL + sum(in_block(each, enough) for each in content)
        case ToolCall():
            return PER_CALL + in_text(body_of([block]), enough)
    return PER_BLOCK + in_text(body_of([block]), enough)


def prefix(text: str, limit: int) -> str:
    """Returns about as much of the start of a text as fits in `limit` tokens."""
    text = text[: max(limit, 0) * LONGEST_TOKEN]
    while text and (size := in_escaped_text(text, limit)) > limit:
        text = text[: len(text) * limit // size * 49 // 50]
    return text
