"""Finds the message that an operator asks about."""

from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain, islice

from host_core.history import messages, posts, search, turns, waiting
from host_core.history.messages import Stored
from host_core.history.store import Db
from host_core.recall.archive import named
from host_core.reports.story import is_reply, story_of
from host_core.values.errors import ToolError
from host_core.values.history import HistoryQuery, HistoryScope
from host_core.values.inbound import AMENDMENTS, BACKSCROLL

MOST = 6
_SEARCHED = 200
_RECENT = 5000
_ADDRESSED = "chat:addressed"
_NOT_TO_BE_ANSWERED = AMENDMENTS | {BACKSCROLL, "chat:from-self"}


def meant_by(db: Db, name: str) -> list[Stored]:
    """The likeliest first: by the host's id, by a platform's, or else by its words."""
    own = list(_by_own_id(db, name))
    theirs = sorted(islice(messages.heard(db, name), MOST), key=_is_no_question)
    in_order = chain(own, theirs) if own and own[0].kind == "heard" else chain(theirs, own)
    posted = (messages.get(db, each) for each in posts.answered_by(db, name, MOST))
    return _asked(db, chain(in_order, posted)) or _asked(db, _by_words(db, name))


def latest_ignored(db: Db) -> Stored | None:
    """The latest that addressed the agent and got no reply, if that was not too long ago."""
    addressed = (each for each in islice(messages.heard(db), _RECENT) if _ADDRESSED in each.tags)
    return next((m for m in addressed if not (_is_no_question(m) or _was_answered(db, m))), None)


def latest_unanswered(db: Db) -> Stored | None:
    """A timer's tick, which has no author and no place, would hide every person's message."""
    tick = None
    for message in messages.heard(db):
        is_tick = not (message.author or message.place)
        if not (_is_no_question(message) or (is_tick and tick) or _was_answered(db, message)):
            if not is_tick:
                return message
            tick = message
    return tick


def _is_no_question(message: Stored) -> bool:
    return not _NOT_TO_BE_ANSWERED.isdisjoint(message.tags)


def _was_answered(db: Db, message: Stored) -> bool:
    """The whole story takes longer to read, and most were answered at once."""
    if not ((decision := waiting.decision(db, message.id)) and decision.turn_id):
        return False
    turn, said = turns.get(db, decision.turn_id), posts.of_turn(db, decision.turn_id, None)
    if turn and turn.ended and not turn.error and said:
        last = said[-1]
        if (last.answering or 0) >= message.id and is_reply(last, message):
            return True
    return story_of(db, message).was_answered


def _by_own_id(db: Db, name: str) -> Iterator[Stored]:
    with suppress(ToolError):
        yield named(db, name)


def _asked(db: Db, meant: Iterable[Stored]) -> list[Stored]:
    heard = (_what_it_answered(db, each) for each in meant)
    return list({each.id: each for each in heard if each}.values())[:MOST]


def _what_it_answered(db: Db, message: Stored) -> Stored | None:
    """A message from a server stands for itself."""
    if message.turn_id and message.round:
        played = (each for each in turns.rounds(db, message.turn_id))
        asked = next(each.answering for each in played if each.number == message.round)
        message = messages.get(db, asked)
    return message if message.kind == "heard" else None


def _by_words(db: Db, words: str) -> Iterator[Stored]:
    page = search.search(db, HistoryQuery(words), HistoryScope(), _SEARCHED, None, "DESC")
    heard_first = sorted(page.entries, key=lambda entry: entry.kind != "heard")
    return (named(db, entry.id) for entry in heard_first)
