"""Finds the trigrams that every match of a regular expression contains.

They let the index narrow down a regex search. `regex_worker.py` then runs the expression itself.
"""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

LONGEST_PATTERN = 1000
MOST_BRACKETS = 12
"""The most brackets in an expression, because FTS5's parser has a small stack."""


def required_trigrams(pattern: str) -> str | None:
    """Returns an FTS5 expression, or None if every text has to be tried."""
    try:
        # Python has no public parser. Should this one change, a search only gets slower.
        parse = re._parser.parse  # type: ignore[attr-defined]
        expression = _all_of(parse(pattern)) if len(pattern) <= LONGEST_PATTERN else None
    except Exception:
        return None
    return expression if expression and expression.count("(") <= MOST_BRACKETS else None


def _all_of(nodes: Iterable[tuple[Any, Any]]) -> str | None:
    parts: list[str | None] = []
    for is_literal, run in groupby(nodes, key=lambda node: node[0].name == "LITERAL"):
        if is_literal:
            parts += _trigrams("".join(chr(code) for _, code in run))
        else:
            parts += (_of_group(kind.name, contents) for kind, contents in run)
    return " AND ".join(filter(None, parts)) or None


def _of_group(kind: str, contents: Any) -> str | None:
    if kind == "SUBPATTERN" or (kind.endswith("_REPEAT") and contents[0] > 0):
        return _all_of(contents[-1])
    if kind == "BRANCH" and all(choices := [_all_of(each) for each in contents[1]]):
        return f"({' OR '.join(map(str, choices))})"
    return None


def _trigrams(literal: str) -> Iterator[str]:
    """Yields the trigrams of a literal that case folding cannot change.

    It skips `i`, which also matches Turkish letters that fold differently. It also skips the last
    character, which could combine with a mark that follows it.
    """
    for found in re.finditer(r"(?=([a-hj-zA-HJ-Z0-9]{3})[\0-\x7f])", literal):
        yield f'"{found[1].lower()}"'
