"""Splits words that are too long for one message.

It cuts at a paragraph if it can, and otherwise at a line, a word or a single visible character.
"""

import re
from bisect import bisect_right

from host_core.values.markup import CodeBlock, code_blocks
from host_core.values.speech import Limits

_BREAKS = re.compile(r"\n[ \t\r]*\n"), re.compile(r"\n"), re.compile(r"[^\S\xa0\u202f]")


def first_part(text: str, limits: Limits) -> tuple[str, str]:
    """Returns as much of a text as fits, and the rest, which is "" if it all fits.

    Only the white space at the cut is dropped. A code block is cut only if it is too long by
    itself, and it is then closed in this part and opened again in the next.
    """
    if limits.length is None or (end := _fitting(text, limits, limits.length)) == len(text):
        return text, ""
    if not text[:end].strip():
        return first_part(text.lstrip(), limits)
    blocks = list(code_blocks(text, end))
    for pattern in _BREAKS:
        for found in reversed(list(pattern.finditer(text, 0, end + 2))):
            at = found.start()
            if at <= end and not any(c.start <= at < c.end for c in blocks) and text[:at].strip():
                return text[:at].rstrip(), _without_leading_space(text[at:])
    if blocks and blocks[-1].end > end:
        if text[: blocks[-1].start].strip():
            return text[: blocks[-1].start], text[blocks[-1].start :]
        if parts := _split_code_block(text[blocks[-1].start :], blocks[-1], limits, limits.length):
            return parts
    end = _last_grapheme_end(text, 0, end)
    return text[:end], text[end:]


def _split_code_block(
    text: str, code: CodeBlock, limits: Limits, length: int
) -> tuple[str, str] | None:
    """Splits a text inside the code block that it starts with.

    It returns None if the fences would leave no space for any code.
    """
    closing, body = f"\n{code.fence}", len(code.opening) + 1
    if (end := _fitting(text, limits, length - len(closing))) <= body:
        return None
    at = text.rfind("\n", body + 1, end + 1)
    at = at if at > 0 else text.rfind(" ", body + 1, end + 1)
    part_end, rest_start = (at, at + 1) if at > 0 else (_last_grapheme_end(text, body, end),) * 2
    return text[:part_end] + closing, f"{code.opening}\n{text[rest_start:]}"


def _fitting(text: str, limits: Limits, length: int) -> int:
    """Returns how many of a text's first characters fit in `length` units."""
    ends = range(min(len(text), max(length, 0)) + 1)
    return bisect_right(ends, length, key=lambda end: limits.size_of(text[:end])) - 1


def _without_leading_space(text: str) -> str:
    """Strips leading white space, but keeps the indentation of a first word that starts a line."""
    spacing = text[: len(text) - len(text.lstrip())]
    return text[spacing.rfind("\n") + 1 :] if "\n" in spacing and text.strip() else text.lstrip()


def _last_grapheme_end(text: str, start: int, end: int) -> int:
    import regex  # It is slow to import, and seldom needed.

    ends = (found.end() for found in regex.finditer(r"\X", text, pos=start, endpos=end + 1))
    return max((each for each in ends if each <= end), default=end)
