"""Runs a server as a child process, and links to it over its standard input and output."""

import math
import os
import shutil
import signal
from collections import deque
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import Process
from anyio.streams.stapled import StapledByteStream

from host_core.clock import deadline_in
from host_core.tasks import background
from host_core.wire.errors import LinkClosed
from host_core.wire.links import LineLink, Link

GRACE_SECONDS = 2
INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")

_DRAIN_SECONDS = 0.5
_LONGEST_LOG_LINE = 1 << 16


class CannotStart(Exception):
    """The command could not be run. The message says what the operator can do about it."""


@asynccontextmanager
async def spawn(
    command: Sequence[str],
    env: Mapping[str, str],
    folder: Path,
    log: Callable[[str], None],
    wait_hurried: Callable[[], Awaitable[None]] = anyio.sleep_forever,
    how_to_install: str = "",
) -> AsyncIterator[Link]:
    """Starts the process, and stops it when the block ends. `log` receives its standard error.

    If `wait_hurried` returns, the process is killed without the usual time to exit by itself.
    `how_to_install` goes into the error for a command that is not found.
    """
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    # In a session of its own, Ctrl-C reaches only the host, which then stops the child cleanly.
    with anyio.CancelScope(shield=True):
        try:
            process = await anyio.open_process(
                command, env=inherited | dict(env), cwd=folder, start_new_session=True
            )
        except OSError as error:
            raise CannotStart(_why_not_started(command[0], folder, error, how_to_install)) from None
    child = _Child(process, log)

    async def kill_if_hurried() -> None:
        await wait_hurried()
        await anyio.sleep(_DRAIN_SECONDS)
        child.signal_group(signal.SIGKILL)

    try:
        async with (
            background(child.log_stderr),
            background(child.watch),
            background(kill_if_hurried),
        ):
            try:
                yield child
            finally:
                with anyio.CancelScope(shield=True):
                    await child.stop()
    finally:
        await anyio.aclose_forcefully(process)


def _why_not_started(program: str, folder: Path, error: OSError, how_to_install: str) -> str:
    name = f"the command {program!r}"
    if not isinstance(error, FileNotFoundError):
        return f"{name} cannot be run: {error.strerror}"
    if shutil.which(folder / program if "/" in program else program):
        return f"{name} exists, but the interpreter that its first line names does not"
    if " " in program:
        return f"{name} was not found. Give the program and each argument as separate strings"
    advice = f"Install it, or give its full path in `command`. {how_to_install}"
    return f"{name} was not found. {advice.rstrip('. ')}"


class _Child:
    """A `Link` that closes when the process exits, and reports how it exited."""

    def __init__(self, process: Process, log: Callable[[str], None]) -> None:
        assert process.stdin and process.stdout and process.stderr
        self._process = process
        self._log = log
        self._pipes = LineLink(StapledByteStream(process.stdin, process.stdout))
        self._stderr = process.stderr
        self._last_lines: deque[str] = deque(maxlen=3)
        self._logged = anyio.Event()
        self._reading = anyio.CancelScope()
        self._signal_at = math.inf

    async def receive(self) -> bytes:
        self._reading = anyio.CancelScope(deadline=self._reading.deadline)
        try:
            with self._reading:
                return await self._pipes.receive()
        except LinkClosed as error:
            raise await self._explained(error) from None
        raise await self._explained(LinkClosed())

    async def send(self, frames: Sequence[bytes]) -> None:
        try:
            await self._pipes.send(frames)
        except LinkClosed as error:
            raise await self._explained(error) from None

    async def send_eof(self) -> None:
        self._begin_grace()
        await self._pipes.send_eof()

    async def watch(self) -> None:
        """Ends reading soon after the process exits, since its own children may keep the pipes
        open.
        """
        await self._process.wait()
        self._reading.deadline = deadline_in(_DRAIN_SECONDS)

    async def log_stderr(self) -> None:
        rest = b""
        async for data in self._stderr:
            *lines, rest = (rest + data).split(b"\n")
            if len(rest) > _LONGEST_LOG_LINE:
                lines, rest = [*lines, rest], b""
            for line in lines:
                self._log_line(line)
        self._log_line(rest)
        self._logged.set()

    async def stop(self) -> None:
        """Closes the process's input, then sends SIGTERM, then SIGKILL, waiting after each."""
        with anyio.CancelScope(deadline=self._begin_grace()):
            with suppress(Exception):
                await self.send_eof()
            await self._process.wait()
        # Signal the whole group, since a launcher such as npx leaves the real server running.
        self.signal_group(signal.SIGTERM)
        with anyio.move_on_after(GRACE_SECONDS):
            while self.signal_group(0):
                await anyio.sleep(0.02)
        self.signal_group(signal.SIGKILL)
        with anyio.move_on_after(_DRAIN_SECONDS):
            await self._logged.wait()

    def _begin_grace(self) -> float:
        """Returns the deadline for the process to exit by itself. The first call sets it."""
        self._signal_at = min(self._signal_at, deadline_in(GRACE_SECONDS))
        return self._signal_at

    async def _explained(self, error: LinkClosed) -> LinkClosed:
        """Adds the process's exit status and last lines of output to an error."""
        with anyio.move_on_after(_DRAIN_SECONDS):
            await self._process.wait()
            await self._logged.wait()
        if (status := self._process.returncode) is None:
            return error
        said = f", after saying: {' | '.join(self._last_lines)}" if self._last_lines else ""
        how = f"exited with status {status}" if status >= 0 else f"was killed by signal {-status}"
        return LinkClosed(f"it {how}{said}")

    def _log_line(self, line: bytes) -> None:
        if text := line.decode(errors="replace").rstrip():
            self._last_lines.append(text)
            self._log(text)

    def signal_group(self, number: int) -> bool:
        """Sends a signal to the process group. Returns whether any process was left in it."""
        try:
            os.killpg(self._process.pid, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True
