"""The events that `Host.events` and `Control.events` report."""

from typing import ClassVar, Literal, TypeAlias

from attrs import field, frozen

from host_core.values.access import Approval
from host_core.values.content import ToolCall, ToolResult
from host_core.values.inbound import Inbound, WakeAction
from host_core.values.model import Usage
from host_core.values.places import Place
from host_core.values.speech import Delivery, Draft

Impact: TypeAlias = tuple[str, str, str]

TroubleKind: TypeAlias = Literal[
    "model",  # A model is failing.
    "setup",  # A model answers, but its provider warns that something is set up wrongly.
    "server",  # A server is disconnected.
    "budget",  # The day's tokens or money are spent.
    "store",  # The store cannot be written, usually because the disk is full.
    "damage",  # The store's file is damaged.
    "service",  # A plugin's service has died.
    "turns",  # Turns have ended early.
    "refused",  # The host has refused a server's messages.
    "lost",  # The host has lost a server's messages.
]


class Event:
    """The base of every event. Later versions may add kinds of event, and fields to them."""

    __slots__ = ()
    name: ClassVar[str]


@frozen
class ServerConnected(Event):
    """A server has finished its handshake and is ready for use."""

    name: ClassVar[str] = "server:connected"
    server_id: str


@frozen
class ServerLost(Event):
    """A connection to a server ended, or an attempt to connect failed."""

    name: ClassVar[str] = "server:lost"
    server_id: str
    reason: str


@frozen
class ManifestChanged(Event):
    """A connected server changed what it advertises.

    Each impact is a triple: the kind of change, the capability or feature set, and what the host
    did about it (MCPL specification, section 17.6).
    """

    name: ClassVar[str] = "server:manifest_changed"
    server_id: str
    impacts: tuple[Impact, ...]


@frozen
class MessageReceived(Event):
    """A message has been stored. `action` says whether it wakes the agent."""

    name: ClassVar[str] = "message:received"
    message: Inbound
    action: WakeAction


@frozen
class TurnStarted(Event):
    """A turn has started, or has been resumed after an interruption.

    `waited_seconds` is how long a new turn was due before it started. It is None for a resumed one.
    """

    name: ClassVar[str] = "turn:started"
    turn_id: int
    place: Place | None
    waited_seconds: float | None = field(default=None, kw_only=True, eq=False)


@frozen
class TurnEnded(Event):
    """A turn has stopped running. `error` says why, if it stopped early.

    If it `is_paused`, it waits for the model, the next day's budget or the operator, and then
    starts again. Otherwise `seconds` is the time since it began, and `usage` totals its rounds.
    """

    name: ClassVar[str] = "turn:ended"
    turn_id: int
    error: str | None
    is_paused: bool = field(default=False, kw_only=True, eq=False)
    is_cancelled: bool = field(default=False, kw_only=True, eq=False)
    seconds: float = field(default=0, kw_only=True, eq=False)
    usage: Usage = field(factory=Usage, kw_only=True, eq=False)


@frozen(kw_only=True)
class ModelAnswered(Event):
    """A model has answered one request. `purpose` is that of the `ModelRequest`."""

    name: ClassVar[str] = "model:answered"
    model: str
    purpose: str
    seconds: float
    usage: Usage


@frozen
class ToolCalled(Event):
    """A call of a tool has finished, after `seconds`."""

    name: ClassVar[str] = "tool:called"
    call: ToolCall
    result: ToolResult
    seconds: float = field(default=0, kw_only=True, eq=False)


@frozen
class Posted(Event):
    """The host tried to post words.

    It is emitted again when the outcome of queued or unconfirmed words becomes known.
    """

    name: ClassVar[str] = "speech:posted"
    text: str
    delivery: Delivery


@frozen(kw_only=True)
class SentByTool(Event):
    """A call of a server's send tool has an outcome. Those words get no `Posted`."""

    name: ClassVar[str] = "speech:sent_by_tool"
    server_id: str
    text: str
    outcome: Literal["delivered", "failed", "unconfirmed", "repeated"]


@frozen
class Drafted(Event):
    """Words were kept as a new draft."""

    name: ClassVar[str] = "speech:drafted"
    draft: Draft


@frozen(kw_only=True)
class Published(Event):
    """A publish was confirmed, and added a chunk to the outgoing stream.

    It is emitted whether or not the server is sent the stream.
    """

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
    """An inference has ended, and `text` is all that it published in one channel.

    It is emitted whether or not the server is sent the stream.
    """

    name: ClassVar[str] = "inference:published_complete"
    inference_id: str
    server_id: str
    channel_id: str
    thread_id: str | None
    text: str


@frozen
class PluginFailed(Event):
    """A plugin raised an exception, or gave an answer that its hook does not allow."""

    name: ClassVar[str] = "plugin:failed"
    plugin: str
    hook: str
    error: str


@frozen
class TroubleBegan(Event):
    """Something has gone wrong that the operator should know about.

    `subject` names the model, server or plugin, and is empty for the other kinds.
    """

    name: ClassVar[str] = "trouble:began"
    kind: TroubleKind
    subject: str
    description: str


@frozen
class TroubleEnded(Event):
    """A trouble is over."""

    name: ClassVar[str] = "trouble:ended"
    kind: TroubleKind
    subject: str


@frozen
class ApprovalChanged(Event):
    """A request for approval has been made, or has reached another state."""

    name: ClassVar[str] = "approval:changed"
    approval: Approval


@frozen
class AgentPaused(Event):
    """The agent has been paused through `Control.pause`."""

    name: ClassVar[str] = "agent:paused"


@frozen
class AgentResumed(Event):
    """The agent has been resumed through `Control.resume`."""

    name: ClassVar[str] = "agent:resumed"


@frozen
class Reloaded(Event):
    """A reload has taken effect. `changed` has the keys of the settings that it changed."""

    name: ClassVar[str] = "settings:reloaded"
    changed: tuple[str, ...]
