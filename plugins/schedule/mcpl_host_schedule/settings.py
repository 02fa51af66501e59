"""The settings in `[plugins.schedule]`."""

from datetime import UTC, datetime

from attrs import field, frozen, validators

from host_core import Destination, Place
from mcpl_host_schedule.times import next_run, zone_named

LONGEST_TEXT = 50_000
"""This leaves room for a job's other details within the host's limit on a wake."""


@frozen(kw_only=True)
class ConfiguredJob:
    """One `[[plugins.schedule.jobs]]`."""

    name: str = field(validator=validators.matches_re(r"[\w-]{1,64}"))
    text: str = field(validator=validators.max_len(LONGEST_TEXT))
    cron: str
    server: str
    channel: str
    thread: str | None = None
    timezone: str | None = None

    def __attrs_post_init__(self) -> None:
        if not (self.text.strip() and self.server and self.channel):
            raise ValueError("text, server and channel cannot be blank")
        zone = UTC if self.timezone is None else zone_named(self.timezone)
        next_run(self.cron, datetime.fromtimestamp(0, UTC), zone)

    @property
    def place(self) -> Place:
        return Place(Destination(self.server, self.channel), self.thread)


@frozen(kw_only=True)
class Settings:
    """The limits on jobs, and the operator's own jobs. The README describes each."""

    max_jobs_per_person: int = field(default=20, validator=validators.ge(0))
    max_wakes_per_hour: int = field(default=12, validator=validators.ge(1))
    max_wakes_per_day: int = field(default=100, validator=validators.ge(1))
    min_interval_seconds: int = field(default=900, validator=validators.ge(0))
    max_days_ahead: int = field(default=1830, validator=[validators.ge(1), validators.le(36_500)])
    max_text_chars: int = field(
        default=1000, validator=[validators.ge(1), validators.le(LONGEST_TEXT)]
    )
    poll_seconds: float = field(default=1.0, validator=[validators.ge(0.001), validators.le(60.0)])
    jobs: tuple[ConfiguredJob, ...] = ()

    def __attrs_post_init__(self) -> None:
        names = [each.name for each in self.jobs]
        if repeated := next((each for each in names if names.count(each) > 1), None):
            raise ValueError(f"two jobs have the name {repeated!r}")
