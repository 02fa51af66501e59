"""Each circle has its own summaries, and each view only grows between its own folds."""

import itertools
import re

import pytest

from host_core.testing import call, reply
from support import APART, DM, STAFF, Gate, after, overhear, seen_in, shown

pytestmark = pytest.mark.slow

SMALL = {"model": {"context_tokens": 12_000, "max_output_tokens": 1000}}
PARAGRAPH = "Some words that take up room. " * 40


@pytest.fixture(autouse=True)
def summaries_keep_their_markers(rig):
    async def summarise():
        markers = set(re.findall(r"[A-Z]{4,}", str(rig.model.summaries[-1].messages)))
        return " ".join(["Heard:", *sorted(markers)])

    rig.model.summary = summarise


async def talk_until_a_fold(rig, chat, room, marker, **more):
    before = len(rig.model.summaries)
    while len(rig.model.summaries) == before:
        await rig.turn(chat, room, "Noted.", text=f"{marker} {PARAGRAPH}", **more)


def blocks(request):
    return [(message.role, block) for message in request.messages for block in message.content]


def extends(later, earlier):
    return blocks(later)[: len(blocks(earlier))] == blocks(earlier)


async def test_a_summary_is_written_once_for_all_who_read_it(rig, chat):
    await rig.start(chat, **SMALL, **APART)
    await talk_until_a_fold(rig, chat, "hall", "OPEN")
    for room, more in ("ann", DM), ("bo", DM), ("yard", {}):
        assert "Heard: OPEN" in await seen_in(rig, chat, room, **more)
    assert len(rig.model.summaries) == 1


async def test_a_fold_in_one_circle_leaves_the_others_requests_as_they_were(rig, chat):
    await rig.start(chat, circles=[STAFF], **SMALL)
    for _ in range(6):
        await rig.turn(chat, "hall", "Noted.", text=f"OPEN {PARAGRAPH}")
    in_the_hall = rig.model.requests[-1]
    await talk_until_a_fold(rig, chat, "staff-1", "SECRET")
    assert "Heard: OPEN\\n" in await seen_in(rig, chat, "staff-1")
    await rig.stop()
    await rig.start(chat, circles=[STAFF], **SMALL)
    await rig.turn(chat, "hall")
    assert extends(rig.model.requests[-1], in_the_hall)
    for _ in range(30):
        assert "SECRET" not in await seen_in(rig, chat, "hall", text=PARAGRAPH)
        await rig.turn(chat, "staff-1", text=f"SECRET {PARAGRAPH}")
    assert "Heard: SECRET" in shown(rig)


async def test_a_summary_from_before_the_rules_is_for_those_who_read_all_of_it(rig, chat):
    await rig.start(chat, **SMALL)
    await overhear(chat, "staff-1", "SECRET")
    await talk_until_a_fold(rig, chat, "hall", "OPEN")
    for _ in range(8):
        await rig.turn(chat, "hall", text=PARAGRAPH)
    await rig.reload(chat, circles=[STAFF], **SMALL)
    assert "Heard: OPEN SECRET" in await seen_in(rig, chat, "staff-1")
    assert "SECRET" not in await seen_in(rig, chat, "hall")
    assert "Heard: OPEN\\n" in await seen_in(rig, chat, "hall")
    assert "SECRET" not in shown(rig)


async def test_a_summary_that_is_under_way_when_the_rules_change_is_dropped(rig, chat):
    await rig.start(chat, **SMALL)
    await overhear(chat, "staff-1", "SECRET")
    rig.model.summary = (gate := Gate()).then("Heard: SECRET")
    await overhear(chat, "hall", *[PARAGRAPH] * 30)
    await chat.hear("hall", "hello")
    await gate.reached.wait()
    await rig.reload(chat, circles=[STAFF], **SMALL)
    rig.model.summary = "Heard: nothing"
    gate.opened.set()
    await rig.settle()
    for _ in range(3):
        assert "SECRET" not in await seen_in(rig, chat, "hall")


async def test_each_request_repeats_all_of_the_last_one_in_its_view(rig, chat):
    chat.channels += [chat.channels[0] | {"id": f"dm{n}"} for n in range(10)]
    await rig.start(chat, **APART)
    last = {}
    for _, room in itertools.product(range(2), ["hall", *(f"dm{n}" for n in range(10)), "hall"]):
        first = len(rig.model.requests)
        busy = after(lambda: overhear(chat, "yard", "chatter"), reply(call("chat--read")))
        await rig.turn(chat, room, busy, "Done.", **({} if room == "hall" else DM))
        for request in rig.model.requests[first:]:
            assert room not in last or extends(request, last[room])
            last[room] = request
    assert shown(rig).count("chatter") == 24


@pytest.mark.parametrize("rules", [[], [STAFF | {"channel": ["staff-*", "ann"]}]])
async def test_rooms_that_join_a_folded_circle_keep_their_past(rig, chat, rules):
    await rig.start(chat, circles=[STAFF], **SMALL, **APART)
    await rig.turn(chat, "ann", text="PRIVATE", **DM)
    await talk_until_a_fold(rig, chat, "staff-1", "STAFF")
    await rig.reload(chat, circles=rules, **SMALL)
    await rig.turn(chat, "ann", **DM)
    seen = await seen_in(rig, chat, "ann", **DM)
    assert ("PRIVATE" in seen, "Heard: STAFF" in seen) == (True, True)


async def test_a_view_of_many_circles_stops_asking_for_summaries_that_it_cannot_show(rig, chat):
    chat.channels += [chat.channels[0] | {"id": f"dm{n}"} for n in range(60)]
    rig.model.summary = PARAGRAPH[:400]
    await rig.start(
        chat, circles=[{"name": "all", "channel": "ann", "reads": "*"}], **SMALL, **APART
    )
    for n in range(60):
        await chat.hear(f"dm{n}", PARAGRAPH, tags=["chat:private", "chat:ambient"])
    for _ in range(10):
        await rig.turn(chat, "ann")
    assert 4 <= len(rig.model.summaries) <= 12
    assert all(map(extends, rig.model.requests[1:], rig.model.requests))
