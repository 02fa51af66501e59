"""What a model provider needs whichever HTTP API it speaks. Public, and optional.

A provider writes a function that sends one request, and wraps it in `ResilientModel`.
"""

from host_core.providers.bodies import as_json, with_options
from host_core.providers.failures import failure_of
from host_core.providers.history import Rules
from host_core.providers.model import ResilientModel
from host_core.providers.settings import checked_settings

__all__ = ["ResilientModel", "Rules", "as_json", "checked_settings", "failure_of", "with_options"]
