"""Finds the incoming message that an operator means, and its turns, for `why` and `context`."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from host_core.search import queries
from host_core.search.history import message_named
from host_core.store import messages, posts, turns, waiting
from host_core.store.database import Db
from host_core.store.messages import StoredMessage
from host_core.values.errors import HostError, ToolError
from host_core.values.history import HistoryQuery
from host_core.values.inbound import AMENDMENTS, BACKSCROLL, ByKernel
from host_core.values.text import repair_surrogates

MAX_MATCHES = 6
"""The most messages that a name can match."""

NEVER_STORED = (
    "A message is not stored if a `drop` rule matched it, if a plugin ignores it, if the host "
    "refused it, which the log says, or if its server never sent it. Nor is one that was forgotten"
)

_MAX_SEARCH_HITS = 200
_RECENT_MESSAGES = 5000
_NO_REPLY_EXPECTED = AMENDMENTS | {BACKSCROLL, "chat:from-self"}


def find_messages(db: Db, name: str) -> list[StoredMessage]:
    """Returns the incoming messages that `name` could mean, the likeliest first.

    It tries `name` as the host's id and as a platform's id, and then as text to search for.
    """
    if not (name := repair_surrogates(name.strip())):
        return []
    with_host_id = list(by_host_id(db, name))
    is_host_id = bool(with_host_id) and with_host_id[0].kind == "heard"
    # Platforms' ids have no index. If they can only be the other matches, the latest are enough.
    after_id = messages.last_id(db) - _RECENT_MESSAGES if is_host_id else 0
    by_platform_id = islice(messages.heard(db, name, after_id), MAX_MATCHES)
    with_platform_id = sorted(by_platform_id, key=expects_no_reply)
    if is_host_id:
        return _incoming_messages(db, chain(with_host_id, with_platform_id))
    posted = (messages.get(db, each) for each in posts.answered_by(db, name, MAX_MATCHES))
    by_id = _incoming_messages(db, chain(with_platform_id, with_host_id, posted))
    return by_id or _incoming_messages(db, _by_text(db, name))


def no_such_message(name: str) -> HostError:
    return HostError(f"no stored message has the id or the words {name!r}. {NEVER_STORED}")


def turns_for(db: Db, message_id: int) -> list[int]:
    """Returns the ids of the turns that a message woke or joined, in order."""
    decision = waiting.decision(db, message_id)
    if not (decision and (decision.turn_id or decision.decided_by is ByKernel.DELETED)):
        return []
    earlier = (post.turn_id for post in posts.answering(db, message_id))
    return sorted(
        {*filter(None, (decision.turn_id, *earlier)), *turns.that_answered(db, message_id)}
    )


def expects_no_reply(message: StoredMessage) -> bool:
    return not _NO_REPLY_EXPECTED.isdisjoint(message.tags)


def by_host_id(db: Db, name: str) -> Iterator[StoredMessage]:
    with suppress(ToolError):
        yield message_named(db, name)


def _incoming_messages(db: Db, matches: Iterable[StoredMessage]) -> list[StoredMessage]:
    """Returns the distinct incoming messages that the matches stand for, in order."""
    heard = (_incoming_message(db, each) for each in matches)
    return list({each.id: each for each in heard if each}.values())[:MAX_MATCHES]


def _incoming_message(db: Db, message: StoredMessage) -> StoredMessage | None:
    """Returns an incoming message itself, or the message that the agent's own was answering."""
    if message.turn_id and message.round:
        answering = turns.answered_in(db, message.turn_id, message.round)
        message = messages.get(db, answering) if answering else message
    return message if message.kind == "heard" else None


def _by_text(db: Db, words: str) -> Iterator[StoredMessage]:
    page = queries.search(
        db, queries.EVERYTHING, HistoryQuery(words), _MAX_SEARCH_HITS, None, "DESC"
    )
    heard_first = sorted(page.entries, key=lambda entry: entry.kind != "heard")
    return (message_named(db, entry.id) for entry in heard_first)
