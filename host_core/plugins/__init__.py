"""Finds, loads and calls plugins. Nothing outside this package touches pluggy's manager."""
