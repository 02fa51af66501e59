"""The signals that stop a running host."""

import signal
import sys
from collections.abc import Awaitable, Callable
from typing import TypeVar

T = TypeVar("T")


def exit_on_them() -> None:
    """For the time that the kernel takes to import, when there is nothing yet to stop."""
    for number in _stop_signals():
        signal.signal(number, lambda *_: sys.exit(0))


async def until_signalled(work: Callable[[], Awaitable[T]]) -> T | None:
    import logging

    import anyio

    from host_core.tasks import background

    scope = anyio.CancelScope()
    with anyio.open_signal_receiver(*_stop_signals()) as signals:

        async def watch() -> None:
            async for _ in signals:
                logging.getLogger("mcpl_host").info("stopping")
                scope.cancel()

        async with background(watch):
            with scope:
                return await work()
    return None


def _stop_signals() -> list[signal.Signals]:
    under_nohup = signal.getsignal(signal.SIGHUP) is signal.SIG_IGN
    return [signal.SIGINT, signal.SIGTERM, *([] if under_nohup else [signal.SIGHUP])]
