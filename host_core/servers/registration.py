"""Takes in a server's channels. Each descriptor is judged on its own."""

import json
from collections.abc import Sequence

from attrs import frozen

from host_core.plugins.hooks import Hooks
from host_core.servers.refusals import Json, Refused, require_at_most
from host_core.servers.registry import Registry
from host_core.servers.server import Server
from host_core.values.capabilities import REGISTER
from host_core.values.inbound import Inbound
from host_core.values.parsing import Invalid
from host_core.wire import shapes
from host_core.wire.peer import Call

MAX_DESCRIPTOR_CHARACTERS = 16 << 10
MAX_BATCH = 50_000


@frozen
class Registration:
    _registry: Registry
    _hooks: Hooks

    def register(self, server: Server, call: Call) -> Json:
        return self._add_all(server, shapes.read(shapes.ChannelList, call.params).channels)

    def change(self, server: Server, call: Call) -> Json:
        changes = shapes.read(shapes.ChannelChanges, call.params)
        self._registry.remove(server, set(filter(None, map(shapes.optional_id, changes.removed))))
        return self._add_all(server, [*changes.added, *changes.updated])

    def list(self, server: Server, call: Call) -> Json:
        listed = () if call.id is None else server.channels.values()
        return {"channels": [shapes.descriptor(channel) for channel in listed]}

    def infer(self, server: Server, message: Inbound, channel_id: str) -> None:
        """Registers a channel that only a message names, if its server's plugin describes it."""
        found = server.may(REGISTER, channel_id) and self._hooks.find_channel(server.info, message)
        if found and self._make_room(server, channel_id):
            self._registry.add(server, found, inferred=True)

    def _add_all(self, server: Server, descriptors: Sequence[object]) -> Json:
        require_at_most(max(MAX_BATCH, server.settings.max_channels), descriptors)
        results = []
        for raw in descriptors:
            result = {"id": shapes.member(raw, "id"), "accepted": True}
            try:
                self._add(server, raw)
            except Refused as refusal:
                result |= refusal.result(server, f"channel {result['id']}")
            results.append(result)
        return {"results": results}

    def _add(self, server: Server, raw: object) -> None:
        if len(json.dumps(raw, ensure_ascii=False)) > MAX_DESCRIPTOR_CHARACTERS:
            raise Refused("too_large", f"it has over {MAX_DESCRIPTOR_CHARACTERS} characters")
        try:
            channel = shapes.read(shapes.Descriptor, raw).channel(server.id)
        except Invalid as error:
            raise Refused("invalid", str(error)) from None
        if not server.may(REGISTER, channel.id):
            raise Refused("not_permitted", "capability_denied")
        if not self._make_room(server, channel.id):
            most = server.settings.max_channels
            raise Refused("too_large", f"the host's max_channels for this server is {most}")
        self._registry.add(server, self._hooks.read_channel(server.info, channel))

    def _make_room(self, server: Server, channel_id: str) -> bool:
        """The oldest inferred channel gives way. Its next message brings it back."""
        if channel_id in server.channels:
            return True
        while len(server.channels) >= server.settings.max_channels and server.inferred:
            self._registry.remove(server, [next(iter(server.inferred))])
        return len(server.channels) < server.settings.max_channels
