"""Benchmarks that print each figure beside a baseline from the same run: `make benchmark`."""
