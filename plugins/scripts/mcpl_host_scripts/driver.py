"""Steps a script in its worker, and answers all that it asks of the host.

Monty can drive a script itself, but its tasks for the script's calls would outlive the script.
Here each call runs in the script's own task, or in its task group.
"""

from collections.abc import Awaitable, Callable
from functools import partial

import anyio
from anyio.abc import TaskGroup
from pydantic_monty import (
    AsyncFunctionSnapshot,
    AsyncFutureSnapshot,
    AsyncMontySession,
    AsyncSnapshot,
    ExternalSettledResult,
    MontyComplete,
    MontyError,
)

from mcpl_host_scripts import prelude
from mcpl_host_scripts.script import CallFailed, Script
from mcpl_host_scripts.showing import pieces


async def drive(session: AsyncMontySession, script: Script) -> None:
    """None of the script's calls is running once this is over. Raises `MontyError`."""
    async with anyio.create_task_group() as tasks:
        try:
            ending: MontyComplete | MontyError = await _Driver(script, tasks).run(session)
        except MontyError as error:
            ending = error  # Raised here, it would leave in an exception group.
        tasks.cancel_scope.cancel()
    if isinstance(ending, MontyError):
        raise ending
    if (value := ending.output) is not None:
        script.write_value([value] if isinstance(value, str) else pieces(value))
    script.report.unawaited = await session.feed_run(
        prelude.UNAWAITED, print_callback=lambda stream, text: None
    )


class _Driver:
    def __init__(self, script: Script, tasks: TaskGroup) -> None:
        self._script, self._tasks = script, tasks
        self._settled: dict[int, ExternalSettledResult] = {}
        self._changed = anyio.Event()

    async def run(self, session: AsyncMontySession) -> MontyComplete:
        step = await session.feed_start(
            self._script.code,
            print_callback=lambda stream, text: self._script.write(text),
        )
        while not isinstance(step, MontyComplete):
            if isinstance(step, AsyncFunctionSnapshot):
                step = await self._answer(step)
            elif isinstance(step, AsyncFutureSnapshot):
                at = step.position
                self._script.waiting_at = at.start if at.filename == prelude.SCRIPT_FILE else None
                step = await step.resume(await self._any_of(step.pending_call_ids))
            else:
                step = await step.resume()  # An unknown name stays unknown.
        self._script.waiting_at = None
        return step

    async def _answer(self, step: AsyncFunctionSnapshot) -> AsyncSnapshot:
        name = step.function_name
        if step.is_os_function:
            if name == "asyncio.sleep":
                return await self._start(step, partial(anyio.sleep, *step.args))
            if name == "time.sleep":
                await anyio.sleep(*step.args)
                return await step.resume({"return_value": None})
            return await step.resume_not_handled()
        match step.args if name == prelude.CALL else None:
            case (str(tool), str(arguments)):
                return await self._call(step, tool, arguments)
        return await step.resume({"exception": NameError(f"name {name!r} is not defined")})

    async def _call(self, step: AsyncFunctionSnapshot, tool: str, arguments: str) -> AsyncSnapshot:
        try:
            work = self._script.admit(tool, arguments)
            if not step.allow_eager_await:
                return await self._start(step, work)
            # The script has nothing else to do, so one exchange with the worker serves for two.
            answer = await work()
        except CallFailed as error:
            # As a future, since only that way does Monty say where the script waits.
            self._settled[step.call_id] = _raising(error)
            return await step.resume({"future": ...})
        return await step.resume({"exc_type": "LookupError", "message": answer})

    async def _start(
        self, step: AsyncFunctionSnapshot, work: Callable[[], Awaitable[object]]
    ) -> AsyncSnapshot:
        self._tasks.start_soon(self._settle, step.call_id, work)
        return await step.resume({"future": ...})

    async def _settle(self, call_id: int, work: Callable[[], Awaitable[object]]) -> None:
        try:
            self._settled[call_id] = {"return_value": await work()}
        except CallFailed as error:
            self._settled[call_id] = _raising(error)
        self._changed.set()

    async def _any_of(self, call_ids: list[int]) -> dict[int, ExternalSettledResult]:
        awaited = set(call_ids)
        while not (ready := [each for each in self._settled if each in awaited]):
            self._changed = anyio.Event()
            await self._changed.wait()
        return {each: self._settled.pop(each) for each in ready}


def _raising(error: CallFailed) -> ExternalSettledResult:
    return {"exc_type": "RuntimeError", "message": str(error)}
