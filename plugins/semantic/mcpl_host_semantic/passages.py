"""Cuts a text into pieces that a small model reads whole."""

MAX_CHARACTERS = 32_000
# Bytes track tokens across scripts far better than characters do.
PASSAGE_BYTES = 600
OVERLAP_BYTES = 100


def passages_of(text: str) -> list[str]:
    """They overlap, so that a phrase across a cut is whole in one of them."""
    data = text[:MAX_CHARACTERS].strip().encode(errors="replace")
    pieces, start = [], 0
    while len(data) - start > PASSAGE_BYTES:
        end = _space_before(data, start + PASSAGE_BYTES)
        pieces.append(data[start:end])
        start = _space_before(data, end - OVERLAP_BYTES)
    pieces.append(data[start:])
    # A character that a cut splits is whole in the neighbour.
    passages = (piece.decode(errors="ignore").strip() for piece in pieces)
    return [passage for passage in passages if passage]


def _space_before(data: bytes, position: int) -> int:
    """`position` itself if none is near, as in a script that is written without spaces."""
    found = data.rfind(b" ", position - 40, position)
    return position if found < 0 else found
