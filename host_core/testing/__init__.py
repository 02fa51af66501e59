"""A test kit that runs a real host between stand-in servers and a scripted model.

Its three main classes are also pytest fixtures: `mcpl_rig`, `scripted_model` and `stand_in_server`.
"""

from typing import TYPE_CHECKING

from host_core.testing.model import ScriptedModel, call, reply
from host_core.testing.rig import Rig
from host_core.testing.server import StandInServer, channel, manifest
from host_core.wire.errors import RpcError

if TYPE_CHECKING:
    from host_core.testing.conformance import check_plugin
else:

    def __getattr__(name: str) -> object:
        """Imports `check_plugin` on first use.

        It needs much of the kernel, and pytest imports this package every time that it starts.
        """
        if name != "check_plugin":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from host_core.testing.conformance import check_plugin

        return check_plugin


__all__ = [
    "Rig",
    "RpcError",
    "ScriptedModel",
    "StandInServer",
    "call",
    "channel",
    "check_plugin",
    "manifest",
    "reply",
]
