"""Reads JSON settings in a way that lets no setting be dropped without a note to the operator."""

import json
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any, Self

from host_core.config.reading import read_text
from host_core.values.errors import ConfigError

# Patterns that start with this match whole strings as group 1, to leave their contents alone.
_STRING = r'("(?:[^"\\]++|\\.?)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_TRAILING_COMMA = re.compile(_STRING + r"|,(?=\s*+[]}])", re.DOTALL)
_NOT_FOR_TOML = re.compile("[\0\ud800-\udfff]")
_EDITORS_VARIABLE = re.compile(r"\$\{env:(\w+)\}")
_FOLDER_VARIABLE = re.compile(r"\$\{(workspaceFolder|workspaceFolderBasename|userHome)\}")
_OTHER_PLACEHOLDER = re.compile(r"\$\{(?:\w+:(?!-)|workspaceFolder|userHome)")


class Fields:
    """One JSON object, whose members are removed as they are read. Null counts as absent.

    Whatever remains at the end was not converted, and `skip_the_rest` says so in `notes`, which all
    the objects of one conversion share. A member of the wrong type raises a `ConfigError`.
    """

    def __init__(self, value: object, file: str, notes: dict[str, str], path: str = "") -> None:
        self._file, self._notes, self._path = file, notes, path
        if not isinstance(value, dict):
            raise self.error("", "expected an object")
        self._members = {key: each for key, each in value.items() if each is not None}

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._members))

    def peek(self, key: str) -> object:
        """Returns a member without removing it."""
        return self._members.get(key)

    def take(self, key: str) -> object:
        return self._members.pop(key, None)

    def text(self, key: str) -> str | None:
        value = self.take(key)
        return None if value is None else self._text(key, value)

    def texts(self, key: str) -> list[str] | None:
        """Takes a list of strings. A single string counts as a list of one."""
        if (value := self.take(key)) is None:
            return None
        return [self._text(key, each) for each in (value if isinstance(value, list) else [value])]

    def texts_by_name(self, key: str) -> dict[str, str]:
        inner = self.object(key)
        return {inner.valid_name(name): inner.text(name) or "" for name in inner}

    def number(self, key: str) -> int | None:
        """Takes a number of 1 or more, which may be quoted, and drops any fraction."""
        value = self.take(key)
        if isinstance(value, str) and re.fullmatch("[0-9]{1,15}", value):
            value = int(value)
        if value is None:
            return None
        if isinstance(value, bool) or not isinstance(value, int | float) or not 1 <= value < 1e15:
            raise self.error(key, "expected a number, 1 or more")
        return int(value)

    def object(self, key: str) -> Self:
        return self._child(self._members.pop(key, {}), self._path_to(key))

    def objects(self, key: str) -> list[Self]:
        if not isinstance(items := self._members.pop(key, []), list):
            raise self.error(key, "expected a list")
        return [self._child(item, f"{self._path_to(key)}[{i}]") for i, item in enumerate(items)]

    def skip(self, key: str, why: str) -> None:
        """Removes a member and notes why it was dropped or changed. "" means the whole object."""
        self._members.pop(key, None)
        self._notes[self._name(key)] = why

    def skip_the_rest(self, reasons: Mapping[str, str] | None = None) -> None:
        """Skips every member that has not been read, with its reason from `reasons` if any."""
        for key in self:
            self.skip(key, (reasons or {}).get(key, "mcpl-host has no such setting"))

    def valid_name(self, name: str) -> str:
        """Returns a member's name, or raises if it cannot be a key in TOML."""
        if not name or _NOT_FOR_TOML.search(name):
            raise self.error(name, "that cannot be a name")
        return name

    def error(self, key: str, problem: str) -> ConfigError:
        """Returns an error that names the file, and the member at fault unless `key` is ""."""
        return ConfigError(f"{self._name(key)}: {problem}")

    def _child(self, value: Any, path: str) -> Self:
        return type(self)(value, self._file, self._notes, path)

    def _text(self, key: str, value: Any) -> str:
        if isinstance(value, list | dict) or value is None:
            raise self.error(key, "expected text")
        # Numbers and booleans count as text, since people often leave ports and ids unquoted.
        text = value if isinstance(value, str) else json.dumps(value)
        if _NOT_FOR_TOML.search(text):
            raise self.error(key, "holds a NUL character or half of a surrogate pair")
        if _OTHER_PLACEHOLDER.search(text := _EDITORS_VARIABLE.sub(r"${\1}", text)):
            self._notes[self._name(key)] = "it holds an editor's placeholder. Write the value in"
        return text

    def _path_to(self, key: str) -> str:
        return ".".join(filter(None, (self._path, key)))

    def _name(self, key: str) -> str:
        return ": ".join(filter(None, (self._file, self._path_to(key))))


def read_object(path: Path, notes: dict[str, str], project: Path | None = None) -> Fields:
    """Reads a JSON file. Comments and trailing commas are allowed, because editors allow them.

    For an editor's file, `project` is the folder that `${workspaceFolder}` stands for.
    """

    def filled_in(value: object) -> object:
        if isinstance(value, list):
            return list(map(filled_in, value))
        if project is None or not isinstance(value, str):
            return value
        known = {"workspaceFolder": project, "workspaceFolderBasename": project.name}
        return _FOLDER_VARIABLE.sub(lambda found: str(known.get(found[1], "${HOME}")), value)

    def members(pairs: list[tuple[str, object]]) -> dict[str, object]:
        found: dict[str, object] = {}
        for key, value in pairs:
            if found.get(key, value) != value:
                why = "it is given twice in one object, and the last counts"
                notes[f"{path.name}: {key}"] = why
            found[key] = value
        return {key: filled_in(value) for key, value in found.items()}

    if not (text := read_text(path)).strip():
        raise ConfigError(f"{path}: the file is empty")
    # Comments and trailing commas become spaces, so that errors give the right line and column.
    for pattern in _COMMENT, _TRAILING_COMMA:
        text = pattern.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)
    try:
        value = json.loads(text, object_pairs_hook=members)
    except json.JSONDecodeError as error:
        where = f"at line {error.lineno}, column {error.colno}"
        found = text[error.pos : error.pos + 1]
        is_pasted = found == "`" or not found.isascii()
        stray = f", where there is a stray {found} (U+{ord(found):04X})" if is_pasted else ""
        raise ConfigError(f"{path}: not valid JSON: {error.msg} {where}{stray}") from None
    except (RecursionError, ValueError):
        raise ConfigError(f"{path}: nested too deeply, or a number is too long") from None
    return Fields(value, path.name, notes)
