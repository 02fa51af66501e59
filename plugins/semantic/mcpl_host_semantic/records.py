"""Prepares history entries for the index, and cuts their texts into passages."""

import json
import unicodedata
from datetime import datetime
from hashlib import blake2b
from typing import Self

from attrs import frozen

from host_core import HistoryEntry
from mcpl_host_semantic.notes import may_hold_note

MAX_CHARACTERS = 32_000
# Passages are measured in bytes, which predict tokens across languages far better than characters.
PASSAGE_BYTES = 600
OVERLAP_BYTES = 100
MESSAGE_LEVEL = -1
"""The `level` that is stored for anything but a summary."""

NO_KEY = 0
"""The key that is stored for a missing thread or author."""


@frozen(kw_only=True)
class Record:
    """A history entry, prepared for indexing or for showing as a hit.

    `digest` changes whenever the text or `shown` does. `shown` has the fields that a hit shows, and
    `private` is true if the text may include one of the agent's notes. `thread`, `author_id` and
    `author_name` are hashes from `key_of`. The index stores neither `shown` nor the text of the
    `passages`.
    """

    digest: bytes
    message: str
    time: int
    level: int
    server: str | None
    channel: str | None
    audience: str | None
    thread: int
    author_id: int
    author_name: int
    is_heard: bool
    private: bool
    shown: dict[str, object]
    passages: tuple[str, ...]

    @classmethod
    def of(cls, entry: HistoryEntry, *, with_notes: bool) -> Self:
        level = (entry.level or 0) if entry.kind == "summary" else MESSAGE_LEVEL
        kind = {"kind": "message"} if level < 0 else {"kind": "summary", "level": level}
        shown: dict[str, object] = {**entry.heading(), **kind, "chars": len(entry.text)}
        place, author = entry.place, entry.author
        return cls(
            digest=digest_of(json.dumps(shown) + entry.text),
            message=entry.id,
            time=milliseconds(entry.time),
            level=level,
            server=entry.server_id,
            channel=place.channel_id if place else None,
            audience=place.audience if place else None,
            thread=key_of(place.thread_id) if place and place.thread_id else NO_KEY,
            author_id=author_key(author.id) if author else NO_KEY,
            author_name=author_key(author.name) if author else NO_KEY,
            is_heard=entry.kind == "heard" and author is not None,
            private=with_notes and entry.kind == "said" and may_hold_note(entry.text),
            shown=shown,
            passages=tuple(_split_passages(entry.text)),
        )

    def snippet(self, part: int) -> str:
        """Returns a passage, with a mark at each end at which its text goes on."""
        return f"{'…' * (part > 0)}{self.passages[part]}{'…' * (part < len(self.passages) - 1)}"


def _split_passages(text: str) -> list[str]:
    """Cuts a text into passages that are short enough for a small model to read whole.

    They overlap, so that a phrase that crosses a cut is whole in one of them.
    """
    data = text[:MAX_CHARACTERS].strip().encode(errors="replace")
    pieces, start = [], 0
    while len(data) - start > PASSAGE_BYTES:
        end = _space_before(data, start + PASSAGE_BYTES)
        pieces.append(data[start:end])
        start = _space_before(data, end - OVERLAP_BYTES)
    pieces.append(data[start:])
    # A character that a cut splits can be dropped, since the neighbouring passage has it whole.
    passages = (piece.decode(errors="ignore").strip() for piece in pieces)
    return [passage for passage in passages if passage]


def _space_before(data: bytes, position: int) -> int:
    """Returns the index of a space shortly before `position`.

    If there is none, as in a language that is written without spaces, it returns `position`.
    """
    found = data.rfind(b" ", position - 40, position)
    return position if found < 0 else found


def digest_of(text: str) -> bytes:
    return blake2b(text.encode(errors="replace"), digest_size=16).digest()


def milliseconds(time: datetime) -> int:
    return round(time.timestamp() * 1_000_000) // 1000


def key_of(name: str) -> int:
    """Returns a number by which the index can filter for a name without storing the name."""
    return int.from_bytes(digest_of(name)[:8], signed=True)


def author_key(name: str) -> int:
    """Returns the key of an author's name or id, which history compares without case."""
    return key_of(unicodedata.normalize("NFKC", name).casefold())
