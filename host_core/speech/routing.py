"""Decides where the model's prose goes, and whether undelivered prose earns another round.

Prose is the text that the model writes outside tool calls. The `mcpl_route` hook proposes what to
do with each segment of it, and this module carries the proposal out.
"""

from collections.abc import Iterable, Sequence
from functools import partial
from itertools import groupby
from typing import NamedTuple

from attrs import evolve

from host_core.circles import Reads
from host_core.plugins.hooks import Hooks
from host_core.speech import rules
from host_core.speech.delivery import Permit, Sender
from host_core.speech.places import PlaceResolver
from host_core.speech.record import DraftStore, PostRecord
from host_core.speech.rules import Change, PostEvent
from host_core.speech.stream import Stream
from host_core.store import labels, posts, turns
from host_core.store.database import Db, Store
from host_core.store.turns import Turn
from host_core.values.content import Block, Text, ToolCall, text_of
from host_core.values.places import Place
from host_core.values.posts import CallOrder, Post
from host_core.values.replies import is_silence
from host_core.values.speech import Draft, Hold, Pin, Private, Reason, RoutingMode, Say, Segment

MAX_BOUNCE_ROUNDS = 2
"""How many times in a row the model is given another round to correct a bounce."""

_REWRITE_REMINDER = (
    "Text beside a tool call is private, so your last words reached nobody. If they were your "
    "answer, write it now with no tool call. Otherwise reply with nothing."
)
_RESEND_REMINDER = (
    "This turn is about to end with your last words unposted, in draft {}. If they are still "
    "needed, resend that draft now. Otherwise reply with nothing."
)


class _Outlet(NamedTuple):
    """What a round's posts go through: the `permit` before, and the `stream` after."""

    stream: Stream
    permit: Permit


class ProseRouter:
    """Routes the prose of one turn, and keeps that turn's pin."""

    def __init__(
        self,
        mode: RoutingMode,
        places: PlaceResolver,
        sender: Sender,
        record: PostRecord,
        drafts: DraftStore,
        hooks: Hooks,
        store: Store,
        turn: Turn,
    ) -> None:
        self.pin: Pin = turn.pin
        self.wants_another_turn = turn.again
        self._mode = mode
        self._places = places
        self._sender = sender
        self._record = record
        self._drafts = drafts
        self._hooks = hooks
        self._store = store
        self._turn_id = turn.id
        self._reads = turn.reads
        self._place = turn.place
        self._steps_to_skip = 0

    def rewind(self, stored: Turn) -> None:
        """Forgets what an unfinished round has changed, so that it can be routed again."""
        self.pin, self.wants_another_turn = stored.pin, stored.again

    def clear_pin(self) -> None:
        self.pin = None

    async def route_round(
        self,
        reply: Iterable[Block],
        blank: Post,
        stream: Stream,
        permit: Permit,
        suppress: Change | None = None,
        *,
        is_resumed: bool = False,
    ) -> None:
        """Routes all the prose of one reply. `blank` gives the round's position in its turn.

        With `suppress`, the words are recorded with that change and not posted, though the targets
        that they name still move the pin. If the round `is_resumed` after an interruption, the
        steps that were recorded before it are not taken again.
        """
        self._steps_to_skip, outlet = 0, _Outlet(stream, permit)
        if is_resumed:
            recorded = await self._store.run(posts.of_round, self._turn_id, blank.round)
            self._steps_to_skip = sum(each.kind == "prose" for each in recorded)
        for text in _segments(reply):
            await self._route_segment(text, blank, outlet, suppress)
        self._store.submit(
            turns.mark_routed, self._turn_id, blank.round, self.pin, self.wants_another_turn
        )

    async def _route_segment(
        self, text: str, blank: Post, outlet: _Outlet, suppress: Change | None
    ) -> None:
        bounced, pin_failed = await self._store.run(
            _routing_facts, self._turn_id, self._reads, self.pin
        )
        segment = Segment(
            text=text,
            mode=self._mode.name,
            resolve=partial(self._places.resolve_writable, self._place),
            place=self._place,
            pin=self.pin,
            pin_failed=pin_failed,
            unsent=bounced,
        )
        routing, plugin = self._hooks.route(segment)
        self.pin = routing.pin
        is_private = suppress is not None and suppress.event is PostEvent.KEEP_PRIVATE
        self.wants_another_turn |= routing.again and not is_private

        # The first step that quotes the bounced draft uses it up. A second one is new words.
        unused = None if suppress else bounced
        for step in (each for each in routing.steps if not is_silence(each.text)):
            post = evolve(
                blank, text=step.text, decided_by=plugin, aim=_if_has_audience(self._place)
            )
            if bounced and step.draft_id == bounced.id:
                post = evolve(post, aim=_if_has_audience(bounced.place) or post.aim)
                if isinstance(step, Say):
                    step = evolve(step, place=rules.keep_audience(bounced, step.place))
            if self._steps_to_skip:
                self._steps_to_skip -= 1
            elif unused and step.draft_id == unused.id:
                await self._take_step_with_draft(step, post, outlet, unused)
                unused = None
            else:
                await self._take_step(step, post, outlet, suppress)

    async def _take_step_with_draft(
        self, step: Say | Hold | Private, post: Post, outlet: _Outlet, draft: Draft
    ) -> None:
        """Takes a step that quotes a bounced draft.

        Posting its exact words is another attempt at that draft. Any other use dismisses the draft.
        """
        if step.text == draft.text and not isinstance(step, Private):
            await self._take_step(step, evolve(post, draft_id=draft.id), outlet)
        else:
            await self._take_step(step, post, outlet)
            await self._drafts.dismiss(draft.id)

    async def _take_step(
        self,
        step: Say | Hold | Private,
        post: Post,
        outlet: _Outlet,
        suppress: Change | None = None,
    ) -> None:
        if isinstance(step, Private):
            await self._record.add(post, Change(PostEvent.KEEP_PRIVATE))
        elif suppress:
            aim = step.place if isinstance(step, Say) else post.aim
            await self._record.add(evolve(post, aim=aim), suppress)
        elif isinstance(step, Hold):
            event = PostEvent.BOUNCE if step.bounce else PostEvent.HOLD
            await self._record.add(post, Change(event, step.reason))
        else:
            await self._sender.publish(
                post,
                step.place,
                outlet.permit,
                turn_place=self._place,
                can_be_silenced=self._mode.sends_silence,
                on_failure=PostEvent.BOUNCE if step.addressed else PostEvent.FAIL,
                on_published=outlet.stream.published,
            )


def _segments(reply: Iterable[Block]) -> list[str]:
    """Returns the runs of text in a reply. A tool call ends a run, and reasoning does not."""
    spoken = (block for block in reply if isinstance(block, Text | ToolCall))
    runs = (text_of(run).strip() for _, run in groupby(spoken, key=type))
    return [run for run in runs if run]


def _if_has_audience(place: Place | None) -> Place | None:
    """Returns a place only if it has an audience.

    Unposted words from a private conversation are aimed there, so that their draft stays private.
    """
    return place if place and place.audience else None


def _routing_facts(db: Db, turn_id: int, reads: Reads, pin: Pin) -> tuple[Draft | None, bool]:
    """Returns the latest bounced draft, and whether the last words sent to the pin failed."""
    at_pin = [p for p in posts.of_turn(db, turn_id) if p.kind == "prose" and p.aim == pin]
    failed = bool(pin and at_pin) and at_pin[-1].state in ("bounced", "failed", "unconfirmed")
    return posts.latest_bounced_draft(db, labels.viewer(db, turn_id, reads)), failed


class Reminders:
    """Decides, for one turn, whether undelivered prose earns the model another round."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._last_bounce: Post | None = None
        self._bounces_in_a_row = 0
        self._given: set[tuple[int, str]] = set()

    async def should_retry_bounce(self, turn: Turn, last_round: int, pin: Pin) -> bool:
        """Whether the model's last words bounced, and it should get a round to redirect them."""
        all_posts, held = await self._store.run(_posts_and_held_drafts, turn)
        prose = [each for each in all_posts if each.kind == "prose"]
        bounced = [each for each in prose if each.state == "bounced"]
        uncorrected = [each for each in bounced if each.draft_id in held]
        last = [each for each in prose if each.round == last_round and each.draft_id in held]
        # A bounce in an earlier round is retried only if the last round's prose was also held.
        # Otherwise the model has read the notice of that bounce, and has chosen to leave it.
        if not last or not (uncorrected or pin == "lost"):
            return False
        previous, self._last_bounce = self._last_bounce, last[-1]
        delivered_in = {each.round for each in prose if each.is_said}
        clean_rounds = delivered_in - {each.round for each in bounced}
        is_in_a_row = (
            previous is not None
            and previous.answering == turn.answering
            and clean_rounds.isdisjoint(range(previous.round + 1, last_round))
        )
        self._bounces_in_a_row = self._bounces_in_a_row + 1 if is_in_a_row else 1
        return self._bounces_in_a_row <= MAX_BOUNCE_ROUNDS

    async def remind(self, turn: Turn, last_call: CallOrder) -> bool:
        """Tells the model if its answer may have been silenced or kept private as narration.

        Returns whether it did. Each kind of reminder is given once for each message answered.
        """
        all_posts, held = await self._store.run(_posts_and_held_drafts, turn)
        prose = [each for each in all_posts if each.kind == "prose"]
        last = [each for each in prose if each.round == prose[-1].round]
        silenced = [
            each.draft_id
            for each in last
            if each.draft_id in held and _may_be_the_answer(each, all_posts, turn.place, last_call)
        ]
        if silenced:
            kind, notice = "silenced", _RESEND_REMINDER.format(" and ".join(map(str, silenced)))
        elif any(_is_unanswered_narration(each, all_posts, turn.place) for each in last):
            kind, notice = "narration", _REWRITE_REMINDER
        else:
            return False
        if (turn.answering, kind) in self._given:
            return False
        self._given.add((turn.answering, kind))
        self._store.submit(turns.put_notice, turn.id, kind, notice)
        return True


def _posts_and_held_drafts(db: Db, turn: Turn) -> tuple[list[Post], set[str]]:
    """Returns a turn's posts, and the ids of their drafts that are still held."""
    all_posts = posts.of_turn(db, turn.id)
    drafts = (posts.get_draft(db, each.draft_id) for each in all_posts if each.draft_id)
    return all_posts, {draft.id for draft in drafts if draft and draft.state == "held"}


def _may_be_the_answer(
    prose: Post, all_posts: Sequence[Post], turn_place: Place | None, last_call: CallOrder
) -> bool:
    """Whether prose was silenced by a send tool, and may have been the real answer.

    Prose directly after a send that certainly posted only comments on it ("Sent!"). If the send is
    in doubt, or the model made other calls after it, the prose may be what it had to say.
    """
    reason = prose.reason
    if reason is not Reason.SEND_TOOL_SPOKE and reason is not Reason.SEND_TOOL_MAY_HAVE_SPOKEN:
        return False
    sends = sorted(rules.silencers(all_posts, prose, turn_place), key=lambda send: send.call_order)
    if not sends or not sends[-1].is_said:
        return True
    send = ([each for each in sends if each.landed] or sends)[-1]
    return last_call > send.call_order


def _is_unanswered_narration(
    prose: Post, all_posts: Sequence[Post], turn_place: Place | None
) -> bool:
    """Whether prose was kept private as narration, and nothing has reached the place since."""
    if prose.reason is not Reason.NARRATION or turn_place is None:
        return False
    since = (each for each in all_posts if each.round >= prose.round and each.is_said)
    return not any(rules.may_have_reached(each, turn_place) for each in since)
