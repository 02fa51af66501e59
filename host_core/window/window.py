"""Asks the model for a round, with as much of the log as fits."""

import logging
from collections.abc import Sequence

import anyio

from host_core.history import turns
from host_core.history.store import Store
from host_core.history.turns import Turn
from host_core.values.errors import ModelError
from host_core.values.model import ModelReply, ModelRequest, ToolSpec
from host_core.window.budget import LEAST_ROOM, Budget
from host_core.window.layout import Layout, lay_out
from host_core.window.showing import AROUND_A_RESULT, as_messages
from host_core.window.summariser import Ask, Summariser

log = logging.getLogger("mcpl_host.context")

SUMMARY_WAIT_SECONDS = 60


class Window:
    def __init__(
        self, store: Store, ask: Ask, budget: Budget, system: str, summariser: Summariser
    ) -> None:
        self._store = store
        self._ask = ask
        self._budget = budget
        self._system = system
        self._summariser = summariser
        self._layout: Layout | None = None

    @property
    def longest_backlog(self) -> int:
        """In messages. It is more than the context and a backlog's summaries can hold."""
        return max(self._budget.model.context_tokens // 10, 1000)

    def result_tokens(self, calls: int) -> int:
        """What each result of the latest reply can take and still be shown whole."""
        limit = self._layout.shares.message if self._layout else 0
        return max(limit // max(calls, 1) - AROUND_A_RESULT, 0)

    async def ask(self, turn: Turn, tools: Sequence[ToolSpec]) -> ModelReply:
        """Raises `NoRoom` if the system prompt and the tools leave none."""
        (room, taken), has_shrunk = self._budget.room(self._system, tools), False
        while True:
            layout = await self._fit(turn, room)
            shown = as_messages((*layout.head, *layout.body))
            request = ModelRequest(system=self._system, messages=shown, tools=tuple(tools))
            try:
                reply = await self._ask(request)
            except ModelError as error:
                if error.kind != "context" or (has_shrunk and room == LEAST_ROOM):
                    raise
                log.warning(
                    "the model refused about %d tokens as too long, so the context is folded. "
                    "If this recurs, lower model.context_tokens",
                    taken + layout.size,
                )
                room, has_shrunk = max(min(layout.size, room) // 2, LEAST_ROOM), True
            else:
                self._budget.learn(taken + layout.size, reply.usage.input_tokens)
                return reply

    def tidy(self) -> None:
        """Between turns, where a summary holds up no answer."""
        layout, summariser = self._layout, self._summariser
        # A layout that is about to gain a summary would ask for a second one, of a sliver.
        is_current = layout and summariser.is_idle and summariser.reach <= layout.reach
        if layout and is_current and layout.fold_to > layout.reach:
            summariser.want(layout.fold_to, layout.shares)

    async def _fit(self, turn: Turn, room: int) -> Layout:
        before = self._layout
        layout = self._layout = await self._store.run(lay_out, turn, room, before)
        if before and layout.cut > (gone := max(before.cut, layout.reach)):
            earlier_rounds = (await self._store.run(turns.replies, turn.id))[:-1]
            # Only what this turn has found out is worth keeping its answer waiting for.
            if any(gone < position <= layout.cut for _, position in earlier_rounds):
                self._summariser.want(layout.cut, layout.shares)
                with anyio.move_on_after(SUMMARY_WAIT_SECONDS):
                    await self._summariser.wait_idle()
                layout = self._layout = await self._store.run(lay_out, turn, room, layout)
        return layout
