"""Splits a reply by where its words went, going by the record of its posts."""

import re
from collections.abc import Iterator, Sequence
from itertools import groupby
from typing import TypeAlias

from host_core.history.posts import Post
from host_core.values.content import Block, Text, Thinking, ToolCall, text_of
from host_core.values.places import Place, place_of
from send_tool_specs import SendTable

Where: TypeAlias = tuple[str | None, Place | None]
"""A server, and a place on it, as far as each is known."""

NOWHERE: Where = None, None

_LINE_END = re.compile(r"[ \t\r]*$", re.MULTILINE)

_Piece: TypeAlias = tuple[Where | None, Block]
"""A block that is not speech has no `Where` of its own."""


def by_place(
    blocks: Sequence[Block], posts: Sequence[Post], first_call: int, table: SendTable
) -> dict[Where, list[Block]]:
    """No word is dropped. What is not speech goes with the first words that are."""
    prose = [post for post in posts if post.kind == "prose"]
    pieces: list[_Piece] = []
    number = first_call
    for block in _joined(blocks):
        if isinstance(block, ToolCall):
            pieces += _call(block, [post for post in posts if post.call == number], table)
            number += 1
        elif isinstance(block, Text):
            pieces += _prose(block.text, prose)
        else:
            pieces.append((None, block))
    # Routing rewrote these, so the reply does not hold them as they were posted.
    pieces += [(_where(post), Text(post.text)) for post in prose if post.may_have_posted]

    first = next((where for where, _ in pieces if where), NOWHERE)
    parts: dict[Where, list[Block]] = {}
    for where, block in pieces:
        parts.setdefault(where or first, []).append(block)
    return parts


def _where(post: Post) -> Where:
    if not post.may_have_posted:
        return NOWHERE
    return post.server_id, place_of(post.where) if post.where else None


def _joined(blocks: Sequence[Block]) -> Iterator[Block]:
    """Each run of text as one block, as it was routed."""
    for _, group in groupby(blocks, key=lambda block: isinstance(block, Text | Thinking)):
        run = list(group)
        yield from (block for block in run if not isinstance(block, Text))
        if (text := text_of(run)).strip():
            yield Text(text)


def _call(call: ToolCall, posts: list[Post], table: SendTable) -> list[_Piece]:
    words = table.words(call.server_tool or call.name, call.arguments, call.server_id)
    if own := next((post for post in posts if post.kind == "send" or post.text == words), None):
        return [(_where(own), call)]
    if words and not posts:  # Most likely it was made before its tool had a row.
        return [((call.server_id, None), call)]
    # It posted words that are not in its arguments, as the resend of a draft does.
    return [(None, call), *((_where(p), Text(p.text)) for p in posts if p.may_have_posted)]


def _prose(text: str, unfound: list[Post]) -> list[_Piece]:
    """Cuts the text behind the words of each post that it holds, and takes those off `unfound`."""
    ends: list[tuple[Where, int]] = []
    for post in list(unfound):
        if (start := start_of(post.text, text, ends[-1][1] if ends else 0)) >= 0:
            unfound.remove(post)
            if ends and ends[-1][0] == _where(post):
                ends.pop()
            ends.append((_where(post), start + len(post.text)))
    places = [where for where, _ in ends] or [NOWHERE]
    cuts = [0, *(end for _, end in ends[:-1]), len(text)]
    return [(where, Text(text[cuts[n] : cuts[n + 1]].strip())) for n, where in enumerate(places)]


def start_of(words: str, text: str, after: int) -> int:
    """Short words can also be part of the target before them, which does not end its line."""
    start = first = text.find(words, after)
    while start >= 0:
        if _LINE_END.match(text, start + len(words)) and not text[start - 1 : start].strip():
            return start
        start = text.find(words, start + 1)
    return first
