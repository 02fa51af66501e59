"""A reader follows events from a cursor, and is told if it has missed some."""

import anyio
import pytest

from host_core import (
    Event,
    MessageReceived,
    ModelAnswered,
    ModelReply,
    NotRunning,
    Text,
    ToolCalled,
    TurnEnded,
    TurnStarted,
    Usage,
)
from host_core.control import events
from host_core.testing import call
from support import bring_back, overhear, take_down


def texts(page):
    return [r.event.message.text for r in page.records if isinstance(r.event, MessageReceived)]


async def test_events_carry_their_time_turn_duration_and_tokens(rig, chat, control):
    async def slowly(arguments):
        rig.advance_clock(30)
        return "contents"

    chat.tools["read"] = slowly
    await rig.start(chat)
    await control().pause()
    await chat.hear("a", "hello")
    rig.advance_clock(100)
    usage = Usage(input_tokens=10, output_tokens=2, cache_read_tokens=4)
    rig.model.will(
        ModelReply((call("chat--read"),), usage=usage), ModelReply((Text("42"),), usage=usage)
    )
    await control().resume()
    await rig.settle()

    records = (await control().events()).records
    assert [each.event for each in records] == rig.events(Event)
    assert [each.cursor - records[0].cursor for each in records] == list(range(len(records)))
    assert sorted(each.time for each in records) == [each.time for each in records]
    assert [each.turn_id for each in records] == [None] * 4 + [1] * 8
    by_kind = {type(each.event): each.event for each in records}
    assert 100 <= by_kind[TurnStarted].waited_seconds < 130
    assert (by_kind[ModelAnswered].usage, by_kind[ModelAnswered].model) == (
        usage,
        "scripted/scripted",
    )
    assert by_kind[ModelAnswered].seconds > 0 < by_kind[ToolCalled].seconds
    ended = by_kind[TurnEnded]
    assert ended.usage == Usage(input_tokens=20, output_tokens=4, cache_read_tokens=8)
    assert 30 <= ended.seconds < 100


async def test_words_that_leave_the_outbox_later_still_belong_to_their_turn(rig, chat):
    async def while_it_is_away():
        await take_down(rig, chat)
        return "Late."

    await rig.start(chat)
    await rig.turn(chat, "a", while_it_is_away)
    await bring_back(rig, chat)
    records = (await rig.host.control.events()).records
    posts = [
        (r.event.delivery.outcome, r.turn_id) for r in records if r.event.name == "speech:posted"
    ]
    assert posts == [("queued", 1), ("delivered", 1)]


async def test_a_reader_catches_up_and_then_waits(rig, chat, control):
    await rig.start(chat)
    await overhear(chat, "a", "one")
    first = await control().events()
    await overhear(chat, "a", "two", "three")
    second = await control().events(first.cursor)
    assert (texts(first), texts(second), second.has_gap) == (["one"], ["two", "three"], False)
    empty = await control().events(second.cursor)
    assert (empty.records, empty.cursor, empty.has_gap) == ((), second.cursor, False)
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(overhear, chat, "a", "four")
        assert texts(await control().events(empty.cursor, wait_seconds=30)) == ["four"]


async def test_a_restart_or_falling_behind_is_a_gap(rig, chat, remote, monkeypatch):
    monkeypatch.setattr(events, "MOST_EVENTS", 3)
    monkeypatch.setattr(events, "PAGE_EVENTS", 2)
    await rig.start(chat)
    start = await remote.events()
    await overhear(chat, "a", *"abcde")
    behind = await remote.events(start.cursor)
    rest = await remote.events(behind.cursor)
    assert [(texts(p), p.has_gap) for p in (behind, rest)] == [(["c", "d"], True), (["e"], False)]
    await rig.stop()
    with pytest.raises(NotRunning):
        await remote.events(rest.cursor)
    await rig.start(chat)
    restarted = await remote.events(rest.cursor)
    assert (restarted.has_gap, restarted.records[0].event.name) == (True, "server:connected")


async def test_a_huge_or_deep_event_neither_pushes_out_others_nor_stops_a_reader(rig, chat, remote):
    deep = {}
    for _ in range(94):
        deep = {"in": deep}
    await rig.start(chat)
    await overhear(chat, "a", "small", metadata=deep)
    photo = {"type": "image", "mimeType": "image/png", "data": "A" * (5 << 20)}
    await overhear(chat, "a", "", content=[{"type": "text", "text": "é" * 100_000}, photo])
    page = await remote.events()
    assert texts(page) == ["small", "é" * 2000]
    assert [each.is_shortened for each in page.records] == [False, False, True]
    assert rig.events(MessageReceived)[-1].message.content[1].data == photo["data"]


async def test_a_reader_that_waits_is_told_when_the_host_stops(rig, chat, control):
    await rig.start(chat)
    page = await control().events()
    async with anyio.create_task_group() as tasks:
        waiting = control().events(page.cursor, wait_seconds=600)
        tasks.start_soon(rig.stop)
        with pytest.raises(NotRunning):
            await waiting
