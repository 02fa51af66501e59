"""Each history tool's answer. It is JSON, and made short enough that it is never clipped."""

import json
from bisect import bisect_left
from collections.abc import Callable, Sequence
from typing import Any

from attrs import evolve

from host_core import (
    Content,
    History,
    HistoryCount,
    HistoryEntry,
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
from host_core.builtin.history.raw import raw

FORMATS = ["text", "raw"]
ORDERS = ["newest", "oldest"]
CHARACTERS_PER_TOKEN = 4
LONGEST_PAGE = 1_000_000

Json = dict[str, Any]


async def search(history: History, arguments: Arguments, round: Round) -> str:
    written = arguments.get("query")
    if type(written) not in (str, int, float):
        raise ToolError("query is missing" if written is None else "query must be a string")
    flags = (optional(arguments, name, bool) for name in ("regex", "caseSensitive", "wholeWord"))
    order, cursor = choice(arguments, "order", ORDERS), arguments.get("cursor")
    if cursor is not None and not (str(cursor).isdecimal() and len(str(cursor)) < 19):
        raise ToolError("cursor must be the nextCursor of an earlier search")
    page = await history.search(
        HistoryQuery(str(written), *map(bool, flags)),
        await history.scope(arguments),
        limit=count(arguments, "limit", 20, 100),
        cursor=None if cursor is None else int(cursor),
        oldest_first=order == "oldest",
    )
    matches = [entry.heading() | {"snippet": entry.text} for entry in page.entries]

    def answer(shown: int) -> Json:
        has_more = shown < len(matches) or page.has_more
        more = {"nextCursor": str(page.cursors[shown - 1])} if has_more and shown else {}
        return {
            "order": order,
            "hasMore": has_more,
            **more,
            **_lag(page),
            "matches": matches[:shown],
        }

    return _most(round, answer, len(matches))


async def extract(history: History, arguments: Arguments, round: Round) -> str:
    if arguments.get("aroundId") is not None:
        return await _around(history, arguments, round)
    _refuse(arguments, "needs aroundId", "before", "after", "allChannels")
    scope, offset = await history.scope(arguments), count(arguments, "offset", 0, (1 << 32) - 1)
    page = await history.extract(
        scope,
        limit=count(arguments, "limit", 50, 200),
        offset=offset,
        newest_first=choice(arguments, "order", ORDERS[::-1]) == "newest",
    )
    rows, total = await _rows(history, page, arguments, round), {}
    if scope.channel_id or scope.authors or scope.excluded_authors:
        total = {"matchedCount": sum(each.entries for each in await history.count(scope))}

    def answer(shown: int) -> Json:
        has_more = shown < len(rows) or page.has_more
        more = {"hasMore": has_more} | ({"nextOffset": offset + shown} if has_more else {})
        return {**total, "returned": shown, **more, **_lag(page), "messages": rows[:shown]}

    return _most(round, answer, len(rows))


async def _around(history: History, arguments: Arguments, round: Round) -> str:
    ranged = "from", "to", "offset", "limit", "order", "author", "excludeAuthor"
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
    rows = await _rows(history, page, arguments, round)
    anchors = [index for index, row in enumerate(rows) if row["id"] == anchor_id]
    if is_narrowed and not anchors:
        raise ToolError(f"aroundId: {anchor_id} is not in that channelId, serverId or threadId")
    for index in anchors:
        rows[index]["anchor"] = True
    channels = {(row["serverId"], row["channelId"]) for row in rows}
    channel_id = rows[0]["channelId"] if len(channels) == 1 and not everywhere else None
    middle = anchors[0] if anchors else len(rows) // 2
    nearest = sorted(range(len(rows)), key=lambda index: abs(index - middle))

    def answer(shown: int) -> Json:
        about = {"anchorId": anchor_id, "channelId": channel_id, "returned": shown}
        cut = {"truncated": True} if shown < len(rows) else {}
        return {
            **about,
            **cut,
            **_lag(page),
            "messages": [rows[n] for n in sorted(nearest[:shown])],
        }

    return _most(round, answer, len(rows))


async def read(history: History, arguments: Arguments, round: Round) -> Sequence[Content]:
    message_id = required(arguments, "id", str)
    try:
        blocks = await history.blocks(message_id)
    except ToolError as error:
        raise ToolError(f"id: {error}") from None
    is_raw = choice(arguments, "format", FORMATS) == "raw"
    whole = _dump(raw(blocks)) if is_raw else body_of(blocks)
    offset = count(arguments, "offset", 0, len(whole))

    def answer(shown: int) -> Json:
        more = {"nextOffset": offset + shown} if offset + shown < len(whole) else {}
        about = {"id": message_id, "characters": len(whole), "offset": offset, **more}
        return about | {"text": whole[offset : offset + shown]}

    inner = [part for b in blocks for part in (b.content if isinstance(b, ToolResult) else [b])]
    images = [block for block in inner if isinstance(block, Image)]
    text = _most(round, answer, min(len(whole) - offset, LONGEST_PAGE))
    is_all = not is_raw and text == _dump(answer(len(whole) - offset))
    return Text(text), *(images if is_all else ())


async def stats(history: History, arguments: Arguments, round: Round) -> str:
    scope = await history.scope(arguments)
    all_time = await history.count(evolve(scope, since=None, until=None))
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

    return _most(round, answer, len(wanted))


async def _rows(
    history: History, page: HistoryPage, arguments: Arguments, round: Round
) -> list[Json]:
    is_raw = choice(arguments, "format", FORMATS) == "raw"
    return [
        _row(entry, raw(await history.blocks(entry.id)) if is_raw else entry.text, round)
        for entry in page.entries
    ]


def _row(entry: HistoryEntry, content: str | list[Json], round: Round) -> Json:
    """One that would take over half the answer keeps only its start."""
    row: Json = entry.heading() | {"content": content}
    if round.fits(_dump([row, row])):
        return row
    whole = content if isinstance(content, str) else _dump(content)
    row["clipped"] = f"{len(whole)} characters in all; history--read has them"

    def twice(shown: int) -> str:
        return _dump([row | {"content": whole[:shown]}] * 2)

    return row | {"content": whole[: _largest(round, twice, min(len(whole), LONGEST_PAGE))]}


def _most(round: Round, answer: Callable[[int], Json], available: int) -> str:
    """The answer with as many items as fit, and at least one."""
    shown = _largest(round, lambda shown: _dump(answer(shown)), available)
    return _dump(answer(max(shown, min(available, 1))))


def _largest(round: Round, text: Callable[[int], str], available: int) -> int:
    if round.fits(text(available)):
        return available
    return max(bisect_left(range(available), True, key=lambda n: not round.fits(text(n))) - 1, 0)


def _lag(page: HistoryPage) -> Json:
    note = f"The index is behind, with {page.behind} messages to read again. Some may be missing."
    return {"behind": page.behind, "note": note} if page.behind else {}


def _refuse(arguments: Arguments, why: str, *names: str) -> None:
    for name in names:
        if arguments.get(name) is not None:
            raise ToolError(f"{name} {why}")


def _dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
