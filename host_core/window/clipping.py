"""Cuts what is too large for the context down to a number of tokens. The store keeps it whole."""

from collections.abc import Sequence

from host_core.values import tokens
from host_core.values.content import Block, Image, body_of
from host_core.values.history import message_name
from host_core.window.prompts import CLIPPED, IMAGE_LEFT_OUT

NOTE_TOKENS = 70


def start_of(text: str, limit: int) -> str:
    text = text[: max(limit, 0) * tokens.LONGEST_TOKEN]
    while text and (size := tokens.in_foreign_text(text, limit)) > limit:
        text = text[: len(text) * limit // size * 49 // 50]
    return text


def clipped(text: str, limit: int, message_id: int, *, is_whole_body: bool = True) -> str:
    limit = max(limit, NOTE_TOKENS)
    if tokens.in_foreign_text(text, limit) <= limit:
        return text
    shown, name = start_of(text, limit - NOTE_TOKENS), message_name(message_id)
    offset = len(shown) if is_whole_body else 0
    return f"{shown}\n{CLIPPED.format(shown=len(shown), whole=len(text), id=name, offset=offset)}"


def fitted(blocks: Sequence[Block], limit: int, message_id: int) -> tuple[str, list[Image]]:
    """All the text as one, so that no tag can be split across two blocks, and the images that fit.

    Text that can be shown whole comes before any image.
    """
    text, images = body_of(blocks), [block for block in blocks if isinstance(block, Image)]
    in_text = tokens.in_foreign_text(text, limit)
    if in_text + sum(map(tokens.in_block, images)) <= limit:
        return text, images
    left, kept = limit - in_text - NOTE_TOKENS if in_text <= limit else limit // 2, []
    for image in images:
        if (size := tokens.in_block(image)) <= left:
            kept.append(image)
            left, limit = left - size, limit - size
    if len(kept) == len(images):
        return clipped(text, limit, message_id), kept
    note = IMAGE_LEFT_OUT.format(id=message_name(message_id))
    return f"{clipped(text, limit - NOTE_TOKENS, message_id)}\n{note}".lstrip("\n"), kept


def fair_shares(sizes: Sequence[int], total: int) -> list[int]:
    """Each gets at least an equal share, and what the small ones leave goes to the large."""
    shares = [0] * len(sizes)
    for done, index in enumerate(sorted(range(len(sizes)), key=sizes.__getitem__)):
        shares[index] = total // (len(sizes) - done)
        total -= min(sizes[index], shares[index])
    return shares
