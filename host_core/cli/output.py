"""Prints the commands' results as lines, tables, progress bars or JSON.

Much of the text comes from strangers, so control characters are escaped before they can reach the
terminal. rich is slow to import, so it is imported only to draw on a terminal.
"""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from json import dumps

import click

from host_core.values.text import printable, printable_json

_MAX_PADDING = 60
"""The widest that a plain column is padded, so that one long cell does not stretch every row."""


def line(text: str = "", *, colour: str | None = None, stderr: bool = False) -> None:
    """Prints one line, to standard output unless `stderr` is set."""
    click.secho(printable(text), fg=colour, err=stderr)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    """Prints a table: with borders on a terminal, and as plain text into a pipe or a file."""
    cells = [[printable(cell) for cell in row] for row in rows]
    if title:
        click.secho(f"\n{printable(title)}", bold=True)
    if not sys.stdout.isatty():
        return _plain_table(headings, cells)
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(heading, overflow="fold") for heading in headings)
    grid = Table(*columns, show_lines=any("\n" in cell for row in cells for cell in row))
    for row in cells:
        grid.add_row(*map(Text, row))
    return Console().print(grid)


def _plain_table(headings: Sequence[str], rows: list[list[str]]) -> None:
    """Prints each row on one line, to suit grep. The last column is not padded."""
    rows = [list(headings), *([cell.replace("\n", " | ") for cell in row] for row in rows)]
    widths = [min(max(map(len, column)), _MAX_PADDING) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


@contextmanager
def progress(label: str) -> Iterator[Callable[[int, int | None], None]]:
    """Shows a progress bar if standard error is a terminal.

    Yields a function to call with the amount done and the total, or None if the total is unknown.
    """
    if not sys.stderr.isatty():
        yield lambda done, total: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(label, total=None)
        yield lambda done, total: bar.update(task, completed=done, total=total)


def json(value: object) -> None:
    _write(dumps(value, ensure_ascii=False, indent=2) + "\n")


def json_lines(items: Iterable[object]) -> None:
    for item in items:
        _write(dumps(item, ensure_ascii=False) + "\n")


def json_array(items: Iterable[object]) -> None:
    """Prints an array one item at a time, so that a long one need not fit in memory."""
    separator = "["
    for item in items:
        _write(f"{separator}\n{dumps(item, ensure_ascii=False)}")
        separator = ","
    _write("[]\n" if separator == "[" else "\n]\n")


def _write(text: str) -> None:
    """Writes JSON text as UTF-8, whatever the locale's encoding is."""
    sys.stdout.buffer.write(printable_json(text).encode(errors="backslashreplace"))
