"""The values that describe servers and their families to plugins."""

from collections.abc import AsyncIterator, Awaitable, Callable, Mapping

from attrs import field, frozen, validators

from host_core.values.places import Channel


@frozen
class Family:
    """A kind of server that a plugin supports.

    A server belongs to it if its `serverInfo.name` is one of `server_names`. `quirks` names the
    ways in which the plugin departs from the specification for these servers, so that the operator
    can switch each off. `stanza` is the text of the `[servers.NAME]` table that `mcpl-host init`
    writes. If a second connection to such a server can lose messages, `connection_hazard` says how,
    and `mcpl-host check` does not connect. `install` tells an operator whose `command` was not
    found how to install the server. `destructive_tools` has globs on the server's own names for the
    tools that `class:destructive` is to match, besides those that the server marks itself.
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
    install: str = field(default="", validator=validators.instance_of(str), kw_only=True)
    destructive_tools: tuple[str, ...] = field(
        default=(), validator=validators.instance_of((tuple, list)), kw_only=True
    )


@frozen(kw_only=True)
class ServerInfo:
    """A server, with a read-only view of the channels that it has registered.

    `quirks` are those of its family that the operator has not switched off.
    """

    id: str
    name: str = ""
    version: str = ""
    family: str | None = None
    quirks: frozenset[str] = frozenset()
    channels: Mapping[str, Channel] = field(factory=dict, repr=False)

    def find(self, channel_id: str) -> Channel | None:
        """Returns the channel with this MCPL id, or else the only one with this platform id."""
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
    """A channel inside the host's process. It appears as a server with the same `name`.

    Each text that `listen` yields is a direct message from `author`, and is stored before the host
    asks for the next. The host calls `post` with the agent's words. Set `is_bot` if the author is a
    program or another agent, so that `agent.max_bot_turns` stops an endless exchange with it. Set
    `is_owner` only if nobody but the operator can write there. Its author is then an owner.
    """

    name: str
    listen: Callable[[], AsyncIterator[str]]
    post: Callable[[str], Awaitable[None]]
    author: str = "operator"
    is_bot: bool = False
    is_owner: bool = False
