"""A note, who may remove it, and its form as JSON."""

from collections.abc import Mapping
from datetime import datetime
from typing import Any

from attrs import asdict, field, frozen, validators

from host_core import Destination, Erasure, Place, TurnInfo
from mcpl_host_notes.askers import OPERATOR, Asker, askers_of


@frozen(kw_only=True)
class Note:
    """One note. It has the circle of the turn that saved it, which is looked up at each use.

    A note that the operator added has no turn. It is for the turns that may read its `place`, or
    for all turns if it has none.
    """

    id: str = field(validator=validators.instance_of(str))
    text: str = field(validator=validators.instance_of(str))
    created: datetime
    askers: tuple[Asker, ...] = field(validator=validators.min_len(1))
    place: Place | None
    turn_id: int | None = field(validator=validators.optional(validators.instance_of(int)))

    def belongs_to(self, turn: TurnInfo) -> bool:
        """Whether everyone behind a turn, apart from the operator, prompted this note."""
        askers = set(askers_of(turn)) - {OPERATOR}
        if any(each.kind == "unverified" for each in askers) and not self._is_from(turn.place):
            return False
        return askers <= set(self.askers)

    def is_erased_by(self, erasure: Erasure) -> bool:
        if self.turn_id in erasure.turn_ids or erasure.is_copy(self.text):
            return True
        person, channel = erasure.person, erasure.channel
        # An erasure can arrive late, and does not cover what was saved after it.
        if not (person or channel) or self.created > datetime.fromisoformat(erasure.time):
            return False
        is_theirs = not person or Asker("person", person.server_id, person.id) in self.askers
        return is_theirs and (not channel or self._is_from(Place(channel)))

    def _is_from(self, place: Place | None) -> bool:
        return (self.place and self.place.destination) == (place and place.destination)

    def to_json(self) -> dict[str, Any]:
        place = self.place
        return {
            "id": self.id,
            "text": self.text,
            "created": self.created.isoformat(timespec="milliseconds"),
            "prompted_by": [asdict(each) for each in self.askers],
            "place": place
            and asdict(place.destination)
            | {"thread_id": place.thread_id, "audience": place.audience},
            "turn_id": self.turn_id,
        }

    @classmethod
    def from_json(cls, data: Mapping[str, Any]) -> "Note":
        if (created := datetime.fromisoformat(data["created"])).tzinfo is None:
            raise ValueError("a time has no offset")
        if place := data["place"]:
            channel = Destination(place["server_id"], place["channel_id"])
            place = Place(channel, place["thread_id"], place["audience"])
        return cls(
            id=data["id"],
            text=data["text"],
            created=created,
            askers=tuple(Asker(**each) for each in data["prompted_by"]),
            place=place or None,
            turn_id=data["turn_id"],
        )
