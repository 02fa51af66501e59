"""Reads JSON objects so that no member can be passed over in silence."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, Self

from attrs import define, field

Table = dict[str, Any]

_NOT_FOR_TOML = re.compile("[\0\ud800-\udfff]")
_EDITORS_VARIABLE = re.compile(r"\$\{env:(\w+)\}")
_OTHER_PLACEHOLDER = re.compile(r"\$\{(?:\w+:(?!-)|workspaceFolder|userHome)")


class Unconvertible(ValueError):
    """The message names the file, and the member if one is at fault."""


@define
class Conversion:
    """`left` has each setting that was not carried over, or not as it was, and why."""

    tables: Table = field(factory=dict)
    left: dict[str, str] = field(factory=dict)


class Fields:
    """One object. Reading a member uses it up, and null counts as left out."""

    def __init__(self, value: object, file: str, left: dict[str, str], path: str = "") -> None:
        self._file, self._left, self._path = file, left, path
        if not isinstance(value, dict):
            raise self.error("", "expected an object")
        self._members = {key: each for key, each in value.items() if each is not None}

    def __contains__(self, key: str) -> bool:
        return key in self._members

    def __iter__(self) -> Iterator[str]:
        return iter(list(self._members))

    def peek(self, key: str) -> object:
        return self._members.get(key)

    def take(self, key: str) -> object:
        return self._members.pop(key, None)

    def text(self, key: str) -> str | None:
        value = self.take(key)
        return None if value is None else self._text(key, value)

    def texts(self, key: str) -> list[str] | None:
        if (value := self.take(key)) is None:
            return None
        return [self._text(key, each) for each in (value if isinstance(value, list) else [value])]

    def texts_by_name(self, key: str) -> dict[str, str]:
        inner = self.object(key)
        return {inner.checked(name): inner.text(name) or "" for name in inner}

    def number(self, key: str) -> int | None:
        value = self.take(key)
        if isinstance(value, str) and re.fullmatch("[0-9]{1,15}", value):
            value = int(value)
        if value is None:
            return None
        if isinstance(value, bool) or not isinstance(value, int | float) or not 1 <= value < 1e15:
            raise self.error(key, "expected a number, 1 or more")
        return int(value)

    def object(self, key: str) -> Self:
        return type(self)(self._members.pop(key, {}), self._file, self._left, self._path_to(key))

    def objects(self, key: str) -> list[Self]:
        if not isinstance(items := self._members.pop(key, []), list):
            raise self.error(key, "expected a list")
        paths = (f"{self._path_to(key)}[{index}]" for index in range(len(items)))
        return [type(self)(i, self._file, self._left, p) for i, p in zip(items, paths, strict=True)]

    def leave(self, key: str, why: str) -> None:
        """With no `key`, it is said of the whole object."""
        self._members.pop(key, None)
        self._left[self._name(key)] = why

    def leave_the_rest(self, reasons: Mapping[str, str] | None = None) -> None:
        for key in self:
            self.leave(key, (reasons or {}).get(key, "mcpl-host has no such setting"))

    def checked(self, name: str) -> str:
        """A member's name that will be a key in TOML."""
        if not name or _NOT_FOR_TOML.search(name):
            raise self.error(name, "that cannot be a name")
        return name

    def error(self, key: str, problem: str) -> Unconvertible:
        return Unconvertible(f"{self._name(key)}: {problem}")

    def _text(self, key: str, value: Any) -> str:
        if isinstance(value, list | dict) or value is None:
            raise self.error(key, "expected text")
        # People write ports, ids and flags without quotes.
        text = value if isinstance(value, str) else json.dumps(value)
        if _NOT_FOR_TOML.search(text):
            raise self.error(key, "holds a NUL character or half of a surrogate pair")
        if _OTHER_PLACEHOLDER.search(text := _EDITORS_VARIABLE.sub(r"${\1}", text)):
            self._left[self._name(key)] = "it holds an editor's placeholder. Write the value in"
        return text

    def _path_to(self, key: str) -> str:
        return ".".join(filter(None, (self._path, key)))

    def _name(self, key: str) -> str:
        return ": ".join(filter(None, (self._file, self._path_to(key))))
