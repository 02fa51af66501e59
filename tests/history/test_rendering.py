"""How each block reads in search and extract."""

import pytest

from host_core import ModelReply, PluginFailed, Text, Thinking, Tool, ToolCall
from host_core.testing import StandInServer, call, channel, reply
from support import SEND_ROW, ask, found, overhear, plugin, routing, start_and_peek

FAMILIES = ["telegram", "discord", "slack", "eidoverse"]
SENDS = [
    ("send_message", "message"),
    ("send_message", "content"),
    ("reply_message", "content"),
    ("send_dm", "content"),
    ("reply_to_message", "text"),
    ("send_file", "caption"),
    ("send_scheduled_message", "message"),
    ("create_poll", "question"),
    ("edit_message", "content"),
    ("edit_message", "new_text"),
    ("say", "text"),
    ("whisper", "text"),
]


@pytest.fixture
def server():
    tools = dict.fromkeys([*dict(SENDS), "edit"], "ref ZX9")
    return StandInServer("s", [channel("a")], tools=tools)


@pytest.fixture
async def agent(rig, server):
    await rig.start(server, plugins=FAMILIES, agent={"name": "Wren"}, **routing("disabled"))
    return rig


async def own_rows(rig, server):
    rows = (await ask(rig, server, "extract", author="wren"))["messages"]
    return [row["content"] for row in rows[:-1]]  # The last is this very call.


async def test_each_send_is_found_by_its_words_under_the_agent_and_its_stored_name(agent, server):
    sends = [call(f"s--{name}", chat_id=7, **{key: f"torch {key}"}) for name, key in SENDS]
    await agent.turn(server, "a", *map(reply, sends))
    expected = [f"[s--{name}] torch {key}" for name, key in SENDS]
    assert await found(agent, server, "torch", order="oldest") == expected
    assert await found(agent, server, "torch", order="oldest", author=["wren"]) == expected
    assert await found(agent, server, "torch", excludeAuthor="wren") == []
    assert await found(agent, server, "s--create_poll") == [
        "[tool_result: s--create_poll]",
        "[s--create_poll] torch question",
    ]
    [match] = (await ask(agent, server, "search", query="torch caption"))["matches"]
    assert (match["author"], match["participant"], match["serverId"]) == ("Wren", "Wren", "s")


@pytest.mark.parametrize(
    ("made", "reads"),
    [
        (call("channel_publish", content="x", text="y"), "[channel_publish] x"),
        (call("channel_publish", content=None, text="y"), "[channel_publish] y"),
        (call("channel_publish", content=" ", text="y"), "[tool_use: channel_publish]"),
        (call("channel_publish", content="", text="y"), "[tool_use: channel_publish]"),
        (call("s--send_message", content=7, message="y"), "[tool_use: s--send_message]"),
        (call("s--send_file", file_path="a.pdf", caption="Notes"), "[s--send_file] Notes"),
        (call("s--send_file", file_path="a.pdf"), "[tool_use: s--send_file]"),
        (call("s--edit", content="x"), "[tool_use: s--edit]"),
        (call("s--send_dm", text="x"), "[tool_use: s--send_dm]"),
        (call("s--send_message"), "[tool_use: s--send_message]"),
        (ToolCall("1", "s--say", unparsed='{"text": "x'), "[tool_use: s--say]"),
        (ToolCall("1", "", {"content": "x"}), "[tool_use: ]"),
    ],
)
async def test_a_call_shows_its_words_or_only_its_name(agent, server, made, reads):
    await agent.turn(server, "a", reply(made))
    assert await own_rows(agent, server) == [reads]


async def test_thoughts_arguments_and_results_stay_out(agent, server):
    calls = call("think", content="the permit"), call("s--edit", path="C1")
    blocks = Thinking("scripted", {"text": "hidden plan"}), Text("On it"), *calls
    await agent.turn(server, "a", ModelReply(blocks))
    assert await own_rows(agent, server) == [
        "[thinking] On it [tool_use: think] [tool_use: s--edit]"
    ]
    for query in "permit", "hidden plan", "ZX9", "C1", "This turn answers":
        assert await found(agent, server, query) == []


async def test_pictures_and_failures_have_labels_that_can_be_searched(agent, server):
    picture = {"type": "image", "mimeType": "image/png", "data": "AAAA"}
    await overhear(server, "a", "", content=[{"type": "text", "text": "Two rovers"}, picture])
    await agent.turn(server, "a", reply(call("nonesuch")))
    assert await found(agent, server, "image") == ["Two rovers [image]"]
    assert await found(agent, server, "error") == ["[tool_result: nonesuch, error]"]


async def test_the_model_is_told_how_a_send_reads(agent, server):
    await agent.turn(server, "a")
    [spec] = (tool for tool in agent.model.requests[0].tools if tool.name == "history--extract")
    assert "[NAME] words" in spec.description
    assert "[tool_use: NAME]" in spec.description


async def test_a_send_that_a_tool_made_is_found_under_its_own_name(rig, chat):
    async def relay(arguments, round):
        return (await round.call("chat--send", {"text": "by proxy", "to": "b"})).text

    relaying = plugin(mcpl_tools=lambda: [Tool(name="relay", description="", run=relay)])
    await rig.start(chat, plugins=[relaying], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply(call("relay")))
    assert await found(rig, chat, "proxy", channelId="b", author="agent") == [
        "[chat--send] by proxy"
    ]


async def test_the_feed_has_the_semantic_form_and_a_cursor(rig, chat):
    history = (await start_and_peek(rig, chat, send_tools=[SEND_ROW])).history
    calls = call("chat--send", text="sent", to="b"), call("chat--read", path="/secret")
    await rig.turn(chat, "a", reply("said", *calls), text="heard")
    first = await history.feed(limit=1, purpose="semantic")
    rest = await history.feed(first.cursor, purpose="semantic")
    assert [(e.kind, e.text, e.place.channel_id) for e in (*first.entries, *rest.entries)] == [
        ("heard", "heard", "a"),
        ("said", "said", "a"),
        ("said", "[send] sent", "b"),
    ]
    assert (first.remaining > 0, rest.remaining) == (True, 0)


async def test_the_feed_holds_back_a_round_until_its_places_are_known(rig, chat):
    fed = []

    async def read(arguments):
        fed.extend(entry.text for entry in (await context.history.feed()).entries)
        return "ok"

    chat.tools["read"] = read
    context = await start_and_peek(rig, chat)
    await rig.turn(chat, "a", reply("playing", call("chat--read")), text="heard")
    assert fed == ["heard"]


async def test_a_renderer_that_fails_on_every_block_is_reported_once(rig, chat):
    await rig.start(chat, plugins=[plugin(mcpl_render=lambda: 1 / 0)])
    await overhear(chat, "a", "one x", "two x")
    assert await found(rig, chat, " x") == ["two x", "one x"]
    assert [event.plugin for event in rig.events(PluginFailed)] == ["mine"]
