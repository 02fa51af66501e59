"""Runs one turn: inferences, and in each of them rounds, until the model has finished."""

import logging
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Literal, TypeAlias

import anyio
from attrs import evolve, frozen

from host_core.config.sections import AgentSettings
from host_core.history import messages, turns
from host_core.history.store import Store
from host_core.history.turns import Turn
from host_core.speech.nudges import Nudges
from host_core.speech.prose import Prose, Speech
from host_core.speech.stream import Stream
from host_core.tasks import EventBus
from host_core.tools.dispatcher import Dispatcher
from host_core.tools.round import RoundState
from host_core.turns import agenda, interruptions
from host_core.turns.loops import Loops
from host_core.turns.meter import Meter
from host_core.turns.presence import Presence, Tally
from host_core.turns.rounds import RoundPlayer
from host_core.values.content import ToolCall, calls_in
from host_core.values.errors import ModelError
from host_core.values.events import TurnEnded, TurnStarted
from host_core.values.inbound import Author
from host_core.window.budget import NoRoom
from host_core.window.window import Window

log = logging.getLogger("mcpl_host.turns")

Start: TypeAlias = Literal["new", "resumed", "retried"]
"""A turn is `retried` after the store has failed it, which is not held against the turn."""


class TurnStopped(Exception):
    """The turn has run into one of the host's limits."""


@frozen(kw_only=True)
class TurnParts:
    """What every turn works with."""

    agent: AgentSettings
    loops: Loops
    meter: Meter
    window: Window
    dispatcher: Dispatcher
    player: RoundPlayer
    speech: Speech
    presence: Presence
    new_stream: Callable[[], Stream]
    store: Store
    events: EventBus


class TurnRun:
    def __init__(self, parts: TurnParts, turn: Turn) -> None:
        self._parts = parts
        self._turn = turn
        self._prose = Prose(parts.speech, turn)
        self._nudges = Nudges(parts.store)
        self._rounds = 0
        self._last_call = (0, 0, 0)
        self._wake_in_seconds: float | None = None

    async def run(self, start: Start) -> None:
        """If this is cancelled, the turn stays unfinished in the store and will be resumed."""
        parts, error = self._parts, None
        parts.events.emit(TurnStarted(self._turn.id, self._turn.place))
        log.info("turn %d answers %s", self._turn.id, self._turn.place or "no channel")
        try:
            with anyio.move_on_after(parts.agent.max_turn_seconds) as clock:
                await self._answer(start)
            if clock.cancelled_caught:
                await self._run_out_of_time()
        except (ModelError, NoRoom, TurnStopped) as stop:
            error = f"the model failed: {stop}" if isinstance(stop, ModelError) else str(stop)
            log.error("turn %d ended early: %s", self._turn.id, error)
            parts.store.submit(messages.notice, f"Your last turn ended early: {error[:300]!r}.")
            if isinstance(stop, TurnStopped):
                parts.store.submit(agenda.hand_back, self._turn)
        again = self._prose.wants_another_turn and error is None
        await parts.store.run(
            agenda.end, parts.loops, self._turn, error, again, self._wake_in_seconds
        )
        parts.window.tidy()
        parts.events.emit(TurnEnded(self._turn.id, error))

    async def _answer(self, start: Start) -> None:
        parts = self._parts
        async with parts.presence.typing(self._turn.place if parts.speech.mode.speaks else None):
            await self._infer(start)
            while await self._nudges.wakes_for_bounce(self._turn, self._rounds, self._prose.pin):
                self._prose.pin = None
                await self._infer("new")

    async def _run_out_of_time(self) -> None:
        """Closes the round as a restart would, but posts no more of it."""
        parts, reason = self._parts, "the turn ran out of time"
        await parts.store.run(interruptions.close_calls, self._turn, reason)
        stored = await parts.store.run(turns.get, self._turn.id)
        self._prose = Prose(parts.speech, stored or self._turn)
        await self._finish_round(parts.new_stream(), hold=reason)
        most = parts.agent.max_turn_seconds
        raise TurnStopped(f"it reached agent.max_turn_seconds, which is {most:g}")

    async def _infer(self, start: Start) -> None:
        with self._inference() as (stream, tally):
            goes_on = start == "new" or await self._take_up(stream, counts=start == "resumed")
            while goes_on:
                goes_on = await self._round(stream, tally)

    @contextmanager
    def _inference(self) -> Iterator[tuple[Stream, Tally]]:
        stream = self._parts.new_stream()
        with self._parts.presence.lifecycle(stream.inference_id, self._turn.id - 1) as tally:
            try:
                yield stream, tally
            finally:
                stream.finish()

    async def _take_up(self, stream: Stream, *, counts: bool) -> bool:
        """Says whether another round follows the one that was cut short."""
        times, goes_on = self._turn.resumptions + counts, True
        await self._parts.store.run(interruptions.resume, self._turn, times)
        # Once more than that, and it may be finishing the round that does the harm.
        if times > interruptions.MAX_RESUMPTIONS + 1:
            await self._parts.store.run(interruptions.abandon_round, self._turn)
        elif state := await self._finish_round(stream):
            has_news = state.turn.answering != self._turn.answering
            goes_on = has_news or await self._is_followed(state)
        if times > interruptions.MAX_RESUMPTIONS:
            raise TurnStopped(f"it was interrupted {times} times")
        return goes_on

    async def _finish_round(self, stream: Stream, hold: str = "") -> RoundState | None:
        parts = self._parts
        if (last := await parts.store.run(turns.last_round, self._turn.id)) is None:
            return None
        self._rounds = last.number
        self._last_call = await parts.store.run(turns.last_call, self._turn.id)
        turn, reply = evolve(self._turn, answering=last.answering), last.reply.content
        toolbox = parts.dispatcher.toolbox()
        state = RoundState(turn, last.number, toolbox, len(calls_in(reply)), last.wishes)
        if not last.routed:
            await parts.player.replay(reply, state, self._prose, stream, hold)
        return state

    async def _round(self, stream: Stream, tally: Tally) -> bool:
        """Says whether another follows."""
        parts = self._parts
        if self._rounds >= parts.agent.max_rounds:
            raise TurnStopped(f"it reached agent.max_rounds, which is {parts.agent.max_rounds}")
        if parts.meter.is_spent:
            raise TurnStopped(parts.meter.problem)
        self._rounds += 1
        turn = self._turn = await parts.store.run(
            agenda.ready_round,
            parts.loops,
            self._turn,
            self._prose.pin,
            parts.window.longest_backlog,
        )
        state = RoundState(turn, self._rounds, toolbox := parts.dispatcher.toolbox())
        reply = await parts.window.ask(turn, toolbox.specs)
        tally.add(reply.usage)
        content = [toolbox.identify(b) if isinstance(b, ToolCall) else b for b in reply.content]
        state.result_tokens = parts.window.result_tokens(len(calls_in(content)))
        author = Author(parts.agent.name, parts.agent.name)
        position = await parts.store.insist(
            turns.add_round, turn, state.number, content, reply.usage, author
        )
        if reply.truncated:
            log.warning("a reply was cut off by model.max_output_tokens")
            parts.store.submit(messages.notice, "Your last reply was cut off by the length limit.")
        await parts.player.play(content, position, state, self._prose, stream)
        return await self._is_followed(state)

    async def _is_followed(self, state: RoundState) -> bool:
        if state.wishes.ends_turn:
            self._wake_in_seconds = state.wishes.wake_in_seconds
            return False
        if state.calls:
            self._last_call = max(self._last_call, state.last_call)
            return True
        return await self._nudges.reminds(state.turn, self._last_call)
