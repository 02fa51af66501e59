"""Each history tool's answer."""

from collections.abc import Sequence

from attrs import evolve

from host_core import (
    Content,
    History,
    HistoryCount,
    HistoryPage,
    HistoryQuery,
    HistoryScope,
    Image,
    Round,
    Text,
    ToolError,
    ToolResult,
    body_of,
)
from host_core.builtin.arguments import Arguments, choice, count, optional, required
from host_core.builtin.history.fitting import FORMATS, LONGEST_PAGE, Json, dump, rows_of, with_most
from host_core.builtin.history.raw import raw

ORDERS = ["newest", "oldest"]
CHARACTERS_PER_TOKEN = 4


async def search(history: History, arguments: Arguments, round: Round) -> str:
    written = arguments.get("query")
    if type(written) not in (str, int, float):
        raise ToolError("query is missing" if written is None else "query must be a string")
    flags = (optional(arguments, name, bool) for name in ("regex", "caseSensitive", "wholeWord"))
    order = choice(arguments, "order", ORDERS)
    page = await history.search(
        HistoryQuery(str(written), *map(bool, flags)),
        await history.scope(arguments),
        limit=count(arguments, "limit", 20, 100),
        cursor=_cursor(arguments),
        oldest_first=order == "oldest",
    )
    matches = [entry.heading() | {"snippet": entry.text} for entry in page.entries]

    def answer(shown: int) -> Json:
        return {"order": order, **_more(page, shown), **_lag(page), "matches": matches[:shown]}

    return with_most(round, answer, len(matches))


async def extract(history: History, arguments: Arguments, round: Round) -> str:
    if arguments.get("aroundId") is not None:
        return await _around(history, arguments, round)
    _refuse(arguments, "needs aroundId", "before", "after", "allChannels")
    scope, offset = await history.scope(arguments), count(arguments, "offset", 0, (1 << 32) - 1)
    page = await history.extract(
        scope,
        limit=count(arguments, "limit", 50, 200),
        offset=offset,
        cursor=_cursor(arguments),
        newest_first=choice(arguments, "order", ORDERS[::-1]) == "newest",
    )
    rows, total = await rows_of(history, page.entries, arguments, round), {}
    if scope.channel_id or scope.authors or scope.excluded_authors:
        total = {"matchedCount": sum(each.entries for each in await history.count(scope))}

    def answer(shown: int) -> Json:
        more = _more(page, shown)
        return {**total, "returned": shown, **more, **_lag(page), "messages": rows[:shown]}

    return with_most(round, answer, len(rows))


async def _around(history: History, arguments: Arguments, round: Round) -> str:
    ranged = "from", "to", "offset", "cursor", "limit", "order", "author", "excludeAuthor"
    _refuse(arguments, "cannot go with aroundId", *ranged)
    anchor_id = required(arguments, "aroundId", str).strip().removeprefix("msg:")
    if everywhere := optional(arguments, "allChannels", bool):
        _refuse(arguments, "cannot go with allChannels", "channelId")
    scope = await history.scope(arguments)
    is_narrowed = scope != HistoryScope()
    before, after = (count(arguments, name, 10, 100) for name in ("before", "after"))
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
    rows = await rows_of(history, [entries[index] for index in nearest], arguments, round)
    rows = [row | {"anchor": True} if row["id"] == anchor_id else row for row in rows]

    def answer(shown: int) -> Json:
        about = {"anchorId": anchor_id, "channelId": channel_id, "returned": shown}
        cut = {"truncated": True} if shown < len(entries) else {}
        in_order = [rows[n] for n in sorted(range(shown), key=nearest.__getitem__)]
        return {**about, **cut, **_lag(page), "messages": in_order}

    return with_most(round, answer, len(rows))


async def read(history: History, arguments: Arguments, round: Round) -> Sequence[Content]:
    message_id = required(arguments, "id", str)
    try:
        blocks = await history.blocks(message_id)
    except ToolError as error:
        raise ToolError(f"id: {error}") from None
    is_raw = choice(arguments, "format", FORMATS) == "raw"
    whole = dump(raw(blocks)) if is_raw else body_of(blocks)
    offset = count(arguments, "offset", 0, len(whole))

    inner = [part for b in blocks for part in (b.content if isinstance(b, ToolResult) else [b])]
    images = [] if is_raw else [block for block in inner if isinstance(block, Image)]

    def answer(shown: int, left_out: int = len(images)) -> Json:
        about: Json = {"id": message_id, "characters": len(whole), "offset": offset}
        if offset + shown < len(whole):
            about["nextOffset"] = offset + shown
        if left_out:
            about["imagesTooLargeToShow"] = left_out
        return about | {"text": whole[offset : offset + shown]}

    available = min(len(whole) - offset, LONGEST_PAGE)
    with_images: list[Content] = [Text(dump(answer(available, left_out=0))), *images]
    return with_images if round.fits(with_images) else [Text(with_most(round, answer, available))]


async def stats(history: History, arguments: Arguments, round: Round) -> str:
    scope = await history.scope(arguments)
    all_time = in_range = await history.count(evolve(scope, since=None, until=None))
    if scope != HistoryScope():
        in_range = await history.count(HistoryScope(since=scope.since, until=scope.until))
    wanted = {(each.server_id, each.channel_id) for each in all_time if each.channel_id}

    def listed(counts: Sequence[HistoryCount]) -> list[HistoryCount]:
        return [each for each in counts if (each.server_id, each.channel_id) in wanted]

    def row(each: HistoryCount) -> Json:
        return {"serverId": each.server_id, "channelId": each.channel_id, "messages": each.entries}

    def estimate(*counts: HistoryCount) -> int:
        return -(sum(each.characters for each in counts) // -CHARACTERS_PER_TOKEN)

    def answer(shown: int) -> Json:
        return {
            "query": {key: value for key, value in arguments.items() if value is not None},
            **({"channelsLeftOut": len(wanted) - shown} if shown < len(wanted) else {}),
            "messageCountsAllTime": [row(each) for each in listed(all_time)[:shown]],
            "tokenStatsForRange": {
                "totalMessages": sum(each.entries for each in in_range),
                "totalTokensEstimate": estimate(*in_range),
                "byChannel": [
                    row(each) | {"tokensEstimate": estimate(each)}
                    for each in listed(in_range)[:shown]
                ],
            },
        }

    return with_most(round, answer, len(wanted))


def _cursor(arguments: Arguments) -> int | None:
    if (cursor := arguments.get("cursor")) is None:
        return None
    if not (str(cursor).isdecimal() and len(str(cursor)) < 19):
        raise ToolError("cursor must be the nextCursor of an earlier answer")
    return int(cursor)


def _more(page: HistoryPage, shown: int) -> Json:
    has_more = shown < len(page.entries) or page.has_more
    cursor = {"nextCursor": str(page.cursors[shown - 1])} if has_more and shown else {}
    return {"hasMore": has_more, **cursor}


def _lag(page: HistoryPage) -> Json:
    note = f"The index is behind, with {page.behind} messages to read again. Some may be missing."
    return {"behind": page.behind, "note": note} if page.behind else {}


def _refuse(arguments: Arguments, why: str, *names: str) -> None:
    for name in names:
        if arguments.get(name) is not None:
            raise ToolError(f"{name} {why}")
