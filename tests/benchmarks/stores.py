"""Stores of any size, filled through a running host as a server would fill them."""

import itertools

from benchmarks import agents, corpus
from benchmarks.figures import with_progress
from benchmarks.model import instant_model

LARGE, ROOMS, BATCH = 1_000_000, 20, 500


def filled(scale, count):
    """The folder of an agent that has heard `count` messages, and has not been woken."""
    folder = scale.stores / f"{count}-messages"
    if not (folder / "full").exists():
        folder.mkdir(parents=True)
        servers, texts = [agents.server_command(ROOMS)], corpus.texts(count)
        with instant_model() as model, agents.host(folder, model, servers) as host:
            for _ in with_progress(range(0, count, BATCH), f"Storing {count:,} messages"):
                host.order("chatter", [list(itertools.islice(texts, BATCH))], ROOMS, 1)
        (folder / "full").touch()
    return folder
