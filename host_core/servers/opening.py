"""Which channels are open. That is the host's to store, and to restore after each registration."""

from collections.abc import Iterator, Mapping
from functools import partial
from itertools import islice

import anyio
from attrs import evolve

from host_core.history import servers as stored
from host_core.history.store import Store
from host_core.servers.intake import Intake
from host_core.servers.registry import Registry
from host_core.servers.server import Server
from host_core.tasks import backoff
from host_core.values.errors import ToolError
from host_core.values.places import Channel, Destination
from host_core.wire import shapes
from host_core.wire.errors import NoAnswer, NotSent, RpcError, may_pass

LIFECYCLE = "channels.lifecycle"
MAX_RETRIES = 8


class Opening:
    def __init__(
        self, registry: Registry, intake: Intake, store: Store, choices: Mapping[Destination, bool]
    ) -> None:
        self._registry = registry
        self._intake = intake
        self._store = store
        self._choices = dict(choices)
        self._changing: list[Destination] = []

    async def restore(self) -> None:
        async with anyio.create_task_group() as tasks:
            for server in self._registry.servers.values():
                tasks.start_soon(self._restore, server)

    def is_open(self, destination: Destination) -> bool:
        channel = self._registry.get(destination)
        return self._choices.get(destination, channel is not None and channel.initially_open)

    async def set_open(self, destination: Destination, is_open: bool, history: int = 0) -> None:
        channel = self._registry.get(destination)
        # Asked for a channel that they do not know, some servers open another.
        if channel is None or self._registry.is_inferred(destination):
            raise ToolError(f"{destination} is not registered")
        if self._registry.servers[channel.server_id].permissions.narrows(LIFECYCLE, channel.id):
            raise ToolError(f"the operator has denied {LIFECYCLE} in {destination}")
        self._changing.append(destination)
        try:
            await self._tell(channel, is_open, min(history, channel.longest_history or history))
        finally:
            self._changing.remove(destination)
        self._choose(destination, is_open)

    async def open_for_speech(self, destination: Destination) -> None:
        if self._speech_opens(destination):
            await self.set_open(destination, True)

    def open_after_send(self, destination: Destination) -> None:
        """In the background, so that the send's result is not kept waiting."""
        if self._speech_opens(destination):
            self._choose(destination, True)
            self._registry.refresh(destination)

    def _speech_opens(self, destination: Destination) -> bool:
        # Only the agent closes channels, so a stored choice is never overruled.
        undecided = destination not in self._choices and not self.is_open(destination)
        is_known = not self._registry.is_inferred(destination)
        return undecided and is_known and self._registry.granted(destination, LIFECYCLE)

    def _choose(self, destination: Destination, is_open: bool) -> None:
        self._choices[destination] = is_open
        self._store.submit(stored.choose, destination, is_open)

    async def _restore(self, server: Server) -> None:
        failing: dict[Destination, Iterator[float]] = {}
        async with anyio.create_task_group() as retries:
            while True:
                channel = await self._registry.next_fresh(server)
                where, first = channel.destination, server.settings.reconnect_seconds
                pauses = failing.pop(where, None) or islice(backoff(first), MAX_RETRIES)
                if not await self._reconcile(server, channel) and (pause := next(pauses, None)):
                    failing[where] = pauses
                    retries.start_soon(self._refresh_after, pause, where)

    async def _reconcile(self, server: Server, channel: Channel) -> bool:
        """False if it is worth another try."""
        if channel.destination in self._changing:
            return False
        if channel.initially_open and channel.destination not in self._choices:
            self._choose(channel.destination, True)  # The hint counts only until it is stored.
        is_open = self.is_open(channel.destination)
        try:
            if server.may(LIFECYCLE, channel.id) and (is_open or channel.initially_open):
                await self._tell(channel, is_open)
        except ToolError as error:
            return not may_pass(error.__cause__)
        return True

    async def _refresh_after(self, seconds: float, destination: Destination) -> None:
        await anyio.sleep(seconds)
        self._registry.refresh(destination)

    async def _tell(self, channel: Channel, is_open: bool, history: int = 0) -> None:
        server, verb = self._registry.servers[channel.server_id], "open" if is_open else "close"
        params: dict[str, object] = {"channelId": channel.id}
        if is_open:  # Given no selector that they know, some servers open another channel.
            params |= {"type": channel.type, "address": channel.address or {}}
        if history > 0:
            params["history"] = {"limit": history}
        try:
            answered = partial(self._take_answer, channel.destination)
            answer = await server.request(LIFECYCLE, f"channels/{verb}", params, on_answer=answered)
        except (NotSent, NoAnswer, RpcError) as error:
            if history > 0 and isinstance(error, RpcError):  # It may not be allowed to read back.
                return await self._tell(channel, is_open)
            server.log.warning("cannot %s %s: %s", verb, channel.id, error)
            raise ToolError(f"cannot {verb} {channel.destination}: {error}") from error
        opened = server.channels.get(
            shapes.optional_id(shapes.member(answer, "channel", "id")) or ""
        )
        if is_open and opened and opened.id != channel.id:
            server.log.warning("asked to open %s, it opened %s", channel.id, opened.id)
            if not self.is_open(opened.destination):
                await self._tell(opened, is_open=False)
            raise ToolError(f"cannot open {channel.destination}: the server opened another")
        return None

    def _take_answer(self, destination: Destination, answer: object) -> None:
        """An answer about this channel can make it inbound-only, or bring its history."""
        about, direction = (shapes.member(answer, "channel", key) for key in ("id", "direction"))
        channel, server = (
            self._registry.get(destination),
            self._registry.servers[destination.server_id],
        )
        if channel and (about, direction) == (channel.id, "inbound"):
            self._registry.add(server, evolve(channel, direction="inbound"))
        if channel and about in (channel.id, None):
            self._intake.history(server, channel.id, shapes.member(answer, "history"))
