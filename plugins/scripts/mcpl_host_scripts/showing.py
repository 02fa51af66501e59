"""Writes out a script's value. A small one that shares its parts can have an endless `repr`."""

from collections.abc import Iterable, Iterator

from pydantic_monty import MontyClassProxy

DEEPEST = 32
LONGEST_NUMBER_BITS = 10_000


def pieces(value: object, depth: int = 0) -> Iterator[str]:
    """Much as `repr` would, but only as far as it is read."""
    if depth > DEEPEST:
        yield "..."
    elif isinstance(value, dict):
        yield from _joined("{", (_pair(*item, depth + 1) for item in value.items()), "}")
    elif isinstance(value, list | tuple | set | frozenset) and value:
        left, right = "[]" if isinstance(value, list) else "{}"
        if isinstance(value, tuple):
            left, right = "(", ",)" if len(value) == 1 else ")"
        yield from _joined(left, (pieces(each, depth + 1) for each in value), right)
    elif isinstance(value, MontyClassProxy):
        yield from _joined(f"{value.name}(", [pieces(value.attributes, depth + 1)], ")")
    elif isinstance(value, int) and value.bit_length() > LONGEST_NUMBER_BITS:
        yield f"<a number of {value.bit_length():,} bits>"
    else:
        yield repr(value)


def _pair(key: object, value: object, depth: int) -> Iterator[str]:
    yield from pieces(key, depth)
    yield ": "
    yield from pieces(value, depth)


def _joined(left: str, parts: Iterable[Iterator[str]], right: str) -> Iterator[str]:
    yield left
    for index, part in enumerate(parts):
        if index:
            yield ", "
        yield from part
    yield right
