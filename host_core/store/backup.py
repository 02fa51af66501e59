"""Copies a snapshot of the store. It works on any format, and beside a running host."""

import os
import sqlite3
from collections.abc import Callable
from contextlib import closing
from pathlib import Path
from tempfile import TemporaryDirectory

from host_core.store import database, integrity
from host_core.values.errors import HostError

PAGES_A_STEP = 2048


def copy(folder: Path, target: Path, progress: Callable[[int, int], object]) -> None:
    """Writes the copy to `target`, which appears only once the copy is complete and checked.

    `progress` receives the number of pages copied and the total.
    """
    if not (folder / database.FILE_NAME).exists():
        raise HostError(f"there is no store in {folder}, so there is nothing to back up")
    try:
        _refuse_if_taken(target)
        target.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        with TemporaryDirectory(dir=target.parent, prefix=".unfinished-backup-") as scratch:
            (unfinished := Path(scratch, database.FILE_NAME)).touch(mode=0o600)
            _copy(folder, unfinished, progress)
            _refuse_if_taken(target)
            unfinished.rename(target)
    except (OSError, sqlite3.Error) as error:
        cause = getattr(error, "strerror", None) or error
        raise HostError(f"cannot copy the store in {folder} to {target}: {cause}") from None


def _refuse_if_taken(target: Path) -> None:
    if os.path.lexists(target):
        raise HostError(f"{target} exists, and a backup overwrites nothing")


def _copy(folder: Path, to: Path, progress: Callable[[int, int], object]) -> None:
    with closing(database.connect_to_read(folder)) as source, closing(sqlite3.connect(to)) as copy:
        # Outside a read transaction, the copy would start again at each of the host's commits.
        source.execute("BEGIN")
        source.execute("SELECT 1 FROM sqlite_master").fetchall()
        source.backup(
            copy, pages=PAGES_A_STEP, progress=lambda _, left, pages: progress(pages - left, pages)
        )
        copy.execute("PRAGMA journal_mode = DELETE")  # One file, which opens on any medium.
        if found := integrity.find_damage(copy):
            raise sqlite3.DatabaseError(f"it is damaged ({found})")
