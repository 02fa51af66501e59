"""What goes into the index and what comes out."""

import json
from datetime import datetime
from hashlib import blake2b
from typing import Self

from attrs import frozen

from host_core import HistoryEntry
from mcpl_host_semantic.notes import may_hold_note
from mcpl_host_semantic.passages import passages_of

MESSAGE_LEVEL = -1
"""The `level` that is stored for anything but a summary."""


def digest_of(text: str) -> bytes:
    return blake2b(text.encode(errors="replace"), digest_size=16).digest()


def milliseconds(time: datetime) -> int:
    return round(time.timestamp() * 1_000_000) // 1000


@frozen(kw_only=True)
class Progress:
    """How far history has been read.

    `cursor` follows new messages. After a change of rendering, a new `walk` reads the older ones
    again from `walk_cursor`. The `landmark` is an entry on the page past `landmark_cursor`, by
    which the same history is known again.
    """

    cursor: int = 0
    rendering: str = ""
    walk: int = 0
    walk_cursor: int | None = None
    landmark: str | None = None
    landmark_cursor: int = 0
    source: str = ""
    signature: bytes | None = None


@frozen(kw_only=True)
class Record:
    """A history entry as it is stored. Its `digest` changes if anything else in it does."""

    digest: bytes
    message: str
    time: int
    level: int
    server: str | None
    channel: str | None
    private: bool
    shown: str
    passages: tuple[str, ...]

    @classmethod
    def of(cls, entry: HistoryEntry, *, with_notes: bool) -> Self:
        level = (entry.level or 0) if entry.kind == "summary" else MESSAGE_LEVEL
        kind = {"kind": "message"} if level < 0 else {"kind": "summary", "level": level}
        shown = json.dumps({**entry.heading(), **kind, "chars": len(entry.text)})
        return cls(
            digest=digest_of(shown + entry.text),
            message=entry.id,
            time=milliseconds(entry.time),
            level=level,
            server=entry.server_id,
            channel=entry.place.channel_id if entry.place else None,
            private=with_notes and entry.kind == "said" and may_hold_note(entry.text),
            shown=shown,
            passages=tuple(passages_of(entry.text)),
        )


@frozen(kw_only=True)
class Selection:
    """Which entries a search may return. `summaries` is None for both kinds."""

    limit: int
    since: datetime | None = None
    until: datetime | None = None
    server_id: str | None = None
    channel_id: str | None = None
    summaries: bool | None = None
    level: int | None = None
    min_score: float | None = None


@frozen
class Hit:
    shown: dict[str, object]
    score: float
    snippet: str


@frozen
class Counts:
    entries: int
    rejected_passages: int
