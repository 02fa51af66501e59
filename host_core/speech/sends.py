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
from host_core.speech.journal import STOPPED, Entry, Journal
from host_core.speech.outbox import BEHIND, Outbox
from host_core.speech.splitting import first_part
from host_core.tasks import Promise
from host_core.values.capabilities import PUBLISH
from host_core.values.content import Text, ToolCall, ToolResult
from host_core.values.limits import Limits
from host_core.values.places import audience_of, destination_of
from host_core.wire.errors import NoAnswer, NotSent
from send_tool_specs import SendTool


@frozen
class Sends:
    _journal: Journal
    _registry: Registry
    _opening: Opening
    _outbox: Outbox
    _hooks: Hooks

    async def call(
        self, server: Server, call: ToolCall, tool: SendTool, limits: Limits, step: Post
    ) -> ToolResult:
        """`step` says where in its turn the call stands. Long words make one call for each part."""
        identity = json.dumps([call.server_tool, call.arguments], sort_keys=True, default=str)
        post = evolve(
            step,
            kind="send",
            text=tool.words_of(call.arguments) or "",
            server_id=server.id,
            aim=self._hooks.aim(server.info, call),
            silences=tool.holds_prose(call.arguments),
            fingerprint=hashlib.sha256(identity.encode()).hexdigest(),
        )
        post = await self._journal.add(self._unless_gone(post), ledger.screen)
        if post.state != "sending":
            kept = f"they are kept as draft {post.draft_id}" if post.draft_id else None
            return not_sent(call, f"{post.reason}, so {kept or 'they were not sent again'}")

        answers: list[ToolResult] = []
        while True:
            words, rest = first_part(post.text, limits)
            arguments = (
                tool.with_words(call.arguments, words) if rest or answers else call.arguments
            )
            answer, entry = await self._send(
                server, evolve(call, arguments=arguments), limits, post, rest
            )
            answers.append(answer)
            if entry.rest is None:
                return _joined(answers, entry.post) if rest or len(answers) > 1 else answer
            post = entry.rest

    def _unless_gone(self, post: Post) -> Post:
        """A server may well report a whisper to someone who is no longer there as sent."""
        aim = post.aim
        if aim and audience_of(aim) and post.text and not self._registry.get(destination_of(aim)):
            return evolve(post, state="held", reason=f"{aim} is out of reach")
        return post

    async def _send(
        self, server: Server, call: ToolCall, limits: Limits, post: Post, rest: str
    ) -> tuple[ToolResult, Entry]:
        settle, has_left = partial(self._settle, server, call, post, rest), False
        try:
            async with server.pacer.turn(limits.pace, post.aim.channel_id if post.aim else None):
                self._check_aim(server, post)
                has_left = True
                result = await call_tool(server, call, on_late=settle)
            settled = settle(result, is_late=False)
        except NotSent as error:
            result = not_sent(call, error)
            settled = self._journal.settle(post, state="failed", reason=str(error))
        except NoAnswer as error:
            result, settled = unanswered(call, error), settle(None)
        except anyio.get_cancelled_exc_class():
            settle(None) if has_left else self._journal.settle(post, state="failed", reason=STOPPED)
            raise
        # Nobody would settle the rest if this were cancelled.
        with anyio.CancelScope(shield=True):
            entry = await settled.wait()
        return result, entry

    def _check_aim(self, server: Server, post: Post) -> None:
        aim = destination_of(post.aim) if post.aim else None
        # For a channel that is not registered, a plugin can only guess at the id.
        channel = self._registry.get(aim) if aim else None
        if server.permissions.denies(PUBLISH, channel.id if channel else None):
            where = aim if channel else "some channels, and this may be for one"
            raise NotSent(f"the operator has denied {PUBLISH} in {where}")
        if channel and channel.inbound_only:
            raise NotSent(f"{aim} is inbound-only")
        if self._outbox.would_overtake(server.id, aim):
            raise NotSent(BEHIND)

    def _settle(
        self,
        server: Server,
        call: ToolCall,
        post: Post,
        rest: str,
        result: ToolResult | None,
        is_late: bool = True,
    ) -> Promise[Entry]:
        outcome, plugin = self._hooks.read_send(server.info, call, result)
        where, posted = outcome.where or post.aim, outcome.posted == "yes"
        if posted and where:
            self._opening.open_after_send(destination_of(where))
        return self._journal.settle(
            post,
            post.rest(rest, is_late=is_late) if rest and posted else None,
            state=OUTCOMES[outcome.posted],
            landed=outcome.where,
            decided_by=plugin,
            reason="" if posted else f"{call.name} did not confirm them",
        )


def _joined(answers: list[ToolResult], last: Post) -> ToolResult:
    """The answers to the parts of long words."""
    fate = f"went as {len(answers)}"
    if last.state != "delivered":
        fate = f"part {len(answers)} was not confirmed, so no more were sent"
        fate += f". From there on they are kept as draft {last.draft_id}" if last.draft_id else ""
    note = Text(f"The words were too long for one message, and {fate}.")
    return evolve(answers[-1], content=(note, *(b for answer in answers for b in answer.content)))
