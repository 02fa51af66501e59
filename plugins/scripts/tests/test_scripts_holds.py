"""Which scripts a round's prose waits for."""

from types import SimpleNamespace

import pytest

from host_core import RoutingMode, ServerConnected, Tool, hookimpl
from host_core.testing import call, reply
from support import plugin, start_and_peek

READ = 'await tools["chat--read"]({})'
SAY = 'await tools["chat--say"]({"text": "Done."})'

HARMLESS = [
    "pass",
    'tools["chat--say_hello"]',
    'tools["chat--edit"]',
    'tools["chat--drafts"]',
    '# tools["chat--say"], skip_reply',
    'print("I say so", "see chat--say", f"say{1}")',
    "say = drafts = 1",
]
SILENCING = ['tools["chat--say"]', 'print("say")', 'tools["channel_publish"]', '"chat--" "say"']
ALWAYS = [
    'tools["skip_reply"]',
    'tools["drafts"]',
    'tools["private"]',
    'tools["code_execution"]',
    'tools["chat--" + "read"]',
    'tools[f"chat--{1}"]',
    'print(f"{tools}, {1}")',
    "mine = tools",
    'getattr(tools, "get")',
    'eval("too" + "ls")',
    'exec("mine = too" + "ls")',
    "locals()",
    "_tools_make()",
    '_tools_call("chat--" + "read", "{}")',
    "The host's own Python cannot read this, nor the next two.",
    "\0",
    "(" * 500,
]


@pytest.mark.parametrize(
    ("traits", "expected"),
    [({}, SILENCING + ALWAYS), ({"sends_silence": False}, ALWAYS), ({"speaks": False}, [])],
)
async def test_the_code_and_the_modes_traits_decide(mcpl_rig, traits, expected):
    silences = {"say": True, "edit": False}
    rows = [{"name": name, "words": ["text"], "silences": it} for name, it in silences.items()]
    private = Tool(name="private", description="", run=print, delays_prose=lambda *_: True)
    plugins = ["scripts", plugin(mcpl_tools=lambda: [private])]
    tool = (await start_and_peek(mcpl_rig, plugins=plugins, send_tools=rows)).tools[
        "code_execution"
    ]
    mode = RoutingMode(name="mine", instructions="", **traits)
    scripts = HARMLESS + SILENCING + ALWAYS
    assert [code for code in scripts if tool.delays_prose({"code": code}, mode)] == expected


@pytest.mark.parametrize("mode", ["locus", "hybrid", "explicit"])
async def test_a_script_that_only_names_a_tool_delays_the_prose_at_most(agent, mode):
    await agent.start(mode)
    prose = ">>a Working." if mode == "explicit" else "Working."
    waits = {"chat--say_hello": False, "channel_publish": mode != "explicit", "drafts": True}
    for name, is_waited_for in waits.items():
        agent.chat.received.clear()
        await agent.run(f'{READ}\ntools["{name}"]', prose=prose)
        assert agent.wire == (["read", "Working."] if is_waited_for else ["Working.", "read"])


@pytest.mark.parametrize(
    ("mode", "wire", "drafts"),
    [
        ("locus", ["read", "say"], ["Here."]),
        ("hybrid", ["read", "say"], ["Here."]),
        ("explicit", ["Here.", "read", "say"], []),
        ("disabled", ["read", "say"], []),
    ],
)
async def test_a_scripts_send_silences_as_a_direct_one_would(agent, mode, wire, drafts):
    await agent.start(mode)
    await agent.run(f"{READ}\n{SAY}", prose=">>a Here." if mode == "explicit" else "Here.")
    assert (agent.wire, await agent.rig.drafts()) == (wire, drafts)


async def test_the_prose_goes_out_while_another_script_runs(agent):
    await agent.start()
    await agent.begin('await tools["chat--slow"]({})', f"if False: {SAY}", prose="Working.")
    await agent.chat.until(lambda: len(agent.wire) == 2)
    assert agent.chat.posts == [("a", "Working.")]


async def test_an_operators_row_counts_under_a_shortened_name(agent):
    name = "post." + "long" * 20
    agent.chat.tools[name] = {"channelId": "a"}
    row = {"server": "chat", "name": name, "words": ["body"], "silences": True}
    await agent.start(tables={"send_tools": [row]})
    await agent.run("1")
    offered = agent.rig.model.requests[0].tools[-1].name
    await agent.run(f'await tools["{offered}"]({{"body": "Done."}})', prose="Here.")
    assert (agent.wire, await agent.rig.drafts()) == ([name], ["Here."])


async def test_a_road_to_tools_that_was_not_seen_cannot_reach_a_send(agent):
    await agent.start()
    code = """
import typing
def hinted(them: "tools"): pass
await typing.get_type_hints(hinted)["them"]["chat--" + "s" + "ay"]({"text": "Twice."})
"""
    result = await agent.run(code, prose="Once.")
    assert agent.wire == ["Once."]
    assert "this round's text did not wait for it" in result.text


async def test_a_tool_that_becomes_a_send_meanwhile_is_refused_until_the_next_round(agent):
    chat, rig = agent.chat, agent.rig
    code = """
try:
    await tools["chat--slow"]({})
except RuntimeError:
    await tools["wait"]({})
await tools["chat--echo"]({"body": "Twice."})
"""
    await agent.start(plugins=[waiting_for(agent.released)])
    await agent.begin(code, prose="Once.")
    await chat.until(lambda: chat.calls("slow"))
    listed, connections = chat.answer("tools/list", {}), len(rig.events(ServerConnected))
    listed["tools"][1]["_meta"] = {"mcpl-host/send": {"words": ["body"], "silences": True}}
    chat.on["tools/list"] = lambda _: listed
    chat.disconnect()
    await rig.until(lambda: len(rig.events(ServerConnected)) > connections)
    agent.released.set()
    await rig.settle()
    assert agent.wire == ["Once.", "slow"]
    assert "this round's text did not wait for it" in agent.result.text
    await agent.run(code, prose="Held.")
    assert agent.wire[2:] == ["slow", "echo"]


def waiting_for(event):
    async def wait(arguments, round):
        await event.wait()
        return "over"

    tools = [Tool(name="wait", description="Waits.", run=wait)]
    return SimpleNamespace(name="waiting", mcpl_tools=hookimpl(lambda: tools))


@pytest.mark.parametrize("tool", ["say", "edit"])
async def test_a_script_that_sends_keeps_its_place_among_the_rounds_sends(agent, tool):
    await agent.start("explicit")
    script = call("code_execution", code=f'{READ}\nawait tools["chat--{tool}"]({{"text": "1"}})')
    await agent.rig.turn(agent.chat, "a", reply(script, call("chat--say", text="2")))
    assert agent.wire == ["read", tool, "say"]
    assert agent.said[-1] == "2"


async def test_any_other_script_delays_no_send(agent):
    await agent.start()
    script = call("code_execution", code='await tools["chat--slow"]({})')
    agent.rig.model.will(reply(script, call("chat--say", text="Soon.")))
    await agent.chat.hear("a", "hello")
    await agent.chat.until(lambda: sorted(agent.wire) == ["say", "slow"])
