"""`run` and `chat`."""

import logging
import sys
from collections.abc import Awaitable, Callable, Collection
from functools import partial
from pathlib import Path

import anyio
import click
from attrs import evolve

from host_core.cli.signals import stop_signals
from host_core.config import Config
from host_core.config.secrets import all_secrets
from host_core.config.sections import Globs, WakeRule
from host_core.host import Host
from host_core.plugins.discovery import picked_names
from host_core.tasks import background
from host_core.values.errors import HostError
from host_core.values.events import TurnEnded
from host_core.values.text import printable, redacted


class _Formatter(logging.Formatter):
    def __init__(self, secrets: Collection[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        # Indented, so that no text can pass for a line of the log's own.
        return printable(redacted(super().format(record), self._secrets)).replace("\n", "\n    ")


def run(path: Path, *, verbose: bool) -> None:
    config = Config.load(path)
    _log_to_stderr(config, logging.DEBUG if verbose else logging.INFO)

    async def serve() -> None:
        async with Host(config):
            await anyio.sleep_forever()

    anyio.run(_until_signalled, serve)


def chat(path: Path, *, verbose: bool) -> None:
    config = Config.load(path)
    _log_to_stderr(config, logging.DEBUG if verbose else logging.WARNING)
    anyio.run(_until_signalled, partial(_chat, config))


async def _chat(config: Config) -> None:
    from host_core.builtin.terminal import Terminal

    terminal = Terminal(config.agent.name, printable)
    # Rules that keep strangers out are not meant for the operator.
    operator = WakeRule(server=Globs((terminal.name,)), action="now")
    config = evolve(config, wake=(operator, *config.wake))
    host = Host(config, plugins=[*picked_names(config.source), terminal])
    events = host.events()
    async with host:
        if sys.stdin.isatty():
            click.echo(f"Write to {config.agent.name}. Ctrl-D ends the chat.", err=True)
        await terminal.input_ended.wait()
        await host.wait_idle()
    errors = [event.error async for event in events if isinstance(event, TurnEnded)]
    if errors and errors[-1]:
        raise HostError("the last turn ended early")


async def _until_signalled(work: Callable[[], Awaitable[None]]) -> None:
    scope = anyio.CancelScope()
    with anyio.open_signal_receiver(*stop_signals()) as signals:

        async def watch() -> None:
            async for _ in signals:
                logging.getLogger("mcpl_host").info("stopping")
                scope.cancel()

        async with background(watch):
            with scope:
                await work()


def _log_to_stderr(config: Config, level: int) -> None:
    handler = logging.StreamHandler()
    handler.setFormatter(_Formatter(all_secrets(config)))
    # Libraries stay at WARNING: below it, HTTP clients log their requests.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("mcpl_host").setLevel(level)
