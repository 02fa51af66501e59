"""Every hook that a plugin can implement.

A hook is a plain function marked with `@hookimpl`. It takes any of the arguments listed here, by
name, and is never `async`: work that needs I/O is returned as an async callable. Returning None
means "no opinion". Plugins are asked in the operator's order, or else by name, and the built-in
ones last. A plugin that names families is asked only about servers of those families.

Plugins describe and propose. Only the kernel sends.
"""

from collections.abc import Awaitable, Callable, Iterable
from typing import TYPE_CHECKING

import pluggy

from host_core.values.content import Block, ToolCall, ToolResult
from host_core.values.context import PluginContext
from host_core.values.events import Published, PublishedComplete
from host_core.values.history import Purpose
from host_core.values.inbound import Inbound, WakeAction
from host_core.values.limits import Limits
from host_core.values.model import ModelProvider
from host_core.values.places import Channel, Destination, Place
from host_core.values.servers import Family, LocalChannel, Manifest, ServerInfo
from host_core.values.speech import Carrier, PublishWith, Routing, RoutingMode, Segment, SendOutcome
from host_core.values.tools import Tool
from send_tool_specs import SendTool

if TYPE_CHECKING:
    import click

hookspec = pluggy.HookspecMarker("mcpl_host")
hookimpl = pluggy.HookimplMarker("mcpl_host")


# What a plugin brings. Each is asked once, and a failure stops start-up.


@hookspec
def mcpl_settings() -> type | None:
    """An attrs class or dataclass against which `[plugins.NAME]` is validated."""


@hookspec
def mcpl_send_tools(context: PluginContext) -> Iterable[SendTool] | None:
    """Which calls carry the agent's words, in which arguments, and do they silence?"""


@hookspec
def mcpl_families(context: PluginContext) -> Iterable[Family] | None:
    """Which servers are this plugin's?"""


@hookspec
def mcpl_routing_modes(context: PluginContext) -> Iterable[RoutingMode] | None:
    """Values for `speech.routing`. `mcpl_route` carries them out."""


@hookspec
def mcpl_tools(context: PluginContext) -> Iterable[Tool] | None:
    """Tools that run in the host."""


@hookspec
def mcpl_models(context: PluginContext) -> Iterable[ModelProvider] | None:
    """Values for `model.provider`."""


@hookspec
def mcpl_channels(context: PluginContext) -> Iterable[LocalChannel] | None:
    """Channels inside the host's process, such as the terminal."""


@hookspec
def mcpl_services(context: PluginContext) -> Iterable[Callable[[], Awaitable[None]]] | None:
    """Work that runs beside the host until it stops. One that raises is reported, not restarted."""


@hookspec
def mcpl_commands() -> "Iterable[click.Command] | None":
    """Subcommands of `mcpl-host`."""


# Reading a server's dialect. Each plugin is given what the one before it returned.


@hookspec
def mcpl_read_manifest(
    server: ServerInfo, manifest: Manifest, context: PluginContext
) -> Manifest | None:
    """What the server really offers, before the operator's policy applies.

    If it raises, the manifest stands as the server wrote it.
    """


@hookspec
def mcpl_read_channel(
    server: ServerInfo, channel: Channel, context: PluginContext
) -> Channel | None:
    """A descriptor as the host should read it. Its server and id cannot change.

    If it raises, the descriptor stands as the server wrote it.
    """


@hookspec
def mcpl_read_message(
    server: ServerInfo, message: Inbound, context: PluginContext
) -> Inbound | None:
    """A message as the host should read it: its place, tags, author and content.

    If it raises, the message is kept, with no place to answer it.
    """


@hookspec
def mcpl_find_channel(
    server: ServerInfo, message: Inbound, context: PluginContext
) -> Channel | None:
    """A descriptor for the channel that a message names and its server never registered.

    The first answer is registered, if the grant lets that server register channels. Such a
    channel is posted to but never opened, and is remembered across restarts.
    """


# Decisions. Unless it says otherwise, the first answer wins.


@hookspec
def mcpl_wake(server: ServerInfo, message: Inbound, context: PluginContext) -> WakeAction | None:
    """Does this message start a turn? Asked when none of the operator's rules matches.

    If it raises, the next plugin is asked, and in the end the default rules.
    """


@hookspec
def mcpl_guard(server: ServerInfo | None, call: ToolCall, context: PluginContext) -> str | None:
    """A reason to refuse this call, which the model reads. A host tool has no `server`.

    If it raises, the call is refused.
    """


@hookspec
def mcpl_route(segment: Segment, context: PluginContext) -> Routing | None:
    """Where do these words go, or are they held?

    If it raises, or nobody answers, they become a draft.
    """


@hookspec
def mcpl_follow(server: ServerInfo, place: Place, context: PluginContext) -> Place | None:
    """Where do words for this place go, now that its channel is gone? Its audience cannot change.

    If it raises, or nobody answers, they become a draft.
    """


@hookspec
def mcpl_limits(server: ServerInfo, call: ToolCall | None, context: PluginContext) -> Limits | None:
    """How long may this be, and how soon? With no `call`, it is words that the host posts.

    A send whose words are over the length is made once for each part, with its other arguments as
    they are. Any call with a pace keeps to it, and to its written order among the round's sends.
    If it raises, nothing is sent.
    """


@hookspec
def mcpl_carry(
    server: ServerInfo, place: Place, text: str, reply_to: str | None, context: PluginContext
) -> Carrier | PublishWith | str | None:
    """How is this place reached, if not by a plain publish? A string says why it cannot be.

    It is also asked with no text, only to learn whether the server would pick the thread.
    `reply_to` is the id of the message being answered, if the place is that message's thread. A
    place with an audience can be reached only by a `Carrier`. If it raises, nothing is sent and
    prose becomes a draft.
    """


@hookspec
def mcpl_aim(
    server: ServerInfo, call: ToolCall, context: PluginContext
) -> Place | Destination | None:
    """Where is this send aimed? Asked before the call, to catch repeats and inbound-only channels.

    If it raises, the aim is unknown.
    """


@hookspec
def mcpl_read_send(
    server: ServerInfo, call: ToolCall, result: ToolResult | None, context: PluginContext
) -> SendOutcome | None:
    """Did this send post, and where? `result` is None if the server never answered.

    Prose is held wherever a silencing send posted or may have. If it raises, the send may have
    posted anywhere on that server.
    """


@hookspec
def mcpl_may_stream(
    server: ServerInfo, place: Place, started: tuple[Destination, ...], context: PluginContext
) -> bool | None:
    """May a stream start at this place? `started` is where this inference streams on this server.

    One False is a veto. If it raises, no stream starts.
    """


@hookspec
def mcpl_watch_stream(
    server: ServerInfo, event: Published | PublishedComplete, context: PluginContext
) -> None:
    """Every plugin sees each chunk and complete. It must not block.

    If it raises, it is not called again.
    """


@hookspec
def mcpl_give_up(server: ServerInfo, code: int, message: str, context: PluginContext) -> str | None:
    """A reason never to connect again, after this error answered `initialize`.

    A server that has never said who it is has no family, and every plugin is asked about it.
    If it raises, the host tries again as usual.
    """


@hookspec
def mcpl_render(block: Block, purpose: Purpose, context: PluginContext) -> str | None:
    """How does this block read in history? An empty string leaves it out.

    It is called in worker threads. Its answer is indexed, so it may depend only on the block, the
    plugin's settings and, for a call, the send-tool table.

    If it raises, the next plugin is asked, and in the end the default form is used.
    """
