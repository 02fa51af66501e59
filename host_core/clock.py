"""The host's one source of the time.

A host's clock is given to each part that needs it, so a test can move the time for one host
without patching anything. A lint rule refuses any other read of the time in `host_core`.
"""

import time
from datetime import UTC, datetime, tzinfo

import anyio

HOUR_SECONDS = 3600
DAY_SECONDS = 24 * HOUR_SECONDS


class Clock:
    """Reads the system's clocks."""

    def now(self) -> float:
        """Returns seconds since the epoch. Use it for times that are stored or shown."""
        return time.time()

    def utc(self) -> datetime:
        """Returns `now` as a date and time in UTC."""
        return datetime.fromtimestamp(self.now(), UTC)

    def monotonic(self) -> float:
        """Returns seconds on a clock that is never set back. Use it to measure a duration."""
        return time.monotonic()


class SetBackDetector:
    """Notices when a clock's date and time are set back, so that waits can be moved with them."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._offset = self._read_offset()

    def seconds_set_back(self) -> float:
        """Returns how far the clock has been set back since the last call, or 0."""
        before, self._offset = self._offset, self._read_offset()
        # The two clocks are not read at the same instant, so a small difference means nothing.
        return before - self._offset if before - self._offset > 0.5 else 0

    def _read_offset(self) -> float:
        return self._clock.now() - self._clock.monotonic()


SYSTEM_CLOCK = Clock()
"""The default clock.

Code with no access to a host's, such as a command or a provider, uses it too.
"""


def deadline_in(seconds: float) -> float:
    """Returns a deadline for an anyio cancel scope, which must be in the event loop's own time."""
    return anyio.current_time() + seconds


def local_time(timestamp: str, zone: tzinfo | None) -> str:
    """Writes a stored time as the model reads it, such as `Tuesday 2026-03-03T19:10:09+01:00`.

    With no `zone` it uses the system's.
    """
    time = datetime.fromisoformat(timestamp).astimezone(zone)
    return f"{time:%A} {time.isoformat(timespec='seconds')}"


def iso_time(seconds: float) -> str:
    """Writes seconds since the epoch in the form that the store and the reports use."""
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")


def to_the_second(timestamp: str) -> str:
    """Shortens a time in that form, for the operator to read."""
    return f"{timestamp[:10]} {timestamp[11:19]}Z"
