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
from host_core.speech.poster import STOPPED
from host_core.speech.splitting import first_part
from host_core.tasks import Promise
from host_core.values.content import Text, ToolCall, ToolResult
from host_core.values.limits import Limits
from host_core.values.places import Place, destination_of
from host_core.values.speech import SendOutcome
from host_core.wire.errors import NoAnswer, NotSent
from send_tool_specs import SendTool


@frozen
class Sends:
    _journal: Journal
    _registry: Registry
    _opening: Opening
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

        if not first_part(post.text, limits)[1]:
            return (await self._send(server, call, limits, post, is_first=True))[0]
        answers: list[ToolResult] = []
        left, posted = post.text, True
        while left and posted:
            words, rest = first_part(left, limits)
            part = evolve(call, arguments=tool.with_words(call.arguments, words))
            answer, posted = await self._send(server, part, limits, post, is_first=not answers)
            answers.append(answer)
            left = rest if posted else left
        return _joined(answers, left)

    def _unless_gone(self, post: Post) -> Post:
        """A server may well report a whisper to someone who is no longer there as sent."""
        aim = post.aim
        if (
            isinstance(aim, Place)
            and aim.audience
            and post.text
            and not self._registry.get(aim.destination)
        ):
            return evolve(post, state="held", reason=f"{aim} is out of reach")
        return post

    async def _send(
        self, server: Server, call: ToolCall, limits: Limits, post: Post, *, is_first: bool
    ) -> tuple[ToolResult, bool]:
        """The result, and whether it surely posted."""
        settle, has_left = partial(self._settle, server, call, post, is_first), False
        answer: ToolResult | None
        try:
            async with server.pacer.turn(limits.pace, post.aim.channel_id if post.aim else None):
                self._refuse_inbound_only(post)
                has_left = True
                answer = result = await call_tool(server, call, on_late=settle)
        except NotSent as error:
            if is_first:
                await self._journal.settle(post, state="failed", reason=str(error)).wait()
            return not_sent(call, error), False
        except NoAnswer as error:
            answer, result = None, unanswered(call, error)
        except anyio.get_cancelled_exc_class():
            if has_left:
                settle(None)
            elif is_first:
                self._journal.settle(post, state="failed", reason=STOPPED)
            raise
        return result, (await settle(answer).wait()).post.state == "delivered"

    def _refuse_inbound_only(self, post: Post) -> None:
        channel = self._registry.get(destination_of(post.aim)) if post.aim else None
        if channel and channel.inbound_only:
            raise NotSent(f"{channel.destination} is inbound-only")

    def _settle(
        self, server: Server, call: ToolCall, post: Post, is_first: bool, result: ToolResult | None
    ) -> Promise[Entry]:
        outcome, plugin = self._hooks.read_send(server.info, call, result)
        if outcome.posted == "no" and not is_first:  # The parts before it did post.
            outcome = SendOutcome("maybe", outcome.where or post.aim)
        where = outcome.where or post.aim
        if outcome.posted == "yes" and where:
            self._opening.open_after_send(destination_of(where))
        state = OUTCOMES[outcome.posted]
        return self._journal.settle(post, state=state, landed=outcome.where, decided_by=plugin)


def _joined(answers: list[ToolResult], left: str) -> ToolResult:
    note = f"The words were too long for one message, and went as {len(answers)}."
    if left:
        note = (
            f"The words were too long for one message. {len(answers) - 1} parts were posted. The "
            f"next, which starts {left[:80]!r}, got the last answer below. No more were sent."
        )
    content = Text(note), *(block for answer in answers for block in answer.content)
    return evolve(answers[-1], content=content)
