"""Makes an answer short enough that it is never clipped, which would break its JSON."""

import json
from collections.abc import Callable, Sequence
from typing import Any

from host_core import History, HistoryEntry, Round, ToolError
from host_core.builtin.arguments import Arguments, choice
from host_core.builtin.history.raw import raw

FORMATS = ["text", "raw"]
LONGEST_PAGE = 1_000_000

Json = dict[str, Any]


async def rows_of(
    history: History, entries: Sequence[HistoryEntry], arguments: Arguments, round: Round
) -> list[Json]:
    """It stops soon after there are more than the answer can hold."""
    is_raw, rows = choice(arguments, "format", FORMATS) == "raw", []
    for entry in entries:
        content = raw(await history.blocks(entry.id)) if is_raw else entry.text
        rows.append(_row(entry, content, round))
        if len(rows).bit_count() == 1 and not round.fits(dump(rows)):
            break
    return rows


def _row(entry: HistoryEntry, content: str | list[Json], round: Round) -> Json:
    """One that would take over half the answer keeps only its start."""
    row: Json = entry.heading() | {"content": content}
    if round.fits(dump([row, row])):
        return row
    whole = content if isinstance(content, str) else dump(content)
    row["clipped"] = f"{len(whole)} characters in all; history--read has them"

    def twice(shown: int) -> str:
        return dump([row | {"content": whole[:shown]}] * 2)

    return row | {"content": whole[: _largest(round, twice, min(len(whole), LONGEST_PAGE))]}


def with_most(round: Round, answer: Callable[[int], Json], available: int) -> str:
    """The answer with as many items as fit."""
    shown = _largest(round, lambda shown: dump(answer(shown)), available)
    if available and not shown:
        raise ToolError("there is no room for an answer. Make fewer calls at once")
    return dump(answer(shown))


def _largest(round: Round, text: Callable[[int], str], available: int) -> int:
    """To within a sixteenth, since each measure takes the event loop's time."""
    if round.fits(text(available)):
        return available
    fits, too_many = 0, available
    while too_many - fits > max(fits // 16, 1):
        middle = (fits + too_many) // 2
        fits, too_many = (middle, too_many) if round.fits(text(middle)) else (fits, middle)
    return fits


def dump(value: object) -> str:
    return json.dumps(value, ensure_ascii=False, separators=(",", ":"), default=str)
