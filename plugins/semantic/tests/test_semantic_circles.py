"""A search finds only what its turn may read, and tells of nothing else."""

import json

import anyio

from host_core.testing import call, reply

APART = {"circles": [{"name": "staff", "server": "chat", "channel": "b"}]}


async def staff_finds(agent, query):
    search = call("history--semantic_search", query=query, minScore=0.2)
    await agent.rig.turn(agent.chat, "b", reply(search), text="go")
    return [hit["snippet"] for hit in json.loads(agent.rig.model.results()[-1].text)["hits"]]


async def test_hidden_matches_take_no_place_and_leave_no_trace(agent):
    await agent.start(tables=APART)
    await agent.hears(*["kite"] * 300, where="b")
    await agent.rig.turn(agent.chat, "b", "kite")
    await agent.hears("a red kite", "the kite is up the tree")
    assert await agent.finds("kite", limit=2) == ["a red kite", "the kite is up the tree"]
    assert await agent.finds("kite", limit=1) == ["a red kite"]
    nothing = {"hits": [], "index": {"behind": 0}}
    assert await agent.search("kite", channelId="b") == nothing
    assert await agent.search("kite", channelId="nowhere") == nothing
    assert await staff_finds(agent, "kite") == ["kite"] * 10


async def test_a_large_circle_is_searched_past_hidden_matches_too(agent):
    await agent.start(tables=APART)
    await agent.hears(*["kite"] * 200, where="b")
    await agent.rig.turn(agent.chat, "b", "kite")
    await agent.hears(*["lunch"] * 700, "a red kite")
    assert await agent.finds("kite", limit=1) == ["a red kite"]


async def test_the_rules_of_today_decide_and_nothing_is_embedded_again(agent, endpoint):
    await agent.start()
    await agent.hears("a staff kite", where="b")
    await agent.rig.reload(agent.chat, settings={"semantic": agent.settings}, **APART)
    assert await agent.finds("kite") == []
    await agent.start()
    assert await agent.finds("kite") == ["a staff kite"]
    assert endpoint.embedded.count("a staff kite") == 1


async def test_of_a_hidden_reply_only_the_posted_words_are_shown_and_scored(agent):
    await agent.start(tables=APART)
    post = call("channel_publish", channelId="a", content="we open late")
    await agent.rig.turn(agent.chat, "b", reply(call("think", content="flooded cellar"), post))
    (hit,) = await agent.hits("we open late", minScore=0.95)
    assert (hit["snippet"], hit["chars"], hit["score"]) == ("we open late", 12, 1)
    assert await agent.finds("flooded cellar") == []
    assert "flooded cellar" in (await staff_finds(agent, "flooded cellar"))[0]


async def test_a_reply_stays_readable_in_its_own_circle_wherever_it_was_posted(agent):
    await agent.start(tables=APART)
    await agent.hears(*["kite"] * 100, where="b")
    await agent.does(call("channel_publish", channelId="b", content="a red kite"))
    assert await agent.finds("kite") == ["[channel_publish] a red kite"]


async def test_a_summary_stays_in_its_circle(agent):
    agent.rig.model.summary = "we talked about a kite"
    await agent.start(
        tables=APART | {"model": {"context_tokens": 12_000, "max_output_tokens": 500}}
    )
    for _ in range(12):
        await agent.hears("lorem " * 500, where="b")
    assert "we talked about a kite" in await staff_finds(agent, "kite")
    assert await agent.finds("kite") == []


async def test_an_error_that_quotes_a_hidden_text_is_not_shown(agent, endpoint):
    await agent.start(tables=APART)
    await agent.hits("kite")
    endpoint.interfere = lambda texts: "SECRET" in texts and (503, {"error": "cannot: SECRET"})
    await agent.hears("SECRET", where="b")
    await agent.hears("kite")
    assert await agent.search("kite", minScore=0.2) == {"hits": [], "index": {"behind": 2}}
    endpoint.interfere = lambda texts: (503, {"error": "cannot: SECRET"})
    result = await agent.result(query="kite")
    assert result.is_error and "SECRET" not in result.text


async def test_the_rounds_of_another_turn_are_found_only_once_it_ends(agent):
    await agent.start(tables={"agent": {"max_concurrent_turns": 4}})
    rig, waiting, searched = agent.rig, anyio.Event(), anyio.Event()

    async def wait():
        waiting.set()
        await searched.wait()
        return ""

    async def release():
        answers.append(json.loads(rig.model.results()[-1].text))
        searched.set()
        return ""

    answers = []
    rig.model.will(reply("a red kite", call("chat--read")), reply(call("chat--read")), wait)
    await agent.chat.hear("b", "go")
    await waiting.wait()
    search = call("history--semantic_search", query="kite", minScore=0.2)
    await rig.turn(agent.chat, "a", reply(search), release, text="go")
    assert answers[0]["hits"] == [] and answers[0]["index"]["indexed"] > 1
    assert await agent.finds("kite") == ["a red kite"]
