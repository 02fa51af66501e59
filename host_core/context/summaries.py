"""Has the model summarise, in the background, the messages that leave its context.

Cutting the context does not wait for this. A request can always be made to fit at once, and the
summary joins the context when it is ready. When the summaries themselves grow too large, the older
ones are merged into one. Each summary covers one label, and is written from that label's messages
alone, so whoever may read those may read it. One that covered a forgotten message is written again
in its place.
"""

import logging
import math
from collections.abc import Callable, Collection, Iterable, Sequence
from functools import partial

import anyio
from attrs import evolve, frozen

from host_core.config import CurrentConfig
from host_core.context.budget import ChosenModel, ContextTooSmall, Shares
from host_core.context.prompts import SUMMARISE, summary_prompt
from host_core.context.render import (
    Item,
    ItemRenderer,
    as_transcript,
    host_notice,
    shortened,
    size_of,
)
from host_core.store import context, labels, messages, summaries, turns
from host_core.store.database import Db, Store, StoreError
from host_core.store.summaries import Summary
from host_core.tasks import Signal
from host_core.values import tokens
from host_core.values.content import Text, text_of
from host_core.values.errors import ModelError
from host_core.values.history import HistoryTools
from host_core.values.model import Message, ModelReply, ModelRequest, Usage

log = logging.getLogger("mcpl_host.context")

MOST_SUMMARIES = 3
"""The most summaries written for one backlog. The last covers its newest part, leaving a gap."""

MOST_ATTEMPTS = 4
MOST_REFUSALS = 3
MOST_WORDS = 800
FEWEST_WORDS = 20
INSTRUCTION_TOKENS = 200
REWRITE_RETRY_SECONDS = 60


class _CutOff(ModelError):
    """A summary reached the limit on output tokens, so its end is missing."""

    def __init__(self) -> None:
        super().__init__("the summary was cut off by model.max_output_tokens", "context")


@frozen
class _Job:
    """One summary to write: `blank` is that summary with no text, and `transcript` its source.

    If `blank` has an id, it is a stale summary to write again.
    """

    blank: Summary
    transcript: str
    generation: int
    replaces: Sequence[Summary] = ()
    gap: Summary | None = None
    """A summary with no text, which stands for the messages that were skipped before this one."""

    def save(self, db: Db, summary: Summary, usage: Usage) -> None:
        """Stores the summary, unless messages were erased or relabelled, or its turn has ended."""
        turn = turns.get(db, -summary.label) if summary.label < 0 else None
        if self.generation != labels.generation(db) or (turn and turn.ended):
            return
        if summary.id:
            summaries.rewrite(db, summary)
            return
        if self.gap:
            summaries.add(db, self.gap, Usage())
        summaries.add(db, summary, usage, self.replaces)


class Summariser:
    """Writes summaries on request, with whichever model `choose_model` returns at the time."""

    def __init__(
        self,
        store: Store,
        choose_model: Callable[[], ChosenModel],
        current: CurrentConfig,
        history_tools: HistoryTools | None,
    ) -> None:
        self._store = store
        self._choose_model = choose_model
        self._current = current
        self._history_tools = history_tools
        self._wanted: dict[int, tuple[int, Shares, float]] = {}
        self._working_on: int | None = None
        self._may_have_stale, self._is_rewriting = True, False
        self._refusals = 0
        self._changed = Signal()

    def request(
        self, label: int, position: int, shares: Shares, *, unless_past: float = math.inf
    ) -> None:
        """Asks for a label's summaries up to a position, in place of any request not yet started.

        It is ignored if the summaries already go past `unless_past`. The caller has then not yet
        seen the newest summary, which may be enough.
        """
        self._wanted[label] = position, Shares(shares.total), unless_past
        self._changed.fire()

    def rewrite_stale(self) -> None:
        """Asks for the stale summaries to be written again, once no other is wanted."""
        self._may_have_stale = True
        self._changed.fire()

    async def needs_several(self, label: int, position: int, shares: Shares) -> bool:
        """Whether it takes more than one summary to reach a position."""
        budget = self._transcript_budget(shares, self._choose_model())

        def has_a_rest(db: Db) -> bool:
            job = self._plan_summary(label, position, db, budget, newest_first=False)
            return bool(job and any(context.of_label(db, label, job.blank.last_position, position)))

        return await self._store.run(has_a_rest)

    @property
    def is_idle(self) -> bool:
        return (
            not (self._wanted or self._may_have_stale or self._is_rewriting)
            and self._working_on is None
        )

    async def wait_for(self, of_labels: Collection[int]) -> None:
        await self._changed.until(lambda: {*self._wanted, self._working_on}.isdisjoint(of_labels))

    async def wait_idle(self) -> None:
        await self._changed.until(lambda: self.is_idle)

    async def run(self) -> None:
        has_failed = False
        try:
            while True:
                with anyio.move_on_after(REWRITE_RETRY_SECONDS if has_failed else None):
                    await self._changed.until(lambda: self._wanted or self._may_have_stale)
                if self._wanted:
                    await self._serve_request()
                else:
                    has_failed = not await self._rewrite_one()
        finally:
            self._wanted.clear()
            self._may_have_stale = False
            self._changed.fire()

    @property
    def _system(self) -> str:
        return summary_prompt(self._current.config.agent)

    @property
    def _renderer(self) -> ItemRenderer:
        return ItemRenderer.of(self._history_tools, self._current.config.agent.timezone)

    async def _serve_request(self) -> None:
        label = self._working_on = next(iter(self._wanted))
        try:
            await self._summarise(label, *self._wanted.pop(label))
        except (ModelError, ContextTooSmall, StoreError) as error:
            log.warning("no summary was written (%s); trying again after the next turn", error)
        except Exception:
            log.exception("no summary was written")
        finally:
            self._working_on = None
            self._changed.fire()

    async def _rewrite_one(self) -> bool:
        """Writes the next stale summary again, if there is one. Returns False if that failed."""
        self._may_have_stale, self._is_rewriting = False, True
        try:
            if await self._store.run(summaries.next_stale):
                budget = self._choose_model().budget
                shares = Shares(budget.for_messages(budget.fixed_cost(self._system)))
                await self._write(shares, partial(self._plan_rewrite, shares))
                self._may_have_stale = True
        except (ModelError, ContextTooSmall, StoreError) as error:
            log.warning("a summary could not be written again (%s); trying again later", error)
            return False
        except Exception:
            log.exception("a summary could not be written again")
            return False
        finally:
            self._is_rewriting = False
            self._changed.fire()
        return True

    async def _summarise(
        self, label: int, position: int, shares: Shares, unless_past: float
    ) -> None:
        def has_more(db: Db) -> bool:
            return any(context.of_label(db, label, summaries.last_summarised(db, label), position))

        if await self._store.run(summaries.last_summarised, label) > unless_past:
            return
        for number in range(1, MOST_SUMMARIES + 1):
            if not await self._store.run(has_more):
                return
            plan = partial(
                self._plan_summary, label, position, newest_first=number == MOST_SUMMARIES
            )
            await self._write(shares, partial(self._plan_merge, label, shares))
            await self._write(shares, plan)

    async def _write(self, shares: Shares, plan: Callable[[Db, int], _Job | None]) -> None:
        """Writes the summary that `plan` picks.

        If the request is too long, it plans a summary of fewer messages. If the summary is cut off,
        it first asks for fewer words, and then plans one of fewer messages too.
        """
        model = self._choose_model()
        budget = self._transcript_budget(shares, model)
        words = min(shares.summary, model.settings.max_output_tokens, 2 * MOST_WORDS) // 2
        for attempt in range(1, MOST_ATTEMPTS + 1):
            if (job := await self._store.run(plan, budget)) is None:
                return
            try:
                await self._save(job, await self._ask_for_summary(job, words, model))
            except ModelError as error:
                if error.kind == "context" and attempt < MOST_ATTEMPTS:
                    if is_cut_off := isinstance(error, _CutOff):
                        words = max(words // 2, FEWEST_WORDS)
                    if not (is_cut_off and attempt == 1):
                        budget = tokens.in_text(job.transcript) // 2
                    continue
                self._refusals += error.kind != "transient"
                if self._refusals < MOST_REFUSALS:
                    raise
                # Give up on these messages, or they would block every later summary.
                log.warning("a stretch of the context is left with no summary: %s", error)
                await self._save(job, ModelReply(tuple(Text(old.text) for old in job.replaces)))
            return

    async def _ask_for_summary(self, job: _Job, words: int, model: ChosenModel) -> ModelReply:
        transcript = Text(job.transcript or self._renderer.omissions.earlier_messages())
        asked = (Message("user", (transcript, *host_notice(SUMMARISE.format(words=words)))),)
        reply = await model.ask(
            ModelRequest(system=self._system, messages=asked, purpose="summary")
        )
        if reply.truncated:
            raise _CutOff
        if not text_of(reply.content).strip():
            raise ModelError("the model answered with no text", "refused")
        return reply

    async def _save(self, job: _Job, reply: ModelReply) -> None:
        self._refusals, summary = 0, evolve(job.blank, text=text_of(reply.content).strip())
        await self._store.run(job.save, summary, reply.usage)
        log.info("the context from %s to %s is folded", summary.since[:19], summary.until[:19])

    def _transcript_budget(self, shares: Shares, model: ChosenModel) -> int:
        """Returns how many tokens of transcript one request for a summary may hold.

        It is capped at a round's budget, because only rounds calibrate the estimates.
        """
        own = model.budget.for_messages(model.budget.fixed_cost(self._system))
        return min(own - INSTRUCTION_TOKENS, shares.total)

    def _plan_summary(
        self, label: int, position: int, db: Db, budget: int, *, newest_first: bool
    ) -> _Job | None:
        """Picks as many as fit of a label's messages up to a position that have no summary yet."""
        start, limit = summaries.last_summarised(db, label), Shares(budget).message
        found = context.of_label(db, label, start, position, newest_first=newest_first)
        render = self._renderer.placed
        if not (taken := _within((render(db, each, limit) for each in found), budget)):
            return None
        taken.sort(key=lambda each: each.position)
        times, end = [each.time for each in taken], taken[-1].position
        blank = Summary(label=label, level=1, last_position=end, since=min(times), until=max(times))
        gap, gap_end = None, taken[0].position - 1
        if skipped := next(context.of_label(db, label, start, gap_end), None):
            since = messages.time_of(db, skipped.message_id)
            gap = evolve(blank, last_position=gap_end, since=since, until=blank.since)
        return _Job(blank, _transcript(taken), labels.generation(db), gap=gap)

    def _plan_rewrite(self, shares: Shares, db: Db, budget: int) -> _Job | None:
        """Picks what is left of all that a stale summary covered. If nothing is, it stays empty."""
        if (stale := summaries.next_stale(db)) is None:
            return None
        if stale.level > 1:
            parts = (each for each in summaries.merged_into(db, stale) if each.text)
            items = (
                self._renderer.summary(each, min(shares.summary, budget // 3)) for each in parts
            )
        else:
            found = context.of_label(
                db, stale.label, summaries.start_of(db, stale), stale.last_position
            )
            items = (self._renderer.placed(db, each, Shares(budget).message) for each in found)
        if transcript := _transcript(_within(items, budget)):
            return _Job(stale, transcript, labels.generation(db))
        summaries.rewrite(db, evolve(stale, text=""))
        return None

    def _plan_merge(self, label: int, shares: Shares, db: Db, budget: int) -> _Job | None:
        """Picks a label's older summaries to merge into one, if another might not fit with them."""
        written = [summaries.get(db, each.id) for each in summaries.current(db, [label])]
        items = [self._renderer.summary(each, min(shares.summary, budget // 3)) for each in written]
        space, expected = shares.summaries, shares.summary
        if labels.rules(db).are_active:  # A view then has the summaries of other labels too.
            space, expected = space // 2, min(expected, 2 * MOST_WORDS)
        largest = max([expected, *(each.size for each in items)])
        if len(written) < 2 or size_of(items) + largest <= space:
            return None
        count = max(2, len(written) // 2)
        while count < len(written) and size_of(items[count:]) + 2 * largest > space:
            count += 1
        taken = _within(items[:count], budget)
        old = written[: len(taken)]
        level = max(each.level for each in old) + 1
        blank = evolve(old[-1], id=0, level=level, since=old[0].since)
        return _Job(blank, _transcript(taken), labels.generation(db), old)


def _transcript(items: Iterable[Item]) -> str:
    return "\n".join(filter(None, map(as_transcript, shortened(items))))


def _within(items: Iterable[Item], budget: int) -> list[Item]:
    """Returns as many items as fit in a transcript, and always the first."""
    taken: list[Item] = []
    for each in items:
        budget -= tokens.in_text(as_transcript(each)) + 2
        if budget < 0 and taken:
            break
        taken.append(each)
    return taken
