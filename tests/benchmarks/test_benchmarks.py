"""A smoke test that runs every benchmark at a tiny size. `make benchmark-smoke` runs it."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

BASELINES = (
    "a bare loop",
    "the official client",
    "bare SQLite",
    "a scan",
    "bare numpy",
    "the model alone",
    "a short queue",
    "one circle",
    "unrestricted",
    "two rooms by turns",
    "the earlier request",
    "a tenth as many",
)


@pytest.mark.benchmarks
def test_the_benchmarks_run_and_print_their_baselines():
    done = subprocess.run(
        [sys.executable, "-m", "benchmarks", "--shrink", "1000"],
        env=os.environ | {"PYTHONPATH": str(Path(__file__).parents[1])},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 0, done.stderr
    for baseline in BASELINES:
        assert f"{baseline}: " in done.stdout
