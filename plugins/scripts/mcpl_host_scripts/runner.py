"""Runs one host's scripts. Nothing of Monty is loaded or started before the first."""

from collections.abc import Callable
from contextlib import AsyncExitStack
from contextvars import ContextVar
from importlib import import_module
from itertools import count
from typing import TYPE_CHECKING

import anyio

from host_core import Round, ToolError
from mcpl_host_scripts.report import Report
from mcpl_host_scripts.script import Script
from mcpl_host_scripts.settings import Settings

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty

DEEPEST = 3


class Runner:
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._pool: AsyncMonty | None = None
        self._opening, self._closing = anyio.Lock(), AsyncExitStack()
        self._running = 0
        # It reaches a script's calls, and so any script that they start, through whatever tool.
        self._caller: ContextVar[Script | None] = ContextVar("calling_script", default=None)

    async def keep_workers(self) -> None:
        """Ends the workers when the host stops."""
        try:
            await anyio.sleep_forever()
        finally:
            self._pool = None
            with anyio.CancelScope(shield=True):
                await self._closing.aclose()

    async def run(self, code: str, round: Round, is_too_late: Callable[[str], bool]) -> Report:
        settings, caller = self._settings, self._caller.get()
        numbers, depth = (caller.call_numbers, caller.depth + 1) if caller else (count(1), 1)
        if depth > DEEPEST:
            raise ToolError(f"The script was not run: scripts nest at most {DEEPEST} deep.")
        pool = self._pool or await self._open()
        # Never a queue: the running scripts may be waiting for this one, or for prose that is.
        if self._running >= settings.max_running:
            raise ToolError(f"The script was not run: {settings.passed('max_running')}.")
        script = Script(code, settings, round, is_too_late, numbers, depth)
        token = self._caller.set(script)
        self._running += 1
        try:
            await _run_in_time(pool, script)
        finally:
            self._running -= 1
            self._caller.reset(token)
        return script.report

    async def _open(self) -> "AsyncMonty":
        async with self._opening:
            if self._pool is None:
                # In a thread, since the import takes long enough to stall the host.
                sandbox = await anyio.to_thread.run_sync(import_module, f"{__package__}.sandbox")
                pool: AsyncMonty = sandbox.new_pool(self._settings)
                with anyio.CancelScope(shield=True):
                    await self._closing.enter_async_context(pool)
                self._pool = pool
            return self._pool


async def _run_in_time(pool: "AsyncMonty", script: Script) -> None:
    from mcpl_host_scripts import sandbox

    with script.scope, anyio.move_on_after(script.settings.timeout_seconds) as clock:
        await sandbox.run(pool, script)
    if clock.cancelled_caught:
        script.stop_at("timeout_seconds")
