"""Splits words to a platform's limit: at a paragraph, else a line, a word or a grapheme."""

import re
from bisect import bisect_right
from collections.abc import Iterator

from attrs import frozen

from host_core.values.limits import Limits

_FENCE = re.compile(r"(?m)^[ \t]*(`{3,}(?=[^`\n]*$)|~{3,})(.*)$")
_BREAKS = re.compile(r"\n[ \t\r]*\n"), re.compile(r"\n"), re.compile(r"[^\S\xa0\u202f]")


@frozen
class _Code:
    """A fenced block. `opening` and `closing` are the lines that fence it."""

    start: int
    end: int
    opening: str
    closing: str


def first_part(text: str, limits: Limits) -> tuple[str, str]:
    """And the rest, which is "" if it all fits. Only the spacing at the cut is dropped.

    A code block is cut only if it is too long by itself, and is then closed and opened again.
    """
    if limits.length is None or (end := _fitting(text, limits, limits.length)) == len(text):
        return text, ""
    if not text[:end].strip():
        return first_part(text.lstrip(), limits)
    blocks = [code for code in _code_in(text, end) if len(code.opening) <= limits.length // 16 + 4]
    for pattern in _BREAKS:
        for found in reversed(list(pattern.finditer(text, 0, end + 2))):
            at = found.start()
            if at <= end and not any(c.start <= at < c.end for c in blocks) and text[:at].strip():
                return text[:at].rstrip(), _from_its_first_words(text[at:])
    if blocks:
        return _through_code(text, blocks[0], limits, limits.length)
    end = _last_grapheme_end(text, 0, end)
    return text[:end], text[end:]


def _through_code(text: str, code: _Code, limits: Limits, length: int) -> tuple[str, str]:
    closing, body = f"\n{code.closing}", code.start + len(code.opening) + 1
    end = max(_fitting(text, limits, length - len(closing)), body + 1)
    at = text.rfind("\n", body + 1, end + 1)
    at = at if at > 0 else text.rfind(" ", body + 1, end + 1)
    part_end, rest_start = (at, at + 1) if at > 0 else (_last_grapheme_end(text, body, end),) * 2
    return text[code.start : part_end] + closing, f"{code.opening}\n{text[rest_start:]}"


def _fitting(text: str, limits: Limits, length: int) -> int:
    """How many of its first characters fit."""
    ends = range(min(len(text), length) + 1)
    return bisect_right(ends, length, key=lambda end: limits.size_of(text[:end])) - 1


def _code_in(text: str, before: int) -> Iterator[_Code]:
    fences = _FENCE.finditer(text)
    for opening in fences:
        if opening.start() >= before:
            return
        closes = (f.end() for f in fences if f[1].startswith(opening[1]) and not f[2].strip())
        yield _Code(opening.start(), next(closes, len(text)), opening[0], opening[1])


def _from_its_first_words(text: str) -> str:
    """With their indentation, if they start a line."""
    spacing = text[: len(text) - len(text.lstrip())]
    return text[spacing.rfind("\n") + 1 :] if "\n" in spacing and text.strip() else text.lstrip()


def _last_grapheme_end(text: str, start: int, end: int) -> int:
    import regex  # Slow to import, and seldom needed.

    ends = (found.end() for found in regex.finditer(r"\X", text, pos=start, endpos=end + 1))
    return max((each for each in ends if each <= end), default=end)
