"""Decides which circle a room belongs to, and which circles a turn there may read.

A circle is a set of rooms that share one memory. The decisions here are pure: they depend only on
the operator's rules and on what is known about each channel's privacy.
"""

import hashlib
import json
import re
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from functools import cached_property
from typing import Self, TypeAlias

import cattrs
from attrs import astuple, frozen

from host_core.config import Config
from host_core.config.sections import CircleRule, any_glob
from host_core.values.places import Destination, Privacy, Room

Reads: TypeAlias = frozenset[int] | None
"""The ids of the circles that a turn reads. None stands for every circle."""

PrivacyOf: TypeAlias = Callable[[Destination], Privacy | None]

SHARED = 0
"""The id of the circle `shared`, which every turn reads."""

HOST = Room("")
"""The room of what the host has to say to every turn. It is in `shared`, whatever the rules."""

_IN_DOUBT = Privacy(is_private=None)
_BEFORE_A_WILDCARD = re.compile(r"[^*?\[]*")


def id_for(*key: object) -> int:
    """Returns a number for a key, the same in every run. The store keeps these numbers."""
    digest = hashlib.sha256(json.dumps(key).encode()).digest()
    return int.from_bytes(digest[:8]) >> 2 | 1 << 62


@frozen
class Circle:
    """A circle that has a `name`, or else the circle of one isolated `room`."""

    name: str = ""
    room: Room | None = None

    @cached_property
    def id(self) -> int:
        if self.room:
            return id_for("room", *astuple(self.room))
        return SHARED if self.name == "shared" else id_for("name", self.name)

    def __str__(self) -> str:
        if self.room is None:
            return self.name
        return ":".join(("private", *filter(None, astuple(self.room))))


_SHARED = Circle("shared")


def can_read(reads: Reads, circle: int) -> bool:
    return reads is None or circle in reads


def union(all_reads: Iterable[Reads]) -> Reads:
    found = frozenset({SHARED})
    for reads in all_reads:
        if reads is None:
            return None
        found |= reads
    return found


def fewest(needed: Iterable[int], reads_of: Callable[[int], Reads]) -> frozenset[int]:
    """Drops each circle that another of them reads. Of two that read each other, the first stays.

    Whoever reads the circles that are left reads them all, because reading is transitive.
    """
    kept: dict[int, Reads] = {}
    for circle in needed:
        if not any(can_read(reads, circle) for reads in kept.values()):
            reads = reads_of(circle)
            kept = {each: its for each, its in kept.items() if not can_read(reads, each)}
            kept[circle] = reads
    return frozenset(kept)


class CircleRules:
    """The `[[circles]]` rules and `privacy.isolate_private_rooms`, indexed for quick decisions."""

    def __init__(self, rules: Sequence[CircleRule] = (), *, isolates: bool = False) -> None:
        self._rules = rules
        self._isolates = isolates
        self._circles = {rule.name: Circle(rule.name) for rule in rules}
        self._named_reads: dict[str, set[str]] = defaultdict(set)
        self._closures: dict[str, Reads] = {}
        self._over_siblings: dict[tuple[str, str], list[int]] = {}
        self._by_channel_id: dict[str, list[int]] = defaultdict(list)
        self._with_wildcards: list[int] = []
        for number, rule in enumerate(rules):
            self._named_reads[rule.name].update(rule.reads)
            for pattern in rule.channel or ():
                self._by_channel_id[pattern].append(number)
            if rule.channel is None or any(_literal_start(p) != p for p in rule.channel):
                self._with_wildcards.append(number)

    @classmethod
    def of(cls, config: Config) -> Self:
        return cls(config.circles, isolates=config.privacy.isolate_private_rooms)

    @classmethod
    def from_json(cls, text: str) -> Self:
        isolates, rules = json.loads(text or "[false, []]")
        return cls(cattrs.structure(rules, list[CircleRule]), isolates=isolates)

    @cached_property
    def as_json(self) -> str:
        """The stored form of the rules. It is empty if they divide nothing."""
        rules = cattrs.unstructure(self._rules)
        return json.dumps([self._isolates, rules]) if self.are_active else ""

    @cached_property
    def digest(self) -> int:
        return id_for(self.as_json) if self.are_active else 0

    @property
    def are_active(self) -> bool:
        return self._isolates or bool(self._rules)

    @property
    def named(self) -> Iterable[Circle]:
        return self._circles.values()

    def circle_of(self, room: Room, privacy_of: PrivacyOf) -> Circle:
        return self._locate(room, privacy_of)[0]

    def reads_in(self, room: Room, privacy_of: PrivacyOf) -> Reads:
        """Returns what a turn in a room reads."""
        if not self.are_active:
            return None
        circle, outer = self._locate(room, privacy_of)
        if circle.room is None:
            return self._closure(circle.name)
        around = self.reads_in(outer, privacy_of) if outer else self._closure("shared")
        return union([frozenset({circle.id}), around])

    def matching(self, room: Room) -> list[int]:
        """Returns the numbers of all the rules that match a room."""
        return list(self._matches(room.server_id, room.channel_id))

    def reads_whole_server(self, reads: Reads, server_id: str) -> bool:
        """Whether these circles have every room that a server could ever have."""
        if reads is None:
            return True
        for rule in (each for each in self._rules if _covers_server(each, server_id)):
            if self._circles[rule.name].id not in reads:
                return False
            if rule.channel is None:
                return True
        return not self._isolates

    def _locate(
        self, room: Room, privacy_of: PrivacyOf, *, is_parent: bool = False
    ) -> tuple[Circle, Room | None]:
        """Returns a room's circle and, if it is isolated within another room, that room."""
        if room == HOST or not self.are_active:
            return _SHARED, None
        server_id, channel_id = room.server_id, room.channel_id
        own = self._first_match(server_id, channel_id)
        if room.audience is not None:
            # A rule that names a channel does not name the whispers in it.
            outer = Room(server_id, channel_id)
            if self._isolates and (own is None or self._rules[own].channel is not None):
                return Circle(room=room), outer
            return self._locate(outer, privacy_of)
        if channel_id is None:
            return _SHARED if own is None else self._circle(own), None
        privacy = privacy_of(Destination(server_id, channel_id)) or _IN_DOUBT
        parent = Room(server_id, privacy.parent_id) if privacy.parent_id else None
        if own is not None and not self._yields_to_a_parent(own, room, privacy):
            return self._circle(own), None
        if parent and not is_parent:
            if self._isolates and privacy.is_private:
                return Circle(room=room), parent if _has_no_parent(parent, privacy_of) else None
            return self._locate(parent, privacy_of, is_parent=True)[0], None
        may_be_in_a_circle = any(
            self._rules[number].name != "shared" for number in self._over(server_id, privacy)
        )
        if may_be_in_a_circle or own is not None:
            return Circle(room=room), None
        is_isolated = self._isolates and privacy.is_private is not False
        return Circle(room=room) if is_isolated else _SHARED, None

    def _yields_to_a_parent(self, own: int, room: Room, privacy: Privacy) -> bool:
        """Whether an earlier rule, for another circle, matches a thread's parent or might."""
        rule = self._rules[own]
        if room.channel_id in (rule.channel or ()):
            return False
        earlier = (each for each in self._over(room.server_id, privacy) if each < own)
        return any(self._rules[each].name != rule.name for each in earlier)

    def _over(self, server_id: str, privacy: Privacy) -> list[int]:
        """Returns the numbers of the rules that could decide for a thread's parent."""
        if privacy.parent_id:
            found = self._first_match(server_id, privacy.parent_id)
            return [] if found is None else [found]
        if (prefix := privacy.parent_prefix) is None:
            return []
        if (server_id, prefix) not in self._over_siblings:
            self._over_siblings[server_id, prefix] = [
                number
                for number, rule in enumerate(self._rules)
                if _covers_server(rule, server_id)
                and any(_could_start_with(each, prefix) for each in rule.channel or ())
            ]
        return self._over_siblings[server_id, prefix]

    def _first_match(self, server_id: str, channel_id: str | None) -> int | None:
        return next(self._matches(server_id, channel_id), None)

    def _matches(self, server_id: str, channel_id: str | None) -> Iterator[int]:
        exact = self._by_channel_id.get(channel_id or "", ())
        for number in sorted({*exact, *self._with_wildcards}):
            rule = self._rules[number]
            covers_channel = rule.channel is None or (
                channel_id is not None and any_glob(rule.channel, channel_id)
            )
            if covers_channel and _covers_server(rule, server_id):
                yield number

    def _circle(self, number: int) -> Circle:
        return self._circles[self._rules[number].name]

    def _closure(self, name: str) -> Reads:
        """Returns a named circle, `shared`, those that they read, and so on."""
        if name not in self._closures:
            names = _reachable({name, "shared"}, self._named_reads)
            self._closures[name] = None if "*" in names else frozenset(Circle(n).id for n in names)
        return self._closures[name]


def _reachable(start: set[str], edges: Mapping[str, set[str]]) -> set[str]:
    found, new = set[str](), start
    while new:
        found |= new
        new = {each for name in new for each in edges.get(name, ())} - found
    return found


def _has_no_parent(room: Room, privacy_of: PrivacyOf) -> bool:
    """Threads do not nest, so this only guards against channels that claim each other."""
    privacy = privacy_of(Destination(room.server_id, room.channel_id or ""))
    return not (privacy and privacy.parent_id)


def _covers_server(rule: CircleRule, server_id: str) -> bool:
    return rule.server is None or any_glob(rule.server, server_id)


def _literal_start(pattern: str) -> str:
    found = _BEFORE_A_WILDCARD.match(pattern)
    return found[0] if found else ""


def _could_start_with(pattern: str, prefix: str) -> bool:
    """Whether a glob might match some id that starts with a prefix. In doubt it says yes."""
    start = _literal_start(pattern)
    return start.startswith(prefix) or (start != pattern and prefix.startswith(start))
