"""Imported messages: their order, their circles, and that they are taken once."""

import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from host_core import HistoryQuery, HistoryScope, Privacy
from host_core.testing import Rig, StandInServer, channel
from support import APART, QUICK, ask, found, overhear, past, result_in, seen_in, start_and_peek


async def test_they_wake_nobody_stay_out_of_the_context_and_are_taken_once(rig, chat):
    await rig.start(chat)
    await overhear(chat, "hall", "quince, live", messageId="1")
    batch = [
        past("quince, again", message_id="1"),
        past("quince, no id", message_id=None),
        past("quince", "2018-01-01"),
    ]
    assert [await rig.host.control.import_messages(batch * 2) for _ in "12"] == [2, 0]
    assert "no id" not in await seen_in(rig, chat, "hall")
    assert len(rig.model.requests) == 1
    assert await found(rig, chat, "quince") == ["quince, live", "quince, no id", "quince"]
    assert "imported" in (await rig.host.control.why("no id")).verdict


async def test_they_land_in_their_circles_and_a_room_in_doubt_is_isolated(rig, chat):
    await rig.start(chat, circles=[{"name": "staff", "channel": "old-staff"}], **APART)
    public, private = Privacy(is_private=False), Privacy(is_private=True)
    await rig.host.control.import_messages(
        [
            past("quince hall"),
            past("quince archive", channel_id="archive", privacy=public, label="#archive"),
            past("quince unknown", channel_id="unknown"),
            past("quince dm", channel_id="bo", privacy=private),
            past("quince tagged", channel_id="yard", tags=("chat:private",)),
            past("quince staff", channel_id="old-staff", privacy=public),
            past(
                "quince thread",
                channel_id="t",
                privacy=Privacy(is_private=False, parent_id="old-staff"),
            ),
        ]
    )
    assert await found(rig, chat, "quince") == ["quince archive", "quince hall"]
    assert await found(rig, chat, "quince", channelId="#archive") == ["quince archive"]
    assert "quince dm" in await result_in(rig, chat, "bo", "history--recall", query="quinces")
    assert '"bo"' not in await result_in(rig, chat, "hall", "channel_list")


async def test_neighbours_go_by_time(rig, chat):
    await rig.start(chat)
    await rig.host.control.import_messages(
        [past(f"day {n}", f"2019-05-0{n}") for n in (3, 1, 5, 2, 4)]
    )
    rows = (await ask(rig, chat, "extract", aroundId="m1", before=1, after=1))["messages"]
    assert [each["content"] for each in rows] == ["day 2", "day 3", "day 4"]


@settings(QUICK, max_examples=6)
@given(seed=st.integers(), most_to_sort=st.sampled_from([2, 1000]))
async def test_every_page_of_every_query_is_in_order_of_time(tmp_path_factory, seed, most_to_sort):
    chance, chat = random.Random(seed), StandInServer("chat", [channel("hall")])
    days = [chance.randint(10, 20) for _ in range(25)]
    batch = [past(f"quince {n}", f"2019-05-{day}") for n, day in enumerate(days)]
    expected = [each.content[0].text for each in sorted(batch, key=lambda each: each.time)]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr("host_core.search.queries.MOST_TO_SORT", most_to_sort)
        patch.setattr("host_core.search.index.BATCH_MESSAGES", 7)
        async with Rig(tmp_path_factory.mktemp("rig")) as rig:
            history = (await start_and_peek(rig, chat)).history
            await overhear(chat, "hall", "quince live")
            await rig.host.control.import_messages(batch)
            for text in "quince", "q":
                for oldest_first in True, False:
                    texts, page = [], None
                    while page is None or page.has_more:
                        cursor = page and page.cursors[-1]
                        page = await history.search(
                            HistoryQuery(text),
                            HistoryScope(),
                            limit=4,
                            cursor=cursor,
                            oldest_first=oldest_first,
                        )
                        texts += (each.text for each in page.entries)
                    assert texts == [*expected, "quince live"][:: 1 if oldest_first else -1]


async def test_different_texts_with_one_time_and_no_id_are_all_kept(rig, chat):
    await rig.start(chat)
    first, second = ([past(f"line {n}", "2019-05-04", message_id=None)] for n in (1, 2))
    assert [await rig.host.control.import_messages(b) for b in (first, second, first)] == [1, 1, 0]


async def test_the_first_message_in_a_new_channel_says_whether_it_is_public(rig, chat):
    await rig.start(chat, **APART)
    in_order = {
        "open": (Privacy(is_private=False), None),
        "shut": (None, Privacy(is_private=False)),
    }
    await rig.host.control.import_messages(
        [
            past(f"{kind} {at}", channel_id=f"{kind}-{number}", privacy=privacy)
            for number in range(8)
            for kind, both in in_order.items()
            for at, privacy in enumerate(both)
        ]
    )
    shared = [
        r.channel_id for r in await rig.host.control.rooms() if r.latest and r.circle == "shared"
    ]
    assert sorted(shared) == [f"open-{number}" for number in range(8)]
