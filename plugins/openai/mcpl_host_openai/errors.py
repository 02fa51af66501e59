"""Reads the SDK's exceptions, and the errors that arrive inside a stream."""

import re
from collections.abc import Mapping
from typing import Literal

from openai import APIConnectionError, APIError, APIStatusError

from host_core import ModelError
from host_core.providers import failure_of

_WORDING: dict[Literal["quota", "length", "images", "thinking"], str] = {
    "quota": r"insufficient_quota|credit_balance_exhausted|(spend|usage)_limit_exceeded",
    "length": r"context[ _](length|window|size|limit)|(prompt|input) is too long"
    r"|maximum model length",
    "images": r"image|multimodal",
    "thinking": r"reasoning|thinking|signature|encrypted.content|'rs_",
}
_ABOUT_THE_REQUEST = re.compile(r"invalid|image|policy|mismatch")


def model_error(error: Exception) -> ModelError | None:
    match error:
        case APIStatusError():
            return _classified(error.status_code, error.body, error.response.headers)
        case APIConnectionError():
            cause = error.__cause__ or error
            return ModelError(f"The connection to the model failed: {cause!r}", "transient")
        case APIError():
            return reported(error.body)
    return None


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
    text = str(body)
    about = next((key for key, words in _WORDING.items() if re.search(words, text, re.I)), None)
    return failure_of(status, str(explanation), headers, about=about)
