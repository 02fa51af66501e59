"""Runs a server as a child process."""

import os
import signal
from collections.abc import AsyncIterator, Callable, Mapping, Sequence
from contextlib import asynccontextmanager, suppress
from pathlib import Path

import anyio
from anyio.abc import ByteReceiveStream, Process
from anyio.streams.stapled import StapledByteStream

from host_core.tasks import background
from host_core.wire.links import LineLink, Link

GRACE_SECONDS = 2
INHERITED = ("HOME", "LANG", "LC_ALL", "LOGNAME", "PATH", "SHELL", "TERM", "TMPDIR", "TZ", "USER")
_LONGEST_LOG_LINE = 1 << 16


class _ChildLink(LineLink):
    stdin_closed_at: float | None = None

    async def send_eof(self) -> None:
        self.stdin_closed_at = self.stdin_closed_at or anyio.current_time()
        await super().send_eof()


@asynccontextmanager
async def spawn(
    command: Sequence[str], env: Mapping[str, str], folder: Path, log: Callable[[str], None]
) -> AsyncIterator[Link]:
    inherited = {name: os.environ[name] for name in INHERITED if name in os.environ}
    # In a session of its own, Ctrl-C reaches only the host, which then stops it in good order.
    with anyio.CancelScope(shield=True):
        process = await anyio.open_process(
            command, env=inherited | dict(env), cwd=folder, start_new_session=True
        )
    assert process.stdin and process.stdout and process.stderr
    link, stderr = _ChildLink(StapledByteStream(process.stdin, process.stdout)), process.stderr
    logged = anyio.Event()
    try:
        async with background(lambda: _log_lines(stderr, log, logged)):
            try:
                yield link
            finally:
                with anyio.CancelScope(shield=True):
                    await _stop(process, link)
                    with anyio.move_on_after(GRACE_SECONDS):
                        await logged.wait()
    finally:
        await anyio.aclose_forcefully(process)


async def _stop(process: Process, link: _ChildLink) -> None:
    closed_at = link.stdin_closed_at or anyio.current_time()
    with anyio.CancelScope(deadline=closed_at + GRACE_SECONDS):
        with suppress(Exception):
            await link.send_eof()
        await process.wait()
    # The whole group, since a launcher such as npx leaves the real server behind.
    _signal_group(process, signal.SIGTERM)
    with anyio.move_on_after(GRACE_SECONDS):
        await process.wait()
    _signal_group(process, signal.SIGKILL)


def _signal_group(process: Process, number: signal.Signals) -> None:
    with suppress(ProcessLookupError, PermissionError):
        os.killpg(process.pid, number)


async def _log_lines(
    stream: ByteReceiveStream, log: Callable[[str], None], finished: anyio.Event
) -> None:
    rest = b""
    async for data in stream:
        *lines, rest = (rest + data).split(b"\n")
        if len(rest) > _LONGEST_LOG_LINE:
            lines, rest = [*lines, rest], b""
        for line in lines:
            log(line.decode(errors="replace").rstrip())
    if rest:
        log(rest.decode(errors="replace"))
    finished.set()
