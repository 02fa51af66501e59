"""Which server registers which channel, right now."""

from collections.abc import Callable, Iterable, Mapping

from host_core.servers.server import Server
from host_core.tasks import Signal
from host_core.values.places import Channel, Destination


class Registry:
    def __init__(
        self, servers: Mapping[str, Server], remember: Callable[[Channel], object]
    ) -> None:
        self._remember = remember
        self.servers = servers
        self.changed = Signal()
        self._fresh: dict[str, dict[str, None]] = {server_id: {} for server_id in servers}

    def all(self) -> list[Channel]:
        return [channel for server in self.servers.values() for channel in server.channels.values()]

    def get(self, destination: Destination) -> Channel | None:
        server = self.servers.get(destination.server_id)
        return server.channels.get(destination.channel_id) if server else None

    def granted(self, destination: Destination, capability: str) -> bool:
        """Whether its server registers this channel, and holds this capability."""
        registered = self.get(destination) is not None
        return registered and capability in self.servers[destination.server_id].grant

    def is_inferred(self, destination: Destination) -> bool:
        server = self.servers.get(destination.server_id)
        return server is not None and destination.channel_id in server.inferred

    def why_unwritable(self, destination: Destination) -> str | None:
        server = self.servers.get(destination.server_id)
        if server is None or server.peer is None:
            return f"server {destination.server_id!r} is not connected"
        if (channel := self.get(destination)) is None:
            return f"{destination} is not registered"
        if channel.inbound_only:
            return f"{destination} is inbound-only"
        return None

    def add(self, server: Server, channel: Channel, *, inferred: bool = False) -> None:
        if inferred:
            server.inferred[channel.id] = channel
        elif channel.id not in server.channels or channel.id in server.inferred:
            server.inferred.pop(channel.id, None)
            self._fresh[server.id][channel.id] = None
        server.channels[channel.id] = channel
        self._remember(channel)
        self.changed.fire()

    def remove(self, server: Server, channel_ids: Iterable[str]) -> None:
        for channel_id in channel_ids:
            server.channels.pop(channel_id, None)
            server.inferred.pop(channel_id, None)
            self._fresh[server.id].pop(channel_id, None)
        self.changed.fire()

    def disconnect(self, server: Server) -> None:
        server.channels.clear()
        self._fresh[server.id].clear()
        self.changed.fire()
        server.disconnect()

    def restore_inferred(self, server: Server) -> None:
        if "channels.register" in server.grant:
            server.channels.update(server.inferred)

    def refresh(self, destination: Destination) -> None:
        if self.get(destination):
            self._fresh[destination.server_id][destination.channel_id] = None
            self.changed.fire()

    async def next_fresh(self, server: Server) -> Channel:
        """Each channel, once for each time that it comes to be registered or is refreshed."""
        fresh = self._fresh[server.id]
        await self.changed.until(lambda: fresh)
        del fresh[channel_id := next(iter(fresh))]
        return server.channels[channel_id]
