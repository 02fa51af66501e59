"""What plugins are told about a server, and what they tell the host."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from attrs import field, frozen, validators

from host_core.values.places import Channel


@frozen
class Family:
    """A kind of server, recognised by any of `server_names` in its `serverInfo.name`.

    `quirks` names each way in which the plugin reads it more loosely than the specification allows.
    `stanza` is the `[servers.NAME]` table that `mcpl-host init` offers. If merely connecting again
    can cost messages, `connection_hazard` says how, and `mcpl-host check` stays away.
    """

    name: str
    server_names: tuple[str, ...] = field(
        default=(), validator=validators.instance_of((tuple, list))
    )
    quirks: tuple[str, ...] = field(
        default=(), validator=validators.instance_of((tuple, list)), kw_only=True
    )
    stanza: str = field(default="", validator=validators.instance_of(str), kw_only=True)
    connection_hazard: str = field(default="", validator=validators.instance_of(str), kw_only=True)


@frozen(kw_only=True)
class ServerInfo:
    """A server, with a read-only view of the channels that it registers.

    `quirks` are those of its family that the operator has not switched off.
    """

    id: str
    name: str = ""
    version: str = ""
    family: str | None = None
    quirks: frozenset[str] = frozenset()
    channels: Mapping[str, Channel] = field(factory=dict, repr=False)

    def find(self, channel_id: str) -> Channel | None:
        """The channel with this MCPL id, or else the only one with this platform id."""
        if channel_id in self.channels:
            return self.channels[channel_id]
        found = [each for each in self.channels.values() if each.platform_id == channel_id]
        return found[0] if len(found) == 1 else None


@frozen(kw_only=True)
class Manifest:
    """What a server advertises: capability paths, and the paths that each feature set uses."""

    version: str = ""
    capabilities: frozenset[str] = frozenset()
    feature_sets: Mapping[str, tuple[str, ...]] = field(factory=dict)


@frozen(kw_only=True)
class LocalChannel:
    """A channel inside the host's process. It appears as a server of the same `name`.

    Each text that `listen` yields is a direct message from `author`, and is on disk before the
    next is asked for. `post` shows the agent's words.
    """

    name: str
    listen: Callable[[], AsyncIterator[str]]
    post: Callable[[str], Awaitable[None]]
    author: str = "operator"
