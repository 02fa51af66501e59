"""What a search asks for, and what it finds."""

from collections.abc import Collection
from datetime import datetime
from typing import Any, NamedTuple, Self, TypeAlias

from attrs import frozen

from host_core import HistoryScope
from mcpl_host_semantic.records import Record, author_key, key_of

Room: TypeAlias = tuple[str, str, str | None]
"""A server, a channel and, for a whisper, the one person who hears it."""


@frozen(kw_only=True)
class Selection:
    """The filters of a search.

    `summaries` is true for only summaries, false for only messages, and None for both. `thread` and
    the authors are hashes from `key_of`. With `allow_partial`, a search does not wait until all
    vectors are in memory.

    The last three fields narrow a search that is repeated. It leaves out the `skipped` entries,
    what was heard in `hidden_rooms`, and any message that is not among `only_messages`. That last
    filter does not apply to summaries.
    """

    limit: int
    since: datetime | None = None
    until: datetime | None = None
    server_id: str | None = None
    channel_id: str | None = None
    thread: int | None = None
    authors: tuple[int, ...] = ()
    excluded_authors: tuple[int, ...] = ()
    summaries: bool | None = None
    level: int | None = None
    min_score: float | None = None
    allow_partial: bool = False
    skipped: Collection[int] = ()
    hidden_rooms: Collection[Room] = ()
    only_messages: Collection[str] | None = None

    @classmethod
    def within(cls, scope: HistoryScope, **more: Any) -> Self:
        return cls(
            since=scope.since,
            until=scope.until,
            server_id=scope.server_id,
            channel_id=scope.channel_id,
            thread=None if scope.thread_id is None else key_of(scope.thread_id),
            authors=tuple(map(author_key, scope.authors)),
            excluded_authors=tuple(map(author_key, scope.excluded_authors)),
            **more,
        )

    def has_place_of(self, record: Record) -> bool:
        """Checks the filters on place, because a reply has an entry for each place it went to."""
        return (
            self.server_id in (None, record.server)
            and self.channel_id in (None, record.channel)
            and self.thread in (None, record.thread)
        )


@frozen
class Hit:
    """An entry that a search found. `part` is the number of its passage that matched best.

    `digest` is that of its `Record`. `entry` is its id in the index, or 0 if it is not from there.
    A hit that comes straight from the index has no `snippet`, and only an id in `shown`.
    """

    shown: dict[str, object]
    score: float
    digest: bytes
    part: int
    entry: int = 0
    snippet: str = ""

    @classmethod
    def of(cls, record: Record, score: float, part: int) -> Self:
        part = min(part, len(record.passages) - 1)
        return cls(record.shown, score, record.digest, part, snippet=record.snippet(part))

    @property
    def message(self) -> str:
        return str(self.shown["id"])


class PassageRow(NamedTuple):
    """A passage's vector, with the fields that a search filters by.

    `is_heard` is true only for what a person said.
    """

    entry: int
    part: int
    time: int
    level: int
    server: str | None
    channel: str | None
    audience: str | None
    is_heard: bool
    thread: int
    author_id: int
    author_name: int
    vector: bytes
