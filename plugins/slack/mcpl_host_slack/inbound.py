"""Brings a message to one form, whichever build sent it and by whichever method."""

from attrs import evolve

from host_core import Inbound, Place, ServerInfo, Text
from mcpl_host_slack import conversations
from mcpl_host_slack.family import BARE_PUSH_CHANNEL, PUSH_THREAD_TS
from mcpl_host_slack.prefix import take_apart

LABEL = "channelLabel"
"""The key of a message's metadata that keeps the label which its text began with."""


def read(server: ServerInfo, message: Inbound) -> Inbound:
    if message.feature_set is not None:
        message = evolve(message, place=_place_of_push(server, message))
    return _without_prefix(message)


def _place_of_push(server: ServerInfo, push: Inbound) -> Place | None:
    place = push.place
    if place is None and BARE_PUSH_CHANNEL in server.quirks:
        destination = conversations.by_id(server, push.metadata.get("channelId"))
        place = Place(destination) if destination else None
    if place is None or place.thread_id or PUSH_THREAD_TS not in server.quirks:
        return place
    thread_ts = push.metadata.get("threadTs")
    # A thread's parent has its own ts there, and stands at the root.
    is_reply = isinstance(thread_ts, str) and thread_ts not in ("", push.message_id)
    return evolve(place, thread_id=thread_ts) if is_reply else place


def _without_prefix(message: Inbound) -> Inbound:
    first = message.content[0] if message.content else None
    if not (isinstance(first, Text) and message.author and message.author.name):
        return message
    if (parts := take_apart(first.text, message.author.name)) is None:
        return message
    texts = (Text(text) for text in (parts.notes, parts.words) if text)
    return evolve(
        message,
        content=(*texts, *message.content[1:]),
        metadata={**message.metadata, LABEL: parts.label} if parts.label else message.metadata,
    )
