"""The `Host`: checks the settings, builds the parts of the kernel, and starts and stops them."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from typing import Self

import anyio
from attrs import frozen

from host_core.config import Config
from host_core.config.secrets import all_secrets
from host_core.config.sections import any_glob
from host_core.context.budget import Budget, ContextTooSmall
from host_core.context.builder import ContextBuilder
from host_core.context.prompts import Omissions, summary_prompt, system_prompt
from host_core.context.render import ItemRenderer
from host_core.context.summaries import Summariser
from host_core.health import Health
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.search.entries import EntryRenderer
from host_core.search.history import LiveHistory, Reader
from host_core.search.indexer import Indexer
from host_core.servers.channels import ChannelRegistry, OpenChannels
from host_core.servers.inbound import ChannelIntake, MessageIntake, RequestRouter
from host_core.servers.inference import ServerInference
from host_core.servers.registry import ServerRegistry
from host_core.servers.supervisor import Supervisor, all_servers, restore_identities
from host_core.speech.alerts import post_alerts
from host_core.speech.delivery import Sender
from host_core.speech.outbox import Outbox
from host_core.speech.places import PlaceResolver
from host_core.speech.record import DraftStore, PostRecord, recover_posts
from host_core.speech.routing import ProseRouter, Reminders
from host_core.speech.stream import Stream
from host_core.store import posts
from host_core.store import servers as stored
from host_core.store.database import Store, StoreDamaged, explain_errors, open_database
from host_core.store.integrity import StoreWatch
from host_core.store.turns import Turn
from host_core.tasks import EventBus, Shutdown, TaskPool, background, plugin_code
from host_core.turns.buffer import WriteBuffer
from host_core.turns.corrections import Corrections
from host_core.turns.failover import Failover
from host_core.turns.inbox import Inbox
from host_core.turns.limits import LoopLimits, TokenMeter
from host_core.turns.model import open_client
from host_core.turns.outage_reply import OutageReply
from host_core.turns.presence import Presence
from host_core.turns.scheduler import Scheduler
from host_core.turns.tools import CallRound, Dispatcher, OfferedTools
from host_core.turns.turn import Start, TurnRunner
from host_core.values.errors import ConfigError, HostError
from host_core.values.events import Event
from host_core.values.inbound import Author
from host_core.values.parsing import suggestion
from host_core.values.places import Destination, Place, place_of
from host_core.values.speech import Delivery, Draft
from host_core.values.text import describe_error

log = logging.getLogger("mcpl_host.config")

SERVICE_PROBATION_SECONDS = 5
"""A service that had died counts as recovered if it runs for this long after a restart."""


@frozen
class _Running:
    """The parts of a running host that its public methods use."""

    channels: ChannelRegistry
    registry: ServerRegistry
    places: PlaceResolver
    sender: Sender
    drafts: DraftStore
    outbox: Outbox
    summariser: Summariser
    scheduler: Scheduler


class Host(anyio.AsyncContextManagerMixin):
    """One agent. It runs for as long as its `async with` block does, and can be entered once.

    `plugins`, each a name or an object, replace those that the settings enable. A wrong setting or
    plugin raises `ConfigError`, and a store that cannot be opened raises `HostError`.
    """

    def __init__(self, config: Config, *, plugins: Iterable[object] | None = None) -> None:
        self._config = config
        self._events = EventBus()
        self._shutdown = Shutdown()
        self._catalog = Catalog(config.source, plugins, config.send_tools, self._events.emit)
        self._running: _Running | None = None
        for warning in validate(config, self._catalog):
            log.warning("%s", warning)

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
        if not text.strip():
            raise ValueError("there are no words to post")
        parts = self._parts
        place = parts.places.resolve(to, None) if isinstance(to, str) else place_of(to)
        return await parts.sender.speak(text, place)

    async def drafts(self) -> list[Draft]:
        """Returns the held and unconfirmed drafts, newest first."""
        parts = self._parts
        return await parts.drafts.unsettled(limit=-1)

    async def wait_ready(self) -> None:
        """Waits until every server has connected, or has failed to at least once."""
        parts = self._parts
        await parts.registry.wait_attempted()

    async def wait_idle(self) -> None:
        """Waits until no turn is running or due, and no summary or queued post is under way.

        It also returns if turns are paused. `TurnEnded` then has the cause.
        """
        parts = self._parts
        await parts.scheduler.wait_idle()
        while not parts.summariser.is_idle:
            await parts.summariser.wait_idle()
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

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        if self._events.closed:
            raise HostError("this host has stopped: make a new one")
        try:
            async with AsyncExitStack() as stack:
                self._running = await _start(
                    self._config, self._catalog, self._events, self._shutdown, stack
                )
                stack.push_async_callback(self._shutdown.drain)
                yield self
        finally:
            self._running = None
            self._events.close()


async def _start(
    config: Config, catalog: Catalog, events: EventBus, shutdown: Shutdown, stack: AsyncExitStack
) -> _Running:
    """Builds each part from the ones before it, and starts the background tasks.

    `stack` stops them in reverse order, so that a turn's last frames still reach the servers, and
    the servers' last answers still reach the store.
    """
    agent, clock, hooks = config.agent, config.clock, Hooks(catalog)
    mode = catalog.modes[config.speech.routing]

    # The store. Every commit updates the search index, which needs to know the servers' families.
    db = await stack.enter_async_context(open_database(config.data_dir, clock))
    signature = agent.name if agent.alerts else None
    health = Health(config.data_dir, signature, all_secrets(config), events, clock)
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

    # The models.
    meter = TokenMeter(store, health, clock, agent.max_tokens_per_day)
    await meter.load()
    clients = [await open_client(config, key, catalog, stack) for key in config.models]
    models = Failover(clients, config.cooldown_seconds, meter, health, clock)

    # From a server to a stored message.
    registry = ServerRegistry(servers, store, await store.load(stored.last_channels) or [])
    loops = LoopLimits(agent.max_bot_turns, agent.max_own_turns)
    buffer = WriteBuffer(health)
    inbox = Inbox(config.wake, hooks, loops, buffer, store, events, agent.zone)
    channel_intake = ChannelIntake(registry, hooks)
    message_intake = MessageIntake(channel_intake, hooks, inbox)
    inference = ServerInference(models.current)
    requests = RequestRouter(channel_intake, message_intake, inference)
    supervisor = Supervisor(
        registry, known, requests.handle, catalog, hooks, store, health, events, clock
    )
    choices = await store.load(stored.choices) or {}
    open_channels = OpenChannels(registry, message_intake, store, choices)
    channels = ChannelRegistry(registry, open_channels, agent.name)

    # From the agent's words to a server.
    record, drafts, pool = PostRecord(store, events), DraftStore(store), TaskPool()
    queued = await store.load(posts.queued) or []
    outbox = Outbox(queued, config.speech.outbox_seconds, registry, clock)
    places = PlaceResolver(registry, hooks)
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
    )

    # The model's context.
    items = ItemRenderer(Omissions(catalog.history_tools), agent.zone)
    prompt = system_prompt(config, mode)
    summariser = Summariser(store, models.current, items, summary_prompt(agent))
    builder = ContextBuilder(
        store, config.model.context_tokens, items, prompt, registry.instructions, summariser
    )

    # Turns, which join all of those.
    new_round = partial(CallRound, channels, drafts, mode, places, sender, store)
    dispatcher = Dispatcher(catalog, hooks, registry, mode, sender, new_round, store, events)

    async def run_turn(turn: Turn, start: Start, last_failure: str) -> None:
        await TurnRunner(
            turn=turn,
            last_failure=last_failure,
            agent=agent,
            mode=mode,
            posts_narration=config.speech.narration == "all",
            inbox=inbox,
            models=models,
            context=builder,
            dispatcher=dispatcher,
            presence=Presence(registry, agent.name),
            router=ProseRouter(mode, places, sender, record, drafts, hooks, store, turn),
            reminders=Reminders(store),
            corrections=Corrections(store),
            new_stream=partial(Stream, channels, registry, hooks, events),
            store=store,
            events=events,
            health=health,
            shutdown=shutdown,
        ).run(start)

    home = agent.home.place if agent.home else None
    outage_reply = OutageReply(agent.outage_reply, sender, registry, store)
    scheduler = Scheduler(
        run_turn,
        inbox,
        places,
        meter,
        models,
        outage_reply,
        registry,
        store,
        health,
        shutdown,
        events,
        clock,
        home,
    )

    history = LiveHistory(Reader(config.data_dir), registry.all, renderer)
    stack.enter_context(catalog.serving_history(history))
    health.keep_only("service", [plugin for plugin, _ in catalog.services])
    for plugin, _ in catalog.services:
        health.end_unless_repeated("service", plugin, SERVICE_PROBATION_SECONDS)
    alerts = [agent.alerts.place] if agent.alerts else []
    tasks: list[Callable[[], Awaitable[None]]] = [
        health.run,
        watch.scan,
        partial(watch.wait_for_room, store),
        partial(indexer.run, store),
        buffer.run,
        registry.run,
        supervisor.run,
        open_channels.run,
        sender.run_outbox,
        pool.run,
        *(partial(post_alerts, place, health, sender, registry) for place in alerts),
        *(partial(_run_service, catalog, health, *service) for service in catalog.services),
        models.run,
        summariser.run,
        scheduler.run,
    ]
    for task in tasks:
        await stack.enter_async_context(background(task))
    return _Running(channels, registry, places, sender, drafts, outbox, summariser, scheduler)


async def _run_service(
    catalog: Catalog, health: Health, plugin: str, service: Callable[[], Awaitable[None]]
) -> None:
    try:
        with plugin_code():
            await service()
    except Exception as error:
        catalog.report(plugin, "mcpl_services", error)
        detail = f"{describe_error(error)[:400]}. It starts again when the host does"
        health.begin("service", plugin, detail)


def validate(config: Config, catalog: Catalog) -> list[str]:
    """Checks the settings that depend on what plugins contribute.

    It raises `ConfigError` for a mistake, and returns warnings.
    """
    source = config.source
    source.data_dir()  # Refuse a wrong path now, and not when the store opens.
    for key, model in config.models.items():
        if (provider := model.provider) not in catalog.models:
            raise source.error(
                f"{key}.provider",
                f"no picked plugin provides {provider!r}. Install its plugin, and name it in "
                f"plugins.enable if that is set{suggestion(provider, catalog.models)}",
            )
    if config.speech.routing not in catalog.modes:
        raise source.unknown("speech.routing", config.speech.routing, "mode", catalog.modes)
    for name, server in config.servers.items():
        if server.family is not None and server.family not in catalog.family_names:
            key, known = f"servers.{name}.family", catalog.family_names
            raise source.unknown(key, server.family, "picked plugin for the family", known)
        families = [server.family] if server.family else catalog.families
        quirks = {quirk for family in families for quirk in catalog.quirks_of(family)}
        for quirk in sorted(set(server.disable_quirks) - quirks):
            raise source.unknown(f"servers.{name}.disable_quirks", quirk, "quirk", quirks)
        if name in catalog.channels:
            plugin = catalog.channels[name][0]
            raise source.error(f"servers.{name}", f"the plugin {plugin!r} uses this name")

    require_context_fits(config, catalog, OfferedTools(catalog, ()))
    servers = [*config.servers, *catalog.channels]
    for key, place in {"home": config.agent.home, "alerts": config.agent.alerts}.items():
        if place and place.server not in servers:
            raise source.unknown(f"agent.{key}.server", place.server, "server", servers)

    # A rule for an unknown server is only a warning, so that a server can be commented out alone.
    named = [
        (f"wake[{n}]", each) for n, rule in enumerate(config.wake) for each in rule.server or ()
    ]
    named += [(f"send_tools[{n}]", rule.server) for n, rule in enumerate(config.send_tools)]
    return [
        str(source.unknown(f"{key}.server", pattern, "server", servers))
        for key, pattern in named
        if not any(any_glob((pattern,), name) for name in servers)
    ]


def require_context_fits(config: Config, catalog: Catalog, tools: OfferedTools) -> None:
    """Raises `ConfigError` if the system prompt and the tools leave too few tokens for messages."""
    try:
        prompt = system_prompt(config, catalog.modes[config.speech.routing])
        for key, model in config.models.items():
            Budget(model, key).fixed_cost(prompt, tools.specs)
    except ContextTooSmall as error:
        raise ConfigError(f"{config.source.name}: {error}") from None
