"""What plugins can learn about a turn, and the notes that they can add to its context."""

from collections.abc import Awaitable, Callable, Collection
from contextvars import ContextVar
from typing import Literal, TypeAlias

from attrs import field, frozen, validators

from host_core.values.inbound import BUNDLED, NOT_BY_ITS_AUTHOR, Author
from host_core.values.places import Place


@frozen
class Person:
    """The author of a message, which may be a bot. Two are equal if their server and id are.

    `name` is a display name, which anyone can choose, so never use it to decide who someone is.
    """

    server_id: str
    id: str
    name: str = field(default="", eq=False)


Waker: TypeAlias = Person | Literal["operator", "unverified"]
"""Who woke a turn. `unverified` stands for anything that has no verified author."""


def writers(server_id: str, author: Author | None, tags: Collection[str]) -> tuple[Waker, ...]:
    """Returns who wrote a message. A bundled one has unverified words beside its author's."""
    if not (author and author.id and NOT_BY_ITS_AUTHOR.isdisjoint(tags)):
        return ("unverified",)
    person = Person(server_id, author.id, author.name)
    return (person, "unverified") if BUNDLED in tags else (person,)


@frozen(kw_only=True)
class TurnInfo:
    """One turn: its id, the place that it answers, and the people who woke or joined it.

    A turn that an earlier turn asked for, such as by a timer, has that turn's people. Two things
    can wake a turn without adding to `people`, which may therefore be empty. One is anything with
    no verified author, such as a server's event. The other is the operator's `Control.wake`.

    A turn that `is_preview` will not run. It only shows the operator what a turn would be given.
    """

    id: int
    place: Place | None
    people: tuple[Person, ...] = ()
    has_unverified_author: bool = False
    is_woken_by_operator: bool = False
    is_preview: bool = False
    _circles: frozenset[int] | None = field(default=frozenset(), eq=False, repr=False)


def circles_read_by(turn: TurnInfo | None) -> frozenset[int] | None:
    """Returns the ids of the circles that a turn reads. None means all, as it is outside a turn."""
    return turn._circles if turn else None


CurrentTurn: TypeAlias = ContextVar[TurnInfo | None]
"""The turn that the running task works for, if any. Each host has a variable of its own."""


def new_current_turn() -> CurrentTurn:
    return ContextVar("current_turn", default=None)


@frozen
class NoteSource:
    """A source of one note, which is text that a plugin keeps in the model's context.

    The host awaits `read` as each turn starts, and when a follow-up joins it. `read` returns the
    note's whole text, or None if there should be no note now.
    """

    name: str = field(validator=validators.matches_re(r"[\w.-]{1,64}"))
    read: Callable[[TurnInfo], Awaitable[str | None]] = field(validator=validators.is_callable())
