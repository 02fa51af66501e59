"""Measures a turn, from when a message leaves a server until the answer arrives there."""

import statistics
import time
from contextlib import ExitStack

from benchmarks import agents, corpus
from benchmarks.figures import Figure, with_progress
from benchmarks.model import ANSWER, instant_model

CONTEXT, SAMPLES = 400, 61
SERVERS, CHANNELS = 50, 10_000
REST_SECONDS = 0.01
"""A pause after each turn, so that work an agent does after answering does not slow the next."""


def against_others(folder, scale):
    """Yields the host's time for a turn, beside that of each baseline agent."""
    servers = [agents.server_command()]
    with instant_model() as model, ExitStack() as stack:
        running = {"host": stack.enter_context(agents.host_with_everything(folder, model, servers))}
        running["host"].order("ask", "Which tools are there?")
        tools = len(model.last_request["tools"])
        for name, agent in agents.baselines(folder, model, servers, scale).items():
            running[name] = stack.enter_context(agent)
        ms, offered = _take_turns(running, model, scale)
    assert set(offered.values()) == {tools}, offered
    name = f"A turn, with {scale.of(CONTEXT)} messages and {tools} tools"
    yield Figure(name, ms["host"], "ms", "a bare loop", ms["a bare loop"], at_most=1.3)
    if scale.nanobot:
        yield Figure(name, ms["host"], "ms", "nanobot", ms["nanobot"], at_most=0.143)


def in_a_crowd(folder, scale):
    """Yields the time for a turn with many servers and channels, beside that with one of each."""
    count, channels = max(scale.of(SERVERS), 2), scale.of(CHANNELS)
    first = agents.server_command(channels // count)

    def crowd(**others):
        return [first, *[agents.server_command(channels // count, **others)] * (count - 1)]

    plain = {"one": [agents.server_command()], "many": crowd(tools=0)}
    crowds = plain | {"with tools": crowd(tools=2), "told": crowd(tools=0, lifecycle=True)}
    ms, offered = _among(crowds, folder, "locus", ANSWER, scale)
    name = f"A turn, with {count} servers and {channels:,} channels"
    yield Figure(name, ms["many"], "ms", "one of each", ms["one"], at_most=1.2)
    name = f"The same, with {offered['with tools']} tools in place of {offered['one']}"
    yield Figure(name, ms["with tools"], "ms", "one of each", ms["one"])
    yield Figure("The same, each told of the lifecycle", ms["told"], "ms", "one of each", ms["one"])
    ms, _ = _among(plain, folder, "explicit", f">>#first-room-0 {ANSWER}", scale)
    name = "The same, naming its channel"
    yield Figure(name, ms["many"], "ms", "one of each", ms["one"], at_most=1.2)


def _among(crowds, folder, routing, answer, scale):
    """Runs a host for each list of servers in `crowds`, and compares them with `_take_turns`."""
    (folder := folder / routing).mkdir()
    with instant_model(answer) as model, ExitStack() as stack:
        running = {
            name: stack.enter_context(agents.host(folder / name, model, servers, routing))
            for name, servers in crowds.items()
        }
        return _take_turns(running, model, scale)


def _take_turns(running, model, scale):
    """Asks each agent in rotation, until their contexts have grown past `CONTEXT` messages.

    Returns two dicts by agent name: the median milliseconds of the turns around that size, and the
    number of tools offered to the model.
    """
    samples = scale.of(SAMPLES)
    turns = (scale.of(CONTEXT) + samples) // 2 + 1
    took, offered = {name: [] for name in running}, {}
    for number, text in enumerate(with_progress(list(corpus.texts(turns)), "Taking turns")):
        for name, agent in running.items():
            took[name].append(agent.order("ask", text))
            time.sleep(REST_SECONDS)
            request = model.last_request
            answers = sum(each["content"].endswith(ANSWER) for each in request["messages"])
            assert request["stream"] and answers >= number, f"{name} has dropped some context"
            offered[name] = len(request["tools"])
    return {name: 1000 * statistics.median(took[name][-samples:]) for name in took}, offered
