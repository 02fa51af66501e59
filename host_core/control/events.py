"""Keeps the latest events in memory, so that a reader can catch up from a cursor."""

from collections import deque
from collections.abc import Iterable, Mapping
from itertools import islice
from typing import Any, NamedTuple

import anyio
import attrs

from host_core.clock import Clock, iso_time
from host_core.tasks import Signal
from host_core.values.content import Attachment, Content, Image
from host_core.values.control import EventPage, EventRecord
from host_core.values.errors import NotRunning
from host_core.values.events import Drafted, Event, MessageReceived, ToolCalled

MOST_EVENTS = 5000
MOST_CHARACTERS = 4 << 20
"""The oldest events are dropped when either of these limits is passed."""

PAGE_EVENTS = 500
PAGE_CHARACTERS = 1 << 20

LARGEST_EVENT = 64 << 10
"""An event with more characters than this is shortened, so that it cannot push out the others."""

_SHORTENED_CHARACTERS = 2000
_SHORTENED_ITEMS = 5


class _Kept(NamedTuple):
    event: Event
    time: float
    turn_id: int | None
    size: int
    is_shortened: bool


class EventLog:
    """The latest events of one run of the host.

    Cursors count up from the time in microseconds at which the log was made, so a cursor from an
    earlier run is not mistaken for one from this run.
    """

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self._kept: deque[_Kept] = deque()
        self._characters = 0
        self._last_cursor = int(clock.now() * 1e6)
        self._added = Signal()
        self._is_closed = False

    def clear(self) -> None:
        """Drops the events so far, since they may hold forgotten words. Readers see a gap."""
        self._kept.clear()
        self._characters = 0

    def close(self) -> None:
        """Stops readers from waiting, because the host has stopped."""
        self._is_closed = True
        self._added.fire()

    def add(self, event: Event, turn_id: int | None) -> None:
        if is_shortened := (size := _size_of(event)) > LARGEST_EVENT:
            size = _size_of(event := _shortened(event))
        self._kept.append(_Kept(event, self._clock.now(), turn_id, size, is_shortened))
        self._last_cursor += 1
        self._characters += size
        while len(self._kept) > MOST_EVENTS or self._characters > MOST_CHARACTERS:
            self._characters -= self._kept.popleft().size
        self._added.fire()

    async def read(self, after: int | None, wait_seconds: float) -> EventPage:
        """Implements `Control.events`."""

        def has_news() -> bool:
            return bool(self._kept) and after != self._last_cursor

        with anyio.move_on_after(wait_seconds):
            await self._added.until(lambda: has_news() or self._is_closed)
        if self._is_closed and not has_news():
            raise NotRunning("the host has stopped")
        before_first = self._last_cursor - len(self._kept)
        is_known = after is not None and before_first <= after <= self._last_cursor
        cursor = after if after is not None and is_known else before_first
        start, characters, records = cursor - before_first, 0, []
        for kept in islice(self._kept, start, start + PAGE_EVENTS):
            cursor += 1
            records.append(_record(kept, cursor))
            if (characters := characters + kept.size) > PAGE_CHARACTERS:
                break
        has_gap = after is not None and not is_known
        return EventPage(records=tuple(records), cursor=cursor, has_gap=has_gap)


def _record(kept: _Kept, cursor: int) -> EventRecord:
    return EventRecord(
        cursor=cursor,
        time=iso_time(kept.time),
        turn_id=kept.turn_id,
        event=kept.event,
        is_shortened=kept.is_shortened,
    )


def _size_of(event: Event) -> int:
    """Counts the characters in those parts of an event that can be large."""
    match event:
        case MessageReceived(message):
            every = message, *message.earlier
            return sum(_in_content(each.content) + len(str(each.metadata)) for each in every)
        case ToolCalled(call, result):
            return len(call.unparsed or str(call.arguments)) + _in_content(result.content)
        case Drafted(draft):
            return len(draft.text)
    return len(getattr(event, "text", ""))


def _in_content(blocks: Iterable[Content]) -> int:
    size = 0
    for block in blocks:
        if isinstance(block, Attachment):
            size += len(str(block.raw))
        else:
            size += len(block.data if isinstance(block, Image) else block.text)
    return size


def _shortened(value: Any) -> Any:
    """Returns a copy with its texts and lists cut short, and its images and large tables empty."""
    if isinstance(value, Image):
        return attrs.evolve(value, data="")
    if attrs.has(type(value)):
        fields = attrs.asdict(value, recurse=False)
        return attrs.evolve(value, **{name: _shortened(each) for name, each in fields.items()})
    if isinstance(value, Mapping):
        return value if len(str(value)) <= _SHORTENED_CHARACTERS else {}
    if isinstance(value, tuple):
        return tuple(map(_shortened, value[:_SHORTENED_ITEMS]))
    return value[:_SHORTENED_CHARACTERS] if type(value) is str else value
