"""The tool `code_execution`, and the runner that owns a host's pool of workers."""

from collections import Counter
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack, suppress
from contextvars import ContextVar
from importlib import import_module
from itertools import count
from typing import TYPE_CHECKING, Any

import anyio
from attrs import evolve, frozen

from host_core import PluginContext, Round, RoutingMode, Tool, ToolArguments, ToolError
from mcpl_host_scripts.analysis import Analyzer
from mcpl_host_scripts.script import Report, Script
from mcpl_host_scripts.settings import Settings

if TYPE_CHECKING:
    from pydantic_monty import AsyncMonty

MAX_NESTING = 3
# The host's timeout for the tool is this much longer than a script's own, so that a script that
# runs out of time can still cancel its calls and report.
CLEANUP_SECONDS = 30

DESCRIPTION = (
    "Runs Python in a fresh sandbox with no files, network or environment. You get what it prints "
    'and its last expression. Call any of your tools as `await tools["name"]({{"arg": 1}})`: that '
    "gives the result's text (json.loads it if it is JSON) or raises RuntimeError. asyncio.gather "
    "overlaps calls; any unfinished at the end are cancelled. Imports: asyncio base64 bisect "
    "collections copy csv dataclasses datetime decimal functools hashlib itertools json math "
    "random re statistics time typing unicodedata, some only in part: asyncio has run, gather, "
    "sleep, wait and create_task. Missing: yield, del, async with, async for, super, exit, method "
    "decorators, subclassing built-ins (Exception too), asyncio.wait_for, Task.cancel, "
    "gather(return_exceptions=). Generator expressions are not lazy. "
    "Limits: {0.timeout_seconds:g} s, {0.max_calls} calls, "
    "{0.max_output_chars} characters of output."
)


@frozen(kw_only=True)
class _Arguments(ToolArguments):
    """The arguments of `code_execution`."""

    code: str


def script_tool(context: PluginContext, runner: "Runner") -> Tool:
    settings: Settings = context.settings
    analyzer = Analyzer(context)

    def code_of(arguments: Mapping[str, Any]) -> str:
        code = _Arguments.parse(arguments, ignore_unknown=True).code
        if len(code) > settings.max_code_chars:
            raise ToolError(settings.describe_exceeded("max_code_chars"))
        return code

    # A call that `run` will refuse neither delays prose nor sends.
    def delays_prose(arguments: Mapping[str, Any], mode: RoutingMode) -> bool:
        with suppress(ToolError):
            return analyzer.delays_prose(code_of(arguments), mode)
        return False

    def sends(arguments: Mapping[str, Any]) -> bool:
        with suppress(ToolError):
            return analyzer.sends(code_of(arguments))
        return False

    async def run(arguments: Mapping[str, Any], round: Round) -> str:
        try:
            code = code_of(arguments)
        except ToolError as error:
            raise ToolError(f"The script was not run: {error}.") from None
        report = await runner.run(code, round, analyzer.late_call_check(code, round.mode))
        report = evolve(report, tools_in_code=analyzer.tools_in(code))
        if report.failure:
            raise ToolError(report.text)
        return report.text

    return Tool(
        name="code_execution",
        description=DESCRIPTION.format(settings),
        input_schema=_Arguments.input_schema(),
        run=run,
        delays_prose=delays_prose,
        sends=sends,
        timeout_seconds=settings.timeout_seconds + CLEANUP_SECONDS,
    )


class Runner:
    """Runs one host's scripts. It loads Monty and opens the pool only for the first script."""

    def __init__(self, context: PluginContext) -> None:
        self._context = context
        self._settings: Settings = context.settings
        self._pool: AsyncMonty | None = None
        self._opening, self._closing = anyio.Lock(), AsyncExitStack()
        # Each turn has its own count, so that none can refuse another's scripts, or learn of them.
        self._running = Counter[int | None]()
        self._most_at_once = 0
        # The script whose tool call is running. A script's calls inherit this variable, so a nested
        # script finds its parent even if some other tool started it.
        self._caller: ContextVar[Script | None] = ContextVar("calling_script", default=None)

    async def stop_workers_on_exit(self) -> None:
        """Waits until the host stops, and then ends the workers."""
        try:
            await anyio.sleep_forever()
        finally:
            self._pool = None
            with anyio.CancelScope(shield=True):
                await self._closing.aclose()

    async def run(self, code: str, round: Round, is_too_late: Callable[[str], bool]) -> Report:
        """Runs a script. Raises `ToolError` if it is nested too deep, or its turn has too many."""
        settings, caller = self._settings, self._caller.get()
        numbers, depth = (caller.call_numbers, caller.depth + 1) if caller else (count(1), 1)
        if depth > MAX_NESTING:
            raise ToolError(f"The script was not run: scripts nest at most {MAX_NESTING} deep.")
        pool = self._pool or await self._open()
        turn_id = turn.id if (turn := self._context.turn) else None
        # The script is refused rather than queued, to avoid a deadlock: the running scripts may be
        # waiting for this one, or for prose that is itself waiting for this one.
        if self._running[turn_id] >= settings.max_running:
            exceeded = settings.describe_exceeded("max_running")
            raise ToolError(f"The script was not run: {exceeded}.")
        script = Script(code, settings, round, is_too_late, numbers, depth)
        token = self._caller.set(script)
        self._running[turn_id] += 1
        self._most_at_once = max(self._most_at_once, self._running.total())
        try:
            await _run_with_timeout(pool, script, self._most_at_once)
        finally:
            self._running -= Counter([turn_id])  # This also drops a count that reaches 0.
            self._caller.reset(token)
        return script.report

    async def _open(self) -> "AsyncMonty":
        async with self._opening:
            if self._pool is None:
                # The import runs in a thread, since it is slow enough to stall the host.
                sandbox = await anyio.to_thread.run_sync(import_module, f"{__package__}.sandbox")
                pool: AsyncMonty = sandbox.new_pool(self._settings)
                with anyio.CancelScope(shield=True):
                    await self._closing.enter_async_context(pool)
                self._pool = pool
            return self._pool


async def _run_with_timeout(pool: "AsyncMonty", script: Script, workers: int) -> None:
    from mcpl_host_scripts import sandbox

    with script.scope, anyio.move_on_after(script.settings.timeout_seconds) as clock:
        await sandbox.run(pool, script, workers)
    if clock.cancelled_caught:
        script.stop_at("timeout_seconds")
