"""The file that holds the jobs. The host and the command can both change it."""

import fcntl
import json
import os
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager
from pathlib import Path

import anyio
from attrs import Factory, asdict, define

from host_core import HostError
from mcpl_host_schedule.askers import Asker
from mcpl_host_schedule.job import Job, read_time, write_time
from mcpl_host_schedule.rate import Wake

FORMAT = 1
LOCK_SECONDS = 10


class StoreError(HostError):
    """The file cannot be read or written. The message never quotes what the file holds."""


class UnusableFile(StoreError):
    """The file is damaged or too new, which only the operator can put right."""


@define
class Contents:
    """The jobs, and the wakes that still count against their people's limits."""

    jobs: list[Job] = Factory(list)
    wakes: list[Wake] = Factory(list)

    def copy(self) -> "Contents":
        return Contents(list(self.jobs), list(self.wakes))


class Store:
    """Keeps the jobs in one JSON file, which each change replaces whole.

    So a reader needs no lock, a crash leaves either the old file or the new one, and nothing
    remains of a job that was removed.
    """

    def __init__(self, folder: Callable[[], Path]) -> None:
        self._folder = folder
        self._parsed: tuple[bytes | None, Contents] = None, Contents()

    @property
    def path(self) -> Path:
        return self._folder() / "jobs.json"

    async def read(self) -> Contents:
        return await anyio.to_thread.run_sync(self._read)

    @asynccontextmanager
    async def edit(self) -> AsyncIterator[Contents]:
        """Yields the contents under a lock, and saves them unless the block raises."""
        with ExitStack() as stack:
            await self._lock(stack)
            before = await self.read()
            yield (contents := before.copy())
            if contents != before:
                await anyio.to_thread.run_sync(self._write, contents)

    async def _lock(self, stack: ExitStack) -> None:
        try:
            lock = stack.enter_context(open(self.path.with_suffix(".lock"), "ab", opener=_private))  # noqa: SIM115
            with anyio.fail_after(LOCK_SECONDS):
                while not _try_to_lock(lock.fileno()):
                    await anyio.sleep(0.005)
            # A crash may have left an unfinished copy, with jobs that are about to be erased.
            self.path.with_suffix(".new").unlink(missing_ok=True)
        except TimeoutError:
            raise StoreError(f"{self.path} has been locked for {LOCK_SECONDS} seconds") from None
        except OSError as error:
            raise StoreError(f"cannot write {self.path}: {error.strerror}") from error

    def _read(self) -> Contents:
        try:
            raw = self.path.read_bytes()
        except FileNotFoundError:
            return Contents()
        except OSError as error:
            raise StoreError(f"cannot read {self.path}: {error.strerror}") from error
        if (parsed := self._parsed)[0] != raw:
            parsed = self._parsed = raw, self._parse(raw)
        return parsed[1].copy()

    def _parse(self, raw: bytes) -> Contents:
        try:
            data = json.loads(raw)
            if data["format"] > FORMAT:
                raise UnusableFile(f"{self.path} is from a newer mcpl-host-schedule. Upgrade it")
            wakes = [Wake(Asker(**w["asker"]), read_time(w["time"])) for w in data["wakes"]]
            return Contents(list(map(Job.from_json, data["jobs"])), wakes)
        except (ValueError, TypeError, KeyError) as error:
            where = f" at line {error.lineno}" if isinstance(error, json.JSONDecodeError) else ""
            raise UnusableFile(
                f"{self.path} is damaged{where}, and has been left as it is. Repair it, restore it "
                "from a backup, or move it away to start with no jobs"
            ) from None

    def _write(self, contents: Contents) -> None:
        jobs = ",\n".join(json.dumps(each.to_json()) for each in contents.jobs)
        wakes = ",\n".join(
            json.dumps({"asker": asdict(asker), "time": write_time(time)})
            for asker, time in contents.wakes
        )
        raw = f'{{"format": {FORMAT}, "jobs": [\n{jobs}\n], "wakes": [\n{wakes}\n]}}\n'.encode()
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
