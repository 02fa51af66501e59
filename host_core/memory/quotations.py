"""Finds forgotten words where a server quoted them: in replies, reactions, notices and metadata.

Words that another author typed are theirs to keep, even if they are the same.
"""

import json
from collections.abc import Iterator, Mapping
from typing import Any

from host_core.memory.copies import Copies
from host_core.store import codec, erasures, messages
from host_core.store.database import Db
from host_core.store.messages import StoredMessage
from host_core.values.content import body_of
from host_core.values.inbound import AMENDMENTS, BUNDLED
from host_core.values.places import Destination

_ABOUT_ANOTHERS_WORDS = AMENDMENTS - {"chat:edited"}
"""The tags of reactions and deletions, whose text is a server's set phrase or a quotation."""

_QUOTING = _ABOUT_ANOTHERS_WORDS | {BUNDLED}


def has_own_words(message: StoredMessage) -> bool:
    return _ABOUT_ANOTHERS_WORDS.isdisjoint(message.tags)


def remove_from_metadata(
    db: Db, forgotten: Mapping[Destination, set[str]], copies: Copies
) -> list[int]:
    """Removes the copies from other messages' metadata. Returns those whose text may quote too.

    `forgotten` has the platform ids of the forgotten messages, by channel.
    """
    quoting = []
    for message_id, details, is_reply in _candidates(db, forgotten):
        metadata = details.get("metadata", {})
        if is_reply or not _QUOTING.isdisjoint(details.get("tags", ())):
            quoting.append(message_id)
        elif not copies.are_in(codec.dump(metadata)):
            continue
        elif copies.are_in(body_of(messages.get(db, message_id).content)):
            continue  # The metadata only repeats its own message, as it often does.
        left = {} if is_reply else copies.removed_from_json(metadata)
        erasures.change_details(db, message_id, metadata=left)
    return quoting


def remove_from_notice(db: Db, notice_id: int, deleted_id: int) -> None:
    """Removes a deleted message's words from the notice of its deletion, which may repeat them."""
    if "chat:deleted" not in (notice := messages.get(db, notice_id)).tags:
        return
    copies = Copies(run=3, shortest=4)
    for each in deleted_id, *erasures.amendments_of(db, [deleted_id]):
        if has_own_words(message := messages.get(db, each)):
            copies.add(body_of(message.content))
    messages.set_content(db, notice_id, copies.removed_from_blocks(notice.content))


def _candidates(
    db: Db, forgotten: Mapping[Destination, set[str]]
) -> Iterator[tuple[int, dict[str, Any], bool]]:
    """Yields the id and details of each message that may quote one, and whether it is a reply."""
    for server_id in {each.server_id for each in forgotten}:
        by_channel = {c.channel_id: ids for c, ids in forgotten.items() if c.server_id == server_id}
        on_the_server = set[str]().union(*by_channel.values())
        for row in erasures.may_quote(db, server_id).fetchall():
            details = json.loads(row["details"])
            named = {str(each) for each in details.get("metadata", {}).values() if each}
            here = by_channel.get(row["channel_id"], set())
            if here or row["channel_id"] is None or not named.isdisjoint(on_the_server):
                yield row["id"], details, not named.isdisjoint(here)
