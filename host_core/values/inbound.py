"""Messages that arrive from servers, and the decision whether each wakes the agent."""

from collections.abc import Collection, Iterable, Mapping
from enum import StrEnum
from typing import Any, Literal, TypeAlias

from attrs import field, frozen

from host_core.values.content import Content, text_of
from host_core.values.places import Place

WakeAction: TypeAlias = Literal["now", "debounce", "never", "drop"]
"""What a message does: start a turn `now`, or after a pause in the talk (`debounce`), be stored
without a turn (`never`), or not be stored at all (`drop`).
"""
AuthorKind: TypeAlias = Literal["person", "bot"]

BACKSCROLL = "backscroll"
"""The tag of an old message that came when its channel was opened, or inside a later message."""

BUNDLED = "bundled"
"""The tag of a message whose text has words by people whom the server has not identified."""

UNVERIFIED = "unverified"
"""The tag of a message whose author's id does not prove who wrote it, such as a shared one."""

NOT_BY_ITS_AUTHOR = frozenset((UNVERIFIED, "chat:from-self"))
"""With one of these tags, a message has none of the rights of its author's id.

The agent may post from a person's account, so its own messages can have that person's id.
"""

AMENDMENTS = frozenset(("chat:reaction", "chat:reaction-remove", "chat:edited", "chat:deleted"))
"""The tags of events that change an earlier message."""

_FROM_A_BOT = frozenset(("chat:from-bot", "chat:from-agent", "chat:from-self"))
_IMPLIED = {
    "chat:mention": ("chat:addressed",),
    "chat:reply": ("chat:addressed",),
    "chat:dm": ("chat:addressed", "chat:private"),
}


def with_implied_tags(tags: Iterable[str]) -> frozenset[str]:
    """Adds the tags that the given ones imply (MCPL specification, section 16.3)."""
    closed = {each for tag in tags for each in (tag, *_IMPLIED.get(tag, ()))}
    if "chat:addressed" in closed:
        closed.discard("chat:ambient")
    return frozenset(closed)


def author_kind(author: "Author | None", tags: Collection[str]) -> AuthorKind | None:
    """Returns who spoke, given a message's author and tags.

    It is None for a platform's own notice, and for a person who only reacted, edited or deleted.
    """
    if not _FROM_A_BOT.isdisjoint(tags):
        return "bot"
    has_spoken = author and AMENDMENTS.isdisjoint(tags) and "chat:system" not in tags
    return "person" if has_spoken else None


@frozen
class Author:
    """Who wrote a message. `handle` is the text that mentions them, if it is not the id or name."""

    id: str
    name: str = ""
    handle: str = field(default="", kw_only=True)


@frozen(kw_only=True)
class Inbound:
    """A message from a channel, or a pushed event. Only a pushed event has a `feature_set`.

    `metadata` is the message's `metadata`, or the pushed event's `origin`.

    `earlier` has past messages that the server wrote inside this one's text, and that a plugin has
    taken out of it. The host stores each once, as backscroll of this message's place. One with no
    `author` gets the tag `BUNDLED`. Its `message_id` is used only to skip a message already stored.

    `own_words` are what the author typed, if the text also has a quotation or the server's notes.
    They are empty for a forwarded message. The host looks for `!approve` and `!deny` only there.
    """

    server_id: str
    place: Place | None = None
    message_id: str | None = None
    event_id: str | None = None
    feature_set: str | None = None
    author: Author | None = None
    timestamp: str = ""
    content: tuple[Content, ...] = ()
    tags: frozenset[str] = field(default=frozenset(), converter=with_implied_tags)
    metadata: Mapping[str, Any] = field(factory=dict)
    earlier: "tuple[Inbound, ...]" = ()
    own_words: str | None = None

    @property
    def text(self) -> str:
        return text_of(self.content)

    @property
    def is_amendment(self) -> bool:
        """Whether this is a reaction to, or an edit or deletion of, an earlier message."""
        return not self.tags.isdisjoint(AMENDMENTS)


class ByKernel(StrEnum):
    """A wake decision that the kernel made itself. The values are part of the stored format."""

    NOBODY_DECIDED = "kernel"
    BACKSCROLL = "history on open"
    MAX_BOT_TURNS = "agent.max_bot_turns"
    MAX_WAITING = "max_waiting"
    DELETED = "its deletion"
    IGNORED = "mcpl_ignore"
    OPERATOR = "the operator"
    MAX_TURNS_PER_PERSON = "agent.max_turns_per_person"
    IMPORTED = "its import"
    APPROVAL_ANSWER = "an owner's answer"
    APPROVAL_OUTCOME = "a request for approval"


@frozen
class ByRule:
    """A wake decision by one of the operator's `[[wake]]` rules, counted from 0."""

    number: int

    def __str__(self) -> str:
        return f"wake[{self.number}]"


@frozen
class ByPlugin:
    """A wake decision by a plugin, through its `mcpl_wake` hook or `Control.wake`."""

    name: str

    def __str__(self) -> str:
        return f"plugin {self.name}"


@frozen
class ByCommand:
    """A wake decision by a rule that a command added, as `mcpl-host chat` does for the terminal."""

    name: str

    def __str__(self) -> str:
        return self.name


Decider: TypeAlias = ByKernel | ByRule | ByPlugin | ByCommand
"""Who decided whether a message wakes the agent. The store keeps its `str`."""
