"""Which server registers which channel, right now."""

from collections.abc import Collection, Iterator, Mapping

from host_core.servers.memory import ChannelMemory
from host_core.servers.server import Server
from host_core.servers.targets import Names
from host_core.tasks import Signal
from host_core.values.capabilities import PUBLISH, REGISTER
from host_core.values.places import Channel, Destination


class Registry:
    def __init__(self, servers: Mapping[str, Server], memory: ChannelMemory) -> None:
        self._memory = memory
        self.servers = servers
        self.changed = Signal()
        self._names: dict[str, Names] = {}
        self._freshened = {server_id: Signal() for server_id in servers}
        self._fresh: dict[str, dict[str, None]] = {server_id: {} for server_id in servers}

    def all(self) -> list[Channel]:
        return [channel for server in self.servers.values() for channel in server.channels.values()]

    def addressable(self) -> list[Channel]:
        """Those too that a server had before it went away."""
        return [c for server in self.servers.values() for c in _addressable(server).values()]

    def perhaps_called(self, target: str) -> Iterator[Channel]:
        """Of the addressable ones, a few that include all that this target matches."""
        for server in self.servers.values():
            if server.id not in self._names:
                known = server.channels, server.remembered, server.inferred
                self._names[server.id] = Names(c for each in known for c in each.values())
            if ids := self._names[server.id].ids_for(target):
                yield from filter(None, map(_addressable(server).get, ids))

    def is_awaited(self, destination: Destination) -> bool:
        """Whether words for it may yet be posted, once its server is back."""
        server = self.servers.get(destination.server_id)
        if server is None or not _is_away(server):
            return False
        if server.is_connected and destination.channel_id in server.channels:
            return False
        last_seen = server.remembered.get(destination.channel_id)
        is_denied = server.permissions.denies(PUBLISH, destination.channel_id)
        return not (is_denied or (last_seen and last_seen.inbound_only))

    def get(self, destination: Destination) -> Channel | None:
        server = self.servers.get(destination.server_id)
        return server.channels.get(destination.channel_id) if server else None

    def granted(self, destination: Destination, capability: str) -> bool:
        """Whether its server registers this channel, and holds this capability there."""
        registered = self.get(destination) is not None
        return registered and self.servers[destination.server_id].may(
            capability, destination.channel_id
        )

    def is_inferred(self, destination: Destination) -> bool:
        server = self.servers.get(destination.server_id)
        return server is not None and destination.channel_id in server.inferred

    def why_unwritable(self, destination: Destination) -> str | None:
        server = self.servers.get(destination.server_id)
        if server is None or not server.is_connected:
            return f"server {destination.server_id!r} is not connected"
        if (channel := self.get(destination)) is None:
            return f"{destination} is not registered"
        if channel.inbound_only:
            return f"{destination} is inbound-only"
        return None

    def add(self, server: Server, channel: Channel, *, inferred: bool = False) -> None:
        if inferred:
            server.remembered.pop(channel.id, None)
            server.inferred[channel.id] = channel
            self._memory.keep_inferred(channel)
        else:
            if server.inferred.pop(channel.id, None) or channel.id not in server.channels:
                self._freshen(channel.destination)
            server.has_registered = True
            self._memory.keep(server, channel)
        server.channels[channel.id] = channel
        self._names.pop(server.id, None)
        self.changed.fire()

    def remove(self, server: Server, channel_ids: Collection[str]) -> None:
        for channel_id in channel_ids:
            server.channels.pop(channel_id, None)
            self._fresh[server.id].pop(channel_id, None)
        self._memory.forget(server, channel_ids)
        self.changed.fire()

    def disconnect(self, server: Server) -> None:
        if server.has_registered:
            self._memory.forget(server, server.remembered.keys() - server.channels.keys())
        server.channels.clear()
        self._fresh[server.id].clear()
        self.changed.fire()
        server.disconnect()

    def restore_inferred(self, server: Server) -> None:
        for channel in server.inferred.values():
            if server.may(REGISTER, channel.id):
                server.channels[channel.id] = channel

    def refresh(self, destination: Destination) -> None:
        if self.get(destination):
            self._freshen(destination)

    async def next_fresh(self, server: Server) -> Channel:
        """Each channel, once for each time that it comes to be registered or is refreshed."""
        fresh = self._fresh[server.id]
        await self._freshened[server.id].until(lambda: fresh)
        del fresh[channel_id := next(iter(fresh))]
        return server.channels[channel_id]

    def _freshen(self, destination: Destination) -> None:
        self._fresh[destination.server_id][destination.channel_id] = None
        self._freshened[destination.server_id].fire()


def _addressable(server: Server) -> Mapping[str, Channel]:
    if _is_away(server):
        return server.inferred | server.remembered | dict(server.channels)
    return server.channels


def _is_away(server: Server) -> bool:
    """Some register their channels only once they have logged in to their platform."""
    owes_channels = REGISTER in server.grant and bool(server.remembered)
    is_back = server.is_connected and server.ready and (server.has_registered or not owes_channels)
    return not (is_back or server.is_abandoned)
