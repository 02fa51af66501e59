"""Calls a server's send tool, and records whether it posted and where."""

import hashlib
import json
from functools import partial

import anyio
from attrs import evolve, frozen

from host_core.history.posts import Post
from host_core.plugins.hooks import Hooks
from host_core.servers.calls import call_tool, not_sent, unanswered
from host_core.servers.opening import Opening
from host_core.servers.registry import Registry
from host_core.servers.server import Server
from host_core.speech import ledger
from host_core.speech.courier import OUTCOMES
from host_core.speech.journal import Entry, Journal
from host_core.tasks import Promise
from host_core.values.content import ToolCall, ToolResult
from host_core.values.places import destination_of
from host_core.wire.errors import NoAnswer, NotSent
from send_tool_specs import SendTool


@frozen
class Sends:
    _journal: Journal
    _registry: Registry
    _opening: Opening
    _hooks: Hooks

    async def call(self, server: Server, call: ToolCall, tool: SendTool, step: Post) -> ToolResult:
        """`step` says where in its turn the call stands."""
        identity = json.dumps([call.server_tool, call.arguments], sort_keys=True, default=str)
        post = evolve(
            step,
            kind="send",
            text=tool.words_of(call.arguments) or "",
            server_id=server.id,
            aim=self._hooks.aim(server.info, call),
            silences=tool.silences,
            fingerprint=hashlib.sha256(identity.encode()).hexdigest(),
        )
        post = await self._journal.add(post, ledger.screen)
        if post.state != "sending":
            return not_sent(call, f"{post.reason}, so they were not sent again")

        settle = partial(self._settle, server, call, post)
        answer: ToolResult | None
        try:
            self._refuse_inbound_only(post)
            answer = result = await call_tool(server, call, on_late=settle)
        except NotSent as error:
            await self._journal.settle(post, state="failed", reason=str(error)).wait()
            return not_sent(call, error)
        except NoAnswer as error:
            answer, result = None, unanswered(call, error)
        except anyio.get_cancelled_exc_class():
            settle(None)
            raise
        await settle(answer).wait()
        return result

    def _refuse_inbound_only(self, post: Post) -> None:
        channel = self._registry.get(destination_of(post.aim)) if post.aim else None
        if channel and channel.inbound_only:
            raise NotSent(f"{channel.destination} is inbound-only")

    def _settle(
        self, server: Server, call: ToolCall, post: Post, result: ToolResult | None
    ) -> Promise[Entry]:
        outcome, plugin = self._hooks.read_send(server.info, call, result)
        where = outcome.where or post.aim
        if outcome.posted == "yes" and where:
            self._opening.open_after_send(destination_of(where))
        state = OUTCOMES[outcome.posted]
        return self._journal.settle(post, state=state, landed=outcome.where, decided_by=plugin)
