"""Finds the code in a chat message's Markdown.

Chat platforms are laxer than CommonMark: they accept a fence of backticks anywhere in a line, for
example in a list item. A Markdown parser would miss those, and gives no offsets.
"""

import re
from collections.abc import Iterator

from attrs import frozen

_FENCE = re.compile(r"(`{3,}|(?<![^\n])~{3,})(?:([\w+#.-]{1,16})(?=[ \t\r]*\n))?")
_INLINE_CODE = re.compile(r"(?<!`)(?:``(?:[^`\n]|`(?!`))++``|`[^`\n]++`)(?!`)")


@frozen
class CodeBlock:
    """A fenced code block. `opening` is its fence followed by its language."""

    start: int
    end: int
    opening: str
    fence: str
    is_closed: bool


def code_blocks(text: str, before: int) -> Iterator[CodeBlock]:
    """Yields the code blocks that start before an offset."""
    fences = _FENCE.finditer(text)
    for opening in fences:
        if opening.start() >= before:
            return
        closing = next((each for each in fences if each[1].startswith(opening[1])), None)
        if closing:
            yield CodeBlock(opening.start(), closing.end(1), opening[0], opening[1], is_closed=True)
        elif not text[: opening.start()].rpartition("\n")[2].strip():
            # A lone fence that does not start its line is only a mention of backticks.
            yield CodeBlock(opening.start(), len(text), opening[0], opening[1], is_closed=False)


def with_code_hidden(text: str, *, closed_only: bool = False) -> str:
    """Returns a text of the same length, in which each character of code is an `x`.

    With `closed_only`, a fence that is never closed does not start a code block.
    """
    pieces: list[str] = []
    at = 0
    for block in code_blocks(text, len(text)):
        if block.is_closed or not closed_only:
            pieces += text[at : block.start], "x" * (block.end - block.start)
            at = block.end
    return _INLINE_CODE.sub(lambda code: "x" * len(code[0]), "".join([*pieces, text[at:]]))
