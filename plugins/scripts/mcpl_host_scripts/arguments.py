"""Reads a call's arguments as they come out of the sandbox, which is not trusted to check them."""

import json
import math
from typing import Any

from mcpl_host_scripts.settings import Settings

DEEPEST = 64


def parsed(text: str, settings: Settings) -> dict[str, Any]:
    """Raises `ValueError`."""
    if len(text) > settings.max_argument_chars:
        raise ValueError(settings.passed("max_argument_chars"))
    too_deep = ValueError(f"its arguments are nested more than {DEEPEST} deep")
    try:
        arguments = json.loads(text, parse_float=_finite, parse_constant=_finite)
    except RecursionError:
        raise too_deep from None
    if not isinstance(arguments, dict):
        raise ValueError("its arguments are not a JSON object")
    level: list[Any] = [arguments]
    for _ in range(DEEPEST):
        inside = (each.values() if isinstance(each, dict) else each for each in level)
        level = [value for values in inside for value in values if isinstance(value, dict | list)]
        if not level:
            return arguments
    raise too_deep


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"JSON has no {number}")
    return number
