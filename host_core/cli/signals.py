"""Stops `run`, `chat` and `check` cleanly on SIGINT, SIGTERM or SIGHUP.

`--help` imports this module, so anyio and logging are imported only when needed.
"""

import signal
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


def exit_on_signal() -> None:
    """Makes a stop signal exit at once, with status 0.

    This covers the time spent importing the kernel, when there is nothing to shut down yet.
    """
    for number in _stop_signals():
        signal.signal(number, lambda *_: sys.exit(0))


async def run_until_signal(
    work: Callable[[], Awaitable[T]], hurry: Callable[[], None] = lambda: None
) -> T | None:
    """Returns the result of `work`, or cancels it and returns None if a stop signal arrives.

    A second signal calls `hurry`.
    """
    import logging

    import anyio

    from host_core.tasks import background

    scope = anyio.CancelScope()
    with anyio.open_signal_receiver(*_stop_signals()) as signals:

        async def watch() -> None:
            async for _ in signals:
                is_second = scope.cancel_called
                logging.getLogger("mcpl_host").info("stopping at once" if is_second else "stopping")
                hurry() if is_second else scope.cancel()

        async with background(watch):
            with scope:
                return await work()
    return None


def _stop_signals() -> list[signal.Signals]:
    """Returns the signals to stop on. SIGHUP is left out if it is ignored, as under nohup."""
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]
