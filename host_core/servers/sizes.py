"""Limits the size of one incoming message, which the host must store, index and show the model."""

from host_core.servers.server import Server
from host_core.wire.shapes import member, text_blocks

MAX_TEXT_CHARACTERS = 2_000_000
"""The most text in one message, counting all its fields but the encoded data of attachments."""

MAX_DATA_CHARACTERS = 16 << 20
"""The most base64 data that is kept of one message, which is 12 MiB of images, audio or files."""

SMALL_FRAME_BYTES = MAX_TEXT_CHARACTERS
"""No message in a frame of this size can exceed a limit, so none needs to be measured."""


def enforce_limits(server: Server, message: object) -> str | None:
    """Returns why a message or a push, as parsed from JSON, is too large to accept, or None.

    Attachments never make it too large, because a platform can send more of them than the limit,
    and the question beside them still needs an answer. A note replaces each that does not fit.
    """
    content = member(message, "content") or member(message, "payload", "content")
    blocks, kept = content if isinstance(content, list) else [], 0
    for index, block in enumerate(blocks):
        data = member(block, "data") or member(block, "resource", "blob")
        if not isinstance(data, str):
            continue
        if kept + len(data) <= MAX_DATA_CHARACTERS:
            kept += len(data)
        else:
            problem = f"the message has over {MAX_DATA_CHARACTERS >> 20} MiB of encoded attachments"
            server.log.warning("an attachment is left out, because %s", problem)
            [blocks[index]] = text_blocks(f"[An attachment was left out, because {problem}.]")
    if _characters_in(message) - kept > MAX_TEXT_CHARACTERS:
        return f"it has over {MAX_TEXT_CHARACTERS:,} characters of text"
    return None


def _characters_in(value: object) -> int:
    if isinstance(value, dict):
        return sum(len(key) + _characters_in(each) for key, each in value.items())
    if isinstance(value, list):
        return sum(map(_characters_in, value))
    return len(value) if isinstance(value, str) else 0
