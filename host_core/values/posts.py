"""The `Post`: the kernel's record of one attempt to put the agent's words in a place."""

from typing import Literal, TypeAlias

from attrs import field, frozen

from host_core.values.places import Destination, Place, Room, audience_of
from host_core.values.speech import Reason
from host_core.values.text import repair_surrogates

CallOrder: TypeAlias = tuple[int, int, int]
"""Orders the calls of a turn: the round, the model's call, and a nested call or 0."""

PostState: TypeAlias = Literal[
    "new",  # Not recorded yet. The store never holds this state.
    "queued",  # Waiting in the outbox.
    "sending",  # Recorded, and being sent now.
    "delivered",  # The server confirmed it.
    "unconfirmed",  # Sent, and nobody knows whether it was posted.
    "failed",  # Certainly not posted.
    "bounced",  # Certainly not posted, and the agent gets a round to correct its target.
    "held",  # Certainly not posted, and kept as a draft.
    "repeated",  # Not sent, because the same words went there before or may have.
    "private",  # Never meant to be posted.
]
"""A post changes state only through the table in `speech/rules.py`."""


@frozen(kw_only=True)
class Post:
    """One attempt to post words. Its fields are the columns of the table `posts`."""

    id: int | None = None
    turn_id: int | None = None
    answering: int | None = None
    """The id of the stored message that its turn was answering."""

    round: int = 0
    call: int = 0
    """The number of the tool call in its round, or 0 for prose."""

    within: int | None = None
    """For a nested call, such as a script's, the number of the model's call that contains it."""

    kind: Literal["prose", "publish", "send"]
    """Where the words came from: the model's `prose`, a host tool or `Host.speak` (`publish`), or
    the model's call of a send tool (`send`). The host publishes both of the first two.
    """

    text: str = field(converter=repair_surrogates)
    server_id: str | None = None
    aim: Place | Destination | None = None
    """Where it was meant to go. For a send tool this can be unknown."""

    landed: Place | Destination | None = None
    """Where it went or may have gone. A `Destination` means that the thread is unknown."""

    state: PostState = "new"
    silences: bool = False
    """Whether it holds back the turn's prose for the same place."""

    fingerprint: str | None = None
    """For a send tool, a hash of the tool's name and its arguments."""

    draft_id: str | None = None
    decided_by: str = "kernel"
    """The plugin that routed the prose, or that read the send tool's answer."""

    reason: Reason | str = ""
    message_id: str | None = None
    """The platform's id for the posted message."""

    continues: int | None = None
    """The id of the first post, if this is a later part of words too long for one message.

    Each post sends only the first part of its `text`, and the rest becomes the next post.
    """

    sent: str | None = None
    """The words that left the host, if they were one part of several or were not confirmed."""

    queued_at: float | None = None
    """When the caller was first told that the host would send these words later."""

    @property
    def call_order(self) -> CallOrder:
        return (self.round, self.within, self.call) if self.within else (self.round, self.call, 0)

    @property
    def order(self) -> int:
        """Its rank in the outbox. All the parts of long words share the rank of the first."""
        return self.continues or self.id or 0

    @property
    def is_said(self) -> bool:
        """Whether it was posted, or will be without the agent doing anything more."""
        return self.state in ("delivered", "queued")

    @property
    def may_have_posted(self) -> bool:
        """Whether sending the same words again could show them twice."""
        return self.is_said or self.state in ("sending", "unconfirmed")

    @property
    def where(self) -> Place | Destination | None:
        """Where it landed if that is known, and otherwise where it was aimed."""
        return self.landed or self.aim

    @property
    def room(self) -> Room | None:
        """The room in which it landed or was meant to, if that is known."""
        if (where := self.where) is None:
            return None
        return Room(where.server_id, where.channel_id, audience_of(where) or audience_of(self.aim))
