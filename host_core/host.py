"""Wires the parts together, and starts and stops them in order."""

from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Self

import anyio
from attrs import frozen

from host_core.checks import check
from host_core.config import Config
from host_core.history import servers as stored
from host_core.history import store as storage
from host_core.history.posts import Post
from host_core.history.reader import Reader
from host_core.history.store import Store
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.plugins.manager import stops_start_up
from host_core.plugins.renderer import Renderer
from host_core.recall.archive import LiveArchive
from host_core.recall.indexer import Indexer
from host_core.recall.transcriber import Transcriber
from host_core.servers.channels import ChannelRegistry
from host_core.servers.methods import Methods
from host_core.servers.opening import Opening
from host_core.servers.registry import Registry
from host_core.servers.roster import Roster, configured
from host_core.speech import journal
from host_core.speech.courier import Courier
from host_core.speech.drafts import DraftBox
from host_core.speech.poster import Poster
from host_core.speech.prose import Speech
from host_core.speech.sends import Sends
from host_core.speech.stream import Stream
from host_core.tasks import EventBus, background, foreign
from host_core.tools.dispatcher import Dispatcher
from host_core.turns.asking import Asker
from host_core.turns.inbox import Inbox
from host_core.turns.presence import Presence
from host_core.turns.rounds import RoundPlayer
from host_core.turns.scheduler import Scheduler
from host_core.turns.turn import TurnParts
from host_core.values.errors import ConfigError, HostError
from host_core.values.events import Event
from host_core.values.inbound import Author
from host_core.values.places import Destination, Place, place_of
from host_core.values.speech import Delivery, Draft
from host_core.window.budget import Budget
from host_core.window.prompts import summary_prompt, system_prompt
from host_core.window.summariser import Summariser
from host_core.window.window import Window


@frozen
class _Running:
    channels: ChannelRegistry
    speech: Speech
    scheduler: Scheduler
    roster: Roster
    opening: Opening
    indexer: Indexer
    summariser: Summariser


class Host(anyio.AsyncContextManagerMixin):
    """One agent. It runs for as long as its `async with` block does, and can be entered once.

    `plugins`, each a name or an object, replace those that the settings pick. A wrong setting or
    plugin raises `ConfigError`, and a store that cannot be opened `HostError`.
    """

    def __init__(self, config: Config, *, plugins: Iterable[object] | None = None) -> None:
        self._config = config
        self._events = EventBus()
        self._catalog = Catalog(config.source, plugins, config.send_tools, self._events.emit)
        self._hooks = Hooks(self._catalog)
        self._running: _Running | None = None
        check(config, self._catalog)

    def events(self) -> AsyncIterator[Event]:
        """Everything that happens from this call on, until the host stops."""
        return self._events.subscribe()

    @property
    def channels(self) -> ChannelRegistry:
        return self._parts.channels

    async def speak(self, to: Place | Destination | str, text: str) -> Delivery:
        """Posts words outside any turn. A name that is not one channel's raises `UnknownTarget`."""
        if not text.strip():
            raise ValueError("there are no words to post")
        speech = self._parts.speech
        to = speech.resolve(to, None) if isinstance(to, str) else to
        place = place_of(to)
        delivery = await speech.poster.post(Post(kind="publish", text=text), place)
        if delivery.outcome == "delivered":
            speech.journal.tell(f"This was posted in your name to {place}: {text!r}")
        return delivery

    async def drafts(self) -> list[Draft]:
        """The held and unconfirmed drafts, newest first."""
        return await self._parts.speech.drafts.unsettled(limit=-1)

    async def wait_ready(self) -> None:
        """Returns once every server has connected, or has failed to at least once."""
        registry = self._parts.speech.registry
        await registry.changed.until(lambda: all(s.attempted for s in registry.servers.values()))

    async def wait_idle(self) -> None:
        """Returns once no turn is running or due, and no summary is being written."""
        parts = self._parts
        await parts.scheduler.wait_idle()
        while not parts.summariser.is_idle:
            await parts.summariser.wait_idle()
            await parts.scheduler.wait_idle()

    @property
    def _parts(self) -> _Running:
        if self._running is None:
            raise HostError("the host is not running: use it in `async with`")
        return self._running

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        if self._events.closed:
            raise HostError("this host has stopped: make a new one")
        # They stop in reverse, so that a turn's last frames reach servers, and their last
        # answers the store.
        async with AsyncExitStack() as stack:
            stack.callback(self._events.close)
            stack.callback(setattr, self, "_running", None)
            store = await stack.enter_async_context(storage.opened(self._config.data_dir))
            await store.run(journal.recover)
            running = self._running = await self._wire(store, await self._open_model(stack))
            stack.callback(setattr, self._catalog, "history", None)
            parts: Iterable[Callable[[], Awaitable[None]]] = (
                running.indexer.run,
                running.roster.run,
                running.opening.restore,
                *(partial(self._serve, *service) for service in self._catalog.services),
                running.summariser.run,
                running.scheduler.run,
            )
            for work in parts:
                await stack.enter_async_context(background(work))
            yield self

    async def _open_model(self, stack: AsyncExitStack) -> Asker:
        settings = self._config.model
        plugin, provider = self._catalog.models[settings.provider]
        try:
            model = await stack.enter_async_context(provider.open(settings))
        except ConfigError as error:
            raise ConfigError(f"{self._config.source.name}: {error}") from None
        except Exception as error:
            raise stops_start_up(plugin, "mcpl_models", error) from error
        report = partial(self._catalog.manager.report, plugin, "mcpl_models")
        return Asker(model, settings.timeout_seconds, report)

    async def _serve(self, plugin: str, service: Callable[[], Awaitable[None]]) -> None:
        try:
            with foreign():
                await service()
        except Exception as error:
            self._catalog.manager.report(plugin, "mcpl_services", error)

    async def _wire(self, store: Store, asker: Asker) -> _Running:
        config, catalog, hooks, events = self._config, self._catalog, self._hooks, self._events
        name, mode = config.agent.name, catalog.modes[config.speech.routing]

        registry = Registry(
            configured(config, catalog), lambda new: store.submit(stored.note_name, new)
        )
        opening = Opening(registry, store, await store.run(stored.choices))
        channels = ChannelRegistry(registry, opening, name)

        record = journal.Journal(store, events)
        poster = Poster(record, Courier(registry, opening, hooks, name), events)
        speech = Speech(mode, poster, record, DraftBox(store), registry, hooks, store)
        sends = Sends(record, registry, opening, hooks)
        dispatcher = Dispatcher(catalog, speech, sends, channels, events)

        budget = Budget(config.model)
        summariser = Summariser(store, asker.ask_once, budget, summary_prompt(config.agent))
        parts = TurnParts(
            agent=config.agent,
            window=Window(store, asker.ask, budget, system_prompt(config, mode), summariser),
            dispatcher=dispatcher,
            player=RoundPlayer(dispatcher, store, narrates=config.speech.narration == "all"),
            speech=speech,
            presence=Presence(registry, name),
            new_stream=partial(Stream, channels, registry, hooks, events),
            store=store,
            events=events,
        )
        scheduler = Scheduler(parts, registry)
        inbox = Inbox(config.wake, hooks, store, events, scheduler.wake)
        methods = Methods(registry, hooks, inbox, config.model)
        roster = Roster(registry, methods, catalog, hooks, store, events)
        roster.recall(await store.run(stored.known))

        transcriber = Transcriber(Renderer(catalog), catalog, Author(name, name))
        catalog.history = LiveArchive(Reader(config.data_dir), registry.all, transcriber)
        indexer = Indexer(store, transcriber, catalog.rows_changed)
        store.before_each_commit(indexer.index_changes)
        return _Running(channels, speech, scheduler, roster, opening, indexer, summariser)
