"""Answers questions about history, for plugins and for the command."""

import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from attrs import evolve, frozen

from host_core.history import browsing, messages, search
from host_core.history.messages import Stored
from host_core.history.reader import Reader
from host_core.history.store import Db
from host_core.recall import scopes
from host_core.recall.transcriber import Transcriber
from host_core.values.content import Block
from host_core.values.errors import ToolError
from host_core.values.history import (
    HistoryCount,
    HistoryFeed,
    HistoryPage,
    HistoryQuery,
    HistoryScope,
    Purpose,
)
from host_core.values.places import Channel
from host_core.values.text import mended

LARGEST_COUNT = 1 << 62


@frozen
class Archive:
    """The part of `History` that needs only the store."""

    _reader: Reader
    _registered: Callable[[], Sequence[Channel]]

    async def scope(self, arguments: Mapping[str, Any]) -> HistoryScope:
        scope = scopes.read(arguments)
        if scope.channel_id is None:
            return scope
        return await self._reader.run(scopes.with_channel_found, scope, self._registered())

    async def search(
        self,
        query: HistoryQuery,
        scope: HistoryScope,
        *,
        limit: int,
        cursor: int | None = None,
        oldest_first: bool = False,
    ) -> HistoryPage:
        _check(limit=limit, cursor=cursor or 0)
        if not query.text:
            raise ToolError("query is empty")
        if query.regex and query.whole_word:
            raise ToolError(r"wholeWord cannot go with regex. Write \b in the pattern")
        query, order = evolve(query, text=mended(query.text)), "ASC" if oldest_first else "DESC"
        if query.regex:
            return await self._reader.search_by_regex(query, scope, limit, cursor, order)
        return await self._reader.run(search.search, query, scope, limit, cursor, order)

    async def extract(
        self,
        scope: HistoryScope,
        *,
        limit: int,
        offset: int = 0,
        cursor: int | None = None,
        newest_first: bool = False,
    ) -> HistoryPage:
        _check(limit=limit, offset=offset, cursor=cursor or 0)
        order = "DESC" if newest_first else "ASC"
        return await self._reader.run(browsing.extract, scope, limit, offset, cursor, order)

    async def around(
        self, message_id: str, scope: HistoryScope | None = None, *, before: int, after: int
    ) -> HistoryPage:
        _check(before=before, after=after)

        def read(db: Db) -> HistoryPage:
            if (message := named(db, message_id)).kind == "summary":
                raise ToolError("that is a summary. Read it whole, or extract from its timestamp")
            within = scope or _its_channel(db, message.id)
            return browsing.around(db, message.id, within, before, after)

        return await self._reader.run(read)

    async def count(self, scope: HistoryScope) -> tuple[HistoryCount, ...]:
        return await self._reader.run(browsing.count, scope)

    async def blocks(self, message_id: str) -> tuple[Block, ...]:
        return (await self._reader.run(named, message_id)).content


@frozen
class LiveArchive(Archive):
    """Implements `History`."""

    _transcriber: Transcriber

    async def feed(
        self, after: int = 0, limit: int = 100, purpose: Purpose = "search"
    ) -> HistoryFeed:
        _check(after=after, limit=limit)
        return await self._reader.run(self._transcriber.feed, after, limit, purpose)

    @property
    def rendering(self) -> str:
        renderer = self._transcriber.renderer
        return renderer.fingerprint + renderer.rows_fingerprint


def named(db: Db, name: str) -> Stored:
    found = re.fullmatch(r"(?:msg:|sum:)?m([1-9][0-9]{0,17})", name.strip())
    if not found or int(found[1]) > messages.last_id(db):
        raise ToolError(f"there is no message {name!r:.80}. The history tools give ids like m12")
    return messages.get(db, int(found[1]))


def _its_channel(db: Db, message_id: int) -> HistoryScope:
    places = [entry.place for entry in browsing.of_message(db, message_id) if entry.place]
    if len({place.destination for place in places}) != 1:
        return HistoryScope()
    return HistoryScope(server_id=places[0].server_id, channel_id=places[0].channel_id)


def _check(**counts: int) -> None:
    for name, count in counts.items():
        if not 0 <= count <= LARGEST_COUNT:
            raise ToolError(f"{name} is out of range")
