"""Picks what one request shows: summaries, notes, the turn's own messages, and recent ones.

While it can, a layout is the previous one plus what is new, so that the provider's cache hits.
When that no longer fits, the oldest messages are cut, many at once so that it happens seldom.

Summaries are shared between views. A view takes one up only when it needs the space itself, so a
fold in one circle does not change the requests in another.
"""

from bisect import bisect_right
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cached_property, partial
from itertools import islice
from operator import attrgetter

from attrs import define, evolve, field, frozen

from host_core.circles import SHARED
from host_core.context.budget import Shares
from host_core.context.render import Item, ItemRenderer, fair_shares, size_of
from host_core.store import context, labels, summaries, turns, waiting
from host_core.store.context import PROVISIONAL, Fold, Joined, Placement, View
from host_core.store.database import Db
from host_core.store.summaries import Link
from host_core.store.turns import Turn

NEARLY_FULL = 0.8
"""The share of the budget at which a summary is written ahead of need."""

KEPT_AFTER_A_CUT = 0.4
"""The share of the free budget that the newest messages keep after a cut."""

FEW_WAKERS = 8
"""If more messages than this woke a turn, they may take only half of the budget."""

MOST_LABELS_IN_A_FOLD = 4
"""A view may read a thousand circles, and each one that is folded costs a request."""


@frozen(kw_only=True)
class Layout:
    """The items of one request.

    `head` has the summaries, and a notice if anything is left out with no summary. `body` has the
    messages. `covered` says how far the summaries go for each label, and `gaps` are the labels with
    messages between that and the cut. `label` is its view's. It is out of date once
    `labels.generation` differs from its `generation`.

    It has all of its view up to the position `seen`. If its turn has ended, it also has most of
    that turn's `block`, which may have joined the context behind the blocks of other turns.
    """

    shares: Shares
    head: tuple[Item, ...]
    body: tuple[Item, ...]
    fold: Fold
    covered: Mapping[int, int]
    gaps: frozenset[int]
    label: int
    generation: int
    seen: int
    block: range = range(0)

    @cached_property
    def size(self) -> int:
        return size_of(self.head) + size_of(self.body)

    @cached_property
    def fold_to(self) -> int:
        """The position up to which summaries are wanted. It moves before the budget is full."""
        if self.size <= self.shares.total * NEARLY_FULL:
            return self.fold.cut
        budget = int((self.shares.total - size_of(self.head)) * KEPT_AFTER_A_CUT)
        _, left_out = _take(reversed(self.body), budget)
        return max(self.fold.cut, left_out.position if left_out else 0)

    @cached_property
    def labels_to_fold(self) -> list[int]:
        """The labels that want a summary: those with gaps, and those that take most of the space.

        A label with little to fold is left as it is, so a quiet conversation stays word for word.
        """
        sizes = Counter[int]()
        for each in self.body if self.fold_to > self.fold.cut else ():
            is_foldable = each.kind != "summary" and not self.leaves_out(each.label, each.position)
            if is_foldable and each.position <= self.fold_to:
                sizes[each.label] += each.size
        largest = max(sizes.values(), default=0)
        large = (label for label, size in sizes.most_common() if size * 4 >= largest)
        return list(dict.fromkeys((*large, *self._gaps_worth_filling())))

    def _gaps_worth_filling(self) -> list[int]:
        """Returns the labels with gaps, or only the main ones if more summaries would not fit."""
        main = [each for each in sorted(self.gaps) if each <= SHARED or each == self.label]
        others = sorted(self.gaps.difference(main))
        if len(others) > MOST_LABELS_IN_A_FOLD:
            shown = size_of(each for each in (*self.head, *self.body) if each.kind == "summary")
            others = others if shown <= self.shares.summaries // 2 else []
        return main + others

    def leaves_out(self, label: int, position: int) -> bool:
        """Whether a message is cut or summarised, unless it is one of those that must be kept."""
        return position <= max(self.fold.cut, self.covered.get(label, 0))


@define
class ItemCache:
    """Recently rendered messages, which the views that read them can share.

    It holds a few contexts' worth, and is used only in the store's thread.
    """

    _items: dict[Placement | Link, Item] = field(factory=dict)
    _size: int = 0
    _generation: int = 0

    def keep_only(self, generation: int) -> None:
        """Empties the cache if stored messages may have changed since it was filled."""
        if generation != self._generation:
            self._items, self._size, self._generation = {}, 0, generation

    def placed(self, db: Db, renderer: ItemRenderer, placement: Placement, limit: int) -> Item:
        if item := self._get(placement, limit):
            return item
        item = renderer.placed(db, placement, limit)
        if placement.position < PROVISIONAL:
            if self._size > 12 * limit:
                self._items, self._size = {}, 0
            self._put(placement, item)
        return item

    def summary(self, db: Db, renderer: ItemRenderer, link: Link, limit: int) -> Item:
        if not (item := self._get(link, limit)):
            self._put(link, item := renderer.summary(summaries.get(db, link.id), limit))
        return item

    def _get(self, key: Placement | Link, limit: int) -> Item | None:
        # The limit drifts as estimates are corrected, and an item stays good while it fits.
        item = self._items.get(key)
        return item if item and item.size <= limit <= item.limit * 1.25 else None

    def _put(self, key: Placement | Link, item: Item) -> None:
        self._items[key] = item
        self._size += item.size


class Planner:
    """Works out one layout for a turn's next request, within one transaction."""

    def __init__(
        self, db: Db, renderer: ItemRenderer, cache: ItemCache, turn: Turn, budget: int
    ) -> None:
        self._db = db
        self._renderer = renderer
        self._cache = cache
        self._turn = turn
        self._view = context.view_of(db, turn)
        self._generation = labels.generation(db)
        cache.keep_only(self._generation)
        self._asked = self._render_asked(budget)
        self._shares = Shares(budget, size_of(self._asked.values()))
        self._limit = self._shares.message

    def lay_out(self, last: Layout | None) -> Layout:
        """Returns the layout, extending the `last` one if possible, and stores how it is folded."""
        layout = (last and self._extend(last)) or self.start_afresh()
        context.save_fold(self._db, self._view, layout.fold)
        return layout

    def start_afresh(self) -> Layout:
        """Lays out the whole view again. If it is short of space, it takes up newer summaries."""
        if not (fold := self._view.fold).summaries:
            detached = summaries.detached(self._db, context.labels_in(self._db, self._view))
            fold = evolve(fold, summaries=frozenset(each.id for each in detached))
        layout = self._with_fold(fold)
        while links := self._newer_summaries(layout):
            # What the last cut kept stays until the next cut.
            is_next_cut = any(each.last_position > fold.cut for each in self._new_in(links, layout))
            ids = frozenset(each.id for each in links)
            fold = Fold(fold.cut, frozenset() if is_next_cut else fold.kept, ids)
            layout = self._with_fold(fold)
        return layout

    def _extend(self, last: Layout) -> Layout | None:
        """Adds what is new to the end of a layout. Returns None if that will not do."""
        view = self._view
        if not last.body or (last.fold, last.generation) != (view.fold, self._generation):
            return None
        if last.block and last.block[-1] > view.base:
            return None  # It is from a turn that ended after this one began.
        late = self._new_in(links := self._newer_summaries(last), last)
        if any(each.last_position > last.fold.cut for each in late):
            return None
        budget = self._shares.total
        new, left_out = _take(map(self._item, self._unseen_in(last)), budget - last.size)
        seen = new[-1].position if new else last.seen
        new.sort(key=lambda each: each.position not in last.block)  # A reply stays with its turn.
        if late:
            new = self._with_late_summaries(new, late, last.body[-1].position)
            fold = evolve(last.fold, summaries=frozenset(each.id for each in links))
            last = _refolded(self._db, last, fold, last.gaps, view.base)
        grown = evolve(
            last,
            shares=self._shares,
            body=(*last.body, *new),
            seen=max(seen, view.base),
            block=range(0),
        )
        question = self._turn.answering
        has_question = question not in self._asked or any(
            each.id == question for each in reversed(grown.body)
        )
        return grown if not left_out and grown.size <= budget and has_question else None

    def _unseen_in(self, last: Layout) -> Iterator[Placement]:
        """Yields, newest first, what the view has and a layout lacks."""
        ahead = {each.id for each in last.body if each.position > last.seen} if last.block else ()
        for each in context.after(self._db, self._view, max(last.seen, last.fold.cut)):
            is_shown = each.message_id in ahead and each.position < PROVISIONAL
            if not (is_shown or last.leaves_out(each.label, each.position)):
                yield each

    def _with_fold(self, fold: Fold) -> Layout:
        """Lays out the view with these summaries, and cuts it further if need be."""
        links = summaries.with_ids(self._db, fold.summaries)
        head = self._head(links)
        budget, needed = self._shares.total - size_of(head), self._needed()
        cut, covered, all_labels = (
            fold.cut,
            _covered(links),
            context.labels_in(self._db, self._view),
        )
        starts = {label: max(cut, covered.get(label, 0)) for label in all_labels}
        kept = needed | {each.id: each for each in self._by_id(fold.kept)}
        older = [each for each in kept.values() if each.position <= starts[each.label]]
        found = context.after_each(self._db, self._view, starts)
        newest, left_out = _take(map(self._item, found), budget - size_of(older))
        newest = _without_posts_of(older, newest)
        if left_out or size_of(older) > budget:
            others = (each for each in reversed(newest) if each.id not in needed)
            free = budget - size_of(needed.values())
            newest, dropped = _take(others, int(free * KEPT_AFTER_A_CUT))
            older = list(needed.values())
            cut = max([cut, *(each.position for each in (dropped, left_out) if each)])

        gaps = _gaps(self._db, all_labels, covered, cut, self._view.base)
        if gaps or len(head) < len(links):
            head.append(self._renderer.gap())
        body = sorted((*older, *newest), key=attrgetter("position"))
        kept_ids = (e.id for e in older if e.position <= max(cut, starts[e.label]))
        return Layout(
            shares=self._shares,
            head=tuple(head),
            body=tuple(body),
            fold=Fold(cut, frozenset(kept_ids), fold.summaries),
            covered=covered,
            gaps=gaps,
            label=self._turn.label,
            generation=self._generation,
            seen=max(self._view.base, body[-1].position if body else 0),
        )

    def _head(self, links: Sequence[Link]) -> list[Item]:
        """Renders as many summaries as fit, oldest first. It prefers each label's newest."""
        newer, ranks = Counter[int](), {}
        for link in reversed(links):
            ranks[link] = newer[link.label]
            newer[link.label] += 1
        preferred = sorted(ranks, key=ranks.__getitem__)
        taken, _ = _take(map(self._summary, preferred), self._shares.summaries)
        by_link = dict(zip(preferred, reversed(taken), strict=False))
        return [by_link[each] for each in links if each in by_link]

    def _newer_summaries(self, layout: Layout) -> list[Link]:
        """Returns all the summaries that a layout should show, if it wants and lacks some."""
        if not (wanted := set(layout.labels_to_fold)):
            return []
        links, reached = [], dict[int, int]()
        for link in summaries.current(self._db, context.labels_in(self._db, self._view)):
            so_far, covered = reached.get(link.label, 0), layout.covered.get(link.label, 0)
            is_wanted = link.label in wanted and so_far < layout.fold_to
            if is_wanted or so_far < covered or link.last_position <= layout.fold_to:
                links.append(link)
                reached[link.label] = link.last_position
        return links if any(each.label in wanted for each in self._new_in(links, layout)) else []

    @staticmethod
    def _new_in(links: Iterable[Link], layout: Layout) -> list[Link]:
        return [each for each in links if each.last_position > layout.covered.get(each.label, 0)]

    def _with_late_summaries(self, new: list[Item], late: list[Link], end: int) -> list[Item]:
        """Adds the summaries of messages that were cut before their summary was ready.

        They go at the end, after the model's last reply. At the start, they would cost the cache a
        second miss for the same fold.
        """
        reply = new[:1] if new and new[0].own else []
        position = reply[0].position if reply else end
        written = (each for each in map(self._summary, late) if each.id)
        return [*reply, *(evolve(each, position=position) for each in written), *new[len(reply) :]]

    def _render_asked(self, budget: int) -> dict[int, Item]:
        """Renders what the turn is to answer, and the notes.

        What it is to answer is the notice of its place, the latest message that woke it, and as
        many of the other such messages as fit.
        """
        asked = self._render_notes(budget)
        essential = self._turn.briefing, self._turn.answering
        wakers = waiting.wakers(self._db, self._turn.id)
        for placement in self._find(dict.fromkeys(filter(None, (*essential, *wakers)))):
            must_stay, is_few = placement.message_id in essential, len(wakers) <= FEW_WAKERS
            limit = Shares(budget).most_asked if must_stay or is_few else budget // 2
            left = limit - size_of(asked.values())
            item = self._renderer.placed(self._db, placement, left if must_stay else budget)
            if item.size > left and not must_stay:
                break
            asked[item.id] = item
        return asked

    def _render_notes(self, budget: int) -> dict[int, Item]:
        """Renders the latest text of each note. If they are too large, they share their limit."""
        in_force = context.notes_in_force(self._db, self._view)
        notes, render = list(self._find(in_force)), partial(self._renderer.placed, self._db)
        limit = Shares(budget).for_notes(len(notes))
        items = [render(note, limit) for note in notes]
        if size_of(items) > limit:
            items = list(map(render, notes, fair_shares([each.size for each in items], limit)))
        return {each.id: each for each in _take(items, limit)[0]}

    def _needed(self) -> dict[int, Item]:
        """Returns what no cut may drop: the notes, what was asked, and the turn's latest rounds."""
        rounds = self._by_id(reversed(turns.replies(self._db, self._turn.id)))
        latest = list(islice(rounds, 1))
        earlier, _ = _take(rounds, self._limit - size_of(latest))
        return self._asked | {each.id: each for each in (*latest, *earlier)}

    def _find(self, ids: Iterable[int]) -> Iterator[Placement]:
        return filter(None, (context.find(self._db, self._view, each) for each in ids))

    def _by_id(self, ids: Iterable[int]) -> Iterator[Item]:
        return map(self._item, self._find(ids))

    def _item(self, placement: Placement) -> Item:
        asked = self._asked.get(placement.message_id)
        return asked or self._cache.placed(self._db, self._renderer, placement, self._limit)

    def _summary(self, link: Link) -> Item:
        return self._cache.summary(self._db, self._renderer, link, self._shares.summary)


def after_joining(db: Db, layout: Layout, turn: Turn, joined: Joined) -> Layout:
    """Returns an ended turn's last layout, with the positions and labels that its block now has."""
    final = View(
        own_label=-turn.id,
        labels=labels.readable(db, turn.reads),
        base=PROVISIONAL,
        fold=joined.fold,
    )

    def moved(item: Item) -> Item:
        if item.kind != "summary" and (found := context.find(db, final, item.id)):
            return evolve(item, position=found.position, label=found.label)
        return evolve(item, position=item.position + joined.shift)

    start = bisect_right(layout.body, PROVISIONAL, key=attrgetter("position"))
    body = *layout.body[:start], *map(moved, layout.body[start:])
    shifted = evolve(layout, body=body, seen=joined.base, block=joined.positions)
    if joined.fold == layout.fold and final.own_label not in layout.covered:
        return shifted
    return _refolded(db, shifted, joined.fold, context.labels_in(db, final), PROVISIONAL)


def _refolded(
    db: Db, layout: Layout, fold: Fold, may_have_gaps: Iterable[int], base: int
) -> Layout:
    """Returns a layout with the same items and another fold, and what that fold covers."""
    covered = _covered(summaries.with_ids(db, fold.summaries))
    gaps = _gaps(db, may_have_gaps, covered, fold.cut, base)
    return evolve(layout, fold=fold, covered=covered, gaps=gaps)


def _covered(oldest_first: Iterable[Link]) -> dict[int, int]:
    return {each.label: each.last_position for each in oldest_first}


def _gaps(
    db: Db, among: Iterable[int], covered: Mapping[int, int], cut: int, base: int
) -> frozenset[int]:
    """Returns the labels that have messages which are cut and not covered by a summary."""
    ends = ((label, cut if label < 0 else min(cut, base)) for label in (among if cut else ()))
    return frozenset(
        label for label, end in ends if any(context.of_label(db, label, covered.get(label, 0), end))
    )


def _without_posts_of(replies: Sequence[Item], items: list[Item]) -> list[Item]:
    """Drops the copies of posted words whose whole reply is shown."""
    ids = {each.id for each in replies if each.kind == "reply"}
    return [each for each in items if each.id not in ids] if ids else items


def _take(newest_first: Iterable[Item], budget: int) -> tuple[list[Item], Item | None]:
    """Returns as many items as fit, oldest first, and the first one that did not fit."""
    taken: list[Item] = []
    for each in newest_first:
        if (budget := budget - each.size) < 0:
            return taken[::-1], each
        taken.append(each)
    return taken[::-1], None
