"""Where words can go, and who can hear them: channels, destinations, places and rooms."""

from collections.abc import Mapping
from typing import Any, Literal, Self

from attrs import field, frozen, validators


@frozen
class Destination:
    """A channel on one server. The server is part of it because channel ids are not unique."""

    server_id: str
    channel_id: str

    def __str__(self) -> str:
        return f"channel {self.channel_id!r} on server {self.server_id!r}"


@frozen
class Place:
    """One conversation: a channel's root, or a thread in it.

    With an `audience`, the conversation is private to that one person, as a whisper is.
    """

    destination: Destination
    thread_id: str | None = None
    audience: str | None = None

    @property
    def server_id(self) -> str:
        return self.destination.server_id

    @property
    def channel_id(self) -> str:
        return self.destination.channel_id

    def __str__(self) -> str:
        thread = f"thread {self.thread_id!r} of " if self.thread_id else ""
        audience = f"{self.audience!r} alone in " if self.audience else ""
        return f"{audience}{thread}{self.destination}"


def destination_of(where: Place | Destination) -> Destination:
    return where.destination if isinstance(where, Place) else where


def place_of(where: Place | Destination) -> Place:
    """Returns a place. A bare destination stands for the root of its channel."""
    return where if isinstance(where, Place) else Place(where)


def audience_of(where: Place | Destination | None) -> str | None:
    return where.audience if isinstance(where, Place) else None


@frozen
class Room:
    """The smallest unit of privacy: a channel with its threads, or one person's whispers in it.

    A room with no channel holds a server's events that name none.
    """

    server_id: str
    channel_id: str | None = None
    audience: str | None = None

    @classmethod
    def of(cls, where: Place | Destination) -> Self:
        return cls(where.server_id, where.channel_id, audience_of(where))


@frozen
class Conversation:
    """What one turn answers: a place, or a server's wakes that have no place.

    An event that has no place can still name a channel that is not registered (`unknown_room`), or
    be private (`private_with` is then its author's id, or ""). Such events form conversations of
    their own, which are never answered at `agent.home`.
    """

    server_id: str
    place: Place | None
    unknown_room: str | None = None
    private_with: str | None = None

    @property
    def room(self) -> Room:
        if self.place:
            return Room.of(self.place)
        return Room(self.server_id, self.unknown_room, self.private_with)

    def __str__(self) -> str:
        return str(self.place or f"no channel, on server {self.server_id!r}")


_optional_id: Any = validators.optional(validators.instance_of(str))


@frozen(kw_only=True)
class Privacy:
    """What a plugin knows about who can hear a channel.

    `is_private` is None in doubt. A channel that is really a thread of another has that one's id
    as `parent_id`. If it may be a thread and its parent is unknown, `parent_prefix` is how the id
    of every possible parent starts.
    """

    is_private: bool | None = field(validator=validators.optional(validators.instance_of(bool)))
    parent_id: str | None = field(default=None, validator=_optional_id)
    parent_prefix: str | None = field(default=None, validator=_optional_id)


@frozen(kw_only=True)
class Channel:
    """A channel as its server describes it.

    `longest_history` is how many past messages the server can send when the channel is opened.
    A plugin sets `opens_by_id` on a channel that exists even when its server does not list it, such
    as a thread. The host then keeps it across connections, and opens it by its id.
    """

    server_id: str
    id: str
    type: str = ""
    label: str = ""
    direction: Literal["inbound", "outbound", "bidirectional"] = "bidirectional"
    address: Any = None
    metadata: Mapping[str, Any] = field(factory=dict)
    initially_open: bool = False
    publish_target: str | None = None
    longest_history: int = 0
    opens_by_id: bool = False

    @property
    def destination(self) -> Destination:
        return Destination(self.server_id, self.id)

    @property
    def inbound_only(self) -> bool:
        return self.direction == "inbound"

    @property
    def targets_threads(self) -> bool:
        """Whether a publish lands in exactly the thread that it names, or fails (MCPL RFC-011)."""
        return self.publish_target == "exact"

    @property
    def platform_id(self) -> str | None:
        """The platform's own id for the channel, if the address gives one."""
        found = self.address.get("channelId") if isinstance(self.address, Mapping) else None
        return None if found is None else str(found)
