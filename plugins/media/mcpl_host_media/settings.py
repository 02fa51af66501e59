"""The settings in `[plugins.media]`. The README describes each one."""

import re
from typing import Any
from urllib.parse import urlsplit

from attrs import field, frozen, validators

_positive: Any = validators.gt(0)
_a_timeout: Any = [validators.gt(0), validators.le(3600)]


@frozen(kw_only=True)
class Transcription:
    """The OpenAI-compatible endpoint that transcribes audio."""

    base_url: str
    model: str
    api_key: str = field(default="", repr=False)
    language: str | None = None
    timeout_seconds: float = field(default=60, validator=_a_timeout)

    def __attrs_post_init__(self) -> None:
        if not _is_plain_http_url(self.base_url):
            raise ValueError(
                "base_url must be an http:// or https:// address with no password or query"
            )
        if not self.model.strip():
            raise ValueError("model must be the name of a model at that endpoint")
        if not re.fullmatch(r"[!-~]*", self.api_key.strip()):
            raise ValueError("api_key has a character that cannot be sent in an HTTP header")


@frozen(kw_only=True)
class Settings:
    """How large a result may be, and what one conversion may use."""

    max_image_side: int = field(default=1568, validator=validators.ge(64))
    # The host counts a larger image as more than the usual 1,600 tokens.
    max_image_bytes: int = field(default=240_000, validator=validators.ge(10_000))
    max_source_pixels: int = field(default=120_000_000, validator=_positive)
    max_pages: int = field(default=50, validator=_positive)
    max_characters: int = field(default=50_000, validator=[_positive, validators.le(1_000_000)])
    timeout_seconds: float = field(default=20, validator=_a_timeout)
    max_memory_mb: int = field(default=512, validator=validators.ge(128))
    transcription: Transcription | None = None


def _is_plain_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        has_address = bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    has_extras = url.query or url.fragment or "@" in url.netloc
    return has_address and url.scheme in ("http", "https") and not has_extras
