"""Holds and repeats, worked out from the record of posts."""

from collections.abc import Sequence

from attrs import evolve

from host_core.history.posts import Post
from host_core.values.places import Destination, Place, destination_of

NARRATION = "written beside a tool call"


def screen(
    post: Post,
    earlier: Sequence[Post],
    *,
    turn_place: Place | None = None,
    can_be_held: bool = False,
    risk_repeat: bool = False,
) -> Post:
    """The post as it is to be recorded: still `sending`, or else `repeated` or `held`."""
    copies = [each for each in earlier if _is_copy(each, post)]
    if any(_surely_there(each, post) for each in copies):
        return evolve(post, state="repeated", reason="these words were already posted there")
    if can_be_held and (send := _holding(earlier, post, turn_place)):
        did = "already spoke" if send.state == "delivered" else "may have spoken"
        return evolve(post, state="held", reason=f"a send tool {did} there in this turn")
    if copies and not risk_repeat:
        kept = post.kind == "send" or any(each.draft_id for each in copies)
        reason = "these words may already have been posted there"
        return evolve(post, state="repeated" if kept else "held", reason=reason)
    return post


def swallowed(
    posts: Sequence[Post], turn_place: Place | None, last_call: tuple[int, int]
) -> Post | None:
    """The turn's last prose, if it looks like an answer that nobody got."""
    last = next((each for each in reversed(posts) if each.kind == "prose"), None)
    if last is None:
        return None
    if last.state == "held" and (send := _holding(posts, last, turn_place)):
        worked_on = last_call > (send.round, send.call)
        return last if worked_on or send.state != "delivered" else None
    if last.state == "private" and last.reason == NARRATION and turn_place:
        spoken = any(each.round >= last.round and _reached(each, turn_place) for each in posts)
        return None if spoken else last
    return None


def same_words(one: str, other: str) -> bool:
    return one.split() == other.split() != []


def overlap(one: Place | Destination, other: Place | Destination) -> bool:
    if isinstance(one, Place) and isinstance(other, Place):
        return one == other
    return destination_of(one) == destination_of(other)


def _reached(post: Post, place: Place) -> bool:
    """Whether it may have: a send that nobody can place is anywhere on its server."""
    on_server = post.may_have_posted and post.server_id == place.server_id
    return on_server and (post.landed is None or overlap(post.landed, place))


def _holding(earlier: Sequence[Post], post: Post, turn_place: Place | None) -> Post | None:
    """The latest send that holds this prose."""
    place = post.aim
    for send in reversed(earlier):
        silences = send.silences and send.turn_id == post.turn_id
        lifted = place == turn_place and send.answering != post.answering
        if silences and not lifted and isinstance(place, Place) and _reached(send, place):
            return send
    return None


def _is_copy(earlier: Post, post: Post) -> bool:
    if not earlier.may_have_posted or earlier.server_id != post.server_id:
        return False
    if post.answering is None or earlier.answering != post.answering:
        return False
    if post.fingerprint and earlier.fingerprint == post.fingerprint:
        return True
    if post.aim is None or not (_is_speech(earlier) and _is_speech(post)):
        return False
    where = earlier.landed or earlier.aim
    return same_words(earlier.text, post.text) and (where is None or overlap(where, post.aim))


def _surely_there(copy: Post, post: Post) -> bool:
    same_call = post.fingerprint is not None and copy.fingerprint == post.fingerprint
    return copy.state == "delivered" and bool(same_call or copy.landed or copy.aim)


def _is_speech(post: Post) -> bool:
    """A caption or an edit does more than say its words, so only the same call repeats it."""
    return post.kind != "send" or post.silences
