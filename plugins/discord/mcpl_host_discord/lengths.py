"""Predicts whether the server may split a text into several messages.

The server first turns each `@name` that it knows into a longer `<@id>`, and then splits whatever is
too long. Only the server knows the names, so these functions assume that it knows them all.
"""

import re

from host_core import Limits

SERVER_LIMIT = 1900
"""The length, in UTF-16 units, above which the server splits a text."""

HOST_LIMIT = 1800
"""The length at which the host splits its own posts. It leaves space for a few mentions."""

NAME = r"[A-Za-z0-9_.][A-Za-z0-9_.-]*"
"""What the server takes for a name after an `@`, anywhere in a text."""

_size_of = Limits(unit="utf-16").size_of
_AT_SIGN = re.compile(rf"@(?:{NAME})?")
_LONGEST_MENTION = len("<@&>") + 20
# What `pings` can add to an `@` that does not become a mention.
_LONGEST_ESCAPE = 2


def longest(text: str) -> int:
    """Returns the greatest length that a text can have once its mentions are expanded."""
    return _size_of(text) + sum(map(_growth, _AT_SIGN.finditer(text)))


def is_one_message(text: str) -> bool:
    return longest(text) <= SERVER_LIMIT


def _growth(at_sign: re.Match[str]) -> int:
    as_mention = 0 if at_sign[0] == "@" else _LONGEST_MENTION - len(at_sign[0])
    return max(as_mention, _LONGEST_ESCAPE)
