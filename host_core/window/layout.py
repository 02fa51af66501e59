"""Picks what one request shows: the summaries, then what must stay, then the newest that fit."""

from collections.abc import Iterable
from functools import cached_property
from itertools import islice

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
FEW_WAKERS = 8
"""More than this are a busy room's talk, which must leave the turn half of its room to work in."""


@frozen(kw_only=True)
class Layout:
    """`head` stands for every position up to `cut`. The summaries go as far as `reach`."""

    shares: Shares
    head: tuple[Shown, ...]
    body: tuple[Shown, ...]
    cut: int
    reach: int

    @cached_property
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
    """The last layout and what is new, for as long as that fits and no more is folded."""
    asked = _asked(db, turn, room)
    shares, reach = Shares(room, size_of(asked.values())), summaries.reach(db)
    if last and last.body and reach <= last.cut:
        seen = max(last.cut, last.body[-1].last_position)
        news = _shown(messages.exchanges(db, seen, newest_first=True), shares, asked)
        tail, left_over = _take(news, room - last.size)
        if reach > last.reach:
            tail = _with_late_summaries(db, tail, last, shares, seen)
        grown = evolve(last, shares=shares, reach=reach, body=(*last.body, *tail))
        shown_ids = (each.id for each in reversed(grown.body))
        has_question = turn.answering not in asked or turn.answering in shown_ids
        if not left_over and grown.size <= room and has_question:
            return grown
    return _afresh(db, turn, shares, asked, reach)


def _with_late_summaries(
    db: Db, news: list[Shown], last: Layout, shares: Shares, seen: int
) -> list[Shown]:
    """Those of what was cut already join the end, so that one fold costs the cache one miss."""
    reply = news[:1] if news and news[0].own else []
    position = reply[0].last_position if reply else seen
    late = (each for each in summaries.current(db) if each.last_position > last.reach and each.text)
    shown = (evolve(show_summary(each, shares.summary), last_position=position) for each in late)
    return [*reply, *shown, *news[len(reply) :]]


def _afresh(db: Db, turn: Turn, shares: Shares, asked: dict[int, Shown], reach: int) -> Layout:
    written = [show_summary(each, shares.summary) for each in summaries.current(db)]
    head, _ = _take(reversed(written), shares.summaries)
    room = shares.room - size_of(head)
    needed = _needed(db, turn, shares, asked)

    stored = context.cut(db)
    cut, kept = max(stored.position, reach), dict(needed)
    if cut == stored.position:  # What the last cut kept stays until the next.
        kept |= {each.id: each for each in _by_id(db, stored.kept, shares, asked)}
    older = [each for each in kept.values() if each.position <= cut]
    newest = _shown(messages.exchanges(db, cut, newest_first=True), shares, asked)
    tail, left_over = _take(newest, room - size_of(older))
    body = [*older, *tail]
    if left_over or size_of(older) > room:
        body, dropped = _cut(needed, tail, room)
        cut = max([cut, *(each.last_position for each in (dropped, left_over) if each)])
    context.save(db, Cut(cut, frozenset(each.id for each in body if each.position <= cut)))

    if reach < cut or len(head) < len(written):
        head.append(Shown(given=notice(NOT_SHOWN)))
    body.sort(key=lambda each: each.position)
    return Layout(shares=shares, head=tuple(head), body=tuple(body), cut=cut, reach=reach)


def _cut(
    needed: dict[int, Shown], tail: list[Shown], room: int
) -> tuple[list[Shown], Shown | None]:
    """What must stay and the newest of the rest, and the newest that goes."""
    others = (each for each in reversed(tail) if each.id not in needed)
    newest, dropped = _take(others, int((room - size_of(needed.values())) * TAIL))
    return [*needed.values(), *newest], dropped


def _needed(db: Db, turn: Turn, shares: Shares, asked: dict[int, Shown]) -> dict[int, Shown]:
    """What was asked, the latest round, and the turn's earlier rounds while they are small."""
    replies = (reply_id for reply_id, _ in reversed(turns.replies(db, turn.id)))
    rounds = iter(_by_id(db, replies, shares, asked))
    latest = list(islice(rounds, 1))
    earlier, _ = _take(rounds, shares.message - size_of(latest))
    return asked | {each.id: each for each in (*latest, *earlier)}


def _asked(db: Db, turn: Turn, room: int) -> dict[int, Shown]:
    """The turn's place, the message being answered, and its other wakers while they fit."""
    asked: dict[int, Shown] = {}
    wakers = waiting.wakers(db, turn.id)
    for each in dict.fromkeys((turn.briefing, turn.answering, *wakers)):
        if each and (message := messages.get(db, each)).position:
            must_stay = each in (turn.briefing, turn.answering)
            limit = Shares(room).answered if must_stay or len(wakers) <= FEW_WAKERS else room // 2
            left = limit - size_of(asked.values())
            shown = show((message,), left if must_stay else room)
            if shown.size > left and not must_stay:
                break
            asked[each] = shown
    return asked


def _by_id(db: Db, ids: Iterable[int], shares: Shares, asked: dict[int, Shown]) -> Iterable[Shown]:
    return _shown(
        (messages.with_results(db, messages.get(db, each)) for each in ids), shares, asked
    )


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
