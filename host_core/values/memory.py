"""The values with which plugins add to the agent's memory, rank it, and follow what it forgets."""

import hashlib
from collections.abc import Awaitable, Callable, Iterable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypeAlias

from attrs import field, frozen, validators

from host_core.values.content import Content, text_of
from host_core.values.history import HistoryEntry, HistoryScope
from host_core.values.inbound import Author
from host_core.values.places import Destination, Place, Privacy
from host_core.values.servers import ServerInfo
from host_core.values.turns import Person

# Importing.


LONGEST_IMPORTED_TEXT = 2_000_000


def _is_a_time(message: object, attribute: object, time: datetime) -> None:
    if not isinstance(time, datetime) or time.utcoffset() is None:
        raise ValueError("`time` must be a datetime with a time zone")
    if not 1970 < time.year < 2200:
        raise ValueError(f"its time is in the year {time.year}")


def _is_content(message: object, attribute: object, content: tuple[Content, ...]) -> None:
    if not all(isinstance(each, Content) for each in content):
        raise ValueError("`content` must have only Text, Image and Attachment blocks")
    if len(text_of(content)) > LONGEST_IMPORTED_TEXT:
        raise ValueError(f"it has over {LONGEST_IMPORTED_TEXT:,} characters of text")


_a_place: Any = validators.instance_of(Place)


@frozen(kw_only=True)
class PastMessage:
    """A message to import. Its place and `message_id` must be those that its server would give it.

    `label` is its channel's name, and `privacy` says who can hear that channel, if that is known.
    The agent's own messages have the tag `chat:from-self`.
    """

    place: Place = field(validator=_a_place)
    time: datetime = field(validator=_is_a_time)
    content: tuple[Content, ...] = field(validator=_is_content)
    message_id: str | None = None
    author: Author | None = None
    label: str = ""
    tags: tuple[str, ...] = ()
    privacy: Privacy | None = None


@frozen
class BadRecord:
    """A part of a file that cannot be imported. `where` finds it, as "line 12" does."""

    where: str
    problem: str


@frozen(kw_only=True)
class ImportFormat:
    """A kind of file that `mcpl-host history import` can read, for the servers of one `family`.

    `recognises` looks at the start of a file, or at a folder. `read` is given the server that the
    messages are for, with the channels that it last had. It must use constant memory. If the file
    cannot be read any further, it yields a last `BadRecord`.
    """

    name: str
    family: str
    recognises: Callable[[Path], bool]
    read: Callable[[Path, ServerInfo], Iterable[PastMessage | BadRecord]]


# Converting.


@frozen(kw_only=True)
class Converter:
    """Turns a block of an incoming message into what the model can use, such as a PDF into text.

    `accepts` must be quick. `convert` runs in the background, after the message is stored, and
    returns the blocks that take that one's place. If it raises `ToolError`, the model gets a note
    with that message, which follows an attachment and replaces an image. The original is kept.
    """

    name: str
    accepts: Callable[[Content], bool]
    convert: Callable[[Content], Awaitable[Sequence[Content]]]
    timeout_seconds: float = 60


# Ranking.

Ranker: TypeAlias = Callable[[str, HistoryScope, int], Awaitable[Mapping[str, float]]]
"""Given a question, a scope and a count, returns the ids of that many messages with their scores.

A higher score is better. The scale does not matter.
"""


# Forgetting.


@frozen(kw_only=True)
class Erasure:
    """What the host has forgotten at one `time`.

    `message_ids` are gone. `changed_ids` are messages from which a copy of their words was removed.
    `turn_ids` are the turns that the forgotten messages woke, or that answered a forgotten channel.
    An erasure by age has none. `copy_digests` is for `is_copy`.
    `person` and `channel` are what the operator named, if anything. With both, only that person's
    messages in that channel are gone.
    """

    time: str
    message_ids: tuple[str, ...] = ()
    changed_ids: tuple[str, ...] = ()
    turn_ids: tuple[int, ...] = ()
    copy_digests: frozenset[str] = frozenset()
    person: Person | None = None
    channel: Destination | None = None

    def is_copy(self, text: str) -> bool:
        """Whether a text that the agent passed to a tool, as one argument, has forgotten words."""
        return digest_of(text) in self.copy_digests


def digest_of(text: str) -> str:
    """Identifies a text, whatever its spacing, without keeping its words."""
    return hashlib.sha256("".join(text.split()).encode(errors="replace")).hexdigest()[:32]


Eraser: TypeAlias = Callable[[Erasure], Awaitable[Iterable[str] | None]]
"""Removes a plugin's own data about an erasure. It may return the texts that it removed."""


@frozen(kw_only=True)
class ForgetReport:
    """What `Control.forget` has removed or, in a dry run, would remove.

    `messages` counts those that were named, and `examples` are the latest few in a dry run. `turns`
    counts the agent's turns that are erased whole. Only a real run counts the `copies` in other
    messages and the `summaries`. `unfinished` says what has failed, and will be tried again.
    """

    messages: int
    turns: int
    since: str | None
    until: str | None
    places: tuple[Place, ...]
    examples: tuple[HistoryEntry, ...] = ()
    copies: int = 0
    summaries: int = 0
    unfinished: tuple[str, ...] = ()
