"""`mcpl-host run` and `mcpl-host chat`: run a host in this process until it is stopped."""

import gc
import linecache
import logging
import sys
from collections.abc import Awaitable, Callable
from pathlib import Path

import anyio
from attrs import evolve

from host_core.cli import logs, output
from host_core.cli.group import exit_status
from host_core.cli.signals import run_until_signal
from host_core.config import Config
from host_core.config.secrets import all_secrets
from host_core.config.sections import CommandRule, Globs
from host_core.host import Host, share_secrets
from host_core.plugins.discovery import enabled_names
from host_core.values.errors import HostError
from host_core.values.events import Event, TroubleBegan, TurnEnded
from host_core.values.text import printable


def run(path: Path, *, verbose: bool, log_format: str) -> None:
    _start(_serve, path, logging.DEBUG if verbose else logging.INFO, log_format)


def chat(path: Path, *, verbose: bool, log_format: str) -> None:
    _start(_chat, path, logging.DEBUG if verbose else logging.WARNING, log_format)


def _start(
    work: Callable[[Config, set[str]], Awaitable[None]], path: Path, level: int, log_format: str
) -> None:
    """Sets up logging, loads the configuration, and runs `work` until it ends or is stopped.

    With JSON logs, a fatal error is logged rather than printed, so that every line is JSON.
    """
    linecache.clearcache()  # attrs keeps a megabyte of its generated source there, for debuggers.
    logs.to_stderr(log_format, level, secrets := set[str]())
    try:
        secrets |= all_secrets(config := Config.load(path))
        anyio.run(work, config, secrets)
    except HostError as error:
        if log_format == "text":
            raise
        logging.getLogger("mcpl_host").critical("%s", error)
        sys.exit(exit_status(error))


async def _serve(config: Config, secrets: set[str]) -> None:
    host = share_secrets(Host(config), secrets)

    async def serve() -> None:
        async with host:
            # Exempt what start-up allocated from garbage collection. Otherwise each full
            # collection spends 50 ms walking the classes of the model's SDK.
            gc.freeze()
            await anyio.sleep_forever()

    await run_until_signal(serve, host.hurry)


async def _chat(config: Config, secrets: set[str]) -> None:
    """Runs a host with the terminal as a channel, until the input ends and the agent is idle."""
    from host_core.builtin.terminal import Terminal

    terminal = Terminal(config.agent.name, printable)
    # This rule goes first, so that wake rules that keep strangers out do not ignore the operator.
    operator = CommandRule(name="mcpl-host chat", server=Globs((terminal.name,)), action="now")
    config = evolve(config, wake=(operator, *config.wake))
    host = share_secrets(Host(config, plugins=[*enabled_names(config.source), terminal]), secrets)

    async def talk() -> None:
        events = host.events()
        async with host:
            if sys.stdin.isatty():
                output.line(f"Write to {config.agent.name}. Ctrl-D ends the chat.", stderr=True)
            await terminal.input_ended.wait()
            await host.wait_idle()
            if (status := await host.control.status()).paused_since and status.waiting:
                raise HostError("the agent is paused, and answers after `mcpl-host resume`")
        _require_an_answer([event async for event in events])

    await run_until_signal(talk, host.hurry)


def _require_an_answer(events: list[Event]) -> None:
    """Raises `HostError` if the chat ended with its last question unanswered."""
    for event in events:
        if isinstance(event, TroubleBegan) and event.kind == "damage":
            raise HostError(event.description)
    last = next((each for each in reversed(events) if isinstance(each, TurnEnded)), None)
    if last and last.is_paused:
        raise HostError(f"the last turn is paused, and resumes at the next start: {last.error}")
    if last and last.error:
        raise HostError("the last turn ended early")
