"""A run's figures and failures, and how a command prints them."""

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
    def __init__(self):
        self.figures = {}
        self.failures = {}

    def forbid(self, name, cases):
        """Counts something of which there must be none."""
        cases = list(cases)
        self.figures[name] = len(cases)
        if cases:
            self.failures[name] = cases[:EXAMPLES]

    @contextmanager
    def in_time(self, what):
        """A host that is stuck fails the run, and the audit still says what it left undone."""
        with anyio.move_on_after(PATIENCE_SECONDS) as waiting:
            yield waiting
        if waiting.cancelled_caught:
            self.failures.setdefault("timed out", []).append(what)


def run_and_print(run, **options):
    """The host's folder is kept if the run fails."""
    logging.disable(logging.WARNING)  # A stand-in warns of each connection that it refuses.
    folder, began = Path(tempfile.mkdtemp(prefix="mcpl-host-endurance-")), time.monotonic()
    print(*(f"{name} {value}" for name, value in options.items()), sep=", ", flush=True)
    report = anyio.run(lambda: run(folder, **options))
    for name, value in (report.figures | {"seconds": round(time.monotonic() - began)}).items():
        print(f"{name:<44}{value}")
    for name, cases in report.failures.items():
        print(f"FAILED: {name}", *cases, sep="\n    ")
    if report.failures:
        sys.exit(f"The host's log and data are in {folder}")
    shutil.rmtree(folder)
