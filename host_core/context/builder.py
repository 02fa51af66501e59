"""Builds the request for each round, and asks the model.

If the API refuses the request as too long, the context is cut further. That is tried too if it
refuses for an unknown reason. If it keeps refusing, the message that causes that is found and
withheld.
"""

import logging
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping, Sequence
from functools import partial
from itertools import groupby

import anyio
from attrs import define, evolve, field

from host_core.config import CurrentConfig
from host_core.context.budget import SMALLEST_BUDGET, Ask, ChosenModel, Shares
from host_core.context.layout import Layout, lay_out, lay_out_a_trial
from host_core.context.prompts import WITHHELD, Omissions, probe, system_prompt, with_instructions
from host_core.context.render import (
    RESULT_OVERHEAD,
    Item,
    ItemRenderer,
    host_notice,
    size_of,
)
from host_core.context.requests import Preamble, RequestLog, view_of
from host_core.context.summaries import Summariser
from host_core.plugins.catalog import Catalog
from host_core.store import context, messages, turns, waiting
from host_core.store.database import Db, Store
from host_core.store.turns import Turn
from host_core.values.content import calls_in, text_of
from host_core.values.errors import ModelError
from host_core.values.model import ModelReply, ToolSpec
from host_core.values.reports import ContextView

log = logging.getLogger("mcpl_host.context")

SUMMARY_WAIT_SECONDS = 60
"""The longest that a turn waits for a summary of its own earlier rounds."""

Ids = frozenset[int]
Attempt = Callable[[Iterator[Item]], Awaitable[ModelReply]]


class ContextBuilder:
    """Keeps the layout of the context from one request to the next.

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
        self._withholding = _Withholding(store)
        self._requests = RequestLog(store)
        self._layout: Layout | None = None
        self._laid_out_for: Preamble | None = None
        self._next_shares: Shares | None = None
        """The expected shares of the next request. It is None while the model is failing."""

        self._last_cut_checked = 0

    def add_new_messages(self, db: Db, turn: Turn) -> None:
        """Puts the messages that have arrived into the context, at the start of a round."""
        # No context and no summaries could hold a longer backlog than this.
        longest = max(self._current.config.model.context_tokens // 10, 1000)
        if skipped := context.skip_backlog(db, longest):
            messages.add_notice(db, Omissions(self._catalog.history_tools).backlog(skipped))
        conversation = turn.conversation
        context.add_new_messages(
            db, conversation.server_id, conversation.place, waiting.wakers(db, turn.id)
        )

    def forget_layout(self) -> None:
        """Makes the next request read the context afresh, since a message in it has changed."""
        self._layout = None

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
        preamble, fixed = self._preamble(tools, model)
        self._layout, self._laid_out_for = self._layout_to_extend(preamble), preamble
        budget, has_shrunk = model.budget.for_messages(fixed), False
        self._next_shares, renderer = None, preamble.renderer
        record = partial(self._requests.record, turn, number, preamble)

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
            layout = await self._lay_out(turn, budget, renderer)
            ask_with_less = partial(self._ask_with_less, turn, layout, renderer)
            try:
                reply = await self._withholding.ask(
                    turn, layout, ask, trial, ask_with_no_messages, ask_with_less
                )
            except ModelError as error:
                if error.kind != "context" or (has_shrunk and budget == SMALLEST_BUDGET):
                    raise
                log.warning(
                    "the model refused about %d tokens as too long, so the context is folded. "
                    "If this recurs, lower model.context_tokens",
                    fixed + layout.size,
                )
                budget, has_shrunk = max(min(layout.size, budget) // 2, SMALLEST_BUDGET), True
            else:
                # What an API counts for an image says nothing about how it counts text.
                if not any(each.has_images for each in layout.body):
                    model.budget.calibrate(fixed + layout.size, reply.usage.input_tokens)
                next_budget = min(budget, model.budget.for_messages(fixed))
                self._next_shares = Shares(next_budget, layout.shares.asked)
                return reply

    def preview(
        self, tools: Sequence[ToolSpec], model: ChosenModel
    ) -> Callable[[Db, Turn], ContextView]:
        """Returns a transaction that builds a turn's next request. Undo it afterwards."""
        preamble, fixed = self._preamble(tools, model)
        budget, last = model.budget.for_messages(fixed), self._layout_to_extend(preamble)

        def build(db: Db, turn: Turn) -> ContextView:
            layout = lay_out(db, preamble.renderer, turn, budget, last)
            items = _without((*layout.head, *layout.body), context.refusals(db)[1])
            return view_of(preamble, list(items), turn.place, db.timestamp())

        return build

    def tokens_per_result(self, calls: int) -> int:
        """Returns how large each result of the latest reply can be without being clipped."""
        # Leave a margin, because a follow-up or a new tool can still shrink the share.
        limit = self._next_shares.message * 9 // 10 if self._next_shares else 0
        return max(limit // max(calls, 1) - RESULT_OVERHEAD, 0)

    def fold_ahead(self) -> None:
        """Starts a summary if the context is nearly full. Between turns, that delays no answer."""
        layout = self._layout
        # While the model is failing, a failed summary would wrongly count as a refusal.
        is_ready = self._next_shares and self._summariser.is_idle
        if layout and is_ready and layout.fold_to > layout.summarised:
            self._summariser.request(layout.fold_to, layout.shares, unless_past=layout.summarised)

    def _preamble(self, tools: Sequence[ToolSpec], model: ChosenModel) -> tuple[Preamble, int]:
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

    def _layout_to_extend(self, preamble: Preamble) -> Layout | None:
        """Returns the last layout, unless its messages would now be rendered differently."""
        last = self._laid_out_for
        return self._layout if last and last.renders_like(preamble) else None

    async def _ask_with_less(
        self, turn: Turn, refused: Layout, renderer: ItemRenderer, trial: "_Trial"
    ) -> bool:
        """Tries smaller contexts, in case a refusal meant "too long" in unrecognised words.

        Returns whether one was accepted. The context is then cut, if the whole is still refused.

        Each smaller context keeps the messages that the model has not yet accepted. Otherwise,
        dropping one bad message would look like proof that the context was too long. The exception
        is when those messages are too large to fit in even the first smaller context.
        """
        accepted = await self._store.run(turns.last_reply_position)
        new = size_of(each for each in refused.body if each.position >= accepted)
        budget = refused.size // 2
        needed = 4 * new  # After a cut, the newest messages have about a quarter of the budget.
        smallest = max(needed if needed <= budget else 0, SMALLEST_BUDGET)
        while budget >= smallest:
            layout = await self._store.run(lay_out_a_trial, renderer, turn, budget)
            if await trial.succeeds_with((*layout.head, *layout.body)):
                if await trial.is_still_refused():
                    log.warning(
                        "the model refused a request and took a shorter one, so the context is "
                        "folded. If this recurs, lower model.context_tokens"
                    )
                    self._layout = await self._store.run(lay_out, renderer, turn, budget, None)
                return True
            budget = budget // 4 if trial.was_refused else 0
        return False

    async def _lay_out(self, turn: Turn, budget: int, renderer: ItemRenderer) -> Layout:
        """Lays out a request. If that cut the turn's own earlier rounds, it waits for a summary.

        The turn needs what it has found out so far. Nothing else is worth delaying its answer for.
        """
        store = self._store
        layout = self._layout = await store.run(lay_out, renderer, turn, budget, self._layout)
        if await self._has_just_cut_own_rounds(turn, layout):
            is_backlog = await self._summariser.needs_several(layout.cut, layout.shares)
            self._summariser.request(layout.cut, layout.shares)
            if not is_backlog:
                with anyio.move_on_after(SUMMARY_WAIT_SECONDS):
                    await self._summariser.wait_idle()
                layout = self._layout = await store.run(lay_out, renderer, turn, budget, None)
        return layout

    async def _has_just_cut_own_rounds(self, turn: Turn, layout: Layout) -> bool:
        if layout.cut in (layout.summarised, self._last_cut_checked):
            return False
        self._last_cut_checked, shown = layout.cut, {each.id for each in layout.body}
        replies = await self._store.run(turns.replies, turn.id)
        return any(at > layout.summarised and each not in shown for each, at in replies)


class _Withholding:
    """Stops one message that the model's API will not accept from failing every later request.

    An API seldom says what it objects to, so only a request that succeeds proves anything.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._state: tuple[int, Ids] | None = None

    async def ask(
        self,
        turn: Turn,
        layout: Layout,
        attempt: Attempt,
        once: Attempt,
        ask_with_no_messages: Callable[[], Awaitable[ModelReply]],
        ask_with_less: Callable[["_Trial"], Awaitable[bool]],
    ) -> ModelReply:
        """Asks for a round without the withheld messages.

        After a first refusal it tries a smaller context. If even a request with no messages is
        refused, the cause is the prompt or the tools. No turn could succeed then, so the error
        becomes fatal, which pauses turns. Otherwise the first refusal ends its turn. From the
        second in a row, it tries again without the messages that it suspects, and if that succeeds
        it narrows them down and withholds them.
        """
        refusals, withheld = self._state = self._state or await self._store.run(context.refusals)
        items = *layout.head, *layout.body
        try:
            reply = await attempt(_without(items, withheld))
        except ModelError as error:
            if not error.may_be_refusal:
                raise
            trial = _Trial(items, withheld, once, error)
            if not refusals and await ask_with_less(trial):
                return trial.reply
            try:
                await ask_with_no_messages()
            except ModelError as cause:
                raise (ModelError(str(cause)) if cause.may_be_refusal else cause) from None
            self._save(refusals + 1, withheld)
            for suspects in dict.fromkeys(await self._suspects(turn, items, withheld, refusals)):
                if suspects and await trial.succeeds_without(suspects):
                    if culprits := await trial.narrow(suspects):
                        log.warning("%d messages are now withheld: %s", len(culprits), error)
                    self._save(0, withheld.union(culprits) & {each.id for each in items})
                    return trial.reply
            raise
        self._save(0, withheld)
        return reply

    async def _suspects(
        self, turn: Turn, items: tuple[Item, ...], withheld: Ids, refusals: int
    ) -> list[tuple[int, ...]]:
        """Returns the sets of message ids to try leaving out, in order.

        After one earlier refusal, that is what has arrived since the model last answered. After
        two, it is then everything that the turn can do without. Each is tried first without the
        plugins' notes, because withholding a note would leave its earlier text in force.
        """
        accepted = await self._store.run(turns.last_reply_position)
        essential = withheld | {0, turn.answering, turn.briefing}
        others = [each for each in items if each.id not in essential]
        newest = [each for each in others if each.position >= accepted]
        return [
            tuple(each.id for each in suspects if with_notes or each.kind != "note")
            for suspects in (newest, others)[:refusals]
            for with_notes in (False, True)
        ]

    def _save(self, refusals: int, withheld: Ids) -> None:
        if self._state != (refusals, withheld):
            self._state = refusals, withheld
            self._store.submit(context.save_refusals, refusals, withheld)


@define
class _Trial:
    """A series of trial requests, each of which leaves out some messages."""

    _shown: tuple[Item, ...]
    _withheld: Ids
    _once: Attempt
    _refusal: ModelError
    reply: ModelReply = field(factory=ModelReply)
    """The last non-empty reply from a trial request."""
    was_refused: bool = False
    """Whether the latest failure was another refusal, as opposed to an outage."""

    async def succeeds_without(self, suspects: Sequence[int]) -> bool:
        return await self.succeeds_with(self._shown, suspects)

    async def is_still_refused(self) -> bool:
        """Sends the whole request again, since the API may simply have recovered."""
        return not await self.succeeds_without(()) and self.was_refused

    async def succeeds_with(self, items: tuple[Item, ...], without: Sequence[int] = ()) -> bool:
        try:
            reply = await self._once(_without(items, self._withheld.union(without)))
        except ModelError as error:
            self.was_refused = error.may_be_refusal or str(error) == str(self._refusal)
            return False
        if text_of(reply.content).strip() or calls_in(reply.content):
            self.reply = reply
        return True

    async def narrow(self, suspects: Sequence[int]) -> Sequence[int]:
        """Narrows the suspects down by halves, for as long as leaving out one half is enough.

        It returns none if the whole request is no longer refused.
        """
        if not await self.is_still_refused():
            return ()
        while half := len(suspects) // 2:
            if await self.succeeds_without(suspects[:half]):
                suspects = suspects[:half]
            elif await self.succeeds_without(suspects[half:]):
                suspects = suspects[half:]
            else:
                break
        return suspects


def _without(items: tuple[Item, ...], ids: Ids) -> Iterator[Item]:
    """Replaces each run of withheld items with one notice."""
    for is_withheld, run in groupby(items, key=lambda each: each.id in ids):
        yield from [Item(given=host_notice(WITHHELD))] if is_withheld else run
