"""Measures turns that rotate over many circles, against the same turns in a store with one."""

import shutil
import statistics
import time
from contextlib import ExitStack
from typing import NamedTuple

from benchmarks import agents, circle_stores, corpus, memory, stores, turns
from benchmarks.figures import Figure, with_progress
from benchmarks.model import instant_model

VISITED, LAPS = 200, 4
"""How many of the private rooms take turns, and how often each does."""

TALK = 200
"""The messages that are overheard in public during each lap. They fill a quarter of the context."""


class Sample(NamedTuple):
    ms: float
    kilobytes: float


def measure(folder, scale):
    private = circle_stores.private_rooms(scale)
    visited = private[:: len(private) // scale.of(VISITED, least=3)]
    servers = [agents.server_command(private.stop)]
    shutil.copytree(circle_stores.undivided(scale), folder / "one")
    shutil.copytree(circle_stores.divided(scale), folder / "many")
    with ExitStack() as stack:
        running = []
        for name, tables in ("one", {}), ("many", circle_stores.ISOLATED):
            model = stack.enter_context(instant_model())
            host = stack.enter_context(agents.host(folder / name, model, servers, **tables))
            running.append((host, model))
        one, many = _take_turns(running, visited)
        time.sleep(memory.REST_SECONDS / scale.shrink)
        one_mb, many_mb = (host.megabytes() for host, _ in running)
    for name in "one", "many":
        shutil.rmtree(folder / name)

    firsts, later = many[: len(visited)], many[len(visited) :]
    alike = _nearest_in_size(one[len(visited) :], later)
    name = f"A turn, with {len(private):,} circles and {scale.of(stores.LARGE):,} messages"
    yield Figure(name, _median(later).ms, "ms", "one circle", _median(alike).ms, at_most=1.3)
    name = "The size of its request"
    yield Figure(name, _median(later).kilobytes, "kB", "one circle", _median(alike).kilobytes)
    baseline = _median(_nearest_in_size(one[len(visited) :], firsts)).ms
    yield Figure("A circle's first turn", _median(firsts).ms, "ms", "one circle", baseline)
    name = f"Idle, after turns in {len(visited)} circles"
    yield Figure(name, many_mb, "MB", "one circle", one_mb, at_most=15, by="excess")
    yield Figure("Switching isolation on", circle_stores.seconds_to_divide(scale), "s")


def _take_turns(running, rooms):
    """Asks both hosts the same in each room, with public talk between. Returns their samples."""
    talk = max(TALK // len(rooms), 1)
    texts, samples = corpus.texts(LAPS * len(rooms) * (talk + 1)), [[] for _ in running]
    for room in with_progress([*rooms] * LAPS, "Taking turns"):
        question, *overheard = (next(texts) for _ in range(talk + 1))
        for (host, model), own in zip(running, samples, strict=True):
            host.order("chatter", [overheard], stores.ROOMS, 1, stores.ROOMS)
            own.append(
                Sample(1000 * host.order("ask", question, [room]), model.size_of_last_round / 1000)
            )
            time.sleep(turns.REST_SECONDS)
    return samples


def _nearest_in_size(candidates, samples):
    """Returns, for each sample, the candidate whose request is nearest to its own in size.

    A context grows and is folded, and the two hosts do not fold at the same moments.
    """
    return [min(candidates, key=lambda c: abs(c.kilobytes - each.kilobytes)) for each in samples]


def _median(samples):
    return Sample(*map(statistics.median, zip(*samples, strict=True)))
