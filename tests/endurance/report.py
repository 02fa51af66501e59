"""Collects and prints the figures and failures of an endurance run."""

import logging
import shutil
import sys
import tempfile
import time
from contextlib import contextmanager
from pathlib import Path

import anyio

from endurance.process import PATIENCE_SECONDS

EXAMPLES = 5


class Report:
    """The figures of one run, and a few examples of each kind of failure."""

    def __init__(self):
        self.figures = {}
        self.failures = {}

    def forbid(self, name, cases):
        """Records the number of `cases` as a figure, and fails the run if there are any."""
        cases = list(cases)
        self.figures[name] = len(cases)
        if cases:
            self.failures[name] = cases[:EXAMPLES]

    def require(self, name, cases):
        """Records the number of `cases` as a figure, and fails the run if there are none."""
        self.figures[name] = len(list(cases))
        if not self.figures[name]:
            self.failures.setdefault("never exercised", []).append(name)

    @contextmanager
    def in_time(self, what):
        """Cancels the block if it takes too long, and records `what` as a failure.

        It does not raise, so that the audit can still report what a stuck host left undone.
        """
        with anyio.move_on_after(PATIENCE_SECONDS) as waiting:
            yield waiting
        if waiting.cancelled_caught:
            self.failures.setdefault("timed out", []).append(what)


def run_and_print(run, **options):
    """Calls `run` with a new folder and prints its report. Keeps the folder if the run fails."""
    logging.disable(logging.WARNING)  # A stand-in logs each connection that it refuses.
    folder, began = Path(tempfile.mkdtemp(prefix="mcpl-host-endurance-")), time.monotonic()
    print(*(f"{name} {value}" for name, value in options.items()), sep=", ", flush=True)
    report = anyio.run(lambda: run(folder, **options))
    for name, value in (report.figures | {"seconds": round(time.monotonic() - began)}).items():
        print(f"{name:<48}{value}")
    for name, cases in report.failures.items():
        print(f"FAILED: {name}", *cases, sep="\n    ")
    if report.failures:
        sys.exit(f"The host's log and data are in {folder}")
    shutil.rmtree(folder)
