"""A job, who may remove it, and its form as JSON."""

from collections.abc import Mapping
from datetime import datetime, tzinfo
from typing import Any

from attrs import asdict, field, frozen, validators

from host_core import Destination, Erasure, Place, TurnInfo
from mcpl_host_schedule.askers import OPERATOR, Asker, askers_of
from mcpl_host_schedule.times import zone_named

_TEXT = validators.instance_of(str)


@frozen(kw_only=True)
class Job:
    """One job. It has the circle and the rights of the turn that asked for it.

    A job from the configuration has no turn and no askers. With no `timezone`, a job is in the
    agent's. One that was due and could not fire has a `problem`, and waits until `retry_at`.
    """

    id: str = field(validator=_TEXT)
    text: str = field(validator=_TEXT)
    place: Place
    due: datetime
    cron: str | None = field(validator=validators.optional(_TEXT))
    timezone: str | None = field(validator=validators.optional(_TEXT))
    created: datetime
    askers: tuple[Asker, ...] = ()
    turn_id: int | None = field(
        default=None, validator=validators.optional(validators.instance_of(int))
    )
    problem: str | None = field(default=None, validator=validators.optional(_TEXT))
    retry_at: datetime | None = None

    @property
    def is_configured(self) -> bool:
        return self.turn_id is None

    @property
    def next_attempt(self) -> datetime:
        return self.retry_at or self.due

    def zone(self, agents_zone: tzinfo) -> tzinfo:
        return zone_named(self.timezone) if self.timezone else agents_zone

    def belongs_to(self, turn: TurnInfo) -> bool:
        """Whether everyone behind a turn, apart from the operator, asked for this job."""
        askers = set(askers_of(turn)) - {OPERATOR}
        is_here = turn.place is not None and turn.place.destination == self.place.destination
        if any(each.kind == "unverified" for each in askers) and not is_here:
            return False
        return askers <= set(self.askers)

    def is_erased_by(self, erasure: Erasure) -> bool:
        if self.turn_id in erasure.turn_ids or erasure.is_copy(self.text):
            return True
        person, channel = erasure.person, erasure.channel
        if self.is_configured or not (person or channel):
            return False
        # An erasure can arrive late, and does not cover what was asked for after it.
        if self.created > datetime.fromisoformat(erasure.time):
            return False
        is_theirs = not person or Asker("person", person.server_id, person.id) in self.askers
        return is_theirs and channel in (None, self.place.destination)

    def to_json(self) -> dict[str, Any]:
        place = self.place
        return {
            "id": self.id,
            "text": self.text,
            "place": asdict(place.destination)
            | {"thread_id": place.thread_id, "audience": place.audience},
            "due": write_time(self.due),
            "cron": self.cron,
            "timezone": self.timezone,
            "created": write_time(self.created),
            "asked_by": [asdict(each) for each in self.askers],
            "turn_id": self.turn_id,
            "problem": self.problem,
            "retry_at": self.retry_at and write_time(self.retry_at),
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Job":
        place = data["place"]
        channel = Destination(place["server_id"], place["channel_id"])
        if data["timezone"] is not None:
            zone_named(data["timezone"])
        return cls(
            id=data["id"],
            text=data["text"],
            place=Place(channel, place["thread_id"], place["audience"]),
            due=read_time(data["due"]),
            cron=data["cron"],
            timezone=data["timezone"],
            created=read_time(data["created"]),
            askers=tuple(Asker(**each) for each in data["asked_by"]),
            turn_id=data["turn_id"],
            problem=data["problem"],
            retry_at=read_time(data["retry_at"]) if data["retry_at"] else None,
        )


def write_time(time: datetime) -> str:
    return time.isoformat(timespec="milliseconds")


def read_time(text: str) -> datetime:
    if (time := datetime.fromisoformat(text)).tzinfo is None:
        raise ValueError("a time has no offset")
    return time
