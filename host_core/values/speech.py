"""The values of routing, silencing and delivery."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any, Literal, TypeAlias

from attrs import frozen

from host_core.values.places import Destination, Place

Pin: TypeAlias = Place | Literal["private", "lost"] | None
"""Where unprefixed text goes: a place, nowhere by choice, nowhere after a bad target, or unset."""


class Reason(StrEnum):
    """Why words were not posted, in the cases that the kernel itself decides."""

    MAY_BE_A_REPEAT = "these words may already have been posted there"


@frozen(kw_only=True)
class Draft:
    """Words that were meant to be said and were not, or may not have been."""

    id: str
    text: str
    state: Literal["held", "unconfirmed", "queued", "delivered", "dismissed"]
    reason: str
    place: Place | None
    created: str


@frozen(kw_only=True)
class RoutingMode:
    """A value for `speech.routing`. `instructions` tell the model its rules.

    If `sends_silence`, a silencing send holds the prose for its place. A mode that never
    `speaks` shows no typing.
    """

    name: str
    instructions: str
    sends_silence: bool = True
    speaks: bool = True


@frozen(kw_only=True)
class Segment:
    """A stretch of prose, and all that routing may know.

    `place` is the turn's. `pin_failed` says that the last words sent to the pin were not
    delivered. `unsent` is the latest bounced draft, while it is held. `resolve` turns a name into
    a place that takes posts, or raises `UnknownTarget`.
    """

    text: str
    mode: str
    resolve: Callable[[str], Place]
    place: Place | None = None
    pin: Pin = None
    pin_failed: bool = False
    unsent: Draft | None = None


@frozen
class Say:
    """Post this. If the agent `addressed` it, a failure bounces. `draft_id` is what it resends."""

    text: str
    place: Place
    addressed: bool = False
    draft_id: str | None = None


@frozen
class Hold:
    """Keep this as a draft. A `bounce` also wakes the agent to put it right."""

    text: str
    reason: str
    bounce: bool = False
    draft_id: str | None = None


@frozen
class Private:
    """The agent kept this to itself. `draft_id` is a draft that it thereby dismisses."""

    text: str
    draft_id: str | None = None


@frozen
class Routing:
    """What to do with a segment, the pin after it, and whether the agent asks for another turn."""

    steps: tuple[Say | Hold | Private, ...]
    pin: Pin = None
    again: bool = False


@frozen
class Carrier:
    """A call of one of the place's own server's tools, which stands in for a publish."""

    tool: str
    arguments: Mapping[str, Any]


@frozen
class PublishWith:
    """Further params, with which a publish lands in the very place that it is for."""

    params: Mapping[str, Any]


@frozen
class SendOutcome:
    """Whether a send tool posted words, and where.

    A `Destination` is anywhere in that channel. None is anywhere on the server.
    """

    posted: Literal["yes", "no", "maybe"]
    where: Place | Destination | None = None


@frozen
class Delivery:
    """What became of words sent to `place`.

    `failed` means that nothing was posted, `unconfirmed` that something may have been, and
    `repeated` that these words had gone there already, or may have, and were not sent again.
    `queued` words are the host's to send, once their server can take them.
    A post `placed_by_server` is in that channel, in a thread of the server's choosing.
    If it is `partial`, some of the words were posted, and any other outcome is that of the rest.
    """

    outcome: Literal["delivered", "queued", "failed", "unconfirmed", "repeated"]
    place: Place
    reason: str = ""
    message_id: str | None = None
    placed_by_server: bool = False
    partial: bool = False
    draft_id: str | None = None

    @property
    def is_uncertain(self) -> bool:
        """Whether nobody knows if the words were posted, so that sending them risks a repeat."""
        return self.outcome == "unconfirmed" or self.reason is Reason.MAY_BE_A_REPEAT
