"""Learns which channels are private, and decides which rooms a turn may be shown.

What is learned is kept in memory for quick decisions, and in the store, which labels each message
by it. The rules themselves are in `circles.py`.
"""

from collections.abc import Iterable, Mapping, Sequence
from functools import partial
from typing import Literal

from attrs import evolve

from host_core.circles import Circle, CircleRules, Reads, can_read
from host_core.config import CurrentConfig
from host_core.config.sections import any_glob
from host_core.plugins.hooks import Hooks
from host_core.servers.server import Server
from host_core.store import labels, relabelling
from host_core.store.database import Db, Store
from host_core.values.content import ToolCall
from host_core.values.inbound import Inbound
from host_core.values.places import Channel, Destination, Place, Privacy, Room, audience_of
from host_core.wire.shapes import optional_id

_PUBLIC = Privacy(is_private=False)


class PrivacyRegistry:
    """What is known about each channel's privacy. `known` is what the store has."""

    def __init__(
        self,
        current: CurrentConfig,
        hooks: Hooks,
        store: Store,
        known: Mapping[Destination, Privacy],
    ) -> None:
        self._current = current
        self._hooks = hooks
        self._store = store
        self._known = dict(known)
        self._unsaved: dict[Destination, Privacy] = {}
        self._misread: set[Destination] = set()
        """The channels whose descriptors a plugin failed to read."""

        self.rules = CircleRules.of(current.config)

    async def start(self, servers: Mapping[str, Server]) -> None:
        """Asks about the channels of an older store, and applies any rules that are new."""
        unknown = await self._store.load(labels.channels_of_unknown_privacy) or ()
        for destination in (each for each in unknown if each.server_id in servers):
            server, channel_id = servers[destination.server_id], destination.channel_id
            channel = server.last_seen.get(channel_id) or server.inferred.get(channel_id)
            self.learn(server, channel or Channel(server_id=server.id, id=channel_id))
        self.save()

    def use_new_rules(self) -> None:
        self.rules = CircleRules.of(self._current.config)
        self.save()

    # Learning.

    def note_registered(self, server: Server, channel: Channel, *, is_misread: bool) -> None:
        (self._misread.add if is_misread else self._misread.discard)(channel.destination)
        self.learn(server, channel)

    def learn(self, server: Server, channel: Channel, message: Inbound | None = None) -> None:
        """Asks the plugins about a channel. With no message, call `save` after each batch."""
        said, has_failed = self._hooks.privacy(server.info, channel, message)
        old = self._known.get(where := channel.destination)
        if has_failed or where in self._misread:
            new = _in_doubt(old)
        else:
            new = _combined(old, said or _PUBLIC)
        if message and _shows_a_private_channel(message, is_described=bool(said or has_failed)):
            new = evolve(new, is_private=True)
        if new != old:
            self._known[where] = self._unsaved[where] = new
            if message:
                self._save({where: new})

    async def read_stored(self, channels: Iterable[Destination]) -> None:
        """Takes up what an import has stored about some channels."""

        def read(db: Db) -> dict[Destination, Privacy | None]:
            return {each: labels.privacy_of(db, each) for each in channels}

        for where, stored in (await self._store.run(read)).items():
            if stored:
                self._known[where] = _combined(self._known.get(where), stored)

    def save(self) -> None:
        """Queues a write of the rules and of all that has been learned. Nothing waits for it."""
        self._save(dict(self._unsaved))

    def _save(self, learned: Mapping[Destination, Privacy]) -> None:
        def forget(_: None) -> None:
            for where, privacy in learned.items():
                if self._unsaved.get(where) is privacy:
                    del self._unsaved[where]

        self._store.submit(relabelling.update, self.rules, learned).then(forget)

    def bring_up_to_date(self, db: Db, room: Room | None = None) -> None:
        """Writes what the store still lacks: for one room if that is given, and otherwise all.

        Call it in each transaction that depends on labels, since an earlier write may have failed.
        """
        if room is None:
            relabelling.update(db, self.rules, dict(self._unsaved))
        elif new := self._unsaved.get(where := Destination(room.server_id, room.channel_id or "")):
            relabelling.update(db, self.rules, {where: new})

    # Deciding.

    def is_private(self, destination: Destination) -> bool | None:
        privacy = self._known.get(destination)
        return privacy.is_private if privacy else None

    def circle_of(self, room: Room) -> Circle:
        return self.rules.circle_of(room, self._known.get)

    def reads_in(self, room: Room) -> Reads:
        return self.rules.reads_in(room, self._known.get)

    def can_read(self, reads: Reads, room: Room) -> bool:
        return reads is None or can_read(reads, self.circle_of(room).id)

    def note_listed(self, channels: Iterable[Destination]) -> None:
        """Records that a turn has seen these channels' names, in case they are isolated later."""
        if rooms := [Room.of(each) for each in channels if self.is_private(each) is not False]:
            self._store.defer(labels.note_rooms_read, rooms)

    def described_reads(
        self, server: Server, call: ToolCall
    ) -> Sequence[Place | Destination] | Literal["all"] | None:
        """Returns what a call of a server's tool would reveal, or None if nobody has said."""
        for rule in self._current.config.read_tools:
            if any_glob(rule.server, server.id) and any_glob(rule.name, call.server_tool or ""):
                if rule.argument is None:
                    return "all" if rule.reads == "all" else ()
                channel = server.info.find(optional_id(call.arguments.get(rule.argument)) or "")
                return [channel.destination] if channel else "all"
        return self._hooks.reads(server.info, call)

    def admit_call(self, reads: Reads, server: Server, call: ToolCall) -> bool:
        """Whether a turn may read all that a call would reveal. If so, it records that one has."""
        if not (described := self.described_reads(server, call)):
            return True
        rooms: Iterable[Room]
        if described == "all":
            rooms, is_known = [Room(server.id, each) for each in server.channels], False
        else:
            rooms = list(map(Room.of, described))
            is_known = all(each.channel_id in server.channels for each in rooms)
        # Left to answer for an unknown channel, a server would show that a refused one exists.
        if not (is_known or self.rules.reads_whole_server(reads, server.id)):
            return False
        if is_admitted := not is_known or all(map(partial(self.can_read, reads), rooms)):
            self._store.defer(labels.note_rooms_read, rooms)
        return is_admitted


def _combined(old: Privacy | None, new: Privacy) -> Privacy:
    """Adds a plugin's answer to what was known. Doubt undoes nothing, and private stays private."""
    if old is None or old == new:
        return new
    is_private = old.is_private if old.is_private or new.is_private is None else new.is_private
    parent_id = new.parent_id or old.parent_id
    is_settled = parent_id or (old.parent_prefix is None and old.is_private is not None)
    prefix = None if is_settled else new.parent_prefix
    return Privacy(is_private=is_private, parent_id=parent_id, parent_prefix=prefix)


def _in_doubt(old: Privacy | None) -> Privacy:
    if old is None:
        return Privacy(is_private=None, parent_prefix="")
    return evolve(old, is_private=old.is_private or None)


def _shows_a_private_channel(message: Inbound, *, is_described: bool) -> bool:
    """Whether a message's tags show that its whole channel is private, unlike a whisper's.

    One with no place could be either, so it counts only if no plugin describes the channel.
    """
    if "chat:private" not in message.tags:
        return False
    return audience_of(message.place) is None if message.place else not is_described
