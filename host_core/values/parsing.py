"""Turns outside data into attrs values, with errors that name the key."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set
from difflib import get_close_matches
from functools import partial
from types import GenericAlias
from typing import Any, Literal, TypeVar, get_args, get_origin

import attrs
from cattrs import Converter
from cattrs.cols import list_structure_factory, mapping_structure_factory
from cattrs.errors import ClassValidationError, ForbiddenExtraKeysError, IterableValidationError
from cattrs.gen import make_dict_structure_fn

T = TypeVar("T")

MAX_NESTING = 100
"""The deepest nesting accepted in outside data. Recursive code is safe well beyond it."""

_CHUNK = 100
_TABLE = (dict, Mapping)  # Checking for dict first is much faster.
_origin: Callable[[Any], Any] = get_origin
_KINDS = {str: "a string", bool: "true or false", int: "a whole number", float: "a number"}
_COLLECTIONS: dict[Any, type] = {
    list: list,
    tuple: tuple,
    set: set,
    frozenset: frozenset,
    Sequence: tuple,
    Set: frozenset,
}


class Invalid(ValueError):
    """Data does not have the shape asked for. Each line of the message is one problem."""


def suggestion(wrong: str, valid: Iterable[str], *, list_all: bool = True) -> str:
    """Returns the end of an error about a misspelling: the nearest valid name, or all of them."""
    choices = sorted(valid)
    if nearest := get_close_matches(wrong, choices, n=1):
        return f"; did you mean {nearest[0]!r}?"
    return f"; the choices are {', '.join(choices)}" if choices and list_all else ""


def is_too_deep(value: object) -> bool:
    """Whether lists and dicts are nested more than `MAX_NESTING` deep."""
    level: list[Iterable[object]] = [[value]]
    for _ in range(MAX_NESTING + 1):
        nested = [each for values in level for each in values if isinstance(each, (dict, list))]
        if not nested:
            return False
        level = [each.values() if isinstance(each, dict) else each for each in nested]
    return True


def strict_converter(*, forbid_extra_keys: bool) -> Converter:
    """Returns a converter that never coerces a value.

    By default, cattrs would read "no" as True, and "ab" as the list of "a" and "b".
    """
    converter = Converter(forbid_extra_keys=forbid_extra_keys)
    for kind in _KINDS:
        converter.register_structure_hook(kind, _primitive)
    converter.register_structure_hook_func(lambda kind: _origin(kind) is Literal, _choice)

    def lists(kind: Any) -> Callable[[Any, Any], Any]:
        as_list: Any = GenericAlias(list, get_args(kind)[0])
        items = list_structure_factory(as_list, converter)
        make = _COLLECTIONS[_origin(kind)]
        return lambda value, _: make(
            _shaped(list, "a list", partial(_in_chunks, items), value, kind)
        )

    def tables(kind: Any) -> Callable[[Any, Any], Any]:
        return partial(_shaped, _TABLE, "a table", mapping_structure_factory(kind, converter))

    def classes(kind: Any) -> Callable[[Any, Any], Any]:
        return partial(_shaped, _TABLE, "a table", make_dict_structure_fn(kind, converter))

    converter.register_structure_hook_factory(_is_sequence, lists)
    converter.register_structure_hook_factory(lambda t: _origin(t) in (dict, Mapping), tables)
    converter.register_structure_hook_factory(_is_class, classes)
    return converter


def parse(converter: Converter, data: object, kind: type[T], path: str = "") -> T:
    """Converts data to `kind`, or raises `Invalid`. Its message names keys starting from `path`."""
    try:
        return converter.structure(data, kind)
    except Exception as error:
        raise Invalid("\n".join(_problems(error, path))) from None


def _is_sequence(kind: Any) -> bool:
    origin = _origin(kind)
    return origin in _COLLECTIONS and (origin is not tuple or ... in get_args(kind))


def _is_class(kind: Any) -> bool:
    return isinstance(kind, type) and (attrs.has(kind) or hasattr(kind, "__dataclass_fields__"))


def _shaped(shape: Any, name: str, structure: Any, value: object, kind: Any) -> Any:
    """Checks that a value is a list or a table before cattrs converts it."""
    if not isinstance(value, shape):
        raise ValueError(f"expected {name}, not {_kind_of(value)}")
    return structure(value, kind)


def _in_chunks(structure: Any, value: list[object], kind: Any) -> list[object]:
    """Converts a list in chunks, and stops at the first chunk that has a wrong item.

    cattrs keeps an exception for every wrong item, and a hostile list can have a million.
    """
    items: list[object] = structure(value[:_CHUNK], kind)
    try:
        for start in range(_CHUNK, len(value), _CHUNK):
            items += structure(value[start : start + _CHUNK], kind)
    except IterableValidationError:
        raise ValueError(f"an item past the first {len(items)} is wrong") from None
    return items


def _primitive(value: Any, kind: type) -> Any:
    if type(value) is kind or (kind is float and type(value) is int):
        return value
    raise ValueError(f"expected {_KINDS[kind]}, not {_kind_of(value)}")


def _choice(value: object, kind: Any) -> object:
    if value not in (choices := get_args(kind)):
        raise ValueError(f"{value!r} is not valid{suggestion(str(value), map(str, choices))}")
    return value


def _kind_of(value: object) -> str:
    """Names a value's type for an error. The value is never quoted, because it may be a secret."""
    others = {list: "a list", dict: "a table", type(None): "null"}
    return (_KINDS | others).get(type(value), f"a {type(value).__name__}")


def _problems(error: BaseException, path: str) -> Iterator[str]:
    """Flattens cattrs' nested errors into one line for each wrong key."""
    prefix = f"{path}." if path else ""
    if isinstance(error, ClassValidationError):
        by_field, others = error.group_exceptions()
        for cause, field in by_field:
            yield from _problems(cause, prefix + field.name)
        for cause in others:
            yield from _problems(cause, path)
    elif isinstance(error, IterableValidationError):
        for cause, item in error.group_exceptions()[0]:
            step = f"{path}[{item.index}]" if isinstance(item.index, int) else prefix + item.index
            yield from _problems(cause, step)
    elif isinstance(error, ForbiddenExtraKeysError):
        known = getattr(error.cl, "__dataclass_fields__", None) or attrs.fields_dict(error.cl)
        for key in sorted(error.extra_fields):
            yield f"{prefix}{key}: unknown key{suggestion(key, known)}"
    else:
        problem = (
            "missing" if isinstance(error, KeyError) else error.args[0] if error.args else error
        )
        yield f"{path}: {problem}" if path else str(problem)
