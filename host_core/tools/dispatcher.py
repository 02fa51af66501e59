"""Makes every tool call, the model's own and those that a tool makes. A failure is a result."""

from collections.abc import Awaitable, Callable, Mapping
from contextlib import AbstractAsyncContextManager, nullcontext
from functools import partial
from typing import Any

import anyio
from anyio.lowlevel import checkpoint_if_cancelled
from attrs import evolve, frozen

from host_core.history import messages
from host_core.history.posts import Post
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Failure
from host_core.servers.calls import call_tool, not_sent, unanswered
from host_core.servers.channels import ChannelRegistry
from host_core.speech.prose import Speech
from host_core.speech.sends import Sends
from host_core.tasks import EventBus, foreign
from host_core.tools.order import SendOrder
from host_core.tools.round import RoundState, RoundView
from host_core.tools.toolbox import Toolbox
from host_core.values.content import Content, Text, ToolCall, ToolResult, failure
from host_core.values.errors import ToolError
from host_core.values.events import ToolCalled
from host_core.values.limits import Limits
from host_core.values.parsing import suggestion
from host_core.values.tools import Tool
from host_core.wire.errors import NoAnswer, NotSent
from send_tool_specs import SendTool


@frozen
class Dispatcher:
    _catalog: Catalog
    _speech: Speech
    _sends: Sends
    _channels: ChannelRegistry
    _events: EventBus

    def toolbox(self) -> Toolbox:
        return Toolbox(self._catalog, self._speech.registry.servers.values())

    def delays_prose(self, call: ToolCall) -> bool:
        mode = self._speech.mode
        if send := self._send_tool(call):
            return send.holds_prose(call.arguments) and mode.sends_silence
        return self._tool_says(call, "delays_prose", mode)

    def prepare(
        self, call: ToolCall, state: RoundState, order: SendOrder, caller: Post | None = None
    ) -> Callable[[], Awaitable[ToolResult]]:
        """Gives a call its number and its place in line now, and returns the work of making it."""
        server = self._speech.registry.servers.get(call.server_id or "")
        limits = self._speech.hooks.limits(server.info, call) if server else Limits()
        # A paced call acts on the platform too, and may well move the agent.
        is_paced = isinstance(limits, Limits) and limits.pace is not None
        ticket: AbstractAsyncContextManager[None] = nullcontext()
        is_send = bool(self._send_tool(call)) or self._tool_says(call, "sends")
        inner_order = order.so_far()
        if is_paced or is_send:
            ticket = order.ticket(call.server_id, after_prose=not is_send)
        step = state.next_step(caller)

        async def work() -> ToolResult:
            return evolve(await self._make(call, limits, state, step, inner_order), name=call.name)

        async def make() -> ToolResult:
            async with ticket:
                result = await (self._recorded(call, step, work()) if caller else work())
            self._events.emit(ToolCalled(call, result))
            return result

        return make

    def _tool_says(self, call: ToolCall, question: str, *more: object) -> bool:
        """Yes if it fails, which is the safe answer."""
        plugin, tool = self._catalog.tools.get(call.name, ("", None))
        answer = getattr(tool, question, False)
        try:
            return bool(answer(call.arguments, *more) if callable(answer) else answer)
        except Exception as error:
            self._catalog.manager.report(plugin, f"the tool {call.name}", error)
            return True

    async def _make(
        self,
        call: ToolCall,
        limits: Limits | Failure,
        state: RoundState,
        step: Post,
        order: SendOrder,
    ) -> ToolResult:
        if refusal := self._refusal(call, state.toolbox):
            return not_sent(call, refusal)
        if call.server_id is None:
            inner = partial(self._inner_call, state, order, step)
            view = RoundView(self._channels, self._speech, state, step, inner)
            return await self._run(*self._catalog.tools[call.name], call, view)
        server = self._speech.registry.servers[call.server_id]
        if isinstance(limits, Failure):
            return not_sent(call, limits.message)
        if send := self._send_tool(call):
            return await self._sends.call(server, call, send, limits, step)
        try:
            async with server.pacer.turn(limits.pace, None):
                return await call_tool(server, call)
        except NotSent as error:
            return not_sent(call, error)
        except NoAnswer as error:
            return unanswered(call, error)

    def _refusal(self, call: ToolCall, toolbox: Toolbox) -> str | None:
        server = self._speech.registry.servers.get(call.server_id or "")
        if server and not server.permissions.permits_tool(call.server_tool or ""):
            return "the operator has denied this tool"
        if server is None and call.name not in toolbox.host_tools:
            hint = suggestion(call.name, toolbox.names, list_all=False)
            return f"there is no tool {call.name!r}{hint}"
        if call.unparsed is not None:
            return "its arguments are not a JSON object"
        return self._speech.hooks.guard(server.info if server else None, call)

    async def _run(self, plugin: str, tool: Tool, call: ToolCall, view: RoundView) -> ToolResult:
        try:
            with anyio.move_on_after(tool.timeout_seconds), foreign():
                answer = await tool.run(call.arguments, view)
                content = (Text(answer),) if isinstance(answer, str) else tuple(answer)
                if not all(isinstance(block, Content) for block in content):
                    raise TypeError("a tool returns a string, or Text and Image blocks")
                return ToolResult(call.id, content)
        except ToolError as error:
            return failure(call, str(error))
        except Exception as error:
            report = self._catalog.manager.report(plugin, f"the tool {tool.name}", error)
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
        await checkpoint_if_cancelled()
        call = state.toolbox.identify(ToolCall("", name, dict(arguments)))
        call = evolve(call, id=f"inner-{state.turn.id}-{state.number}-{state.calls + 1}")
        return await self.prepare(call, state, order, caller)()

    async def _recorded(
        self, call: ToolCall, step: Post, work: Awaitable[ToolResult]
    ) -> ToolResult:
        """The model's own calls are in its reply. A tool's are stored as they start."""
        store, turn_id = self._speech.store, step.turn_id
        store.defer(
            messages.append, "inner", [call], turn_id=turn_id, round=step.round, call=step.call
        )
        result = unanswered(call, "it was cancelled")
        try:
            return (result := await work)
        finally:
            store.defer(messages.append, "inner", [result], turn_id=turn_id)

    def _send_tool(self, call: ToolCall) -> SendTool | None:
        row = self._catalog.send_tools.find(call.server_tool, call.server_id)
        return row.tool if row else None
