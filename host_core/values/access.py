"""The values for deciding what a turn may do, and for asking the owner."""

from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

from attrs import field, frozen, validators

from host_core.values.content import ToolCall
from host_core.values.places import Destination, Place
from host_core.values.turns import Person, TurnInfo

OWNER = "owner"
"""The group whose members answer requests for approval. It always exists."""

DESTRUCTIVE = "destructive"
"""The class of a tool that deletes something, or does something else that is hard to undo."""

PROSE = "(prose)"
"""Stands for a tool's name where words were written as prose. No tool can have this name."""

PermissionAction: TypeAlias = Literal["allow", "ask", "deny"]

ACTIONS: tuple[PermissionAction, ...] = ("allow", "ask", "deny")
"""The actions, with the strictest last."""

ApprovalState: TypeAlias = Literal[
    "pending",  # It waits for an owner's answer.
    "approved",  # The call has not begun. It may be waiting for its server.
    "running",
    "finished",  # The call has a result, which may be an error.
    "unknown",  # The host stopped during the call, which is not made again.
    "denied",
    "expired",
    "withdrawn",  # Its turn was cancelled, its draft was dismissed, or its words were forgotten.
]


@frozen(kw_only=True)
class Act:
    """Something that a turn is about to do: make a `call`, post `text`, or both.

    `groups` are those to which everyone who woke or joined the turn belongs. `classes` are those of
    the tool. `where` is where the words are aimed, if that is known. They are `is_elsewhere` unless
    that is the turn's own room. A call `is_reply` if it only posts words there, or its tool
    `is_part_of_replying`.
    """

    turn: TurnInfo
    groups: frozenset[str] = frozenset()
    call: ToolCall | None = None
    classes: frozenset[str] = frozenset()
    text: str = ""
    where: Place | Destination | None = None
    is_elsewhere: bool = False
    is_reply: bool = False


@frozen
class Permission:
    """A plugin's answer about an `Act`. The model and the owner are both shown the `reason`."""

    action: PermissionAction = field(validator=validators.in_(ACTIONS))
    reason: str = field(default="", validator=validators.instance_of(str))


@frozen(kw_only=True)
class Approval:
    """A request for the owner's approval of one call, or of one post.

    For a post, `text` and `to` have its words and their place, and `draft_id` is the draft that
    keeps them. Its `tool` is the one that asked to post them, or `(prose)`.

    `turn_id`, `place` and `people` describe the turn that asked. `required_by` names the rule or
    the plugin that requires approval. `answered_by` is None if the operator or a plugin answered.
    """

    id: str
    state: ApprovalState
    tool: str
    arguments: Mapping[str, Any]
    text: str | None
    to: Place | None
    draft_id: str | None
    turn_id: int
    place: Place | None
    people: tuple[Person, ...]
    has_unverified_author: bool
    required_by: str
    created: str
    expires: str
    answered: str | None
    answered_by: Person | None
    answered_through: str | None
    """How the answer came: in a chat, from the operator, or from a plugin."""
