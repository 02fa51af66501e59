"""Holds and repeats, worked out from the record of posts."""

import re
from collections.abc import Sequence

from attrs import evolve

from host_core.history.posts import Post
from host_core.values.places import Destination, Place, audience_of, destination_of, place_of
from host_core.values.speech import Reason

SILENCED = {
    "surely": "a send tool already spoke there in this turn",
    "maybe": "a send tool may have spoken there in this turn",
}

_WORDS_AND_INDENTS = re.compile(r"(?m)^[ \t]++(?=\S)|\S+")


def screen(
    post: Post,
    earlier: Sequence[Post],
    *,
    turn_place: Place | None = None,
    can_be_held: bool = False,
    risk_repeat: bool = False,
) -> Post:
    """The post as it is to be recorded: as it is, or else `repeated` or `held`."""
    copies = [each for each in earlier if _is_copy(each, post)]
    if any(_surely_there(each, post) for each in copies):
        whose = {(each.turn_id, each.round, each.call) for each in copies}
        rests = [e for e in earlier if e.continues and (e.turn_id, e.round, e.call) in whose]
        reason = "these words were already posted there"
        if any(each.state == "queued" for each in copies):
            reason = "these words are already in the outbox"
        elif rests and not rests[-1].is_said and rests[-1].draft_id:
            reason = (
                f"their start was already posted there, and the rest is draft {rests[-1].draft_id}"
            )
        return evolve(post, state="repeated", reason=reason)
    if can_be_held and (sends := holding(earlier, post, turn_place)):
        reason = SILENCED["surely" if sends[-1].is_said else "maybe"]
        return evolve(post, state="held", reason=reason)
    if copies and not risk_repeat:
        kept = post.kind == "send" or any(each.draft_id for each in copies)
        reason = Reason.MAY_BE_A_REPEAT
        return evolve(post, state="repeated" if kept else "held", reason=reason)
    return post


def same_words(one: str, other: str) -> bool:
    """Spacing does not count, but indentation does: in code, it is the correction."""
    words = _WORDS_AND_INDENTS.findall
    return words(one.strip()) == words(other.strip()) != []


def overlap(one: Place | Destination, other: Place | Destination) -> bool:
    if isinstance(one, Place) and isinstance(other, Place):
        return one == other
    return destination_of(one) == destination_of(other)


def reached(post: Post, place: Place) -> bool:
    """Whether it may have: a send that nobody can place is anywhere on its server."""
    on_server = post.may_have_posted and post.server_id == place.server_id
    return on_server and _may_be_at(post, post.landed, place)


def _may_be_at(post: Post, where: Place | Destination | None, other: Place | Destination) -> bool:
    """A server may pick the thread of what the host posts, but never its audience."""
    if post.kind != "send" and isinstance(other, Place) and audience_of(post.aim) != other.audience:
        return False
    return where is None or overlap(where, other)


def holding(posts: Sequence[Post], prose: Post, turn_place: Place | None) -> list[Post]:
    """The sends that hold this prose."""
    place = prose.aim
    return [
        send
        for send in posts
        if send.silences and send.turn_id == prose.turn_id
        if isinstance(place, Place) and reached(send, place)
        if place != turn_place or send.answering == prose.answering  # A new message lifts it.
    ]


def _is_copy(earlier: Post, post: Post) -> bool:
    if not earlier.may_have_posted or earlier.server_id != post.server_id:
        return False
    if post.answering is None or earlier.answering != post.answering:
        return False
    if post.fingerprint and earlier.fingerprint == post.fingerprint:
        # A call that names no place goes wherever the agent now is.
        return not (earlier.aim and post.aim) or overlap(earlier.aim, post.aim)
    # A file or an edit does more than say its words, so no other call repeats it, nor it them.
    if post.aim is None or (post.kind != "prose" and not (_is_speech(earlier) and post.silences)):
        return False
    if not same_words(earlier.text, post.text):
        return False
    where = earlier.where
    # Words whose thread the server will pick may land in the one where a send has put them.
    if earlier.kind == "send" and post.landed and not audience_of(where):
        return _may_be_at(earlier, where, post.landed)
    return _may_be_at(earlier, where, post.aim)


def _surely_there(copy: Post, post: Post) -> bool:
    same_call = post.fingerprint is not None and copy.fingerprint == post.fingerprint
    # Words known only to be in a channel are taken to be at its root.
    where = copy.where
    same_place = where is not None and post.aim in (
        copy.aim,
        destination_of(where),
        place_of(where),
    )
    return copy.is_said and (same_call or same_place)


def _is_speech(post: Post) -> bool:
    return post.kind != "send" or post.silences
