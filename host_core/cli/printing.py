"""Writes listings. No text in them can steer the terminal."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from json import dumps

import click

from host_core.values.places import Destination, Place, place_of
from host_core.values.text import printable, printable_json

_WIDEST = 60


def line(text: str = "", *, colour: str | None = None, aside: bool = False) -> None:
    """An `aside` goes to standard error."""
    click.secho(printable(text), fg=colour, err=aside)


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], title: str = "") -> None:
    cells = [[printable(cell) for cell in row] for row in rows]
    if title:
        click.secho(f"\n{printable(title)}", bold=True)
    if not sys.stdout.isatty():  # Padding to the longest cell would bury the rest.
        return _plain(headings, cells)
    from rich.console import Console
    from rich.table import Column, Table
    from rich.text import Text

    columns = (Column(heading, overflow="fold") for heading in headings)
    grid = Table(*columns, show_lines=any("\n" in cell for row in cells for cell in row))
    for row in cells:
        grid.add_row(*map(Text, row))
    return Console().print(grid)


def _plain(headings: Sequence[str], rows: list[list[str]]) -> None:
    """One line to a row, for grep. The last column is not padded."""
    rows = [list(headings), *([cell.replace("\n", " | ") for cell in row] for row in rows)]
    widths = [min(max(map(len, column)), _WIDEST) for column in zip(*rows, strict=True)]
    for row in rows:
        click.echo("  ".join(map(str.ljust, row, widths)).rstrip())


@contextmanager
def progress(doing: str) -> Iterator[Callable[[int, int | None], None]]:
    """Shown on a terminal only. What it yields is told how much is done, and of how much."""
    if not sys.stderr.isatty():
        yield lambda done, whole: None
        return
    from rich.console import Console
    from rich.progress import Progress

    with Progress(console=Console(stderr=True), transient=True, redirect_stdout=False) as bar:
        task = bar.add_task(doing, total=None)
        yield lambda done, whole: bar.update(task, completed=done, total=whole)


def flat(where: Place | Destination | None) -> dict[str, str | None] | None:
    """For JSON."""
    keys = ("server_id", "channel_id", "thread_id", "audience")
    return {key: getattr(place_of(where), key) for key in keys} if where else None


def moment(time: str) -> str:
    """A stored time, to the second."""
    return f"{time[:10]} {time[11:19]}Z"


def gist(text: str, most: int = 200) -> str:
    return text if len(text) <= most else f"{text[:most]}… ({len(text):,} characters)"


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
