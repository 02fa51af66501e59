"""The list of rooms, and the names by which pages call rooms and circles."""

from collections.abc import Callable, Sequence
from functools import cached_property

import anyio

from host_core import Control, Destination, HostError, Place, RoomReport

MANY_ROOMS = 1000
CACHE_SECONDS = 15


class Directory:
    """Every room, the latest to be active first."""

    def __init__(self, rooms: Sequence[RoomReport]) -> None:
        self.rooms = rooms
        self._by_key = {(each.server_id, each.channel_id, each.audience): each for each in rooms}

    def find(
        self, server_id: str, channel_id: str | None, audience: str | None = None
    ) -> RoomReport | None:
        return self._by_key.get((server_id, channel_id, audience))

    def name(self, where: Place | Destination | RoomReport | None) -> str:
        """Returns what to call a room or a place, without its server."""
        if where is None:
            return "No channel"
        room = where if isinstance(where, RoomReport) else None
        room = room or self.find(where.server_id, where.channel_id)
        parts = [(room and room.label) or where.channel_id or "Events with no channel"]
        if isinstance(where, Place) and where.thread_id:
            parts.append(f"thread {where.thread_id}")
        if not isinstance(where, Destination) and where.audience:
            parts.append(f"whispers with {where.audience}")
        return ", ".join(parts)

    @cached_property
    def circles(self) -> dict[str, list[RoomReport]]:
        """The rooms of each circle: `shared`, the operator's circles, and then isolated rooms."""
        found: dict[str, list[RoomReport]] = {}
        for room in self.rooms:
            found.setdefault(room.circle, []).append(room)
        order = sorted(found, key=lambda name: (name != "shared", is_isolated(name), name))
        return {name: found[name] for name in order}

    def circle_name(self, circle: str) -> str:
        """Returns what to call a circle. That of an isolated room is named after the room."""
        if is_isolated(circle) and (rooms := self.circles.get(circle)):
            return f"private: {self.name(rooms[0])}"
        return "every circle" if circle == "*" else circle


def is_isolated(circle: str) -> bool:
    return circle.startswith("private:")


class DirectoryCache:
    """Reads the rooms for each page, unless there are so many that this would slow pages down.

    A long list is kept, and is read again in the background once it is a few seconds old.
    `on_refresh` is called after that.
    """

    def __init__(self, control: Control, on_refresh: Callable[[], None]) -> None:
        self._control = control
        self._on_refresh = on_refresh
        self._kept: Directory | None = None
        self._expires = 0.0

    async def get(self) -> Directory:
        return self._kept or await self._read()

    async def refresh_if_old(self) -> None:
        """Reads a kept list again if it is due. The application calls this after sending a page."""
        if self._kept and anyio.current_time() > self._expires:
            self._expires = anyio.current_time() + CACHE_SECONDS
            try:
                await self._read()
            except HostError:
                self.clear()  # The next page then shows the error.
            self._on_refresh()

    def clear(self) -> None:
        self._kept = None

    async def _read(self) -> Directory:
        directory = Directory(await self._control.rooms())
        self._kept = directory if len(directory.rooms) > MANY_ROOMS else None
        self._expires = anyio.current_time() + CACHE_SECONDS
        return directory
