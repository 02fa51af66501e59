"""Checks the `[model]` table at start-up."""

import os
import re
from collections.abc import Set
from urllib.parse import urlsplit

from host_core import ConfigError, ModelSettings


def find_key(settings: ModelSettings, variable: str) -> str | None:
    """The key in the environment is the vendor's, so a `base_url` gets only `api_key`."""
    key = (settings.api_key or "").strip()
    if not key and not settings.base_url:
        key = os.environ.get(variable, "").strip()
        if not key:
            raise ConfigError(f"No API key: set model.api_key, or {variable} in the environment.")
    if not re.fullmatch(r"[ -~]*", key):
        source = "model.api_key" if settings.api_key else variable
        raise ConfigError(f"{source} has a character that cannot be sent in an HTTP header.")
    return key or None


def check_settings(settings: ModelSettings, reserved_options: Set[str]) -> None:
    if settings.base_url and not _is_http_url(settings.base_url):
        raise ConfigError("model.base_url must be an http:// or https:// address.")
    if clashes := reserved_options & settings.options.keys():
        raise ConfigError(f"model.options cannot set {', '.join(sorted(clashes))}: the host does.")


def _is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        has_address = bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return has_address and url.scheme in ("http", "https") and text.isprintable()
