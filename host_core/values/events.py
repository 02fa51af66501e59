"""What `Host.events()` yields."""

from typing import ClassVar, TypeAlias

from attrs import frozen

from host_core.values.content import ToolCall, ToolResult
from host_core.values.inbound import Inbound, WakeAction
from host_core.values.places import Place
from host_core.values.speech import Delivery, Draft

Impact: TypeAlias = tuple[str, str, str]


class Event:
    """Later versions add kinds of event, and fields to them."""

    __slots__ = ()
    name: ClassVar[str]


@frozen
class ServerConnected(Event):
    name: ClassVar[str] = "server:connected"
    server_id: str


@frozen
class ServerLost(Event):
    """A connection ended, or an attempt at one failed."""

    name: ClassVar[str] = "server:lost"
    server_id: str
    reason: str


@frozen
class ManifestChanged(Event):
    """Each impact is its kind, its capability or feature set, and its disposition (SPEC 17.6)."""

    name: ClassVar[str] = "server:manifest_changed"
    server_id: str
    impacts: tuple[Impact, ...]


@frozen
class MessageReceived(Event):
    name: ClassVar[str] = "message:received"
    message: Inbound
    action: WakeAction


@frozen
class TurnStarted(Event):
    name: ClassVar[str] = "turn:started"
    turn_id: int
    place: Place | None


@frozen
class TurnEnded(Event):
    name: ClassVar[str] = "turn:ended"
    turn_id: int
    error: str | None


@frozen
class ToolCalled(Event):
    name: ClassVar[str] = "tool:called"
    call: ToolCall
    result: ToolResult


@frozen
class Posted(Event):
    """The host tried to post words. It fires again when queued or unconfirmed words are settled."""

    name: ClassVar[str] = "speech:posted"
    text: str
    delivery: Delivery


@frozen
class Drafted(Event):
    name: ClassVar[str] = "speech:drafted"
    draft: Draft


@frozen(kw_only=True)
class Published(Event):
    """A chunk of the outgoing stream, whether or not a server took it."""

    name: ClassVar[str] = "inference:published"
    inference_id: str
    server_id: str
    channel_id: str
    thread_id: str | None
    index: int
    text: str
    message_id: str | None


@frozen(kw_only=True)
class PublishedComplete(Event):
    """All that an inference published in one channel, whether or not a server took it."""

    name: ClassVar[str] = "inference:published_complete"
    inference_id: str
    server_id: str
    channel_id: str
    thread_id: str | None
    text: str


@frozen
class PluginFailed(Event):
    name: ClassVar[str] = "plugin:failed"
    plugin: str
    hook: str
    error: str
