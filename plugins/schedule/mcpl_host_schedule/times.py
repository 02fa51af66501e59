"""Works out when a job is due. Each result is in UTC, and each mistake is a `ValueError`."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta, tzinfo
from itertools import islice, pairwise, takewhile
from zoneinfo import ZoneInfo

from cronsim import CronSim, CronSimError

LONGEST_CRON = 200


def zone_named(name: str) -> tzinfo:
    try:
        return ZoneInfo(name)
    except (KeyError, ValueError, OSError):
        raise ValueError(f"{name[:60]!r} is not a time zone, such as 'Europe/Oslo'") from None


def time_written(text: str, zone: tzinfo) -> datetime:
    """Reads an ISO 8601 date and time. If it has no offset, it is in `zone`."""
    try:
        if not re.search(r"\d[Tt ]\d", text):
            raise ValueError("a date alone would mean midnight")
        time = datetime.fromisoformat(text.strip().upper())
        return time.astimezone(UTC) if time.tzinfo else _on_the_clock(time, zone)
    except (ValueError, OverflowError):
        raise ValueError(
            f"at must be a date and a time, such as 2030-01-31T09:00, not {text[:60]!r}"
        ) from None


def next_run(cron: str, after: datetime, zone: tzinfo) -> datetime:
    """Returns the first time later than `after` that a cron expression names."""
    local = after.astimezone(zone)
    if cron.split()[1:2] == ["*"]:  # It runs in every hour, so it follows the hours that pass.
        times = (each.astimezone(UTC) for each in _matches(cron, local))
    else:
        times = (_on_the_clock(each, zone) for each in _matches(cron, local.replace(tzinfo=None)))
    for time in times:
        if time > after:
            return time
    raise ValueError(f"the cron expression {cron!r} never matches")


def shortest_gap(cron: str, first: datetime) -> timedelta:
    """Returns the least time between two runs, leaving daylight saving out of account."""
    start = first.replace(tzinfo=None)
    soon = takewhile(lambda each: each.year < start.year + 9, _matches(cron, start))
    return min((b - a for a, b in pairwise(islice(soon, 200))), default=timedelta.max)


def _matches(cron: str, after: datetime) -> Iterator[datetime]:
    advice = "cron needs five fields (minute hour day month weekday), such as '0 9 * * FRI'"
    if len(cron.split()) != 5 or len(cron) > LONGEST_CRON:
        raise ValueError(advice)
    try:
        return CronSim(cron, after)
    except CronSimError as error:
        raise ValueError(f"{advice}: {str(error).lower()} in {cron!r}") from None


def _on_the_clock(time: datetime, zone: tzinfo) -> datetime:
    """Returns the one instant for a time on the clock.

    A time that happens twice means the first. One that is skipped moves on by the length of the
    gap, so 02:30 becomes 03:30.
    """
    return time.replace(tzinfo=zone, fold=0).astimezone(UTC)
