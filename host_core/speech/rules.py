"""The rules that keep words from being posted twice, or lost. Nothing here does I/O.

There are three sets of them:

- `TRANSITIONS` says how a post's state can change. A post is sent only as it enters `sending`, and
  no path leads back there from a state in which it may have been posted.
- `screen` compares a new post with the earlier ones, and stops repeats and silenced prose.
- `needs_draft` and `draft_state` say when words are kept as a draft, and what that draft shows.

They keep no state of their own. Everything is worked out from the recorded posts, so a restart or
a late answer needs no special case.
"""

import re
from collections.abc import Mapping, Sequence
from enum import Enum, auto

from attrs import evolve, frozen

from host_core.values.places import Destination, Place, audience_of, destination_of, place_of
from host_core.values.posts import Post, PostState
from host_core.values.speech import Draft, DraftState, Reason

_WORDS_AND_INDENTS = re.compile(r"(?m)^[ \t]++(?=\S)|\S+")


class PostEvent(Enum):
    """Something that happens to a post."""

    SEND = auto()
    """The host is about to send it."""

    QUEUE = auto()
    """It has not left the host, and must wait for its server."""

    CONFIRM = auto()
    """The server says that it was posted."""

    LOSE_TRACK = auto()
    """It may have been posted: no answer came, or the answer proves nothing."""

    FAIL = auto()
    """It was certainly not posted."""

    BOUNCE = auto()
    """It was certainly not posted, and the agent named its target and should correct it."""

    HOLD = auto()
    """It was certainly not posted, and is to be kept as a draft."""

    SKIP_REPEAT = auto()
    """The same words have gone to the same place, or may have."""

    KEEP_PRIVATE = auto()
    """It is not meant to be posted."""


_OUTCOMES: Mapping[PostEvent, PostState] = {
    PostEvent.CONFIRM: "delivered",
    PostEvent.LOSE_TRACK: "unconfirmed",
    PostEvent.FAIL: "failed",
    PostEvent.BOUNCE: "bounced",
    PostEvent.HOLD: "held",
}

TRANSITIONS: Mapping[PostState, Mapping[PostEvent, PostState]] = {
    "new": {
        PostEvent.SEND: "sending",
        PostEvent.QUEUE: "queued",
        PostEvent.SKIP_REPEAT: "repeated",
        PostEvent.HOLD: "held",
        PostEvent.BOUNCE: "bounced",
        PostEvent.KEEP_PRIVATE: "private",
        # When a round is abandoned, its remaining prose may include words that were posted.
        PostEvent.LOSE_TRACK: "unconfirmed",
    },
    "queued": {PostEvent.SEND: "sending", PostEvent.HOLD: "held"},
    "sending": {**_OUTCOMES, PostEvent.QUEUE: "queued"},
    # From here on a post is never sent or queued again, but its outcome can be revised. A request
    # that times out is recorded twice, once for the timeout and once for a late answer, in either
    # order. For a send tool, a plugin may even judge the timeout to be a success or a failure.
    "unconfirmed": _OUTCOMES,
    "delivered": _OUTCOMES,
    "failed": _OUTCOMES,
    "bounced": {PostEvent.LOSE_TRACK: "unconfirmed"},
    "held": {PostEvent.LOSE_TRACK: "unconfirmed"},
    "repeated": {},
    "private": {},
}
"""For each state, the events that can happen in it and the state that each leads to."""


class InvalidTransition(Exception):
    """The kernel tried a change of state that `TRANSITIONS` does not have. It is a bug."""


@frozen
class Change:
    """An event, and the reason to record with it. With no `reason`, the post keeps its own."""

    event: PostEvent
    reason: Reason | str | None = None


SEND = Change(PostEvent.SEND)


def advance(post: Post, change: Change) -> Post:
    """Returns a post after a change. This is the only function that sets a post's state."""
    if (state := TRANSITIONS[post.state].get(change.event)) is None:
        raise InvalidTransition(f"{change.event.name} cannot happen to a {post.state} post")
    return evolve(post, state=state, reason=post.reason if change.reason is None else change.reason)


def next_part(post: Post, rest: str, change: Change) -> Post:
    """Returns the post for what is left of long words, once their first part has been sent."""
    following = evolve(post, id=None, state="new", continues=post.order, draft_id=None, text=rest)
    return advance(following, change)


# Screening: whether a new post may be sent, given the earlier posts of its turn, of other turns
# that answered the same message, and of its draft.


def screen(
    post: Post,
    earlier: Sequence[Post],
    *,
    turn_place: Place | None = None,
    can_be_silenced: bool = False,
    risk_repeat: bool = False,
) -> Change | None:
    """Returns the change that stops a new post, or None if it may be sent.

    Words that are certainly in the place already are skipped. Words that may be there are sent
    only with `risk_repeat`. If the post `can_be_silenced`, it is held where a send tool spoke.
    """
    # Two callers can both find a draft open before either has recorded its post.
    attempts = {each.state for each in earlier if post.draft_id and each.draft_id == post.draft_id}
    if attempts & {"sending", "queued", "delivered"}:
        return Change(PostEvent.SKIP_REPEAT, Reason.DRAFT_IS_BEING_SENT)
    copies = [each for each in earlier if _is_copy(each, post)]
    if any(_is_certainly_there(each, post) for each in copies):
        return Change(PostEvent.SKIP_REPEAT, _why_repeated(copies, earlier))
    if can_be_silenced and (sends := silencers(earlier, post, turn_place)):
        if sends[-1].is_said:
            return Change(PostEvent.HOLD, Reason.SEND_TOOL_SPOKE)
        return Change(PostEvent.HOLD, Reason.SEND_TOOL_MAY_HAVE_SPOKEN)
    if copies and not risk_repeat:
        # Hold the words as a draft, unless an earlier copy already has a draft or they are in a
        # send tool's arguments.
        are_kept = post.kind == "send" or any(each.draft_id for each in copies)
        event = PostEvent.SKIP_REPEAT if are_kept else PostEvent.HOLD
        return Change(event, Reason.MAY_BE_A_REPEAT)
    return None


def silencers(earlier: Sequence[Post], prose: Post, turn_place: Place | None) -> list[Post]:
    """Returns the sends of the same turn that hold this prose back.

    In the turn's own place, a new message that joins the turn ends the silence.
    """
    place = prose.aim
    return [
        send
        for send in earlier
        if send.silences and send.turn_id == prose.turn_id
        if isinstance(place, Place) and may_have_reached(send, place)
        if place != turn_place or send.answering == prose.answering
    ]


def may_have_reached(post: Post, place: Place) -> bool:
    """Whether a post may have appeared in a place.

    If it is not known where the post landed, it may be in any place on its server.
    """
    on_server = post.may_have_posted and post.server_id == place.server_id
    return on_server and _may_be_at(post, post.landed, place)


def same_words(one: str, other: str) -> bool:
    """Compares texts without their spacing, but with their indentation.

    In code, a change of indentation may be the whole point of posting it again.
    """
    words = _WORDS_AND_INDENTS.findall
    return words(one.strip()) == words(other.strip()) != []


def overlap(one: Place | Destination, other: Place | Destination) -> bool:
    """Whether two locations may be the same. A bare destination covers all of its threads."""
    if isinstance(one, Place) and isinstance(other, Place):
        return one == other
    return destination_of(one) == destination_of(other)


def _may_be_at(post: Post, where: Place | Destination | None, other: Place | Destination) -> bool:
    """Whether a post that is known to be at `where` may be at `other`.

    A server may choose the thread of what the host publishes, but never its audience.
    """
    if post.kind != "send" and isinstance(other, Place) and audience_of(post.aim) != other.audience:
        return False
    return where is None or overlap(where, other)


def _is_copy(earlier: Post, post: Post) -> bool:
    """Whether an earlier answer to the same message may have put the same words in the place."""
    if not earlier.may_have_posted or earlier.server_id != post.server_id:
        return False
    if post.answering is None or earlier.answering != post.answering:
        return False
    if post.fingerprint and earlier.fingerprint == post.fingerprint:
        # An identical call can still go elsewhere, if the agent's location has changed.
        return not (earlier.aim and post.aim) or overlap(earlier.aim, post.aim)
    # A call that sends a file or edits a message does more than post its words. It neither
    # repeats another call nor is repeated by one.
    if post.aim is None or (post.kind != "prose" and not (_only_posts(earlier) and post.silences)):
        return False
    if not same_words(earlier.text, post.text):
        return False
    where = earlier.where
    # If the server will choose the thread, it may choose the one where a send tool posted.
    if earlier.kind == "send" and post.landed and not audience_of(where):
        return _may_be_at(earlier, where, post.landed)
    return _may_be_at(earlier, where, post.aim)


def _only_posts(post: Post) -> bool:
    return post.kind != "send" or post.silences


def _is_certainly_there(copy: Post, post: Post) -> bool:
    """Whether a copy was posted or queued exactly where the new post is aimed."""
    same_call = post.fingerprint is not None and copy.fingerprint == post.fingerprint
    # Words that are known only to be in a channel are assumed to be at its root.
    where = copy.where
    places = (copy.aim, destination_of(where), place_of(where)) if where else ()
    return copy.is_said and (same_call or post.aim in places)


def _why_repeated(copies: Sequence[Post], earlier: Sequence[Post]) -> Reason | str:
    if any(each.state == "queued" for each in copies):
        return Reason.ALREADY_QUEUED
    calls = {(each.turn_id, each.round, each.call) for each in copies}
    rests = [e for e in earlier if e.continues and (e.turn_id, e.round, e.call) in calls]
    if rests and not rests[-1].is_said and rests[-1].draft_id:
        return f"their start was already posted there, and the rest is draft {rests[-1].draft_id}"
    return Reason.ALREADY_POSTED


# Drafts: where words are kept when they were not posted, or may not have been.


def is_undelivered(post: Post) -> bool:
    """Whether words that were meant to be posted have ended up unposted, or may have."""
    return post.state in ("held", "bounced", "failed", "unconfirmed")


def needs_draft(post: Post) -> bool:
    """Whether a post's words must be kept as a draft.

    Undelivered prose needs one, and so does anything that was held. A tool call that simply failed
    does not: its result says so, and its arguments keep the words. A later part of long words, or a
    publish with an audience, needs one even then, because only a draft remembers what is left or
    who it was for.
    """
    has_audience = post.kind == "publish" and audience_of(post.aim)
    if post.kind == "prose" or post.continues or has_audience:
        return is_undelivered(post)
    return post.state == "held" or (post.kind == "publish" and post.state == "unconfirmed")


def draft_state(current: DraftState, attempts: Sequence[Post]) -> DraftState:
    """Returns the state of a draft, given every attempt to post it."""
    if any(each.state == "delivered" for each in attempts):
        return "delivered"
    if any(each.state == "queued" for each in attempts):
        return "queued"
    if current in ("delivered", "dismissed"):
        return current
    return "unconfirmed" if any(each.may_have_posted for each in attempts) else "held"


def keep_audience(draft: Draft, place: Place) -> Place:
    """Returns the place for resending a draft.

    Words for one person stay private to that person in any channel of the same server.
    """
    was = draft.place
    if was and was.audience and was.server_id == place.server_id:
        return evolve(place, audience=was.audience)
    return place
