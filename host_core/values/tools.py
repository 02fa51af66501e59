"""A plugin's tool, and what it can reach while it runs."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Protocol

from attrs import field, frozen, validators

from host_core.values.content import Content, ToolResult
from host_core.values.places import Channel, Destination, Place
from host_core.values.speech import Delivery, Draft, RoutingMode


class Channels(Protocol):
    """The registered channels. A method that cannot do as asked raises `ToolError`."""

    def all(self) -> Sequence[Channel]: ...

    def is_open(self, destination: Destination) -> bool: ...

    async def open(self, destination: Destination, *, history: int = 0) -> None: ...

    async def close(self, destination: Destination) -> None: ...

    async def acknowledge(
        self, destination: Destination, message_id: str, value: str | None = None
    ) -> None: ...


class Drafts(Protocol):
    """The agent's drafts. A method that cannot do as asked raises `ToolError`."""

    async def unsettled(self, limit: int, offset: int = 0) -> Sequence[Draft]:
        """The held and unconfirmed drafts, newest first."""

    async def get(self, draft_id: str) -> Draft: ...

    async def dismiss(self, draft_id: str) -> None: ...


class Round(Protocol):
    """The round in which a tool was called."""

    @property
    def place(self) -> Place | None:
        """Where the turn speaks."""

    @property
    def mode(self) -> RoutingMode: ...

    @property
    def channels(self) -> Channels: ...

    @property
    def drafts(self) -> Drafts: ...

    def resolve(self, target: str, server_id: str | None = None) -> Place:
        """The place that an id or a name means in this turn. Raises `UnknownTarget`."""

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        """Calls any tool that the model could, as a call of this round."""

    async def publish(self, place: Place, text: str) -> Delivery:
        """Posts words as a send that silences prose for that place."""

    async def resend(self, draft_id: str, place: Place, *, risk_repeat: bool = False) -> Delivery:
        """Publishes a draft. Words that may have been posted already need `risk_repeat`."""

    def fits(self, result: str | Sequence[Content]) -> bool:
        """Whether the model would be shown this result whole, and not clipped."""

    def keep_private(self) -> None:
        """Keeps this round's prose private. It takes a tool whose `delays_prose` says yes."""

    def end_turn(self, wake_in_seconds: float | None = None) -> None:
        """Ends the turn after this round. Any earlier wake cancels the timer."""


@frozen(kw_only=True)
class Tool:
    """A tool that runs in the host.

    `run` returns the result or raises `ToolError`. `delays_prose` says, from a call's arguments,
    whether the round's prose must wait for it. A call that `sends`, which may depend on its
    arguments, keeps its written order among the round's sends. `input_schema` must not be changed
    afterwards.
    """

    name: str = field(validator=validators.matches_re(r"[a-zA-Z0-9_-]{1,64}"))
    description: str
    run: Callable[[Mapping[str, Any], Round], Awaitable[str | Sequence[Content]]]
    input_schema: Mapping[str, Any] = field(factory=lambda: {"type": "object", "properties": {}})
    delays_prose: Callable[[Mapping[str, Any], RoutingMode], bool] | None = None
    sends: bool | Callable[[Mapping[str, Any]], bool] = False
    timeout_seconds: float = 300
