"""Finishes the body of a request."""

import json
from collections.abc import Mapping
from functools import partial
from typing import Any

_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")


def with_options(body: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """`model.options` laid over `body`. Those about tools are left out if it has no `tools`."""
    unusable = () if "tools" in body else _ONLY_WITH_TOOLS
    return {**body, **{key: value for key, value in options.items() if key not in unusable}}


def as_json(body: Mapping[str, Any]) -> bytes:
    """What Python holds and UTF-8 JSON cannot is replaced: half of a surrogate pair, or NaN."""
    write = partial(json.dumps, ensure_ascii=False, separators=(",", ":"), default=dict)
    try:
        text = write(body, allow_nan=False)
    except ValueError:
        text = write(json.loads(write(body), parse_constant=str))
    return text.encode(errors="replace")
