import json

import pytest

from host_core.testing import StandInServer, call, channel, reply
from support import SEND_ROW, reconnect, results


@pytest.fixture
def server():
    channels = [channel("open"), channel("shut", initiallyOpen=False, address={"room": 2})]
    return StandInServer("s", channels, tools={"send": {"channelId": "shut"}})


def steps(server, channel_id):
    """What the server was asked to do in one channel."""
    asked = (m for m, params in server.received if params.get("channelId") == channel_id)
    return [m[9:] for m in asked if m[9:] in ("open", "close", "publish")]


async def test_channel_list_shows_every_server_and_what_is_open(rig, server, other):
    await rig.start(server, other)
    await rig.turn(server, "open", reply(call("channel_list")))
    listed = [(c["serverId"], c["id"], c["open"]) for c in json.loads(results(rig)[0])]
    assert listed == [("s", "open", True), ("s", "shut", False), ("other", "a", True)]


async def test_what_is_open_is_restored_after_a_reconnect_and_a_restart(rig, server):
    await rig.start(server)
    swap = call("channel_open", channelId="#shut"), call("channel_close", channelId="open")
    await rig.turn(server, "open", reply(*swap), "still here")
    assert server.posts == [("open", "still here")]
    assert {"channelId": "shut", "type": "chat", "address": {"room": 2}} in server.sent(
        "channels/open"
    )

    async def restart():
        await rig.stop()
        await rig.start(server)

    for disrupt in (lambda: reconnect(rig, server), restart):
        server.received.clear()
        await disrupt()
        await server.until(lambda: steps(server, "shut"))
        assert (steps(server, "open"), steps(server, "shut")) == (["close"], ["open"])


async def test_speech_opens_a_closed_channel_first_and_once(rig, server):
    await rig.start(server)
    await rig.turn(server, "shut", "x")
    await rig.turn(server, "shut", "y")
    assert steps(server, "shut") == ["open", "publish", "publish"]


async def test_a_send_opens_the_channel_that_it_posted_in(rig, server):
    await rig.start(server, send_tools=[SEND_ROW])
    await rig.turn(server, "open", reply(call("s--send", text="x")))
    await server.until(lambda: steps(server, "shut"))
    assert steps(server, "shut") == ["open"]


async def test_a_channel_that_the_agent_closed_stays_closed(rig, server):
    await rig.start(server, send_tools=[SEND_ROW])
    close = reply(call("channel_close", channelId="shut"))
    await rig.turn(
        server, "shut", close, reply("x", call("think")), reply(call("s--send", text="y"))
    )
    assert steps(server, "shut") == ["close", "publish"]


async def test_without_the_lifecycle_grant_words_post_and_nothing_opens(rig, server):
    server.settings["deny"] = ["channels.lifecycle"]
    await rig.start(server)
    await rig.turn(server, "shut", "x")
    assert (steps(server, "shut"), steps(server, "open")) == (["publish"], [])


@pytest.mark.parametrize(
    ("arguments", "where"),
    [
        ({}, ("a", "t")),
        ({"channelId": "a"}, ("a", "t")),
        ({"atRoot": True}, ("a", None)),
        ({"channelId": "#b", "serverId": None}, ("b", None)),
        ({"channelId": "b", "threadId": "u"}, ("b", "u")),
    ],
)
async def test_channel_publish_defaults_to_the_place_of_the_turn(rig, chat, arguments, where):
    await rig.start(chat)
    await rig.turn(
        chat, "a", reply(call("channel_publish", content="x", **arguments)), threadId="t"
    )
    assert [(p["channelId"], p["threadId"]) for p in chat.sent("channels/publish")] == [where]
    assert results(rig)[0].startswith("Posted to")


async def test_channel_publish_tells_two_servers_apart(rig, chat, other):
    await rig.start(chat, other)
    publish = call("channel_publish", content="x", channelId="a", serverId="other")
    await rig.turn(chat, "a", reply(publish))
    assert (chat.posts, other.posts) == ([], [("a", "x")])


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        ({"content": " ", "text": "x"}, "not blank"),
        ({"content": "x", "channelId": ""}, "channelId is blank"),
        ({"content": "x", "channel": "b"}, "channel is not an argument"),
        ({"content": "x", "serverId": "other"}, "channelId is missing"),
        ({"content": "x", "threadId": "t", "atRoot": True}, "not both"),
    ],
)
async def test_channel_publish_never_falls_back_on_a_default(rig, chat, arguments, problem):
    await rig.start(chat)
    await rig.turn(chat, "a", reply(call("channel_publish", **arguments)))
    assert problem in results(rig)[0]
    assert chat.posts == []


async def test_a_thought_is_not_posted_and_silences_nothing(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", reply("x", call("think", content="secret")), "y")
    assert (chat.posts, results(rig)) == ([("a", "x"), ("a", "y")], ["Noted."])


async def test_a_channel_that_began_open_stays_so_whatever_its_server_says_later(rig, server):
    await rig.start(server)
    await server.until(lambda: steps(server, "open"))
    server.channels = [channel("open", initiallyOpen=False)]
    await reconnect(rig, server)
    assert steps(server, "open") == ["open", "open"]


async def test_restoring_a_channel_does_not_undo_a_close_that_is_under_way(rig, server):
    async def register_again(params):
        del server.on["channels/close"]
        await server.unregister("open")
        await server.register(channel("open"))
        await server.catch_up()

    await rig.start(server)
    server.on["channels/close"] = register_again
    await rig.turn(server, "open", reply(call("channel_close", channelId="open")))
    assert "open" not in steps(server, "open")[1:]
