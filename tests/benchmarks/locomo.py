"""Measures how well `History.recall` finds the evidence for the questions of LoCoMo.

The data is snap-research/LoCoMo's `data/locomo10.json`, under CC BY-NC 4.0, so it is not kept here.
The ranking was tuned on the first five conversations. The last five are the ones to report.
"""

import json
import re
import statistics
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import anyio

from benchmarks.figures import Figure
from benchmarks.history import Peek
from host_core import Author, Destination, HistoryScope, PastMessage, Place, Text, ToolError
from host_core.testing import Rig

TOP = 10
UNANSWERABLE = 5
"""The category of questions whose answer is not in the conversation."""


def messages_of(sample):
    """Yields a conversation's turns, as text alone, a second apart within each session."""
    talk, place = sample["conversation"], Place(Destination("chat", "talk"))
    for session in (key for key in talk if re.fullmatch(r"session_\d+", key)):
        began = datetime.strptime(talk[f"{session}_date_time"], "%I:%M %p on %d %B, %Y")
        for number, turn in enumerate(talk[session]):
            yield PastMessage(
                place=place,
                time=began.replace(tzinfo=UTC) + timedelta(seconds=number),
                content=(Text(turn["text"]),),
                message_id=turn["dia_id"],
                author=Author(turn["speaker"], turn["speaker"]),
            )


def questions_of(sample):
    """Yields each question that has evidence, with the ids that those turns get in a new store."""
    ids = {each.message_id: f"m{n}" for n, each in enumerate(messages_of(sample), 1)}
    for qa in (each for each in sample["qa"] if each["category"] != UNANSWERABLE):
        if named := re.findall(r"D\d+:\d+", " ".join(qa["evidence"])):
            yield qa["question"], {ids.get(each, each) for each in named}


@asynccontextmanager
async def remembering(folder, sample, plugins):
    """Yields the context of a host that has imported a conversation, and has indexed it all."""
    folder.mkdir()
    async with Rig(folder) as rig:
        await rig.start(plugins=[*plugins, peek := Peek()])
        await rig.host.control.import_messages(list(messages_of(sample)))
        if tool := peek.context.tools.get("history--semantic_search"):
            await _until_indexed(tool)
        yield peek.context


async def _until_indexed(tool):
    """Polls the plugin's tool, which is all that reports its progress."""
    fits_anything = SimpleNamespace(fits=lambda result: True)
    while True:
        with suppress(ToolError):  # The model is still loading.
            if not json.loads(await tool.run({"query": "x"}, fits_anything))["index"]["behind"]:
                return
        await anyio.sleep(0.5)


async def _percent_found(folder, samples, plugins):
    shares = []
    for number, sample in enumerate(samples):
        async with remembering(folder / f"{number}{plugins}", sample, plugins) as context:
            for question, evidence in questions_of(sample):
                page = await context.history.recall(question, HistoryScope(), limit=TOP)
                shares.append(len(evidence & {each.id for each in page.entries}) / len(evidence))
    return 100 * statistics.mean(shares), len(shares)


def measure(folder, scale):
    samples = json.loads(scale.locomo.read_bytes())[5:] if scale.locomo else ()
    for name, plugins, target in (("alone", [], 70), ("with semantic", ["semantic"], 78)):
        if samples:
            percent, count = anyio.run(_percent_found, folder, samples, plugins)
            yield Figure(
                f"Evidence in the top {TOP}, {name} ({count} questions)",
                percent,
                "%",
                at_least=target,
            )
