"""The posts that wait in the outbox, each channel's in order. The store has them too."""

from bisect import insort
from collections.abc import Iterable

from host_core.history.posts import Post
from host_core.values.places import Destination, Place, place_of


class Backlog:
    def __init__(self, posts: Iterable[Post]) -> None:
        self._lines: dict[Destination, list[Post]] = {}
        for post in posts:
            self.add(post)

    def __bool__(self) -> bool:
        return bool(self._lines)

    def __contains__(self, destination: Destination) -> bool:
        return destination in self._lines

    def count(self, server_id: str) -> int:
        return sum(len(line) for to, line in self._lines.items() if to.server_id == server_id)

    def firsts(self) -> list[Post]:
        """The first in each channel's line, the longest waiting first."""
        return sorted((line[0] for line in self._lines.values()), key=_order)

    def add(self, post: Post) -> None:
        insort(self._lines.setdefault(aim_of(post).destination, []), post, key=_order)

    def remove(self, post: Post) -> None:
        (line := self._lines[destination := aim_of(post).destination]).remove(post)
        if not line:
            del self._lines[destination]


def aim_of(post: Post) -> Place:
    assert post.aim
    return place_of(post.aim)


def _order(post: Post) -> int:
    return post.order
