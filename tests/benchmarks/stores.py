"""Builds stores of any size, by sending messages from a server to a running host."""

import itertools

from benchmarks import agents, corpus
from benchmarks.figures import with_progress
from benchmarks.model import instant_model

LARGE, ROOMS, BATCH = 1_000_000, 20, 500


def filled(scale, count):
    """Returns the folder of an agent that has received `count` messages and never been woken.

    The folder is reused if an earlier call filled it.
    """
    folder = scale.stores / f"{count}-messages"
    if not (folder / "full").exists():
        folder.mkdir(parents=True)
        servers, texts = [agents.server_command(ROOMS)], corpus.texts(count)
        with instant_model() as model, agents.host(folder, model, servers) as host:
            for _ in with_progress(range(0, count, BATCH), f"Storing {count:,} messages"):
                host.order("chatter", [list(itertools.islice(texts, BATCH))], ROOMS, 1)
        (folder / "full").touch()
    return folder
