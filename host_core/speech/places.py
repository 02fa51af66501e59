"""Works out which place the agent means, and where words for that place will really land."""

from collections.abc import Callable, Iterable

from attrs import frozen

from host_core.plugins.hooks import Hooks
from host_core.servers.registry import ServerRegistry
from host_core.values import targets
from host_core.values.errors import UnknownTarget
from host_core.values.places import Channel, Destination, Place, Room


@frozen
class PlaceResolver:
    """Looks places up in the registry, with the help of each server's plugin.

    A turn has a resolver of its own, which knows the rooms that it `can_read`.
    """

    _registry: ServerRegistry
    _hooks: Hooks
    _can_read: Callable[[Room], bool] = lambda room: True

    def resolve(
        self,
        target: str,
        turn_place: Place | None,
        server_id: str | None = None,
        *,
        readable: bool = False,
    ) -> Place:
        """Returns the place that a target means, or raises `UnknownTarget`.

        A name for the turn's own channel means the turn's place, so a reply stays in its thread.
        A channel that cannot be read is found only if the target names it alone and it need not be
        `readable`. No error mentions one.
        """
        own_channel = None
        if turn_place and server_id in (None, turn_place.server_id):
            was, turn_place = turn_place, self.follow(turn_place)
            person = (was.audience or "").casefold()
            names_the_person = person and target.casefold() in (f"@{person}", f"<@{person}>")
            if names_the_person or (turn_place != was and target == was.channel_id):
                return turn_place
            own_channel = turn_place.destination
        channels = _on_server(server_id, self._registry.candidates_for(target))
        if readable or len(targets.matching(target, channels, own_channel)) != 1:
            channels = self._readable(channels)
        if not targets.matching(target, channels, own_channel):
            # This will fail, and the error should suggest names from among all the channels.
            channels = self._readable(_on_server(server_id, self._registry.addressable()))
        found = targets.resolve(target, channels, own_channel).destination
        return turn_place if turn_place and found == own_channel else Place(found)

    def resolve_writable(self, turn_place: Place | None, target: str) -> Place:
        """Like `resolve`, but refuses a place where words can be neither posted nor queued."""
        place = self.resolve(target, turn_place)
        obstacle = self._registry.why_unwritable(place.destination)
        if obstacle and not self._registry.is_expected_back(place.destination):
            raise UnknownTarget(obstacle)
        return place

    def follow(self, place: Place) -> Place:
        """Returns where a place is now, if its channel has gone and a plugin knows where to."""
        server = self._registry.servers.get(place.server_id)
        if server is None or place.channel_id in server.channels:
            return place
        return self._hooks.follow(server.info, place) or place

    def landing(self, place: Place) -> Place | Destination:
        """Returns where words for a place will land: just its channel, if the server picks the
        thread.
        """
        channel = self._registry.get(place.destination)
        if channel is None or channel.targets_threads or place.audience is not None:
            return place
        server = self._registry.servers[place.server_id]
        return place if self._hooks.carry(server.info, place, "", None) else place.destination

    def caveat(self, place: Place | None) -> str:
        """Returns what the model should know before it answers in a place, if anything."""
        channel = self._registry.get(place.destination) if place else None
        if place is None or channel is None:
            return ""
        if channel.inbound_only:
            return "That channel is inbound-only, so nothing can be posted there."
        if place.thread_id and self.landing(place) != place:
            return "Its server may choose the thread in which a reply lands."
        return ""

    def _readable(self, channels: Iterable[Channel]) -> list[Channel]:
        return [each for each in channels if self._can_read(Room.of(each.destination))]


def _on_server(server_id: str | None, channels: Iterable[Channel]) -> list[Channel]:
    return [each for each in channels if server_id in (None, each.server_id)]
