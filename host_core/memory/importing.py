"""Adds past messages to history. They wake nobody, and are never put into the model's context."""

import hashlib
from collections.abc import Sequence

from attrs import evolve

from host_core.clock import iso_time
from host_core.search import index
from host_core.store import codec, erasures, labels, messages, relabelling, servers, waiting
from host_core.store.database import Db
from host_core.values.content import body_of
from host_core.values.inbound import ByKernel, Inbound
from host_core.values.memory import PastMessage
from host_core.values.places import Channel, Destination, Privacy, Room

MOST_AT_ONCE = 5000


def add(db: Db, batch: Sequence[PastMessage]) -> int:
    """Stores the messages that are neither stored already nor forgotten. Returns their count."""
    index.order_by_time(db)
    _describe_channels(db, batch)
    forgotten, added = erasures.Forgotten.read(db), 0
    for past in batch:
        message, time = _as_inbound(past), iso_time(past.time.timestamp())
        channel_id = past.place.channel_id
        if forgotten.covers(message, time) or _is_stored(db, past, message):
            continue
        message_id = messages.add_imported(
            db, evolve(message, message_id=past.message_id), past.label, time
        )
        messages.add_receipts(db, message, channel_id, message_id)
        waiting.save_decision(db, message_id, "never", ByKernel.IMPORTED)
        added += 1
    return added


def _as_inbound(past: PastMessage) -> Inbound:
    """Returns a message as a server would deliver it. One with no id is given a hash for one."""
    message_id = past.message_id
    if message_id is None:
        facts = codec.dump(
            [past.time.timestamp(), past.author and past.author.id, body_of(past.content)]
        )
        message_id = hashlib.sha256(facts.encode()).hexdigest()[:32]
    return Inbound(
        server_id=past.place.server_id,
        place=past.place,
        message_id=message_id,
        author=past.author,
        timestamp=past.time.isoformat(),
        content=past.content,
        tags=past.tags,
    )


def _is_stored(db: Db, past: PastMessage, message: Inbound) -> bool:
    """Whether a message is known by its id or, if that cannot tell, by its time and author."""
    if messages.find_duplicate(db, message, past.place.channel_id) is not None:
        return True
    if past.message_id is not None and not message.is_amendment:
        return False
    time, author_id = index.milliseconds(past.time), past.author.id if past.author else ""
    where = past.place.destination
    was_erased = erasures.has_receipt_by_time(db, where, time, author_id)
    return was_erased or index.has_live_entry(db, where, time, author_id)


def _describe_channels(db: Db, batch: Sequence[PastMessage]) -> None:
    """Records each channel's name and privacy. One that nobody describes is in doubt.

    A file can make any channel private, but it can make only a new one public.
    """
    learned: dict[Destination, Privacy] = {}
    described = ((m.place, m.label, m.privacy, "chat:private" in m.tags) for m in batch)
    for place, label, privacy, is_direct in dict.fromkeys(described):
        where, said = place.destination, privacy or Privacy(is_private=None)
        known = learned.get(where) or labels.privacy_of(db, where) or said
        is_private = said.is_private or (is_direct and place.audience is None)
        parent_id = known.parent_id or said.parent_id
        learned[where] = evolve(
            known, is_private=is_private or known.is_private, parent_id=parent_id
        )
        if label:
            servers.note_past_name(
                db, Channel(server_id=where.server_id, id=where.channel_id, label=label)
            )
    relabelling.update(db, labels.rules(db), learned)
    labels.note_rooms_read(db, {Room.of(each.place) for each in batch})
