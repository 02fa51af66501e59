"""Reads the rooms, their conversations and their summaries from the store, for the operator."""

from collections.abc import Iterable, Iterator, Mapping
from functools import cache

from attrs import evolve

from host_core.circles import HOST, SHARED, Circle, CircleRules
from host_core.control.lookup import turns_for
from host_core.control.why import report_post
from host_core.search import queries
from host_core.search.history import message_named
from host_core.search.queries import Filter
from host_core.store import approvals, labels, messages, posts, servers, summaries, turns
from host_core.store.codec import PART_BITS
from host_core.store.database import Db
from host_core.store.messages import StoredMessage
from host_core.values.content import calls_in
from host_core.values.history import HistoryEntry, message_name
from host_core.values.places import Destination, Room
from host_core.values.posts import Post
from host_core.values.reports import RoomReport, SummaryReport, Transcript, TranscriptMessage
from host_core.values.text import shorten

EVERY_CIRCLE = ("*",)


def read_rooms(db: Db) -> list[RoomReport]:
    """Implements `Control.rooms`."""
    rules, privacy = labels.rules_if_any(db), labels.all_privacy(db)
    registered, names = servers.labels_now(db), servers.past_labels(db)
    if labels.has_labels(db):
        may_have_messages = labels.rooms(db)
    else:
        may_have_messages = [*map(Room.of, names), *map(Room, servers.known(db))]
    latest = {room: _latest_entry(db, room) for room in may_have_messages if room.audience is None}
    rooms = dict.fromkeys(
        [*(room for room in may_have_messages if latest.get(room, True)), *map(Room.of, registered)]
    )
    circles = {room: rules.circle_of(room, privacy.get) for room in rooms}
    name_of = _names_of_circles(rules, circles.values())

    def report(room: Room) -> RoomReport:
        channel = Destination(room.server_id, room.channel_id or "")
        known, reads = privacy.get(channel), rules.reads_in(room, privacy.get)
        return RoomReport(
            server_id=room.server_id,
            channel_id=room.channel_id,
            audience=room.audience,
            label=registered.get(channel) or names.get(channel, ""),
            is_private=room.audience is not None or (known.is_private if known else None),
            circle=name_of[circles[room].id],
            reads=EVERY_CIRCLE if reads is None else _sorted_names(reads, name_of),
            latest=latest.get(room),
        )

    return sorted(
        map(report, rooms), key=lambda room: -room.latest.time.timestamp() if room.latest else 0
    )


def _latest_entry(db: Db, room: Room) -> HistoryEntry | None:
    entry = queries.newest(db, _in_channel(room.server_id, room.channel_id))
    return entry and evolve(entry, text=shorten(entry.text))


def _names_of_circles(rules: CircleRules, others: Iterable[Circle]) -> dict[int, str]:
    return {SHARED: "shared"} | {each.id: str(each) for each in (*rules.named, *others)}


def _sorted_names(circles: Iterable[int], name_of: Mapping[int, str]) -> tuple[str, ...]:
    return tuple(sorted(name_of[each] for each in circles if each in name_of))


def read_summaries(db: Db, limit: int, offset: int) -> list[SummaryReport]:
    """Implements `Control.summaries`."""

    @cache
    def circles_of(label: int) -> tuple[str, ...]:
        label = labels.of_turn(db, -label) if label < 0 else label  # Its turn has not ended.
        if label == SHARED:
            return ("shared",)
        needed = labels.circles_in(db, label)
        rooms = filter(None, (labels.a_room_in(db, each) for each in needed))
        name_of = _names_of_circles(labels.rules(db), (labels.circle_of(db, r) for r in rooms))
        return _sorted_names(needed, name_of) if name_of.keys() >= {*needed} else EVERY_CIRCLE

    return [
        SummaryReport(
            id=message_name(each.id),
            circles=circles_of(each.label),
            level=each.level,
            since=each.since,
            until=each.until,
            text=each.text,
        )
        for each in summaries.newest(db, limit, offset)
    ]


def read_transcript(
    db: Db,
    server_id: str,
    channel_id: str | None,
    limit: int,
    before: int | None,
    around: str | None,
) -> Transcript:
    """Implements `Control.transcript`.

    The search index says which messages were heard or posted in the channel. A round that posted
    nothing there has no entry, so it is found through the message that it answered. Each round is
    therefore on exactly one page.
    """
    here = _in_channel(server_id, channel_id)
    if around is None:
        entry_ids = queries.extract(db, here, limit, 0, before, "DESC").cursors[::-1]
    else:
        middle, half = message_named(db, around).id, limit // 2
        entry_ids = queries.around(db, here, middle, half, half).cursors
    listed = [messages.get(db, each) for each in dict.fromkeys(i >> PART_BITS for i in entry_ids)]
    unlisted = (
        reply
        for message in listed
        for reply in _replies_to(db, message)
        if not queries.of_message(db, here, reply.id)
    )
    found = sorted([*listed, *unlisted], key=lambda message: (message.time, message.id))
    # The cursor is before all of a message's entries, since a reply can have several here.
    cursor = entry_ids[0] >> PART_BITS << PART_BITS if entry_ids else None
    has_earlier = cursor and queries.extract(db, here, 0, 0, cursor, "DESC").has_more
    return Transcript(
        messages=tuple(_transcript_message(db, each) for each in found),
        earlier=cursor if has_earlier else None,
    )


def _in_channel(server_id: str, channel_id: str | None) -> Filter:
    condition = "channel_id IS ? AND server_id = ? AND kind IN ('heard', 'said')"
    return queries.EVERYTHING.where(condition, channel_id, server_id)


def _replies_to(db: Db, message: StoredMessage) -> Iterator[StoredMessage]:
    """Yields the reply of each round that answered a message, and its tools' calls that posted."""
    for turn_id in turns_for(db, message.id):
        for each in turns.rounds(db, turn_id):
            if each.answering == message.id:
                yield each.reply
                inner_calls = messages.inner_calls(db, turn_id, each.number)
                yield from (call for call in inner_calls if _posts_of(db, call))


def _posts_of(db: Db, message: StoredMessage) -> list[Post]:
    """Returns a message's posts. A later part of long words is left out if it was delivered."""
    return [
        post
        for post in (posts.of_turn(db, message.turn_id) if message.round is not None else ())
        if post.round == message.round and message.call == (post.call if post.within else None)
        if not (post.continues and post.state == "delivered")
    ]


def _transcript_message(db: Db, message: StoredMessage) -> TranscriptMessage:
    turn = turns.get(db, message.turn_id) if message.turn_id else None
    answering = turn and turns.answered_in(db, turn.id, message.round)
    call_ids = {call.id for call in calls_in(message.content)}
    asked = approvals.of_turn(db, turn.id) if turn and call_ids else ()
    return TranscriptMessage(
        id=message_name(message.id),
        kind="heard" if message.kind == "heard" else "said",
        time=message.time,
        place=turn.place if turn else message.place,
        circle=str(labels.circle_of(db, turn.room if turn else message.room or HOST)),
        author=message.author,
        source=message.source,
        tags=message.tags,
        is_deleted=message.is_deleted,
        content=tuple(b for each in messages.with_results(db, message) for b in each.content),
        turn_id=message.turn_id,
        answering=message_name(answering) if answering else None,
        posts=tuple(report_post(db, post) for post in _posts_of(db, message)),
        approvals={a.call.id: a.info for a in asked if a.call and a.call.id in call_ids},
    )
