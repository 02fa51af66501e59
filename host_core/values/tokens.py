"""Estimates sizes in tokens, on the high side, since no one tokenizer serves every model."""

import json
import re

from host_core.values.content import Block, Image, Thinking, ToolCall, ToolResult, body_of
from host_core.values.framing import defused

LONGEST_TOKEN = 4
"""In characters, on average over a text. Real ones are longer."""
PER_BLOCK = 8
PER_CALL = 32
PER_IMAGE = 1600
IMAGE_BYTES_PER_TOKEN = 200
"""APIs limit a request's bytes too. At this rate, one that fits its tokens keeps to them."""

_PIECES = re.compile(
    r"[A-Z]?[a-z]{1,4}|[A-Z]|[0-9\0-\x1f\x7f]|[!-/:-@\[-`{-~]{1,2}| (?=[0-9])| {2,4}"
)


def in_text(text: str, enough: int | None = None) -> int:
    """With `enough`, a text that is surely over it is not measured to its end."""
    if enough is not None and len(text) > enough * LONGEST_TOKEN:
        return max(len(text) // LONGEST_TOKEN, enough + 1)
    other_bytes = len(text.encode(errors="replace")) - len(text.encode("ascii", "ignore"))
    return max(len(_PIECES.findall(text)) + other_bytes * 3 // 5, -(len(text) // -LONGEST_TOKEN))


def in_foreign_text(text: str, enough: int) -> int:
    """As it will be once it has been defused."""
    return in_text(text if len(text) > enough * LONGEST_TOKEN else defused(text), enough)


def in_block(block: Block, enough: int | None = None) -> int:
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
