"""Delivers the agent's words, at most once.

All words come here: routed prose, a tool's publish, a resent draft, `Host.speak`, and the model's
calls of send tools. Each takes the same steps:

1. It is refused, if its turn has no permission to post there.
2. It is screened against the earlier posts, and recorded, in one transaction.
3. It waits in the outbox, if its server is not ready for it.
4. Plugins rewrite it. The record keeps the words as the agent wrote them.
5. It is sent part by part. The outcome of each part is recorded before the next is sent.

The host's own alerts are sent in the same way but are not recorded, since the store may be what is
wrong.
"""

import hashlib
import json
import logging
import math
from collections.abc import Awaitable, Callable, Collection
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from typing import TypeAlias, TypeVar

import anyio
from attrs import evolve

from host_core.clock import Clock
from host_core.plugins.hooks import Hooks
from host_core.servers.channels import OpenChannels
from host_core.servers.registry import ServerRegistry
from host_core.servers.server import Server
from host_core.speech import rules, sending
from host_core.speech.outbox import Outbox, aim_of
from host_core.speech.places import PlaceResolver
from host_core.speech.record import PostRecord, Recorded
from host_core.speech.rules import Change, PostEvent
from host_core.speech.sending import (
    OnPublished,
    Outcome,
    Part,
    PublishStrategy,
    SendStrategy,
    SendToolStrategy,
    TurnCancelled,
)
from host_core.speech.splitting import first_part
from host_core.store.database import StoreError
from host_core.tasks import EventBus, Promise, Shutdown, TaskPool, backoff
from host_core.values.content import ToolCall, ToolResult, not_sent
from host_core.values.errors import HostError, ToolError
from host_core.values.events import Posted, SentByTool
from host_core.values.places import Destination, Place, audience_of, destination_of
from host_core.values.posts import Post
from host_core.values.speech import Delivery, Hold, Limits, Reason
from host_core.values.turns import CurrentTurn
from host_core.wire.errors import NoAnswer, NotSent
from send_tool_specs import SendTool

log = logging.getLogger("mcpl_host.speech")

T = TypeVar("T")

Permit: TypeAlias = Callable[[Post, PostEvent], Awaitable[Post | None]]
"""Returns None if a turn may publish a post. If not, it applies the event and returns the post."""


class Sender:
    """Screens, records and sends posts. `pool` runs the sends that outlast their caller."""

    def __init__(
        self,
        record: PostRecord,
        outbox: Outbox,
        pool: TaskPool,
        places: PlaceResolver,
        registry: ServerRegistry,
        open_channels: OpenChannels,
        hooks: Hooks,
        shutdown: Shutdown,
        events: EventBus,
        clock: Clock,
        agent_name: str,
        current_turn: CurrentTurn,
        cancelled_turns: Collection[int],
    ) -> None:
        self._current_turn = current_turn
        self._cancelled_turns = cancelled_turns
        self._record = record
        self._outbox = outbox
        self._pool = pool
        self._places = places
        self._registry = registry
        self._shutdown = shutdown
        self._events = events
        self._new_publish = partial(
            PublishStrategy,
            registry,
            open_channels,
            hooks,
            outbox,
            shutdown,
            events,
            clock,
            agent_name,
        )
        self._new_call = partial(SendToolStrategy, registry, open_channels, hooks, outbox, shutdown)

    async def publish(
        self,
        post: Post,
        place: Place,
        permit: Permit | None,
        *,
        turn_place: Place | None = None,
        can_be_silenced: bool = False,
        risk_repeat: bool = False,
        on_failure: PostEvent = PostEvent.FAIL,
        on_published: OnPublished | None = None,
    ) -> Delivery:
        """Posts words to a place, as the host and not through the model's call of a send tool.

        Only words that belong to no turn have no `permit`. `turn_place`, `can_be_silenced` and
        `risk_repeat` are passed to `rules.screen`. `on_failure` is the event to record if the words
        are certainly not posted.
        """
        place = self._places.follow(place)
        screen = partial(
            rules.screen,
            turn_place=turn_place and self._places.follow(turn_place),
            can_be_silenced=can_be_silenced,
            risk_repeat=risk_repeat,
        )
        reply_to = await self._record.reply_target(place, post.answering)
        post = evolve(
            post, server_id=place.server_id, aim=place, landed=self._places.landing(place)
        )
        # A bounce gives the model a round in which to tell the room that asked.
        refusal = on_failure if on_failure is PostEvent.BOUNCE else PostEvent.HOLD
        if permit and (held := await permit(post, refusal)):
            return Delivery("failed", place, held.reason, draft_id=held.draft_id)
        async with self._outbox.in_order(place.destination, sending.PATIENCE_SECONDS) as is_next:
            reason = self._outbox.reason_to_wait(place) if is_next else Reason.BEHIND_EARLIER_WORDS
            change = Change(PostEvent.QUEUE, reason) if reason else rules.SEND
            post = await self._record.add(post, change, screen)
            if post.state == "sending":
                strategy = self._new_publish(place, reply_to, on_failure, on_published)
                return await self._send_in_a_task(post, strategy)
            if post.state == "queued":
                self._events.emit(Posted(post.text, delivery := await self._enqueue(post)))
                return delivery
        if post.reason is Reason.CANCELLED:
            return Delivery("failed", place, post.reason, draft_id=post.draft_id)
        return Delivery("repeated", place, post.reason, draft_id=post.draft_id)

    async def speak(
        self,
        text: str,
        place: Place,
        *,
        answering: int | None = None,
        draft_id: str | None = None,
    ) -> Delivery:
        """Posts words outside any turn, and tells the model, which did not ask for that."""
        post = Post(kind="publish", text=text, answering=answering, draft_id=draft_id)
        delivery = await self.publish(post, place, None)
        if verb := {"delivered": "was", "queued": "will be"}.get(delivery.outcome):
            self._record.tell_model(f"This {verb} posted in your name to {place}: {text!r}", place)
        return delivery

    async def announce(self, text: str, place: Place) -> Delivery:
        """Posts the host's own words. They are not stored or queued, and the model never sees them.

        It returns what became of their first part.
        """
        strategy = self._new_publish(self._places.follow(place), None, PostEvent.FAIL)
        deliveries: list[Delivery] = []
        with self._shutdown.delayed():
            while text and all(each.outcome == "delivered" for each in deliveries):
                part = Part(Post(kind="publish", text=text), text, is_rewritten=bool(deliveries))
                deliveries.append((await _send_part(part, strategy, lambda late: None)).answer)
                text = part.rest
        return deliveries[0]

    async def call_send_tool(
        self,
        blank: Post,
        server: Server,
        call: ToolCall,
        tool: SendTool,
        aim: Place | Destination | None,
        limits: Limits,
    ) -> ToolResult:
        """Makes a permitted call of a send tool. `blank` gives the call's position in its turn."""
        identity = json.dumps([call.server_tool, call.arguments], sort_keys=True, default=str)
        post = evolve(
            blank,
            kind="send",
            text=tool.words_of(call.arguments) or "",
            server_id=server.id,
            aim=aim,
            silences=tool.holds_prose(call.arguments),
            fingerprint=hashlib.sha256(identity.encode()).hexdigest(),
        )
        change = rules.SEND
        if aim and audience_of(aim) and post.text and not self._registry.get(destination_of(aim)):
            # Some servers report a private message as sent even if its recipient has left.
            change = Change(PostEvent.HOLD, f"{aim} is out of reach")
        async with self._outbox.in_order(destination_of(aim)) if aim else nullcontext():
            first = last = await self._record.add(post, change, rules.screen)
            if first.state == "sending":
                strategy = self._new_call(server, call, tool, limits)
                result, last = await self._send_parts(first, strategy)
            else:
                kept = f"they are kept as draft {first.draft_id}" if first.draft_id else None
                result = not_sent(call, f"{first.reason}, so {kept or 'they were not sent again'}")
        state = last.state
        outcome = state if state in ("delivered", "unconfirmed", "repeated") else "failed"
        self._events.emit(SentByTool(server_id=server.id, text=post.text, outcome=outcome))
        return result

    async def run_outbox(self) -> None:
        """Sends queued posts as their servers come back."""
        await self._outbox.run(self._send_queued)

    async def _send_parts(self, post: Post, strategy: SendStrategy[T]) -> tuple[T, Post]:
        """Sends a recorded post part by part. Returns the answer, and the last post recorded.

        As each part is confirmed, the rest is recorded as a new post in the same transaction. So
        whatever interrupts long words, only the part that was not posted becomes a draft.
        """
        answers: list[T] = []
        while True:
            part = Part(post, post.text, cancelled_turns=self._cancelled_turns)
            part.is_rewritten = await self._record.is_rewritten(post)
            record_late = partial(self._record_outcome, part, is_late=True)
            with self._shutdown.delayed():
                try:
                    outcome = await _send_part(part, strategy, record_late)
                except anyio.get_cancelled_exc_class():
                    self._record_cancelled(part, strategy)
                    raise
                recorded = await self._record_until_stored(part, outcome)
            answers.append(outcome.answer)
            if recorded.rest is None:
                return strategy.combine(answers, part, recorded.post), recorded.post
            if (post := recorded.rest).state != "sending":  # Its turn has been cancelled.
                answers.append(strategy.held(Part(post, post.text), post.reason).answer)
                return strategy.combine(answers, part, post), post

    async def _record_until_stored(self, part: Part, outcome: Outcome[T]) -> Recorded:
        """Stores a part's outcome. If the disk is full, the rest of the words wait for room."""
        pauses, had_recorded_rest = backoff(0.5), part.has_recorded_rest
        while True:
            # If this wait were cancelled, the next part would be recorded and never sent.
            with anyio.CancelScope(shield=True), suppress(StoreError):
                return await self._record_outcome(part, outcome, is_late=False).wait()
            part.has_recorded_rest = had_recorded_rest
            await anyio.sleep(next(pauses))

    def _record_outcome(
        self, part: Part, outcome: Outcome[T], *, is_late: bool
    ) -> Promise[Recorded]:
        """Stores a part's outcome and, if it was confirmed, the post for the rest.

        If the outcome `is_late`, the task that sent the part has ended, so the rest is held.
        """
        rest = None
        if part.rest and outcome.change.event is PostEvent.CONFIRM and not part.has_recorded_rest:
            part.has_recorded_rest = True
            whole = evolve(part.post, queued_at=outcome.post.queued_at)
            hold = Change(PostEvent.HOLD, Reason.EARLIER_PART_WAS_LATE)
            rest = rules.next_part(whole, part.rest, hold if is_late else rules.SEND)
        is_in_doubt = outcome.change.event is PostEvent.LOSE_TRACK
        sent = part.words if part.has_left and (part.is_split or is_in_doubt) else None
        post = evolve(outcome.post, sent=sent)
        stored = self._record.update(post, outcome.change, rest=rest, notice=outcome.notice)
        return stored.then(lambda recorded: outcome.on_recorded(recorded.post))

    def _record_cancelled(self, part: Part, strategy: SendStrategy[T]) -> None:
        """Records how far a part got before its task was cancelled.

        If the host is stopping, only that part is in doubt, and the rest waits in the outbox for
        the next start. The rest of a send tool's words cannot wait, and joins the part's draft.
        """
        if not part.has_left:
            is_held = part.is_cancelled
            unsent = strategy.held(part, Reason.CANCELLED) if is_held else strategy.stopped(part)
            self._record_outcome(part, unsent, is_late=True)
            return
        outcome = strategy.unanswered(part, Reason.STOPPED_BEFORE_THE_ANSWER)
        if part.rest and self._shutdown.has_begun and part.post.kind != "send":
            part.has_recorded_rest = True
            rest = rules.next_part(part.post, part.rest, Change(PostEvent.QUEUE, Reason.STOPPING))
            post = evolve(outcome.post, sent=part.words)
            stored = self._record.update(post, outcome.change, rest=rest, draft_text=part.words)
            stored.then(lambda recorded: outcome.on_recorded(recorded.post))
        else:
            self._record_outcome(part, outcome, is_late=True)

    async def _send_in_a_task(self, post: Post, strategy: PublishStrategy) -> Delivery:
        """Sends a post in a task of its own, and normally waits for its outcome.

        Only so many turns run at once, so turns that waited for a hung server would hold up every
        other conversation. The strategy therefore cancels its `patience` scope if the server takes
        longer than `PATIENCE_SECONDS`. The caller is then told "queued", the task carries on, and
        later words for that server wait in the outbox until it has finished.
        """
        # A new task would not know that its caller has already been cancelled.
        if not self._pool.is_running or anyio.current_effective_deadline() == -math.inf:
            return await self._send_now(post, strategy)
        place = strategy.place
        result, scope, stall = Promise[Delivery](), anyio.CancelScope(), ExitStack()

        async def send() -> None:
            with stall:
                try:
                    with scope:
                        result.resolve(await self._send_now(post, strategy))
                except Exception as error:
                    result.fail(error)
                finally:
                    if not result.done:
                        result.fail(HostError("the host stopped before the words were confirmed"))
                if server := self._registry.servers.get(place.server_id):
                    await server.wait_answering()

        self._pool.start(send)
        try:
            with strategy.patience:
                return await result.wait()
        except anyio.get_cancelled_exc_class():
            # Cancel the task too, and wait until it has recorded how far it got.
            scope.cancel()
            with anyio.CancelScope(shield=True), suppress(HostError):
                await result.wait()
            raise
        if result.done:
            return result.result()
        stall.enter_context(self._outbox.stalled(place.destination))
        return Delivery("queued", place, f"server {place.server_id!r} is slow to answer")

    async def _send_now(self, post: Post, strategy: PublishStrategy) -> Delivery:
        """Sends a post, and puts it in the outbox if its server turns out to be away."""
        delivery, last = await self._send_parts(post, strategy)
        return await self._enqueue(last) if last.state == "queued" else delivery

    async def _enqueue(self, post: Post) -> Delivery:
        """Adds a post that is recorded as queued to the outbox, or holds it if that is full."""
        place = aim_of(post)
        if self._outbox.is_full(place.server_id):
            reason = f"{post.reason}, and the outbox is full"
            held = await self._record.update(post, Change(PostEvent.HOLD, reason)).wait()
            return Delivery("failed", place, reason, draft_id=held.post.draft_id)
        self._outbox.add(post)
        log.info("words for %s wait in the outbox: %s", place, post.reason)
        return Delivery("queued", place, post.reason, draft_id=post.draft_id)

    async def _send_queued(self, post: Post) -> None:
        """Sends a post from the outbox, or holds it if it has expired."""
        if self._shutdown.has_begun:
            await anyio.sleep_forever()  # It stays in the outbox until the next start.
        if reason := self._outbox.expiry(post):
            await self._record.take_from_outbox(post, Change(PostEvent.HOLD, reason))
            self._outbox.remove(post)
            return
        place = aim_of(post)
        self._current_turn.set(
            await self._record.turn_of(post)
        )  # This task is for this post alone.
        reply_to = await self._record.reply_target(place, post.answering)
        leaving = evolve(post, landed=self._places.landing(place))
        last = await self._record.take_from_outbox(leaving, rules.SEND)
        try:
            if last.state == "sending":
                strategy = self._new_publish(place, reply_to, PostEvent.HOLD)
                _, last = await self._send_parts(last, strategy)
            if last.state == "queued":
                self._outbox.add(last)
        finally:
            self._outbox.remove(post)  # Not before now, so that newer words stay behind it.


async def _send_part(
    part: Part, strategy: SendStrategy[T], on_late: Callable[[Outcome[T]], object]
) -> Outcome[T]:
    """Rewrites a part's post, cuts off as much as fits in one message, and sends that."""
    try:
        limits = strategy.limits()
        text = part.post.text if part.is_rewritten else strategy.rewrite(part.post)
        if isinstance(text, Hold):
            return strategy.held(part, text.reason)
        part.words, part.rest = first_part(text, limits)
        return await strategy.send(part, limits.pace, on_late)
    except TurnCancelled:
        return strategy.held(part, Reason.CANCELLED)
    except (NotSent, ToolError) as error:
        return strategy.not_sent(part, error)
    except NoAnswer as error:
        return strategy.unanswered(part, str(error))
