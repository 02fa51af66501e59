"""Measures the resident memory of an agent's own process, idle after one turn."""

import time

from benchmarks import agents
from benchmarks.figures import Figure
from benchmarks.model import instant_model

REST_SECONDS = 1


def measure(folder, scale):
    servers = [agents.server_command(channels=20)] * 4
    with instant_model() as model:
        host = _megabytes(agents.host_with_everything(folder, model, servers), scale)
        others = agents.baselines(folder, model, servers, scale)
        others = {name: _megabytes(agent, scale) for name, agent in others.items()}
    name = "Idle, with four servers"
    yield Figure(name, host, "MB", "a bare loop", others["a bare loop"], at_most=20, by="excess")
    if scale.nanobot:
        yield Figure(name, host, "MB", "nanobot", others["nanobot"], at_most=1)


def _megabytes(starting, scale):
    with starting as agent:
        agent.order("ask", "Hello.")
        time.sleep(REST_SECONDS / scale.shrink)
        return agent.megabytes()
