"""The server uploads any file that it can read, so the host keeps it to the operator's folders."""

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
    """The table `[plugins.discord]`."""

    upload_folders: tuple[Path, ...] = ()


def refusal(server: ServerInfo, call: ToolCall, settings: Settings) -> str | None:
    """Any tool's `files` are checked, so that a tool new to the server is covered too."""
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
    malformed = '`files` must be a list such as [{"path": "/folder/file.png"}]'
    if not isinstance(files, list | tuple):
        return malformed
    for file in files:
        if not isinstance(file, Mapping) or not isinstance(written := file.get("path"), str):
            return malformed
        path = Path(written)
        # The server has its own working directory, and applies ".." before it follows links.
        if not path.is_absolute() or ".." in path.parts:
            return f'{written!r:.200} is not an absolute path without ".."'
        # One answer for all that is left, which says nothing about files elsewhere.
        if not any(_is_file_in(path, folder) for folder in folders):
            return f"{written!r:.200} is not a file in an allowed folder"
    return None


def _is_file_in(path: Path, folder: Path) -> bool:
    try:
        str(path).encode()  # The server would read a lone surrogate as another character.
        real_path, real_folder = path.resolve(strict=True), folder.resolve(strict=True)
        # A link from outside, such as /proc/self/cwd, can lead the server somewhere else.
        starts_inside = path.is_relative_to(folder) or path.is_relative_to(real_folder)
        return starts_inside and real_folder in real_path.parents and real_path.is_file()
    except (OSError, ValueError, RuntimeError):  # Before Python 3.13, a loop is a RuntimeError.
        return False
