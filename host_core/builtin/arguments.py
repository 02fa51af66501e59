"""Declares and checks the arguments of the built-in tools."""

from collections.abc import Mapping, Sequence
from typing import Any, TypeVar

from host_core import ToolError

T = TypeVar("T")

Arguments = Mapping[str, Any]

_KINDS: dict[type, str] = {
    str: "a string",
    bool: "true or false",
    int: "a whole number",
    list: "a list",
}


def schema(*required: str, **properties: Mapping[str, Any]) -> dict[str, Any]:
    return {"type": "object", "properties": properties, "required": list(required)}


def string(description: str) -> dict[str, str]:
    return {"type": "string", "description": description}


def optional(arguments: Arguments, name: str, kind: type[T]) -> T | None:
    """Null counts as left out. A blank string does not: it would pick a default by accident."""
    value = arguments.get(name)
    if value is not None and type(value) is not kind:
        raise ToolError(f"{name} must be {_KINDS[kind]}")
    if isinstance(value, str) and not value.strip():
        raise ToolError(f"{name} is blank")
    found: T | None = value
    return found


def required(arguments: Arguments, name: str, kind: type[T]) -> T:
    if (value := optional(arguments, name, kind)) is None:
        raise ToolError(f"{name} is missing")
    return value


def count(arguments: Arguments, name: str, default: int, most: int) -> int:
    """One that is too large is lowered."""
    value = arguments.get(name)
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if value is not None and (type(value) is not int or value < 0):
        raise ToolError(f"{name} must be a whole number, 0 or more, not {value!r:.80}")
    return default if value is None else min(value, most)


def choice(arguments: Arguments, name: str, choices: Sequence[str]) -> str:
    """The first is the default."""
    if (value := optional(arguments, name, str) or choices[0]) not in choices:
        raise ToolError(f"{name} must be one of {', '.join(choices)}")
    return value


def only(arguments: Arguments, *names: str) -> None:
    """A misspelt destination must not send words to the default one."""
    if strays := [
        name for name, value in arguments.items() if name not in names and value is not None
    ]:
        raise ToolError(f"{strays[0]:.80} is not an argument here; they are {', '.join(names)}")
