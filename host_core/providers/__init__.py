"""Optional public helpers for writing a model provider on any HTTP API.

A provider writes a function that sends one request and wraps it in `ResilientModel`, which repairs
the request, parses tool calls and classifies failures.
"""

from host_core.providers.failures import failure_of, says_too_long
from host_core.providers.idle import IdleTimer
from host_core.providers.model import ResilientModel, checked_settings
from host_core.providers.request import Rules, as_json, with_options

__all__ = [
    "IdleTimer",
    "ResilientModel",
    "Rules",
    "as_json",
    "checked_settings",
    "failure_of",
    "says_too_long",
    "with_options",
]
