"""Reads the SDK's exceptions."""

import re
from typing import Literal

from anthropic import APIConnectionError, APIStatusError

from host_core import ModelError
from host_core.providers import failure_of

_WORDING: dict[Literal["quota", "length", "images", "thinking"], str] = {
    "quota": r"billing_error|spend_limit|credit balance",
    "length": r"prompt is too long|context[ _](limit|window|size|length)",
    "images": r"image",
    "thinking": r"thinking`? block|signature|content\.\d+\.thinking",
}

# An error inside a stream arrives under status 200, so its type has to stand in for one.
_STATUS_OF_TYPE: dict[str | None, int] = {
    "invalid_request_error": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "overloaded_error": 529,
}


def model_error(error: Exception) -> ModelError | None:
    match error:
        case APIStatusError():
            return _reported(error)
        case APIConnectionError():
            cause = error.__cause__ or error
            return ModelError(f"The connection to the model failed: {cause!r}", "transient")
    return None


def _reported(error: APIStatusError) -> ModelError:
    status = error.status_code
    if status == 200:
        status = _STATUS_OF_TYPE.get(error.type, 500)
    body = str(error.body)
    about = next((key for key, words in _WORDING.items() if re.search(words, body, re.I)), None)
    return failure_of(status, error.api_message or body, error.response.headers, about=about)
