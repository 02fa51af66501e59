"""A separate program that runs a regular expression over the index, with limited time and memory.

A thread would not do, because `re` holds the interpreter's lock and cannot be interrupted.
"""

import json
import re
import resource
import signal
import sqlite3
import sys
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import islice

CPU_SECONDS = 2
"""The processor time allowed for compiling, and then for each `STRIDE` entries."""
STRIDE = 256
MEMORY_BYTES = 1 << 30


def main() -> object:
    job = json.load(sys.stdin)
    signal.alarm(job["seconds"])  # It times itself, so it cannot outlive a killed host.
    with suppress(ValueError, OSError):  # Not every system has this limit.
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    try:
        pattern = re.compile(job["pattern"], 0 if job["case_sensitive"] else re.IGNORECASE)
    except (re.error, ValueError, OverflowError, RecursionError) as error:
        return {"invalid": str(error)}
    address, setup = job["store"]
    rows = sqlite3.connect(address, uri=True).execute(setup).execute(job["sql"], job["parameters"])
    return {"hits": list(islice(_hits(pattern, rows), job["count"]))}


def _hits(pattern: re.Pattern[str], rows: Iterable[tuple[int, str]]) -> Iterator[object]:
    for number, (entry_id, text) in enumerate(rows):
        if not number % STRIDE:
            signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
        if found := pattern.search(text):
            yield entry_id, found.span()


if __name__ == "__main__":
    json.dump(main(), sys.stdout)
