"""The Usage screen: tokens and money by day, room, person and model."""

import math
from collections.abc import Iterable, Sequence
from datetime import date, timedelta
from typing import Protocol

from attrs import frozen

from mcpl_host_console.parameters import Parameters, paged
from mcpl_host_console.views import Values, Visit

PERIODS = ("7", "30", "90")


class Spending(Protocol):
    """The amounts in an item of `Status.costs`."""

    @property
    def input_tokens(self) -> int: ...
    @property
    def output_tokens(self) -> int: ...
    @property
    def cache_read_tokens(self) -> int: ...
    @property
    def cost(self) -> float | None: ...


@frozen
class Total:
    """Tokens and money. `cached` and `fresh` together are the input."""

    cached: int
    fresh: int
    output: int
    cost: float | None

    @property
    def tokens(self) -> int:
        return self.cached + self.fresh + self.output

    @property
    def hit_rate(self) -> float | None:
        return self.cached / (self.cached + self.fresh) if self.cached + self.fresh else None


def total_of(items: Iterable[Spending]) -> Total:
    items = list(items)
    cached = sum(each.cache_read_tokens for each in items)
    costs = [each.cost for each in items if each.cost is not None]
    return Total(
        cached,
        max(sum(each.input_tokens for each in items) - cached, 0),
        sum(each.output_tokens for each in items),
        sum(costs) if costs else None,
    )


def days_in(query: Parameters) -> int:
    return int(query.choice("days", PERIODS))


async def show(visit: Visit) -> Values:
    costs, today = visit.status.costs, visit.context.now().date()
    by_day = {each.name: each for each in costs if each.by == "day"}
    days: list[tuple[date, Total]] = []
    for age in reversed(range(days_in(visit.query))):
        day = today - timedelta(days=age)
        days.append((day, total_of(filter(None, [by_day.get(day.isoformat())]))))
    tables = {}
    for by in "room", "person", "model":
        items = [each for each in costs if each.by == by]
        items.sort(key=lambda each: -each.input_tokens - each.output_tokens)
        page = paged(items, visit.query, 10, by)
        rows = [(each, total_of([each])) for each in page.rows]
        tables[by] = page, rows, total_of(items[:1]).tokens or 1
    return {
        "periods": PERIODS,
        "days": days,
        "total": total_of(by_day.values()),
        "most_tokens": _top_of_axis([total.tokens for _, total in days]),
        "most_money": _top_of_axis([total.cost or 0 for _, total in days]),
        "tables": tables,
    }


def _top_of_axis(values: Sequence[float]) -> float:
    """Returns a round number that is at least the largest value."""
    if (largest := max(values)) <= 0:
        return 1
    unit = 10.0 ** math.floor(math.log10(largest))
    return next(unit * each for each in (1, 1.2, 1.6, 2, 3, 4, 6, 8, 12) if unit * each >= largest)
