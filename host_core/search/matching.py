"""Defines what it means for a text to match a query. The index only narrows down where to look."""

import re
import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Callable
from functools import cache
from itertools import chain, groupby

from host_core.values.history import HistoryQuery

VERSION = f"1, Unicode {unicodedata.unidata_version}"
"""Identifies these rules. When it changes, every message is indexed again."""
SNIPPET_MARGIN = 80

LONGEST_ENTRY = 2_000_000
"""How many characters of one entry are indexed. More would hold up every commit behind it."""

Span = tuple[int, int]

# Case-folded text has no ASCII capitals, so capitals are free to use as markers in it.
_WORD_EDGE, _STAND_IN = "W", "N"
_NOT_FOR_SQLITE = re.compile("[\0\ufffe\uffff]")
_LONG_NON_LATIN_RUN = re.compile("(?<![^\0-\u02ff])[^\0-\u02ff]{500,}")
_ASCII_WORDS = re.compile(r"(\w+)", re.ASCII)


def normal(text: str) -> str:
    """Returns the text in Unicode form NFKC."""
    if unicodedata.is_normalized("NFKC", text):
        return text
    return unicodedata.normalize("NFKC", _LONG_NON_LATIN_RUN.sub(_with_marks_sorted, text))


def fold(text: str) -> str:
    """Returns the text normalised and case-folded, for comparing without case."""
    return normal(text).casefold()


def indexed(text: str) -> str:
    """Returns the form of a text that the index stores: case-folded, with word edges marked.

    The marks make a whole-word search an ordinary substring search. One mark replaces a single
    space between two words, so the text hardly grows.
    """
    folded = fold(text)[:LONGEST_ENTRY]  # Folding can make one character into eighteen.
    marked = _WORD_EDGE.join((_ASCII_WORDS if folded.isascii() else _words()).split(folded))
    return _NOT_FOR_SQLITE.sub(_STAND_IN, marked.replace(f"{_WORD_EDGE} {_WORD_EDGE}", _WORD_EDGE))


def needle(query: HistoryQuery) -> str:
    """Returns a substring that the indexed form of every matching text contains."""
    marked = indexed(query.text)
    marked = marked if query.whole_word else marked.strip(_WORD_EDGE)
    return marked.strip(" ")  # A space at either end may have become a mark.


def find(query: HistoryQuery, text: str) -> Span | None:
    """Returns the span of the first match in `text`, or None."""
    form = normal if query.case_sensitive else fold
    wanted, within = form(query.text), form(text)
    start = within.find(wanted)
    while start >= 0 and query.whole_word and _splits_a_word(within, start, start + len(wanted)):
        start = within.find(wanted, start + 1)
    if start < 0:
        return None
    span = start, start + len(wanted)
    return span if text.isascii() else _span_in_original(span, text, form)


def snippet(text: str, span: Span) -> str:
    """Returns a match with the text around it."""
    start, end = span[0], min(span[1], span[0] + 4 * SNIPPET_MARGIN)
    start, end = max(start - SNIPPET_MARGIN, 0), end + SNIPPET_MARGIN
    return f"{'…' if start else ''}{text[start:end]}{'…' if end < len(text) else ''}"


def is_word(text: str) -> bool:
    return bool(_words().fullmatch(text)) if not text.isascii() else text.isalnum()


def _with_marks_sorted(found: re.Match[str]) -> str:
    """Sorts a long run of combining marks before `normalize` sees it.

    `normalize` would sort them in quadratic time, while it holds the interpreter's lock.
    """
    decomposed = "".join(unicodedata.normalize("NFKD", each) for each in found[0])
    runs = groupby(decomposed, key=lambda each: unicodedata.combining(each) > 0)
    return "".join(each for _, run in runs for each in sorted(run, key=unicodedata.combining))


def _splits_a_word(text: str, *edges: int) -> bool:
    return any(0 < at < len(text) and _words().fullmatch(text, at - 1, at + 1) for at in edges)


def _span_in_original(span: Span, text: str, form: Callable[[str], str]) -> Span:
    """Maps a span in the case-folded text back to the original, whose length can differ.

    A long text is crossed in steps, which can shift the span slightly.
    """
    (start, end), skipped, step = span, 0, 4096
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
    """Returns a pattern for words.

    It adds the combining marks that Python's word class lacks, without which Hindi and Thai words
    would be split apart.
    """
    planes_with_marks = map(chr, chain(range(0x20000), range(0xE0000, 0xE1000)))
    marks = "".join(each for each in planes_with_marks if unicodedata.category(each)[0] == "M")
    basic = "".join(each for each in marks if each <= "\uffff")
    # The lookahead spares ordinary characters a slow walk through the higher planes' marks.
    return re.compile(f"((?:[\\w{basic}]++|(?=[^\\0-\uffff])[{marks[len(basic) :]}])++)")
