"""Blocking calls to the network, which must not hold up a host that is stopping."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future
from threading import Thread
from typing import TypeVar

T = TypeVar("T")


async def detached(work: Callable[[], T]) -> T:
    """Runs `work` in a daemon thread. The process would wait for one of anyio's or asyncio's."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    Thread(target=run, name="mcpl-host-semantic", daemon=True).start()
    return await asyncio.wrap_future(future)
