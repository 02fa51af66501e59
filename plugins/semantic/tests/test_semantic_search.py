"""The tool: its arguments and its answer."""

import json
from datetime import datetime, timedelta

from host_core.testing import StandInServer, channel


async def test_hits_are_ranked_and_lead_to_their_messages(agent, endpoint):
    await agent.start(api_key="sk-secret")
    await agent.hears("the rover needs a spare battery", "spare battery", "lunch is at noon")
    answer = await agent.search("spare battery", minScore=0.2)
    best, second = answer["hits"]
    assert best == best | {
        "kind": "message",
        "score": 1,
        "snippet": "spare battery",
        "chars": 13,
        "author": "Ann",
        "serverId": "chat",
        "channelId": "a",
    }
    assert (second["snippet"], second["score"]) == ("the rover needs a spare battery", 0.579)
    assert answer["index"] == {"indexed": 4, "behind": 0, "lastError": None}
    assert endpoint.requests[-1] == (
        "/v1/embeddings",
        "Bearer sk-secret",
        {"model": "hashing", "input": ["spare battery"]},
    )
    around = await agent.result("history--extract", aroundId=best["id"], before=0, after=0)
    assert [row["content"] for row in json.loads(around.text)["messages"]] == ["spare battery"]


async def test_what_was_said_since_the_last_search_is_found(agent):
    await agent.start()
    assert await agent.finds("ferry") == []
    await agent.does("ferry leaves soon")
    (hit,) = (await agent.search("ferry", minScore=0.2))["hits"]
    assert (hit["snippet"], hit["channelId"]) == ("ferry leaves soon", "a")


async def test_filters_apply_before_the_limit(agent):
    agent.servers.append(other := StandInServer("other", [channel("a", "#lobby")]))
    await agent.start()
    await agent.hears("kite")
    await agent.hears("kite in b", where="b")
    await agent.hears("kite in the lobby", server=other)
    _, in_b, _ = await agent.hits("kite")
    assert await agent.finds("kite", limit=1) == ["kite"]
    assert await agent.finds("kite", limit=1, channelId="#b") == ["kite in b"]
    assert await agent.finds("kite", limit=1, serverId="other") == ["kite in the lobby"]
    assert await agent.finds("kite", channelId="#lobby") == ["kite in the lobby"]
    assert await agent.finds("kite", channelId="nowhere") == []
    assert await agent.finds("kite", minScore=0.9) == ["kite"]
    time = in_b["timestamp"]
    assert await agent.finds("kite", **{"from": time, "to": time}) == ["kite in b"]
    later = (datetime.fromisoformat(time) + timedelta(milliseconds=1)).isoformat()
    assert await agent.finds("kite", **{"from": later}) == ["kite in the lobby"]


async def test_null_is_left_out_and_a_limit_is_lowered(agent):
    await agent.start()
    await agent.hears(*(f"kite {number}" for number in range(70)))
    nulls = dict.fromkeys(("limit", "from", "channelId", "kinds", "level", "minScore", "author"))
    assert len(await agent.hits("kite", **nulls)) == 10
    assert len(await agent.hits("kite", limit=999)) == 50


async def test_a_bad_argument_is_named(agent):
    await agent.start()
    for arguments in (
        {"query": None},
        {"query": " "},
        {"query": ["kite"]},
        {"limit": 0},
        {"limit": 1.5},
        {"limit": True},
        {"level": "1"},
        {"minScore": 2},
        {"minScore": "high"},
        {"kinds": "all"},
        {"kinds": ["messages"]},
        {"from": "last week"},
        {"channelId": "#nope"},
        {"author": "Ann"},
        {"level": 1, "kinds": "messages"},
        {"channelId": "a", "kinds": "summaries"},
        {"serverId": "chat", "level": 1},
    ):
        result = await agent.result(**{"query": "kite"} | arguments)
        assert result.is_error and next(iter(arguments)) in result.text, arguments


async def test_a_long_message_is_one_hit_found_by_any_part_within_the_limit(agent):
    await agent.start()
    filler = "lorem " * 2000
    await agent.hears(f"{filler}{'heron ' * 40}{filler * 2}{'stork ' * 40}", "lorem ipsum")
    (hit,) = await agent.hits("heron")
    assert "heron" in hit["snippet"] and hit["snippet"][0] == hit["snippet"][-1] == "…"
    assert hit["chars"] > 36_000
    assert await agent.finds("stork") == []
    assert (await agent.finds("lorem", limit=2))[1:] == ["lorem ipsum"]


async def test_cutting_a_script_without_spaces_loses_nothing(agent, endpoint):
    await agent.start()
    text = "x" + "".join(map(chr, range(0x4E00, 0x4E00 + 700)))
    await agent.hears(text)
    await agent.hits("anything")
    pieces = [piece for piece in endpoint.embedded if not piece.isascii()]
    assert len(pieces) > 3 and all(piece in text for piece in pieces)
    assert all(any(text[n : n + 20] in piece for piece in pieces) for n in range(len(text)))


async def test_the_worst_hits_are_dropped_until_the_answer_fits(agent):
    await agent.start(tables={"model": {"context_tokens": 40_000}})
    await agent.hears("kite", *(f"{'kite ' * 115}n{number}" for number in range(60)))
    await agent.hits("kite", limit=1)
    answer = await agent.search("kite", limit=50)
    assert answer["hits"][0]["snippet"] == "kite"
    assert 0 < answer["leftOutToFit"] == 50 - len(answer["hits"])


async def test_summaries_are_found_by_kind_and_level(agent):
    agent.rig.model.summary = "we talked about a kite"
    await agent.start(tables={"model": {"context_tokens": 12_000, "max_output_tokens": 500}})
    await agent.hears("kite")
    for _ in range(12):
        await agent.hears("lorem " * 500)
    hit = (await agent.hits("kite", kinds="summaries"))[0]
    assert (hit["kind"], hit["snippet"]) == ("summary", "we talked about a kite")
    assert hit in await agent.hits("kite", level=hit["level"])
    assert await agent.hits("kite", level=9) == []
    assert await agent.finds("kite", kinds="messages") == ["kite"]
    assert set(await agent.finds("kite")) == {"kite", "we talked about a kite"}
