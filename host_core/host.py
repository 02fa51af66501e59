"""Starts the parts and stops them, in order."""

import logging
from collections.abc import AsyncIterator, Awaitable, Callable, Iterable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from typing import Self

import anyio

from host_core.config import Config
from host_core.history import store as storage
from host_core.history.posts import Post
from host_core.plugins.catalog import Catalog
from host_core.servers.channels import ChannelRegistry
from host_core.speech import journal
from host_core.tasks import EventBus, background, foreign
from host_core.validation import validate
from host_core.values.errors import HostError
from host_core.values.events import Event
from host_core.values.places import Destination, Place, place_of
from host_core.values.speech import Delivery, Draft
from host_core.wiring import Parts, Work, wire

log = logging.getLogger("mcpl_host.config")


class Host(anyio.AsyncContextManagerMixin):
    """One agent. It runs for as long as its `async with` block does, and can be entered once.

    `plugins`, each a name or an object, replace those that the settings pick. A wrong setting or
    plugin raises `ConfigError`, and a store that cannot be opened `HostError`.
    """

    def __init__(self, config: Config, *, plugins: Iterable[object] | None = None) -> None:
        self._config = config
        self._events = EventBus()
        self._catalog = Catalog(config.source, plugins, config.send_tools, self._events.emit)
        self._running: Parts | None = None
        for warning in validate(config, self._catalog):
            log.warning("%s", warning)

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
        if fate := {"delivered": "was", "queued": "will be"}.get(delivery.outcome):
            speech.journal.tell(f"This {fate} posted in your name to {place}: {text!r}")
        return delivery

    async def drafts(self) -> list[Draft]:
        """The held and unconfirmed drafts, newest first."""
        return await self._parts.speech.drafts.unsettled(limit=-1)

    async def wait_ready(self) -> None:
        """Returns once every server has connected, or has failed to at least once."""
        registry = self._parts.speech.registry
        await registry.changed.until(lambda: all(s.attempted for s in registry.servers.values()))

    async def wait_idle(self) -> None:
        """Returns once no turn is running or due, and no summary or queued post is under way."""
        parts = self._parts
        await parts.scheduler.wait_idle()
        while not parts.summariser.is_idle:
            await parts.summariser.wait_idle()
            await parts.scheduler.wait_idle()
        await parts.outbox.wait_idle()

    @property
    def _parts(self) -> Parts:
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
            model = await self._catalog.open_model(self._config.model, stack)
            parts = self._running = await wire(
                self._config, self._catalog, self._events, store, model
            )
            stack.callback(setattr, self._catalog, "history", None)
            services = (partial(self._serve, *service) for service in self._catalog.services)
            works: Iterable[Work] = *parts.beneath, *services, *parts.above
            for work in works:
                await stack.enter_async_context(background(work))
            yield self

    async def _serve(self, plugin: str, service: Callable[[], Awaitable[None]]) -> None:
        try:
            with foreign():
                await service()
        except Exception as error:
            self._catalog.manager.report(plugin, "mcpl_services", error)
