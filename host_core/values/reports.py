"""The reports that `Control` returns: the status, a message's story, a context, rooms and rights.

Where a command prints one as JSON, its fields are the keys. A time is ISO 8601 text, in UTC.
"""

from collections.abc import Mapping
from typing import Any, Literal

from attrs import frozen

from host_core.values.access import Approval, PermissionAction
from host_core.values.content import Block
from host_core.values.events import TroubleKind
from host_core.values.history import HistoryEntry
from host_core.values.inbound import Author, WakeAction
from host_core.values.model import Message, ToolSpec
from host_core.values.places import Place
from host_core.values.speech import Draft
from host_core.values.turns import Person

# Status.


@frozen(kw_only=True)
class TroubleStatus:
    """Something that is wrong now. `count` is how many turns or messages it has affected."""

    kind: TroubleKind
    subject: str
    since: str
    count: int
    description: str


@frozen(kw_only=True)
class ServerStatus:
    """One server. Its `state` is `connecting`, `connected`, `away`, `abandoned` or `stopped`."""

    id: str
    state: str
    since: str | None = None
    reason: str = ""
    name: str = ""
    family: str | None = None
    channels: int = 0


@frozen(kw_only=True)
class TurnStatus:
    """A turn that has not ended. `paused` says what it is waiting for, if it is paused.

    One that `is_cancelled` ends as soon as its tools have returned.
    """

    id: int
    place: Place | None
    started: str
    paused: str | None
    is_cancelled: bool


@frozen(kw_only=True)
class QueueStatus:
    """The messages that wait for a turn in one conversation."""

    server_id: str
    place: Place | None
    messages: int
    since: str


@frozen(kw_only=True)
class QueuedPost:
    """Words that wait in the outbox."""

    place: Place
    since: str
    reason: str
    text: str


@frozen(kw_only=True)
class TokenUse:
    """The tokens spent on one day for one purpose. Only rounds have a server and a channel."""

    day: str
    purpose: str
    server_id: str | None
    channel_id: str | None
    label: str
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cache_write_tokens: int
    cache_hit_rate: float | None


@frozen(kw_only=True)
class Cost:
    """What was spent on one day, room, person or model. `by` says which, and `name` names it.

    A room has a `place`, and a person a `person`. Neither is set for what no room or person asked
    for, such as summaries. People who share a turn share its cost equally. `cost` leaves out the
    requests to models that had no price, and is None if none had one.
    """

    by: Literal["day", "room", "person", "model"]
    name: str
    place: Place | None
    person: Person | None
    input_tokens: int
    output_tokens: int
    cache_read_tokens: int
    cost: float | None


@frozen(kw_only=True)
class Status:
    """A snapshot of one agent.

    `ok` means that the host is running and has no trouble. `paused_since` is when the operator
    paused the agent, or None if it is not paused. `name` is the agent's. `models` has the label of
    each model in order of preference, which is also the `subject` of its troubles.
    """

    running: bool
    ok: bool = False
    paused_since: str | None = None
    troubles: tuple[TroubleStatus, ...] = ()
    unsent_alerts: int = 0
    servers: tuple[ServerStatus, ...] = ()
    turns: tuple[TurnStatus, ...] = ()
    waiting: tuple[QueueStatus, ...] = ()
    outbox: tuple[QueuedPost, ...] = ()
    drafts: tuple[Draft, ...] = ()
    tokens: tuple[TokenUse, ...] = ()
    costs: tuple[Cost, ...] = ()
    approvals: tuple[Approval, ...] = ()
    name: str = ""
    models: tuple[str, ...] = ()


# Why a message was answered, or was not.


@frozen(kw_only=True)
class WakeReport:
    """Whether a message woke the agent, and which rule, plugin or limit decided that."""

    action: WakeAction
    decided_by: str


@frozen(kw_only=True)
class CallReport:
    """One tool call. `failed` is None if the call has no result yet."""

    round: int
    name: str
    arguments: Mapping[str, Any]
    failed: bool | None


@frozen(kw_only=True)
class TurnReport:
    """One turn that answered a message. `models` has the model that wrote each round."""

    id: int
    started: str
    ended: str | None
    error: str | None
    resumptions: int
    place: Place | None
    calls: tuple[CallReport, ...]
    models: tuple[str | None, ...]


@frozen(kw_only=True)
class PostReport:
    """One attempt to post words, and its draft if it has one."""

    turn_id: int | None
    round: int
    kind: str
    text: str
    state: str
    decided_by: str
    reason: str
    message_id: str | None
    server_id: str | None
    place: Place | None
    draft: Draft | None


@frozen
class Step:
    """One line of a message's story, worded for a person."""

    name: str
    text: str


@frozen(kw_only=True)
class Explanation:
    """What happened to one incoming message.

    `steps` tell the story in order, and `verdict` sums it up. `hint` names any other messages that
    the caller may have meant. `circle` is the one that the message is in now.
    """

    id: str
    message_id: str | None
    received: str
    server_id: str | None
    place: Place | None
    circle: str
    author: Author | None
    tags: tuple[str, ...]
    text: str
    wake: WakeReport
    waiting: bool
    turns: tuple[TurnReport, ...]
    segments: tuple[PostReport, ...]
    approvals: tuple[Approval, ...]
    answered: bool
    verdict: str
    steps: tuple[Step, ...]
    hint: str


# What the model was shown.


@frozen(kw_only=True)
class ContextTokens:
    """The estimated tokens in each part of a request."""

    prompt: int
    tools: int
    summaries: int
    notes: int
    messages: int
    total: int


@frozen(kw_only=True)
class ContextView:
    """One request for a round, as it was sent or as it would be now.

    `round` is its number in its turn, and `rounds` that of the latest. `counted_tokens` is the
    size that the model's API reported, if it answered. A request that would be sent now has no
    `turn_id`, and its `round` and `rounds` are 0. `summaries` has the id of each summary in it.
    `circle` is the one that its place is in now.
    """

    turn_id: int | None
    round: int
    rounds: int
    time: str
    place: Place | None
    circle: str
    model: str
    tokens: ContextTokens
    counted_tokens: int | None
    summaries: tuple[str, ...]
    system: str
    tools: tuple[ToolSpec, ...]
    messages: tuple[Message, ...]


# Rooms, and what was said in them.


@frozen(kw_only=True)
class RoomReport:
    """One room: a channel with its threads, or the whispers of one `audience` in that channel.

    A room with no channel holds the events of a server that name none. `reads` has the name of each
    circle that a turn there can read, or only "*" if it reads all. `is_private` is None in doubt.
    `latest` is the last entry in the channel, with its text shortened. Whispers have none.
    """

    server_id: str
    channel_id: str | None
    audience: str | None
    label: str
    is_private: bool | None
    circle: str
    reads: tuple[str, ...]
    latest: HistoryEntry | None


@frozen(kw_only=True)
class TranscriptMessage:
    """A message that was `heard` in a channel, or one that the agent `said`.

    What the agent said in a turn is one round. Its `content` has the model's reasoning, text and
    calls, followed by their results, and `posts` say what became of its words. `answering` is the
    id of the message that it answered. `approvals` has the request for approval that each call
    made, under the call's id. Words that were posted outside a turn have only their text.

    `place` and `circle` are those in which it was heard, or those of its turn. `source` says who
    called `Control.wake`, if this is a wake. It `is_deleted` if it was deleted on its platform.
    """

    id: str
    kind: Literal["heard", "said"]
    time: str
    place: Place | None
    circle: str
    author: Author | None
    source: str
    tags: tuple[str, ...]
    is_deleted: bool
    content: tuple[Block, ...]
    turn_id: int | None
    answering: str | None
    posts: tuple[PostReport, ...]
    approvals: Mapping[str, Approval]


@frozen(kw_only=True)
class Transcript:
    """Part of a channel's conversation, oldest first.

    `earlier` is the cursor for the part before it, or None if there is nothing before it.
    """

    messages: tuple[TranscriptMessage, ...]
    earlier: int | None


@frozen(kw_only=True)
class SummaryReport:
    """A summary of the messages from `since` to `until`. Its reader needs all of its `circles`.

    Those are only "*" if the reader needs every circle. A `level` above 1 marks a summary of
    summaries. `text` is empty if the model wrote none.
    """

    id: str
    circles: tuple[str, ...]
    level: int
    since: str
    until: str
    text: str


# What people may make the agent do.


@frozen(kw_only=True)
class RuleReport:
    """One `[[permissions]]` rule. `number` counts from 0, and None stands for a key left out."""

    number: int
    action: PermissionAction
    tools: tuple[str, ...] | None
    elsewhere: bool | None


@frozen(kw_only=True)
class GroupRights:
    """What the operator's rules let the members of one group do, if they are in no other group.

    A `name` of None stands for everyone who is in no group. A member whose id is "*" stands for
    everyone on that server. `rules` are those that apply to the group, in order.

    `tools` has the action for each tool, when it is used in the turn's own room. It is empty unless
    the host is running. `elsewhere` is the action for prose that is aimed at another room. A plugin
    can be stricter than either.
    """

    name: str | None
    members: tuple[Person, ...]
    rules: tuple[RuleReport, ...]
    tools: Mapping[str, PermissionAction]
    elsewhere: PermissionAction
