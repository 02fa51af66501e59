"""Gives each message its topic as a thread, and its author's name once."""

from attrs import evolve

from host_core import Content, Inbound, ServerInfo, Text, hookimpl
from mcpl_host_zulip.channels import stream_name


@hookimpl
def mcpl_read_message(server: ServerInfo, message: Inbound) -> Inbound:
    place = message.place
    if place and place.thread_id is None and "topic_as_thread" in server.quirks:
        topic = message.metadata.get("topic")
        if topic and isinstance(topic, str) and stream_name(place.channel_id):
            place = evolve(place, thread_id=topic)
    return evolve(message, place=place, content=_without_header(message))


def _without_header(message: Inbound) -> tuple[Content, ...]:
    """The server says exactly what it put before the words, so none of them can be taken for it."""
    header, blocks = message.metadata.get("attributionHeader"), message.content
    # In a conversation's first DM, a note from the server comes before the block with the header.
    for index, block in enumerate(blocks):
        if isinstance(header, str) and isinstance(block, Text) and block.text.startswith(header):
            words = block.text.removeprefix(header)
            return (*blocks[:index], *([Text(words)] if words else []), *blocks[index + 1 :])
    return blocks
