"""Renders stored messages into history entries.

The agent's reply can go to several places, so it is first split by where its words went. That is
read from the record of its posts, and never guessed from the turn.
"""

import asyncio
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import groupby, islice
from typing import TypeAlias

from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.search.index import Labelled
from host_core.store import messages, posts, summaries, turns
from host_core.store.database import Db
from host_core.store.labels import Viewer
from host_core.store.messages import StoredMessage
from host_core.values.content import Block, Text, Thinking, ToolCall, ToolResult, text_of
from host_core.values.history import HistoryEntry, HistoryFeed, MessageKind, Purpose, message_name
from host_core.values.inbound import Author
from host_core.values.places import Place, place_of
from host_core.values.posts import Post
from host_core.values.text import repair_surrogates
from send_tool_specs import SendTable

Where: TypeAlias = tuple[str | None, Place | None]
"""A server and a place on it. Either is None if it is not known."""

NOWHERE: Where = None, None

_LINE_END = re.compile(r"[ \t\r]*$", re.MULTILINE)

_Piece: TypeAlias = tuple[Where | None, Block]
"""A block and where it went. That is None for a block that holds no words to post."""


class EntryRenderer:
    """Renders messages through the plugins' `mcpl_render` hooks. It runs in worker threads."""

    def __init__(self, catalog: Catalog, hooks: Hooks, agent: Author) -> None:
        self._catalog = catalog
        self._hooks = hooks
        self._agent = agent
        self._loop = asyncio.get_running_loop()
        self._reported: set[tuple[str, type]] = set()
        self.hooks_fingerprint = catalog.fingerprint_of("mcpl_render")
        """Changes when a rendering plugin or its settings do, which can change any entry."""

    @property
    def table_fingerprint(self) -> str:
        """Changes when the send-tool table does, which can change the entries of calls."""
        return self._catalog.send_tools.fingerprint

    def labelled(self, db: Db, message: StoredMessage, purpose: Purpose) -> list[Labelled]:
        """Returns a message's entries, and then those for the words that it posted elsewhere."""
        if message.kind in ("notice", "note", "forgotten"):
            return []
        label, turn_id = messages.label_of(db, message), message.turn_id
        found = [
            Labelled(each, label, None, turn_id) for each in self._entries(db, message, purpose)
        ]
        for post, landed_in in crossings_of(db, message) if label else ():
            if text := self._render([Text(post.text)], purpose):
                server_id, place = _where(post)
                entry = HistoryEntry(
                    id=message_name(message.id),
                    kind="said",
                    time=datetime.fromisoformat(message.time),
                    text=text,
                    author=message.author or self._agent,
                    server_id=server_id,
                    place=place,
                )
                found.append(Labelled(entry, landed_in, label, turn_id))
        return found

    def visible(
        self, db: Db, viewer: Viewer | None, found: Iterable[StoredMessage], purpose: Purpose
    ) -> tuple[HistoryEntry, ...]:
        labelled = (each for message in found for each in self.labelled(db, message, purpose))
        return tuple(each.entry for each in labelled if each.is_for(viewer))

    def feed(
        self, db: Db, viewer: Viewer | None, after: int, limit: int, purpose: Purpose
    ) -> HistoryFeed:
        last = turns.last_settled_id(db)
        read = list(islice(messages.by_arrival(db, after, last), limit))
        cursor = read[-1].id if read else after
        return HistoryFeed(self.visible(db, viewer, read, purpose), cursor, max(last - cursor, 0))

    def _entries(self, db: Db, message: StoredMessage, purpose: Purpose) -> list[HistoryEntry]:
        """Returns one entry for each place in which a message has text."""
        assert message.kind != "note" and message.kind != "forgotten"
        kind = _kind_of_inner(message) if message.kind == "inner" else message.kind
        parts = {(message.server_id, message.place): list(message.content)}
        if message.round is not None:
            posted = posts.of_round(db, message.turn_id, message.round)
            posted = [post for post in posted if message.call in (None, post.call)]
            parts = _split_by_place(
                message.content, posted, message.call or 1, self._catalog.send_tools
            )
        summary = summaries.get(db, message.id) if kind == "summary" else None
        return [
            HistoryEntry(
                id=message_name(message.id),
                kind=kind,
                time=datetime.fromisoformat(summary.since if summary else message.time),
                text=text,
                author=message.author or (self._agent if kind in ("said", "summary") else None),
                server_id=server_id,
                place=place,
                level=summary.level if summary else None,
            )
            for (server_id, place), blocks in parts.items()
            if (text := self._render(blocks, purpose))
        ]

    def _render(self, blocks: Iterable[Block], purpose: Purpose) -> str:
        forms = (self._hooks.render(block, purpose, self._report) for block in blocks)
        text = (" " if purpose == "search" else "\n").join(filter(None, forms))
        return repair_surrogates(text.strip())

    def _report(self, plugin: str, hook: str, error: Exception) -> str:
        """Reports each kind of error once, since it may be raised for a million blocks."""
        if (plugin, type(error)) not in self._reported:
            self._reported.add((plugin, type(error)))
            self._loop.call_soon_threadsafe(self._catalog.report, plugin, hook, error)
        return ""


def crossings_of(db: Db, message: StoredMessage) -> list[tuple[Post, int]]:
    """Returns the posts of a reply, or of a tool's call, that landed where it cannot be read."""
    if message.turn_id is None or message.round is None:
        return []
    found = posts.crossings(db, message.turn_id, message.round)
    return [each for each in found if message.call == (each[0].call if each[0].within else None)]


def _kind_of_inner(message: StoredMessage) -> MessageKind:
    return "result" if isinstance(message.content[0], ToolResult) else "said"


def _split_by_place(
    blocks: Sequence[Block], posts: Sequence[Post], first_call: int, table: SendTable
) -> dict[Where, list[Block]]:
    """Groups a reply's blocks by where they went, and drops none.

    Blocks that hold no words to post, such as reasoning, go with the first ones that do.
    """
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
    """Joins each run of text into one block, which is how routing saw it."""
    for _, group in groupby(blocks, key=lambda block: isinstance(block, Text | Thinking)):
        run = list(group)
        yield from (block for block in run if not isinstance(block, Text))
        if (text := text_of(run)).strip():
            yield Text(text)


def _call(call: ToolCall, posts: list[Post], table: SendTable) -> list[_Piece]:
    """Places a tool call, given the posts that it made."""
    words = table.words(call.server_tool or call.name, call.arguments, call.server_id)
    if own := next((post for post in posts if post.kind == "send" or post.text == words), None):
        return [(_where(own), call)]
    if words and not posts:  # Most likely it was made before its tool was known to send.
        return [((call.server_id, None), call)]
    # It posted words that are not in its arguments, as the resend of a draft does.
    return [(None, call), *((_where(p), Text(p.text)) for p in posts if p.may_have_posted)]


def _prose(text: str, unmatched: list[Post]) -> list[_Piece]:
    """Cuts prose after the words of each post in it, and removes those posts from `unmatched`."""
    ends: list[tuple[Where, int]] = []
    for post in list(unmatched):
        if (start := start_of(post.text, text, ends[-1][1] if ends else 0)) >= 0:
            unmatched.remove(post)
            if ends and ends[-1][0] == _where(post):
                ends.pop()
            ends.append((_where(post), start + len(post.text)))
    places = [where for where, _ in ends] or [NOWHERE]
    cuts = [0, *(end for _, end in ends[:-1]), len(text)]
    return [(where, Text(text[cuts[n] : cuts[n + 1]].strip())) for n, where in enumerate(places)]


def start_of(words: str, text: str, after: int) -> int:
    """Returns where a post's words start in the prose that they came from, or -1.

    It prefers a match that ends its line, because short words can also occur inside the target that
    was written before them.
    """
    start = first = text.find(words, after)
    while start >= 0:
        if _LINE_END.match(text, start + len(words)) and not text[start - 1 : start].strip():
            return start
        start = text.find(words, start + 1)
    return first
