"""Makes a server's tool schema acceptable. The server still checks the arguments that it gets."""

from collections.abc import Mapping
from typing import Any

from attrs import define, evolve

from host_core import ToolSpec

_COMBINATORS = ("allOf", "anyOf", "oneOf")
_NOT_AT_TOP_LEVEL = (*_COMBINATORS, "enum", "not")
_HOLD_NAMED_SCHEMAS = ("properties", "$defs", "definitions")
_HOLD_SCHEMAS = (*_COMBINATORS, "items", "prefixItems", "additionalProperties")


@define
class PlainTools:
    """Remembers the last that it made, since the tools seldom change between rounds."""

    _given: tuple[ToolSpec, ...] = ()
    _plain: tuple[ToolSpec, ...] = ()

    def of(self, tools: tuple[ToolSpec, ...]) -> tuple[ToolSpec, ...]:
        if tools and tools != self._given:
            self._plain = tuple(evolve(t, input_schema=_as_object(t.input_schema)) for t in tools)
            self._given = tools
        return self._plain if tools else ()


def _as_object(schema: Mapping[str, Any]) -> dict[str, Any]:
    """One plain object, with the properties of any alternatives that the schema offers."""
    properties: dict[str, Any] = {}
    branches = [branch for keyword in _COMBINATORS for branch in _list(schema.get(keyword))]
    for part in (*branches, schema):
        if isinstance(part, Mapping) and isinstance(part.get("properties"), Mapping):
            properties.update(part["properties"])
    plain = {key: value for key, value in schema.items() if key not in _NOT_AT_TOP_LEVEL}
    if not _list(plain.get("required")):
        plain.pop("required", None)
    return _with_items(plain | {"type": "object", "properties": properties})


def _with_items(schema: Mapping[str, Any]) -> dict[str, Any]:
    """JSON Schema lets an array leave out `items`. Not every API does."""
    complete = dict(schema)
    for keyword, value in schema.items():
        if keyword in _HOLD_SCHEMAS:
            complete[keyword] = _nested(value)
        elif keyword in _HOLD_NAMED_SCHEMAS and isinstance(value, Mapping):
            complete[keyword] = {name: _nested(each) for name, each in value.items()}
    if "array" in (schema.get("type"), *_list(schema.get("type"))):
        complete.setdefault("items", {})
    return complete


def _nested(value: object) -> object:
    if isinstance(value, list | tuple):
        return [_nested(each) for each in value]
    return _with_items(value) if isinstance(value, Mapping) else value


def _list(value: object) -> list[Any]:
    return list(value) if isinstance(value, list | tuple) else []
