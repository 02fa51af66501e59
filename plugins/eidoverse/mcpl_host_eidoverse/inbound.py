"""Normalises the messages that the Eidoverse server sends, and learns from them who is present.

Three kinds of message share a world's one channel: public speech, whispers to the agent, and world
events, such as "* bo walked up to you", whose author is the world itself.
"""

import re

from attrs import evolve

from host_core import Inbound, ServerInfo, Text
from mcpl_host_eidoverse.people import WORLD, PeopleTracker, is_person

RETAG_NOTICES = "retag_notices"
QUIRKS = (RETAG_NOTICES,)

# The server's tag for a mention that the agent missed, and that is replayed when it connects.
_CATCH_UP = "eidoverse:catchup"
_REPLAY_TAGS = frozenset({_CATCH_UP, "backscroll"})

# Any one of these tags shows that a message is a whisper.
_TAGS_MEANING_WHISPER = "eidoverse:whisper", "chat:private", "whisper"
# The plugin gives these tags to every whisper.
_WHISPER_TAGS = frozenset({"eidoverse:whisper", "chat:dm"})
# What the server writes before the text of a live whisper, and of a replayed one.
_LIVE_PREFIX, _REPLAY_PREFIX = "(whispers to you) ", "(whisper) "

# A world event names people only in its text. An id can contain spaces, so only these fixed
# wordings are parsed.
_MET = re.compile(
    r"\* (.+?) (?:arrived in the world$|walked up to you$|(?:reaches toward|touches) your )"
)
_NEARBY = re.compile(r"\* (?!\d+ nearby)(.+?) nearby — ")
_LEFT = re.compile(r"\* (.+) left the world$")
_MEETING_TAGS = "eidoverse:presence", "eidoverse:approach", "eidoverse:reach", "eidoverse:touch"


def read_message(server: ServerInfo, message: Inbound) -> Inbound:
    """Removes the author prefix, and sets whispers and world events apart from public speech."""
    if _is_world_event(message):
        message = _as_world_event(server, message)
    elif author := message.author:
        # Builds that support display names still write the id in the prefix.
        message = _without_prefix(message, f"{author.id}: ", f"{author.name or author.id}: ")
    if _CATCH_UP in message.tags:
        # A replayed message is old, and must not answer a request for approval.
        message = evolve(message, own_words="")
    return _as_whisper(message) if _is_whisper(message) else message


def _is_world_event(message: Inbound) -> bool:
    return message.author is not None and message.author.id == WORLD


def _as_world_event(server: ServerInfo, message: Inbound) -> Inbound:
    """Removes an event's author, and tags it `chat:system` unless someone may expect an answer.

    Builds differ in which events they tag, so this lets one wake rule tell the weather from a
    person who walked up to the agent or waved.
    """
    tags = message.tags
    if RETAG_NOTICES in server.quirks:
        expects_answer = not tags.isdisjoint(("chat:addressed", "eidoverse:act"))
        tags = tags - {"chat:system"} if expects_answer else tags | {"chat:system"}
    return evolve(message, author=None, tags=tags)


def _is_whisper(message: Inbound) -> bool:
    """Returns whether a message is a whisper to the agent.

    Anyone can type a whisper's prefix in public, so the prefix counts only where the tags are
    missing or unreliable.
    """
    if not message.tags:
        return message.text.startswith(_LIVE_PREFIX)
    # A whisper that names the agent can be replayed with the tags of a public mention.
    is_replayed = bool(_REPLAY_TAGS & message.tags) and message.text.startswith(_REPLAY_PREFIX)
    return is_replayed or not message.tags.isdisjoint(_TAGS_MEANING_WHISPER)


def _as_whisper(message: Inbound) -> Inbound:
    """Makes a whisper's author the audience of its place, so that the answer is whispered too.

    If the author is not a person, the message gets no place, because an answer that was published
    in the channel would be public.
    """
    place, author = message.place, message.author
    place = evolve(place, audience=author.id) if place and author and is_person(author.id) else None
    prefixes = (_LIVE_PREFIX, _REPLAY_PREFIX) if _REPLAY_TAGS & message.tags else (_LIVE_PREFIX,)
    message = _without_prefix(message, *prefixes)
    return evolve(message, place=place, tags=message.tags | _WHISPER_TAGS)


def _without_prefix(message: Inbound, *prefixes: str) -> Inbound:
    """Removes the first prefix that matches, and no more, since the author typed any second one."""
    match message.content:
        case (Text(text), *rest):
            prefix = next(filter(text.startswith, prefixes), "")
            return evolve(message, content=(Text(text.removeprefix(prefix)), *rest))
    return message


def track_people(message: Inbound, people: PeopleTracker) -> None:
    """Records who a message shows to be in its world, or to have left it.

    The message must be as the server sent it, because `read_message` removes the author by which
    a world event is recognised.
    """
    if message.place is None or message.author is None:
        return
    world, text, tags = message.place.channel_id, message.text, message.tags
    if not _is_world_event(message):
        # A replayed mention may be older than the last sighting, so it never replaces one.
        if _CATCH_UP not in tags or people.last_seen(message.author.id) is None:
            people.mark_present(message.author.id, world)
    elif "eidoverse:presence" in tags and (left := _LEFT.match(text)):
        people.mark_left(left[1], world)
    elif not tags.isdisjoint(_MEETING_TAGS) and (met := _MET.match(text)):
        people.mark_present(met[1], world)
    elif "eidoverse:activity-digest" in tags and (nearby := _NEARBY.match(text)):
        for person in nearby[1].split(", "):
            people.mark_present(person, world)
