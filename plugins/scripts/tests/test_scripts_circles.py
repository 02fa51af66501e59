"""Scripts in circles, and in turns that run side by side."""

import json

import anyio
import pytest

from host_core.testing import channel

TABLES = {
    "agent": {"max_concurrent_turns": 4},
    "circles": [{"name": "staff", "server": "chat", "channel": "staff"}],
    "read_tools": [{"name": "backlog", "argument": "channelId"}],
}

PROBES = """
import asyncio, json

async def probe(name, arguments):
    try:
        return await tools[name](arguments)
    except RuntimeError as error:
        return str(error)

json.dumps(await asyncio.gather(
    probe("history--search", {"query": "door " + "code"}),
    probe("history--read", {"id": "m1"}),
    probe("drafts", {"action": "list"}),
    probe("channel_list", {}),
    probe("chat--backlog", {"channelId": "staff"}),
    probe("code_execution", {"code": 'await tools["history--read"]({"id": "m1"})'}),
))
"""


@pytest.fixture
def agent(agent):
    agent.chat.channels += [channel("staff", "#SECRET"), channel("b"), channel("c")]
    agent.chat.tools["backlog"] = "SECRET backlog"
    return agent


async def begin_together(agent, scripts):
    """Starts a turn in each channel, and returns once each one's script waits in `slow`."""
    for number, (where, code) in enumerate(scripts.items(), 1):
        agent.rig.model.will(agent.round(code))
        await agent.chat.hear(where, "go")
        await agent.chat.until(lambda number=number: len(agent.chat.calls("slow")) == number)


def last_results(agent, count):
    """The newest tool result in each of the latest requests."""
    return [each.messages[-1].content[0].text for each in agent.rig.model.requests[-count:]]


async def test_scripts_of_four_turns_run_at_once_and_share_no_names_or_limits(agent):
    await agent.start(tables=TABLES, max_running=1, max_calls=2)
    code = 'mine = {!r}\nawait tools["chat--slow"]({{}})\nawait tools["chat--read"]({{}})\nmine'
    rooms = ["a", "b", "c", "staff"]
    with anyio.fail_after(20):
        await begin_together(agent, {where: code.format(where) for where in rooms})
    agent.released.set()
    await agent.rig.settle()
    assert sorted(last_results(agent, 4)) == rooms
    assert "NameError" in (await agent.run("mine")).text


async def test_each_of_two_scripts_at_once_reads_its_own_turns_circles(agent):
    await agent.start("explicit", tables=TABLES)
    await agent.rig.turn(agent.chat, "staff", "SECRET draft", text="the door code is SECRET")
    code = f'await tools["chat--slow"]({{}})\n{PROBES}'
    await begin_together(agent, {"staff": code, "a": code})
    agent.released.set()
    await agent.rig.settle()
    outputs = [json.loads(text.splitlines()[-1]) for text in last_results(agent, 2)]
    knows = [["SECRET" in answer for answer in output] for output in outputs]
    assert sorted(knows) == [[False] * 6, [True] * 6]
    assert len(agent.chat.calls("backlog")) == 1


@pytest.mark.parametrize(
    "post",
    [
        'tools["channel_publish"]({"channelId": "a", "content": words})',
        'tools["chat--say"]({"channelId": "a", "text": words, "why": "SECRET"})',
    ],
)
async def test_only_the_words_that_a_script_posts_reach_another_circle(agent, post):
    await agent.start(tables=TABLES)
    code = f"""
print("SECRET", await tools["chat--backlog"]({{"channelId": "staff"}}))
words = "we open " + "late"
await {post}
"""
    await agent.rig.turn(agent.chat, "staff", agent.round(code), text="SECRET")
    everything = await agent.run("""
print(await tools["history--extract"]({}))
for number in range(1, 12):
    try:
        print(await tools["history--read"]({"id": f"m{number}"}))
    except RuntimeError:
        pass
""")
    assert "we open late" in agent.rig.model.seen(-2) and "we open late" in everything.text
    assert "SECRET" not in repr(agent.rig.model.requests[-1])
