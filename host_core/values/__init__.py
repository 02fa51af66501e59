"""Frozen values and errors that every layer shares. Nothing here does I/O."""
