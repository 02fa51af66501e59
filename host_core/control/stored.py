"""The part of `Control` that needs only the store, and so works with no host running."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeVar

import anyio
from attrs import frozen

from host_core.access.approvals import answer
from host_core.clock import Clock
from host_core.control.context import find_context
from host_core.control.status import read_status
from host_core.control.why import explain
from host_core.speech.record import dismiss_draft, recover_posts
from host_core.store import approvals, messages, posts, servers, turns, waiting
from host_core.store.approvals import StoredApproval
from host_core.store.database import Db, Store, open_database, peek
from host_core.tasks import background
from host_core.turns import interruptions
from host_core.values.access import Approval
from host_core.values.content import Text
from host_core.values.control import Control, EventPage, ReloadResult
from host_core.values.errors import HostError, NotRunning, ToolError, UnknownTarget
from host_core.values.events import AgentPaused, AgentResumed, Event, MessageReceived
from host_core.values.inbound import ByKernel, ByPlugin, Decider, Inbound
from host_core.values.parsing import suggestion
from host_core.values.places import Conversation, Destination, Place, place_of
from host_core.values.reports import ContextView, Explanation, Status
from host_core.values.speech import Delivery, Draft
from host_core.values.text import repair_surrogates

T = TypeVar("T")

LONGEST_WAKE = 100_000
LONGEST_KEY = 500
MOST_DAYS = 36_500


@frozen(kw_only=True)
class StoredControl(Control):
    """Acts on the store of a host that is not running. `plugin` is the caller, if it is one.

    `server_ids` returns the servers in the settings. A method that writes raises `StoreInUse` if a
    host has started meanwhile.
    """

    _folder: Path
    _server_ids: Callable[[], list[str]]
    _plugin: str | None
    _clock: Clock

    async def status(self, *, days: int = 7) -> Status:
        if not 1 <= days <= MOST_DAYS:
            raise ValueError(f"days must be from 1 to {MOST_DAYS}")
        return await _in_a_thread(read_status, self._folder, self._server_ids(), days, self._clock)

    async def why(self, message: str | None = None) -> Explanation | None:
        return await _in_a_thread(explain, self._folder, message, self._clock)

    async def context(self, message: str | None = None, *, round: int | None = None) -> ContextView:
        return await _in_a_thread(find_context, self._folder, message, round)

    async def drafts(self) -> list[Draft]:
        return await _in_a_thread(lambda: peek(self._folder, posts.unsettled_drafts) or [])

    async def wake(
        self,
        place: Place | Destination,
        text: str,
        *,
        key: str | None = None,
        asked_in_turn: int | None = None,
    ) -> bool:
        _check_wake(text, key, asked_in_turn)
        place, content = checked_place(place), (Text(text),)
        message = Inbound(server_id=place.server_id, place=place, content=content)
        conversation, decider = Conversation(place.server_id, place), self._caller

        def add(db: Db) -> bool:
            require_server(place, self._servers_to_wake(db))
            if key and not messages.claim_wake_key(db, str(decider), repair_surrogates(key)):
                return False
            waiting.add_with_text(db, conversation, text, decider, asked_in_turn or None)
            return True

        return await self._change(add, MessageReceived(message, "now"))

    async def dismiss_draft(self, draft_id: str) -> Draft:
        with as_host_errors():
            return await self._change(partial(dismiss_draft, draft_id=draft_id))

    async def approvals(self) -> list[Approval]:
        found = await _in_a_thread(lambda: peek(self._folder, approvals.pending, self._clock))
        return [each.info for each in found or ()]

    async def approve(self, approval_id: str) -> Approval:
        return await self._answer(approval_id, approves=True)

    async def deny(self, approval_id: str) -> Approval:
        return await self._answer(approval_id, approves=False)

    async def pause(self) -> bool:
        return await self._change(partial(waiting.set_paused, is_paused=True), AgentPaused())

    async def resume(self) -> bool:
        return await self._change(partial(waiting.set_paused, is_paused=False), AgentResumed())

    async def cancel(self, turn_id: int | None = None) -> list[int]:
        def cancel(db: Db) -> list[int]:
            recover_posts(db)
            cancelled = list(interruptions.mark_cancelled(db, turn_id))
            for turn in (each for each in turns.unfinished(db) if each.is_cancelled):
                interruptions.end_cancelled(db, turn)
            return cancelled

        return await self._change(cancel)

    async def context_now(self, place: Place | Destination) -> ContextView:
        self._refuse("The tools in a request come from the connected servers")

    async def events(self, after: int | None = None, *, wait_seconds: float = 0) -> EventPage:
        self._refuse("Events are kept only while it runs")

    async def resolve(self, target: str, server_id: str | None = None) -> Place:
        self._refuse("Start it with `mcpl-host run`")

    async def speak(self, to: Place | Destination | str, text: str) -> Delivery:
        self._refuse("Nothing was posted")

    async def send_draft(
        self,
        draft_id: str,
        to: Place | Destination | str | None = None,
        *,
        risk_repeat: bool = False,
    ) -> Delivery:
        self._refuse("Nothing was posted")

    async def reload(self) -> ReloadResult:
        self._refuse("If you have changed agent.data_dir under a running host, restart that host")

    @property
    def _caller(self) -> Decider:
        return ByPlugin(self._plugin) if self._plugin else ByKernel.OPERATOR

    async def _answer(self, approval_id: str, *, approves: bool) -> Approval:
        if not isinstance(approval_id, str):
            raise ValueError(f"the id of a request is a string, not {approval_id!r:.80}")
        through = str(self._caller)
        work = partial(answer, approval_id=approval_id, approves=approves, through=through)
        return (await self._change_approval(work)).info

    async def _change_approval(self, work: Callable[[Db], StoredApproval]) -> StoredApproval:
        return await self._change(work)

    async def _change(self, work: Callable[[Db], T], event: Event | None = None) -> T:
        """Runs a transaction. If its result is true, a running host emits `event`."""
        async with (
            open_database(self._folder, self._clock) as db,
            background((store := Store(db)).serve),
        ):
            return await store.run(work)

    def _servers_to_wake(self, db: Db) -> Collection[str]:
        """Returns the servers in the settings, and those of earlier runs, such as plugins' own."""
        return {*self._server_ids(), *servers.known(db)}

    def _refuse(self, advice: str) -> NoReturn:
        raise NotRunning(f"the host is not running on {self._folder}. {advice}")


def checked_place(place: object) -> Place:
    if not isinstance(place, Place | Destination):
        raise ValueError(f"a Place or a Destination is needed, not {place!r:.80}")
    return place_of(place)


def require_server(place: Place, known: Collection[str]) -> None:
    if (name := place.server_id) not in known:
        raise UnknownTarget(f"there is no server {name!r}{suggestion(name, known)}")


def _check_wake(text: object, key: object, turn_id: object) -> None:
    if turn_id is not None and not (type(turn_id) is int and 0 <= turn_id < 1 << 63):
        raise ValueError(f"asked_in_turn must be the id of a turn, not {turn_id!r:.80}")
    if not (isinstance(text, str) and len(text) <= LONGEST_WAKE and text.strip()):
        raise ValueError(f"a wake needs a text of 1 to {LONGEST_WAKE:,} characters")
    if key is not None and not (isinstance(key, str) and 0 < len(key) <= LONGEST_KEY):
        raise ValueError(f"a wake's key must be a string of 1 to {LONGEST_KEY} characters")


async def _in_a_thread(read: Callable[..., T], *arguments: object) -> T:
    return await anyio.to_thread.run_sync(read, *arguments, abandon_on_cancel=True)


@contextmanager
def as_host_errors() -> Iterator[None]:
    """Turns the errors that the agent's own tools would get into those that `Control` raises."""
    try:
        yield
    except UnknownTarget:
        raise
    except ToolError as error:
        raise HostError(str(error)) from None
