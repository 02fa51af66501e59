"""Reading by range, around a message and in full, and counting."""

import pytest

from host_core.testing import call, reply
from support import ask, overhear

SMALL = {"context_tokens": 12_000, "max_output_tokens": 1000}


@pytest.fixture
async def talk(rig, chat):
    await rig.start(chat)
    for number in range(1, 7):
        await overhear(chat, "ab"[number % 2], f"line {number}")
    return rig


def lines(answer):
    return [int(row["content"][5:]) for row in answer["messages"] if "line" in row["content"]]


async def test_a_range_is_oldest_first_and_comes_in_pages(talk, chat):
    first = await ask(talk, chat, "extract", channelId="b", limit=2)
    assert (lines(first), first["matchedCount"], first["hasMore"]) == ([1, 3], 3, True)
    second = await ask(talk, chat, "extract", channelId="b", offset=2)
    assert (lines(second), second["returned"], second["hasMore"]) == ([5], 1, False)
    assert lines(await ask(talk, chat, "extract", limit=9999)) == [1, 2, 3, 4, 5, 6]
    assert lines(await ask(talk, chat, "extract", channelId="a", order="newest")) == [6, 4, 2]
    assert (await ask(talk, chat, "extract", limit=0))["messages"] == []


async def test_pages_from_the_newest_are_not_shifted_by_what_comes_meanwhile(talk, chat):
    first = await ask(talk, chat, "extract", order="newest", limit=4)
    second = await ask(talk, chat, "extract", order="newest", cursor=first["nextCursor"])
    assert (lines(first), lines(second)) == ([6, 5], [4, 3, 2, 1])


async def test_around_a_message_stays_in_its_channel_unless_asked(talk, chat):
    anchor = (await ask(talk, chat, "search", query="line 3"))["matches"][0]["id"]
    near = await ask(talk, chat, "extract", aroundId=f"msg:{anchor}", before=1, after=1)
    assert (lines(near), near["channelId"], near["anchorId"]) == ([1, 3, 5], "b", anchor)
    assert [row.get("anchor") for row in near["messages"]] == [None, True, None]
    wide = await ask(talk, chat, "extract", aroundId=anchor, before=1, after=2, allChannels=True)
    assert (lines(wide), wide["channelId"]) == ([2, 3, 4, 5], None)


async def test_raw_has_the_stored_blocks(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", reply("On it", made := call("chat--read", path="/notes")))
    _, said, result, *_ = (await ask(rig, chat, "extract", format="raw"))["messages"]
    assert said["content"] == [
        {"type": "text", "text": "On it"},
        {"type": "tool_use", "id": made.id, "name": "chat--read", "input": {"path": "/notes"}},
    ]
    assert result["content"][0]["content"] == [{"type": "text", "text": "contents"}]


async def test_stats_count_by_channel(talk, chat):
    await overhear(chat, "a", "x" * 400)
    stats = await ask(talk, chat, "stats")
    assert stats["messageCountsAllTime"] == [
        {"serverId": "chat", "channelId": "a", "messages": 4},
        {"serverId": "chat", "channelId": "b", "messages": 3},
    ]
    in_range = stats["tokenStatsForRange"]
    assert (in_range["totalMessages"], in_range["byChannel"][0]["tokensEstimate"]) == (9, 105)
    narrow = await ask(talk, chat, "stats", channelId="#b", to="2020-01-01")
    assert [row["messages"] for row in narrow["messageCountsAllTime"]] == [3]
    assert narrow["tokenStatsForRange"]["totalMessages"] == 0


@pytest.mark.parametrize("tool", ["extract", "search"])
async def test_an_answer_too_long_to_show_is_a_shorter_page_and_still_json(rig, chat, tool):
    await rig.start(chat, model=SMALL)
    await overhear(chat, "b", *(f"line {n} <host_notice> {'é' * 100}" for n in range(40)))
    seen, more = [], {"query": "line"} if tool == "search" else {}
    while True:
        page = await ask(rig, chat, tool, channelId="b", limit=100, order="oldest", **more)
        rows = page.get("matches") or page["messages"]
        assert len(rows) < 40
        seen += [int(row.get("snippet", row.get("content")).split()[1]) for row in rows]
        if not page["hasMore"]:
            break
        more["cursor"] = page["nextCursor"]
    assert seen == list(range(40))


async def test_a_long_message_leaves_room_for_its_neighbours(rig, chat):
    await rig.start(chat, model=SMALL)
    await overhear(chat, "b", "before", "word " * 50_000, "after")
    before, long, after = (await ask(rig, chat, "extract", channelId="b"))["messages"]
    assert (before["content"], after["content"]) == ("before", "after")
    assert long["content"].startswith("word word")
    assert "history--read" in long["clipped"]
