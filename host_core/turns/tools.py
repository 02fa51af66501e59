"""The tools that the model is offered, and the one dispatcher that calls them.

Every call goes through `Dispatcher`, whether the model made it or a tool such as a script did. A
failure is always a result that the model reads, and never an exception.
"""

import logging
import warnings
from collections import Counter
from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterable,
    Mapping,
    Sequence,
)
from contextlib import AbstractAsyncContextManager, asynccontextmanager, nullcontext
from functools import partial
from typing import Any, TypeAlias

import anyio
from anyio.lowlevel import checkpoint_if_cancelled
from attrs import define, evolve, field, frozen

from host_core.access.permissions import Permissions
from host_core.clock import Clock
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.servers.privacy import PrivacyRegistry
from host_core.servers.registry import ServerRegistry
from host_core.servers.server import Server
from host_core.speech import rules
from host_core.speech.delivery import Permit, Sender
from host_core.speech.places import PlaceResolver
from host_core.speech.record import DraftStore
from host_core.store import messages, turns
from host_core.store.database import Store
from host_core.store.turns import RoundFlags, Turn
from host_core.tasks import EventBus, plugin_code
from host_core.values import tokens
from host_core.values.content import (
    Content,
    Image,
    Text,
    ToolCall,
    ToolResult,
    body_of,
    failure,
    not_sent,
    unanswered,
)
from host_core.values.errors import ToolError
from host_core.values.events import ToolCalled
from host_core.values.model import ModelReply, ToolSpec
from host_core.values.parsing import MAX_NESTING, is_too_deep, suggestion
from host_core.values.places import Place
from host_core.values.posts import CallOrder, Post
from host_core.values.speech import Delivery, Limits, RoutingMode
from host_core.values.tools import Channels, Round, Tool
from host_core.values.turns import TurnInfo
from host_core.wire.errors import NoAnswer, NotSent
from send_tool_specs import SendTool

log = logging.getLogger("mcpl_host.plugins")

_NOT_READABLE = (
    "from this room, that tool can read only a channel that you can list, named by its exact id"
)
"""The one answer for a channel that is hidden, for one that does not exist, and for all at once."""

InnerCall: TypeAlias = Callable[[str, Mapping[str, Any]], Awaitable[ToolResult]]
"""Makes a call on behalf of a host tool, given the other tool's name and the arguments."""


class OfferedTools:
    """The tools that one round offers, and which server's tool each offered name means."""

    def __init__(self, catalog: Catalog, servers: Iterable[Server]) -> None:
        self.host_tools = host_tools = {name: tool for name, (_, tool) in catalog.tools.items()}
        self.specs = [ToolSpec(t.name, t.description, t.input_schema) for t in host_tools.values()]
        self._owners = catalog.server_tools
        self._send_tools = catalog.send_tools
        self.specs += (
            ToolSpec(catalog.offered_name(server.id, tool.name), tool.description, tool.inputSchema)
            for server in servers
            for tool in server.offered_tools
        )

    @property
    def names(self) -> Collection[str]:
        return [spec.name for spec in self.specs]

    def least_needed_first(self) -> list[str]:
        """Returns the names in the order in which to drop them, if an API takes only so many.

        The last tools of the server that lists the most go first. Send tools go only after all
        others from servers, and the host's own go last.
        """
        listed, ranks = Counter[str | None](), {}
        for name in self.names:
            server_id, tool = self._owners.get(name, (None, None))
            listed[server_id] += 1
            is_send = self._send_tools.find(tool, server_id) is not None
            ranks[name] = server_id is None, is_send, -listed[server_id]
        return sorted(ranks, key=ranks.__getitem__)

    def identify(self, call: ToolCall) -> ToolCall:
        """Fills in a call's server and tool. Arguments that are nested too deeply are dropped."""
        if is_too_deep(call.arguments):
            call = evolve(call, arguments={}, unparsed=f"[nested more than {MAX_NESTING} deep]")
        server_id, server_tool = self._owners.get(call.name, (None, None))
        return evolve(call, server_id=server_id, server_tool=server_tool)


@define
class RoundState:
    """The state of the round in progress.

    `calls` counts the calls so far, including those that tools made. `result_tokens` is how large
    each result can be without being clipped. `results` are those of the model's own calls.
    A round that `is_approved` has no reply, and makes one call that the owner has approved.
    """

    turn: Turn
    number: int
    offered: OfferedTools
    reply: ModelReply
    results: list[tuple[ToolCall, ToolResult]] = field(factory=list)
    calls: int = 0
    flags: RoundFlags = field(factory=RoundFlags)
    result_tokens: int = 0
    last_call: CallOrder = (0, 0, 0)
    is_approved: bool = False

    def blank_post(self) -> Post:
        """Returns a post with no text, which gives this round's position in its turn."""
        turn = self.turn
        return Post(
            kind="prose", text="", turn_id=turn.id, answering=turn.answering, round=self.number
        )

    def next_call(self, caller: Post | None) -> Post:
        """Numbers a new call, and returns a blank post with its position.

        `caller` is the blank post of the host tool that makes the call, if one does.
        """
        self.calls += 1
        within = (caller.within or caller.call) if caller else None
        blank = evolve(self.blank_post(), call=self.calls, within=within)
        self.last_call = max(self.last_call, blank.call_order)
        return blank


@frozen
class CallRound:
    """Implements `Round` for one call of a host tool."""

    channels: Channels
    drafts: DraftStore
    mode: RoutingMode
    _places: PlaceResolver
    _sender: Sender
    _store: Store
    _state: RoundState
    _blank: Post
    _permit: Permit
    _call: InnerCall
    _is_turn_over: Callable[[], bool]

    @property
    def turn(self) -> TurnInfo:
        return self._state.turn.info

    @property
    def place(self) -> Place | None:
        return self._state.turn.place

    def resolve(
        self, target: str, server_id: str | None = None, *, readable: bool = False
    ) -> Place:
        return self._places.resolve(target, self.place, server_id, readable=readable)

    async def call(self, name: str, arguments: Mapping[str, Any]) -> ToolResult:
        self._warn_if_kept("call")
        return await self._call(name, arguments)

    async def publish(self, place: Place, text: str) -> Delivery:
        self._warn_if_kept("publish")
        if not text.strip():
            raise ToolError("there are no words to post")
        return await self._sender.publish(self._post_of(text), place, self._permit)

    async def resend(self, draft_id: str, place: Place, *, risk_repeat: bool = False) -> Delivery:
        self._warn_if_kept("resend")
        draft = await self.drafts.get_to_resend(draft_id, risk_repeat=risk_repeat)
        post = evolve(self._post_of(draft.text), draft_id=draft.id)
        return await self._sender.publish(
            post, rules.keep_audience(draft, place), self._permit, risk_repeat=risk_repeat
        )

    def fits(self, result: str | Sequence[Content]) -> bool:
        blocks = [Text(result)] if isinstance(result, str) else result
        budget = self._state.result_tokens
        in_images = sum(tokens.in_block(block) for block in blocks if isinstance(block, Image))
        return tokens.in_escaped_text(body_of(blocks), budget) + in_images <= budget

    def keep_private(self) -> None:
        self._set_flags(is_private=True)

    def end_turn(self, wake_in_seconds: float | None = None) -> None:
        self._set_flags(ends_turn=True, wake_in_seconds=wake_in_seconds)

    def _warn_if_kept(self, method: str) -> None:
        """Warns of a use after the turn, which acts for a turn that the model has moved on from."""
        if self._is_turn_over():
            message = (
                f"Round.{method} was used after turn {self._state.turn.id} had stopped, which is "
                "deprecated. To act later, use context.control.speak or context.control.wake"
            )
            log.warning("%s", message)  # Python hides most deprecation warnings.
            warnings.warn(message, DeprecationWarning, stacklevel=3)

    def _set_flags(self, **changes: Any) -> None:
        state = self._state
        state.flags = evolve(state.flags, **changes)
        self._store.submit(turns.set_flags, state.turn.id, state.number, state.flags)

    def _post_of(self, text: str) -> Post:
        return evolve(self._blank, kind="publish", text=text, silences=True)


@define
class SendOrder:
    """Keeps a round's sends to one server in the order written, while its other calls overlap."""

    _sends: list[tuple[str | None, anyio.Event]] = field(factory=list)
    _prose: anyio.Event | None = None

    def add_prose(self, routed: anyio.Event) -> None:
        """Puts the round's prose at this point in the order. `routed` is set once it has gone."""
        self._prose = routed

    def in_line(
        self, server_id: str | None, *, after_prose: bool
    ) -> AbstractAsyncContextManager[None]:
        """Joins the line now, and returns a block that waits for the sends ahead of it.

        A send whose server is not yet known waits for every server's sends, and they for it.
        """
        ahead = [
            done
            for other, done in self._sends
            if server_id is None or other is None or other == server_id
        ]
        ahead += [self._prose] if self._prose and after_prose else []
        self._sends.append((server_id, done := anyio.Event()))
        return _wait_in_line(ahead, done)

    def so_far(self) -> "SendOrder":
        """Returns a copy for the calls that a tool makes, which wait only for sends before that
        tool.
        """
        return SendOrder(list(self._sends), self._prose)


@asynccontextmanager
async def _wait_in_line(ahead: list[anyio.Event], done: anyio.Event) -> AsyncIterator[None]:
    try:
        for earlier in ahead:
            await earlier.wait()
        yield
    finally:
        done.set()


@define
class Dispatcher:
    """Checks each of a turn's calls against the settings, guards and permissions, and makes it."""

    _catalog: Catalog
    _hooks: Hooks
    _registry: ServerRegistry
    _privacy: PrivacyRegistry
    _permissions: Permissions
    _mode: RoutingMode
    _sender: Sender
    _new_round: Callable[[RoundState, Post, Permit, InnerCall, Callable[[], bool]], Round]
    _store: Store
    _events: EventBus
    _clock: Clock
    _is_closed: bool = field(default=False, init=False)

    def close(self) -> None:
        """Notes that the turn has stopped running."""
        self._is_closed = True

    def offered_tools(self) -> OfferedTools:
        return OfferedTools(self._catalog, self._registry.servers.values())

    def delays_prose(self, call: ToolCall) -> bool:
        """Whether the round's prose must wait for this call, which may silence it."""
        if send := self._send_tool(call):
            return send.holds_prose(call.arguments) and self._mode.sends_silence
        return self._ask_tool(call, "delays_prose", self._mode)

    def is_send(self, call: ToolCall) -> bool:
        """Whether a call posts words."""
        return bool(self._send_tool(call)) or self._ask_tool(call, "sends")

    def prepare(
        self, call: ToolCall, state: RoundState, order: SendOrder, caller: Post | None = None
    ) -> Callable[[], Awaitable[ToolResult]]:
        """Numbers a call and puts it in line now, and returns a function that makes it."""
        server = self._registry.servers.get(call.server_id or "")
        rewritten = self._hooks.rewrite_call(server.info, call) if server else call
        to_make = rewritten if isinstance(rewritten, ToolCall) else call
        limits = self._hooks.limits(server.info, to_make) if server else Limits()
        # A call with a rate limit acts on the platform, and may move the agent to another place.
        # It keeps its order among the sends, so that they go where the model expects.
        is_paced = isinstance(limits, Limits) and limits.pace is not None
        in_line: AbstractAsyncContextManager[None] = nullcontext()
        is_send = self.is_send(call)
        inner_order = order.so_far()
        if is_paced or is_send:
            in_line = order.in_line(call.server_id, after_prose=not is_send)
        blank = state.next_call(caller)

        async def work() -> ToolResult:
            if isinstance(rewritten, str):
                return not_sent(call, rewritten)
            result = await self._make_call(to_make, call, limits, state, blank, inner_order)
            return evolve(result, name=call.name)

        async def make() -> ToolResult:
            async with in_line:
                began = self._clock.monotonic()
                result = await (self._record_inner_call(call, blank, work()) if caller else work())
            self._events.emit(ToolCalled(call, result, seconds=self._clock.monotonic() - began))
            return result

        return make

    async def make_approved(self, turn: Turn, call: ToolCall, result_tokens: int) -> ToolResult:
        """Checks an approved call again and makes it, as the only call of a turn."""
        offered = self.offered_tools()
        if (
            now := offered.identify(call)
        ).server_id != call.server_id or now.server_tool != call.server_tool:
            return not_sent(call, "its tool is no longer offered")
        state = RoundState(
            turn, 0, offered, ModelReply(), result_tokens=result_tokens, is_approved=True
        )
        return await self.prepare(call, state, SendOrder())()

    def _ask_tool(self, call: ToolCall, question: str, *more: object) -> bool:
        """Evaluates a host tool's `sends` or `delays_prose`.

        A failure counts as yes, which is safe.
        """
        plugin, tool = self._catalog.tools.get(call.name, ("", None))
        answer = getattr(tool, question, False)
        try:
            return bool(answer(call.arguments, *more) if callable(answer) else answer)
        except Exception as error:
            self._catalog.report(plugin, f"the tool {call.name}", error)
            return True

    async def _make_call(
        self,
        call: ToolCall,
        written: ToolCall,
        limits: Limits | str,
        state: RoundState,
        blank: Post,
        order: SendOrder,
    ) -> ToolResult:
        """Makes `call`, which is the call as `written` after the plugins have rewritten it."""
        if refusal := self._reason_to_refuse(call, state.offered):
            return not_sent(call, refusal)
        if isinstance(limits, str):
            return not_sent(call, limits)
        server, send, turn = (
            self._registry.servers.get(call.server_id or ""),
            self._send_tool(call),
            state.turn,
        )
        if server and not self._privacy.admit_call(turn.reads, server, call):
            return not_sent(call, _NOT_READABLE)
        aim = self._hooks.aim(server.info, call) if server and send else None
        is_approved = state.is_approved and blank.within is None
        if refusal := await self._permissions.refuse_call(
            turn, call, written, aim, is_approved=is_approved
        ):
            return not_sent(call, refusal)

        if server is None:
            inner = partial(self._inner_call, state, order, blank)
            permit = self._permissions.permit(turn, call, is_approved)
            round = self._new_round(state, blank, permit, inner, lambda: self._is_closed)
            return await self._run_host_tool(*self._catalog.tools[call.name], call, round)
        if send:
            return await self._sender.call_send_tool(blank, server, call, send, aim, limits)
        try:
            async with server.paced(limits.pace, None):
                result = await server.call_tool(call)
            return self._hooks.rewrite_result(server.info, call, result)
        except NotSent as error:
            return not_sent(call, error)
        except NoAnswer as error:
            return unanswered(call, error)

    def _reason_to_refuse(self, call: ToolCall, offered: OfferedTools) -> str | None:
        server = self._registry.servers.get(call.server_id or "")
        if server and not server.restrictions.permits_tool(call.server_tool or ""):
            return "the operator has denied this tool"
        if server is None and call.name not in offered.host_tools:
            hint = suggestion(call.name, offered.names, list_all=False)
            return f"there is no tool {call.name!r}{hint}"
        if call.unparsed is not None:
            return "its arguments are not a JSON object"
        return self._hooks.guard(server.info if server else None, call)

    async def _run_host_tool(
        self, plugin: str, tool: Tool, call: ToolCall, round: Round
    ) -> ToolResult:
        try:
            with anyio.move_on_after(tool.timeout_seconds), plugin_code():
                answer = await tool.run(call.arguments, round)
                content = (Text(answer),) if isinstance(answer, str) else tuple(answer)
                if not all(isinstance(block, Content) for block in content):
                    raise TypeError("a tool returns a string, or Text and Image blocks")
                return ToolResult(call.id, content)
        except ToolError as error:
            return failure(call, str(error))
        except Exception as error:
            if name := _missing_argument(tool, call, error):
                return failure(call, f"{name} is missing")
            report = self._catalog.report(plugin, f"the tool {tool.name}", error)
            return failure(call, report)
        return unanswered(call, f"it was stopped after {tool.timeout_seconds:g} s")

    async def _inner_call(
        self,
        state: RoundState,
        order: SendOrder,
        caller: Post,
        name: str,
        arguments: Mapping[str, Any],
    ) -> ToolResult:
        """Makes a call on behalf of a host tool, as `Round.call` asks."""
        await checkpoint_if_cancelled()
        call = state.offered.identify(ToolCall("", name, dict(arguments)))
        if self._is_closed and await self._store.run(turns.is_cancelled, state.turn.id):
            return not_sent(call, "its turn was cancelled")
        call = evolve(call, id=f"inner-{state.turn.id}-{state.number}-{state.calls + 1}")
        return await self.prepare(call, state, order, caller)()

    async def _record_inner_call(
        self, call: ToolCall, blank: Post, work: Awaitable[ToolResult]
    ) -> ToolResult:
        """Logs a call that a tool makes, and its result. The model's own calls are in its reply."""
        store, turn_id = self._store, blank.turn_id
        store.defer(
            messages.append, "inner", [call], turn_id=turn_id, round=blank.round, call=blank.call
        )
        result = unanswered(call, "it was cancelled")
        try:
            return (result := await work)
        finally:
            store.defer(messages.append, "inner", [result], turn_id=turn_id)

    def _send_tool(self, call: ToolCall) -> SendTool | None:
        row = self._catalog.send_tools.find(call.server_tool, call.server_id)
        return row.tool if row else None


def _missing_argument(tool: Tool, call: ToolCall, error: Exception) -> str | None:
    """Returns the name of a declared argument that a tool failed to find in its call, if it did."""
    if not (isinstance(error, KeyError) and error.args and isinstance(name := error.args[0], str)):
        return None
    declared = *tool.input_schema.get("properties", ()), *tool.input_schema.get("required", ())
    return name if name in declared and name not in call.arguments else None
