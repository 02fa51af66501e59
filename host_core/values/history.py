"""What a plugin can ask of the agent's history, and what it is told."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any, Literal, Protocol, TypeAlias

from attrs import frozen

from host_core.values.content import Block
from host_core.values.inbound import Author
from host_core.values.places import Place

Purpose: TypeAlias = Literal["search", "semantic"]
MessageKind: TypeAlias = Literal["heard", "said", "result", "notice", "summary"]
"""From a server; from the agent; a tool's result; from the host; of a stretch of the context."""


def message_name(number: int) -> str:
    """Never a bare number, which a model would take for a platform's id."""
    return f"m{number}"


@frozen(kw_only=True)
class HistoryEntry:
    """A stored message as text. A reply that went to several places is one entry for each.

    `id` is the message's, and `time` is in UTC. Words that were not posted have no `place`.
    Only a summary has a `level`, and its `time` is when its stretch began.
    """

    id: str
    kind: MessageKind
    time: datetime
    text: str
    author: Author | None = None
    server_id: str | None = None
    place: Place | None = None
    level: int | None = None

    def heading(self) -> dict[str, str | None]:
        """All but the text, as the history tools show it."""
        place, author = self.place, self.author
        own = author.name if author and self.kind != "heard" else "user"
        optional = {
            "authorId": author.id if author and self.kind == "heard" else None,
            "threadId": place.thread_id if place else None,
            "privateWith": place.audience if place else None,
        }
        return {
            "id": self.id,
            "timestamp": self.time.isoformat(timespec="milliseconds").replace("+00:00", "Z"),
            "participant": {"result": "tool", "notice": "host"}.get(self.kind, own),
            "author": (author.name or author.id) if author else None,
            "serverId": self.server_id,
            "channelId": place.channel_id if place else None,
            **{key: value for key, value in optional.items() if value},
        }


@frozen(kw_only=True)
class HistoryScope:
    """Which entries count. Both times are included. An author is a name or an id, in any case."""

    since: datetime | None = None
    until: datetime | None = None
    server_id: str | None = None
    channel_id: str | None = None
    thread_id: str | None = None
    authors: tuple[str, ...] = ()
    excluded_authors: tuple[str, ...] = ()


@frozen
class HistoryQuery:
    """A substring after NFKC and case folding, or else a Python regular expression."""

    text: str
    regex: bool = False
    case_sensitive: bool = False
    whole_word: bool = False


@frozen
class HistoryPage:
    """`cursors` has, for each entry, where the page after it starts.

    `behind` is the number of messages that the index has yet to read again.
    """

    entries: tuple[HistoryEntry, ...]
    cursors: tuple[int, ...]
    has_more: bool = False
    behind: int = 0


@frozen
class HistoryFeed:
    """`cursor` is where the next call starts, and `remaining` how many messages lie past it."""

    entries: tuple[HistoryEntry, ...]
    cursor: int
    remaining: int


@frozen(kw_only=True)
class HistoryCount:
    server_id: str | None
    channel_id: str | None
    entries: int
    characters: int


class History(Protocol):
    """All that the agent heard and said. A wrong argument raises a `ToolError` that names it."""

    async def scope(self, arguments: Mapping[str, Any]) -> HistoryScope:
        """Reads a tool's from, to, serverId, channelId, threadId, author and excludeAuthor."""

    async def search(
        self,
        query: HistoryQuery,
        scope: HistoryScope,
        *,
        limit: int,
        cursor: int | None = None,
        oldest_first: bool = False,
    ) -> HistoryPage:
        """Each entry's text is cut down to the hit and what surrounds it."""

    async def extract(
        self,
        scope: HistoryScope,
        *,
        limit: int,
        offset: int = 0,
        cursor: int | None = None,
        newest_first: bool = False,
    ) -> HistoryPage: ...

    async def around(
        self, message_id: str, scope: HistoryScope | None = None, *, before: int, after: int
    ) -> HistoryPage:
        """That message's entries and their neighbours, in the scope or else in its own channel."""

    async def count(self, scope: HistoryScope) -> tuple[HistoryCount, ...]:
        """By channel, the busiest first."""

    async def blocks(self, message_id: str) -> tuple[Block, ...]:
        """A message as it is stored."""

    async def feed(
        self, after: int = 0, limit: int = 100, purpose: Purpose = "search"
    ) -> HistoryFeed:
        """Renders up to `limit` messages, in order of arrival, for an index of a plugin's own.

        Summaries are among them. Notices, and messages that read as nothing, give no entry.
        It stops short of a round that is still being played, whose places are not yet known.
        """

    @property
    def rendering(self) -> str:
        """A fingerprint of the rows and renderers. If it changes, read the feed again."""
