"""Measures a turn while many places wait for theirs, against a turn while few do."""

import itertools
import statistics
from contextlib import AsyncExitStack

import anyio

from benchmarks import corpus
from benchmarks.figures import Figure, took_ms
from benchmarks.model import ANSWER
from host_core.testing import Rig, StandInServer, channel

MANY, FEW, SAMPLES, BATCH = 9000, 100, 101, 500


class Queue:
    """A host whose model answers only when told to, with a mention waiting in each of many threads.

    `author_of` gives the author of the mention in each thread, by its number.
    """

    def __init__(self, rig, author_of):
        self._rig, self._author_of = rig, author_of
        self._chat = StandInServer("chat", [channel("room", threads=True)])
        self._mentions = enumerate(corpus.texts(MANY + SAMPLES + 1))
        self._asked, self._may_answer = anyio.Semaphore(0), anyio.Semaphore(0)

    async def start(self, length):
        self._rig.model.will(*[self._answer] * (SAMPLES + 1))
        await self._rig.start(self._chat)
        await self.add(length + 1)
        await self._asked.acquire()

    async def add(self, count):
        messages = (
            self._chat.message("room", text, threadId=f"t{number}", author=self._author_of(number))
            for number, text in itertools.islice(self._mentions, count)
        )
        while batch := list(itertools.islice(messages, BATCH)):
            answer = await self._chat.request("channels/incoming", {"messages": batch})
            assert all(each["accepted"] for each in answer["results"])

    async def step(self):
        """Lets the model answer, and returns when it is asked for the next turn."""
        posted = len(self._chat.received)
        self._may_answer.release()
        await self._asked.acquire()
        assert any(method == "channels/publish" for method, _ in self._chat.received[posted:])

    async def _answer(self):
        self._asked.release()
        await self._may_answer.acquire()
        return ANSWER


async def _milliseconds(folder, author_of, lengths, samples):
    """Returns the median turn for each length of queue. A new mention replaces each one taken."""
    async with AsyncExitStack() as stack:
        took = {}
        for length in lengths:
            (folder / str(length)).mkdir(parents=True)
            queue = Queue(await stack.enter_async_context(Rig(folder / str(length))), author_of)
            await queue.start(length)
            took[queue] = []
        for _ in range(samples):
            for queue, times in took.items():
                times.append(await took_ms(queue.step))
                await queue.add(1)
    return map(statistics.median, took.values())


def measure(folder, scale):
    lengths, samples = (scale.of(FEW), scale.of(MANY)), scale.of(SAMPLES, least=3)
    for name, author_of in {
        "all for one person": lambda number: {"id": "1", "name": "Ann"},
        "each for another person": lambda number: {"id": str(number), "name": "Ann"},
    }.items():
        few, many = anyio.run(_milliseconds, folder / name, author_of, lengths, samples)
        name = f"A turn, with {lengths[1]:,} places waiting in place of {lengths[0]}, {name}"
        yield Figure(name, many, "ms", "a short queue", few, at_most=1.2)
