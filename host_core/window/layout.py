"""Picks what one request shows: the summaries, then what must stay, then the newest that fit."""

from collections.abc import Iterable

from attrs import evolve, frozen

from host_core.history import context, messages, summaries, turns, waiting
from host_core.history.context import Cut
from host_core.history.messages import Exchange
from host_core.history.store import Db
from host_core.history.turns import Turn
from host_core.window.budget import Shares
from host_core.window.prompts import NOT_SHOWN
from host_core.window.showing import Shown, notice, show, show_summary, size_of

NEARLY_FULL = 0.8
TAIL = 0.4
"""Of the room that is free after a fold, the newest messages keep this much."""


@frozen(kw_only=True)
class Layout:
    """`head` stands for every position up to `cut`. Its summaries go as far as `reach`."""

    shares: Shares
    head: tuple[Shown, ...]
    body: tuple[Shown, ...]
    cut: int
    reach: int

    @property
    def size(self) -> int:
        return size_of(self.head) + size_of(self.body)

    @property
    def fold_to(self) -> int:
        """The position up to which a summary is wanted, if possible before the room runs out."""
        if self.size <= self.shares.room * NEARLY_FULL:
            return self.cut
        room = int((self.shares.room - size_of(self.head)) * TAIL)
        _, left_over = _take(reversed(self.body), room)
        return max(self.cut, left_over.last_position if left_over else 0)


def lay_out(db: Db, turn: Turn, room: int, last: Layout | None) -> Layout:
    """The last layout and what is new, for as long as that fits and no new summary is ready."""
    asked = _asked(db, turn, room)
    shares, reach = Shares(room, size_of(asked.values())), summaries.reach(db)
    if last and last.body and last.reach == reach:
        news = messages.exchanges(db, max(last.cut, last.body[-1].last_position), newest_first=True)
        tail, left_over = _take(_shown(news, shares, asked), room - last.size)
        grown = evolve(last, shares=shares, body=(*last.body, *tail))
        has_question = turn.answering not in asked or turn.answering in (s.id for s in grown.body)
        if not left_over and grown.size <= room and has_question:
            return grown
    return _afresh(db, turn, shares, asked, reach)


def _afresh(db: Db, turn: Turn, shares: Shares, asked: dict[int, Shown], reach: int) -> Layout:
    written = [show_summary(each, shares.summary) for each in summaries.current(db)]
    head, _ = _take(reversed(written), shares.summaries)
    room = shares.room - size_of(head)
    # The model has yet to read the results of the latest round.
    needed = {*asked, *(reply_id for reply_id, _ in turns.replies(db, turn.id)[-1:])}

    def kept(ids: Iterable[int]) -> list[Shown]:
        found = (messages.with_results(db, messages.get(db, each)) for each in ids)
        return list(_shown(found, shares, asked))

    stored = context.cut(db)
    cut = max(stored.position, reach)
    ids = needed | stored.kept if cut == stored.position else needed
    older = [each for each in kept(ids) if each.position <= cut]
    newest = _shown(messages.exchanges(db, cut, newest_first=True), shares, asked)
    tail, left_over = _take(newest, room - size_of(older))
    if left_over or size_of(older) > room:
        older = kept(needed)
        others = [each for each in (*reversed(tail), left_over) if each and each.id not in needed]
        tail, dropped = _take(others, int((room - size_of(older)) * TAIL))
        dropped = dropped or left_over
        cut = max(cut, dropped.last_position if dropped else 0)
    context.save(db, Cut(cut, frozenset(each.id for each in older if each.position <= cut)))

    if reach < cut or len(head) < len(written):
        head.append(Shown(given=notice(NOT_SHOWN)))
    body = sorted((*older, *tail), key=lambda each: each.position)
    return Layout(shares=shares, head=tuple(head), body=tuple(body), cut=cut, reach=reach)


def _asked(db: Db, turn: Turn, room: int) -> dict[int, Shown]:
    """The turn's place, the message being answered, and its earlier wakers while they fit."""
    asked: dict[int, Shown] = {}
    for each in dict.fromkeys((turn.briefing, turn.answering, *waiting.wakers(db, turn.id))):
        if each and (message := messages.get(db, each)).position:
            # A follow-up's question may take as much as the follow-up. A batch may not.
            limit = Shares(room).answered if len(asked) < 3 else room // 2
            left = limit - size_of(asked.values())
            must_stay = each in (turn.briefing, turn.answering)
            shown = show((message,), left if must_stay else room)
            if shown.size > left and not must_stay:
                break
            asked[each] = shown
    return asked


def _shown(found: Iterable[Exchange], shares: Shares, asked: dict[int, Shown]) -> Iterable[Shown]:
    return (asked.get(each[0].id) or show(each, shares.message) for each in found)


def _take(newest_first: Iterable[Shown], room: int) -> tuple[list[Shown], Shown | None]:
    """As many as fit, oldest first, and the first that did not."""
    taken: list[Shown] = []
    for each in newest_first:
        if (room := room - each.size) < 0:
            return taken[::-1], each
        taken.append(each)
    return taken[::-1], None
