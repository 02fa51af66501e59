"""What it means for a text to hold a query. The index only narrows down where to look."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cache
from itertools import chain, groupby

from host_core.values.history import HistoryQuery

VERSION = f"1, Unicode {unicodedata.unidata_version}"
SNIPPET_MARGIN = 80

Span = tuple[int, int]

# Folded text has no ASCII capital, so these can stand in it for other things.
_WORD_EDGE, _STAND_IN = "W", "N"
_NOT_FOR_SQLITE = re.compile("[\0\ufffe\uffff]")
_MAY_BE_A_PILE_OF_MARKS = re.compile("(?<![^\0-\u02ff])[^\0-\u02ff]{500,}")
_ASCII_WORDS = re.compile(r"(\w+)", re.ASCII)


def normal(text: str) -> str:
    if unicodedata.is_normalized("NFKC", text):
        return text
    return unicodedata.normalize("NFKC", _MAY_BE_A_PILE_OF_MARKS.sub(_in_order, text))


def fold(text: str) -> str:
    return normal(text).casefold()


def indexed(text: str) -> str:
    """Folded, with each word's edges marked, so that a whole word is one more substring.

    One mark stands for the single space between two words, which keeps the text as short.
    """
    folded = fold(text)
    marked = _WORD_EDGE.join((_ASCII_WORDS if folded.isascii() else _words()).split(folded))
    return _NOT_FOR_SQLITE.sub(_STAND_IN, marked.replace(f"{_WORD_EDGE} {_WORD_EDGE}", _WORD_EDGE))


def needle(query: HistoryQuery) -> str:
    """What the indexed form of every text that holds the query contains."""
    marked = indexed(query.text)
    marked = marked if query.whole_word else marked.strip(_WORD_EDGE)
    return marked.strip(" ")  # A space at either end may have become a mark.


def find(query: HistoryQuery, text: str) -> Span | None:
    """Where the first hit is in `text`."""
    form = normal if query.case_sensitive else fold
    wanted, within = form(query.text), form(text)
    start = within.find(wanted)
    while start >= 0 and query.whole_word and _splits_a_word(within, start, start + len(wanted)):
        start = within.find(wanted, start + 1)
    if start < 0:
        return None
    span = start, start + len(wanted)
    return span if text.isascii() else _unformed(span, text, form)


def snippet(text: str, span: Span) -> str:
    start, end = span[0], min(span[1], span[0] + 4 * SNIPPET_MARGIN)
    start, end = max(start - SNIPPET_MARGIN, 0), end + SNIPPET_MARGIN
    return f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}"


def _in_order(found: re.Match[str]) -> str:
    """`normalize` would sort the marks too, but in quadratic time, with every thread stopped."""
    decomposed = "".join(unicodedata.normalize("NFKD", each) for each in found[0])
    runs = groupby(decomposed, key=lambda each: unicodedata.combining(each) > 0)
    return "".join(each for _, run in runs for each in sorted(run, key=unicodedata.combining))


def _splits_a_word(text: str, *edges: int) -> bool:
    return any(0 < at < len(text) and _words().fullmatch(text, at - 1, at + 1) for at in edges)


def _unformed(span: Span, text: str, form: Callable[[str], str], step: int = 4096) -> Span:
    """Folding changes lengths. A long text is crossed in steps, which costs a little precision."""
    (start, end), skipped = span, 0
    while (
        skipped + step < len(text) and (size := len(form(text[skipped : skipped + step]))) <= start
    ):
        start, end, skipped = start - size, end - size, skipped + step
    rest = text[skipped : skipped + 2 * step]

    def formed(length: int) -> int:
        return len(form(rest[:length]))

    lengths = range(len(rest) + 1)
    first = bisect_right(lengths, start, key=formed) - 1
    return skipped + first, skipped + bisect_left(lengths, end, key=formed)


@cache
def _words() -> re.Pattern[str]:
    r"""`\w` lacks the combining marks, without which Hindi or Thai words fall apart."""
    planes_with_marks = map(chr, chain(range(0x20000), range(0xE0000, 0xE1000)))
    marks = "".join(each for each in planes_with_marks if unicodedata.category(each)[0] == "M")
    basic = "".join(each for each in marks if each <= "\uffff")
    # The lookahead spares ordinary characters a slow walk through the higher planes' marks.
    return re.compile(f"((?:[\\w{basic}]++|(?=[^\\0-\uffff])[{marks[len(basic) :]}])++)")
