"""The command that runs the benchmarks and prints a table for each."""

import platform
import sqlite3
import tempfile
from pathlib import Path

import click

from benchmarks import (
    calls,
    circle_search,
    circle_turns,
    console,
    framing,
    history,
    intake,
    locomo,
    memory,
    remembering,
    repeats,
    scripts,
    semantic,
    side_by_side,
    start,
    turns,
    waiting,
)
from benchmarks.figures import Scale, show

BENCHMARKS = {
    "turn": turns.against_others,
    "calls": calls.measure,
    "intake": intake.measure,
    "crowd": turns.in_a_crowd,
    "memory": memory.measure,
    "help": start.measure,
    "history": history.measure,
    "semantic": semantic.measure,
    "scripts": scripts.measure,
    "side-by-side": side_by_side.measure,
    "queue": waiting.measure,
    "circles": circle_turns.measure,
    "circle-search": circle_search.measure,
    "framing": framing.measure,
    "repeats": repeats.measure,
    "remembering": remembering.measure,
    "locomo": locomo.measure,
    "console": console.measure,
}


@click.command()
@click.argument("names", nargs=-1, type=click.Choice(list(BENCHMARKS)))
@click.option("--nanobot", metavar="PYTHON", help="An interpreter that has nanobot-ai.")
@click.option("--shrink", default=1, help="Divide every size by this, for a rough look.")
@click.option("--keep", type=click.Path(path_type=Path), help="Keep the large stores here.")
@click.option(
    "--locomo", "data", type=click.Path(exists=True, path_type=Path), help="locomo10.json"
)
def main(names, nanobot, shrink, keep, data):
    """Runs the benchmarks with these NAMES, or all of them."""
    print(f"Python {platform.python_version()}, SQLite {sqlite3.sqlite_version}")
    with tempfile.TemporaryDirectory() as temporary:
        scale = Scale(
            shrink, stores=(keep or Path(temporary)).absolute(), nanobot=nanobot, locomo=data
        )
        for name in names or BENCHMARKS:
            (folder := Path(temporary, name)).mkdir(exist_ok=True)
            show(name, list(BENCHMARKS[name](folder, scale)))


main(prog_name="python -m benchmarks")
