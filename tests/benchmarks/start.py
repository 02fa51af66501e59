"""Measures how long `mcpl-host --help` takes, beside the start-up of Python itself."""

import statistics
import subprocess
import sys

from benchmarks.agents import MCPL_HOST
from benchmarks.figures import Figure, seconds

RUNS = 21


def measure(folder, scale):
    def median_ms(*command):
        runs = [seconds(subprocess.check_output, command) for _ in range(scale.of(RUNS) + 1)]
        return 1000 * statistics.median(runs[1:])

    took, python = median_ms(MCPL_HOST, "--help"), median_ms(sys.executable, "-c", "")
    yield Figure("mcpl-host --help", took, "ms", at_most=200)
    yield Figure("mcpl-host --help", took, "ms", "Python doing nothing", python)
