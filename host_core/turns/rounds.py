"""Plays one round: its prose and its calls, in the right order."""

from collections.abc import Awaitable, Callable, Sequence

import anyio
from attrs import evolve, frozen

from host_core.history import messages, turns
from host_core.history.store import Store
from host_core.speech.nudges import NARRATION
from host_core.speech.prose import Prose, segments
from host_core.speech.stream import Stream
from host_core.tasks import ungrouped
from host_core.tools.dispatcher import Dispatcher
from host_core.tools.order import SendOrder
from host_core.tools.round import RoundState
from host_core.values.content import Block, ToolResult, calls_in


@frozen
class RoundPlayer:
    _dispatcher: Dispatcher
    _store: Store
    _narrates: bool

    async def play(
        self, reply: Sequence[Block], position: int, state: RoundState, prose: Prose, stream: Stream
    ) -> None:
        """Prose goes first, since servers take one request at a time, unless a call may stop it."""
        calls = calls_in(reply)
        awaited = {
            index: anyio.Event()
            for index, call in enumerate(calls)
            if self._dispatcher.delays_prose(call)
        }

        async def run(index: int, make: Callable[[], Awaitable[ToolResult]]) -> None:
            result, slot = await make(), position + 1 + index
            await self._store.insist(
                messages.append, "result", [result], position=slot, turn_id=state.turn.id
            )
            if index in awaited:
                awaited[index].set()

        if not awaited:
            await self._speak(reply, state, prose, stream)
        order, spoken = SendOrder(), anyio.Event()
        with ungrouped():
            async with anyio.create_task_group() as tasks:
                for index, call in enumerate(calls):
                    tasks.start_soon(run, index, self._dispatcher.prepare(call, state, order))
                    if index == max(awaited, default=None):
                        order.prose = spoken
                if awaited:
                    for answered in awaited.values():
                        await answered.wait()
                    await self._speak(reply, state, prose, stream)
                    spoken.set()

    async def replay(
        self,
        reply: Sequence[Block],
        state: RoundState,
        prose: Prose,
        stream: Stream,
        hold: str = "",
    ) -> None:
        """Deals with the prose of a round that was cut short. `hold` is a reason to post none."""
        if not hold and any(map(self._dispatcher.delays_prose, calls_in(reply))):
            hold = "the host stopped in mid-round"
        async with prose.taking_up(state.prose_step):
            await self._speak(reply, state, prose, stream, hold)

    async def _speak(
        self,
        reply: Sequence[Block],
        state: RoundState,
        prose: Prose,
        stream: Stream,
        hold: str = "",
    ) -> None:
        blank = state.prose_step
        if state.wishes.is_private:
            blank = evolve(blank, state="private", reason="the agent kept it private")
        elif calls_in(reply) and not self._narrates:
            blank = evolve(blank, state="private", reason=NARRATION)
        elif hold:
            blank = evolve(blank, state="held", reason=hold)
        for text in segments(reply):
            await prose.route(text, blank, stream)
        self._store.submit(
            turns.mark_routed, state.turn.id, state.number, prose.pin, prose.wants_another_turn
        )
