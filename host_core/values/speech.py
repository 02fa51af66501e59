"""The public values for routing the agent's words, limiting them and reporting on them."""

from collections.abc import Callable, Mapping
from enum import StrEnum
from typing import Any, Literal, TypeAlias

from attrs import field, frozen, validators

from host_core.values.places import Destination, Place

Pin: TypeAlias = Place | Literal["private", "lost"] | None
"""Where prose that names no target goes for the rest of a turn.

It is a place; or `"private"` after the agent chose to post nothing; or `"lost"` after it named a
target that does not exist; or None until it names one.
"""

_positive: Any = validators.gt(0)


DraftState: TypeAlias = Literal["held", "unconfirmed", "queued", "delivered", "dismissed"]


class Reason(StrEnum):
    """Why words were not posted, in the cases that the kernel decides itself.

    Code tests which member it has, with `is`, and never the text. A member's value is only its
    wording for the model and the operator, and is free to change. Members are strings because the
    public `Delivery.reason` is one. Any other reason, such as a server's error, is a plain string
    that is only ever shown.
    """

    SEND_TOOL_SPOKE = "a send tool already spoke there in this turn"
    SEND_TOOL_MAY_HAVE_SPOKEN = "a send tool may have spoken there in this turn"
    NARRATION = "written beside a tool call"
    CALL_AS_TEXT = "they held a tool call that was written as text"
    KEPT_PRIVATE = "the agent kept it private"
    ALREADY_POSTED = "these words were already posted there"
    ALREADY_QUEUED = "these words are already in the outbox"
    MAY_BE_A_REPEAT = "these words may already have been posted there"
    BEHIND_EARLIER_WORDS = "earlier words for that channel are still on their way"
    RATE_LIMITED = "the platform's rate limit refused them for now"
    EARLIER_PART_WAS_LATE = "the part before them was confirmed too late"
    STOPPED_BEFORE_SENDING = "the host stopped before they were sent"
    STOPPING = "the host is stopping"
    STOPPED_BEFORE_THE_ANSWER = "the host stopped waiting before the server answered"
    STOPPED_IN_MID_ROUND = "the host stopped in mid-round"
    ROUND_ABANDONED = "their round could not be finished"
    OUT_OF_TIME = "the turn ran out of time"
    CANCELLED = "their turn was cancelled"
    DRAFT_IS_BEING_SENT = "this draft has been sent already"

    def __repr__(self) -> str:
        return repr(self.value)  # In `Delivery.reason` it must look like any other string.


@frozen(kw_only=True)
class Draft:
    """Words that the agent meant to post, and that were not posted or may not have been."""

    id: str
    text: str
    state: DraftState
    reason: str
    place: Place | None
    created: str


@frozen(kw_only=True)
class RoutingMode:
    """A value for the setting `speech.routing`. `instructions` tell the model its rules.

    If `sends_silence` is true, prose is held wherever a silencing send tool has posted in the same
    turn. If `speaks` is false, the mode never posts prose, and the host shows no typing indicator.
    """

    name: str
    instructions: str
    sends_silence: bool = True
    speaks: bool = True


@frozen(kw_only=True)
class Segment:
    """One run of prose between tool calls, with what `mcpl_route` needs to route it.

    `place` is the turn's place. `pin_failed` says that the last words sent to the pin were not
    delivered. `unsent` is the latest bounced draft, if it is still held. `resolve` turns a name
    into a place that accepts posts, or raises `UnknownTarget`.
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
    """A routing step that posts words.

    `addressed` means that the agent named the target, so a failure bounces: the agent gets another
    round to correct it. `draft_id` is the draft that these words resend.
    """

    text: str
    place: Place
    addressed: bool = False
    draft_id: str | None = None


@frozen
class Hold:
    """A routing step that keeps words as a draft. A `bounce` also gives the agent another round."""

    text: str
    reason: str
    bounce: bool = False
    draft_id: str | None = None


@frozen
class Private:
    """A routing step that posts nothing and keeps no draft. It dismisses the draft `draft_id`."""

    text: str
    draft_id: str | None = None


@frozen
class Routing:
    """The answer of `mcpl_route`.

    It has the steps to take, the pin for later prose, and whether the agent asked for another turn.
    """

    steps: tuple[Say | Hold | Private, ...]
    pin: Pin = None
    again: bool = False


@frozen
class Carrier:
    """A call of one of the server's own tools, which the host makes in place of a publish."""

    tool: str
    arguments: Mapping[str, Any]


@frozen
class PublishWith:
    """Extra parameters that a publish needs in order to land in the right thread."""

    params: Mapping[str, Any]


@frozen
class SendOutcome:
    """Whether a call of a send tool posted words, and where.

    A `Destination` means somewhere in that channel, and None means somewhere on the server.
    """

    posted: Literal["yes", "no", "maybe"]
    where: Place | Destination | None = None


@frozen
class Delivery:
    """What became of words sent to `place`. The `outcome` is one of these:

    - `delivered`: the server confirmed the post.
    - `queued`: the words are in the outbox, and the host will send them when it can.
    - `failed`: nothing was posted.
    - `unconfirmed`: something may have been posted.
    - `repeated`: these words were, or may have been, posted there before, so they were not sent.

    `placed_by_server` means that the server chose the thread. `partial` means that only some of the
    words were posted; any outcome but `delivered` then describes the rest.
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


@frozen
class Pace:
    """A rate limit: at most `count` requests in any `seconds`, per channel or per server."""

    count: int = field(validator=_positive)
    seconds: float = field(validator=_positive)
    per_channel: bool = field(default=False, kw_only=True)


@frozen(kw_only=True)
class Limits:
    """A platform's limits on length and rate. Words longer than `length` units are split."""

    length: int | None = field(default=None, validator=validators.optional(validators.ge(32)))
    unit: Literal["characters", "utf-16", "utf-8"] = field(
        default="characters", validator=validators.in_(("characters", "utf-16", "utf-8"))
    )
    pace: Pace | None = field(
        default=None, validator=validators.optional(validators.instance_of(Pace))
    )

    def size_of(self, text: str) -> int:
        """Returns the length of a text in this platform's unit."""
        if self.unit == "utf-16":
            return len(text.encode("utf-16-le", "surrogatepass")) // 2
        return len(text.encode(errors="surrogatepass") if self.unit == "utf-8" else text)
