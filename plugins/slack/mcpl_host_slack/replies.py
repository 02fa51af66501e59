"""Tells a reply's ts from that of a thread's parent. They look alike."""

from host_core import Destination

_REMEMBERED = 10_000


class Replies:
    """The latest messages that are known to be inside a thread."""

    def __init__(self) -> None:
        self._known: dict[tuple[Destination, str], None] = {}

    def add(self, destination: Destination, ts: str) -> None:
        self._known[destination, ts] = None
        if len(self._known) > _REMEMBERED:
            del self._known[next(iter(self._known))]

    def has(self, destination: Destination, ts: str) -> bool:
        return (destination, ts) in self._known
