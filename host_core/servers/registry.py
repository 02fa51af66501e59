"""Tracks which servers are connected and which channels each has registered.

The channels are also stored, so that words can be addressed and queued while a server is away.
"""

from collections.abc import Collection, Iterable, Iterator, Mapping

from host_core.servers.server import Server
from host_core.store import servers as stored
from host_core.store.database import Db, Store
from host_core.tasks import Signal
from host_core.values.capabilities import PUBLISH, REGISTER
from host_core.values.places import Channel, Destination
from host_core.values.targets import NameIndex


class ServerRegistry:
    """The servers and their channels. `changed` fires when a connection, grant or channel does.

    `stored_channels` are those from the last run, each with whether it was inferred.
    """

    def __init__(
        self,
        servers: Mapping[str, Server],
        store: Store,
        stored_channels: Iterable[tuple[Channel, bool]] = (),
    ) -> None:
        self._writer = _ChannelWriter(store)
        self.servers: dict[str, Server] = {}
        self.changed = Signal()
        self._names: dict[str, NameIndex] = {}
        self._queued: dict[str, Signal] = {}
        self._to_open: dict[str, dict[str, None]] = {}
        self._of_absent_servers: dict[str, list[tuple[Channel, bool]]] = {}
        """The stored channels of servers that are not in the settings, which a reload may add."""

        for channel, is_inferred in stored_channels:
            self._of_absent_servers.setdefault(channel.server_id, []).append((channel, is_inferred))
        for server in servers.values():
            self.add_server(server)

    def add_server(self, server: Server) -> None:
        """Adds a server. If it replaces a disconnected one, it takes over that one's channels."""
        if replaced := self.servers.get(server.id):
            server.pacer = replaced.pacer  # The platform still counts the earlier requests.
        self._set_channels_aside(server.id)
        for channel, is_inferred in self._of_absent_servers.pop(server.id, ()):
            is_kept = is_inferred or channel.opens_by_id
            (server.inferred if is_kept else server.last_seen)[channel.id] = channel
        self.servers[server.id] = server
        self._queued[server.id], self._to_open[server.id] = Signal(), {}
        self.changed.follow(server.grant_changed)
        self.changed.fire()

    def remove_server(self, server_id: str) -> None:
        """Removes a server that is disconnected."""
        self._set_channels_aside(server_id)
        del self.servers[server_id], self._queued[server_id], self._to_open[server_id]
        self.changed.fire()

    def _set_channels_aside(self, server_id: str) -> None:
        self._names.pop(server_id, None)
        if server := self.servers.get(server_id):
            self._of_absent_servers[server_id] = [
                *((channel, False) for channel in server.last_seen.values()),
                *((channel, True) for channel in server.inferred.values()),
            ]

    async def run(self) -> None:
        """Writes changes of channels to the store."""
        await self._writer.run()

    def all(self) -> list[Channel]:
        return [channel for server in self.servers.values() for channel in server.channels.values()]

    def instructions(self) -> dict[str, str]:
        """Returns what each server says about using it, unless all of its tools are denied."""
        speaking = (server for server in self.servers.values() if server.instructions)
        return {s.id: s.instructions for s in speaking if s.offered_tools or not s.tools}

    def addressable(self) -> list[Channel]:
        """Returns the registered channels, and the last known channels of servers that are away."""
        return [c for server in self.servers.values() for c in _addressable(server).values()]

    def candidates_for(self, target: str) -> Iterator[Channel]:
        """Yields every addressable channel that a target could mean, and perhaps a few others.

        It uses an index, to avoid scanning every channel.
        """
        for server in self.servers.values():
            if server.id not in self._names:
                known = server.channels, server.last_seen, server.inferred
                self._names[server.id] = NameIndex(c for each in known for c in each.values())
            if ids := self._names[server.id].ids_for(target):
                yield from filter(None, map(_addressable(server).get, ids))

    def is_expected_back(self, destination: Destination) -> bool:
        """Whether a channel's server is away, and words for it can be posted once it is back."""
        server = self.servers.get(destination.server_id)
        if server is None or not _is_away(server):
            return False
        if server.is_connected and destination.channel_id in server.channels:
            return False
        last_seen = server.last_seen.get(destination.channel_id)
        is_denied = server.restrictions.denies(PUBLISH, destination.channel_id)
        return not (is_denied or (last_seen and last_seen.inbound_only))

    def get(self, destination: Destination) -> Channel | None:
        server = self.servers.get(destination.server_id)
        return server.channels.get(destination.channel_id) if server else None

    def granted(self, destination: Destination, capability: str) -> bool:
        """Whether a channel is registered, and its server holds this capability there."""
        registered = self.get(destination) is not None
        return registered and self.servers[destination.server_id].may(
            capability, destination.channel_id
        )

    def is_inferred(self, destination: Destination) -> bool:
        server = self.servers.get(destination.server_id)
        return server is not None and destination.channel_id in server.inferred

    def why_unwritable(self, destination: Destination) -> str | None:
        """Returns why nothing can be posted to a channel now, or None if something can."""
        server = self.servers.get(destination.server_id)
        if server is None or not server.is_connected:
            return f"server {destination.server_id!r} is not connected"
        if (channel := self.get(destination)) is None:
            return f"{destination} is not registered"
        if channel.inbound_only:
            return f"{destination} is inbound-only"
        return None

    def add(self, server: Server, channel: Channel, *, inferred: bool = False) -> None:
        """Registers a channel, or updates it."""
        if inferred:
            server.last_seen.pop(channel.id, None)
            server.inferred[channel.id] = channel
            self._writer.save_inferred(channel)
        else:
            if server.inferred.pop(channel.id, None) or channel.id not in server.channels:
                self._queue(channel.destination)
            server.has_registered = True
            self._writer.save(server, channel)
        server.channels[channel.id] = channel
        self._names.pop(server.id, None)
        self.changed.fire()

    def remove(self, server: Server, channel_ids: Collection[str]) -> None:
        for channel_id in channel_ids:
            server.channels.pop(channel_id, None)
            self._to_open[server.id].pop(channel_id, None)
        self._writer.forget(server, channel_ids)
        self.changed.fire()

    def disconnect(self, server: Server) -> None:
        """Unregisters a server's channels when its connection ends.

        One that `opens_by_id` is kept as an inferred one, since the server may not list it again.
        """
        for channel in [each for each in server.last_seen.values() if each.opens_by_id]:
            server.inferred[channel.id] = server.last_seen.pop(channel.id)
        if server.has_registered:
            self._writer.forget(server, server.last_seen.keys() - server.channels.keys())
        server.channels.clear()
        self._to_open[server.id].clear()
        self.changed.fire()
        server.disconnect()

    def mark_ready(self, server: Server) -> None:
        """Records that a server is ready for use, and registers its inferred channels again."""
        self.restore_inferred(server)
        server.set_ready(True)
        self.changed.fire()

    def restore_inferred(self, server: Server) -> None:
        """Registers, on a new connection, the channels that were inferred on earlier ones."""
        for channel in server.inferred.values():
            if channel.id not in server.channels and server.may(REGISTER, channel.id):
                server.channels[channel.id] = channel
                if channel.opens_by_id:
                    self._queue(channel.destination)

    async def wait_for_channels(self, server: Server) -> None:
        """Waits until a server has registered at least one channel."""
        await self.changed.until(lambda: server.channels)

    async def wait_attempted(self) -> None:
        """Waits until every server has connected, or has failed to at least once."""
        await self.changed.until(lambda: all(each.attempted for each in self.servers.values()))

    def queue_for_opening(self, destination: Destination) -> None:
        """Makes `next_to_open` return this channel once more."""
        if self.get(destination):
            self._queue(destination)

    async def next_to_open(self, server: Server) -> Channel:
        """Waits for a server's next channel that is newly registered, or queued for opening."""
        to_open = self._to_open[server.id]
        await self._queued[server.id].until(lambda: to_open)
        del to_open[channel_id := next(iter(to_open))]
        return server.channels[channel_id]

    def _queue(self, destination: Destination) -> None:
        self._to_open[destination.server_id][destination.channel_id] = None
        self._queued[destination.server_id].fire()


def _addressable(server: Server) -> Mapping[str, Channel]:
    if _is_away(server):
        return server.inferred | server.last_seen | dict(server.channels)
    return server.channels


def _is_away(server: Server) -> bool:
    """Whether a server is disconnected or not yet usable, and the host will keep trying.

    Some servers register their channels only after they have logged in to their platform, so a
    server that had channels before counts as away until it registers one.
    """
    owes_channels = REGISTER in server.grant and bool(server.last_seen)
    is_back = server.is_connected and server.ready and (server.has_registered or not owes_channels)
    return not (is_back or server.is_abandoned)


class _ChannelWriter:
    """Writes channels to the store in the background.

    Only the latest state of each is written, so a flood of changes cannot pile up.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: dict[Destination, Channel | None] = {}
        self._changed = Signal()

    def save(self, server: Server, channel: Channel) -> None:
        if server.last_seen.get(channel.id) != channel:
            server.last_seen[channel.id] = self._unsaved[channel.destination] = channel
            self._changed.fire()

    def save_inferred(self, channel: Channel) -> None:
        """Writes at once, so that the channel is on disk with the message to be answered there."""
        self._unsaved.pop(channel.destination, None)
        self._store.submit(stored.keep_channel, channel, inferred=True)

    def forget(self, server: Server, channel_ids: Iterable[str]) -> None:
        for channel_id in channel_ids:
            if server.last_seen.pop(channel_id, None) or server.inferred.pop(channel_id, None):
                self._unsaved[Destination(server.id, channel_id)] = None
        self._changed.fire()

    async def run(self) -> None:
        try:
            while True:
                await self._changed.until(lambda: self._unsaved)
                changes, self._unsaved = self._unsaved, {}
                await self._store.run_until_stored(_save, changes)
        finally:
            self._store.submit(_save, self._unsaved)


def _save(db: Db, changes: Mapping[Destination, Channel | None]) -> None:
    for destination, channel in changes.items():
        if channel:
            stored.keep_channel(db, channel, inferred=False)
        else:
            stored.forget_channel(db, destination)
