"""The `Control` protocol, through which operators and plugins see and steer an agent."""

from collections.abc import Sequence
from typing import Protocol

from attrs import frozen

from host_core.values.access import Approval
from host_core.values.events import Event
from host_core.values.history import HistoryPage, HistoryQuery, HistoryScope
from host_core.values.memory import ForgetReport, PastMessage
from host_core.values.places import Destination, Place
from host_core.values.reports import (
    ContextView,
    Explanation,
    GroupRights,
    RoomReport,
    Status,
    SummaryReport,
    Transcript,
)
from host_core.values.speech import Delivery, Draft


@frozen(kw_only=True)
class EventRecord:
    """One event, with its time and the turn in which it happened, if any.

    If the event was very large, it `is_shortened`: its texts are cut and its images have no data.
    """

    cursor: int
    time: str
    turn_id: int | None
    event: Event
    is_shortened: bool = False


@frozen(kw_only=True)
class EventPage:
    """A batch from `Control.events`. Pass `cursor` to the next call.

    `has_gap` says that some events before this batch are gone, because the reader fell far behind,
    the host was restarted, or something was forgotten.
    """

    records: tuple[EventRecord, ...]
    cursor: int
    has_gap: bool = False


@frozen(kw_only=True)
class ReloadResult:
    """What a reload did. Settings are named by their keys, such as `agent.system_prompt`.

    `changed` are in effect now, or as soon as the turn under way ends if the reload `is_pending`.
    `needs_restart` differ from what the host started with, and are not in effect.
    """

    changed: tuple[str, ...]
    needs_restart: tuple[str, ...]
    warnings: tuple[str, ...]
    is_pending: bool


class Control(Protocol):
    """Sees and steers one agent, from its own process or from another.

    A request that cannot be carried out raises `HostError`, and an unknown server or channel raises
    `UnknownTarget`. With no host running, a method that needs one raises `NotRunning`, and the
    others act on the store. An argument that is out of range raises `ValueError`. Later versions
    may add methods, so do not implement it yourself.
    """

    async def status(self, *, days: int = 7, brief: bool = False) -> Status:
        """Returns a snapshot of the agent, with the tokens and costs of the last `days` days.

        A `brief` one is quick however large the store is. It has no `tokens`, and does not read
        the store's file to look for damage.
        """

    async def why(self, message: str | None = None) -> Explanation | None:
        """Explains what happened to a message, named by one of its ids or by some of its words.

        By default it is the latest that got no reply, and the result is None if every one got one.
        A `message` that matches nothing raises `HostError`.
        """

    async def context(self, message: str | None = None, *, round: int | None = None) -> ContextView:
        """Returns what the model was shown for a message, named as for `why`.

        That is the first round to answer the message, unless `round` picks another of that turn.
        With no message, it is the latest request.
        """

    async def context_now(self, place: Place | Destination) -> ContextView:
        """Returns what the model would be shown if a turn began in a place. It needs a host."""

    async def rooms(self) -> list[RoomReport]:
        """Returns every room that is registered or has messages, the latest to be active first."""

    async def transcript(
        self,
        server_id: str,
        channel_id: str | None,
        *,
        limit: int = 50,
        before: int | None = None,
        around: str | None = None,
    ) -> Transcript:
        """Returns the latest `limit` messages in a channel, with its threads and whispers.

        The rounds that answered them and posted nothing there are added. `before` is the cursor
        `earlier` of another transcript. `around` is the id of a message to have in the middle.
        """

    async def search(
        self,
        query: HistoryQuery,
        scope: HistoryScope | None = None,
        *,
        seen_from: Place | Destination | None = None,
        limit: int = 20,
        cursor: int | None = None,
    ) -> HistoryPage:
        """Finds matching entries in history, newest first.

        With `seen_from`, it finds only what a turn in that place could read.
        """

    async def recall(
        self,
        question: str,
        scope: HistoryScope | None = None,
        *,
        seen_from: Place | Destination | None = None,
        limit: int = 20,
    ) -> HistoryPage:
        """Finds the entries whose words best answer a question, the best first."""

    async def summaries(self, *, limit: int = 50, offset: int = 0) -> list[SummaryReport]:
        """Returns the summaries that have not been merged into others, the last written first."""

    async def rights(self) -> list[GroupRights]:
        """Returns what each group of people may do: `owner` first, and those in no group last."""

    async def events(self, after: int | None = None, *, wait_seconds: float = 0) -> EventPage:
        """Returns the events after a cursor, or else the oldest that are kept. It needs a host.

        If there are none yet, it waits up to `wait_seconds` for one.
        """

    async def resolve(self, target: str, server_id: str | None = None) -> Place:
        """Returns the place that a channel's id or name means. It needs a host."""

    async def wake(
        self,
        place: Place | Destination,
        text: str,
        *,
        key: str | None = None,
        asked_in_turn: int | None = None,
    ) -> bool:
        """Gives the agent a turn in a place, in which it reads `text`. The wake is stored at once.

        It does nothing, and returns False, if the same caller has used this `key` before.
        `asked_in_turn` is the id of a turn that asked for this. The new turn gets its people, and
        so its rights. For a plugin that calls this during a turn, it is that turn by default, and
        0 means no turn.
        """

    async def speak(self, to: Place | Destination | str, text: str) -> Delivery:
        """Posts words as the agent, outside any turn, and tells the model. It needs a host."""

    async def drafts(self) -> list[Draft]:
        """Returns the held and unconfirmed drafts, newest first."""

    async def send_draft(
        self,
        draft_id: str,
        to: Place | Destination | str | None = None,
        *,
        risk_repeat: bool = False,
    ) -> Delivery:
        """Posts a draft, by default where it was going. It needs a host.

        A draft that may have been posted already needs `risk_repeat`.
        """

    async def dismiss_draft(self, draft_id: str) -> Draft:
        """Closes a draft without posting it, and returns it."""

    async def approvals(self) -> list[Approval]:
        """Returns the requests that wait for an owner's answer, oldest first."""

    async def approve(self, approval_id: str) -> Approval:
        """Approves a request. The host makes the call as soon as it runs and can reach the server.

        It raises `HostError` if the request has been answered already, or has expired.
        """

    async def deny(self, approval_id: str) -> Approval:
        """Denies a request whose call has not begun. The room that asked is told."""

    async def import_messages(self, messages: Sequence[PastMessage]) -> int:
        """Adds up to 5,000 past messages to history, and returns how many of them were new.

        They wake nobody, and are not put into the model's context.
        """

    async def forget(
        self,
        *,
        server_id: str | None = None,
        author_id: str | None = None,
        channel_id: str | None = None,
        message_ids: Sequence[str] = (),
        dry_run: bool = False,
    ) -> ForgetReport:
        """Erases a person's messages, a channel or single messages, for good.

        Give a server with an author, a channel or both, or else give `message_ids`. Those are ids
        in history, such as `m12`, or ids on a platform. A `dry_run` only reports what would go.
        """

    async def pause(self) -> bool:
        """Stops turns until `resume`, even across restarts. Messages are still stored and queued.

        A round that is under way finishes. It returns False if the agent was paused already.
        """

    async def resume(self) -> bool:
        """Ends a pause. It returns False if the agent was not paused."""

    async def cancel(self, turn_id: int | None = None) -> list[int]:
        """Ends a turn for good, or else every turn that has not ended. It returns their ids.

        Whatever such a turn has written and not yet sent becomes a draft.
        """

    async def reload(self) -> ReloadResult:
        """Reads the host's configuration file again, and applies it between turns. It needs a host.

        A mistake in the file raises `ConfigError`, and changes nothing.
        """
