"""The history tools, with which the agent finds what it heard and said.

They are `history--search`, `history--recall`, `history--extract`, `history--read` and
`history--stats`. Each answers in JSON. The host clips a result that is too long, which would break
the JSON, so each tool shortens its own answer until it fits.
"""

import json
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from typing import Annotated, Any, Literal

from attrs import Attribute, converters, evolve, field, frozen

from host_core import (
    Attachment,
    Block,
    Content,
    History,
    HistoryCount,
    HistoryEntry,
    HistoryPage,
    HistoryQuery,
    HistoryScope,
    HistoryTools,
    Image,
    PluginContext,
    Round,
    Text,
    Tool,
    ToolArguments,
    ToolCall,
    ToolError,
    ToolResult,
    body_of,
    hookimpl,
)

CHARACTERS_PER_TOKEN = 4
MAX_PAGE_CHARACTERS = 1_000_000

Json = dict[str, Any]
Order = Literal["newest", "oldest"]
Format = Literal["text", "raw"]
Handler = Callable[[History, Mapping[str, Any], Round], Awaitable[str | Sequence[Content]]]


TOOLS = HistoryTools(search="history--search", extract="history--extract", read="history--read")


@hookimpl
def mcpl_history_tools() -> HistoryTools:
    return TOOLS


@hookimpl
def mcpl_tools(context: PluginContext) -> list[Tool]:
    def tool(name: str, handler: Handler, declared: type[ToolArguments], description: str) -> Tool:
        return Tool(
            name=name,
            description=description,
            input_schema=declared.input_schema(),
            run=lambda arguments, round: handler(context.history, arguments, round),
        )

    return [
        tool(
            TOOLS.search,
            _search,
            _SearchArguments,
            "Finds a substring in all that you heard and said, newest first. "
            "For the next page, repeat the call with cursor set to nextCursor.",
        ),
        tool(
            "history--recall",
            _recall,
            _RecallArguments,
            "Finds past messages that answer a question, best first.",
        ),
        tool(
            TOOLS.extract,
            _extract,
            _ExtractArguments,
            "Reads past messages: a range, oldest first, or those around one id. As text, a call "
            "that sent your words reads [NAME] words, and any other call [tool_use: NAME].",
        ),
        tool(
            TOOLS.read,
            _read,
            _ReadArguments,
            "Reads one past message or tool result in full, from an offset in characters.",
        ),
        tool("history--stats", _stats, _RangeArguments, "Counts past messages by channel."),
    ]


# Arguments


def _unchecked(value: Any) -> Any:
    """Leaves an argument for `History.scope` to check, which accepts more than the schema offers.

    For example, it takes a number for an id, and a single author in place of a list.
    """
    return value


def _query_text(value: object) -> str:
    """Accepts a number or only whitespace too, since either is a valid substring to look for."""
    if type(value) not in (str, int, float):
        raise ValueError("query must be a string")
    return str(value)


def _is_count(call: object, argument: "Attribute[Any]", value: int | None) -> None:
    if value is not None and value < 0:
        raise ValueError(f"{argument.name} must be a whole number, 0 or more, not {value!r:.80}")


def _is_cursor(call: object, argument: object, value: str | None) -> None:
    if value is not None and not (value.isdecimal() and len(value) < 19):
        raise ValueError("cursor must be the nextCursor of an earlier answer")


@frozen(kw_only=True)
class _RangeArguments(ToolArguments):
    """The arguments that select a time range and a channel. `history--stats` takes only these."""

    from_: Annotated[str | None, "ISO 8601, UTC."] = field(default=None, converter=_unchecked)
    to: Annotated[str | None, "Included."] = field(default=None, converter=_unchecked)
    channelId: Annotated[str | None, "Id or label."] = field(default=None, converter=_unchecked)
    serverId: str | None = field(default=None, converter=_unchecked)


@frozen(kw_only=True)
class _ScopeArguments(_RangeArguments):
    """All the arguments that `History.scope` reads."""

    threadId: str | None = field(default=None, converter=_unchecked)
    author: list[str] | None = field(default=None, converter=_unchecked)
    excludeAuthor: list[str] | None = field(default=None, converter=_unchecked)


@frozen(kw_only=True, slots=False)
class _QueryArgument(ToolArguments):
    """The query of a search. It is in a base class so that the schema lists it first."""

    query: str = field(converter=_query_text)


@frozen(kw_only=True)
class _SearchArguments(_ScopeArguments, _QueryArgument):
    """The arguments of `history--search`."""

    regex: bool = False
    caseSensitive: bool = False
    wholeWord: bool = False
    order: Order = "newest"
    limit: int = field(default=20, validator=_is_count)
    cursor: str | None = field(
        default=None, converter=converters.optional(str), validator=_is_cursor
    )


@frozen(kw_only=True)
class _RecallArguments(_ScopeArguments, _QueryArgument):
    """The arguments of `history--recall`."""

    limit: int = field(default=10, validator=_is_count)


@frozen(kw_only=True)
class _ExtractArguments(_ScopeArguments):
    """The arguments of `history--extract`, which reads either a range or around one message.

    Each way refuses the other's arguments. They default to None, to show which were given.
    """

    order: Order | None = None
    limit: int | None = field(default=None, validator=_is_count)
    offset: int | None = field(default=None, validator=_is_count)
    cursor: str | None = field(
        default=None, converter=converters.optional(str), validator=_is_cursor
    )
    aroundId: str | None = None
    before: int | None = field(default=None, validator=_is_count)
    after: int | None = field(default=None, validator=_is_count)
    allChannels: bool | None = None
    format: Format = "text"

    def __attrs_post_init__(self) -> None:
        if self.aroundId is None:
            self._refuse("needs aroundId", "before", "after", "allChannels")
            return
        for_range = "from_", "to", "offset", "cursor", "limit", "order", "author", "excludeAuthor"
        self._refuse("cannot go with aroundId", *for_range)
        if self.allChannels:
            self._refuse("cannot go with allChannels", "channelId")

    def _refuse(self, why: str, *fields: str) -> None:
        for name in fields:
            if getattr(self, name) is not None:
                raise ValueError(f"{name.removesuffix('_')} {why}")


@frozen(kw_only=True)
class _ReadArguments(ToolArguments):
    """The arguments of `history--read`."""

    id: str
    offset: int = field(default=0, validator=_is_count)
    format: Format = "text"


def _capped(count: int | None, *, default: int, most: int) -> int:
    return default if count is None else min(count, most)


# The tools


async def _search(history: History, arguments: Mapping[str, Any], round: Round) -> str:
    call = _SearchArguments.parse(arguments)
    page = await history.search(
        HistoryQuery(call.query, call.regex, call.caseSensitive, call.wholeWord),
        await history.scope(arguments),
        limit=min(call.limit, 100),
        cursor=int(call.cursor) if call.cursor else None,
        oldest_first=call.order == "oldest",
    )
    matches = [entry.heading() | {"snippet": entry.text} for entry in page.entries]

    def answer(shown: int) -> Json:
        more = _paging(page, shown)
        return {"order": call.order, **more, **_index_lag(page), "matches": matches[:shown]}

    return _fitted(round, answer, len(matches))


async def _recall(history: History, arguments: Mapping[str, Any], round: Round) -> str:
    call = _RecallArguments.parse(arguments)
    page = await history.recall(call.query, await history.scope(arguments), limit=call.limit)
    matches = [entry.heading() | {"snippet": entry.text} for entry in page.entries]
    return _fitted(round, lambda n: {**_index_lag(page), "matches": matches[:n]}, len(matches))


async def _extract(history: History, arguments: Mapping[str, Any], round: Round) -> str:
    call = _ExtractArguments.parse(arguments)
    scope = await history.scope(arguments)
    if call.aroundId is not None:
        anchor_id = call.aroundId.strip().removeprefix("msg:")
        return await _extract_around(history, anchor_id, call, scope, round)
    page = await history.extract(
        scope,
        limit=_capped(call.limit, default=50, most=200),
        offset=_capped(call.offset, default=0, most=(1 << 32) - 1),
        cursor=int(call.cursor) if call.cursor else None,
        newest_first=call.order == "newest",
    )
    messages, total = await _messages(history, page.entries, call.format, round), {}
    if scope.channel_id or scope.authors or scope.excluded_authors:
        total = {"matchedCount": sum(each.entries for each in await history.count(scope))}

    def answer(shown: int) -> Json:
        more = _paging(page, shown)
        return {
            **total,
            "returned": shown,
            **more,
            **_index_lag(page),
            "messages": messages[:shown],
        }

    return _fitted(round, answer, len(messages))


async def _extract_around(
    history: History, anchor_id: str, call: _ExtractArguments, scope: HistoryScope, round: Round
) -> str:
    """Returns a message and its neighbours. If they do not all fit, the farthest are left out."""
    everywhere, is_narrowed = call.allChannels, scope != HistoryScope()
    before, after = (_capped(each, default=10, most=100) for each in (call.before, call.after))
    try:
        page = await history.around(
            anchor_id, scope if everywhere or is_narrowed else None, before=before, after=after
        )
    except ToolError as error:
        raise ToolError(f"aroundId: {error}") from None
    entries = page.entries
    anchors = [index for index, entry in enumerate(entries) if entry.id == anchor_id]
    if is_narrowed and not anchors:
        raise ToolError(f"aroundId: {anchor_id} is not in that channelId, serverId or threadId")
    channels = {entry.place and entry.place.channel_id for entry in entries}
    channel_id = channels.pop() if len(channels) == 1 and not everywhere else None
    middle = anchors[0] if anchors else len(entries) // 2
    nearest = sorted(range(len(entries)), key=lambda index: abs(index - middle))
    messages = await _messages(history, [entries[index] for index in nearest], call.format, round)
    messages = [each | {"anchor": True} if each["id"] == anchor_id else each for each in messages]

    def answer(shown: int) -> Json:
        about = {"anchorId": anchor_id, "channelId": channel_id, "returned": shown}
        cut = {"truncated": True} if shown < len(entries) else {}
        in_order = [messages[n] for n in sorted(range(shown), key=nearest.__getitem__)]
        return {**about, **cut, **_index_lag(page), "messages": in_order}

    return _fitted(round, answer, len(messages))


async def _read(history: History, arguments: Mapping[str, Any], round: Round) -> Sequence[Content]:
    """Returns a page of one message's text, with its images if everything fits."""
    call = _ReadArguments.parse(arguments)
    try:
        blocks = await history.blocks(call.id)
    except ToolError as error:
        raise ToolError(f"id: {error}") from None
    is_raw = call.format == "raw"
    whole = _dump(_raw(blocks)) if is_raw else body_of(blocks)
    offset = min(call.offset, len(whole))

    inner = [part for b in blocks for part in (b.content if isinstance(b, ToolResult) else [b])]
    images = [] if is_raw else [block for block in inner if isinstance(block, Image)]

    def answer(shown: int, left_out: int = len(images)) -> Json:
        about: Json = {"id": call.id, "characters": len(whole), "offset": offset}
        if offset + shown < len(whole):
            about["nextOffset"] = offset + shown
        if left_out:
            about["imagesTooLargeToShow"] = left_out
        return about | {"text": whole[offset : offset + shown]}

    available = min(len(whole) - offset, MAX_PAGE_CHARACTERS)
    with_images: list[Content] = [Text(_dump(answer(available, left_out=0))), *images]
    return with_images if round.fits(with_images) else [Text(_fitted(round, answer, available))]


async def _stats(history: History, arguments: Mapping[str, Any], round: Round) -> str:
    """Counts each selected channel's messages, both for all time and within the time range."""
    _RangeArguments.parse(arguments)  # This only refuses unknown arguments.
    scope = await history.scope(arguments)
    all_time = in_range = await history.count(evolve(scope, since=None, until=None))
    if scope != HistoryScope():
        in_range = await history.count(HistoryScope(since=scope.since, until=scope.until))
    wanted = {(each.server_id, each.channel_id) for each in all_time if each.channel_id}

    def listed(counts: Sequence[HistoryCount]) -> list[HistoryCount]:
        return [each for each in counts if (each.server_id, each.channel_id) in wanted]

    def channel(each: HistoryCount) -> Json:
        return {"serverId": each.server_id, "channelId": each.channel_id, "messages": each.entries}

    def estimate(*counts: HistoryCount) -> int:
        return -(sum(each.characters for each in counts) // -CHARACTERS_PER_TOKEN)

    def answer(shown: int) -> Json:
        return {
            "query": {key: value for key, value in arguments.items() if value is not None},
            **({"channelsLeftOut": len(wanted) - shown} if shown < len(wanted) else {}),
            "messageCountsAllTime": [channel(each) for each in listed(all_time)[:shown]],
            "tokenStatsForRange": {
                "totalMessages": sum(each.entries for each in in_range),
                "totalTokensEstimate": estimate(*in_range),
                "byChannel": [
                    channel(each) | {"tokensEstimate": estimate(each)}
                    for each in listed(in_range)[:shown]
                ],
            },
        }

    return _fitted(round, answer, len(wanted))


def _paging(page: HistoryPage, shown: int) -> Json:
    """Returns the fields that say whether more follows the shown entries, and where it starts."""
    has_more = shown < len(page.entries) or page.has_more
    cursor = {"nextCursor": str(page.cursors[shown - 1])} if has_more and shown else {}
    return {"hasMore": has_more, **cursor}


def _index_lag(page: HistoryPage) -> Json:
    """Returns a warning if the search index is still catching up, and otherwise no fields."""
    note = f"The index is behind, with {page.behind} messages to read again. Some may be missing."
    return {"behind": page.behind, "note": note} if page.behind else {}


# Fitting an answer into the round's budget


async def _messages(
    history: History, entries: Sequence[HistoryEntry], format: Format, round: Round
) -> list[Json]:
    """Turns entries into JSON objects, and stops soon after there are more than can be shown."""
    messages = []
    for entry in entries:
        content = _raw(await history.blocks(entry.id)) if format == "raw" else entry.text
        messages.append(_message(entry, content, round))
        # Measuring is slow, so it is done only when the count reaches a power of two.
        if len(messages).bit_count() == 1 and not round.fits(_dump(messages)):
            break
    return messages


def _message(entry: HistoryEntry, content: str | list[Json], round: Round) -> Json:
    """Returns an entry as a JSON object, clipped if it would take over half of the answer."""
    message: Json = entry.heading() | {"content": content}
    if round.fits(_dump([message, message])):
        return message
    whole = content if isinstance(content, str) else _dump(content)
    message["clipped"] = f"{len(whole)} characters in all; history--read has them"

    def twice(shown: int) -> str:
        return _dump([message | {"content": whole[:shown]}] * 2)

    kept = _most_that_fit(round, twice, min(len(whole), MAX_PAGE_CHARACTERS))
    return message | {"content": whole[:kept]}


def _fitted(round: Round, answer: Callable[[int], Json], available: int) -> str:
    """Returns the JSON of `answer(n)`, for about the largest `n` up to `available` that fits."""
    shown = _most_that_fit(round, lambda shown: _dump(answer(shown)), available)
    if available and not shown:
        raise ToolError("there is no room for an answer. Make fewer calls at once")
    return _dump(answer(shown))


def _most_that_fit(round: Round, text: Callable[[int], str], available: int) -> int:
    """Finds by bisection the largest `n` for which `text(n)` fits.

    It stops within a sixteenth of the exact figure, since each measurement blocks the event loop.
    """
    if round.fits(text(available)):
        return available
    fits, too_many = 0, available
    while too_many - fits > max(fits // 16, 1):
        middle = (fits + too_many) // 2
        fits, too_many = (middle, too_many) if round.fits(text(middle)) else (fits, middle)
    return fits


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)


# The raw format


def _raw(blocks: Iterable[Block]) -> list[dict[str, Any]]:
    """Returns stored blocks as the JSON objects that the model reads with `format: raw`."""
    return [_raw_block(block) for block in blocks]


def _raw_block(block: Block) -> dict[str, Any]:
    match block:
        case Text(text):
            return {"type": "text", "text": text}
        case Image(mime_type, data):
            return {"type": "image", "mimeType": mime_type, "data": data}
        case Attachment(summary, is_withheld=True):
            return {"type": "attachment", "summary": summary}
        case Attachment(summary, as_it_came):
            return {"type": "attachment", "summary": summary, "raw": as_it_came}
        case ToolCall(call_id, name, arguments, unparsed=unparsed):
            return {"type": "tool_use", "id": call_id, "name": name, "input": unparsed or arguments}
        case ToolResult(call_id, content, is_error, name=name):
            about = {"toolUseId": call_id, "name": name, "isError": is_error}
            return {"type": "tool_result", **about, "content": _raw(content)}
    return {"type": "thinking"}  # Its content is only for the provider that wrote it.
