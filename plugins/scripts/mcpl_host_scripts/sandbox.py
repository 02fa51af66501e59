"""Monty's worker processes, and what it means when one refuses to go on."""

import pydantic_monty as monty

from mcpl_host_scripts import prelude
from mcpl_host_scripts.driver import drive
from mcpl_host_scripts.report import shortened
from mcpl_host_scripts.script import Script
from mcpl_host_scripts.settings import Settings

SHOWN_FRAMES = 4
SPARE_PAUSES = 100_000  # Monty also counts each sleep, unknown name and refused file.


def new_pool(settings: Settings) -> monty.AsyncMonty:
    """Monty starts each worker with an empty environment."""
    return monty.AsyncMonty(min_processes=0, max_processes=settings.max_running)


async def run(pool: monty.AsyncMonty, script: Script) -> None:
    settings = script.settings
    limits: monty.ResourceLimits = {
        "max_feed_duration_secs": settings.compute_seconds,
        "max_memory": settings.max_memory_mb << 20,
        "max_suspensions": 2 * settings.max_calls + SPARE_PAUSES,
    }
    # A worker that died while idle is found out by the prelude, and any number of them may have.
    for attempts_left in reversed(range(settings.max_running + 1)):
        has_begun = False
        try:
            async with pool.checkout(limits=limits, os_policy={"sleep": "call_host"}) as session:
                await session.feed_run(prelude.SOURCE)
                has_begun = True
                await drive(session, script)
            return
        except monty.MontyError as error:
            if has_begun or not attempts_left:
                _explain(error, script)
                return


def _explain(error: monty.MontyError, script: Script) -> None:
    if isinstance(error, monty.MontyCrashedError) and error.timed_out:
        script.stop_at("compute_seconds")
    elif not isinstance(error, monty.MontyRuntimeError | monty.MontySyntaxError):
        script.fail(f"The script was stopped: its sandbox failed: {shortened(str(error), 500)}")
    elif (message := error.display("type-msg")).startswith("TimeoutError: feed time limit"):
        script.stop_at("compute_seconds")
    elif message.startswith("MemoryError") and "memory limit" in message:
        script.stop_at("max_memory_mb")
    else:
        where = _lines_of(error.traceback(), script)
        script.fail("\n".join(["The script failed:", *where, shortened(message, 2000)]))


def _lines_of(frames: list[monty.Frame], script: Script) -> list[str]:
    source = script.code.encode(errors="replace")
    numbers = [frame.line for frame in frames if frame.filename == prelude.SCRIPT_FILE]
    if not numbers and script.waiting_at is not None:
        # A call that fails under `gather` has no frame in the script.
        numbers = [len(source[: script.waiting_at + 1].splitlines())]
    lines = dict(enumerate(source.splitlines(), 1))
    return [
        f"  line {number}: {shortened(lines.get(number, b'').decode().strip(), 200)}"
        for number in list(dict.fromkeys(numbers))[-SHOWN_FRAMES:]
    ]
