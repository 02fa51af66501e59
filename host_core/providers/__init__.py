"""What a model provider needs whichever HTTP API it speaks. Public, and optional.

A provider writes a function that sends one request, and wraps it in `ResilientModel`.
"""

from host_core.providers.history import Rules
from host_core.providers.model import ResilientModel
from host_core.providers.rejections import Rejection
from host_core.providers.rounds import RawCall, reply_of
from host_core.providers.schemas import object_schema
from host_core.providers.settings import check_settings, find_key
from host_core.providers.wire import failure_of, with_options

__all__ = [
    "RawCall",
    "Rejection",
    "ResilientModel",
    "Rules",
    "check_settings",
    "failure_of",
    "find_key",
    "object_schema",
    "reply_of",
    "with_options",
]
