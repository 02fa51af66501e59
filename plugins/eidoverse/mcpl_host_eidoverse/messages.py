"""Reads speech, whispers and the world's own notices, which all share one channel."""

from attrs import evolve

from host_core import Inbound, ServerInfo, Text
from mcpl_host_eidoverse.family import RETAG_NOTICES
from mcpl_host_eidoverse.people import WORLD, is_person

REPLAYED = "eidoverse:catchup"

_FROM_THE_PAST = frozenset({REPLAYED, "backscroll"})
_WHISPER_TAGS = frozenset({"eidoverse:whisper", "chat:dm"})
_SIGNS_OF_A_WHISPER = "eidoverse:whisper", "chat:private", "whisper"
_LIVE_MARK, _REPLAY_MARK = "(whispers to you) ", "(whisper) "


def read(server: ServerInfo, message: Inbound) -> Inbound:
    if is_notice(message):
        message = _as_notice(server, message)
    elif author := message.author:
        # Builds that know display names still write the id here.
        message = _without_start(message, f"{author.id}: ", f"{author.name or author.id}: ")
    return _as_whisper(message) if _is_whisper(message) else message


def is_notice(message: Inbound) -> bool:
    return message.author is not None and message.author.id == WORLD


def _as_notice(server: ServerInfo, message: Inbound) -> Inbound:
    """A turn woken by `chat:system` has no place, so the tag must mean that nobody is waiting."""
    tags = message.tags
    if RETAG_NOTICES in server.quirks:
        is_someones_doing = not tags.isdisjoint(("chat:addressed", "eidoverse:act"))
        tags = tags - {"chat:system"} if is_someones_doing else tags | {"chat:system"}
    return evolve(message, author=None, tags=tags)


def _is_whisper(message: Inbound) -> bool:
    """Anyone can type a mark aloud, so it counts only where the tags cannot be relied on."""
    if not message.tags:
        return message.text.startswith(_LIVE_MARK)
    # A whisper that names the agent can be replayed with the tags of a public mention.
    is_replayed = bool(_FROM_THE_PAST & message.tags) and message.text.startswith(_REPLAY_MARK)
    return is_replayed or not message.tags.isdisjoint(_SIGNS_OF_A_WHISPER)


def _as_whisper(message: Inbound) -> Inbound:
    """With nobody to whisper back to it has no place, since a publish would be said aloud."""
    place, author = message.place, message.author
    place = evolve(place, audience=author.id) if place and author and is_person(author.id) else None
    marks = (_LIVE_MARK, _REPLAY_MARK) if _FROM_THE_PAST & message.tags else (_LIVE_MARK,)
    return evolve(_without_start(message, *marks), place=place, tags=message.tags | _WHISPER_TAGS)


def _without_start(message: Inbound, *starts: str) -> Inbound:
    """Takes off one at most: a second is the person's own words."""
    match message.content:
        case (Text(text), *rest):
            start = next(filter(text.startswith, starts), "")
            return evolve(message, content=(Text(text.removeprefix(start)), *rest))
    return message
