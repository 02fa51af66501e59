"""The file that holds the notes. The host and the command can both change it."""

import fcntl
import json
import os
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import anyio

from host_core import HostError
from mcpl_host_notes.note import Note

FORMAT = 1
LOCK_SECONDS = 10


class StoreError(HostError):
    """The file cannot be read or written. The message never quotes what the file holds."""


class Store:
    """Keeps the notes in one JSON file, which each change replaces whole.

    So a reader needs no lock, a crash leaves either the old file or the new one, and nothing
    remains of a note that was removed.
    """

    def __init__(self, folder: Callable[[], Path]) -> None:
        self._folder = folder
        self._parsed: tuple[bytes | None, tuple[Note, ...]] = None, ()

    @property
    def path(self) -> Path:
        return self._folder() / "notes.json"

    async def read(self) -> tuple[Note, ...]:
        """Returns every note, oldest first.

        Every turn waits for this, and reading the small file is quicker than starting a thread.
        """
        try:
            raw = self.path.read_bytes()
        except FileNotFoundError:
            return ()
        except OSError as error:
            raise StoreError(f"cannot read {self.path}: {error.strerror}") from error
        if (parsed := self._parsed)[0] != raw:
            parsed = self._parsed = raw, await anyio.to_thread.run_sync(self._parse, raw)
        return parsed[1]

    @asynccontextmanager
    async def edit(self) -> AsyncIterator[list[Note]]:
        """Yields the notes under a lock, and saves the list unless the block raises."""
        with ExitStack() as stack:
            await self._lock(stack)
            notes = list(before := await self.read())
            yield notes
            if tuple(notes) != before:
                await anyio.to_thread.run_sync(self._write, tuple(notes))

    async def _lock(self, stack: ExitStack) -> None:
        try:
            lock = stack.enter_context(open(self.path.with_suffix(".lock"), "ab", opener=_private))  # noqa: SIM115
            with anyio.fail_after(LOCK_SECONDS):
                while not _try_to_lock(lock.fileno()):
                    await anyio.sleep(0.005)
            # A crash may have left an unfinished copy, with notes that are about to be erased.
            self.path.with_suffix(".new").unlink(missing_ok=True)
        except TimeoutError:
            raise StoreError(f"{self.path} has been locked for {LOCK_SECONDS} seconds") from None
        except OSError as error:
            raise StoreError(f"cannot write {self.path}: {error.strerror}") from error

    def _parse(self, raw: bytes) -> tuple[Note, ...]:
        try:
            data = json.loads(raw)
            if data["format"] > FORMAT:
                raise StoreError(f"{self.path} is from a newer mcpl-host-notes. Upgrade the plugin")
            return tuple(map(Note.from_json, data["notes"]))
        except (ValueError, TypeError, KeyError) as error:
            where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise StoreError(
                f"{self.path} is damaged{where}, and has been left as it is. Repair it, restore it "
                "from a backup, or move it away to start with no notes"
            ) from None

    def _write(self, notes: tuple[Note, ...]) -> None:
        lines = ",\n".join(json.dumps(each.to_json()) for each in notes)
        raw = f'{{"format": {FORMAT}, "notes": [\n{lines}\n]}}\n'.encode()
        new = self.path.with_suffix(".new")
        try:
            with open(new, "wb", opener=_private) as file:
                file.write(raw)
                file.flush()
                os.fsync(file.fileno())
            new.replace(self.path)
            folder = os.open(new.parent, os.O_RDONLY)
            try:
                os.fsync(folder)
            finally:
                os.close(folder)
        except OSError as error:
            raise StoreError(f"cannot write {self.path}: {error.strerror}") from error


def _private(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


def _try_to_lock(descriptor: int) -> bool:
    try:
        fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        return False
    return True
