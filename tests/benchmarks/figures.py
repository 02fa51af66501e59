"""The benchmarks' shared parts: their sizes, their results, timers and the printed table."""

import statistics
import time
from pathlib import Path

from attrs import frozen
from rich.console import Console
from rich.progress import track
from rich.table import Table


@frozen
class Scale:
    """The options of a run: a divisor for sizes, a folder for stores, and what to compare with."""

    shrink: int
    stores: Path
    nanobot: str | None
    locomo: Path | None

    def of(self, size, least=1):
        """Returns `size` divided by `shrink`, and at least `least`."""
        return max(size // self.shrink, least)


@frozen
class Figure:
    """One measurement, with an optional baseline and an optional target.

    `against` names the baseline. Without a baseline, `at_most` and `at_least` bound the value
    itself. With one, they bound the value's `"ratio"` to it or its `"excess"` over it, as `by`
    says. A value of up to `or_within` meets `at_most` whatever the baseline is.
    """

    name: str
    value: float
    unit: str
    against: str = ""
    baseline: float | None = None
    at_most: float | None = None
    at_least: float | None = None
    by: str = "ratio"
    or_within: float | None = None

    @property
    def cells(self):
        """The cells of this figure's line in the printed table."""
        measured = f"{_number(self.value)} {self.unit}"
        if self.baseline is None:
            return self.name, measured, "", "", self._verdict(self.value, f" {self.unit}")
        is_ratio = self.by == "ratio"
        score = self.value / self.baseline if is_ratio else self.value - self.baseline
        unit = " times" if is_ratio else f" {self.unit} more"
        baseline = f"{self.against}: {_number(self.baseline)} {self.unit}"
        return self.name, measured, baseline, _number(score) + unit, self._verdict(score, "")

    def _verdict(self, score, unit):
        if self.or_within is not None:
            is_met = score <= self.at_most or self.value <= self.or_within
            return f"at most {self.at_most:g}, or {self.or_within:g} {self.unit}: {_met(is_met)}"
        if self.at_most is not None:
            return f"at most {self.at_most:g}{unit}: {_met(score <= self.at_most)}"
        if self.at_least is not None:
            return f"at least {self.at_least:,g}{unit}: {_met(score >= self.at_least)}"
        return ""


def show(title, figures):
    table = Table(title, "measured", "baseline", "against it", "target", box=None)
    for figure in figures:
        table.add_row(*figure.cells)
    console = Console(highlight=False, markup=False)
    console.width = console.width if console.is_terminal else 160
    console.print("", table)


def with_progress(steps, description):
    console = Console(stderr=True)
    return track(steps, description, console=console, transient=True, refresh_per_second=1)


def seconds(work, *arguments):
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


async def took_ms(work, *arguments):
    began = time.perf_counter()
    await work(*arguments)
    return 1000 * (time.perf_counter() - began)


async def median_ms(work, times):
    return statistics.median([await took_ms(work) for _ in range(times)])


def _number(value):
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def _met(holds):
    return "met" if holds else "MISSED"
