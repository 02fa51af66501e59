"""Builds stores of any size, by sending messages from a server to a running host."""

import itertools
import shutil

from benchmarks import agents, corpus
from benchmarks.figures import with_progress
from benchmarks.model import instant_model
from host_core.store.schema import MIGRATIONS

LARGE, ROOMS, BATCH = 1_000_000, 20, 500
BATCHES, IN_FLIGHT = 20, 2


def filled(scale, count):
    """Returns the folder of an agent that has received `count` messages and never been woken.

    The folder is reused if an earlier call filled it in the present format, so that no benchmark
    times a migration.
    """
    folder = scale.stores / f"{count}-messages-format-{len(MIGRATIONS)}"
    if not (folder / "full").exists():
        shutil.rmtree(folder, ignore_errors=True)  # An interrupted run may have left a part.
        folder.mkdir(parents=True)
        servers, texts = [agents.server_command(ROOMS)], corpus.texts(count)
        with instant_model() as model, agents.host(folder, model, servers) as host:
            for _ in with_progress(range(0, count, BATCH * BATCHES), f"Storing {count:,} messages"):
                batches = (list(itertools.islice(texts, BATCH)) for _ in range(BATCHES))
                host.order("chatter", list(filter(None, batches)), ROOMS, IN_FLIGHT)
        (folder / "full").touch()
    return folder
