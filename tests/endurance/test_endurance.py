"""Short versions of the crash run and the soak, for the ordinary test suite."""

import math

import pytest

from endurance.crash import crash
from endurance.soak import soak
from endurance.vitals import PROC

pytestmark = pytest.mark.slow


async def test_kills_a_stop_an_outage_and_an_operator_lose_nothing_and_repeat_nothing(tmp_path):
    report = await crash(tmp_path, seed=1, kills=5)
    assert report.failures == {}
    assert report.figures["kills"] == 5
    assert report.figures["clean stops"]
    assert report.figures["outages that failed a request"]
    assert report.figures["alerts"] >= 2
    assert report.figures["pauses"]
    assert report.figures["wakes"]
    assert report.figures["reloads of the prompt"]
    assert report.figures["reloads of the model"]
    assert report.figures["reloads of a server"]
    assert report.figures["bad files refused"]
    assert report.figures["circles that had a turn"] > 4
    assert report.figures["approved acts killed at the server"]
    assert report.figures["approved calls made once"]
    assert report.figures["approved posts made once"]
    assert report.figures["reminders fired exactly once"]


@pytest.mark.skipif(not PROC.exists(), reason="it reads Linux's /proc")
async def test_a_short_soak_leaves_nothing_over(tmp_path):
    report = await soak(
        tmp_path, seed=1, messages=400, turns=10, reconnects=3, most_growth=math.inf
    )
    assert report.failures == {}
    assert report.figures["messages acknowledged"] >= 400
    assert report.figures["reconnects"] == 3
    assert report.figures["summaries"]
    # The audit of privacy proves nothing about a kind of marker that it never finds.
    for kind in "messages", "words", "reasoning", "calls", "results", "notices":
        assert report.figures[f"markers seen of {kind}"]
