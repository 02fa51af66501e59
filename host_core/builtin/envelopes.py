"""Splits prose at the lines that name a target."""

import re
from collections import deque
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
    target, again, fences = None, False, _Fences(text)
    lines: list[str] = []
    for line in text.split("\n"):
        if not fences.inside and (found := marker.match(line)):
            yield Envelope(target, "\n".join(lines).strip(), again)
            bang = _AGAIN.match(line, found.end())
            target, again, lines = found["target"], bool(bang), []
            line = line[(bang or found).end() :]
        lines.append(line)
        fences.pass_over(line)
    yield Envelope(target, "\n".join(lines).strip(), again)


def replace_outside_fences(text: str, old: str, new: str) -> str:
    lines, fences = [], _Fences(text)
    for line in text.split("\n"):
        lines.append(line if fences.inside else line.replace(old, new))
        fences.pass_over(line)
    return "\n".join(lines)


class _Fences:
    """Follows a text's code fences, line by line."""

    def __init__(self, text: str) -> None:
        self.inside: str | None = None
        self._to_come = deque(text.split("\n"))

    def pass_over(self, line: str) -> None:
        self._to_come.popleft()
        if self.inside is None:
            opens = _FENCE.match(line)
            self.inside = opens and (opens[1] or opens[2])
        elif line.rstrip().endswith(fence := self.inside):
            # As in chat, a line of code may close it, unless a later fence is left over to.
            is_bare = not line.strip().strip(fence[0])
            if is_bare or sum(later.count(fence) for later in self._to_come) % 2 == 0:
                self.inside = None
