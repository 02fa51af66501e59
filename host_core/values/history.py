"""The `History` protocol, through which plugins read stored messages, and its values."""

from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime
from typing import Any, Literal, Protocol, TypeAlias

from attrs import field, frozen, validators

from host_core.values.content import Block
from host_core.values.inbound import Author
from host_core.values.model import TOOL_NAME
from host_core.values.places import Destination, Place

Purpose: TypeAlias = Literal["search", "semantic"]
MessageKind: TypeAlias = Literal["heard", "said", "result", "notice", "summary"]
"""Where a stored message came from: a server (`heard`), the agent (`said`), a tool (`result`), the
host (`notice`), or the folding of old context (`summary`).
"""


_tool_name = validators.matches_re(TOOL_NAME)


def message_name(number: int) -> str:
    """Returns a message's public id.

    The prefix stops a model from taking it for a platform's id.
    """
    return f"m{number}"


@frozen(kw_only=True)
class HistoryEntry:
    """A stored message as text. A reply that went to several places has one entry for each.

    `id` is the message's id, and `time` is in UTC. Words that were not posted have no `place`. Only
    a summary has a `level`, and its `time` is that of the first message that it covers.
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
        """Returns every field but the text, with the keys that the history tools use."""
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
    """A filter on entries.

    The range of times includes both ends. An author is a name or an id, compared without case.
    """

    since: datetime | None = None
    until: datetime | None = None
    server_id: str | None = None
    channel_id: str | None = None
    thread_id: str | None = None
    authors: tuple[str, ...] = ()
    excluded_authors: tuple[str, ...] = ()


@frozen
class HistoryQuery:
    """What to search for.

    By default `text` is a substring, compared after NFKC normalisation and case folding. With
    `regex` it is a Python regular expression.
    """

    text: str
    regex: bool = False
    case_sensitive: bool = False
    whole_word: bool = False


@frozen
class HistoryPage:
    """One page of entries.

    `cursors` has, for each entry, the cursor that continues after it. `behind` is the number of
    messages that are waiting to be indexed again, and so may be missing from the page.
    """

    entries: tuple[HistoryEntry, ...]
    cursors: tuple[int, ...]
    has_more: bool = False
    behind: int = 0


@frozen
class HistoryFeed:
    """A batch from `History.feed`.

    Pass `cursor` to the next call. `remaining` is the number of messages after it.
    """

    entries: tuple[HistoryEntry, ...]
    cursor: int
    remaining: int


@frozen(kw_only=True)
class HistoryCount:
    """How many entries one channel has, and their total length."""

    server_id: str | None
    channel_id: str | None
    entries: int
    characters: int


class History(Protocol):
    """Reads what the agent heard and said.

    During a turn it has only what that turn may read, and the rest seems not to exist. A wrong
    argument raises a `ToolError` that names it.
    """

    async def scope(self, arguments: Mapping[str, Any]) -> HistoryScope:
        """Builds a scope from a tool's arguments.

        It reads from, to, serverId, channelId, threadId, author and excludeAuthor.
        """

    async def search(
        self,
        query: HistoryQuery,
        scope: HistoryScope,
        *,
        limit: int,
        cursor: int | None = None,
        oldest_first: bool = False,
    ) -> HistoryPage:
        """Finds matching entries. Each one's text is cut down to the match and its surroundings."""

    async def recall(self, question: str, scope: HistoryScope, *, limit: int) -> HistoryPage:
        """Finds the entries that best answer a question in plain words, the best first.

        Long texts are cut down. There is only one page, so it has no `cursors`.
        """

    async def extract(
        self,
        scope: HistoryScope,
        *,
        limit: int,
        offset: int = 0,
        cursor: int | None = None,
        newest_first: bool = False,
    ) -> HistoryPage:
        """Returns the entries in a scope, oldest first."""

    async def around(
        self, message_id: str, scope: HistoryScope | None = None, *, before: int, after: int
    ) -> HistoryPage:
        """Returns a message's entries and their neighbours in the scope, or else in its channel."""

    async def count(self, scope: HistoryScope) -> tuple[HistoryCount, ...]:
        """Counts the entries in each channel, the busiest channel first."""

    async def blocks(self, message_id: str) -> tuple[Block, ...]:
        """Returns a message's content as it is stored."""

    async def feed(
        self, after: int = 0, limit: int = 100, purpose: Purpose = "search"
    ) -> HistoryFeed:
        """Renders up to `limit` messages in order of arrival, for a plugin's own index.

        Summaries are included. Notices, notes and messages that render as no text give no entry.
        The feed stops before a round that is still running, because where its words land is not yet
        known.
        """

    async def entries(
        self, message_ids: Sequence[str], purpose: Purpose = "search"
    ) -> tuple[HistoryEntry, ...]:
        """Renders these messages as `feed` does, leaving out any that do not exist.

        A plugin's own index holds every circle. In a turn, pass its hits through this, and show
        only the text that comes back. Of a reply from another circle, that is the posted words.
        """

    def may_read(self, where: Place | Destination | None = None) -> bool:
        """Whether the caller may read what is said in a place or, with no place, in every one."""

    async def circles_of_turns(self, turn_ids: Iterable[int]) -> Mapping[int, str]:
        """Returns those of these turns whose work the caller may read, by today's rules.

        Each comes with a key for its circle, which is good only for comparing with the others. Use
        this for what a plugin keeps from a turn. Another turn is hidden until it has ended.
        """

    @property
    def rendering(self) -> str:
        """A fingerprint of the send-tool table and the renderers.

        When it changes, stored messages may render differently, so read the feed again.
        """


@frozen(kw_only=True)
class HistoryTools:
    """The names of the tools with which the model reads what its context leaves out.

    `search` finds messages and `extract` lists them. `read` returns one message, and takes the
    arguments `id` and `offset`.
    """

    search: str = field(validator=_tool_name)
    extract: str = field(validator=_tool_name)
    read: str = field(validator=_tool_name)
