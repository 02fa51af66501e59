"""Finishes the body of a request."""

import json
from collections.abc import Mapping
from typing import Any

_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")


def with_options(body: Mapping[str, Any], options: Mapping[str, Any]) -> dict[str, Any]:
    """A deep copy of `body` with `model.options` laid over it, fit to be sent as JSON.

    An option about tools is left out of a body without `tools`. What Python holds and UTF-8 JSON
    cannot is replaced: half of a surrogate pair, or NaN.
    """
    unusable = () if "tools" in body else _ONLY_WITH_TOOLS
    usable = {key: value for key, value in options.items() if key not in unusable}
    text = json.dumps({**body, **usable}, ensure_ascii=False, default=dict)
    return dict(json.loads(text.encode(errors="replace"), parse_constant=str))
