"""Runs one conversion in a worker process, and kills the process if it is late or cancelled."""

import json
import os
import sys
from collections.abc import Mapping
from contextlib import suppress
from subprocess import DEVNULL
from typing import Any

import anyio
from anyio.abc import Process

from mcpl_host_media.files import File
from mcpl_host_media.worker import Record

_COMMAND = (sys.executable, "-P", "-m", "mcpl_host_media.worker")
_CHUNK = 1 << 18
_MAX_OUTPUT_BYTES = 64 << 20

_FOR_PYTHON = ("PYTHONHOME", "PYTHONDONTWRITEBYTECODE", "LD_LIBRARY_PATH", "DYLD_LIBRARY_PATH")
_FOR_HTTP = ("HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "SSL_CERT_FILE", "SSL_CERT_DIR")


async def run_worker(
    file: File, options: Mapping[str, Any], *, seconds: float, memory_mb: int
) -> list[Record]:
    """Returns the records that a worker wrote for a file.

    If the worker did not finish, these are what it wrote until then, and the last has a `problem`.
    """
    job = {"kind": file.kind, "options": options, "seconds": seconds, "memory_mb": memory_mb}
    try:
        # In its own session, the worker does not get a Ctrl-C that was meant for the host.
        process = await anyio.open_process(
            _COMMAND, stderr=DEVNULL, env=_environment(file), start_new_session=True
        )
    except OSError as error:
        return [{"problem": f"the process that reads it could not start ({error.strerror})"}]
    output, status = bytearray(), None
    try:
        with anyio.move_on_after(seconds):
            await _send(process, job, file.data)
            status = await _receive(process, output)
    finally:
        with anyio.CancelScope(shield=True):
            with suppress(ProcessLookupError):
                process.kill()
            await process.aclose()
    # A worker that was stopped may have left half a line at the end.
    records: list[Record] = [json.loads(line) for line in output.split(b"\n")[:-1]]
    if status is None:
        records.append({"problem": f"reading it took more than {seconds:g} s"})
    elif status != 0:
        records.append({"problem": f"the process that reads it failed with status {status}"})
    return records


async def _send(process: Process, job: Mapping[str, Any], data: str) -> None:
    """Writes the job as one line, and then the file in pieces, so that it is never copied whole."""
    assert process.stdin
    # If the worker has already ended, its output or its status says why.
    with suppress(anyio.BrokenResourceError, anyio.ClosedResourceError, ConnectionError):
        await process.stdin.send(json.dumps(job).encode() + b"\n")
        for start in range(0, len(data), _CHUNK):
            await process.stdin.send(data[start : start + _CHUNK].encode("ascii", "replace"))
        await process.stdin.aclose()


async def _receive(process: Process, output: bytearray) -> int:
    """Adds all that the worker writes to `output`, and returns its exit status."""
    assert process.stdout
    async for chunk in process.stdout:
        output += chunk
        if len(output) > _MAX_OUTPUT_BYTES:
            output.clear()
            return 1
    return await process.wait()


def _environment(file: File) -> dict[str, str]:
    """Returns only the variables that a worker needs, so that it has none of the host's secrets."""
    wanted = _FOR_PYTHON + (_FOR_HTTP if file.kind == "audio" else ())
    return {name: value for name, value in os.environ.items() if name.upper() in wanted} | {
        "PYTHONPATH": os.pathsep.join(filter(None, sys.path)),
        # With an empty PATH, no library finds another program to give the file to.
        "PATH": "",
        # Threads reserve address space, which counts against the limit on memory.
        "MALLOC_ARENA_MAX": "1",
        "OPENBLAS_NUM_THREADS": "1",
    }
