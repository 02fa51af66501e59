"""Restricts uploads to the folders that the operator lists.

The server uploads any file that it can read, so the host checks each path before it makes the call.
"""

import logging
import os
from collections.abc import Mapping, Sequence
from pathlib import Path

from attrs import frozen

from host_core import ServerInfo, ToolCall

log = logging.getLogger("mcpl_host.discord")

_SETTING = "`upload_folders` in [plugins.discord]"


@frozen(kw_only=True)
class Settings:
    """The settings in `[plugins.discord]`."""

    upload_folders: tuple[Path, ...] = ()


def guard(server: ServerInfo, call: ToolCall, settings: Settings) -> str | None:
    """Returns the reason to refuse a call whose `files` are not allowed, or else None.

    Every tool is checked, not only the send tools, so that tools in later builds are covered too.
    """
    files, folders = call.arguments.get("files"), settings.upload_folders
    if files is None or not (problem := _problem(files, folders)):
        return None
    allowed = f"No file can be sent until the operator lists a folder under {_SETTING}"
    if folders:
        listed = ", ".join(map(os.path.realpath, folders))
        allowed = f"Files can be sent only from {listed} (the operator's {_SETTING})"
    reason = f"{problem}. {allowed}"
    log.warning("%s: refused %s: %s", server.id, call.server_tool, reason)
    return reason


def _problem(files: object, folders: Sequence[Path]) -> str | None:
    """Describes the first thing that is wrong with a `files` argument, if anything is."""
    malformed = '`files` must be a list such as [{"path": "/folder/file.png"}]'
    if not isinstance(files, list | tuple):
        return malformed
    for file in files:
        if not isinstance(file, Mapping) or not isinstance(written := file.get("path"), str):
            return malformed
        path = Path(written)
        # The server could resolve such a path to a different file, because it has its own working
        # directory, and applies ".." before it follows symbolic links.
        if not path.is_absolute() or ".." in path.parts:
            return f'{written!r:.200} is not an absolute path without ".."'
        # Every other problem gets the same message, which reveals nothing about files elsewhere.
        if not any(_is_file_in(path, folder) for folder in folders):
            return f"{written!r:.200} is not a file in an allowed folder"
    return None


def _is_file_in(path: Path, folder: Path) -> bool:
    """Returns whether a path is a regular file in the folder, both as written and resolved."""
    try:
        # This raises on a lone surrogate, which the server would read as a different character.
        str(path).encode()
        real_path, real_folder = path.resolve(strict=True), folder.resolve(strict=True)
        # A link outside the folder, such as /proc/self/cwd, may point elsewhere for the server.
        starts_inside = path.is_relative_to(folder) or path.is_relative_to(real_folder)
        return starts_inside and real_folder in real_path.parents and real_path.is_file()
    except (OSError, ValueError, RuntimeError):
        # Before Python 3.13, a loop of symbolic links raises RuntimeError.
        return False
