"""Decides what a failure means for the kernel."""

import re
from json import JSONDecodeError

from anthropic import APIConnectionError, APIStatusError

from host_core import Image, ModelError, Thinking
from host_core.providers import Rejection, failure_of

_NO_QUOTA = re.compile(r"billing_error|spend_limit|credit balance")
_TOO_LONG = re.compile(r"prompt is too long|context[ _](limit|window|size|length)")
_ABOUT_THINKING = re.compile(r"thinking`? block|signature|content\.\d+\.thinking")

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


def model_error(error: Exception) -> ModelError:
    match error:
        case ModelError():
            return error
        case APIStatusError():
            return _reported(error)
        case APIConnectionError():
            cause = error.__cause__ or error
            return ModelError(f"The connection to the model failed: {cause!r}", "transient")
        case JSONDecodeError():
            return ModelError("The model's reply was garbled.", "transient")
    return ModelError(f"The request to the model failed: {error!r}")


def _reported(error: APIStatusError) -> ModelError:
    status = error.status_code
    if status == 200:
        status = _STATUS_OF_TYPE.get(error.type, 500)
    message = f"The model's API answered {status}: {error.api_message or error.body}"
    complaint = str(error.body).lower()
    if _NO_QUOTA.search(complaint):
        return ModelError(message)
    if status != 429 and _TOO_LONG.search(complaint):
        return ModelError(message, "context")
    if status == 413:
        return Rejection(ModelError(message, "context"), Image)
    failure = failure_of(status, message, error.response.headers)
    if status in (400, 500) and "image" in complaint:  # llama.cpp says 500 if it cannot see.
        return Rejection(failure, Image)
    if status == 400 and _ABOUT_THINKING.search(complaint):
        return Rejection(failure, Thinking)
    return failure
