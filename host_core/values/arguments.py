"""Derives a tool's input schema, and the parsing of its calls, from one attrs class."""

from collections.abc import Callable, Mapping
from functools import lru_cache
from types import NoneType, UnionType
from typing import Annotated, Any, Literal, Self, Union, get_args, get_origin, get_type_hints

import attrs

from host_core.values.errors import ToolError
from host_core.values.parsing import Invalid, parse, strict_converter

# For each Python type: its name in JSON Schema, and what an error calls one and several of them.
_SCALARS: dict[Any, tuple[str, str, str]] = {
    str: ("string", "a string", "strings"),
    int: ("integer", "a whole number", "whole numbers"),
    float: ("number", "a number", "numbers"),
    bool: ("boolean", "true or false", "true or false values"),
}


class ToolArguments:
    """The base of an attrs class that declares a tool's arguments, one to a field.

        @attrs.frozen(kw_only=True)
        class Roll(ToolArguments):
            sides: Annotated[int, "How many sides the die has."] = 6

    A field's type is `str`, `int`, `float`, `bool`, a `Literal` of strings, or a `list` of one of
    those, with or without `| None`. A field with no default is required. The model sees the
    field's name, less one trailing underscore, so `from_` declares the argument `from`.

    Further rules are attrs validators, or `__attrs_post_init__`. A field with a converter is given
    its value unchecked, which lets it accept more than its type says. Any of these refuses a call
    by raising `ValueError` or `ToolError`, whose message the model reads.
    """

    __slots__ = ()

    @classmethod
    def input_schema(cls) -> dict[str, Any]:
        """Returns the JSON Schema for `Tool.input_schema`."""
        arguments = _arguments_of(cls).values()
        return {
            "type": "object",
            "properties": {each.name: each.schema() for each in arguments},
            "required": [each.name for each in arguments if each.is_required],
        }

    @classmethod
    def parse(cls, arguments: Mapping[str, Any], *, ignore_unknown: bool = False) -> Self:
        """Checks a call's arguments, or raises a `ToolError` that names the wrong one.

        A null counts as left out, because models often write one. A blank string and an unknown
        argument are refused, because either could select a default by accident: a misspelt
        destination must not send a message to the default one.
        """
        declared = _arguments_of(cls)
        given = {name: value for name, value in arguments.items() if value is not None}
        if not ignore_unknown and (unknown := [name for name in given if name not in declared]):
            known = f"they are {', '.join(declared)}" if declared else "there are none"
            raise ToolError(f"{unknown[0]:.80} is not an argument here; {known}")
        values = {}
        for name, argument in declared.items():
            if name in given:
                values[argument.field.alias] = argument.check(given[name])
            elif argument.is_required:
                raise ToolError(f"{name} is missing")
        try:
            return cls(**values)
        except ValueError as error:
            # attrs' own validators pass the field and the value as further arguments.
            raise ToolError(str(error.args[0] if error.args else error)[:300]) from None


@attrs.frozen
class _Argument:
    """One field of a `ToolArguments` class. `kind` is its type without `Annotated` or `| None`."""

    name: str
    field: Any
    kind: Any
    description: str

    @property
    def is_required(self) -> bool:
        return self.field.default is attrs.NOTHING

    def schema(self) -> dict[str, Any]:
        described = {"description": self.description} if self.description else {}
        return _describe(self.kind)[0] | described

    def check(self, value: object) -> object:
        if self.field.converter:
            return value
        try:
            value = parse(_converter, value, self.kind)
        except Invalid:
            expected = _describe(self.kind)[1]
            raise ToolError(f"{self.name} must be {expected}, not {value!r:.80}") from None
        if isinstance(value, str) and not value.strip():
            raise ToolError(f"{self.name} is blank")
        return value


def _read_fields(cls: type) -> dict[str, _Argument]:
    """Reads a class's fields. Raises `TypeError` for a type that a tool's argument cannot have."""
    hints, found = get_type_hints(cls, include_extras=True), {}
    for field in (each for each in attrs.fields(cls) if each.init):
        name, (kind, description) = field.name.removesuffix("_"), _unwrap(hints.get(field.name))
        try:
            _describe(kind)
        except KeyError:
            raise TypeError(
                f"{cls.__name__}.{field.name} has the type {kind!r}. An argument is a str, int, "
                "float, bool, a Literal of strings, or a list of one of those"
            ) from None
        found[name] = _Argument(name, field, kind, description)
    return found


_arguments_of: Callable[[type], dict[str, _Argument]] = lru_cache(maxsize=256)(_read_fields)


def _unwrap(hint: Any) -> tuple[Any, str]:
    """Takes `Annotated` and `| None` off a type. Returns the bare type and its description."""
    if get_origin(hint) is Annotated:
        inner, *notes = get_args(hint)
        return _unwrap(inner)[0], " ".join(each for each in notes if isinstance(each, str))
    others = [each for each in get_args(hint) if each is not NoneType]
    if get_origin(hint) in (Union, UnionType) and len(others) == 1:
        return _unwrap(others[0])
    return hint, ""


def _describe(kind: Any) -> tuple[dict[str, Any], str, str]:
    """Returns a type's JSON Schema, and what an error calls one and several values of that type."""
    inner = get_args(kind)
    if get_origin(kind) is Literal and all(isinstance(each, str) for each in inner):
        choices = ", ".join(inner)
        return {"type": "string", "enum": list(inner)}, f"one of {choices}", f"any of {choices}"
    if get_origin(kind) is list:
        items, _, several = _describe(inner[0])
        return {"type": "array", "items": items}, f"a list of {several}", f"lists of {several}"
    name, one, several = _SCALARS[kind]
    return {"type": name}, one, several


def _whole_number(value: object, _: object) -> int:
    """JSON does not tell 5 from 5.0, so both are accepted."""
    if type(value) is int or (type(value) is float and value.is_integer()):
        return int(value)
    raise ValueError("expected a whole number")


_converter = strict_converter(forbid_extra_keys=True)
_converter.register_structure_hook(int, _whole_number)
