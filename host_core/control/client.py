"""The `Control` that embedders, plugins and commands are given. It finds the host at each call.

A call goes to a host in this process if that is running, or else over the socket to a host in
another process, or else to the store.
"""

import os
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import cache, partial
from pathlib import Path
from typing import Any, cast

import anyio

from host_core.clock import SYSTEM_CLOCK, Clock
from host_core.config.reading import Source
from host_core.control import socket
from host_core.control.stored import StoredControl
from host_core.plugins.catalog import Catalog
from host_core.store.database import StoreInUse, is_in_use
from host_core.values.control import Control
from host_core.values.errors import ConfigError, HostError
from host_core.values.turns import CurrentTurn

STARTING_SECONDS = 15
"""How long a call waits for a host that has locked its store, and is not listening yet."""

_READS = {
    *("status", "why", "context", "drafts", "approvals"),
    *("rooms", "transcript", "search", "recall", "summaries"),
}
"""These always read the store directly, so they work even if the host is stuck."""


def control_client(config: str | os.PathLike[str] = "mcpl-host.toml") -> Control:
    """Returns the `Control` of the agent that a configuration file describes.

    It keeps no connection open, so it goes on working when the host stops or starts. It needs only
    the file's `agent.data_dir`, and so none of the agent's secrets.
    """
    return client_for(Source.from_file(Path(config)), None)


def client_for(
    source: Source,
    plugin: str | None,
    in_process: Callable[[str | None], Control | None] = lambda plugin: None,
    clock: Clock = SYSTEM_CLOCK,
    current_turn: CurrentTurn | None = None,
    load_plugins: Callable[[], Catalog] | None = None,
) -> Control:
    """Returns a `Control` for a plugin, or with None for the operator."""
    load_plugins = load_plugins or cache(
        lambda: Catalog(source, partial(client_for, source), None, source.send_tools())
    )
    return cast(Control, _Client(source, plugin, in_process, clock, current_turn, load_plugins))


class _Client:
    """Has each method of `Control`, and passes the call on."""

    def __init__(
        self,
        source: Source,
        plugin: str | None,
        in_process: Callable[[str | None], Control | None],
        clock: Clock,
        current_turn: CurrentTurn | None,
        load_plugins: Callable[[], Catalog],
    ) -> None:
        self._load_plugins = load_plugins
        self._current_turn = current_turn if plugin else None
        self._source = source
        self._plugin = plugin
        self._in_process = in_process
        self._clock = clock

    def __dir__(self) -> list[str]:
        return list(socket.METHODS)

    def __getattr__(self, name: str) -> Callable[..., Awaitable[Any]]:
        if name not in socket.METHODS:
            raise AttributeError(f"Control has no method {name!r}")

        async def method(*args: object, **kwargs: object) -> Any:
            arguments = socket.METHODS[name].bind(self, *args, **kwargs).arguments
            del arguments["self"]
            turn = self._current_turn.get() if self._current_turn else None
            if (
                name == "wake"
                and turn
                and not turn.is_preview
                and arguments.get("asked_in_turn") is None
            ):
                arguments["asked_in_turn"] = turn.id
            return await self._call(name, arguments)

        return method

    async def _call(self, name: str, arguments: Mapping[str, Any]) -> Any:
        if live := self._in_process(self._plugin):
            return await getattr(live, name)(**arguments)
        folder = self._source.data_dir()
        stored = StoredControl(
            folder=folder,
            source=self._source_now,
            plugin=self._plugin,
            clock=self._clock,
            load_plugins=self._load_plugins,
        )
        if name in _READS:
            return await getattr(stored, name)(**arguments)
        give_up_at = self._clock.monotonic() + STARTING_SECONDS
        while self._clock.monotonic() < give_up_at:
            with suppress(socket.NotListening):
                return await socket.request(folder, self._plugin, name, arguments)
            if not is_in_use(folder):
                with suppress(StoreInUse):
                    return await getattr(stored, name)(**arguments)
            await anyio.sleep(0.05)
        raise HostError(
            f"a host is using {folder}, but does not listen on {socket.FILE_NAME}. It may still be "
            "starting, or be of an older version. Its log says if it could not make the socket"
        )

    def _source_now(self) -> Source:
        """Returns the file as it is now, or as it was if it has a mistake now."""
        with suppress(ConfigError):
            if self._source.path:
                (source := Source.from_file(self._source.path)).server_ids()
                return source
        return self._source
