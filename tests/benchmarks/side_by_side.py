"""Measures how long the last of many rooms waits, when all ask a slow model at the same moment."""

import statistics
import urllib.request

from benchmarks import agents, corpus, turns
from benchmarks.figures import Figure, seconds
from benchmarks.model import instant_model

ROOMS, AT_ONCE, MODEL_SECONDS, RUNS = 30, 10, 2, 3
PUBLIC, APART = list(range(1, ROOMS + 1)), list(range(ROOMS + 1, 2 * ROOMS + 1))
"""The rooms that ask, by number. Room 0 has the talk that they all read."""


def measure(folder, scale):
    servers = [agents.server_command(2 * ROOMS + 1)]
    circles = [{"name": f"circle-{number}", "channel": f"room-{number}"} for number in APART]
    with (
        instant_model() as model,
        agents.host(folder, model, servers, at_once=AT_ONCE, circles=circles) as host,
    ):
        host.order("chatter", [list(corpus.texts(scale.of(turns.CONTEXT)))], 1, 1, 1)
        host.order("ask", "Hello.")
        model.seconds = MODEL_SECONDS / scale.shrink
        for way, rooms in ("in one circle", PUBLIC), ("each its own circle", APART):
            runs = [
                (host.order("ask", question, rooms), seconds(_ask_the_model_alone, model))
                for question in corpus.texts(scale.of(RUNS))
            ]
            took, ideal = map(statistics.median, zip(*runs, strict=True))
            name = f"{ROOMS} rooms, a {model.seconds:g} s model, {AT_ONCE} at once, {way}"
            yield Figure(name, took, "s", "the model alone", ideal, at_most=1.2)


def _ask_the_model_alone(model):
    """The baseline: the requests that must follow one another, with no host and no context."""
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    for _ in range(ROOMS // AT_ONCE):
        with opener.open(f"{model.base_url}/chat/completions", b"{}") as response:
            response.read()
