"""Keeps a second host out of a data folder."""

import fcntl
from contextlib import suppress
from pathlib import Path
from typing import IO

import anyio

from host_core.values.errors import HostError

FILE_NAME = "lock"
PAUSES_SECONDS = (0, 0.01, 0.05, 0.2)
"""Since `is_held` has to hold it for a moment."""


async def take(file: IO[str]) -> None:
    """Until the file is closed."""
    for pause in PAUSES_SECONDS:
        await anyio.sleep(pause)
        with suppress(BlockingIOError):
            return fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
    raise HostError("another mcpl-host is using it")


def is_held(folder: Path) -> bool:
    try:
        with (folder / FILE_NAME).open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except OSError as error:
        return isinstance(error, BlockingIOError)
    return False
