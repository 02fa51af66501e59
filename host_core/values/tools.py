"""What a plugin is given: its `PluginContext`, and the `Round` in which its `Tool` is called."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from datetime import datetime, tzinfo
from pathlib import Path
from typing import Any, Protocol

from attrs import field, frozen, validators

from host_core.values.content import Content, ToolResult
from host_core.values.control import Control
from host_core.values.history import History
from host_core.values.model import TOOL_NAME
from host_core.values.places import Channel, Destination, Place
from host_core.values.speech import Delivery, Draft, RoutingMode
from host_core.values.turns import TurnInfo
from send_tool_specs import SendTable


class Channels(Protocol):
    """The registered channels that the turn may read.

    A method that cannot do as asked raises `ToolError`.
    """

    def all(self) -> Sequence[Channel]: ...

    def is_open(self, destination: Destination) -> bool: ...

    async def open(self, destination: Destination, *, history: int = 0) -> None:
        """Opens a channel. `history` asks the server for that many past messages."""

    async def close(self, destination: Destination) -> None: ...

    async def acknowledge(
        self, destination: Destination, message_id: str, value: str | None = None
    ) -> None: ...


class Drafts(Protocol):
    """The drafts that the turn may read. A method that cannot do as asked raises `ToolError`."""

    async def unsettled(self, limit: int, offset: int = 0) -> Sequence[Draft]:
        """Returns the held and unconfirmed drafts, newest first."""

    async def get(self, draft_id: str) -> Draft: ...

    async def dismiss(self, draft_id: str) -> None: ...


class Round(Protocol):
    """The round in which a tool was called. Use it only until the tool returns."""

    @property
    def turn(self) -> TurnInfo:
        """The turn's id, its place, and the people who woke it."""

    @property
    def place(self) -> Place | None:
        """The place that the turn answers, if it has one."""

    @property
    def mode(self) -> RoutingMode: ...

    @property
    def channels(self) -> Channels: ...

    @property
    def drafts(self) -> Drafts: ...

    def resolve(
        self, target: str, server_id: str | None = None, *, readable: bool = False
    ) -> Place:
        """Returns the place that an id or a name means in this turn, or raises `UnknownTarget`.

        A turn can post to a place that it may not read. With `readable`, such a place is unknown.
        """

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Calls any tool that the model could call, as part of this round."""

    async def publish(self, place: Place, text: str) -> Delivery:
        """Posts words. Like a send tool, it holds back the turn's prose for that place."""

    async def resend(self, draft_id: str, place: Place, *, risk_repeat: bool = False) -> Delivery:
        """Posts a draft. A draft that may have been posted already needs `risk_repeat`."""

    def fits(self, result: str | Sequence[Content]) -> bool:
        """Whether the model would be shown this result whole, and not clipped."""

    def keep_private(self) -> None:
        """Stops this round's prose from being posted.

        It works only if the tool's `delays_prose` is true for this call, since otherwise the prose
        is posted before the tool runs.
        """

    def end_turn(self, wake_in_seconds: float | None = None) -> None:
        """Ends the turn after this round, and perhaps sets a timer to wake the agent.

        The timer is cancelled if another turn begins in the same place first.
        """


@frozen(kw_only=True)
class Tool:
    """A tool that runs in the host's process.

    `run` returns the result, or raises `ToolError`. `delays_prose` is given a call's arguments, and
    says whether the round's prose must wait for that call. `sends` says whether a call posts words,
    and may be a function of its arguments; such calls run in the order in which the model wrote
    them. `input_schema` must not be changed after start-up. A tool that `is_destructive` matches
    `class:destructive` in the operator's permissions. One that `is_part_of_replying` affects
    nothing but its own turn, and is stopped only by a rule that names it.
    """

    name: str = field(validator=validators.matches_re(TOOL_NAME))
    description: str
    run: Callable[[Mapping[str, Any], Round], Awaitable[str | Sequence[Content]]]
    input_schema: Mapping[str, Any] = field(factory=lambda: {"type": "object", "properties": {}})
    delays_prose: Callable[[Mapping[str, Any], RoutingMode], bool] | None = None
    sends: bool | Callable[[Mapping[str, Any]], bool] = False
    timeout_seconds: float = 300
    is_destructive: bool = False
    is_part_of_replying: bool = False


class PluginContext(Protocol):
    """A plugin's view of the host. A hook receives it as the argument `context`."""

    @property
    def settings(self) -> Any:
        """`[plugins.NAME]`, as an instance of the class that `mcpl_settings` returned."""

    @property
    def data_dir(self) -> Path:
        """A folder for this plugin alone, created on first use."""

    @property
    def send_tools(self) -> SendTable:
        """The send-tool table as it stands now."""

    @property
    def tools(self) -> Mapping[str, Tool]:
        """Every plugin's tools by name, once the host has started."""

    @property
    def history(self) -> History:
        """What the agent heard and said. It is available only while the host runs."""

    @property
    def control(self) -> Control:
        """Sees and steers the agent. In a plugin's command, it reaches the running host."""

    @property
    def turn(self) -> TurnInfo | None:
        """The turn for which the host is calling this plugin now, or None outside any turn.

        A task that a plugin starts during a turn keeps that turn, even after the turn has ended.
        """

    @property
    def timezone(self) -> tzinfo:
        """The agent's time zone: `agent.timezone` as it now is, or else the system's."""

    def now(self) -> datetime:
        """Returns the time in UTC by the host's clock, which the test kit can move."""

    def call_hook(self, name: str, /, **arguments: Any) -> Mapping[str, Any]:
        """Calls a hook that a plugin declared in `mcpl_hookspecs`. Returns each plugin's answer.

        A plugin that returns None or raises is left out, and its error is reported.
        """
