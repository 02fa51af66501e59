"""Stores each change to a post, together with the draft and the notice that it calls for.

All three are written in one transaction. A crash therefore cannot leave undelivered words without
a draft, or the model unaware of them.
"""

import logging
from collections.abc import Callable, Sequence
from typing import TypeAlias

import anyio
from attrs import evolve, frozen

from host_core.speech import rules
from host_core.speech.rules import Change, PostEvent
from host_core.store import approvals, labels, messages, posts, turns
from host_core.store.database import Db, Store
from host_core.store.labels import Viewer
from host_core.store.turns import Turn
from host_core.tasks import EventBus, Promise
from host_core.values.content import Text
from host_core.values.errors import ToolError
from host_core.values.events import Drafted
from host_core.values.places import Place, Room, destination_of, place_of
from host_core.values.posts import Post, PostState
from host_core.values.speech import Draft, Reason
from host_core.values.text import repair_surrogates
from host_core.values.turns import TurnInfo

log = logging.getLogger("mcpl_host.speech")

Screen: TypeAlias = Callable[[Post, Sequence[Post]], Change | None]


@frozen
class Recorded:
    """A post as it was stored, the drafts that this created, and the post for its next part."""

    post: Post
    new_drafts: tuple[Draft, ...] = ()
    rest: Post | None = None


@frozen
class PostRecord:
    """Stores posts through the store's queue, and announces the drafts that this creates."""

    _store: Store
    _events: EventBus

    async def add(self, post: Post, change: Change, screen: Screen | None = None) -> Post:
        """Stores a new post, and returns it once it is on disk.

        `screen` sees the earlier posts in the same transaction, and may replace `change`.
        """

        def write(db: Db) -> Recorded:
            stop = screen(post, posts.related_to(db, post)) if screen else None
            return save_post(db, rules.advance(post, stop or change))

        return await self.write(write)

    async def write(self, work: Callable[[Db], Recorded]) -> Post:
        """Runs a transaction that calls `save_post`, and returns the post once it is on disk."""
        # If the caller were cancelled here, the post would be stored and nobody would send it.
        with anyio.CancelScope(shield=True):
            recorded = await self._store.submit(work).then(self._announce).wait()
        return recorded.post

    def update(
        self,
        post: Post,
        change: Change,
        *,
        rest: Post | None = None,
        notice: str = "",
        draft_text: str = "",
    ) -> Promise[Recorded]:
        """Applies a change to a stored post. It is queued at once, so a cancelled task can call it.

        The state and the draft come from the stored row, which a late answer may have changed, and
        the other fields from `post`. `rest` and `notice` are stored in the same transaction.
        `draft_text` is for `save_post`.
        """

        def write(db: Db) -> Recorded:
            stored = posts.get(db, post.id)
            changed = rules.advance(
                evolve(post, state=stored.state, draft_id=stored.draft_id), change
            )
            if notice:
                messages.add_notice(db, notice, _notice_about(post))
            first = save_post(db, changed, was=stored.state, draft_text=draft_text)
            if rest is None:
                return first
            second = save_post(db, rest)
            return Recorded(first.post, first.new_drafts + second.new_drafts, second.post)

        return self._store.submit(write).then(self._announce)

    async def take_from_outbox(self, post: Post, change: Change) -> Post:
        """Applies a change to a queued post, unless cancelling its turn has held it meanwhile."""

        def write(db: Db) -> Recorded:
            if (stored := posts.get(db, post.id)).state != "queued":
                return Recorded(stored)
            changed = rules.advance(evolve(post, draft_id=stored.draft_id), change)
            return save_post(db, changed, was="queued")

        return await self.write(write)

    async def turn_of(self, post: Post) -> TurnInfo | None:
        turn = await self._store.run(turns.get, post.turn_id) if post.turn_id else None
        return turn.info if turn else None

    async def reply_target(self, place: Place, answering: int | None) -> str | None:
        """Returns the platform's id for the message being answered, if `place` is its thread."""
        if not (place.thread_id and answering):
            return None
        message = await self._store.run(messages.get, answering)
        return message.message_id if message.place == place else None

    async def is_rewritten(self, post: Post) -> bool:
        """Whether a post's text was cut from words that were already rewritten for its channel.

        That is so for a later part of long words, and for the draft of one part of them. Rewriting
        it again would, for example, escape its escapes.
        """
        if post.continues or post.draft_id is None:
            return bool(post.continues)
        with anyio.CancelScope(shield=True):  # The post is recorded as being sent.
            first, *_ = await self._store.run(posts.of_draft, post.draft_id)
        is_one_part = first.continues is not None or first.text != post.text
        if not (is_one_part and first.aim and post.aim):
            return False
        return destination_of(first.aim) == destination_of(post.aim)

    def tell_model(self, notice: str, about: Place) -> None:
        self._store.submit(messages.add_notice, notice, Room.of(about))

    def _announce(self, recorded: Recorded) -> None:
        for draft in recorded.new_drafts:
            log.info("draft %s is %s: %s", draft.id, draft.state, draft.reason)
            self._events.emit(Drafted(draft), recorded.post.turn_id)


@frozen
class DraftStore:
    """Implements `Drafts` for a turn. With no turn it has every draft, as the operator does."""

    _store: Store
    _turn: Turn | None = None

    async def unsettled(self, limit: int, offset: int = 0) -> list[Draft]:
        return await self._store.run(
            lambda db: posts.unsettled_drafts(db, limit, offset, self._viewer(db))
        )

    async def get(self, draft_id: str) -> Draft:
        return await self._store.run(lambda db: _get_draft(db, draft_id, self._viewer(db)))

    async def dismiss(self, draft_id: str) -> None:
        await self._store.run(lambda db: dismiss_draft(db, draft_id, self._viewer(db)))

    async def get_to_resend(self, draft_id: str, *, risk_repeat: bool) -> Draft:
        """Returns a draft, or raises `ToolError` if it may not be sent again."""
        draft = await self.get(draft_id)
        if draft.state in ("delivered", "dismissed", "queued"):
            raise ToolError(f"draft {draft_id} was already {draft.state}")
        if draft.state == "unconfirmed" and not risk_repeat:
            raise ToolError(f"draft {draft_id} may already have been posted")
        return draft

    def _viewer(self, db: Db) -> Viewer | None:
        return labels.viewer(db, self._turn.id, self._turn.reads) if self._turn else None


def _get_draft(db: Db, draft_id: str, viewer: Viewer | None = None) -> Draft:
    if (draft := posts.get_draft(db, repair_surrogates(draft_id), viewer)) is None:
        raise ToolError(f"there is no draft {draft_id!r}")
    return draft


def dismiss_draft(db: Db, draft_id: str, viewer: Viewer | None = None) -> Draft:
    """Dismisses a draft unless it was delivered, and returns it. Raises `ToolError`."""
    if (state := _get_draft(db, draft_id, viewer).state) == "queued":
        raise ToolError(f"draft {draft_id} is in the outbox, and can no longer be dismissed")
    if state != "delivered":
        posts.update_draft(db, draft_id, "dismissed")
        approvals.withdraw_for_draft(db, draft_id)
    return _get_draft(db, draft_id)


def recover_posts(db: Db) -> None:
    """Marks the posts that were being sent when the host died as unconfirmed.

    They may have been posted, so they are never sent again.
    """
    interrupted = Change(PostEvent.LOSE_TRACK, Reason.STOPPED_BEFORE_THE_ANSWER)
    for post in posts.in_flight(db):
        save_post(db, rules.advance(post, interrupted), was=post.state)


def save_post(db: Db, post: Post, was: PostState = "new", draft_text: str = "") -> Recorded:
    """Writes a post that has just left the state `was`, and everything that follows from that.

    Every write of a post goes through this function. If the post needs a new draft, that has
    `draft_text`, or by default all of the post's text. A post of a cancelled turn is held where it
    would have been sent or queued, so the caller must look at the state that it gets back.
    """
    if (
        post.state in ("sending", "queued")
        and post.turn_id
        and turns.is_cancelled(db, post.turn_id)
    ):
        post = rules.advance(post, Change(PostEvent.HOLD, Reason.CANCELLED))
    if post.state == "queued" and not post.queued_at:
        post = evolve(post, queued_at=db.now())
        if post.kind == "prose":
            messages.add_notice(db, _queued_notice(post), _notice_about(post))

    is_new_draft = post.draft_id is None and rules.needs_draft(post)
    if is_new_draft:
        post = evolve(post, draft_id=posts.add_draft(db, draft_text or post.text, post))
    post = posts.save(db, post)

    has_just_left = was == "sending" and post.state in ("delivered", "unconfirmed")
    if has_just_left and not (post.turn_id or post.continues):
        # These words are from `Sender.speak`. No reply of the model holds them, so log them here.
        place = place_of(post.landed) if post.landed else None
        labels.note_rooms_read(db, [Room.of(place)] if place else [])
        messages.append(db, "inner", [Text(post.text)], where=place)
    if post.state == "delivered":
        _close_rewritten_drafts(db, post)
    if post.state in ("delivered", "unconfirmed"):
        _note_crossing(db, post)

    draft = _update_draft(db, post)
    # Prose and queued posts have no tool result to tell the model, so they need a notice.
    has_no_result = post.kind == "prose" or post.queued_at
    is_news = is_new_draft or was == "unconfirmed" or (has_no_result and rules.is_undelivered(post))
    if draft and is_news:
        messages.add_notice(db, _draft_notice(draft, post), _notice_about(post))
    return Recorded(post, (draft,) if draft and is_new_draft else ())


def _note_crossing(db: Db, post: Post) -> None:
    """Deals with a post that has reached, or may have, a room which cannot read its turn.

    A turn's posts join that room's context when the turn ends. A later one needs a notice.
    """
    if not (post.turn_id and post.room):
        return
    if labels.of_crossing(db, labels.of_turn(db, post.turn_id), post.room) is not None:
        labels.note_crossing(db, post.room, post.turn_id)
        if post.state == "delivered" and (turn := turns.get(db, post.turn_id)) and turn.ended:
            notice = f"This was posted in your name to {post.where}: {post.sent or post.text!r}"
            messages.add_notice(db, notice, post.room)


def _update_draft(db: Db, post: Post) -> Draft | None:
    """Brings a post's draft up to date with the attempts to post it, and returns it."""
    if post.draft_id is None or (draft := posts.get_draft(db, post.draft_id)) is None:
        return None
    state = rules.draft_state(draft.state, posts.of_draft(db, draft.id))
    # A finished draft keeps the reason for which it was held.
    reason = "" if state in ("delivered", "dismissed") else post.reason
    posts.update_draft(db, draft.id, state, reason)
    return posts.get_draft(db, draft.id)


def _close_rewritten_drafts(db: Db, post: Post) -> None:
    """Marks held drafts as delivered if the agent wrote their words again and those were posted.

    A draft with a place is closed by a post to that place. One with no place is closed by the same
    words in a later round.
    """
    where = post.where
    for each in posts.of_turn_or_message(db, post.turn_id, post.answering):
        draft = posts.get_draft(db, each.draft_id) if each.draft_id else None
        if not (draft and draft.state == "held" and rules.same_words(draft.text, post.text)):
            continue
        is_rewritten = post.draft_id is None and post.round > each.round
        if (where and rules.overlap(draft.place, where)) if draft.place else is_rewritten:
            posts.update_draft(db, draft.id, "delivered")


def _notice_about(post: Post) -> int | Room | None:
    return post.turn_id or post.room


def _subject(post: Post, text: str) -> str:
    """Returns how a notice refers to a post's words."""
    whose = "The last parts of your words" if post.continues else "Your words"
    return f"{whose} ({len(text)} characters{f', for {post.aim}' if post.aim else ''})"


def _queued_notice(post: Post) -> str:
    return (
        f"{_subject(post, post.text)} wait in the outbox: {post.reason}. "
        "They will be posted for you, so do not write them again."
    )


def _draft_notice(draft: Draft, post: Post) -> str:
    words = _subject(post, draft.text)
    if draft.state == "delivered":
        return f"{words} in draft {draft.id} were posted after all."
    if draft.state == "unconfirmed":
        return (
            f"{words} may or may not have been posted: {post.reason}. They are kept as draft "
            f"{draft.id}, and will not be sent again unless you resend it."
        )
    choices = "" if post.reason is Reason.CANCELLED else ", which you can resend, dismiss or let be"
    return f"{words} were not posted: {post.reason}. They are kept as draft {draft.id}{choices}."
