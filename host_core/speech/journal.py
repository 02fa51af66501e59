"""Records each post with the draft and the notice that it calls for, in one transaction."""

import logging
import time
from collections.abc import Callable, Sequence
from typing import Any

import anyio
from attrs import evolve, frozen

from host_core.history import drafts, messages, posts
from host_core.history.posts import Post
from host_core.history.store import Db, Store
from host_core.speech import ledger
from host_core.tasks import EventBus, Promise
from host_core.values.content import Text
from host_core.values.events import Drafted
from host_core.values.places import Place, audience_of, place_of
from host_core.values.speech import Draft

log = logging.getLogger("mcpl_host.speech")

INTERRUPTED = "the host stopped waiting before the server answered"
STOPPED = "the host stopped before they were sent"

_LATER = "They will be posted for you, so do not write them again."


@frozen
class Entry:
    post: Post
    new_drafts: tuple[Draft, ...]
    rest: Post | None = None


@frozen
class Journal:
    _store: Store
    _events: EventBus

    async def add(
        self, post: Post, screen: Callable[[Post, Sequence[Post]], Post] | None = None
    ) -> Post:
        """Returns once the post is on disk, in the state that `screen` gave it."""

        def write(db: Db) -> Entry:
            if screen is None:
                return record(db, post)
            return record(db, screen(post, posts.of_turn(db, post.turn_id, post.answering)))

        # Nobody would settle a post whose sender was cancelled here.
        with anyio.CancelScope(shield=True):
            entry = await self._store.submit(write).then(self._announce).wait()
        return entry.post

    def settle(self, post: Post, rest: Post | None = None, /, **changes: Any) -> Promise[Entry]:
        """`rest` is what is left of its words, and is recorded with it."""

        def write(db: Db) -> Entry:
            entry = record(db, evolve(posts.get(db, post.id), **changes))
            if rest is None:
                return entry
            following = record(db, rest)
            return Entry(entry.post, entry.new_drafts + following.new_drafts, following.post)

        return self._store.submit(write).then(self._announce)

    async def answered_in(self, place: Place, answering: int | None) -> str | None:
        """The platform's id of that message, if this place is its thread."""
        if not (place.thread_id and answering):
            return None
        message = await self._store.run(messages.get, answering)
        return message.message_id if message.place == place else None

    def tell(self, notice: str) -> None:
        self._store.submit(messages.notice, notice)

    def _announce(self, entry: Entry) -> None:
        for draft in entry.new_drafts:
            log.info("draft %s is %s: %s", draft.id, draft.state, draft.reason)
            self._events.emit(Drafted(draft))


def recover(db: Db) -> None:
    """A post that was in flight when the host died may be in its room, and is never sent again."""
    for post in posts.in_flight(db):
        record(db, evolve(post, state="unconfirmed", reason=INTERRUPTED))


def record(db: Db, post: Post) -> Entry:
    if post.state == "queued" and not post.queued_at:
        post = evolve(post, queued_at=time.time())
        if post.kind == "prose":
            messages.notice(
                db, f"{_words(post, post.text)} wait in the outbox: {post.reason}. {_LATER}"
            )
    is_new = post.draft_id is None and _leaves_words_behind(post)
    was = posts.get(db, post.id).state if post.id else None
    if is_new:
        place = post.aim if isinstance(post.aim, Place) else None
        draft_id = drafts.add(db, post.text, post.reason, place, bounced=post.state == "bounced")
        post = evolve(post, draft_id=draft_id)
    post = posts.save(db, post)
    has_left = post.state in ("delivered", "unconfirmed")
    if not (post.turn_id or post.continues) and was == "sending" and has_left:
        # No reply holds these words, and history must.
        place = place_of(post.landed) if post.landed else None
        messages.append(db, "inner", [Text(post.text)], place=place)
    if post.state == "delivered":
        _settle_copies(db, post)
    draft = _follow(db, post.draft_id, post.reason) if post.draft_id else None
    has_no_result = post.kind == "prose" or post.queued_at  # Or else a tool's result tells of it.
    if draft and (is_new or was == "unconfirmed" or (has_no_result and _is_unsaid(post))):
        messages.notice(db, _notice(draft, post))
    return Entry(post, (draft,) if draft and is_new else ())


def _is_unsaid(post: Post) -> bool:
    return post.state in ("held", "bounced", "failed", "unconfirmed")


def _leaves_words_behind(post: Post) -> bool:
    # A tool's result tells the agent of a plain failure, and its call keeps the words.
    is_for_one = post.kind == "publish" and audience_of(post.aim)
    if post.kind == "prose" or post.continues or is_for_one:
        return _is_unsaid(post)
    return post.state == "held" or (post.kind == "publish" and post.state == "unconfirmed")


def _follow(db: Db, draft_id: str, reason: str) -> Draft | None:
    """A draft's state follows from the attempts to post it."""
    draft, attempts = drafts.get(db, draft_id), posts.of_draft(db, draft_id)
    if any(each.state == "delivered" for each in attempts):
        drafts.update(db, draft_id, "delivered")
    elif any(each.state == "queued" for each in attempts):
        drafts.update(db, draft_id, "queued", reason)
    elif draft and draft.state in ("held", "unconfirmed", "queued"):
        risky = any(each.may_have_posted for each in attempts)
        drafts.update(db, draft_id, "unconfirmed" if risky else "held", reason)
    return drafts.get(db, draft_id)


def _settle_copies(db: Db, post: Post) -> None:
    """The agent may write held words out again rather than resend their draft."""
    where = post.where
    for each in posts.of_turn(db, post.turn_id, post.answering):
        draft = drafts.get(db, each.draft_id) if each.draft_id else None
        if not (draft and draft.state == "held" and ledger.same_words(draft.text, post.text)):
            continue
        rewritten = post.draft_id is None and post.round > each.round
        if (where and ledger.overlap(draft.place, where)) if draft.place else rewritten:
            drafts.update(db, draft.id, "delivered")


def _words(post: Post, text: str) -> str:
    whose = "The last parts of your words" if post.continues else "Your words"
    return f"{whose} ({len(text)} characters{f', for {post.aim}' if post.aim else ''})"


def _notice(draft: Draft, post: Post) -> str:
    words = _words(post, draft.text)
    if draft.state == "delivered":
        return f"{words} in draft {draft.id} were posted after all."
    if draft.state == "unconfirmed":
        return (
            f"{words} may or may not have been posted: {post.reason}. They are kept as draft "
            f"{draft.id}, and will not be sent again unless you resend it."
        )
    return (
        f"{words} were not posted: {post.reason}. They are kept as draft {draft.id}, "
        "which you can resend, dismiss or let be."
    )
