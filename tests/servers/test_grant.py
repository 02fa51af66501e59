import pytest

from host_core import MessageReceived, ServerLost
from host_core.testing import RpcError, StandInServer, call, channel, manifest, reply
from support import Gate, fail_once, place, raising, refusal, results

EVERYTHING = manifest(
    modelInfo=True, inferenceRequest={"streaming": True}, contextHooks={"beforeInference": True}
)


def granted(server):
    return set(server.sent("featureSets/update")[-1]["effectiveCapabilities"])


async def test_the_handshake_settles_the_grant_before_anything_else(rig, chat):
    await rig.start(chat)
    methods = [method for method, _ in chat.received]
    assert methods[:3] == ["initialize", "notifications/initialized", "featureSets/update"]
    assert chat.sent("initialize")[0]["capabilities"]["experimental"]["mcpl"]["version"] == "0.5"


async def test_by_default_what_is_advertised_is_granted_less_hooks_and_inference(rig, chat):
    chat.manifest = EVERYTHING | {"channels": {"register": True, "typing": False}, "madeUp": True}
    await rig.start(chat, model={"name": "big", "context_tokens": 70_000})
    expected = {"tools", "channels.register", "pushEvents", "inferenceLifecycle", "modelInfo"}
    assert granted(chat) == expected
    info = await chat.request("model/info", {})
    assert (info["id"], info["contextWindow"]) == ("big", 70_000)


@pytest.mark.parametrize(
    ("policy", "path", "is_granted"),
    [
        ({"allow": ["inferenceRequest"]}, "inferenceRequest", True),
        ({"allow": ["inferenceRequest"]}, "inferenceRequest.streaming", False),
        ({"allow": ["contextHooks.*.observe"]}, "contextHooks.beforeInference.observe", True),
        ({"allow": ["pushEvents"], "deny": ["pushEvents"]}, "pushEvents", False),
        ({"deny": ["channels"]}, "channels.typing", False),
        ({"deny": ["channels.typing"]}, "channels.publish", True),
    ],
)
async def test_the_operator_allows_and_denies(rig, chat, policy, path, is_granted):
    chat.manifest = EVERYTHING
    chat.settings |= policy
    await rig.start(chat)
    assert (path in granted(chat)) == is_granted


async def test_tools_come_from_the_capability_of_mcp_and_not_from_the_manifest(rig, chat):
    capabilities = {"experimental": {"mcpl": manifest(tools=True)}}
    chat.on["initialize"] = lambda _: {"capabilities": capabilities}
    await rig.start(chat)
    assert "tools" not in granted(chat)
    assert chat.sent("tools/list") == []


@pytest.mark.parametrize("as_array", [False, True])
async def test_a_feature_set_is_on_only_if_all_it_uses_is_granted(rig, chat, as_array):
    sets = {
        "on": {"uses": ["pushEvents"]},
        "off": {"uses": ["pushEvents", "inferenceRequest"]},
        "vague": {},
        "mute": {"uses": ["tools"]},
    }
    listed = [each | {"name": name} for name, each in sets.items()]
    chat.manifest = EVERYTHING | {"featureSets": listed if as_array else sets}
    await rig.start(chat)
    policy = chat.sent("featureSets/update")[0]
    assert (policy["enabled"], policy["disabled"]) == (["on", "mute"], ["off", "vague"])
    assert await chat.push("x", featureSet="on") == {"accepted": True}
    codes = [await refusal(chat.push("x", featureSet=name)) for name in ("off", "mute", "new")]
    assert codes == [-32001, -32002, -32003]


@pytest.mark.parametrize(("version", "accepted"), [("0.5", False), ("0.4", True)])
async def test_only_an_older_server_may_register_before_its_grant(rig, version, accepted):
    server = StandInServer("s")
    server.manifest["version"] = version
    early = {"channels": [channel("early")]}
    server.on["notifications/initialized"] = lambda _: server.notify("channels/register", early)
    await rig.start(server)
    assert len(rig.host.channels.all()) == accepted


@pytest.mark.parametrize("receipt", [{"accepted": False}, RpcError(-32603, "no")])
async def test_a_server_that_refuses_the_grant_only_lends_its_tools(rig, chat, other, receipt):
    chat.on["featureSets/update"] = lambda _: receipt
    await rig.start(chat, other)
    assert await refusal(chat.request("channels/register", {"channels": []})) == -32002
    await rig.turn(other, "a", reply(call("chat--read")))
    assert results(rig) == ["contents"]


async def test_a_server_can_ask_to_be_closed_instead(rig, chat):
    chat.on["featureSets/update"] = lambda _: {
        "accepted": False,
        "fallback": "close",
        "reason": "no",
    }
    await rig.start(chat)
    await rig.until(lambda: rig.events(ServerLost))
    assert "refused the grant: no" in rig.events(ServerLost)[0].reason


async def test_a_plain_mcp_server_gets_no_mcpl(rig, chat, other):
    chat.manifest = None
    await rig.start(chat, other)
    await rig.turn(other, "a", reply(call("chat--read")))
    asked = {method for method, _ in chat.received}
    assert asked == {"initialize", "notifications/initialized", "tools/list", "tools/call"}
    assert await refusal(chat.push("x")) == -32002


async def test_each_descriptor_and_message_is_judged_on_its_own(rig, chat, other):
    await rig.start(chat, other)
    answer = await other.request("channels/register", {"channels": [{"id": None}, {"id": 7}]})
    assert [each["accepted"] for each in answer["results"]] == [False, True]
    batch = [other.message("b", "another's"), other.message(7, "fine"), {"channelId": "a"}]
    answer = await other.request("channels/incoming", {"messages": batch})
    assert [each["accepted"] for each in answer["results"]] == [False, True, False]
    await rig.settle()
    assert [event.message.text for event in rig.events(MessageReceived)] == ["fine"]


async def test_a_push_names_a_channel_only_if_its_own_server_registered_it(rig, chat, other):
    await rig.start(chat, other)
    for server in chat, other:
        await server.push("x", origin={"mcplChannelId": "b", "threadId": "t"})
    await rig.settle()
    assert [e.message.place for e in rig.events(MessageReceived)] == [place("b", "t"), None]


async def test_a_server_that_waits_to_be_asked_has_its_channels_listed(rig):
    server = StandInServer("s")
    server.on["channels/list"] = lambda _: {"channels": [channel("c")]}
    await rig.start(server)
    await rig.turn(server, "c", "x")
    assert server.posts == [("c", "x")]


async def test_a_server_may_lack_the_optional_methods(rig):
    server = StandInServer("s", [channel("c")])
    for method in "tools/list", "channels/list", "channels/open":
        server.on[method] = raising(RpcError(-32601, "Method not found"))
    await rig.start(server)
    await rig.turn(server, "c", "x")
    assert server.posts == [("c", "x")]


async def test_a_server_that_registers_need_not_answer_channels_list(rig):
    server = StandInServer("s")

    async def register_instead(params):
        await server.register(channel("c"))
        await Gate()()

    server.on["channels/list"] = register_instead
    await rig.start(server)
    await rig.turn(server, "c", "x")
    assert server.posts == [("c", "x")]


@pytest.mark.parametrize("method", ["tools/list", "channels/open"])
async def test_what_fails_while_a_server_warms_up_is_tried_again(rig, method):
    server = StandInServer("s", [channel("c")], tools={"read": ""})
    fail_once(server, method)
    await rig.start(server)
    await server.until(lambda: len(server.sent(method)) == 2)
    await rig.turn(server, "c")
    assert rig.model.requests[0].tools[-1].name == "s--read"


async def test_earlier_failures_to_list_tools_do_not_lengthen_the_next_pause(rig, chat):
    await rig.start(chat)
    # The host pauses before it repeats a failed request. If a success did not reset that pause,
    # it would double with each failure here, and the test would time out.
    for failures in range(1, 20):
        fail_once(chat, "tools/list")
        chat.notify("notifications/tools/list_changed")
        await chat.until(lambda n=failures: len(chat.sent("tools/list")) == 1 + 2 * n)
    await rig.turn(chat, "a")
    assert "chat--read" in [each.name for each in rig.model.requests[0].tools]


async def test_one_bad_removal_costs_only_itself(rig, chat):
    await rig.start(chat)
    await chat.request("channels/changed", {"removed": [None, "a", "old"], "added": [channel("c")]})
    assert [each.id for each in rig.host.channels.all()] == ["b", "c"]


@pytest.mark.parametrize("uses", [[], ["tools"], ["contextHooks.beforeInference"]])
@pytest.mark.parametrize("deny", [[], ["pushEvents"]])
async def test_an_older_servers_early_pushes_are_judged_by_the_hosts_grant(rig, uses, deny):
    def push_then_reject(params):
        for number in range(300):
            event = {"featureSet": "beat", "eventId": number + 1, "tags": ["chat:ambient"]}
            server.notify("push/event", event | {"payload": {"content": "x"}})
        raise RpcError(-32601, "Method not found")

    server = StandInServer("s", settings={"deny": deny})
    server.manifest = manifest(version="0.4", featureSets=[{"name": "beat", "uses": uses}])
    server.on["featureSets/update"] = push_then_reject
    await rig.start(server)
    await server.register(channel("c"))
    await rig.turn(server, "c")
    assert len(rig.events(MessageReceived)) == (1 if deny else 301)


async def test_an_older_server_need_never_answer_the_policy(rig, chat):
    chat.manifest["version"], chat.on["featureSets/update"] = "0.4", Gate()
    await rig.start(chat)
    await rig.turn(chat, "a", "x")
    assert (chat.posts, rig.events(ServerLost)) == ([("a", "x")], [])
