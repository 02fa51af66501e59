"""Connects to a server for long enough to see what it offers, and takes no message from it."""

import logging
from collections.abc import Iterator
from contextlib import suppress
from functools import partial

import anyio
from attrs import define, field

from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.servers.connecting import attempt
from host_core.servers.recognition import recognise
from host_core.servers.registration import Registration
from host_core.servers.registry import Registry
from host_core.servers.server import Server
from host_core.servers.session import Session
from host_core.tasks import background
from host_core.values.capabilities import INCOMING, PUSH, REGISTER
from host_core.values.content import body_of
from host_core.values.parsing import Invalid
from host_core.wire import shapes
from host_core.wire.blocks import read_content
from host_core.wire.errors import UNAVAILABLE, RpcError, unknown_method
from host_core.wire.links import Link
from host_core.wire.peer import Call

FOR_CHANNELS_SECONDS = 3
"""Some register theirs only once they have logged in to their platform."""

_ONLY_A_CHECK = "This connection is only a check, and takes no messages"


@define
class Visit:
    """Afterwards the server has the tools, the channels and the offer that a host would see."""

    server: Server
    _registry: Registry
    _catalog: Catalog
    _hooks: Hooks
    failure: str | None = field(default=None, init=False)
    warnings: list[str] = field(factory=list, init=False)
    unasked: list[str] = field(factory=list, init=False)
    """The words of the messages that it sent all the same."""

    async def make(self) -> None:
        self.server.withheld = INCOMING, PUSH
        self.server.log.logger = _Notebook(self.warnings)
        self.failure = (await attempt(self.server, self._look_around))[0] or None

    async def _look_around(self, link: Link) -> str:
        """Why the connection ended, if it did so too soon."""
        server, ready, seen = self.server, anyio.Event(), anyio.CancelScope()
        session = Session(
            server, link, self._handle, self._hooks, partial(recognise, self._catalog)
        )

        async def leave() -> None:
            await ready.wait()
            with anyio.move_on_after(FOR_CHANNELS_SECONDS if REGISTER in server.grant else 0):
                await self._registry.changed.until(lambda: server.channels)
            seen.cancel()

        async with background(leave):
            with seen:
                return await session.run(ready.set, lambda change: None)
        return ""

    def _handle(self, server: Server, call: Call) -> object:
        registration = Registration(self._registry, self._hooks)
        match call.method:
            case "ping":
                return {}
            case "channels/register" | "channels/changed":
                server.grant.require(REGISTER)
                is_whole = call.method == "channels/register"
                return (registration.register if is_whole else registration.change)(server, call)
            case "channels/incoming" | "push/event":
                self.unasked += _words_in(call.params)
                raise RpcError(UNAVAILABLE, _ONLY_A_CHECK, {"refusal": "unavailable"})
        raise unknown_method(call.method)


def _words_in(params: object) -> Iterator[str]:
    batch = shapes.member(params, "messages")
    for message in batch if isinstance(batch, list) else [shapes.member(params, "payload")]:
        with suppress(Invalid):
            yield body_of(read_content(shapes.member(message, "content")))


class _Notebook(logging.Logger):
    """Keeps what a running host would log as a warning."""

    def __init__(self, lines: list[str]) -> None:
        super().__init__("check", logging.WARNING)
        self._lines = lines

    def handle(self, record: logging.LogRecord) -> None:
        line = record.getMessage()
        if line not in self._lines and _ONLY_A_CHECK not in line:
            self._lines.append(line)
