"""Renders stored messages as the model reads them, clipped to a number of tokens.

A message from outside is wrapped in a tag that says who wrote it and where. Further messages from
the same place get a shorter tag. Clipping affects only the context: the store keeps every message
whole.
"""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from datetime import tzinfo
from functools import cached_property, partial
from itertools import chain
from typing import Literal, NamedTuple, Self, TypeAlias
from zoneinfo import ZoneInfo

from attrs import evolve, field, frozen

from host_core.clock import local_time
from host_core.context.prompts import WITHDRAWN_NOTE, Omissions
from host_core.store import messages, posts
from host_core.store.context import Placement
from host_core.store.database import Db
from host_core.store.messages import StoredMessage
from host_core.store.summaries import Summary
from host_core.values import tokens
from host_core.values.content import (
    WRITTEN_AS_TEXT,
    Block,
    Image,
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    body_of,
)
from host_core.values.history import HistoryTools
from host_core.values.inbound import BACKSCROLL, with_implied_tags
from host_core.values.model import Message
from host_core.values.places import place_of
from host_core.values.posts import Post
from host_core.values.text import LONGEST_ATTRIBUTE, Tag, escape_tags, framed

RESULT_OVERHEAD = tokens.PER_CALL + tokens.PER_BLOCK
"""The tokens that a tool's result takes besides its text."""

HINT_TOKENS = 70
"""The tokens kept for the hint at the end of a clipped text."""

ItemKind: TypeAlias = Literal["message", "reply", "summary", "note"]

_OF_THE_RUN = ("server", "channel", "label", "thread", "private_with")
_USUAL_TAGS = frozenset(("chat:ambient", "chat:from-human"))


class _Heading(NamedTuple):
    """What the tag around a chat message says. Messages with the same `run` can share one."""

    run: tuple[object, ...]
    name: str
    identity: tuple[object, object]
    tags: str
    message_id: object
    time: str


@frozen(kw_only=True)
class Item:
    """One rendered exchange, summary, note or notice. The context has all of an item or none of it.

    `own` are the blocks that the model wrote, and `given` the ones that it is given after them.
    `limit` is the number of tokens that it was rendered to fit in. With `post_ids`, it is only the
    words that a reply posted.
    """

    id: int = 0
    kind: ItemKind = "message"
    limit: int = 0
    post_ids: tuple[int, ...] = ()
    position: int = field(default=0, eq=False)
    label: int = field(default=0, eq=False)
    time: str = ""
    own: tuple[Block, ...] = ()
    given: tuple[Block, ...] = ()
    heading: _Heading | None = None
    size: int = field()
    _short_forms: dict[bool, "Item"] = field(factory=dict, eq=False)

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

    def shortened(self, *, with_identity: bool) -> "Item":
        """Returns a chat message in the short tag, which leaves out its place and its date."""
        if (found := self._short_forms.get(with_identity)) is None:
            heading, (first, *images) = self.heading, self.given
            assert heading and isinstance(first, Text)
            author_id, handle = heading.identity if with_identity else (None, None)
            about = {"by": heading.name, "author_id": author_id, "handle": handle}
            about |= {"id": heading.message_id, "at": heading.time, "tags": heading.tags}
            body = first.text.partition("\n")[2].rpartition("\n")[0]
            given = Text(framed("msg", body, about, on_one_line=True)), *images
            found = self._short_forms[with_identity] = Item(given=given)
        return found


@frozen
class ItemRenderer:
    """Makes items from stored messages and summaries.

    Reasoning is kept only if `takes_reasoning` accepts the label of the model that wrote it.
    Each message shows the local time at which it arrived. That never changes, so it tells the model
    the date without costing the provider's cache.
    """

    omissions: Omissions
    _zone: tzinfo | None
    _takes_reasoning: Callable[[str | None], bool] = lambda label: False

    @classmethod
    def of(cls, history_tools: HistoryTools | None, timezone: str | None) -> Self:
        return cls(Omissions(history_tools), ZoneInfo(timezone) if timezone else None)

    def for_model(self, takes_reasoning: Callable[[str | None], bool]) -> "ItemRenderer":
        return evolve(self, takes_reasoning=takes_reasoning)

    def placed(self, db: Db, placement: Placement, limit: int) -> Item:
        """Renders a message in at most `limit` tokens, and its calls' results in as many again."""
        first, *results = messages.with_results(db, messages.get(db, placement.message_id))
        kind: ItemKind = "note" if first.kind == "note" else "message"
        own: tuple[Block, ...] = ()
        given: tuple[Block, ...]
        heading = None
        if placement.post_ids:
            posted, results = [posts.get(db, each) for each in placement.post_ids], []
            given = tuple(self._posted(db, each, first, limit // len(posted)) for each in posted)
        elif first.kind == "said":
            kind, own, given = (
                "reply",
                self._reply(first, limit),
                tuple(self._results(results, limit)),
            )
        else:
            given, heading = self._incoming(first, limit)
        new_item = partial(
            Item,
            id=first.id,
            kind=kind,
            limit=limit,
            post_ids=placement.post_ids,
            position=placement.position,
            label=placement.label,
            time=first.time,
        )
        item = new_item(own=own, given=given, heading=heading)
        if item.size <= (2 * limit if results else limit):
            return item
        return new_item(given=host_notice(self._too_large(first, results)))

    def summary(self, summary: Summary, limit: int) -> Item:
        if not summary.text:
            return self.gap()
        zone = self._zone
        span = {"from": local_time(summary.since, zone), "to": local_time(summary.until, zone)}
        text = framed("own_summary", self._clip(summary.text, limit, summary.id), span)
        return Item(id=summary.id, kind="summary", limit=limit, given=(Text(text),))

    def gap(self) -> Item:
        """Returns the notice that stands for messages which are cut and have no summary."""
        return Item(given=host_notice(self.omissions.earlier_messages()))

    def _posted(self, db: Db, post: Post, reply: StoredMessage, limit: int) -> Text:
        """Renders words that were posted by a turn which is otherwise hidden."""
        assert post.where and post.room
        about = {
            "server": post.room.server_id,
            "channel": post.room.channel_id,
            "thread": place_of(post.where).thread_id,
            "private_with": post.room.audience,
            "time": local_time(reply.time, self._zone),
        }
        frame = tokens.in_block(Text(framed("own_reply", "", about))) + 2
        text = self._clip(posts.words_sent(db, post), limit - frame, reply.id, is_whole_body=False)
        return Text(framed("own_reply", text, about))

    def _incoming(
        self, message: StoredMessage, limit: int
    ) -> tuple[tuple[Block, ...], _Heading | None]:
        tag: Tag
        about: dict[str, object]
        content = message.content
        if message.kind == "notice":
            tag, about = "host_notice", {}
        elif message.kind == "forgotten":  # Only the record of a past request still has it.
            tag, about, content = "host_notice", {}, (Text("This message has been forgotten."),)
        elif message.kind == "note":
            tag, about = "plugin_note", {"name": message.source}
            content = content if body_of(content) else (Text(WITHDRAWN_NOTE),)
        elif isinstance(result := next(iter(content), None), ToolResult):  # Of an approved call.
            tag, about = "own_result", {"tool": result.name, "failed": result.is_error}
            content = result.content
        else:
            tag = "chat_message" if message.place and not message.source else "server_event"
            about = _about(message, self._zone)
        frame = tokens.in_block(Text(framed(tag, "", about))) + 2
        text, images = self._fit(content, limit - frame, message.id)
        heading = _heading(message, about) if tag == "chat_message" else None
        return (Text(framed(tag, text, about)), *images), heading

    def _reply(self, message: StoredMessage, limit: int) -> tuple[Block, ...]:
        blocks = [b for b in message.content if not isinstance(b, Text) or b.text.strip()]
        takes_reasoning = self._takes_reasoning(message.model)
        blocks = [
            block
            for block in blocks
            if not isinstance(block, Thinking)
            or (takes_reasoning and block.provider != WRITTEN_AS_TEXT)
        ]
        if all(isinstance(block, Thinking) for block in blocks):
            return ()
        sizes = [tokens.in_block(block, limit) for block in blocks]
        return tuple(
            block if size <= share else self._shorten(block, share, message.id)
            for block, size, share in zip(blocks, sizes, fair_shares(sizes, limit), strict=True)
            # Reasoning is signed, so it is sent whole or not at all.
            if size <= share or not isinstance(block, Thinking)
        )

    def _shorten(self, block: Block, limit: int, message_id: int) -> Block:
        """Clips one text or one call in the model's own reply."""
        clip = partial(self._clip, body_of([block]), message_id=message_id, is_whole_body=False)
        if isinstance(block, ToolCall):
            # Escaping the text as JSON again can double its size.
            arguments = {"clipped": clip((limit - 3 * tokens.PER_CALL) // 2)}
            return evolve(block, arguments=arguments, unparsed=None)
        return Text(clip(limit - tokens.PER_BLOCK))

    def _results(self, rows: Sequence[StoredMessage], limit: int) -> Iterator[ToolResult]:
        results = [(m.id, b) for m in rows for b in m.content if isinstance(b, ToolResult)]
        shares = fair_shares([tokens.in_block(result, limit) for _, result in results], limit)
        for (message_id, result), share in zip(results, shares, strict=True):
            text, images = self._fit(result.content, share - RESULT_OVERHEAD, message_id)
            yield evolve(result, content=(*([Text(escape_tags(text))] if text else []), *images))

    def _too_large(self, first: StoredMessage, results: Sequence[StoredMessage]) -> str:
        """Returns the hint for an exchange that does not fit even when it is clipped."""
        if not results:
            return self.omissions.message(first.id)
        blocks = (block for result in results for block in result.content)
        failed = sum(isinstance(block, ToolResult) and block.is_error for block in blocks)
        return self.omissions.calls(first.id, [result.id for result in results], failed)

    def _fit(self, blocks: Sequence[Block], limit: int, message_id: int) -> tuple[str, list[Image]]:
        """Returns the blocks' text and as many of their images as fit in `limit` tokens.

        The text is joined into one, so that a forged tag cannot hide across two blocks. If it fits
        whole it has priority over the images, and otherwise they may take up to half.
        """
        text, images = body_of(blocks), [block for block in blocks if isinstance(block, Image)]
        in_text = tokens.in_escaped_text(text, limit)
        if in_text + sum(map(tokens.in_block, images)) <= limit:
            return text, images
        left, kept = limit - in_text - HINT_TOKENS if in_text <= limit else limit // 2, []
        for image in images:
            if (size := tokens.in_block(image)) <= left:
                kept.append(image)
                left, limit = left - size, limit - size
        if len(kept) == len(images):
            return self._clip(text, limit, message_id), kept
        text = self._clip(text, limit - HINT_TOKENS, message_id)
        return f"{text}\n{self.omissions.image(message_id)}".lstrip("\n"), kept

    def _clip(self, text: str, limit: int, message_id: int, *, is_whole_body: bool = True) -> str:
        """Cuts a text down to `limit` tokens, ending with a hint on how to read the rest.

        The hint can give an offset only if the text `is_whole_body` of its message.
        """
        limit = max(limit, HINT_TOKENS)
        if tokens.in_escaped_text(text, limit) <= limit:
            return text
        shown = tokens.prefix(text, limit - HINT_TOKENS)
        offset = len(shown) if is_whole_body else 0
        return f"{shown}\n{self.omissions.clipped(message_id, len(shown), len(text), offset)}"


def size_of(items: Iterable[Item]) -> int:
    return sum([each.size for each in items])


def host_notice(text: str) -> tuple[Text]:
    return (Text(framed("host_notice", text)),)


def shortened(items: Iterable[Item]) -> list[Item]:
    """Gives the short tag to each chat message that follows another from the same place and day.

    That tag has its author's id only the first time, unless two authors have used the same name. It
    has no tag that is usual, or that another implies. No item depends on a later one, so a request
    still starts with the whole of the request before it.
    """
    found, first = [], None
    identities: dict[str, object] = {}
    for item in items:
        if (heading := item.heading) and first and heading.run == first.run:
            name, identity = heading.name, heading.identity
            if is_unclear := identities.get(name) != identity:
                identities[name] = None if name in identities else identity
            item = item.shortened(with_identity=is_unclear)
        elif heading:
            first, identities = heading, {heading.name: heading.identity}
        found.append(item)
    return found


def as_messages(items: Iterable[Item]) -> tuple[Message, ...]:
    """Returns the messages of a request.

    Neighbours with one role are joined, so roles alternate. Models' APIs want the user's first.
    """
    joined: list[Message] = []
    run: list[Message] = []
    for item in shortened(items):
        for message in item.messages:
            if run and run[0].role != message.role:
                joined.append(run[0] if len(run) == 1 else _joined(run))
                run = []
            run.append(message)
    joined += [_joined(run)] if run else []
    if joined and joined[0].role == "assistant":
        joined[:0] = Item(given=host_notice("Earlier messages have been erased.")).messages
    return tuple(joined)


def as_transcript(item: Item) -> str:
    """Returns an item as plain text.

    A request for a summary has no tools, so it can hold no calls. Notes are left out, because a
    summary would keep what a note said after its plugin had changed it.
    """
    if item.kind == "note":
        return ""
    reply = body_of(item.own)
    lines = [framed("own_reply", reply)] if reply else []
    for block in item.given:
        if isinstance(block, ToolResult):
            about = {"tool": block.name, "failed": block.is_error}
            lines.append(framed("own_result", block.text, about))
        else:
            lines.append("[image]" if isinstance(block, Image) else body_of([block]))
    return "\n".join(lines)


def _joined(run: Sequence[Message]) -> Message:
    return Message(run[0].role, tuple([block for message in run for block in message.content]))


def _about(message: StoredMessage, zone: tzinfo | None) -> dict[str, object]:
    """Returns the attributes of the tag around a message from a server."""
    place, author = message.place, message.author
    return {
        "from": message.source,
        "server": message.server_id,
        "channel": place and place.channel_id,
        "label": message.label,
        "thread": place and place.thread_id,
        "private_with": place and place.audience,
        "author": author and author.name,
        "author_id": author and author.id,
        "handle": author and author.handle,
        "id": message.message_id,
        "time": message.timestamp if BACKSCROLL in message.tags else local_time(message.time, zone),
        "tags": " ".join(tag.removeprefix("chat:") for tag in message.tags),
    }


def _heading(message: StoredMessage, about: Mapping[str, object]) -> _Heading:
    # The time of backscroll is its server's own text, which has no fixed form.
    time, day = str(about["time"]), ""
    if BACKSCROLL not in message.tags:
        day, _, time = time.rpartition("T")
        day, time = day + time[len("00:00:00") :], time[: len("00:00")]
    author = message.author
    implied = (with_implied_tags([tag]) - {tag} for tag in message.tags)
    left_out = _USUAL_TAGS.union(*implied)
    # A message with no author starts a run of its own, and so does the one after it.
    run = (*(about[key] for key in _OF_THE_RUN), day) if author else (message.id,)
    return _Heading(
        run=run,
        name=(author.name or author.id)[:LONGEST_ATTRIBUTE] if author else "",
        identity=(about["author_id"], about["handle"]),
        tags=" ".join(tag.removeprefix("chat:") for tag in message.tags if tag not in left_out),
        message_id=about["id"],
        time=time,
    )


def fair_shares(sizes: Sequence[int], total: int) -> list[int]:
    """Divides `total` equally, and passes on to the large ones what the small ones do not need."""
    shares = [0] * len(sizes)
    for done, number in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[number] = total // (len(sizes) - done)
        total -= min(sizes[number], shares[number])
    return shares
