"""Every hook that a plugin can implement, and the rule by which the host calls each.

A plugin implements a hook with a plain function marked `@hookimpl`. The function takes any of the
arguments listed here, by name. It is never `async`: work that needs I/O is returned as an async
callable. Returning None means that the plugin has no opinion.

Plugins are asked in the operator's order, or else by name, and the built-in ones last. A plugin
that declares families is asked only about servers of those families.

The `@hookspec` line of each hook says how the plugins' answers are merged, and what happens when a
plugin raises or gives an invalid answer. `plugins/manager.py` carries those rules out.

A hook that is called for a turn finds that turn's id, place and people in `context.turn`.

Plugins describe and propose. Only the kernel sends.
"""

from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import TYPE_CHECKING, Any, Literal, TypeVar

import pluggy
from attrs import evolve, frozen

from host_core.values.access import Act, Permission
from host_core.values.content import Block, Content, ToolCall, ToolResult, failure
from host_core.values.events import Published, PublishedComplete
from host_core.values.history import HistoryTools, Purpose
from host_core.values.inbound import Inbound, WakeAction
from host_core.values.memory import Converter, Eraser, ImportFormat, Ranker
from host_core.values.model import ModelProvider
from host_core.values.places import Channel, Destination, Place, Privacy
from host_core.values.servers import Family, LocalChannel, Manifest, ServerInfo
from host_core.values.speech import (
    Carrier,
    Hold,
    Limits,
    PublishWith,
    Routing,
    RoutingMode,
    Segment,
    SendOutcome,
)
from host_core.values.tools import PluginContext, Tool
from host_core.values.turns import NoteSource
from send_tool_specs import SendTool

if TYPE_CHECKING:
    import click

F = TypeVar("F", bound=Callable[..., object])

hookimpl = pluggy.HookimplMarker("mcpl_host")


class Merge(Enum):
    """How the answers of several plugins become one result."""

    FIRST = auto()
    """The first answer wins, and later plugins are not asked."""

    EACH = auto()
    """Every plugin is asked, and every answer counts."""

    VETO = auto()
    """Plugins are asked until one answers False."""


@frozen
class Chain:
    """A merge in which each plugin's answer replaces this argument for the next plugin."""

    argument: str


class OnError(Enum):
    """What happens when a plugin raises, or gives an answer that the hook does not allow."""

    STOP_STARTUP = auto()
    """The host does not start, and its error names the plugin."""

    ASK_NEXT = auto()
    """The error is reported, and the next plugin is asked."""

    DETACH = auto()
    """The error is reported, and that plugin's hook is never called again."""


@frozen
class Fallback:
    """An error policy that reports the error, asks no more plugins, and uses a safe answer.

    `answer` makes that answer from the error's message and the hook's original arguments.
    """

    answer: Callable[[str, Mapping[str, Any]], object]


@frozen
class HookRule:
    """The two things that `@hookspec` declares about a hook."""

    merge: Merge | Chain
    on_error: OnError | Fallback


def hookspec(merge: Merge | Chain, on_error: OnError | Fallback) -> Callable[[F], F]:
    """Declares a hook to pluggy, and keeps its `HookRule` on the function as `rule`."""

    def declare(function: F) -> F:
        vars(function)["rule"] = HookRule(merge, on_error)
        return pluggy.HookspecMarker("mcpl_host")(function)

    return declare


_NO_ANSWER = Fallback(lambda error, asked: None)
_REFUSE = Fallback(lambda error, asked: error)


# What a plugin contributes. The host asks each of these once, at start-up.


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_hookspecs() -> Iterable[Callable[..., object]] | None:
    """Declares hooks for other plugins to implement, each as a function with no body.

    The function gives the hook's name and arguments. Call it with `PluginContext.call_hook`.
    """


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_settings() -> type | None:
    """Returns an attrs class or a dataclass, against which `[plugins.NAME]` is validated."""


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_send_tools(context: PluginContext) -> Iterable[SendTool] | None:
    """Declares which tools post the agent's words, and which arguments hold those words."""


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_families(context: PluginContext) -> Iterable[Family] | None:
    """Declares the kinds of server that this plugin supports."""


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_routing_modes(context: PluginContext) -> Iterable[RoutingMode] | None:
    """Adds values for the setting `speech.routing`. `mcpl_route` implements them."""


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_tools(context: PluginContext) -> Iterable[Tool] | None:
    """Adds tools that run in the host's process."""


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_notes(context: PluginContext) -> Iterable[NoteSource] | None:
    """Adds sources of notes, which are texts that the host keeps in the model's context."""


@hookspec(Merge.FIRST, OnError.STOP_STARTUP)
def mcpl_history_tools(context: PluginContext) -> HistoryTools | None:
    """Names the tools that read history.

    Where the host clips or leaves out a message, its notice points the model to these tools.
    """


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_models(context: PluginContext) -> Iterable[ModelProvider] | None:
    """Adds values for the setting `model.provider`."""


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_channels(context: PluginContext) -> Iterable[LocalChannel] | None:
    """Adds channels that live inside the host's process, such as the terminal."""


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_services(context: PluginContext) -> Iterable[Callable[[], Awaitable[None]]] | None:
    """Adds tasks that run until the host stops. A task that raises is reported, not restarted."""


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_commands(context: PluginContext) -> "Iterable[click.Command] | None":
    """Adds subcommands to `mcpl-host`. The host gives each of them the option `--config`."""


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_converters(context: PluginContext) -> Iterable[Converter] | None:
    """Adds ways to convert the images and files in incoming messages. The first to accept wins."""


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_import_formats(context: PluginContext) -> Iterable[ImportFormat] | None:
    """Adds kinds of file that `mcpl-host history import` can read."""


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_rankers(context: PluginContext) -> Iterable[Ranker] | None:
    """Adds rankings that `History.recall` fuses with its own. One that fails is left out."""


@hookspec(Merge.EACH, OnError.STOP_STARTUP)
def mcpl_erasers(context: PluginContext) -> Iterable[Eraser] | None:
    """Adds async functions that remove this plugin's own data about what the host has forgotten.

    Each is given every `Erasure` in order, and is tried again until it returns, so it must be safe
    to repeat. It may be called with no host running, when `context.history` is not available. The
    host removes its own copies of any texts that it returns.
    """


# How to read what a server sends, where it departs from the specification.


@hookspec(Chain("manifest"), Fallback(lambda error, asked: asked["manifest"]))
def mcpl_read_manifest(
    server: ServerInfo, manifest: Manifest, context: PluginContext
) -> Manifest | None:
    """Returns what the server really offers. The operator's settings are applied afterwards."""


@hookspec(Chain("channel"), Fallback(lambda error, asked: asked["channel"]))
def mcpl_read_channel(
    server: ServerInfo, channel: Channel, context: PluginContext
) -> Channel | None:
    """Returns a channel as the host should read it. Its server and its id cannot change."""


@hookspec(Chain("message"), Fallback(lambda error, asked: evolve(asked["message"], place=None)))
def mcpl_read_message(
    server: ServerInfo, message: Inbound, context: PluginContext
) -> Inbound | None:
    """Returns a message as the host should read it: its place, tags, author and content."""


@hookspec(Merge.FIRST, OnError.ASK_NEXT)
def mcpl_find_channel(
    server: ServerInfo, message: Inbound, context: PluginContext
) -> Channel | None:
    """Describes a channel that a message names and that its server never registered.

    The host registers this inferred channel, if the server's grant lets it register channels. The
    host posts to it and remembers it across restarts, but opens it only if it `opens_by_id`.
    """


# Who can hear what.


@hookspec(Merge.FIRST, _NO_ANSWER)
def mcpl_privacy(
    server: ServerInfo, channel: Channel, message: Inbound | None, context: PluginContext
) -> Privacy | None:
    """Says whether a channel is private, and whether it is a thread of another.

    The host asks when a channel is registered, and with each `message` in it. A channel that is not
    registered has only its id. A channel stays private once a plugin has said so, or a message in
    it has had the tag `chat:private` and no audience. Doubt does not undo what is known. If a
    plugin raises, the channel is in doubt until the next answer.
    """


@hookspec(Merge.FIRST, Fallback(lambda error, asked: "all"))
def mcpl_reads(
    server: ServerInfo, call: ToolCall, context: PluginContext
) -> Sequence[Place | Destination] | Literal["all"] | None:
    """Returns the places whose messages, members or names a call of a server's tool would reveal.

    The host refuses the call unless the turn may read them all. Return "all" if it could reveal any
    place on the server, or names one that you cannot identify, and an empty list if it reveals
    none. `mcpl-host check` asks with no arguments, to learn whether a tool is described.
    """


def _withhold_the_result(error: str, asked: Mapping[str, Any]) -> ToolResult:
    return failure(asked["call"], f"The call was made, and its result is withheld: {error}")


@hookspec(Chain("result"), Fallback(_withhold_the_result))
def mcpl_rewrite_result(
    server: ServerInfo, call: ToolCall, result: ToolResult, context: PluginContext
) -> Sequence[Content] | None:
    """Returns the content to store and show in place of what a server's tool answered.

    Use it to take out the part of a result that the turn may not read. It is not asked about a send
    tool.
    """


# Decisions while the host runs.


@hookspec(Merge.EACH, OnError.ASK_NEXT)
def mcpl_ignore(server: ServerInfo, message: Inbound, context: PluginContext) -> bool | None:
    """Returns True to drop a message that the agent must never see, whatever the operator's rules.

    The server is told that it was accepted, and it is not stored.
    """


@hookspec(Merge.FIRST, OnError.ASK_NEXT)
def mcpl_wake(server: ServerInfo, message: Inbound, context: PluginContext) -> WakeAction | None:
    """Decides whether a message starts a turn, if none of the operator's rules matches it."""


@hookspec(Chain("call"), _REFUSE)
def mcpl_rewrite_call(
    server: ServerInfo, call: ToolCall, context: PluginContext
) -> Mapping[str, Any] | None:
    """Returns the arguments that a server's tool needs, in place of those that the agent wrote.

    The other hooks see the new arguments, and history keeps the old. To change a send tool's words,
    use `mcpl_rewrite`.
    """


@hookspec(Merge.FIRST, _REFUSE)
def mcpl_guard(server: ServerInfo | None, call: ToolCall, context: PluginContext) -> str | None:
    """Returns a reason to refuse a call, which the model reads. A host tool has no `server`."""


@hookspec(Merge.EACH, Fallback(lambda error, asked: Permission("deny", error)))
def mcpl_permission(
    server: ServerInfo | None, act: Act, context: PluginContext
) -> Permission | None:
    """Denies an act, or makes it wait for the owner's approval. The strictest answer wins.

    The operator's `[[permissions]]` give one of the answers, so "allow" overrides nothing. It is
    asked about each call, and about each post that is aimed outside the turn's room. `server` is
    the one that the act is for. It is asked again just before an approved act, and only "deny"
    stops that.
    """


def _hold_the_segment(error: str, asked: Mapping[str, Any]) -> Routing:
    return Routing((Hold(asked["segment"].text, error),), asked["segment"].pin)


@hookspec(Merge.FIRST, Fallback(_hold_the_segment))
def mcpl_route(segment: Segment, context: PluginContext) -> Routing | None:
    """Decides where a segment of prose goes. If no plugin answers, it becomes a draft."""


@hookspec(Merge.FIRST, _NO_ANSWER)
def mcpl_follow(server: ServerInfo, place: Place, context: PluginContext) -> Place | None:
    """Returns where a place has moved to, when its channel is no longer registered.

    The audience cannot change. If no plugin answers, words for that place become a draft.
    """


@hookspec(Chain("text"), _REFUSE)
def mcpl_rewrite(
    text: str,
    server: ServerInfo,
    where: Place | Destination | None,
    call: ToolCall | None,
    context: PluginContext,
) -> str | None:
    """Returns outgoing words as they should be posted. It runs after routing and before splitting.

    `call` is the call of a send tool that holds the words, or None for the host's own posts.
    `where` is None if that call's aim is unknown. The plugin of the server's family is asked last,
    so its markup and escapes cover what other plugins wrote. If a plugin raises or leaves no words,
    they become a draft. History and the check for repeats use the words as the agent wrote them.
    """


@hookspec(Merge.FIRST, _REFUSE)
def mcpl_limits(server: ServerInfo, call: ToolCall | None, context: PluginContext) -> Limits | None:
    """Returns the platform's limits on length and rate. `call` is None for the host's own posts.

    If a send tool's words are too long, it is called once for each part, with its other arguments
    unchanged. A call that has a pace waits for that rate limit, and runs in the order written
    among the round's sends.
    """


@hookspec(Merge.FIRST, _REFUSE)
def mcpl_carry(
    server: ServerInfo, place: Place, text: str, reply_to: str | None, context: PluginContext
) -> Carrier | PublishWith | str | None:
    """Says how to reach a place where a plain publish would not. A string says why nothing can.

    `reply_to` is the id of the message being answered, if the place is that message's thread. A
    place with an audience can be reached only by a `Carrier`. The host also asks with an empty
    `text`, to learn whether the server would choose the thread.
    """


@hookspec(Merge.FIRST, _NO_ANSWER)
def mcpl_aim(
    server: ServerInfo, call: ToolCall, context: PluginContext
) -> Place | Destination | None:
    """Returns where a call of a send tool is aimed.

    The host asks before the call, so that it can stop a repeat or a post to an inbound-only
    channel.
    """


@hookspec(Merge.FIRST, Fallback(lambda error, asked: SendOutcome("maybe")))
def mcpl_read_send(
    server: ServerInfo, call: ToolCall, result: ToolResult | None, context: PluginContext
) -> SendOutcome | None:
    """Says whether a call of a send tool posted, and where. `result` is None if no answer came.

    The turn's prose is held wherever a silencing send tool posted or may have.
    """


@hookspec(Merge.FIRST, OnError.ASK_NEXT)
def mcpl_retry_after(server: ServerInfo, error: str, context: PluginContext) -> float | None:
    """Returns how many seconds to wait, if the platform refused a post for its rate limit.

    `error` is the server's own text for a publish, or a carrier's call, that it did not confirm.
    The host sends the same words again after the wait, so answer only if the text proves that
    nothing was posted. Return 0 if it does not say how long to wait.
    """


@hookspec(Merge.FIRST, OnError.ASK_NEXT)
def mcpl_is_refusal(server: ServerInfo, error: str, context: PluginContext) -> bool | None:
    """Returns True if a server's error for a publish proves that nothing was posted.

    The words then count as failed and not as unconfirmed, so the agent may send them again.
    """


@hookspec(Merge.VETO, Fallback(lambda error, asked: False))
def mcpl_may_stream(
    server: ServerInfo, place: Place, started: tuple[Destination, ...], context: PluginContext
) -> bool | None:
    """Decides whether an outgoing stream may start in a place.

    `started` has the channels of this server in which the same inference is already streaming.
    """


@hookspec(Merge.EACH, OnError.DETACH)
def mcpl_watch_stream(
    server: ServerInfo, event: Published | PublishedComplete, context: PluginContext
) -> None:
    """Observes each chunk of an outgoing stream, and its end. It must not block."""


@hookspec(Merge.FIRST, OnError.ASK_NEXT)
def mcpl_give_up(server: ServerInfo, code: int, message: str, context: PluginContext) -> str | None:
    """Returns a reason never to reconnect, after the server answered `initialize` with an error.

    A server that has never given its name has no family, so every plugin is asked about it.
    """


@hookspec(Merge.FIRST, OnError.ASK_NEXT)
def mcpl_render(block: Block, purpose: Purpose, context: PluginContext) -> str | None:
    """Returns a block's text in history. An empty string leaves the block out.

    It is called in worker threads. Its answer is indexed, so it may depend only on the block, the
    plugin's settings and, for a call, the send-tool table.
    """
