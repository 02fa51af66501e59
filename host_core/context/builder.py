"""Builds the request for each round, and asks the model.

If the API refuses the request as too long, the context is cut further. That is tried too if it
refuses for an unknown reason. If it keeps refusing, `refusals.py` looks for the cause.
"""

import logging
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import partial

import anyio
from attrs import define, evolve, field

from host_core.config import CurrentConfig
from host_core.context import requests
from host_core.context.budget import SHRINK_FLOOR, Ask, ChosenModel, Shares
from host_core.context.layout import (
    MOST_LABELS_IN_A_FOLD,
    ItemCache,
    Layout,
    Planner,
    after_joining,
)
from host_core.context.prompts import Omissions, probe, system_prompt, with_instructions
from host_core.context.refusals import Trial, Withholding, last_accepted, without
from host_core.context.render import RESULT_OVERHEAD, Item, shortened, size_of
from host_core.context.requests import Preamble, Recorded, view_of
from host_core.context.summaries import Summariser
from host_core.plugins.catalog import Catalog
from host_core.store import context, labels, messages, turns, unread
from host_core.store.context import Joined
from host_core.store.database import Db, Store
from host_core.store.turns import Turn
from host_core.values.errors import ModelError
from host_core.values.model import ModelReply, ToolSpec
from host_core.values.reports import ContextView

log = logging.getLogger("mcpl_host.context")

SUMMARY_WAIT_SECONDS = 60
"""The longest that a turn waits for a summary of its own earlier rounds."""

REMEMBERED_VIEWS = 16
"""How many views keep their last layout in memory. Any other is laid out again from the store."""


@define
class _LastRequest:
    """What the next request in a view can build on."""

    preamble: Preamble | None = None
    layout: Layout | None = None
    recorded: Recorded | None = None

    def layout_for(self, preamble: Preamble) -> Layout | None:
        """Returns the layout, unless its messages would now be rendered differently."""
        return self.layout if self.preamble and self.preamble.renders_like(preamble) else None


class ContextBuilder:
    """Holds what the contexts of all turns share.

    `instructions` returns those of each server, which follow the system prompt.
    """

    def __init__(
        self,
        store: Store,
        current: CurrentConfig,
        catalog: Catalog,
        instructions: Callable[[], Mapping[str, str]],
        summariser: Summariser,
    ) -> None:
        self._store = store
        self._current = current
        self._catalog = catalog
        self._instructions = instructions
        self._summariser = summariser
        self._withholding = Withholding(store)
        self._by_view: dict[int, _LastRequest] = {}
        self._cache: tuple[Preamble, ItemCache] | None = None

    def for_turn(self, turn: Turn) -> "TurnContext":
        latest = next(reversed(self._by_view.values()), _LastRequest())
        last = self._by_view.get(turn.label) or _LastRequest(recorded=latest.recorded)
        return TurnContext(self, self._store, self._summariser, self._withholding, evolve(last))

    def remember(self, turn: Turn, last: _LastRequest) -> None:
        """Keeps an ended turn's last request for the next turn in its view."""
        self._by_view.pop(turn.label, None)
        self._by_view[turn.label] = last
        if len(self._by_view) > REMEMBERED_VIEWS:
            del self._by_view[next(iter(self._by_view))]

    def open_view(self, db: Db, turn: Turn, briefing: str) -> Turn:
        """Starts the view of a turn that has just begun, and tells the model where it is."""
        skipped = self._skip_backlog(db, turn)
        context.open_view(db, turn)
        turn = evolve(turn, briefing=context.brief(db, turn, briefing))
        self._report_backlog(db, turn, skipped)
        return turn

    def add_new_messages(self, db: Db, turn: Turn) -> None:
        """Puts the messages that have arrived into a turn's view, at the start of a round."""
        self._report_backlog(db, turn, self._skip_backlog(db, turn))
        context.add_new_messages(db, turn)
        context.withdraw_notes_except(db, turn.id, self._catalog.notes)

    def preview(
        self, tools: Sequence[ToolSpec], model: ChosenModel
    ) -> Callable[[Db, Turn], ContextView]:
        """Returns a transaction that builds a turn's next request. Undo it afterwards."""
        preamble, fixed = self.preamble(tools, model)
        budget = model.budget.for_messages(fixed)
        layouts = {label: last.layout_for(preamble) for label, last in self._by_view.items()}

        def build(db: Db, turn: Turn) -> ContextView:
            planner = Planner(db, preamble.renderer, ItemCache(), turn, budget)
            layout = planner.lay_out(layouts.get(turn.label))
            items = list(without((*layout.head, *layout.body), context.refusals(db)[1]))
            circle = str(labels.circle_of(db, turn.room))
            return view_of(preamble, items, turn.place, circle, db.timestamp())

        return build

    def preamble(self, tools: Sequence[ToolSpec], model: ChosenModel) -> tuple[Preamble, int]:
        """Returns the preamble for a request, and the tokens that it takes."""
        config = self._current.config
        system = system_prompt(config, self._catalog)
        fixed = model.budget.fixed_cost(system, tools)
        if by_server := tuple(self._instructions().items()):
            system = with_instructions(system, by_server, model.budget.for_instructions(fixed))
            fixed = model.budget.fixed_cost(system, tools)
        preamble = Preamble(
            system=system,
            tools=tuple(tools),
            model=model.label,
            is_fallback=model.is_fallback,
            timezone=config.agent.timezone,
            history_tools=self._catalog.history_tools,
        )
        return preamble, fixed

    def planner(self, turn: Turn, preamble: Preamble, budget: int) -> Callable[[Db], Planner]:
        if not (self._cache and self._cache[0].renders_like(preamble)):
            self._cache = preamble, ItemCache()
        cache = self._cache[1]
        return lambda db: Planner(db, preamble.renderer, cache, turn, budget)

    def _skip_backlog(self, db: Db, turn: Turn) -> int:
        # No context and no summaries could hold a longer backlog than this.
        longest = max(self._current.config.model.context_tokens // 10, 1000)
        return unread.skip_backlog(db, labels.readable(db, turn.reads), longest)

    def _report_backlog(self, db: Db, turn: Turn, skipped: int) -> None:
        if skipped:
            messages.add_notice(
                db, Omissions(self._catalog.history_tools).backlog(skipped), turn.id
            )


@define
class TurnContext:
    """Keeps the layout of one turn's view from one request to the next."""

    _builder: ContextBuilder
    _store: Store
    _summariser: Summariser
    _withholding: Withholding
    _last: _LastRequest
    _unanswered: Recorded | None = field(default=None, init=False)
    """The record of the latest request, until its reply has been stored."""

    _next_shares: Shares | None = field(default=None, init=False)
    """The expected shares of the next request. It is None while the model is failing."""

    _last_cut_checked: int = field(default=0, init=False)
    _has_laid_out: bool = field(default=False, init=False)

    def add_new_messages(self, db: Db, turn: Turn) -> None:
        self._builder.add_new_messages(db, turn)

    def forget_layout(self) -> None:
        """Makes the next request read the context afresh, since a message in it has changed."""
        self._last.layout = None

    async def ask_model(
        self,
        turn: Turn,
        number: int,
        tools: Sequence[ToolSpec],
        model: ChosenModel,
        ask_for_round: Ask,
    ) -> ModelReply:
        """Asks for round `number` of a turn. Raises `ModelError` or `ContextTooSmall`.

        The request goes through `ask_for_round`, which lets a refusal through only if the model
        answers other requests. Trial requests go to the `model` directly.
        """
        preamble, fixed = self._builder.preamble(tools, model)
        self._last.layout, self._last.preamble = self._last.layout_for(preamble), preamble
        budget, has_shrunk = model.budget.for_messages(fixed), False
        self._next_shares = None
        record = partial(self._record, turn, number, preamble)

        async def ask(items: Iterable[Item]) -> ModelReply:
            record(shown := tuple(items))
            return await ask_for_round(preamble.request(shown))

        async def trial(items: Iterable[Item]) -> ModelReply:
            reply = await model.ask(preamble.request(shown := tuple(items)))
            record(shown)  # Only a trial that succeeds can give the round its reply.
            return reply

        empty_request = evolve(probe(preamble.system), tools=preamble.tools)
        ask_with_no_messages = partial(model.ask, empty_request)
        while True:
            layout = await self._lay_out(turn, preamble, budget)
            ask_with_less = partial(self._ask_with_less, turn, preamble, layout)
            try:
                reply = await self._withholding.ask(
                    turn, layout, ask, trial, ask_with_no_messages, ask_with_less
                )
            except ModelError as error:
                if error.kind != "context" or (has_shrunk and budget <= SHRINK_FLOOR):
                    raise
                log.warning(
                    "the model refused about %d tokens as too long, so the context is folded. "
                    "If this recurs, lower model.context_tokens",
                    fixed + layout.size,
                )
                half = min(layout.size, budget) // 2
                budget, has_shrunk = min(max(half, SHRINK_FLOOR), budget), True
            else:
                # What an API counts for an image says nothing about how it counts text.
                if not any(each.has_images for each in layout.body):
                    model.budget.calibrate(
                        fixed + size_of(shortened((*layout.head, *layout.body))),
                        reply.usage.input_tokens,
                    )
                next_budget = min(budget, model.budget.for_messages(fixed))
                self._next_shares = Shares(next_budget, layout.shares.asked)
                return reply

    def note_reply_stored(self) -> None:
        self._last.recorded, self._unanswered = self._unanswered or self._last.recorded, None

    def tokens_per_result(self, calls: int) -> int:
        """Returns how large each result of the latest reply can be without being clipped."""
        # Leave a margin, because a follow-up or a new tool can still shrink the share.
        limit = self._next_shares.message * 9 // 10 if self._next_shares else 0
        return max(limit // max(calls, 1) - RESULT_OVERHEAD, 0)

    def after_joining(self, db: Db, turn: Turn, joined: Joined) -> Callable[[], None]:
        """Prepares for the next turn in this view. Call the result once this has been committed."""
        if not self._has_laid_out:  # The layout that it has is an earlier turn's.
            return lambda: None
        layout = self._last.layout and after_joining(db, self._last.layout, turn, joined)

        def finish() -> None:
            self._builder.remember(
                turn, evolve(self._last, layout=None if joined.has_lost_more else layout)
            )
            # While the model is failing, a failed summary would wrongly count as a refusal.
            if layout and self._next_shares:
                self._fold_ahead(layout)

        return finish

    def _fold_ahead(self, layout: Layout) -> None:
        """Starts summaries if the view is nearly full. Between turns, that delays no answer."""
        for label in layout.labels_to_fold[:MOST_LABELS_IN_A_FOLD]:
            covered = layout.covered.get(label, 0)
            self._summariser.request(label, layout.fold_to, layout.shares, unless_past=covered)

    def _record(self, turn: Turn, number: int, preamble: Preamble, items: tuple[Item, ...]) -> None:
        """Queues the record of a request, so that the request need not wait for the disk."""

        def remember(recorded: Recorded) -> None:
            self._unanswered = recorded

        before = self._last.recorded
        self._store.defer(requests.record, turn, number, preamble, items, before).then(remember)

    async def _ask_with_less(
        self, turn: Turn, preamble: Preamble, refused: Layout, trial: Trial
    ) -> bool:
        """Tries smaller contexts, in case a refusal meant "too long" in unrecognised words.

        Returns whether one was accepted. The context is then cut, if the whole is still refused.

        Each smaller context keeps the messages that the model has not yet accepted. Otherwise,
        dropping one bad message would look like proof that the context was too long. The exception
        is when those messages are too large to fit in even the first smaller context.
        """
        accepted = last_accepted(refused.body)
        new = size_of(each for each in refused.body if each.position >= accepted)
        budget = refused.size // 2
        needed = 4 * new  # After a cut, the newest messages have about a quarter of the budget.
        smallest = max(needed if needed <= budget else 0, SHRINK_FLOOR)
        while budget >= smallest:
            layout = await self._store.run(
                _lay_out_a_trial, self._builder.planner(turn, preamble, budget)
            )
            if await trial.succeeds_with((*layout.head, *layout.body)):
                if await trial.is_still_refused():
                    log.warning(
                        "the model refused a request and took a shorter one, so the context is "
                        "folded. If this recurs, lower model.context_tokens"
                    )
                    await self._plan(turn, preamble, budget, None)
                return True
            budget = budget // 4 if trial.was_refused else 0
        return False

    async def _plan(
        self, turn: Turn, preamble: Preamble, budget: int, last: Layout | None
    ) -> Layout:
        planner = self._builder.planner(turn, preamble, budget)
        layout = self._last.layout = await self._store.run(lambda db: planner(db).lay_out(last))
        self._has_laid_out = True
        return layout

    async def _lay_out(self, turn: Turn, preamble: Preamble, budget: int) -> Layout:
        """Lays out a request. If that cut the turn's own earlier rounds, it waits for summaries.

        The turn needs what it has found out so far. Nothing else is worth delaying its answer for.
        """
        layout = await self._plan(turn, preamble, budget, self._last.layout)
        if not await self._has_just_cut_own_rounds(turn, layout):
            return layout
        summariser, cut, shares = self._summariser, layout.fold.cut, layout.shares
        in_order = sorted(layout.gaps)[:MOST_LABELS_IN_A_FOLD]  # The turn's own label is first.
        is_backlog = any([await summariser.needs_several(each, cut, shares) for each in in_order])
        for label in in_order:
            summariser.request(label, cut, shares)
        if is_backlog:
            return layout
        with anyio.move_on_after(SUMMARY_WAIT_SECONDS):
            await summariser.wait_for(in_order)
        return await self._plan(turn, preamble, budget, None)

    async def _has_just_cut_own_rounds(self, turn: Turn, layout: Layout) -> bool:
        if not layout.gaps or layout.fold.cut == self._last_cut_checked:
            return False
        self._last_cut_checked, shown = layout.fold.cut, {each.id for each in layout.body}

        def is_any_lost(db: Db) -> bool:
            view, replies = context.view_of(db, turn), turns.replies(db, turn.id)
            cut = (context.find(db, view, each) for each in replies if each not in shown)
            return any(at.position > layout.covered.get(at.label, 0) for at in cut if at)

        return await self._store.run(is_any_lost)


def _lay_out_a_trial(db: Db, planner: Callable[[Db], Planner]) -> Layout:
    """Returns the layout that a budget would give, without storing its cut."""
    return planner(db).start_afresh()
