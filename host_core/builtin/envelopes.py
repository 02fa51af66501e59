"""Splits prose at the lines that name a target."""

import re
from collections.abc import Iterator

from attrs import frozen

EXPLICIT = re.compile(r"[ \t]*>>(?!>)(?P<target>\S+)")
HYBRID = re.compile(r"[ \t]*>>>[ \t]*(?P<target>\S*)")

_AGAIN = re.compile(r"[ \t]+!(?!\S)")
_FENCE = re.compile(r"[ \t]*(?:[-*+][ \t]+|\d+[.)][ \t]+)?(?:(`{3,})[^`]*|(~{3,}).*)$")


@frozen
class Envelope:
    """The text before the first marker has no `target`."""

    target: str | None
    body: str
    again: bool = False


def split(text: str, marker: re.Pattern[str]) -> Iterator[Envelope]:
    target, again, fence = None, False, None
    lines: list[str] = []
    for line in text.split("\n"):
        if fence is None and (found := marker.match(line)):
            yield Envelope(target, "\n".join(lines).strip(), again)
            bang = _AGAIN.match(line, found.end())
            target, again, lines = found["target"], bool(bang), []
            line = line[(bang or found).end() :]
        lines.append(line)
        fence = _fence_after(line, fence)
    yield Envelope(target, "\n".join(lines).strip(), again)


def replace_outside_fences(text: str, old: str, new: str) -> str:
    lines, fence = [], None
    for line in text.split("\n"):
        lines.append(line.replace(old, new) if fence is None else line)
        fence = _fence_after(line, fence)
    return "\n".join(lines)


def _fence_after(line: str, fence: str | None) -> str | None:
    """The code fence that is open after this line. As in chat, it may close on a line of code."""
    if fence is not None:
        return None if line.rstrip().endswith(fence) else fence
    opens = _FENCE.match(line)
    return opens and (opens[1] or opens[2])
