"""Starts, drives and stops a real host in a test."""

from collections.abc import AsyncIterator, Callable, Iterable, Mapping, Sequence
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any, Self, TypeVar

import anyio
from anyio.abc import TaskStatus
from attrs import evolve

from host_core.clock import Clock
from host_core.tasks import Signal, background, ungrouped
from host_core.testing.model import Line, ScriptedModel
from host_core.testing.server import TIMEOUT_SECONDS, StandInServer
from host_core.values.control import ReloadResult
from host_core.values.events import Event

if TYPE_CHECKING:
    from host_core.config import Config
    from host_core.host import Host

E = TypeVar("E", bound=Event)


class _AdjustableClock(Clock):
    """The system's clock, with the date moved forward by `offset` seconds."""

    offset: float = 0

    def now(self) -> float:
        return super().now() + self.offset


class Rig(anyio.AsyncContextManagerMixin):
    """An async context manager that runs a real host with a scripted model and stand-in servers.

    The host keeps its store in `folder`. After `start`, it is available as `host`. Leaving the
    context stops the host and the servers.
    """

    host: "Host"

    def __init__(self, folder: Path, model: ScriptedModel | None = None) -> None:
        self.folder = folder
        self.model = model or ScriptedModel()
        self._servers: list[StandInServer] = []
        self._listening: list[StandInServer] = []
        self._events: list[Event] = []
        self._clock = _AdjustableClock()
        self._changed = Signal()
        self._stop: anyio.Event | None = None
        self._stopped = anyio.Event()

    @asynccontextmanager
    async def __asynccontextmanager__(self) -> AsyncIterator[Self]:
        with ungrouped():
            async with anyio.create_task_group() as self._tasks:
                try:
                    yield self
                finally:
                    await self.stop()
                    self._tasks.cancel_scope.cancel()

    async def start(
        self,
        *servers: StandInServer,
        plugins: Iterable[object] = (),
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        **tables: Any,
    ) -> None:
        """Starts a host, and returns once the servers are connected.

        `tables` are tables of the configuration file, such as `agent={...}`. `settings` maps a
        plugin's name to its `[plugins.NAME]` table.
        """
        from host_core.host import Host

        config = await self._config_for(servers, settings, tables)
        self.host = Host(config, plugins=[*plugins, self.model])
        self._servers = list(servers)
        self._stop = await self._tasks.start(self._run)
        await self._wait_connected()

    async def reload(
        self,
        *servers: StandInServer,
        settings: Mapping[str, Mapping[str, Any]] | None = None,
        **tables: Any,
    ) -> ReloadResult:
        """Gives the running host new settings, written whole as for `start`.

        It returns once any new servers are connected, or at once if a turn is under way.
        """
        result = await self.host.reload(await self._config_for(servers, settings, tables))
        self._servers = list(servers)
        if not result.is_pending:
            await self._wait_connected()
        return result

    async def stop(self, *, gracefully: bool = False) -> None:
        """Stops the host. The servers and the store remain, so `start` can be called again.

        It stops at once, unless `gracefully` gives posts in flight a few seconds to finish.
        """
        if self._stop:
            if not gracefully:
                self.host.hurry()
            self._stop.set()
            self._stop = None
            await self._stopped.wait()

    async def turn(
        self, server: StandInServer, channel_id: str, *lines: Line, text: str = "hello", **more: Any
    ) -> None:
        """Delivers a message that mentions the agent, and waits until the host has dealt with it.

        The model answers with `lines`, one for each round. `more` sets fields of the message.
        """
        self.model.will(*lines)
        await server.hear(channel_id, text, **more)
        await self.settle()

    async def settle(self) -> None:
        """Waits until no turn is running or due, and the servers have read all they were sent."""
        with anyio.fail_after(TIMEOUT_SECONDS):
            await self._catch_up()
            await self.host.wait_idle()
            await self._catch_up()

    def advance_clock(self, seconds: float) -> None:
        """Moves the host's date and time forward, for this start and later ones.

        The host notices at its next event. Timeouts and pauses still take real time.
        """
        self._clock.offset += seconds

    async def drafts(self) -> list[str]:
        """Returns the text of each open draft, oldest first."""
        return [draft.text for draft in reversed(await self.host.drafts())]

    def events(self, kind: type[E]) -> list[E]:
        """Returns the host's events of this type so far, including those before a restart."""
        return [event for event in self._events if isinstance(event, kind)]

    async def until(self, condition: Callable[[], object]) -> None:
        """Waits until `condition()` is true, checking it after each of the host's events."""
        with anyio.fail_after(TIMEOUT_SECONDS):
            await self._changed.until(condition)

    async def _config_for(
        self,
        servers: Sequence[StandInServer],
        settings: Mapping[str, Mapping[str, Any]] | None,
        tables: dict[str, Any],
    ) -> "Config":
        """Makes the servers listen, and returns the settings for a host that uses them."""
        from host_core.config import Config

        for server in servers:
            if server not in self._listening:
                self._listening.append(server)
                await self._tasks.start(_listen, server)
        tables["model"] = {"provider": "scripted", "name": "scripted", **tables.get("model", {})}
        tables["servers"] = {s.id: s.settings for s in servers} | tables.get("servers", {})
        config = Config.from_mapping(tables | {"plugins": dict(settings or {})}, self.folder)
        return evolve(config, clock=self._clock)

    async def _wait_connected(self) -> None:
        with anyio.fail_after(TIMEOUT_SECONDS):
            await self.host.wait_ready()
            await self._catch_up()

    async def _catch_up(self) -> None:
        for server in self._servers:
            await server.catch_up()

    async def _run(self, task_status: TaskStatus[anyio.Event]) -> None:
        """Runs the host and records its events, until the event passed to `started` is set."""
        stop, events, recorded = anyio.Event(), self.host.events(), anyio.Event()
        self._stopped = anyio.Event()

        async def record() -> None:
            async for event in events:
                self._events.append(event)
                self._changed.fire()
            recorded.set()

        try:
            async with background(record):
                async with self.host:
                    task_status.started(stop)
                    await stop.wait()
                await recorded.wait()
        finally:
            self._stopped.set()


async def _listen(server: StandInServer, task_status: TaskStatus[None]) -> None:
    """Keeps a stand-in server listening until the task is cancelled."""
    async with server:
        task_status.started()
        await anyio.sleep_forever()
