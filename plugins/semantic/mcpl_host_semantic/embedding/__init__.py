"""Turns text into vectors. `local`, `download`, `endpoint` and `vectors` are slow to import."""
