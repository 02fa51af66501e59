"""Converts the values of `Control` to JSON and back, for the socket and for `--json`."""

import math
from collections.abc import Mapping
from datetime import datetime
from types import UnionType
from typing import Any

from attrs import has
from cattrs import Converter

from host_core.store.codec import add_block_types
from host_core.values import events
from host_core.values.events import Event
from host_core.values.parsing import MAX_NESTING
from host_core.values.places import Destination, Place, place_of

_PLACE_KEYS = ("server_id", "channel_id", "thread_id", "audience")
_EVENTS = {k.name: k for k in vars(events).values() if has(k) and issubclass(k, Event)}
_DEEPEST = MAX_NESTING - 10
"""A frame may be nested only so deep, and the value that it carries needs some levels around it."""


def to_json(value: object) -> Any:
    """Returns a value as plain JSON data. A place or a destination becomes one flat object."""
    return _plain(_converter.unstructure(value), _DEEPEST)


def from_json(data: object, kind: Any) -> Any:
    """Reads back what `to_json` made of a value of this type."""
    return _converter.structure(data, kind)


def _plain(value: object, depth: int) -> object:
    """Makes a value fit for JSON. A message's metadata and a call's arguments may not be."""
    if isinstance(value, Mapping):
        return {str(key): _plain(each, depth - 1) for key, each in value.items()} if depth else {}
    if isinstance(value, list | tuple | set | frozenset):
        return [_plain(each, depth - 1) for each in value] if depth else []
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    return value if isinstance(value, str | int | None) else str(value)


def _write_place(where: Place | Destination) -> dict[str, str | None]:
    return {key: getattr(place_of(where), key) for key in _PLACE_KEYS}


def _read_place(data: Any, kind: object) -> object:
    """Reads a place. Any other value that is allowed in its stead, such as None, is kept."""
    if not isinstance(data, dict):
        return data
    server_id, channel_id, thread_id, audience = (data[key] for key in _PLACE_KEYS)
    return Place(Destination(server_id, channel_id), thread_id, audience)


def _write_event(event: Event) -> dict[str, Any]:
    return {"name": event.name, **_converter.unstructure_attrs_asdict(event)}


def _read_event(data: dict[str, Any], _: object) -> object:
    kind = _EVENTS[data["name"]]
    return _converter.structure_attrs_fromdict(data, kind)


_converter = Converter()
add_block_types(_converter)
_converter.register_unstructure_hook(datetime, datetime.isoformat)
_converter.register_structure_hook(datetime, lambda text, _: datetime.fromisoformat(text))
for _kind in Place, Destination:
    _converter.register_unstructure_hook(_kind, _write_place)
_converter.register_structure_hook_func(
    lambda kind: kind is Place or (isinstance(kind, UnionType) and Place in kind.__args__),
    _read_place,
)
_converter.register_unstructure_hook_func(lambda kind: kind is Event, _write_event)
_converter.register_structure_hook_func(lambda kind: kind is Event, _read_event)
