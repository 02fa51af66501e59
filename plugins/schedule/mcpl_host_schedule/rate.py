"""Limits how often each person's jobs wake the agent.

The count is of wakes, and not of jobs. A turn that a job wakes has the same people as the turn that
asked for it, so a reminder that sets another is counted like a job that recurs.
"""

from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from attrs import evolve

from mcpl_host_schedule.askers import Asker
from mcpl_host_schedule.settings import Settings

HOUR, DAY = timedelta(hours=1), timedelta(days=1)


class Wake(NamedTuple):
    """The record that one of a person's jobs fired."""

    asker: Asker
    time: datetime


def wakes_for(askers: Iterable[Asker], now: datetime) -> list[Wake]:
    return [Wake(evolve(each, name=""), now) for each in askers]


def still_counted(wakes: Iterable[Wake], now: datetime) -> list[Wake]:
    """Drops the wakes that are over a day old. If the clock was set back, the rest move with it."""
    return [Wake(each.asker, min(each.time, now)) for each in wakes if each.time > now - DAY]


def allowed_from(
    askers: Iterable[Asker], wakes: Sequence[Wake], settings: Settings, now: datetime
) -> datetime:
    """Returns the earliest time, from `now` on, at which all these people may have a wake."""
    earliest = now
    for asker in askers:
        times = sorted(each.time for each in wakes if each.asker == asker)
        for most, period in (settings.max_wakes_per_hour, HOUR), (settings.max_wakes_per_day, DAY):
            if len(times) >= most:
                earliest = max(earliest, times[-most] + period)
    return earliest
