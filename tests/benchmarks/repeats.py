"""Measures how much of the last request in a view the next one repeats, as a cache needs.

A dozen views take turns in random order. Each turn has two rounds, and talk is overheard during
both. A view counts as folded only when its request lacks a message that its last one had.
"""

import itertools
import random
import re
import statistics
from collections import defaultdict
from typing import NamedTuple

import anyio

from benchmarks import corpus
from benchmarks.figures import Figure
from benchmarks.model import ANSWER
from host_core.testing import Rig, ScriptedModel, StandInServer, call, channel, reply

TURNS, PRIVATE_ROOMS, CONTEXT_TOKENS = 1200, 11, 30_000
PUBLIC = "general", "random"
ASKING = PUBLIC[0], *(f"dm-{number}" for number in range(PRIVATE_ROOMS))
"""The room in which each view is asked."""

_MARK = re.compile(r"\((?:talk|question) \d+ in [\w-]+\)")
_QUESTION = re.compile(r"\(question \d+ in ([\w-]+)\)")


class Pair(NamedTuple):
    """Two successive requests in a view: the earlier's size, and how much of it was repeated."""

    size: int
    repeated: int
    is_fold: bool


class Watcher(ScriptedModel):
    """A model that compares each request with the last in its view, while people go on talking."""

    def __init__(self, chat, turns):
        super().__init__()
        self.pairs = []
        self._chat, self._rng = chat, random.Random(1)
        self._texts = enumerate(itertools.cycle(corpus.texts(6 * turns)))
        self._last, self._rounds = {}, defaultdict(int)

    async def say(self, room, kind):
        number, text = next(self._texts)
        tags = ["chat:ambient" if kind == "talk" else "chat:mention", "chat:from-human"]
        tags += [] if room in PUBLIC else ["chat:dm", "chat:private"]
        await self._chat.hear(room, f"{text} ({kind} {number} in {room})", tags=tags)

    async def respond(self, request):
        if request.purpose != "round":
            return reply(" ".join(next(self._texts)[1] for _ in range(8)))
        parts = [repr(request.tools), request.system]
        parts += (f"{each.role} {block!r}" for each in request.messages for block in each.content)
        whole = "".join(parts)
        room, marks = _QUESTION.findall(whole)[-1], set(_MARK.findall(whole))
        if room in self._last:
            self.pairs.append(_compare(*self._last[room], parts, marks))
        self._last[room] = parts, marks
        for _ in range(self._rng.randint(1, 2)):
            await self.say(self._rng.choice(PUBLIC), "talk")
        self._rounds[room] += 1
        return reply(call("chat--look")) if self._rounds[room] % 2 else reply(ANSWER)


def _compare(earlier, earlier_marks, later, later_marks):
    same = itertools.takewhile(lambda both: both[0] == both[1], zip(earlier, later, strict=False))
    repeated = sum(len(part) for part, _ in same)
    return Pair(sum(map(len, earlier)), repeated, is_fold=not earlier_marks <= later_marks)


async def _pairs(folder, turns, at_once):
    chat = StandInServer("chat", map(channel, {*PUBLIC, *ASKING}), tools={"look": "Nothing new."})
    watcher, rng = Watcher(chat, turns), random.Random(2)
    folder.mkdir()
    async with Rig(folder, watcher) as rig:
        await rig.start(
            chat,
            agent={"max_concurrent_turns": at_once},
            model={"context_tokens": CONTEXT_TOKENS},
            privacy={"isolate_private_rooms": True},
        )
        for _ in range(turns // at_once):
            for room in rng.sample(ASKING, at_once):
                await watcher.say(room, "question")
            await rig.settle()
    assert len(chat.posts) == turns // at_once * at_once
    return watcher.pairs


def measure(folder, scale):
    for way, at_once in ("One turn at a time", 1), ("Four at once", 4):
        pairs = anyio.run(_pairs, folder / way, scale.of(TURNS, least=8), at_once)
        between = [each for each in pairs if not each.is_fold]
        size, repeated, _ = map(statistics.fmean, zip(*between, strict=True))
        name = f"{way}, repeated between folds"
        yield Figure(name, repeated, "characters", "the earlier request", size, at_least=1)
        short = sum(each.repeated < each.size for each in between)
        yield Figure(
            f"{way}, not repeated whole, of {len(between):,}", short, "requests", at_most=0
        )
        size, repeated, _ = map(statistics.fmean, zip(*pairs, strict=True))
        name = f"{way}, with the {len(pairs) - len(between)} folds counted too"
        yield Figure(name, repeated, "characters", "the earlier request", size)
