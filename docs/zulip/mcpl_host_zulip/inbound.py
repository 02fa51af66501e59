"""Reads incoming messages: uses the topic as the thread, and removes the server's header."""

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
    """Returns the message's content without the header that the server put before the text.

    The server reports the exact header, so text that only looks like one is never removed.
    """
    header, blocks = message.metadata.get("attributionHeader"), message.content
    # In a conversation's first DM, a note from the server comes before the block with the header.
    for index, block in enumerate(blocks):
        if isinstance(header, str) and isinstance(block, Text) and block.text.startswith(header):
            words = block.text.removeprefix(header)
            return (*blocks[:index], *([Text(words)] if words else []), *blocks[index + 1 :])
    return blocks
