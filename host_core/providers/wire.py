"""The details of HTTP and JSON that do not depend on the API."""

import json
import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from typing import Any, TypeAlias

from host_core import ModelError

Json: TypeAlias = dict[str, Any]

_MAX_MESSAGE_LENGTH = 1000
_ONLY_WITH_TOOLS = ("tool_choice", "parallel_tool_calls")


def with_options(body: Mapping[str, Any], options: Mapping[str, Any]) -> Json:
    """An option about tools is left out of a request that offers none, such as a summary."""
    unusable = () if "tools" in body else _ONLY_WITH_TOOLS
    usable = {key: value for key, value in options.items() if key not in unusable}
    return _encodable({**body, **usable})


def _encodable(body: Json) -> Json:
    """Replaces what Python holds and UTF-8 JSON cannot: half of a surrogate pair, or NaN."""
    encoded = json.dumps(body, ensure_ascii=False, default=dict).encode(errors="replace")
    return dict(json.loads(encoded, parse_constant=str))


def failure_of(status: int, message: str, headers: Mapping[str, str]) -> ModelError:
    if status in (408, 409, 429) or status >= 500:
        return ModelError(message, "transient", _retry_after(headers))
    return ModelError(message)


def redacted(error: ModelError, key: str | None) -> ModelError:
    """A server may quote the key that it refuses, or answer with a whole page of HTML."""
    message = str(error).replace(key, "[API key]") if key else str(error)
    return ModelError(message[:_MAX_MESSAGE_LENGTH], error.kind, error.retry_after)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    seconds = math.nan
    with suppress(KeyError, ValueError):
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif headers["retry-after"].endswith("GMT"):
            seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
        else:
            seconds = float(headers["retry-after"])
    return max(seconds, 0) if math.isfinite(seconds) else None
