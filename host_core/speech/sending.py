"""The two ways in which words are sent to a server, and what the server's answer proves.

`PublishStrategy` sends words for the host: as `channels/publish`, or through the tool that a plugin
names as their carrier. `SendToolStrategy` makes the model's own call of a send tool. Nothing else
in the host posts. The one loop in `delivery.py` drives either of them, one part at a time.
"""

import math
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Generic, Protocol, TypeAlias, TypeVar

import anyio
from attrs import define, evolve, field, frozen

from host_core.clock import Clock, deadline_in
from host_core.plugins.hooks import Hooks
from host_core.servers.channels import OpenChannels
from host_core.servers.registry import ServerRegistry
from host_core.servers.server import Server
from host_core.speech.outbox import Outbox
from host_core.speech.rules import Change, PostEvent
from host_core.tasks import EventBus, Shutdown
from host_core.values.capabilities import PUBLISH
from host_core.values.content import Text, ToolCall, ToolResult, not_sent, unanswered
from host_core.values.events import Posted
from host_core.values.places import Destination, Place, destination_of
from host_core.values.posts import Post
from host_core.values.speech import Carrier, Delivery, Hold, Limits, Pace, PublishWith, Reason
from host_core.values.text import redacted
from host_core.wire.errors import NotAnswering, NotSent, RpcError
from host_core.wire.shapes import text_blocks
from send_tool_specs import SendTool

T = TypeVar("T")

PATIENCE_SECONDS = 5
"""How long a turn waits for a server's answer to a post before it goes on without it."""

_EVENTS = {"yes": PostEvent.CONFIRM, "no": PostEvent.FAIL, "maybe": PostEvent.LOSE_TRACK}
_REFUSED_BEFORE_POSTING = (-32017, -32023)
"""MCPL's errors for a channel that is not permitted, and for one that is unknown."""


class TurnCancelled(Exception):
    """A part was not sent, because its turn has been cancelled."""


@define
class Part:
    """One attempt to send the `words` that fit in one message. The `rest` of the post follows."""

    post: Post
    words: str
    rest: str = ""
    is_rewritten: bool = False
    """Whether the post's text was cut from words that `mcpl_rewrite` has already seen."""

    cancelled_turns: Collection[int] = ()
    has_left: bool = False
    """Whether the request has begun. If it is cancelled after that, it may have been posted."""

    has_recorded_rest: bool = False
    """Whether the `rest` has been recorded as a post of its own."""

    @property
    def is_cancelled(self) -> bool:
        return self.post.turn_id in self.cancelled_turns

    def leave(self) -> None:
        """Notes that the request is about to begin, or raises `TurnCancelled`."""
        if self.is_cancelled:
            raise TurnCancelled
        self.has_left = True

    @property
    def is_split(self) -> bool:
        """Whether these are only some of the words that the agent wrote."""
        return bool(self.rest or self.post.continues)


@frozen
class Outcome(Generic[T]):
    """What became of one part: what to record, and the `answer` for the caller.

    `post` has the new facts, such as where the words landed. `notice` is for the model.
    `on_recorded` is called once it is on disk.
    """

    answer: T
    post: Post
    change: Change
    notice: str = ""
    on_recorded: Callable[[Post], None] = lambda post: None


class SendStrategy(Protocol[T]):
    """Sends the parts of one post. `T` is the type of the answer that its caller gets."""

    def limits(self) -> Limits:
        """Returns the limits for the next part, or raises `NotSent`."""

    def rewrite(self, post: Post) -> str | Hold:
        """Returns a post's words as the plugins want them posted, or why they cannot be."""

    async def send(
        self, part: Part, pace: Pace | None, on_late: Callable[[Outcome[T]], object]
    ) -> Outcome[T]:
        """Sends a part and reads the answer. Raises `NotSent`, `ToolError` or `NoAnswer`.

        It calls `part.leave` just before the request. `on_late` gets the outcome if the server
        answers after this call has timed out or been cancelled.
        """

    def not_sent(self, part: Part, error: Exception) -> Outcome[T]:
        """Returns the outcome of a part that was refused before it left."""

    def held(self, part: Part, reason: Reason | str) -> Outcome[T]:
        """Returns the outcome of a part that must not leave, and is to be kept as a draft."""

    def stopped(self, part: Part) -> Outcome[T]:
        """Returns the outcome of a part that was cancelled before it left."""

    def unanswered(self, part: Part, reason: Reason | str) -> Outcome[T]:
        """Returns the outcome of a part that left and got no answer."""

    def combine(self, answers: Sequence[T], last: Part, recorded: Post) -> T:
        """Returns one answer for all the parts, given the last one and how it was recorded."""


OnPublished: TypeAlias = Callable[[str, Place | Destination, Delivery], None]
"""Receives the words of a confirmed publish, the place or channel that it named, and its result."""


@frozen
class PublishStrategy:
    """Sends words that the host posts to `place`.

    `reply_to` is the platform's id for the message being answered. `on_failure` is what happens to
    words that were certainly not posted.
    """

    _registry: ServerRegistry
    _open_channels: OpenChannels
    _hooks: Hooks
    _outbox: Outbox
    _shutdown: Shutdown
    _events: EventBus
    _clock: Clock
    _agent_name: str
    place: Place
    _reply_to: str | None
    _on_failure: PostEvent
    _on_published: OnPublished | None = None
    patience: anyio.CancelScope = field(factory=anyio.CancelScope)
    """A scope for the caller to wait in. It is cancelled if the server is slow to answer."""

    def limits(self) -> Limits:
        if isinstance(limits := self._hooks.limits(self._writable_server().info, None), str):
            raise NotSent(limits)
        return limits

    def rewrite(self, post: Post) -> str | Hold:
        return self._hooks.rewrite(post.text, self._writable_server().info, self.place, None)

    async def send(
        self, part: Part, pace: Pace | None, on_late: Callable[[Outcome[Delivery]], object]
    ) -> Outcome[Delivery]:
        server = self._writable_server()
        method = self._choose_method(server, part.words)
        with self._waiting_for_the_server():
            await self._open_channels.open_before_post(self.place.destination)
        async with server.paced(pace, self.place.channel_id):
            # During those two waits the channel may have gone, or a reload replaced the server.
            server = self._writable_server()
            part.leave()
            with self._waiting_for_the_server():
                if isinstance(method, ToolCall):
                    read = partial(self._read_carrier_result, server, method, part)
                    result = await server.call_tool(method, lambda late: on_late(read(late)))
                    return self._queue_if_rate_limited(server, part, read(result), result.text)
                return await self._request_publish(server, part, method, on_late)

    def not_sent(self, part: Part, error: Exception) -> Outcome[Delivery]:
        """Queues the words if they can be sent later, and otherwise fails them."""
        # If opening the channel failed, the real error is the cause of this one.
        is_hung = isinstance(error.__cause__ or error, NotAnswering)
        is_away = self._registry.is_expected_back(self.place.destination)
        can_wait = is_hung or is_away or not self._shutdown.allows_new_posts
        delivery = Delivery("queued" if can_wait else "failed", self.place, str(error))
        return self._outcome(part, delivery)

    def held(self, part: Part, reason: Reason | str) -> Outcome[Delivery]:
        failed = self._outcome(part, Delivery("failed", self.place, reason))
        return evolve(failed, change=Change(PostEvent.HOLD, reason))

    def stopped(self, part: Part) -> Outcome[Delivery]:
        """Queues the words if the host is stopping, or if they were reported as queued.

        Otherwise their turn has run out of time, and they are held.
        """
        if self._shutdown.has_begun:
            return self._outcome(part, Delivery("queued", self.place, Reason.STOPPING))
        if self._queued_at(part.post):
            return Outcome(Delivery("queued", self.place), part.post, Change(PostEvent.QUEUE))
        return self.held(part, Reason.STOPPED_BEFORE_SENDING)

    def unanswered(self, part: Part, reason: Reason | str) -> Outcome[Delivery]:
        return self._outcome(part, Delivery("unconfirmed", self.place, reason))

    def combine(self, answers: Sequence[Delivery], last: Part, recorded: Post) -> Delivery:
        is_cut_short = recorded.continues is not None and not recorded.is_said
        is_partial = is_cut_short or any(each.partial for each in answers)
        return evolve(answers[-1], draft_id=recorded.draft_id, partial=is_partial)

    def _writable_server(self) -> Server:
        """Returns the place's server, or raises `NotSent` if the host may not post there now."""
        place = self.place
        if not self._shutdown.allows_new_posts:
            raise NotSent(Reason.STOPPING)
        if obstacle := self._registry.why_unwritable(place.destination):
            who = f"{place.audience!r} is out of reach, since " if place.audience else ""
            raise NotSent(who + obstacle)
        if not self._registry.granted(place.destination, PUBLISH):
            raise NotSent(f"server {place.server_id!r} is not granted {PUBLISH} there")
        return self._registry.servers[place.server_id]

    def _choose_method(self, server: Server, words: str) -> ToolCall | PublishWith | None:
        """Returns the call that carries the words, or else any extra parameters for a publish."""
        carrier = self._hooks.carry(server.info, self.place, words, self._reply_to)
        if isinstance(carrier, str):
            raise NotSent(carrier)
        if isinstance(carrier, Carrier):
            tool = carrier.tool
            call = ToolCall("", tool, carrier.arguments, server_id=server.id, server_tool=tool)
            if not server.restrictions.permits_tool(tool):
                raise NotSent(f"it is reached through {tool}, which the operator has denied")
            if refusal := self._hooks.guard(server.info, call):
                raise NotSent(refusal)
            return call
        if self.place.audience is not None:
            raise NotSent("the words are for one person, and a publish would show them to all")
        return carrier

    @contextmanager
    def _waiting_for_the_server(self) -> Iterator[None]:
        """Counts this block against the caller's patience. Waiting for a rate limit does not."""
        self.patience.deadline = deadline_in(PATIENCE_SECONDS)
        try:
            yield
        finally:
            self.patience.deadline = math.inf

    async def _request_publish(
        self,
        server: Server,
        part: Part,
        extra: PublishWith | None,
        on_late: Callable[[Outcome[Delivery]], object],
    ) -> Outcome[Delivery]:
        place = self.place
        targeted = server.channels[place.channel_id].targets_threads
        params = {
            **{k: v for k, v in (extra.params.items() if extra else ()) if k != "threadId"},
            "conversationId": self._agent_name,  # To MCPL, an agent is one long conversation.
            "channelId": place.channel_id,
            **({"threadId": place.thread_id} if targeted else {}),
            "content": text_blocks(part.words),
        }

        def read(answer: object) -> Outcome[Delivery]:
            delivery = _read_publish_answer(answer, place, targeted, server.secrets)
            if (error := _refusal_text(answer)) and self._hooks.is_refusal(server.info, error):
                delivery = evolve(delivery, outcome="failed")
            if extra:  # The plugin's parameters chose the thread.
                delivery = evolve(delivery, placed_by_server=False)
            if delivery.outcome == "delivered" and self._on_published:
                self._on_published(part.words, place if targeted else place.destination, delivery)
            return self._outcome(part, delivery)

        try:
            answer = await server.request(
                PUBLISH, "channels/publish", params, on_late=lambda late: on_late(read(late))
            )
        except RpcError as error:
            answer = error
        return self._queue_if_rate_limited(server, part, read(answer), _refusal_text(answer))

    def _queue_if_rate_limited(
        self, server: Server, part: Part, outcome: Outcome[Delivery], error: str
    ) -> Outcome[Delivery]:
        """Replaces an outcome if a plugin reads the server's `error` as a rate limit."""
        if outcome.answer.outcome == "delivered" or not error:
            return outcome
        if (seconds := self._hooks.retry_after(server.info, error)) is None:
            return outcome
        self._outbox.pause(self.place.destination, seconds)
        return self._outcome(part, Delivery("queued", self.place, Reason.RATE_LIMITED))

    def _read_carrier_result(
        self, server: Server, call: ToolCall, part: Part, result: ToolResult
    ) -> Outcome[Delivery]:
        posted = self._hooks.read_send(server.info, call, result)[0].posted
        if posted == "yes":
            return self._outcome(part, Delivery("delivered", self.place))
        reason = f"{call.name} answered {server.log.clean(result.text)[:300]!r}"
        delivery = Delivery("failed" if posted == "no" else "unconfirmed", self.place, reason)
        return self._outcome(part, delivery)

    def _outcome(self, part: Part, delivery: Delivery) -> Outcome[Delivery]:
        post = evolve(
            part.post,
            landed=self.place.destination if delivery.placed_by_server else self.place,
            message_id=delivery.message_id,
            queued_at=self._queued_at(part.post),
        )
        event = {
            "delivered": PostEvent.CONFIRM,
            "unconfirmed": PostEvent.LOSE_TRACK,
            "queued": PostEvent.QUEUE,
            # A caller that was told "queued" will never see the failure, so the words need a draft.
            "failed": PostEvent.HOLD if post.queued_at else self._on_failure,
        }[delivery.outcome]
        notice = ""
        if delivery.partial and post.kind == "prose":
            notice = f"The server posted only part of your words to {self.place}."

        def announce(recorded: Post) -> None:
            posted = Posted(part.words, evolve(delivery, draft_id=recorded.draft_id))
            self._events.emit(posted, recorded.turn_id)

        return Outcome(delivery, post, Change(event, delivery.reason), notice, announce)

    def _queued_at(self, post: Post) -> float | None:
        """Returns when the caller was told that the post is queued, or None if it never was.

        A caller that has stopped waiting for a slow server was told so.
        """
        return post.queued_at or (self._clock.now() if self.patience.cancel_called else None)


def _refusal_text(answer: object) -> str:
    """Returns a server's reason for refusing a publish, or "" if it may have posted something."""
    match answer:
        case RpcError():
            return str(answer)
        case {"delivered": False, "reason": str(reason), **others}:
            return "" if others.get("messageId") or others.get("partial") else reason
    return ""


def _read_publish_answer(
    answer: object, place: Place, targeted: bool, secrets: Iterable[str]
) -> Delivery:
    """Returns what an answer to `channels/publish` proves (MCPL RFC-011, revision 7).

    A publish is `targeted` if its channel declared exact threads when it was sent. Only such a
    channel promises that a refusal means that nothing was posted.
    """
    if isinstance(answer, RpcError):
        failed = targeted and answer.code in _REFUSED_BEFORE_POSTING
        reason = f"the server answered with the error {str(answer)[:300]!r}"
        return Delivery("failed" if failed else "unconfirmed", place, reason)

    result = answer if isinstance(answer, Mapping) else {}
    message_id, is_partial = result.get("messageId"), result.get("partial") is True
    said = f": {redacted(str(result['reason']), secrets)[:300]!r}" if result.get("reason") else ""
    unconfirmed = Delivery(
        "unconfirmed",
        place,
        f"the server did not confirm the post{said}",
        message_id=None if message_id is None else str(message_id),
        partial=is_partial,
    )
    if result.get("delivered") is True:
        if targeted and ("threadId" not in result or result["threadId"] != place.thread_id):
            return evolve(unconfirmed, reason="the server did not confirm the thread")
        return evolve(unconfirmed, outcome="delivered", reason="", placed_by_server=not targeted)
    if result.get("delivered") is False and targeted and message_id is None and not is_partial:
        return Delivery("failed", place, f"the server refused the post{said}")
    return unconfirmed


@define
class SendToolStrategy:
    """Makes the model's call of a server's send tool. Such a call is never queued."""

    _registry: ServerRegistry
    _open_channels: OpenChannels
    _hooks: Hooks
    _outbox: Outbox
    _shutdown: Shutdown
    _server: Server
    _call: ToolCall
    _tool: SendTool
    _limits: Limits

    def limits(self) -> Limits:
        return self._limits

    def rewrite(self, post: Post) -> str | Hold:
        """Rewrites every argument that holds words, since the server may read any of them."""
        arguments = dict(self._call.arguments)
        for key in self._tool.words:
            if isinstance(text := arguments.get(key), str) and text.strip():
                arguments[key] = self._hooks.rewrite(text, self._server.info, post.aim, self._call)
                if isinstance(hold := arguments[key], Hold):
                    return hold
        self._call = evolve(self._call, arguments=arguments)
        return self._tool.words_of(arguments) or ""

    async def send(
        self, part: Part, pace: Pace | None, on_late: Callable[[Outcome[ToolResult]], object]
    ) -> Outcome[ToolResult]:
        aim = destination_of(part.post.aim) if part.post.aim else None
        async with self._server.paced(pace, aim.channel_id if aim else None):
            if not self._shutdown.allows_new_posts:
                raise NotSent(Reason.STOPPING)
            self._check_aim(aim)
            part.leave()
            result = await self._server.call_tool(
                self._call_for(part), lambda late: on_late(self._read(part, late, late))
            )
        return self._read(part, result, result)

    def not_sent(self, part: Part, error: Exception) -> Outcome[ToolResult]:
        return Outcome(not_sent(self._call, error), part.post, Change(PostEvent.FAIL, str(error)))

    def held(self, part: Part, reason: Reason | str) -> Outcome[ToolResult]:
        event = PostEvent.HOLD if part.post.text else PostEvent.FAIL
        return Outcome(not_sent(self._call, reason), part.post, Change(event, reason))

    def stopped(self, part: Part) -> Outcome[ToolResult]:
        return self.not_sent(part, NotSent(Reason.STOPPED_BEFORE_SENDING))

    def unanswered(self, part: Part, reason: Reason | str) -> Outcome[ToolResult]:
        return self._read(part, None, unanswered(self._call, reason))

    def combine(self, answers: Sequence[ToolResult], last: Part, recorded: Post) -> ToolResult:
        if not last.is_split:
            if recorded.draft_id is None:
                return answers[-1]
            kept = Text(f"Its words are kept as draft {recorded.draft_id}.")
            return evolve(answers[-1], content=(*answers[-1].content, kept))
        summary = f"went as {len(answers)}"
        if recorded.state != "delivered":
            summary = f"part {len(answers)} was not confirmed, so no more were sent"
            if recorded.draft_id:
                summary += f". From there on they are kept as draft {recorded.draft_id}"
        note = Text(f"The words were too long for one message, and {summary}.")
        return evolve(answers[-1], content=(note, *(b for each in answers for b in each.content)))

    def _call_for(self, part: Part) -> ToolCall:
        if not part.is_split:
            return self._call
        return evolve(self._call, arguments=self._tool.with_words(self._call.arguments, part.words))

    def _check_aim(self, aim: Destination | None) -> None:
        """Raises `NotSent` if the call may not post where it is aimed."""
        # A plugin can only guess the id of an unregistered channel, so that counts as unknown.
        channel = self._registry.get(aim) if aim else None
        if self._server.restrictions.denies(PUBLISH, channel.id if channel else None):
            where = aim if channel else "some channels, and this may be for one"
            raise NotSent(f"the operator has denied {PUBLISH} in {where}")
        if channel and channel.inbound_only:
            raise NotSent(f"{aim} is inbound-only")
        if self._outbox.would_overtake(self._server.id, aim):
            raise NotSent(Reason.BEHIND_EARLIER_WORDS)

    def _read(
        self, part: Part, result: ToolResult | None, answer: ToolResult
    ) -> Outcome[ToolResult]:
        """Asks the plugins what the server's `result` proves. `answer` is what the model reads."""
        sent, plugin = self._hooks.read_send(self._server.info, self._call_for(part), result)
        if sent.posted == "yes" and (where := sent.where or part.post.aim):
            self._open_channels.open_in_background(destination_of(where))
        reason = "" if sent.posted == "yes" else f"{self._call.name} did not confirm them"
        post = evolve(part.post, landed=sent.where, decided_by=plugin)
        return Outcome(answer, post, Change(_EVENTS[sent.posted], reason))
