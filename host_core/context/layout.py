"""Picks what one request shows: summaries, notes, the turn's own messages, and recent ones.

While it can, a layout is the previous one plus what is new, so that the provider's cache hits.
When that no longer fits, the oldest messages are cut, many at once so that it happens seldom.
"""

from collections.abc import Iterable, Iterator
from functools import cached_property
from itertools import islice

from attrs import evolve, frozen

from host_core.context.budget import Shares
from host_core.context.render import Item, ItemRenderer, fair_shares, size_of
from host_core.store import context, messages, turns, waiting
from host_core.store.context import Cut, Summary
from host_core.store.database import Db
from host_core.store.messages import Exchange
from host_core.store.turns import Turn

NEARLY_FULL = 0.8
"""The share of the budget at which a summary is written ahead of need."""

KEPT_AFTER_A_CUT = 0.4
"""The share of the free budget that the newest messages keep after a cut."""

FEW_WAKERS = 8
"""If more messages than this woke a turn, they may take only half of the budget."""


@frozen(kw_only=True)
class Layout:
    """The items of one request.

    Positions up to `cut` have left the context. `head` has the summaries, which cover positions up
    to `summarised`, and a notice for any gap between the two. `body` has the messages.
    """

    shares: Shares
    head: tuple[Item, ...]
    body: tuple[Item, ...]
    cut: int
    summarised: int

    @cached_property
    def size(self) -> int:
        return size_of(self.head) + size_of(self.body)

    @property
    def fold_to(self) -> int:
        """The position up to which a summary is wanted. It moves before the budget is full."""
        if self.size <= self.shares.total * NEARLY_FULL:
            return self.cut
        budget = int((self.shares.total - size_of(self.head)) * KEPT_AFTER_A_CUT)
        _, left_out = _take(reversed(self.body), budget)
        return max(self.cut, left_out.last_position if left_out else 0)


def lay_out(db: Db, renderer: ItemRenderer, turn: Turn, budget: int, last: Layout | None) -> Layout:
    """Returns the layout for a turn's next request, extending the `last` one if possible."""
    planner = _Planner(db, renderer, turn, budget)
    if extended := last and planner.extend(last):
        return extended
    layout = planner.start_afresh()
    kept = frozenset(each.id for each in layout.body if each.position <= layout.cut)
    context.save_cut(db, Cut(layout.cut, kept))
    return layout


def lay_out_a_trial(db: Db, renderer: ItemRenderer, turn: Turn, budget: int) -> Layout:
    """Returns the layout that a budget would give, without storing its cut."""
    return _Planner(db, renderer, turn, budget).start_afresh()


class _Planner:
    """Works out one layout, within one transaction."""

    def __init__(self, db: Db, renderer: ItemRenderer, turn: Turn, budget: int) -> None:
        self._db = db
        self._renderer = renderer
        self._turn = turn
        self._asked = self._render_asked(budget)
        self._shares = Shares(budget, size_of(self._asked.values()))
        self._summarised = context.last_summarised(db)

    def extend(self, last: Layout) -> Layout | None:
        """Adds what is new to the end of a layout. Returns None if that will not do."""
        if not last.body or self._summarised > last.cut:
            return None
        budget, seen = self._shares.total, max(last.cut, last.body[-1].last_position)
        new, left_out = _take(self._newest_after(seen), budget - last.size)
        if self._summarised > last.summarised:
            new = self._with_late_summaries(new, last, seen)
        body = (*last.body, *new)
        grown = evolve(last, shares=self._shares, summarised=self._summarised, body=body)
        question = self._turn.answering
        has_question = question not in self._asked or any(e.id == question for e in reversed(body))
        return grown if not left_out and grown.size <= budget and has_question else None

    def start_afresh(self) -> Layout:
        """Lays out the whole context again, cutting it if need be."""
        written = [self._summary(each) for each in context.current_summaries(self._db)]
        head, _ = _take(reversed(written), self._shares.summaries)
        budget = self._shares.total - size_of(head)
        needed = self._needed()

        last_cut = context.cut(self._db)
        cut, kept = max(last_cut.position, self._summarised), dict(needed)
        if cut == last_cut.position:  # What the last cut kept stays until the next cut.
            kept |= {each.id: each for each in self._by_id(last_cut.kept)}
        older = [each for each in kept.values() if each.position <= cut]
        newest, left_out = _take(self._newest_after(cut), budget - size_of(older))
        body = [*older, *newest]
        if left_out or size_of(older) > budget:
            others = (each for each in reversed(newest) if each.id not in needed)
            free = budget - size_of(needed.values())
            newest, dropped = _take(others, int(free * KEPT_AFTER_A_CUT))
            body = [*needed.values(), *newest]
            cut = max([cut, *(each.last_position for each in (dropped, left_out) if each)])

        if self._summarised < cut or len(head) < len(written):
            head.append(self._renderer.gap())
        return Layout(
            shares=self._shares,
            head=tuple(head),
            body=tuple(sorted(body, key=lambda each: each.position)),
            cut=cut,
            summarised=self._summarised,
        )

    def _with_late_summaries(self, new: list[Item], last: Layout, seen: int) -> list[Item]:
        """Adds the summaries of messages that were cut before their summary was ready.

        They go at the end, after the model's last reply. At the start, they would cost the cache a
        second miss for the same fold.
        """
        reply = new[:1] if new and new[0].own else []
        position = reply[0].last_position if reply else seen
        late = (
            evolve(self._summary(each), last_position=position)
            for each in context.current_summaries(self._db)
            if each.last_position > last.summarised and each.text
        )
        return [*reply, *late, *new[len(reply) :]]

    def _render_asked(self, budget: int) -> dict[int, Item]:
        """Renders what the turn is to answer, and the notes.

        The first is the notice of its place, the message being answered, and as many as fit of the
        other messages that woke it.
        """
        asked = self._render_notes(budget)
        essential = self._turn.briefing, self._turn.answering
        wakers = waiting.wakers(self._db, self._turn.id)
        for each in dict.fromkeys((*essential, *wakers)):
            if each and (message := messages.get(self._db, each)).position:
                must_stay = each in essential
                is_few = len(wakers) <= FEW_WAKERS
                limit = Shares(budget).most_asked if must_stay or is_few else budget // 2
                left = limit - size_of(asked.values())
                item = self._renderer.exchange((message,), left if must_stay else budget)
                if item.size > left and not must_stay:
                    break
                asked[each] = item
        return asked

    def _render_notes(self, budget: int) -> dict[int, Item]:
        """Renders the latest text of each note. If they are too large, they share their limit."""
        notes = [(messages.get(self._db, each),) for each in context.notes(self._db).values()]
        limit = Shares(budget).for_notes(len(notes))
        items = [self._renderer.exchange(note, limit) for note in notes]
        if size_of(items) > limit:
            shares = fair_shares([each.size for each in items], limit)
            items = list(map(self._renderer.exchange, notes, shares))
        return {each.id: each for each in _take(items, limit)[0]}

    def _needed(self) -> dict[int, Item]:
        """Returns what no cut may drop: the notes, what was asked, and the turn's latest rounds."""
        replies = (reply_id for reply_id, _ in reversed(turns.replies(self._db, self._turn.id)))
        rounds = self._by_id(replies)
        latest = list(islice(rounds, 1))
        earlier, _ = _take(rounds, self._shares.message - size_of(latest))
        return self._asked | {each.id: each for each in (*latest, *earlier)}

    def _newest_after(self, position: int) -> Iterator[Item]:
        return map(self._item, messages.exchanges(self._db, position, newest_first=True))

    def _by_id(self, ids: Iterable[int]) -> Iterator[Item]:
        found = (messages.get(self._db, each) for each in ids)
        return (self._item(messages.with_results(self._db, message)) for message in found)

    def _item(self, exchange: Exchange) -> Item:
        asked = self._asked.get(exchange[0].id)
        return asked or self._renderer.exchange(exchange, self._shares.message)

    def _summary(self, summary: Summary) -> Item:
        return self._renderer.summary(summary, self._shares.summary)


def _take(newest_first: Iterable[Item], budget: int) -> tuple[list[Item], Item | None]:
    """Returns as many items as fit, oldest first, and the first one that did not fit."""
    taken: list[Item] = []
    for each in newest_first:
        if (budget := budget - each.size) < 0:
            return taken[::-1], each
        taken.append(each)
    return taken[::-1], None
