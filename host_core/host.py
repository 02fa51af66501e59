"""The `Host`: builds the parts of the kernel, and starts and stops them."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping, Sequence
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Protocol, Self, TypeAlias

import anyio
from attrs import evolve, frozen

from host_core.access.approvals import Approvals
from host_core.access.chat import ApprovalChat
from host_core.access.people import People
from host_core.access.permissions import Permissions
from host_core.config import Config, CurrentConfig
from host_core.config.secrets import all_secrets
from host_core.context.builder import ContextBuilder
from host_core.context.notes import Notes
from host_core.context.summaries import Summariser
from host_core.control import socket
from host_core.control.client import client_for
from host_core.control.events import EventLog
from host_core.control.live import LiveControl
from host_core.control.preview import Previewer
from host_core.control.reload import Reloader
from host_core.health import Health
from host_core.memory.conversion import Conversions
from host_core.memory.forgetting import Forgetter
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.search.entries import EntryRenderer
from host_core.search.history import LiveHistory, Reader
from host_core.search.indexer import Indexer
from host_core.servers.channels import ChannelRegistry, OpenChannels, ReadableChannels
from host_core.servers.inbound import ChannelIntake, MessageIntake, RequestRouter
from host_core.servers.inference import ServerInference
from host_core.servers.privacy import PrivacyRegistry
from host_core.servers.registry import ServerRegistry
from host_core.servers.supervisor import Supervisor, all_servers, restore_identities
from host_core.speech.alerts import post_alerts
from host_core.speech.delivery import Sender
from host_core.speech.outbox import Outbox
from host_core.speech.places import PlaceResolver
from host_core.speech.record import DraftStore, PostRecord, recover_posts
from host_core.speech.routing import ProseRouter, Reminders
from host_core.speech.stream import Stream
from host_core.store import labels, posts, waiting
from host_core.store import servers as stored
from host_core.store.database import Store, StoreDamaged, explain_errors, open_database
from host_core.store.integrity import StoreWatch
from host_core.store.turns import Turn
from host_core.tasks import EventBus, Shutdown, TaskPool, background, plugin_code
from host_core.turns.approved import ApprovedCalls
from host_core.turns.beginning import TurnStarter
from host_core.turns.buffer import WriteBuffer
from host_core.turns.corrections import Corrections
from host_core.turns.failover import Failover
from host_core.turns.inbox import Inbox
from host_core.turns.limits import LoopLimits, PersonLimit
from host_core.turns.model import OpenModels
from host_core.turns.outage_reply import OutageReply
from host_core.turns.presence import Presence
from host_core.turns.scheduler import Scheduler
from host_core.turns.spending import Meter
from host_core.turns.tools import CallRound, Dispatcher
from host_core.turns.turn import Start, TurnRunner
from host_core.turns.waking import WakeRules
from host_core.validation import validate
from host_core.values.control import Control, ReloadResult
from host_core.values.errors import HostError
from host_core.values.events import Event
from host_core.values.inbound import Author
from host_core.values.places import Destination, Place
from host_core.values.speech import Delivery, Draft
from host_core.values.text import describe_error
from host_core.values.turns import new_current_turn

log = logging.getLogger("mcpl_host.config")

SERVICE_PROBATION_SECONDS = 5
"""A service that had died counts as recovered if it runs for this long after a restart."""

_Task: TypeAlias = Callable[[], Awaitable[None]]


class _Worker(Protocol):
    """A part that works in the background, and may give the scheduler something to do."""

    @property
    def is_idle(self) -> bool: ...

    async def wait_idle(self) -> None: ...


@frozen
class _Running:
    """The parts of a running host that its public methods use."""

    channels: ChannelRegistry
    registry: ServerRegistry
    control: LiveControl
    reloader: Reloader
    outbox: Outbox
    scheduler: Scheduler
    workers: Sequence[_Worker]


@frozen
class _Prepared:
    """The parts that a host has before it starts. `secrets` are kept out of logs and alerts."""

    current: CurrentConfig
    secrets: set[str]
    catalog: Catalog
    events: EventBus
    event_log: EventLog
    shutdown: Shutdown


class Host(anyio.AsyncContextManagerMixin):
    """One agent. It runs for as long as its `async with` block does, and can be entered once.

    `plugins`, each a name or an object, replace those that the settings enable. A wrong setting or
    plugin raises `ConfigError`, and a store that cannot be opened raises `HostError`.
    """

    def __init__(self, config: Config, *, plugins: Iterable[object] | None = None) -> None:
        self._running: _Running | None = None
        current_turn, event_log = new_current_turn(), EventLog(config.clock)
        self._events, self._shutdown = EventBus(event_log.add, current_turn), Shutdown()
        client = partial(
            client_for,
            config.source,
            in_process=self._live,
            clock=config.clock,
            current_turn=current_turn,
            load_plugins=lambda: self._prepared.catalog,
        )
        self._control = client(None)
        catalog = Catalog(
            config.source,
            client,
            plugins,
            config.send_tools,
            self._events.emit,
            current_turn,
            current := CurrentConfig(config),
        )
        for warning in validate(config, catalog):
            log.warning("%s", warning)
        self._prepared: _Prepared = _Prepared(
            current, set(all_secrets(config)), catalog, self._events, event_log, self._shutdown
        )

    @property
    def control(self) -> Control:
        """Sees and steers the agent. While this host is not running, it acts on the store."""
        return self._control

    def events(self) -> AsyncIterator[Event]:
        """Yields everything that happens from this call until the host stops."""
        return self._events.subscribe()

    @property
    def channels(self) -> ChannelRegistry:
        return self._parts.channels

    async def speak(self, to: Place | Destination | str, text: str) -> Delivery:
        """Posts words outside any turn.

        It raises `UnknownTarget` if `to` is a name that matches no channel, or several.
        """
        return await self._parts.control.speak(to, text)

    async def drafts(self) -> list[Draft]:
        """Returns the held and unconfirmed drafts, newest first."""
        return await self._parts.control.drafts()

    async def reload(self, config: Config) -> ReloadResult:
        """Applies new settings between turns, as `Control.reload` does with those in the file."""
        return await self._parts.reloader.reload(config)

    async def wait_ready(self) -> None:
        """Waits until every server has connected, or has failed to at least once."""
        await self._parts.registry.wait_attempted()

    async def wait_idle(self) -> None:
        """Waits until no turn is running or due, and nothing else is under way.

        That covers summaries, approved calls, conversions, erasures and queued posts. It also
        returns if the agent is paused, or a turn is. `TurnEnded` has the cause of that.
        """
        parts = self._parts
        await parts.scheduler.wait_idle()
        while busy := [each for each in parts.workers if not each.is_idle]:
            await busy[0].wait_idle()
            await parts.scheduler.wait_idle()
        await parts.outbox.wait_idle()

    def hurry(self) -> None:
        """Makes the host stop at once when its block ends, or now if it is stopping already.

        Otherwise, posts in flight get a few seconds to finish.
        """
        self._shutdown.hurry()

    @property
    def _parts(self) -> _Running:
        if self._running is None:
            raise HostError("the host is not running: use it in `async with`")
        return self._running

    def _live(self, plugin: str | None) -> Control | None:
        return evolve(self._running.control, plugin=plugin) if self._running else None

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        if self._events.closed:
            raise HostError("this host has stopped: make a new one")
        try:
            async with AsyncExitStack() as stack:
                self._running, tasks = await _build(self._prepared, stack)
                for task in tasks:
                    await stack.enter_async_context(background(task))
                control, folder = self._running.control, self._prepared.current.config.data_dir
                serving = socket.serving(folder, lambda plugin: evolve(control, plugin=plugin))
                await stack.enter_async_context(serving)
                stack.push_async_callback(self._shutdown.drain)
                yield self
        finally:
            self._running = None
            self._events.close()
            self._prepared.event_log.close()


def share_secrets(host: Host, secrets: set[str]) -> Host:
    """Makes a host that has not started add each reload's secrets to the set that the log hides."""
    host._prepared = evolve(host._prepared, secrets=secrets)
    return host


async def _build(prepared: _Prepared, stack: AsyncExitStack) -> tuple[_Running, list[_Task]]:
    """Builds each part from the ones before it. Returns them, and the tasks to start in order.

    `stack` stops everything in reverse order, so that a turn's last frames still reach the servers,
    and the servers' last answers still reach the store.
    """
    current, catalog, events = prepared.current, prepared.catalog, prepared.events
    config = current.config
    agent, clock, hooks, shutdown = config.agent, config.clock, Hooks(catalog), prepared.shutdown
    people = People(current, catalog)

    # The store. Every commit updates the search index, which needs to know the servers' families.
    db = await stack.enter_async_context(open_database(config.data_dir, clock))
    signature = agent.name if agent.alerts else None
    health = Health(config.data_dir, signature, prepared.secrets, events, clock)
    watch = StoreWatch(config.data_dir, health, clock)
    known: Mapping[str, stored.KnownServer] = {}
    with suppress(StoreDamaged), explain_errors(config.data_dir):  # `watch.scan` reports damage.
        known = stored.known(db)
    servers = all_servers(config, catalog, health, shutdown)
    restore_identities(known, catalog, servers)
    renderer = EntryRenderer(catalog, hooks, Author(agent.name, agent.name))
    indexer = Indexer(renderer, catalog.send_tools_changed, clock)
    store = Store(db, before_commit=indexer.index_changes, on_error=watch.on_error)
    await stack.enter_async_context(background(store.serve))
    await store.load(recover_posts)
    if await store.load(waiting.paused_since):
        log.warning("the agent is paused, and answers nobody until `mcpl-host resume`")

    # The models.
    meter = Meter(store, health, current, people, catalog.current_turn)
    await meter.load()
    open_models = await stack.enter_async_context(OpenModels(catalog))
    clients = await open_models.for_settings(config, in_use={})
    models = Failover(list(clients.values()), current, meter, health, events)

    # What changes stored messages.
    summariser = Summariser(store, models.current, current, catalog.history_tools)
    forgetter = Forgetter(store, catalog, summariser.rewrite_stale)
    conversions = Conversions(catalog, store, clock, lambda: inbox.announce_work())

    # From a server to a stored message.
    registry = ServerRegistry(servers, store, await store.load(stored.last_channels) or [])
    privacy = PrivacyRegistry(current, hooks, store, await store.load(labels.all_privacy) or {})
    await privacy.start(servers)
    buffer = WriteBuffer(health)
    loops = LoopLimits(current, [name for name, (_, c) in catalog.channels.items() if c.is_bot])
    inbox: Inbox = Inbox(
        current=current,
        rules=WakeRules(current, hooks, people),
        people=people,
        privacy=privacy,
        loops=loops,
        per_person=PersonLimit(current, people),
        meter=meter,
        take_answer=lambda *answer: approval_chat.take_answer(*answer),  # It needs the sender.
        conversions=conversions,
        forgetter=forgetter,
        buffer=buffer,
        store=store,
        events=events,
    )
    channel_intake = ChannelIntake(registry, hooks, privacy)
    message_intake = MessageIntake(channel_intake, hooks, privacy, inbox)
    inference = ServerInference(models.current)
    requests = RequestRouter(channel_intake, message_intake, inference)
    choices = await store.load(stored.choices) or {}
    open_channels = OpenChannels(registry, message_intake, store, choices)
    channels = ChannelRegistry(registry, open_channels, agent.name)
    supervisor = Supervisor(
        registry,
        open_channels,
        known,
        requests.handle,
        catalog,
        hooks,
        store,
        health,
        events,
        clock,
    )

    # From the agent's words to a server.
    record, pool = PostRecord(store, events), TaskPool()
    queued = await store.load(posts.queued) or []
    outbox = Outbox(queued, current, registry)
    places = PlaceResolver(registry, hooks)
    cancelled_turns: set[int] = set()
    sender = Sender(
        record,
        outbox,
        pool,
        places,
        registry,
        open_channels,
        hooks,
        shutdown,
        events,
        clock,
        agent.name,
        catalog.current_turn,
        cancelled_turns,
    )

    # What a turn may do.
    approvals = Approvals(current, people, store, events)
    approval_chat = ApprovalChat(current, people, approvals, sender, registry, store, pool)
    permissions = Permissions(current, people, catalog, hooks, registry, places, record, approvals)

    # The model's context.
    builder = ContextBuilder(store, current, catalog, registry.instructions, summariser)
    notes = Notes(catalog, store, pool)

    # Turns, which join all of those.
    starter, presence = TurnStarter(inbox, builder, places, privacy), Presence(registry, agent.name)

    # A turn gets only the channels and drafts that it may read.
    def places_for(turn: Turn) -> PlaceResolver:
        return PlaceResolver(registry, hooks, partial(privacy.can_read, turn.reads))

    def new_dispatcher(turn: Turn) -> Dispatcher:
        mode, drafts = catalog.modes[current.config.speech.routing], DraftStore(store, turn)
        own_channels = ReadableChannels(channels, privacy, turn.reads)
        new_round = partial(CallRound, own_channels, drafts, mode, places_for(turn), sender, store)
        return Dispatcher(
            catalog,
            hooks,
            registry,
            privacy,
            permissions,
            mode,
            sender,
            new_round,
            store,
            events,
            clock,
        )

    async def run_turn(turn: Turn, start: Start, last_failure: str, waited: float | None) -> None:
        settings, drafts = current.config, DraftStore(store, turn)
        mode = catalog.modes[settings.speech.routing]
        await TurnRunner(
            turn=turn,
            last_failure=last_failure,
            agent=settings.agent,
            mode=mode,
            posts_narration=settings.speech.narration == "all",
            inbox=inbox,
            models=models,
            context=builder.for_turn(turn),
            privacy=privacy,
            notes=notes,
            permissions=permissions,
            dispatcher=new_dispatcher(turn),
            presence=presence,
            router=ProseRouter(mode, places_for(turn), sender, record, drafts, hooks, store, turn),
            reminders=Reminders(store),
            corrections=Corrections(store),
            new_stream=partial(Stream, channels, registry, hooks, events),
            store=store,
            events=events,
            health=health,
            shutdown=shutdown,
            current_turn=catalog.current_turn,
        ).run(start, waited)

    outage_reply = OutageReply(current, sender, registry, store)
    scheduler = Scheduler(
        run_turn,
        inbox,
        starter,
        meter,
        models,
        outage_reply,
        registry,
        store,
        health,
        shutdown,
        events,
        current,
        cancelled_turns,
    )

    approved_calls = ApprovedCalls(
        approvals=approvals,
        permissions=permissions,
        new_dispatcher=new_dispatcher,
        sender=sender,
        inbox=inbox,
        registry=registry,
        privacy=privacy,
        store=store,
        shutdown=shutdown,
        current=current,
        current_turn=catalog.current_turn,
    )

    # What operators and plugins steer all of it with.
    reloader = Reloader(
        current=current,
        secrets=prepared.secrets,
        catalog=catalog,
        open_models=open_models,
        clients=clients,
        models=models,
        meter=meter,
        registry=registry,
        privacy=privacy,
        supervisor=supervisor,
        scheduler=scheduler,
        health=health,
        shutdown=shutdown,
        events=events,
    )
    control = LiveControl(
        folder=config.data_dir,
        source=lambda: current.config.source,
        plugin=None,
        clock=clock,
        store=store,
        events=events,
        event_log=prepared.event_log,
        registry=registry,
        places=places,
        sender=sender,
        inbox=inbox,
        load_plugins=lambda: catalog,
        approvals=approvals,
        forgetter=forgetter,
        privacy=privacy,
        scheduler=scheduler,
        previewer=Previewer(catalog, registry, starter, notes, builder, models, store),
        reloader=reloader,
    )

    history = LiveHistory(
        Reader(config.data_dir),
        registry.all,
        renderer,
        catalog.rankers,
        catalog.report,
        current_turn=catalog.current_turn,
        can_read=privacy.can_read,
    )
    stack.enter_context(catalog.serving_history(history))
    health.keep_only("service", [plugin for plugin, _ in catalog.services])
    for plugin, _ in catalog.services:
        health.end_unless_repeated("service", plugin, SERVICE_PROBATION_SECONDS)
    tasks: list[_Task] = [
        health.run,
        watch.scan,
        partial(watch.watch_for_recovery, store),
        partial(indexer.run, store),
        partial(indexer.keep_terms_current, store),
        partial(forgetter.run, current),
        conversions.run,
        buffer.run,
        registry.run,
        supervisor.run,
        sender.run_outbox,
        pool.run,
        partial(post_alerts, current, health, sender, registry),
        approval_chat.post_alerts,
        *(partial(_run_service, catalog, health, *service) for service in catalog.services),
        models.run,
        summariser.run,
        approved_calls.run,
        scheduler.run,
    ]
    workers = summariser, approved_calls, conversions, forgetter
    return _Running(channels, registry, control, reloader, outbox, scheduler, workers), tasks


async def _run_service(catalog: Catalog, health: Health, plugin: str, service: _Task) -> None:
    try:
        with plugin_code():
            await service()
    except Exception as error:
        catalog.report(plugin, "mcpl_services", error)
        detail = f"{describe_error(error)[:400]}. It starts again when the host does"
        health.begin("service", plugin, detail)
