"""Finds the markup that a writer meant in a text.

Telethon, which the server posts with, removes any two `**`, `__`, `~~` or backticks wherever they
stand. A CommonMark library is no guide to what was meant, because it too reads `2**3**4` and
`__init__` as markup. So this module judges each mark by the characters around it.
"""

import re
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator
from typing import Literal

from attrs import frozen

STYLES = ("**", "__", "~~")
URL = r'https?://[^\s<>"`\u2000-\U0010ffff]++'

_TOKEN = re.compile(
    r"(?P<backticks>`++)"
    r"|(?P<link>\[[^\[\]]++\]\((?P<target>(?:[^\s()]|\([^\s()]*+\))++)\))"
    r"|(?P<mark>\*{2,}+|_{2,}+|~{2,}+)"
    r"|(?P<url>https?://)"
)
_URL = re.compile(URL)
_ADDRESS = re.compile(r"[a-z][a-z0-9+]*+://|mailto:|tel:", re.IGNORECASE)
_SHORT_ADDRESS = re.compile(r"@\w++\Z|\+[0-9]++\Z|(?:[\w-]++\.)++[^\W\d_]{2,}+(?:[/:?#]|\Z)")
_CALL_OR_SUFFIX = re.compile(r"[(\[/]|\.[a-z_]")

# Names that programmers write between double underscores, such as `__init__` and `__FILE__`: the
# attributes of Python's own types, and these.
_OTHER_NAMES = """
    aenter aexit aiter all anext annotations attribute author await builtins del enter exit file
    fspath func function future getattr import line main matmul missing mocks next package path
    post_init proto pycache slots spec tablename tests version wrapped
"""
_SPECIAL_NAMES = frozenset(_OTHER_NAMES.split()) | {
    name.strip("_")
    for kind in (object, type, int, list, dict, property, BaseException)
    for name in dir(kind)
    if name.startswith("__")
}


@frozen
class Span:
    """A piece of a text, and the marks of the styles around it, outermost first.

    The `text` of code includes its backticks, and that of a link its brackets and its target.
    """

    kind: Literal["plain", "code", "link"]
    text: str
    styles: tuple[str, ...] = ()


def read(text: str) -> list[Span]:
    """Cuts a text into spans. A mark that was not meant as markup stays in a plain span."""
    spans: list[Span] = []
    styles: tuple[str, ...] = ()
    at = 0
    for start, end, kind in sorted(_markup(text)):
        if at < start:
            spans.append(Span("plain", text[at:start], styles))
        if kind == "open":
            styles = (*styles, text[start:end])
        elif kind == "close":
            styles = styles[:-1]
        else:
            spans.append(Span(kind, text[start:end], styles))
        at = end
    return [*spans, Span("plain", text[at:])] if text[at:] else spans


def _markup(text: str) -> Iterator[tuple[int, int, Literal["code", "link", "open", "close"]]]:
    """Yields the start, end and kind of each piece of markup, in no particular order."""
    backticks = _Backticks(text)
    opened: dict[str, int] = {}  # Where each style that is not yet closed starts, oldest first.
    at = url_end = 0
    while token := _TOKEN.search(text, at):
        start, at = token.span()
        if token["backticks"]:
            if end := backticks.end_of_code(start, at):
                yield start, end, "code"
                at = end
        elif token["link"]:
            if _is_link(token):
                yield start, at, "link"
                url_end = 0
            else:
                at = start + 1
        elif token["url"]:
            if start >= url_end and (url := _URL.match(text, start)):
                url_end = url.end()
        elif len(token[0]) == 2 or token[0] == "***":  # The third star stays as text.
            mark = token[0][:2]
            if mark in opened and _closes(text, opened[mark], start, at):
                while (last := opened.popitem())[0] != mark:
                    pass
                yield last[1], last[1] + 2, "open"
                yield at - 2, at, "close"
            elif start >= url_end and _opens(text, start, at):
                opened.pop(mark, None)
                opened[mark] = start


def _is_link(token: re.Match[str]) -> bool:
    """Returns whether `[label](target)` is a link, unlike `handlers[name](event)`."""
    if _ADDRESS.match(token["target"]):
        return True
    before, _ = _around(token.string, *token.span())
    return not _ends_operand(before) and bool(_SHORT_ADDRESS.match(token["target"]))


def _opens(text: str, start: int, end: int) -> bool:
    """Returns whether a mark can start a style, unlike those in `2**3`, `a ** b` and `a/**/b`."""
    before, after = _around(text, start, end)
    in_a_path = before == after == "/"
    return not (_ends_operand(before) or after.isspace() or after in ",;)" or in_a_path)


def _closes(text: str, opened_at: int, start: int, end: int) -> bool:
    """Returns whether a mark ends the style that starts at `opened_at`."""
    before, after = _around(text, start, end)
    if before.isspace() or before in "([{" or (before == after and before in "*_~/"):
        return False
    # The tests below are about single words, so the start of the content is enough.
    content = text[opened_at + 2 : min(start, opened_at + 66)]
    if text[start] == "_":
        is_name = content.isascii() and content.isidentifier()
        in_code = _around(text, opened_at, end)[0] in "./\\" or _CALL_OR_SUFFIX.match(text, end)
        if _is_letter(after) or (is_name and (in_code or content.lower() in _SPECIAL_NAMES)):
            return False
    if _is_letter(after) and (_ends_operand(before) or before == ","):
        return content.isalpha() and after.isalpha()  # As in `**B**old`.
    return not (content[0] == before == "/")  # As in `**/tests/**`.


class _Backticks:
    """An index of a text's runs of backticks, for finding where a piece of code ends."""

    def __init__(self, text: str) -> None:
        self._text = text
        self._breaks = [found.start() for found in re.finditer(r"\n[ \t\r]*+\n", text)]
        # Where the runs of each length start: all of them, and those that whitespace follows.
        self._runs: dict[int, list[int]] = defaultdict(list)
        self._last_in_word: dict[int, list[int]] = defaultdict(list)
        for run in re.finditer("`+", text):
            self._runs[len(run[0])].append(run.start())
            if _around(text, *run.span())[1].isspace():
                self._last_in_word[len(run[0])].append(run.start())

    def end_of_code(self, start: int, end: int) -> int | None:
        """Returns the end of the code that this run of backticks opens, if it opens any."""
        length, (before, _) = end - start, _around(self._text, start, end)
        closer = _next(self._runs[length], start)
        if closer is None:
            return None
        if length >= 3:
            # A block can quote a fence, as in `print("```")`.
            is_block = start == 0 or before == "\n"
            if is_block and _around(self._text, closer, closer + length)[0] in "\"'(":
                closer = _next(self._last_in_word[length], start) or closer
            return closer + length
        last, following = _around(self._text, closer, closer + length)
        opens_other_code = last.isspace() and _is_letter(following)
        in_next_paragraph = closer > (_next(self._breaks, start) or closer)
        if _is_letter(before) or before == "\\" or opens_other_code or in_next_paragraph:
            return None
        return closer + length


def _next(positions: list[int], after: int) -> int | None:
    index = bisect_right(positions, after)
    return positions[index] if index < len(positions) else None


def _around(text: str, start: int, end: int) -> tuple[str, str]:
    """Returns the characters on either side of a range. Each end of the text counts as a space."""
    return text[start - 1] if start else " ", text[end : end + 1] or " "


def _is_letter(character: str) -> bool:
    """Returns whether this is a digit, or a letter of an alphabet such as Latin or Cyrillic.

    Markup can touch a letter of the later scripts. Hebrew and Arabic join small words to the next
    one, and Chinese and Thai put no spaces between words.
    """
    return character.isalnum() and character < "\u0590"


def _ends_operand(character: str) -> bool:
    return _is_letter(character) or character in ")]}"
