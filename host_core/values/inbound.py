"""What the agent hears."""

from collections.abc import Iterable, Mapping
from typing import Any, Literal, TypeAlias

from attrs import field, frozen

from host_core.values.content import Content, text_of
from host_core.values.places import Place

WakeAction: TypeAlias = Literal["now", "debounce", "never", "drop"]
Sender: TypeAlias = Literal["person", "bot"]

BACKSCROLL = "backscroll"
"""The host's tag for a message that came as history, when its channel was opened."""

AMENDMENTS = frozenset(("chat:reaction", "chat:reaction-remove", "chat:edited", "chat:deleted"))

_IMPLIED = {
    "chat:mention": ("chat:addressed",),
    "chat:reply": ("chat:addressed",),
    "chat:dm": ("chat:addressed", "chat:private"),
}


def close_tags(tags: Iterable[str]) -> frozenset[str]:
    """Adds the tags that others imply (SPEC 16.3)."""
    closed = {each for tag in tags for each in (tag, *_IMPLIED.get(tag, ()))}
    if "chat:addressed" in closed:
        closed.discard("chat:ambient")
    return frozenset(closed)


def sender_of(message: "Inbound") -> Sender | None:
    """A platform's notice is nobody's, and a person who only reacts or edits has not spoken."""
    if not message.tags.isdisjoint(("chat:from-bot", "chat:from-agent", "chat:from-self")):
        return "bot"
    has_spoken = message.author and not message.is_amendment and "chat:system" not in message.tags
    return "person" if has_spoken else None


@frozen
class Author:
    """`handle` is what mentions them on the platform, if that is neither of the other two."""

    id: str
    name: str = ""
    handle: str = field(default="", kw_only=True)


@frozen(kw_only=True)
class Inbound:
    """A channel's message, or a push, which has a `feature_set`.

    `metadata` is the message's `metadata` or the push's `origin`.
    """

    server_id: str
    place: Place | None = None
    message_id: str | None = None
    event_id: str | None = None
    feature_set: str | None = None
    author: Author | None = None
    timestamp: str = ""
    content: tuple[Content, ...] = ()
    tags: frozenset[str] = field(default=frozenset(), converter=close_tags)
    metadata: Mapping[str, Any] = field(factory=dict)

    @property
    def text(self) -> str:
        return text_of(self.content)

    @property
    def is_amendment(self) -> bool:
        """Whether this is a reaction to, or an edit or deletion of, an earlier message."""
        return not self.tags.isdisjoint(AMENDMENTS)
