"""Finds the files of a workspace export, whether it is a zip or an unpacked folder."""

import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO, Any

from attrs import frozen

from host_core import exports

LISTS = ("channels.json", "groups.json", "mpims.json", "dms.json")
"""The files that list public channels, private channels, group DMs and DMs."""

# A zip raises `RuntimeError` for a file that is encrypted, or compressed in an unknown way.
READ_ERRORS = (OSError, ValueError, EOFError, RuntimeError, zipfile.BadZipFile, zlib.error)


@frozen
class Files:
    """An export's JSON files, by their paths from the folder that has its lists."""

    names: list[str]
    open: Callable[[str], IO[bytes]]

    def records(self, name: str) -> Iterator[Any]:
        """Yields the items of the list in one file."""
        is_empty = True
        with self.open(name) as file:
            for record in exports.parse(exports.chunks(file), "item"):
                is_empty = False
                yield record
        if is_empty:
            with self.open(name) as file:
                if next(exports.parse(exports.chunks(file)))[1] != "start_array":
                    raise ValueError("it is not a JSON list")


@contextmanager
def opened(path: Path) -> Iterator[Files]:
    """Opens an export. Raises one of `READ_ERRORS` if the path is not one."""
    if path.is_dir():
        top = _top_folder([each for name in LISTS for each in _glob(path, name, f"*/{name}")])
        names = _glob(path / top, "*.json", "*/*.json")
        yield Files(_visible(names), lambda name: (path / top / name).open("rb"))
        return
    with zipfile.ZipFile(path) as archive:
        # Some Windows programs write backslashes into a zip's paths.
        entries = {each.filename.replace("\\", "/"): each for each in archive.infolist()}
        top = _top_folder(list(entries))
        names = [each.removeprefix(top) for each in entries if each.startswith(top)]
        yield Files(_visible(names), lambda name: archive.open(entries[top + name]))


def _glob(folder: Path, *patterns: str) -> list[str]:
    found = (each for pattern in patterns for each in folder.glob(pattern))
    return [each.relative_to(folder).as_posix() for each in found]


def _top_folder(names: list[str]) -> str:
    """Returns the folder that has the lists, with a final slash unless it is the root."""
    tops = {
        name.removesuffix(each) for name in names for each in LISTS if _has_file_name(name, each)
    }
    if "" in tops:
        return ""
    if len(tops) != 1:
        raise ValueError("it must hold exactly one export, with a channels.json")
    return tops.pop()


def _has_file_name(path: str, name: str) -> bool:
    return path.rpartition("/")[2] == name


def _visible(names: list[str]) -> list[str]:
    """Returns the JSON files in order, without the hidden ones that macOS adds."""
    return sorted(
        name
        for name in names
        if name.endswith(".json") and "/." not in f"/{name}" and not name.startswith("__MACOSX/")
    )
