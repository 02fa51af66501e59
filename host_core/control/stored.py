"""The part of `Control` that needs only the store, and so works with no host running."""

from collections.abc import (
    AsyncIterator,
    Awaitable,
    Callable,
    Collection,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import asynccontextmanager, contextmanager
from functools import partial
from pathlib import Path
from typing import NoReturn, TypeVar

import anyio
from attrs import evolve, frozen

from host_core.access.approvals import answer
from host_core.clock import Clock
from host_core.config.reading import Source
from host_core.control.context import find_context
from host_core.control.rights import rights_of_groups
from host_core.control.rooms import read_rooms, read_summaries, read_transcript
from host_core.control.status import read_status
from host_core.control.why import explain
from host_core.memory import erasing, importing
from host_core.memory.erasing import Erasing, Selection
from host_core.memory.forgetting import Forgetter
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.search import terms
from host_core.search.entries import EntryRenderer
from host_core.search.history import LARGEST_COUNT, Reader, StoredHistory
from host_core.search.indexer import Indexer
from host_core.speech.record import dismiss_draft, recover_posts
from host_core.store import approvals, labels, messages, posts, schema, servers, turns, waiting
from host_core.store.approvals import StoredApproval
from host_core.store.database import Db, Store, open_database, peek, peek_as_if_migrated
from host_core.tasks import background
from host_core.turns import interruptions
from host_core.values.access import Act, Approval
from host_core.values.content import Text
from host_core.values.control import Control, EventPage, ReloadResult
from host_core.values.errors import HostError, NotRunning, ToolError, UnknownTarget
from host_core.values.events import AgentPaused, AgentResumed, Event, MessageReceived
from host_core.values.history import HistoryPage, HistoryQuery, HistoryScope
from host_core.values.inbound import Author, ByKernel, ByPlugin, Decider, Inbound
from host_core.values.memory import ForgetReport, PastMessage
from host_core.values.parsing import suggestion
from host_core.values.places import Conversation, Destination, Place, Room, place_of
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
from host_core.values.text import repair_surrogates

T = TypeVar("T")

LONGEST_WAKE = 100_000
LONGEST_KEY = 500
MOST_DAYS = 36_500
LARGEST_PAGE = 1000


@frozen(kw_only=True)
class StoredControl(Control):
    """Acts on the store of a host that is not running. `plugin` is the caller, if it is one.

    `source` returns the settings, and `load_plugins` their plugins. A method that writes raises
    `StoreInUse` if a host has started meanwhile.
    """

    _folder: Path
    _source: Callable[[], Source]
    _plugin: str | None
    _clock: Clock
    _load_plugins: Callable[[], Catalog]

    async def status(self, *, days: int = 7, brief: bool = False) -> Status:
        if not 1 <= days <= MOST_DAYS:
            raise ValueError(f"days must be from 1 to {MOST_DAYS}")
        return await _in_a_thread(
            read_status, self._folder, self._source(), days, brief, self._clock
        )

    async def why(self, message: str | None = None) -> Explanation | None:
        return await _in_a_thread(explain, self._folder, message, self._clock)

    async def context(self, message: str | None = None, *, round: int | None = None) -> ContextView:
        return await _in_a_thread(find_context, self._folder, message, round)

    async def rooms(self) -> list[RoomReport]:
        return await self._read(read_rooms) or []

    async def transcript(
        self,
        server_id: str,
        channel_id: str | None,
        *,
        limit: int = 50,
        before: int | None = None,
        around: str | None = None,
    ) -> Transcript:
        _check_page(limit, before)
        channel = repair_surrogates(server_id), channel_id and repair_surrogates(channel_id)
        found = await self._read(lambda db: read_transcript(db, *channel, limit, before, around))
        return found or Transcript(messages=(), earlier=None)

    async def search(
        self,
        query: HistoryQuery,
        scope: HistoryScope | None = None,
        *,
        seen_from: Place | Destination | None = None,
        limit: int = 20,
        cursor: int | None = None,
    ) -> HistoryPage:
        _check_page(limit, cursor)
        return await self._find(
            seen_from,
            lambda h: h.search(query, scope or HistoryScope(), limit=limit, cursor=cursor),
        )

    async def recall(
        self,
        question: str,
        scope: HistoryScope | None = None,
        *,
        seen_from: Place | Destination | None = None,
        limit: int = 20,
    ) -> HistoryPage:
        _check_page(limit, None)
        return await self._find(
            seen_from, lambda h: h.recall(question, scope or HistoryScope(), limit=limit)
        )

    async def summaries(self, *, limit: int = 50, offset: int = 0) -> list[SummaryReport]:
        _check_page(limit, offset)
        return await self._read(lambda db: read_summaries(db, limit, offset)) or []

    async def rights(self) -> list[GroupRights]:
        source = self._source()
        return rights_of_groups(source.people(), source.permissions(), self._acts_for_tools())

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
            require_server(place.server_id, self._known_servers(db))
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

    async def import_messages(self, messages: Sequence[PastMessage]) -> int:
        if len(messages) > importing.MOST_AT_ONCE or not all(
            isinstance(m, PastMessage) for m in messages
        ):
            raise ValueError(f"give a list of at most {importing.MOST_AT_ONCE:,} PastMessage")
        async with self._with_plugins() as (store, _):
            added = await store.run(importing.add, messages)
            await store.run(terms.extend, 2 * added)  # It needs the entries that the commit wrote.
            return added

    async def forget(
        self,
        *,
        server_id: str | None = None,
        author_id: str | None = None,
        channel_id: str | None = None,
        message_ids: Sequence[str] = (),
        dry_run: bool = False,
    ) -> ForgetReport:
        _check_what_to_forget(server_id, author_id, channel_id, message_ids)

        def select(db: Db) -> Selection:
            if server_id:
                require_server(server_id, {*self._known_servers(db), *labels.servers(db)})
            return erasing.select(db, server_id, author_id, channel_id, message_ids)

        with as_host_errors():
            if dry_run:
                return await _in_a_thread(
                    peek_as_if_migrated, self._folder, lambda db: erasing.describe(db, select(db))
                )
            async with self._with_plugins() as (store, forgetter):
                to_stop = await store.run(lambda db: _clear_the_way(db, select(db)))
                await self._stop_turns(store, to_stop)
                erasure = Erasing("operator")
                erased = await store.run(lambda db: erasure.erase(db, select(db)))
                self._after_erasing(erasure)
                return evolve(erased, unfinished=tuple(await forgetter.finish()))

    async def pause(self) -> bool:
        return await self._change(partial(waiting.set_paused, is_paused=True), AgentPaused())

    async def resume(self) -> bool:
        return await self._change(partial(waiting.set_paused, is_paused=False), AgentResumed())

    async def cancel(self, turn_id: int | None = None) -> list[int]:
        return await self._change(partial(_cancel, turn_id=turn_id))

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

    async def _read(self, read: Callable[[Db], T]) -> T | None:
        """Reads a snapshot of the store. It returns None if nothing has been stored yet."""

        def read_if_possible(db: Db) -> T:
            schema.require_readable(db)
            return read(db)

        with as_host_errors():
            return await _in_a_thread(peek, self._folder, read_if_possible, self._clock)

    async def _find(
        self,
        seen_from: Place | Destination | None,
        query: Callable[[StoredHistory], Awaitable[HistoryPage]],
    ) -> HistoryPage:
        room = None if seen_from is None else Room.of(checked_place(seen_from))
        if not await self._read(schema.version):
            return HistoryPage((), ())
        with as_host_errors():
            return await query(StoredHistory(Reader(self._folder), lambda: (), seen_from=room))

    def _acts_for_tools(self) -> Mapping[str, Act]:
        """Returns nothing here, because only a running host knows its servers' tools."""
        return {}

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

    @asynccontextmanager
    async def _with_plugins(self) -> AsyncIterator[tuple[Store, Forgetter]]:
        """Opens the store as a host would, so that the search index follows each commit."""
        catalog = self._load_plugins()
        name = catalog.source.agent("name").name
        renderer = EntryRenderer(catalog, Hooks(catalog), Author(name, name))
        indexer = Indexer(renderer, catalog.send_tools_changed, self._clock)
        async with open_database(self._folder, self._clock) as db:
            for server_id, known in servers.known(db).items():
                catalog.add_server(server_id, known.family, known.send_tools)
            async with background((store := Store(db, indexer.index_changes)).serve):
                await store.run(indexer.start_if_empty)
                yield store, Forgetter(store, catalog)

    async def _stop_turns(self, store: Store, turn_ids: Sequence[int]) -> None:
        for each in turn_ids:
            await store.run(_cancel, each)

    def _after_erasing(self, erasure: Erasing) -> None:
        """Lets a running host catch up with an erasure."""

    def _known_servers(self, db: Db) -> Collection[str]:
        """Returns the servers in the settings, and those of earlier runs, such as plugins' own."""
        return {*self._source().server_ids(), *servers.known(db)}

    def _refuse(self, advice: str) -> NoReturn:
        raise NotRunning(f"the host is not running on {self._folder}. {advice}")


def _cancel(db: Db, turn_id: int | None) -> list[int]:
    recover_posts(db)
    cancelled = list(interruptions.mark_cancelled(db, turn_id))
    for turn in (each for each in turns.unfinished(db) if each.is_cancelled):
        interruptions.end_cancelled(db, turn)
    return cancelled


def _clear_the_way(db: Db, selection: Selection) -> list[int]:
    """Returns the unfinished turns that are to be erased whole, and keeps others from beginning."""
    if selection.turn_ids:
        waiting.remove(db, selection.message_ids)
    return [turn.id for turn in turns.unfinished(db) if turn.id in selection.turn_ids]


def _check_page(limit: int, position: int | None) -> None:
    if not 1 <= limit <= LARGEST_PAGE:
        raise ValueError(f"limit must be from 1 to {LARGEST_PAGE:,}")
    if not 0 <= (position or 0) <= LARGEST_COUNT:
        raise ValueError(f"there is no page at {position}")


def _check_what_to_forget(
    server_id: object, author_id: object, channel_id: object, message_ids: object
) -> None:
    if not isinstance(message_ids, list | tuple):
        raise ValueError("message_ids must be a list")
    given = (each for each in (server_id, author_id, channel_id, *message_ids) if each is not None)
    if not all(
        isinstance(each, str) and each and each == repair_surrogates(each) for each in given
    ):
        raise ValueError("an id must be a string that is not empty")
    if bool(message_ids) == bool(author_id or channel_id) or not (message_ids or server_id):
        raise ValueError("give a server with an author or a channel, or else the ids of messages")


def checked_place(place: object) -> Place:
    if not isinstance(place, Place | Destination):
        raise ValueError(f"a Place or a Destination is needed, not {place!r:.80}")
    return place_of(place)


def require_server(name: str, known: Collection[str]) -> None:
    if name not in known:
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
