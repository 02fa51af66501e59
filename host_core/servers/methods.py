"""Answers what a server asks of the host, within its grant."""

from collections.abc import Callable

from host_core.servers.inference import Inference
from host_core.servers.intake import Intake
from host_core.servers.registration import Registration
from host_core.servers.server import Server
from host_core.values.capabilities import INCOMING, PUSH, REGISTER
from host_core.wire.errors import unknown_method
from host_core.wire.peer import Call


class Methods:
    def __init__(self, registration: Registration, intake: Intake, inference: Inference) -> None:
        self._methods: dict[str, tuple[str, Callable[[Server, Call], object]]] = {
            "channels/register": (REGISTER, registration.register),
            "channels/changed": (REGISTER, registration.change),
            "channels/list": (REGISTER, registration.list),
            "channels/incoming": (INCOMING, intake.incoming),
            "push/event": (PUSH, intake.push),
            "model/info": ("modelInfo", inference.model_info),
            "inference/request": ("inferenceRequest", inference.request),
        }

    def handle(self, server: Server, call: Call) -> object:
        if call.method == "ping":
            return {}
        if call.method not in self._methods:
            raise unknown_method(call.method)
        capability, handler = self._methods[call.method]
        server.grant.require(capability)
        return handler(server, call)
