"""The `Control` of a running host."""

import logging
from collections.abc import AsyncIterator, Callable, Collection, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from typing import TypeVar

from attrs import frozen

from host_core.access.approvals import Approvals
from host_core.control.events import EventLog
from host_core.control.preview import Previewer
from host_core.control.reload import Reloader
from host_core.control.rights import acts_for_tools
from host_core.control.stored import StoredControl, as_host_errors, checked_place, require_server
from host_core.memory.erasing import Erasing
from host_core.memory.forgetting import Forgetter
from host_core.servers.privacy import PrivacyRegistry
from host_core.servers.registry import ServerRegistry
from host_core.speech import rules
from host_core.speech.delivery import Sender
from host_core.speech.places import PlaceResolver
from host_core.speech.record import DraftStore
from host_core.store.approvals import StoredApproval
from host_core.store.database import Db, Store
from host_core.tasks import EventBus
from host_core.turns.inbox import Inbox
from host_core.turns.scheduler import Scheduler
from host_core.values.access import Act
from host_core.values.control import EventPage, ReloadResult
from host_core.values.errors import HostError
from host_core.values.events import Event
from host_core.values.memory import PastMessage
from host_core.values.places import Destination, Place
from host_core.values.reports import ContextView
from host_core.values.speech import Delivery

log = logging.getLogger("mcpl_host.control")

T = TypeVar("T")

LONGEST_WAIT_SECONDS = 3600


@frozen(kw_only=True)
class LiveControl(StoredControl):
    """Adds what needs the host's parts, and makes every write through the host's own `Store`."""

    _store: Store
    _events: EventBus
    _event_log: EventLog
    _registry: ServerRegistry
    _places: PlaceResolver
    _sender: Sender
    _inbox: Inbox
    _approvals: Approvals
    _forgetter: Forgetter
    _privacy: PrivacyRegistry
    _scheduler: Scheduler
    _previewer: Previewer
    _reloader: Reloader

    async def context_now(self, place: Place | Destination) -> ContextView:
        place = checked_place(place)
        require_server(place.server_id, self._registry.servers)
        return await self._previewer.preview(place)

    async def events(self, after: int | None = None, *, wait_seconds: float = 0) -> EventPage:
        if not 0 <= wait_seconds <= LONGEST_WAIT_SECONDS:
            raise ValueError(f"wait_seconds must be from 0 to {LONGEST_WAIT_SECONDS}")
        return await self._event_log.read(after, wait_seconds)

    async def resolve(self, target: str, server_id: str | None = None) -> Place:
        return self._places.resolve(target, None, server_id)

    async def speak(self, to: Place | Destination | str, text: str) -> Delivery:
        if not text.strip():
            raise ValueError("there are no words to post")
        return await self._sender.speak(text, await self._place(to))

    async def send_draft(
        self,
        draft_id: str,
        to: Place | Destination | str | None = None,
        *,
        risk_repeat: bool = False,
    ) -> Delivery:
        with as_host_errors():
            draft = await DraftStore(self._store).get_to_resend(draft_id, risk_repeat=risk_repeat)
        if (target := to or draft.place) is None:
            raise HostError(f"draft {draft.id} has no channel of its own, so name one")
        place = rules.keep_audience(draft, await self._place(target))
        return await self._sender.speak(draft.text, place, draft_id=draft.id)

    async def import_messages(self, messages: Sequence[PastMessage]) -> int:
        added = await super().import_messages(messages)
        await self._privacy.read_stored({each.place.destination for each in messages})
        return added

    async def pause(self) -> bool:
        if has_changed := await super().pause():
            log.info("the agent is paused")
        return has_changed

    async def resume(self) -> bool:
        if has_changed := await super().resume():
            log.info("the agent is resumed")
        return has_changed

    async def cancel(self, turn_id: int | None = None) -> list[int]:
        return await self._scheduler.cancel(turn_id)

    async def reload(self) -> ReloadResult:
        return await self._reloader.reload_file()

    async def _place(self, to: Place | Destination | str) -> Place:
        return await self.resolve(to) if isinstance(to, str) else checked_place(to)

    @asynccontextmanager
    async def _with_plugins(self) -> AsyncIterator[tuple[Store, Forgetter]]:
        yield self._store, self._forgetter

    async def _stop_turns(self, store: Store, turn_ids: Sequence[int]) -> None:
        for each in turn_ids:
            with suppress(HostError):  # It has just ended.
                await self.cancel(each)

    def _after_erasing(self, erasure: Erasing) -> None:
        """Drops the kept events, and erases again once the turns under way have ended.

        Those turns still have the forgotten words, and may yet write them.
        """

        async def look_again() -> None:
            await self._store.run(erasure.look_again)
            self._event_log.clear()
            self._forgetter.announce_erasure()

        self._event_log.clear()
        self._forgetter.announce_erasure()
        if self._scheduler.is_in_a_turn:
            self._scheduler.between_turns(look_again)

    async def _change_approval(self, work: Callable[[Db], StoredApproval]) -> StoredApproval:
        return (await self._approvals.change(lambda db: [work(db)]).wait())[0]

    async def _change(self, work: Callable[[Db], T], event: Event | None = None) -> T:
        def announce(result: T) -> None:
            if result and event:
                self._events.emit(event)

        stored = self._store.submit(work).then(announce)
        self._inbox.announce_work()  # The scheduler's next read is queued behind this write.
        return await stored.wait()

    def _known_servers(self, db: Db) -> Collection[str]:
        return list(self._registry.servers)

    def _acts_for_tools(self) -> Mapping[str, Act]:
        return acts_for_tools(self._load_plugins(), self._registry)
