"""Tells servers that the agent is working: the typing indicator, and `inference/lifecycle`."""

from collections import Counter
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager, suppress

import anyio
from attrs import define, field, frozen

from host_core.servers.registry import ServerRegistry
from host_core.servers.server import Server
from host_core.tasks import background
from host_core.values.model import Usage
from host_core.values.places import Destination, Place
from host_core.wire.errors import NotSent

TYPING_REFRESH_SECONDS = 7


@define
class UsageTotal:
    """The tokens that one inference has used so far."""

    input_tokens: int = 0
    output_tokens: int = 0

    def add(self, usage: Usage) -> None:
        self.input_tokens += usage.input_tokens
        self.output_tokens += usage.output_tokens


@frozen
class Presence:
    """Sends typing and lifecycle notifications to the servers whose grants allow them."""

    _registry: ServerRegistry
    _agent_name: str
    _typing_in: Counter[Destination] = field(factory=Counter, init=False)
    """How many turns are under way in each channel, since its threads share one indicator."""

    @asynccontextmanager
    async def typing(self, place: Place | None) -> AsyncIterator[None]:
        """Shows the agent as typing in a place during this block."""
        # The whole channel sees the indicator, which would reveal a private conversation.
        if place is None or place.audience is not None:
            yield
            return
        shown = False

        def start() -> None:
            nonlocal shown
            if not self._registry.why_unwritable(place.destination):
                shown = True
                self._type(place, "start")

        async def refresh() -> None:
            while True:
                await anyio.sleep(TYPING_REFRESH_SECONDS)
                start()

        start()
        self._typing_in[place.destination] += 1
        try:
            async with background(refresh):
                yield
        finally:
            self._typing_in[place.destination] -= 1
            if not self._typing_in[place.destination]:
                del self._typing_in[place.destination]
                if shown:
                    self._type(place, "stop")

    @contextmanager
    def lifecycle(self, inference_id: str, turn_index: int) -> Iterator[UsageTotal]:
        """Announces the start and the end of an inference.

        The end is sent only on the connections that were sent the start.
        """
        servers = self._registry.servers.values()
        told = [(each, each.connections) for each in servers if "inferenceLifecycle" in each.grant]
        about = {
            "inferenceId": inference_id,
            "conversationId": self._agent_name,
            "turnIndex": turn_index,
        }

        def tell(**phase: object) -> None:
            for server, connections in told:
                if server.connections == connections:
                    _notify(server, "inferenceLifecycle", "inference/lifecycle", about | phase)

        tell(phase="started")
        total = UsageTotal()
        try:
            yield total
        except BaseException as error:
            tell(phase="failed" if isinstance(error, Exception) else "aborted")
            raise
        usage = {"inputTokens": total.input_tokens, "outputTokens": total.output_tokens}
        tell(phase="completed", usage=usage)

    def _type(self, place: Place, op: str) -> None:
        if self._registry.granted(place.destination, "channels.typing"):
            params = {"channelId": place.channel_id, "op": op}
            _notify(
                self._registry.servers[place.server_id],
                "channels.typing",
                "channels/typing",
                params,
            )


def _notify(server: Server, capability: str, method: str, params: object) -> None:
    with suppress(NotSent):
        server.notify(capability, method, params)
