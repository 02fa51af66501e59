"""Runs a real host between stand-in servers and a scripted model.

The same things are pytest fixtures: `mcpl_rig`, `scripted_model` and `stand_in_server`.
"""

from host_core.testing.conformance import check_plugin
from host_core.testing.model import ScriptedModel, call, reply
from host_core.testing.rig import Rig
from host_core.testing.server import StandInServer, channel, manifest
from host_core.wire.errors import RpcError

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
