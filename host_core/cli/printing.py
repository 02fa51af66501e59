"""Writes listings. No text in them can steer the terminal."""

import sys
from collections.abc import Iterable, Sequence
from json import dumps

from host_core.values.text import printable, printable_json


def table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    grid = Table(*(Column(heading, overflow="fold") for heading in headings), show_lines=True)
    for row in rows:
        grid.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(grid)


def json(value: object) -> None:
    _write(dumps(value, ensure_ascii=False, indent=2) + "\n")


def json_lines(items: Iterable[object]) -> None:
    for item in items:
        _write(dumps(item, ensure_ascii=False) + "\n")


def json_array(items: Iterable[object]) -> None:
    """One item at a time, however many there are."""
    lead = "["
    for item in items:
        _write(f"{lead}\n{dumps(item, ensure_ascii=False)}")
        lead = ","
    _write("[]\n" if lead == "[" else "\n]\n")


def _write(text: str) -> None:
    """JSON is UTF-8, whatever the locale."""
    sys.stdout.buffer.write(printable_json(text).encode(errors="backslashreplace"))
