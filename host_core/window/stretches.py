"""Chooses what the next summary is of, so that its request fits."""

from collections.abc import Iterable, Sequence

from attrs import evolve, frozen

from host_core.history import messages, summaries
from host_core.history.store import Db
from host_core.history.summaries import Summary
from host_core.values import tokens
from host_core.values.model import Usage
from host_core.window.budget import Shares
from host_core.window.showing import Shown, as_record, show, show_summary, size_of


@frozen
class Job:
    """A summary with no text yet, the record to write it from, and those that it will replace."""

    blank: Summary
    record: str
    replaces: Sequence[Summary] = ()
    gap: Summary | None = None
    """Stands, with no text, for what was passed over on the way to it."""

    def save(self, db: Db, summary: Summary, usage: Usage) -> None:
        if self.gap:
            summaries.add(db, self.gap, Usage())
        summaries.add(db, summary, usage, self.replaces)


def stretch(position: int, db: Db, room: int, *, newest_first: bool) -> Job | None:
    """As much as fits of what has no summary yet, up to a position."""
    reach = summaries.reach(db)
    found = messages.exchanges(db, reach, position, newest_first=newest_first)
    if not (taken := _within((show(exchange, Shares(room).message) for exchange in found), room)):
        return None
    taken.sort(key=lambda each: each.position)
    times = [each.time for each in taken]
    blank = Summary(
        level=1, last_position=taken[-1].last_position, since=min(times), until=max(times)
    )
    gap, gap_end = None, taken[0].position - 1
    if passed := next(messages.exchanges(db, reach, gap_end), None):
        gap = Summary(level=1, last_position=gap_end, since=passed[0].time, until=blank.since)
    return Job(blank, _of(taken), gap=gap)


def merger(shares: Shares, db: Db, room: int) -> Job | None:
    """Of the older summaries, if one more might not fit beside them."""
    written = summaries.current(db)
    shown = [show_summary(each, min(shares.summary, room // 3)) for each in written]
    largest = max([shares.summary, *(each.size for each in shown)])
    if len(written) < 2 or size_of(shown) + largest <= shares.summaries:
        return None
    count = max(2, len(written) // 2)
    while count < len(written) and size_of(shown[count:]) + 2 * largest > shares.summaries:
        count += 1
    taken = _within(shown[:count], room)
    old = written[: len(taken)]
    blank = evolve(old[-1], level=max(each.level for each in old) + 1, since=old[0].since)
    return Job(blank, _of(taken), old)


def _of(shown: Iterable[Shown]) -> str:
    return "\n".join(filter(None, map(as_record, shown)))


def _within(shown: Iterable[Shown], room: int) -> list[Shown]:
    """At least one, if there is one."""
    taken: list[Shown] = []
    for each in shown:
        room -= tokens.in_text(as_record(each)) + 2
        if room < 0 and taken:
            break
        taken.append(each)
    return taken
