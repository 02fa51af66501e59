"""Runs a script in one of Monty's worker processes. Only this module loads Monty.

Monty pauses a script whenever it needs the host, and `_Driver` answers and resumes it. Monty has a
driver of its own, but the tasks that it starts for a script's calls would outlive the script. Here
each call runs in the script's own task or in its task group.
"""

from collections.abc import Awaitable, Callable, Iterable, Iterator
from functools import partial

import anyio
import pydantic_monty as monty
from anyio.abc import TaskGroup

from mcpl_host_scripts import prelude
from mcpl_host_scripts.script import CallFailed, Script, shortened
from mcpl_host_scripts.settings import Settings

SHOWN_FRAMES = 4
MAX_REPR_DEPTH = 32
MAX_REPR_NUMBER_BITS = 10_000
# Monty limits how often a script pauses. Besides tool calls, it counts each sleep, each unknown
# name and each refused file operation, so those need an allowance.
SPARE_PAUSES = 100_000
# The pool has room for this many turns' scripts. Beyond that, a script waits for a worker.
MOST_TURNS = 256


def new_pool(settings: Settings) -> monty.AsyncMonty:
    """Returns a pool that starts workers on demand. Monty gives each an empty environment."""
    return monty.AsyncMonty(min_processes=0, max_processes=MOST_TURNS * settings.max_running)


async def run(pool: monty.AsyncMonty, script: Script, workers: int) -> None:
    """Runs a script in a fresh session, and records any failure in the script's report.

    `workers` is the most that the pool can have started so far.
    """
    settings = script.settings
    limits: monty.ResourceLimits = {
        "max_feed_duration_secs": settings.compute_seconds,
        "max_memory": settings.max_memory_mb << 20,
        "max_suspensions": 2 * settings.max_calls + SPARE_PAUSES,
    }
    # If a worker died while idle, the prelude fails on it and the next worker is tried. Every
    # worker in the pool may have died, so there is one attempt more than there are workers.
    for attempts_left in reversed(range(workers + 1)):
        has_begun = False
        try:
            async with pool.checkout(limits=limits, os_policy={"sleep": "call_host"}) as session:
                await session.feed_run(prelude.SOURCE)
                has_begun = True
                await _drive(session, script)
            return
        except monty.MontyError as error:
            if has_begun or not attempts_left:
                _report_error(error, script)
                return


async def _drive(session: monty.AsyncMontySession, script: Script) -> None:
    """Runs a script to its end and writes its value, or raises `MontyError`.

    Either way, any of its calls that are still running are cancelled first.
    """
    ending: monty.MontyComplete | monty.MontyError
    async with anyio.create_task_group() as tasks:
        try:
            ending = await _Driver(script, tasks).run(session)
        except monty.MontyError as error:
            ending = error  # If it were raised here, the task group would wrap it in a group.
        tasks.cancel_scope.cancel()
    if isinstance(ending, monty.MontyError):
        raise ending
    if (value := ending.output) is not None:
        script.write_value([value] if isinstance(value, str) else _lazy_repr(value))
    script.report.unawaited = await session.feed_run(
        prelude.UNAWAITED, print_callback=lambda stream, text: None
    )


class _Driver:
    """Resumes a script each time it pauses for a tool call, a sleep or the result of a future."""

    def __init__(self, script: Script, tasks: TaskGroup) -> None:
        self._script, self._tasks = script, tasks
        self._settled: dict[int, monty.ExternalSettledResult] = {}
        self._changed = anyio.Event()

    async def run(self, session: monty.AsyncMontySession) -> monty.MontyComplete:
        step = await session.feed_start(
            self._script.code,
            print_callback=lambda stream, text: self._script.write(text),
        )
        while not isinstance(step, monty.MontyComplete):
            if isinstance(step, monty.AsyncFunctionSnapshot):
                step = await self._answer(step)
            elif isinstance(step, monty.AsyncFutureSnapshot):
                at = step.position
                self._script.waiting_at = at.start if at.filename == prelude.SCRIPT_FILE else None
                step = await step.resume(await self._any_of(step.pending_call_ids))
            else:
                step = await step.resume()  # It asks for an unknown name, which stays undefined.
        self._script.waiting_at = None
        return step

    async def _answer(self, step: monty.AsyncFunctionSnapshot) -> monty.AsyncSnapshot:
        """Answers a call to a function outside the sandbox. Only tools and sleeps are allowed."""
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

    async def _call(
        self, step: monty.AsyncFunctionSnapshot, tool: str, arguments: str
    ) -> monty.AsyncSnapshot:
        try:
            work = self._script.prepare_call(tool, arguments)
            if not step.allow_eager_await:
                return await self._start(step, work)
            # The script has nothing else to do, so the call is made now. Answering with its result
            # instead of a future saves one of two round trips to the worker.
            answer = await work()
        except CallFailed as error:
            # The error goes back as a future, since only then does Monty say which line awaits it.
            self._settled[step.call_id] = _as_runtime_error(error)
            return await step.resume({"future": ...})
        # The prelude catches this exception, and returns its message as the result.
        return await step.resume({"exc_type": "LookupError", "message": answer})

    async def _start(
        self, step: monty.AsyncFunctionSnapshot, work: Callable[[], Awaitable[object]]
    ) -> monty.AsyncSnapshot:
        """Starts the work in the background, and resumes the script with a future for it."""
        self._tasks.start_soon(self._settle, step.call_id, work)
        return await step.resume({"future": ...})

    async def _settle(self, call_id: int, work: Callable[[], Awaitable[object]]) -> None:
        try:
            self._settled[call_id] = {"return_value": await work()}
        except CallFailed as error:
            self._settled[call_id] = _as_runtime_error(error)
        self._changed.set()

    async def _any_of(self, call_ids: list[int]) -> dict[int, monty.ExternalSettledResult]:
        """Waits until at least one of these calls has ended, and returns the results so far."""
        awaited = set(call_ids)
        while not (ready := [each for each in self._settled if each in awaited]):
            self._changed = anyio.Event()
            await self._changed.wait()
        return {each: self._settled.pop(each) for each in ready}


def _as_runtime_error(error: CallFailed) -> monty.ExternalSettledResult:
    return {"exc_type": "RuntimeError", "message": str(error)}


def _report_error(error: monty.MontyError, script: Script) -> None:
    """Records an error from Monty as an exceeded limit, a broken sandbox or a script's error."""
    if isinstance(error, monty.MontyCrashedError) and error.timed_out:
        script.stop_at("compute_seconds")
    elif not isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError):
        script.fail(f"The script was stopped: its sandbox failed: {shortened(str(error), 500)}")
    elif (message := error.display("type-msg")).startswith("TimeoutError: feed time limit"):
        script.stop_at("compute_seconds")
    elif message.startswith("MemoryError") and "memory limit" in message:
        script.stop_at("max_memory_mb")
    else:
        where = _traceback_lines(error.traceback(), script)
        script.fail("\n".join(["The script failed:", *where, shortened(message, 2000)]))


def _traceback_lines(frames: list[monty.Frame], script: Script) -> list[str]:
    """Returns the last few lines of the script's own code in a traceback, with their numbers."""
    source = script.code.encode(errors="replace")
    numbers = [frame.line for frame in frames if frame.filename == prelude.SCRIPT_FILE]
    if not numbers and script.waiting_at is not None:
        # A call that fails inside `gather` has no frame in the script, so use the waiting line.
        numbers = [len(source[: script.waiting_at + 1].splitlines())]
    lines = dict(enumerate(source.splitlines(), 1))
    return [
        f"  line {number}: {shortened(lines.get(number, b'').decode().strip(), 200)}"
        for number in list(dict.fromkeys(numbers))[-SHOWN_FRAMES:]
    ]


def _lazy_repr(value: object, depth: int = 0) -> Iterator[str]:
    """Yields roughly `repr(value)`, piece by piece, so that the reader can stop early.

    A small value whose parts are shared can have a `repr` that is too large to build.
    """
    if depth > MAX_REPR_DEPTH:
        yield "..."
    elif isinstance(value, dict):
        yield from _joined("{", (_pair(*item, depth + 1) for item in value.items()), "}")
    elif isinstance(value, list | tuple | set | frozenset) and value:
        left, right = "[]" if isinstance(value, list) else "{}"
        if isinstance(value, tuple):
            left, right = "(", ",)" if len(value) == 1 else ")"
        yield from _joined(left, (_lazy_repr(each, depth + 1) for each in value), right)
    elif isinstance(value, monty.MontyClassProxy):
        yield from _joined(f"{value.name}(", [_lazy_repr(value.attributes, depth + 1)], ")")
    elif isinstance(value, int) and value.bit_length() > MAX_REPR_NUMBER_BITS:
        yield f"<a number of {value.bit_length():,} bits>"
    else:
        yield repr(value)


def _pair(key: object, value: object, depth: int) -> Iterator[str]:
    yield from _lazy_repr(key, depth)
    yield ": "
    yield from _lazy_repr(value, depth)


def _joined(left: str, parts: Iterable[Iterator[str]], right: str) -> Iterator[str]:
    yield left
    for index, part in enumerate(parts):
        if index:
            yield ", "
        yield from part
    yield right
