"""Keeps the host's files readable by their owner alone.

The data folder itself is left as it is, since the operator may keep other things there.
"""

import logging
import os
import stat
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

log = logging.getLogger("mcpl_host.store")

_OTHERS = stat.S_IRWXG | stat.S_IRWXO


def create_private(path: Path) -> None:
    """Creates an empty private file, unless the path exists."""
    with suppress(FileExistsError):
        os.close(os.open(path, os.O_CREAT | os.O_EXCL, 0o600))


def make_private(folder: Path, patterns: Iterable[str]) -> None:
    """Takes every permission from other users, for the paths that match. It skips links."""
    for path in (path for pattern in patterns for path in folder.glob(pattern)):
        try:
            if (mode := path.lstat().st_mode) & _OTHERS and not stat.S_ISLNK(mode):
                path.chmod(stat.S_IMODE(mode) & ~_OTHERS)
        except OSError as error:
            log.warning("cannot make %s private: %s", path, error.strerror)
