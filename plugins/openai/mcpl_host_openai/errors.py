"""Decides what a failure means for the kernel. Servers agree on statuses, but not on wording."""

import re
from collections.abc import Mapping
from json import JSONDecodeError

from openai import APIConnectionError, APIError, APIStatusError

from host_core import Image, ModelError, Thinking
from host_core.providers import Rejection, failure_of

_NO_QUOTA = re.compile(r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded")
_TOO_LONG = re.compile(
    r"context[ _](length|window|size|limit)|(prompt|input) is too long|maximum model length"
)
_ABOUT_IMAGES = re.compile(r"image|multimodal")
_ABOUT_THINKING = re.compile(r"reasoning|thinking|signature|encrypted.content|'rs_")
_ABOUT_THE_REQUEST = re.compile(r"invalid|image|policy|mismatch")


def model_error(error: Exception) -> ModelError:
    match error:
        case ModelError():
            return error
        case APIStatusError():
            return _classified(error.status_code, error.body, error.response.headers)
        case APIConnectionError():
            cause = error.__cause__ or error
            return ModelError(f"The connection to the model failed: {cause!r}", "transient")
        case APIError():
            return reported(error.body)
        case JSONDecodeError():
            return ModelError("The model's reply was garbled.", "transient")
    return ModelError(f"The request to the model failed: {error!r}")


def reported(body: object) -> ModelError:
    """An error inside a stream arrives under status 200, so its code has to stand in for one."""
    fields = body if isinstance(body, Mapping) else {}
    code = str(fields.get("code"))
    if re.fullmatch(r"[45]\d\d", code):
        status = int(code)
    elif "rate_limit" in code:
        status = 429
    else:
        status = 400 if _ABOUT_THE_REQUEST.search(f"{code} {fields.get('type')}") else 500
    return _classified(status, body, {})


def _classified(status: int, body: object, headers: Mapping[str, str]) -> ModelError:
    explanation = body.get("message", body) if isinstance(body, Mapping) else body
    message = f"The model's API answered {status}: {explanation}"
    complaint = str(body).lower()
    if _NO_QUOTA.search(complaint):
        return ModelError(message)
    if status != 429 and _TOO_LONG.search(complaint):
        return ModelError(message, "context")
    if status == 413:
        return Rejection(ModelError(message, "context"), Image)
    failure = failure_of(status, message, headers)
    # For a model that cannot see, OpenRouter says 404 and llama.cpp says 500.
    if status in (400, 404, 422, 500):
        if _ABOUT_IMAGES.search(complaint):
            return Rejection(failure, Image)
        if _ABOUT_THINKING.search(complaint):
            return Rejection(failure, Thinking)
    return failure
