"""How stored messages read to the model."""

from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain, groupby
from operator import attrgetter

from attrs import evolve, field, frozen

from host_core.history.messages import Exchange, Stored
from host_core.history.summaries import Summary
from host_core.values import tokens
from host_core.values.content import Block, Image, Text, Thinking, ToolCall, ToolResult, body_of
from host_core.values.framing import Tag, defused, framed
from host_core.values.history import message_name
from host_core.values.inbound import BACKSCROLL
from host_core.values.model import Message
from host_core.window import clipping
from host_core.window.prompts import NOT_SHOWN, TOO_LARGE, TOO_MANY_CALLS

AROUND_A_RESULT = tokens.PER_CALL + tokens.PER_BLOCK


@frozen(kw_only=True)
class Shown:
    """One exchange, or one summary: the model's own blocks, then those that it is given."""

    id: int = 0
    position: int = 0
    last_position: int = 0
    time: str = ""
    own: tuple[Block, ...] = ()
    given: tuple[Block, ...] = ()
    size: int = field(init=False)

    @size.default
    def _measure(self) -> int:
        return sum(map(tokens.in_block, self.own + self.given))

    @cached_property
    def messages(self) -> tuple[Message, ...]:
        both = Message("assistant", self.own), Message("user", self.given)
        return tuple(message for message in both if message.content)

    @cached_property
    def has_images(self) -> bool:
        results = (block.content for block in self.given if isinstance(block, ToolResult))
        return any(isinstance(block, Image) for block in chain(self.given, *results))


def size_of(shown: Iterable[Shown]) -> int:
    return sum(each.size for each in shown)


def notice(text: str) -> tuple[Text]:
    return (Text(framed("host_notice", text)),)


def show(exchange: Exchange, limit: int) -> Shown:
    """A message takes at most `limit` tokens, and the results of its calls as many again."""
    first, *results = exchange
    is_own = first.kind == "said"
    shown = Shown(
        id=first.id,
        position=first.position or 0,
        last_position=exchange[-1].position or 0,
        time=first.time,
        own=_reply(first, limit) if is_own else (),
        given=tuple(_results(results, limit)) if is_own else _incoming(first, limit),
    )
    if shown.size <= limit * (2 if results else 1):
        return shown
    return evolve(shown, own=(), given=notice(_in_place_of(exchange)))


def show_summary(summary: Summary, limit: int) -> Shown:
    if not summary.text:
        return Shown(given=notice(NOT_SHOWN))
    span = {"from": f"{summary.since[:16]}Z", "to": f"{summary.until[:16]}Z"}
    text = clipping.clipped(summary.text, limit, summary.id)
    return Shown(id=summary.id, given=(Text(framed("own_summary", text, span)),))


def as_messages(shown: Iterable[Shown]) -> tuple[Message, ...]:
    messages = chain.from_iterable(each.messages for each in shown)
    return tuple(_joined(*run) for _, run in groupby(messages, key=attrgetter("role")))


def _joined(first: Message, *others: Message) -> Message:
    if not others:
        return first
    return Message(first.role, tuple(b for message in (first, *others) for b in message.content))


def as_record(shown: Shown) -> str:
    """As text alone, for a request that has no tools."""
    reply = body_of(shown.own)
    lines = [framed("own_reply", reply)] if reply else []
    for block in shown.given:
        if isinstance(block, ToolResult):
            about = {"tool": block.name, "failed": block.is_error}
            lines.append(framed("own_result", block.text, about))
        else:
            lines.append("[image]" if isinstance(block, Image) else body_of([block]))
    return "\n".join(lines)


def _in_place_of(exchange: Exchange) -> str:
    first, *results = exchange
    if not results:
        return TOO_LARGE.format(id=message_name(first.id))
    blocks = (block for result in results for block in result.content)
    ids = sorted(result.id for result in results)
    return TOO_MANY_CALLS.format(
        id=message_name(first.id),
        calls=len(results),
        failed=sum(isinstance(block, ToolResult) and block.is_error for block in blocks),
        first=message_name(ids[0]),
        last=message_name(ids[-1]),
    )


def _incoming(message: Stored, limit: int) -> tuple[Block, ...]:
    tag: Tag = "chat_message" if message.place else "server_event"
    tag, about = ("host_notice", {}) if message.kind == "notice" else (tag, _about(message))
    frame = tokens.in_block(Text(framed(tag, "", about))) + 2
    text, images = clipping.fitted(message.content, limit - frame, message.id)
    return Text(framed(tag, text, about)), *images


def _about(message: Stored) -> dict[str, object]:
    place, author = message.place, message.author
    return {
        "server": message.server_id,
        "channel": place and place.channel_id,
        "label": message.label,
        "thread": place and place.thread_id,
        "private_with": place and place.audience,
        "author": author and author.name,
        "author_id": author and author.id,
        "handle": author and author.handle,
        "id": message.message_id,
        "time": message.timestamp if BACKSCROLL in message.tags else f"{message.time[:19]}Z",
        "tags": " ".join(tag.removeprefix("chat:") for tag in message.tags),
    }


def _results(stored: Sequence[Stored], limit: int) -> Iterator[ToolResult]:
    results = [
        (m.id, block) for m in stored for block in m.content if isinstance(block, ToolResult)
    ]
    sizes = [tokens.in_block(result, limit) for _, result in results]
    for (message_id, result), share in zip(
        results, clipping.fair_shares(sizes, limit), strict=True
    ):
        text, images = clipping.fitted(result.content, share - AROUND_A_RESULT, message_id)
        yield evolve(result, content=(*([Text(defused(text))] if text else []), *images))


def _reply(message: Stored, limit: int) -> tuple[Block, ...]:
    blocks = [b for b in message.content if not isinstance(b, Text) or b.text.strip()]
    if all(isinstance(block, Thinking) for block in blocks):
        return ()
    sizes = [tokens.in_block(block, limit) for block in blocks]
    shares = clipping.fair_shares(sizes, limit)
    return tuple(
        block if size <= share else _shortened(block, share, message.id)
        for block, size, share in zip(blocks, sizes, shares, strict=True)
        if size <= share or not isinstance(block, Thinking)  # It is signed, so it is all or none.
    )


def _shortened(block: Block, limit: int, message_id: int) -> Block:
    def start(limit: int) -> str:
        return clipping.clipped(body_of([block]), limit, message_id, is_whole_body=False)

    if isinstance(block, ToolCall):  # Written into JSON again, the text can double.
        arguments = {"clipped": start((limit - 3 * tokens.PER_CALL) // 2)}
        return evolve(block, arguments=arguments, unparsed=None)
    return Text(start(limit - tokens.PER_BLOCK))
