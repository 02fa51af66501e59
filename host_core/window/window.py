"""Asks the model for a round, with as much of the log as fits."""

import logging
from collections.abc import Iterable, Sequence
from functools import partial

import anyio

from host_core.history import turns
from host_core.history.store import Store
from host_core.history.turns import Turn
from host_core.values.errors import ModelError
from host_core.values.model import ModelReply, ModelRequest, ToolSpec
from host_core.window.budget import LEAST_ROOM, Budget, Shares
from host_core.window.layout import Layout, lay_out
from host_core.window.showing import AROUND_A_RESULT, Shown, as_messages
from host_core.window.summariser import Ask, Summariser
from host_core.window.withholding import Withholding

log = logging.getLogger("mcpl_host.context")

SUMMARY_WAIT_SECONDS = 60


class Window:
    def __init__(
        self,
        store: Store,
        ask: Ask,
        ask_once: Ask,
        budget: Budget,
        system: str,
        summariser: Summariser,
    ) -> None:
        self._store = store
        self._asks = ask, ask_once
        self._withholding = Withholding(store)
        self._budget = budget
        self._system = system
        self._summariser = summariser
        self._layout: Layout | None = None
        self._next_shares: Shares | None = None
        """None while the model is failing."""
        self._cut_looked_at = 0

    @property
    def longest_backlog(self) -> int:
        """In messages. It is more than the context and a backlog's summaries can hold."""
        return max(self._budget.model.context_tokens // 10, 1000)

    def result_tokens(self, calls: int) -> int:
        """What each result of the latest reply can take and still be shown whole."""
        # A little less than its share, which a follow-up or a new tool can yet make smaller.
        limit = self._next_shares.message * 9 // 10 if self._next_shares else 0
        return max(limit // max(calls, 1) - AROUND_A_RESULT, 0)

    async def ask(self, turn: Turn, tools: Sequence[ToolSpec]) -> ModelReply:
        """Raises `NoRoom` if the system prompt and the tools leave none."""
        taken = self._budget.taken_by(self._system, tools)
        room, has_shrunk = self._budget.room(taken), False
        self._next_shares = None
        attempts = [partial(self._attempt, ask, tuple(tools)) for ask in self._asks]
        while True:
            layout = await self._fit(turn, room)
            try:
                reply = await self._withholding.ask(turn, layout, *attempts)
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
                # What an API charges for an image says nothing about its text.
                if not any(each.has_images for each in layout.body):
                    self._budget.learn(taken + layout.size, reply.usage.input_tokens)
                next_room = min(room, self._budget.room(taken))
                self._next_shares = Shares(next_room, layout.shares.asked)
                return reply

    def tidy(self) -> None:
        """Between turns, where a summary holds up no answer."""
        layout, summariser = self._layout, self._summariser
        # In an outage, the failure would be taken for a refusal of that stretch.
        if layout and self._next_shares and summariser.is_idle and layout.fold_to > layout.reach:
            summariser.want(layout.fold_to, layout.shares, unless_past=layout.reach)

    async def _attempt(
        self, ask: Ask, tools: tuple[ToolSpec, ...], shown: Iterable[Shown]
    ) -> ModelReply:
        return await ask(
            ModelRequest(system=self._system, messages=as_messages(shown), tools=tools)
        )

    async def _fit(self, turn: Turn, room: int) -> Layout:
        layout = self._layout = await self._store.run(lay_out, turn, room, self._layout)
        if await self._has_just_lost_its_own_work(turn, layout):
            is_backlog = await self._summariser.takes_several(layout.cut, layout.shares)
            self._summariser.want(layout.cut, layout.shares)
            if not is_backlog:
                with anyio.move_on_after(SUMMARY_WAIT_SECONDS):
                    await self._summariser.wait_idle()
                layout = self._layout = await self._store.run(lay_out, turn, room, None)
        return layout

    async def _has_just_lost_its_own_work(self, turn: Turn, layout: Layout) -> bool:
        """Only what a turn has found out itself is worth keeping its answer waiting for."""
        if layout.cut in (layout.reach, self._cut_looked_at):
            return False
        self._cut_looked_at, shown = layout.cut, {each.id for each in layout.body}
        replies = await self._store.run(turns.replies, turn.id)
        return any(position > layout.reach and each not in shown for each, position in replies)
