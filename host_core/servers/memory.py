"""Keeps each server's latest channels in the store."""

from collections.abc import Iterable, Mapping
from contextlib import suppress

from host_core.history import servers as stored
from host_core.history.store import Db, Store, StoreError
from host_core.servers.server import Server
from host_core.tasks import Signal
from host_core.values.places import Channel, Destination


class ChannelMemory:
    """Only the latest of a channel's changes is written, so a flood of them cannot pile up."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._unsaved: dict[Destination, Channel | None] = {}
        self._changed = Signal()

    async def recall(self, servers: Mapping[str, Server]) -> None:
        for channel, is_inferred in await self._store.run(stored.last_channels):
            if server := servers.get(channel.server_id):
                (server.inferred if is_inferred else server.remembered)[channel.id] = channel

    def keep(self, server: Server, channel: Channel) -> None:
        if server.remembered.get(channel.id) != channel:
            server.remembered[channel.id] = self._unsaved[channel.destination] = channel
            self._changed.fire()

    def keep_inferred(self, channel: Channel) -> None:
        """At once, so that it is on disk with the message that will be answered there."""
        self._unsaved.pop(channel.destination, None)
        self._store.submit(stored.keep_channel, channel, inferred=True)

    def forget(self, server: Server, channel_ids: Iterable[str]) -> None:
        for channel_id in channel_ids:
            if server.remembered.pop(channel_id, None) or server.inferred.pop(channel_id, None):
                self._unsaved[Destination(server.id, channel_id)] = None
        self._changed.fire()

    async def run(self) -> None:
        try:
            while True:
                await self._changed.until(lambda: self._unsaved)
                changes, self._unsaved = self._unsaved, {}
                with suppress(StoreError):
                    await self._store.run(_save, changes)
        finally:
            self._store.submit(_save, self._unsaved)


def _save(db: Db, changes: Mapping[Destination, Channel | None]) -> None:
    for destination, channel in changes.items():
        if channel:
            stored.keep_channel(db, channel, inferred=False)
        else:
            stored.forget_channel(db, destination)
