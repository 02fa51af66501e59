"""Who was behind a turn."""

from typing import Literal

from attrs import field, frozen, validators

from host_core import TurnInfo

LONGEST_NAME = 40

_TEXT = validators.instance_of(str)


@frozen
class Asker:
    """A person, the operator, or all the unverified authors on one server together."""

    kind: Literal["person", "operator", "unverified"] = field(
        validator=validators.in_(("person", "operator", "unverified"))
    )
    server_id: str = field(default="", validator=_TEXT)
    id: str = field(default="", validator=_TEXT)
    name: str = field(default="", validator=_TEXT, eq=False)


OPERATOR = Asker("operator")


def askers_of(turn: TurnInfo) -> tuple[Asker, ...]:
    """Returns everyone who woke or joined a turn. There is always at least one."""
    askers = [Asker("person", p.server_id, p.id, p.name[:LONGEST_NAME]) for p in turn.people]
    if turn.is_woken_by_operator:
        askers.append(OPERATOR)
    if turn.has_unverified_author or not askers:
        askers.append(Asker("unverified", turn.place.server_id if turn.place else ""))
    return tuple(askers)
