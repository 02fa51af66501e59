"""Decides what a failure means for the kernel. APIs agree on statuses, but not on wording."""

import math
import time
from collections.abc import Mapping
from contextlib import suppress
from email.utils import parsedate_to_datetime
from json import JSONDecodeError
from typing import Literal

from host_core import Image, ModelError, Thinking
from host_core.providers.rejections import Rejection

_MAX_MESSAGE_LENGTH = 1000


def failure_of(
    status: int,
    explanation: str,
    headers: Mapping[str, str],
    *,
    about: Literal["quota", "length", "images", "thinking"] | None = None,
) -> ModelError:
    """The error for an HTTP answer. `about` is what the provider makes of its wording.

    `quota` is fatal, and `length` means that the prompt was too long. After `images` or `thinking`,
    or status 413, `ResilientModel` asks again without those blocks. Otherwise 408, 409, 429 and 5xx
    are transient, with the delay that `headers` ask for. 400, 403, 422 and 451 are refusals, and
    the rest are fatal.
    """
    message = f"The model's API answered {status}: {explanation}"
    if about == "quota":
        return ModelError(message)
    if about == "length" and status != 429:  # A rate limit may advise a shorter prompt.
        return ModelError(message, "context")
    if status == 413:
        return Rejection(ModelError(message, "context"), Image)
    failure = ModelError(message, "refused" if status in (400, 403, 422, 451) else "fatal")
    if status in (408, 409, 429) or status >= 500:
        failure = ModelError(
            message, "transient", _retry_after(headers), may_be_refusal=status == 500
        )
    # For a model that cannot see, some servers say 404 and some say 500.
    if about in ("images", "thinking") and status in (400, 404, 422, 500):
        return Rejection(failure, Image if about == "images" else Thinking)
    return failure


def unexplained(error: Exception) -> ModelError:
    match error:
        case ModelError():
            return error
        case JSONDecodeError():
            return ModelError("The model's reply was garbled.", "transient")
    return ModelError(f"The request to the model failed: {error!r}")


def redacted(error: ModelError, key: str | None) -> ModelError:
    """A server may quote the key that it refuses, or answer with a whole page of HTML."""
    message = str(error).replace(key, "[API key]") if key else str(error)
    message = message[:_MAX_MESSAGE_LENGTH]
    return ModelError(message, error.kind, error.retry_after, may_be_refusal=error.may_be_refusal)


def _retry_after(headers: Mapping[str, str]) -> float | None:
    headers = {name.lower(): value for name, value in headers.items()}
    seconds = math.nan
    with suppress(KeyError, ValueError):
        if "retry-after-ms" in headers:
            seconds = float(headers["retry-after-ms"]) / 1000
        elif headers["retry-after"].endswith("GMT"):
            seconds = parsedate_to_datetime(headers["retry-after"]).timestamp() - time.time()
        else:
            seconds = float(headers["retry-after"])
    return max(seconds, 0) if math.isfinite(seconds) else None
