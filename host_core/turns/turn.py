"""Runs one turn, from its first round to its end, and resumes one that was interrupted.

A round is one request to the model, followed by the routing of the reply's prose and the making of
its calls. Rounds repeat until a tool ends the turn, or the model replies with no call and needs no
correction and no reminder about unposted words. MCPL calls that run of rounds an inference. A turn
is one inference, or more if its last words bounced.

Each step is stored before it acts. A turn that is interrupted stays unfinished in the store, and
resuming it repeats no post and no call. A turn that is paused, because no model answers or the
day's budget is spent or the operator asked for it, is resumed in the same way.
"""

import logging
from collections.abc import Awaitable, Callable, Sequence
from contextlib import nullcontext
from typing import Literal, TypeAlias

import anyio
from attrs import define, evolve, field

from host_core.access.permissions import Permissions
from host_core.config.sections import AgentSettings
from host_core.context.budget import Ask, ChosenModel
from host_core.context.builder import TurnContext
from host_core.context.notes import Notes
from host_core.health import Health
from host_core.servers.privacy import PrivacyRegistry
from host_core.speech.routing import ProseRouter, Reminders
from host_core.speech.rules import Change, PostEvent
from host_core.speech.stream import Stream
from host_core.store import context, erasures, messages, turns, waiting
from host_core.store.database import Db, Store
from host_core.store.turns import Turn
from host_core.tasks import EventBus, Shutdown, ungrouped
from host_core.turns import interruptions
from host_core.turns.corrections import Corrections, TurnStopped
from host_core.turns.failover import Failover, TurnPaused
from host_core.turns.inbox import Inbox
from host_core.turns.presence import Presence, UsageTotal
from host_core.turns.tools import Dispatcher, OfferedTools, RoundState, SendOrder
from host_core.values.content import (
    ReplyBlock,
    Text,
    ToolCall,
    ToolResult,
    calls_in,
    text_of,
)
from host_core.values.errors import ModelError
from host_core.values.events import TurnEnded, TurnStarted
from host_core.values.inbound import Author
from host_core.values.model import ModelReply, ToolSpec
from host_core.values.posts import CallOrder
from host_core.values.replies import has_call_as_text, without_framing
from host_core.values.speech import Pin, Reason, RoutingMode
from host_core.values.turns import CurrentTurn

log = logging.getLogger("mcpl_host.turns")

MAX_RESUMPTIONS = 3
"""A turn that is interrupted more often is ended, because it may be what crashes the host."""

MAX_ROUND_REPLAYS = MAX_RESUMPTIONS + 1
"""Before such a turn is ended, the host tries once more to route its last round's prose."""

Start: TypeAlias = Literal["new", "resumed", "retried"]
"""A turn is `resumed` after the host died or failed, and `retried` after a pause, a clean stop or a
failure of the store. Only `resumed` counts towards `MAX_RESUMPTIONS`.
"""


class _QuestionDeleted(Exception):
    """All the messages that woke the turn were deleted before the model replied, or forgotten."""


class _CirclesChanged(Exception):
    """The turn has read, or could have read, something that its room no longer may."""


@define(kw_only=True)
class TurnRunner:
    """Runs one turn. The host makes a new runner for each."""

    _turn: Turn
    _last_failure: str
    """The exception that interrupted the turn's previous run, if there was one."""

    _agent: AgentSettings
    _mode: RoutingMode
    _posts_narration: bool
    """Whether prose beside a tool call is posted, as the setting `speech.narration` decides."""

    _inbox: Inbox
    _models: Failover
    _context: TurnContext
    _privacy: PrivacyRegistry
    _permissions: Permissions
    _notes: Notes
    _dispatcher: Dispatcher
    _presence: Presence
    _router: ProseRouter
    _reminders: Reminders
    _corrections: Corrections
    _new_stream: Callable[[], Stream]
    _store: Store
    _events: EventBus
    _health: Health
    _shutdown: Shutdown
    _current_turn: CurrentTurn

    _rounds: int = field(default=0, init=False)
    _last_call: CallOrder = field(default=(0, 0, 0), init=False)
    _wake_in_seconds: float | None = field(default=None, init=False)
    _model_label: str | None = field(default=None, init=False)
    """The model that wrote the latest round."""

    _may_be_late: bool = field(default=True, init=False)
    """Whether the model has yet to answer since the turn began or was resumed."""

    _last_erasure: int = field(default=0, init=False)
    """The id of the latest erasure at the time of the latest request."""

    _notes_read_for: tuple[int, int] | None = field(default=None, init=False)
    """The message being answered and the latest erasure, when the plugins' notes were last read."""

    async def run(self, start: Start, waited_seconds: float | None) -> None:
        """Runs the turn until it ends or is paused. If this is cancelled, it stays unfinished."""
        outside = self._current_turn.set(self._turn.info)
        try:
            await self._run(start, waited_seconds)
        finally:
            self._current_turn.reset(outside)
            self._dispatcher.close()

    async def _run(self, start: Start, waited_seconds: float | None) -> None:
        turn_id, error, is_requeued = self._turn.id, None, False
        self._events.emit(TurnStarted(turn_id, self._turn.place, waited_seconds=waited_seconds))
        log.info("turn %d answers %s", turn_id, self._turn.place or "no channel")
        try:
            await self._answer_in_time(start)
        except TurnPaused as pause:
            log.debug("turn %d is paused: %s", turn_id, pause)
            await self._store.run(turns.pause, turn_id, str(pause))
            return self._events.emit(TurnEnded(turn_id, str(pause), is_paused=True))
        except (ModelError, TurnStopped) as stop:
            error = self._report_early_end(stop)
        except _CirclesChanged:
            error, is_requeued = "the circles changed, so a new turn takes over", True
            log.info("turn %d ended early: %s", turn_id, error)
        except anyio.get_cancelled_exc_class():
            if self._shutdown.has_begun and not self._shutdown.is_hurried:
                self._store.submit(turns.pause, turn_id, "the host was stopped")
            raise
        with anyio.CancelScope(shield=True):  # A turn that has ended must have its event.
            announce = await self._store.run(self._end, error, is_requeued=is_requeued)
        return announce()

    def _end(self, db: Db, error: str | None, *, is_requeued: bool) -> Callable[[], None]:
        """Ends the turn, and returns what to do once that has been committed."""
        turn, again = self._turn, self._router.wants_another_turn and error is None
        if turns.is_cancelled(db, turn.id):
            return lambda: None  # That has just happened, and the scheduler will end it.
        if is_requeued:
            interruptions.requeue_for_new_circles(db, turn)
        ended, joined = self._inbox.end_turn(db, turn, error, again, self._wake_in_seconds)
        prepare_next = self._context.after_joining(db, turn, joined)

        def announce() -> None:
            prepare_next()
            self._events.emit(ended)

        return announce

    def _report_early_end(self, stop: ModelError | TurnStopped) -> str:
        """Tells the operator and the model why the turn ends early, and returns that reason."""
        turn = self._turn
        error = f"the model failed: {stop}" if isinstance(stop, ModelError) else str(stop)
        log.error("turn %d ended early: %s", turn.id, error)
        latest = f"the latest was turn {turn.id}, for {turn.place or 'no channel'}, because {error}"
        self._health.count("turns", "", 1, latest)
        notice = f"Your last turn ended early: {error[:300]!r}."
        self._store.submit(messages.add_notice, notice, turn.id)
        if isinstance(stop, TurnStopped):
            self._store.submit(interruptions.requeue_follow_up, turn)
        return error

    async def _answer_in_time(self, start: Start) -> None:
        with anyio.move_on_after(self._agent.max_turn_seconds) as time_limit:
            await self._answer(start)
        if time_limit.cancelled_caught:
            if self._models.is_down:  # The time went on retries, which is not the turn's fault.
                raise TurnPaused("the model failed until agent.max_turn_seconds had passed")
            await self._stop_for_time()

    async def _answer(self, start: Start) -> None:
        # During an outage, each try would show the agent as typing for a moment.
        is_silent = not self._mode.speaks or self._models.is_down
        async with self._presence.typing(None if is_silent else self._turn.place):
            await self._run_inference(start)
            reminders, router = self._reminders, self._router
            while await reminders.should_retry_bounce(self._turn, self._rounds, router.pin):
                router.clear_pin()
                await self._run_inference("new")

    async def _run_inference(self, start: Start) -> None:
        stream = self._new_stream()
        turn_index = self._turn.id - 1  # MCPL counts turns from 0.
        with self._presence.lifecycle(stream.inference_id, turn_index) as usage:
            try:
                continues = start == "new" or await self._resume(stream, start)
                while continues:
                    continues = await self._run_round(stream, usage)
            finally:
                stream.finish()

    async def _run_round(self, stream: Stream, usage: UsageTotal) -> bool:
        """Runs one round, and returns whether another should follow."""
        if self._rounds >= (most := self._agent.max_rounds):
            raise TurnStopped(f"it reached agent.max_rounds, which is {most}")
        self._rounds += 1
        tools = self._dispatcher.offered_tools()
        try:
            answer = await self._models.answer_round(self._ask_model, tools, self._model_label)
        except _QuestionDeleted:
            return False
        reply, model = answer
        turn, self._model_label, self._may_be_late = self._turn, model, False
        usage.add(reply.usage)
        reply = await self._corrections.with_untagged_reasoning_apart(reply, model)
        reply = evolve(reply, content=tuple(self._as_stored(b, tools) for b in reply.content))
        result_tokens = self._context.tokens_per_result(len(calls_in(reply.content)))
        with self._shutdown.delayed():
            slot = await self._store.run_until_stored(self._store_round, reply, model)
        if slot is None:
            self._rounds -= 1
            return True
        self._context.note_reply_stored()
        if reply.truncated:
            log.warning("a reply was cut off by model.max_output_tokens")
            # `Corrections` tells the model about a reply that has no answer at all.
            if text_of(reply.content).strip() or calls_in(reply.content):
                notice = "Your last reply was cut off by the length limit."
                self._store.submit(messages.add_notice, notice, turn.id)

        state = RoundState(turn, self._rounds, tools, reply, result_tokens=result_tokens)
        with self._shutdown.delayed(briefly=True):  # Most calls return within that time.
            await self._act_on(slot, state, stream)
        return await self._needs_another_round(state)

    def _store_round(self, db: Db, reply: ModelReply, model: str) -> int | None:
        """Stores a reply and returns its slot, unless it may repeat words forgotten meanwhile."""
        if erasures.operator_erased_since(db, self._last_erasure):
            return None
        author = Author(self._agent.name, self._agent.name)
        return context.add_round(db, self._turn, self._rounds, reply, author, model)

    def _as_stored(self, block: ReplyBlock, tools: OfferedTools) -> ReplyBlock:
        """Prepares a block of a reply for the store, from where the model will read it again."""
        if isinstance(block, Text):
            return Text(without_framing(block.text, self._agent.name))
        return tools.identify(block) if isinstance(block, ToolCall) else block

    async def _ask_model(
        self, tools: Sequence[ToolSpec], model: ChosenModel, ask: Ask
    ) -> ModelReply:
        """Brings the context up to date, and asks one model. It runs again for each retry."""
        last_down_at = self._models.last_down_at if self._may_be_late else None
        pin = self._router.pin
        # Storing the reply flushes this too, so it is on disk before anything is posted or called.
        turn = await self._store.run_without_sync(self._prepare_round, pin, last_down_at)
        if not isinstance(turn, Turn):
            raise turn
        self._turn = turn
        self._current_turn.set(turn.info)
        if self._notes_read_for != (state := (turn.answering, self._last_erasure)):
            await self._notes.refresh(turn.info)
            self._notes_read_for = state
        return await self._context.ask_model(turn, self._rounds, tools, model, ask)

    def _prepare_round(
        self, db: Db, pin: Pin, last_down_at: float | None
    ) -> Turn | type[Exception]:
        """Adds new messages to the turn, and returns it as it then is.

        If the turn must end, this returns the exception's class. Raising it here would roll back
        what has been written.
        """
        if waiting.paused_since(db):
            raise TurnPaused("the agent is paused")
        self._privacy.bring_up_to_date(db)
        if turns.has_outdated_circles(db, self._turn):
            return _CirclesChanged
        self._last_erasure = erasures.last_id(db)
        joined = self._inbox.admit_follow_up(db, self._turn, pin)
        if not (turn := self._inbox.without_deleted(db, joined)):
            return _QuestionDeleted
        notice = last_down_at is not None and self._inbox.lateness(db, turn, last_down_at)
        if notice and turns.put_notice(db, turn.id, "late", notice):
            self._context.forget_layout()
        self._context.add_new_messages(db, turn)
        return turn

    async def _act_on(self, reply_slot: int, state: RoundState, stream: Stream) -> None:
        """Routes a reply's prose and makes its calls.

        The prose goes first, because some servers handle one request at a time and a slow call
        would hold it up. But if a call may silence the prose, the prose waits for that call.
        """
        calls, order, prose_routed = calls_in(state.reply.content), SendOrder(), anyio.Event()
        ahead_of_prose = {n for n, call in enumerate(calls) if self._dispatcher.delays_prose(call)}
        sends = {n for n, call in enumerate(calls) if self._dispatcher.is_send(call)}
        finished = [anyio.Event() for _ in calls]

        async def make_call(index: int, make: Callable[[], Awaitable[ToolResult]]) -> None:
            result, slot = await make(), reply_slot + 1 + index
            await self._store.run_until_stored(
                messages.append, "result", [result], slot=slot, turn_id=state.turn.id
            )
            state.results.append((calls[index], result))
            finished[index].set()

        with ungrouped():
            async with anyio.create_task_group() as tasks:
                # A clean stop waits longer for the prose and the sends than for other calls.
                with self._shutdown.delayed() if ahead_of_prose <= sends else nullcontext():
                    if not ahead_of_prose:
                        await self._route_prose(state, stream)
                    for index, call in enumerate(calls):
                        make = self._dispatcher.prepare(call, state, order)
                        tasks.start_soon(make_call, index, make)
                        if index == max(ahead_of_prose, default=None):
                            order.add_prose(prose_routed)
                    if ahead_of_prose:
                        for index in ahead_of_prose:
                            await finished[index].wait()
                        await self._route_prose(state, stream)
                        prose_routed.set()
                    for index in sends:
                        await finished[index].wait()

    async def _route_prose(
        self,
        state: RoundState,
        stream: Stream,
        *,
        hold: Reason | None = None,
        is_resumed: bool = False,
    ) -> None:
        """Routes a reply's prose. `hold` is a reason to keep all of it as drafts."""
        reply = state.reply.content
        suppress = Change(PostEvent.HOLD, hold) if hold else None
        if state.flags.is_private:
            suppress = Change(PostEvent.KEEP_PRIVATE, Reason.KEPT_PRIVATE)
        elif has_call_as_text(text_of(reply), state.offered.names):
            suppress = Change(PostEvent.KEEP_PRIVATE, Reason.CALL_AS_TEXT)
        elif calls_in(reply) and not self._posts_narration:
            suppress = Change(PostEvent.KEEP_PRIVATE, Reason.NARRATION)
        blank, permit = state.blank_post(), self._permissions.permit(state.turn)
        with self._shutdown.delayed():
            await self._router.route_round(
                reply, blank, stream, permit, suppress, is_resumed=is_resumed
            )

    async def _needs_another_round(self, state: RoundState) -> bool:
        if state.flags.ends_turn:
            self._wake_in_seconds = state.flags.wake_in_seconds
            return False
        self._corrections.count_repeats(state.turn, state.results)
        is_unusable = await self._corrections.correct_reply(
            state.turn, state.reply, state.offered.names
        )
        if state.calls:
            self._last_call = max(self._last_call, state.last_call)
            return True
        return is_unusable or await self._reminders.remind(state.turn, self._last_call)

    # Interruptions: the turn was paused, the host stopped, or the turn ran out of time.

    async def _resume(self, stream: Stream, start: Start) -> bool:
        """Finishes the interrupted round, and returns whether another should follow."""
        times = self._turn.resumptions + (start == "resumed")
        continues = True
        await self._store.run(interruptions.record_resumption, self._turn, times)
        if times > MAX_ROUND_REPLAYS:
            # Even finishing the round may be what crashes the host, so draft its prose instead.
            await self._store.run(interruptions.abandon_round, self._turn, Reason.ROUND_ABANDONED)
        elif state := await self._finish_last_round(stream):
            has_follow_up = state.turn.answering != self._turn.answering
            continues = has_follow_up or await self._needs_another_round(state)
        if times > MAX_RESUMPTIONS:
            cause = f", the last time by {self._last_failure[:300]}" if self._last_failure else ""
            raise TurnStopped(f"it was interrupted {times} times{cause}")
        return continues

    async def _stop_for_time(self) -> None:
        """Closes the last round as a restart would, but holds its prose instead of posting it."""
        await self._store.run(interruptions.close_calls, self._turn, Reason.OUT_OF_TIME)
        stored = await self._store.run(turns.get, self._turn.id)
        self._router.rewind(stored or self._turn)
        await self._finish_last_round(self._new_stream(), hold=Reason.OUT_OF_TIME)
        most = self._agent.max_turn_seconds
        raise TurnStopped(f"it reached agent.max_turn_seconds, which is {most:g}")

    async def _finish_last_round(
        self, stream: Stream, hold: Reason | None = None
    ) -> RoundState | None:
        """Reloads the turn's last round, if it has one, and routes any prose that is left."""
        if (last := await self._store.run(turns.last_round, self._turn.id)) is None:
            return None
        self._rounds, self._model_label = last.number, last.reply.model
        self._last_call = await self._store.run(turns.last_call, self._turn.id)
        turn, reply = evolve(self._turn, answering=last.answering), last.model_reply
        tools, calls = self._dispatcher.offered_tools(), calls_in(reply.content)
        state = RoundState(turn, last.number, tools, reply, calls=len(calls), flags=last.flags)
        if not last.routed:
            if not hold and any(map(self._dispatcher.delays_prose, calls)):
                hold = Reason.STOPPED_IN_MID_ROUND  # An unfinished call might have silenced it.
            await self._route_prose(state, stream, hold=hold, is_resumed=True)
        return state
