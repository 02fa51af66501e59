"""Checks the `[model]` table at start-up."""

import os
import re
from collections.abc import Set
from urllib.parse import urlsplit

from attrs import evolve

from host_core import ConfigError, ModelSettings


def checked_settings(
    settings: ModelSettings, *, key_variable: str, reserved_options: Set[str]
) -> ModelSettings:
    """`settings` with the `api_key` to send, which may be None. Raises `ConfigError`.

    The key in the environment's `key_variable` is the vendor's, so a `base_url` never gets it.
    `reserved_options` are the request's fields that `model.options` may not replace.
    """
    if settings.base_url and not _is_http_url(settings.base_url):
        raise ConfigError("model.base_url must be an http:// or https:// address.")
    if clashes := reserved_options & settings.options.keys():
        raise ConfigError(f"model.options cannot set {', '.join(sorted(clashes))}: the host does.")
    return evolve(settings, api_key=_key(settings, key_variable))


def _key(settings: ModelSettings, variable: str) -> str | None:
    key = (settings.api_key or "").strip()
    if not key and not settings.base_url:
        key = os.environ.get(variable, "").strip()
        if not key:
            raise ConfigError(f"No API key: set model.api_key, or {variable} in the environment.")
    if not re.fullmatch(r"[ -~]*", key):
        source = "model.api_key" if settings.api_key else variable
        raise ConfigError(f"{source} has a character that cannot be sent in an HTTP header.")
    return key or None


def _is_http_url(text: str) -> bool:
    try:
        url = urlsplit(text)
        has_address = bool(url.hostname) and url.port != 0
    except ValueError:
        return False
    return has_address and url.scheme in ("http", "https") and text.isprintable()
