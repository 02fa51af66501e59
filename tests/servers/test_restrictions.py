"""What the operator denies: by channel, by capability and by class of tool."""

import pytest

from host_core import Config, ConfigError, Destination, MessageReceived
from host_core.testing import call, channel, reply
from support import SEND_ROW, plugin, refusal, results


def offered(rig):
    return [
        t.name.removeprefix("chat--") for t in rig.model.requests[-1].tools if "chat--" in t.name
    ]


@pytest.mark.parametrize("denied", ["channels.publish", "channels.*"])
@pytest.mark.parametrize("is_mcpl", [True, False])
async def test_denying_publish_refuses_a_servers_send_tools(rig, chat, other, denied, is_mcpl):
    chat.settings["deny"], chat.manifest = [denied], chat.manifest if is_mcpl else None
    await rig.start(chat, other, send_tools=[SEND_ROW | {"silences": False}])
    await rig.turn(other, "a", reply(call("chat--send", text="x"), call("other--send", text="x")))
    assert (offered(rig), chat.calls("send"), len(other.calls("send"))) == (["read"], [], 1)


@pytest.mark.parametrize("where", [{"channels": "a*"}, {"except_channels": ["b", "old"]}])
async def test_denying_publish_in_a_channel_closes_every_road_there(rig, chat, where):
    chat.settings["narrow"] = [{"deny": ["channels.publish"], **where}]
    await rig.start(chat, send_tools=[SEND_ROW])
    aims = {"channelId": "a"}, {"to": "who knows"}, {"channelId": "b"}
    sends = (call("chat--send", text=str(aim), **aim) for aim in aims)
    await rig.turn(chat, "a", "prose")
    await rig.turn(chat, "a", reply(call("channel_publish", content="x"), *sends))
    await rig.turn(chat, "b", "allowed")
    assert [result.is_error for result in rig.model.results()] == [True, True, True, False]
    assert "operator has denied channels.publish in channel 'a'" in results(rig)[1]
    assert (chat.posts, len(chat.calls("send"))) == ([("b", "allowed")], 1)
    assert await rig.drafts() == ["prose"]


async def test_a_guess_at_a_channel_that_is_not_registered_is_no_way_in(rig, chat):
    chat.settings["narrow"] = [{"deny": ["channels"], "channels": "b"}]
    guess = plugin(mcpl_aim=lambda call: Destination("chat", call.arguments["to"]))
    await rig.start(chat, plugins=[guess], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply(call("chat--send", text="x", to="its platform's id")))
    assert chat.calls("send") == []


async def test_each_channel_capability_can_be_denied_in_some_channels(rig, chat):
    quiet = ["channels.typing", "channels.streaming", "channels.lifecycle", "channels.acknowledge"]
    chat.settings["narrow"] = [
        {"deny": quiet, "channels": "a"},
        {"deny": ["channels.incoming"], "channels": "b"},
        {"deny": ["channels.register"], "channels": "secret:*"},
    ]
    await rig.start(chat)
    answer = await chat.register(channel("secret:1"), channel("c"))
    assert [each["accepted"] for each in answer["results"]] == [False, True]
    assert (await chat.hear("b", "x"))["refusal"] == "not_permitted"
    assert await refusal(chat.push("x", origin={"mcplChannelId": "b"})) == -32017
    calls = call("channel_close", channelId="a"), call("channel_acknowledge", messageId="1")
    await rig.turn(chat, "a", reply(*calls), "x")
    about_a = [method for method, params in chat.received if params.get("channelId") == "a"]
    assert (about_a, len(rig.events(MessageReceived))) == (["channels/publish"], 1)


CLASSES = {
    "say": ["comms"],
    "upload": ["comms", "files"],
    "run": ["shell", "novel"],
    "vague": ["novel"],
    "odd": "comms",
}


@pytest.mark.parametrize(
    ("settings", "allowed"),
    [
        ({"deny_tools": "class:files"}, ["say", "run"]),
        ({"allow_tools": "class:comms"}, ["say"]),
        ({"allow_tools": ["class:comms", "class:files", "odd"]}, ["say", "upload", "odd"]),
        ({"allow_tools": "*", "deny_tools": ["class:shell", "say"]}, ["upload"]),
        (
            {"allow_tools": "class:web", "tool_classes": {"up*": ["web"], "vague": ["web"]}},
            ["upload", "vague"],
        ),
    ],
)
async def test_tools_by_class(rig, chat, settings, allowed):
    tools = [{"name": name, "_meta": {"mcpl/class": each}} for name, each in CLASSES.items()]
    chat.on["tools/list"] = lambda _: {"tools": tools}
    chat.tools, chat.settings = dict.fromkeys(CLASSES, "done"), chat.settings | settings
    await rig.start(chat)
    await rig.turn(chat, "a", reply(*(call(f"chat--{name}") for name in CLASSES)))
    assert offered(rig) == [each["name"] for each in chat.sent("tools/call")] == allowed


@pytest.mark.parametrize(
    ("settings", "problem"),
    [
        ({"deny_tools": "class:shel"}, "no tool class 'shel'; did you mean 'shell'"),
        ({"tool_classes": {"x": ["chat"]}}, "no tool class 'chat'"),
        ({"narrow": [{"deny": ["tools"]}]}, r"narrow\[0\]: 'tools' in `deny` names no"),
    ],
)
def test_a_denial_that_would_deny_nothing_is_an_error(settings, problem):
    model, server = {"provider": "p", "name": "m"}, {"command": ["x"], **settings}
    with pytest.raises(ConfigError, match=problem):
        Config.from_mapping({"model": model, "servers": {"s": server}})
