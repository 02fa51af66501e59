"""The settings in `[plugins.semantic]`."""

import re
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from attrs import field, frozen, validators

DEFAULT_MODEL = "Xenova/all-MiniLM-L6-v2"

_positive: Any = validators.gt(0)


@frozen(kw_only=True)
class Settings:
    """Which model to use, and what to index. The README describes each setting."""

    model: str | None = None
    folder: Path | None = None
    onnx_file: str = "onnx/model_quantized.onnx"
    base_url: str | None = None
    api_key: str = field(default="", repr=False)
    batch_size: int = field(default=32, validator=_positive)
    timeout_seconds: float = field(default=30, validator=_positive)
    include_private_tools: bool = True

    def __attrs_post_init__(self) -> None:
        if self.folder and (self.model or self.base_url):
            raise ValueError("folder cannot go with model or base_url")
        if self.base_url is None:
            if self.api_key:
                raise ValueError("api_key needs a base_url")
        elif not _is_plain_http_url(self.base_url):
            raise ValueError(
                "base_url must be an http:// or https:// address with no password or query"
            )
        elif not self.model:
            raise ValueError("base_url needs a model: its name at that endpoint")
        if not re.fullmatch(r"[!-~]*", self.api_key.strip()):
            raise ValueError("api_key has a character that cannot be sent in an HTTP header")

    @property
    def source(self) -> str:
        """Where the model comes from. It is shown in errors, and stored to detect a change."""
        if self.base_url:
            return f"{self.model} at {self.base_url}"
        return f"{self.folder or self.model or DEFAULT_MODEL}/{self.onnx_file}"


def _is_plain_http_url(text: str) -> bool:
    """Returns whether this is an HTTP address with no user, password or query.

    The address is logged, so it must have nowhere to carry a credential.
    """
    try:
        url = urlsplit(text)
        has_address = bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return has_address and url.scheme in ("http", "https") and not (url.query or "@" in url.netloc)
