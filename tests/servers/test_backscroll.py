"""History on open, acknowledgements, and what a server asks that no model see."""

import pytest

from host_core import TurnStarted
from host_core.testing import RpcError, StandInServer, call, channel, reply
from support import ask, found, results


@pytest.fixture
def chat():
    past = {"history": {"maxMessages": 30}}
    closed = channel("past", initiallyOpen=False, capabilities=past)
    server = StandInServer("chat", [channel("a"), closed])
    items = [
        server.message("past", f"old {n}", messageId=str(n), timestamp="1999") for n in range(3)
    ]
    items[1]["author"] = {"id": "troll"}

    def open_(params):
        history = {"history": [*items, 7, {}]} if "history" in params else {}
        return server.answer("channels/open", params) | history

    server.on["channels/open"] = open_
    return server


@pytest.mark.parametrize(
    ("arguments", "asked"),
    [
        ({"channelId": "past"}, {"limit": 20}),
        ({"channelId": "past", "backscroll": 99}, {"limit": 30}),
        ({"channelId": "past", "backscroll": 0}, None),
        ({"channelId": "a"}, None),
        ({"channelId": "a", "backscroll": 99}, {"limit": 99}),
    ],
)
async def test_history_is_asked_for_where_it_is_offered(rig, chat, arguments, asked):
    await rig.start(chat)
    await rig.turn(chat, "a", reply(call("channel_open", **arguments)))
    assert chat.sent("channels/open")[-1].get("history") == asked
    assert [rig.model.seen().count(each) for each in ("old 0", '="1999" tags="backscroll')] == (
        [1, 3] if asked else [0, 0]
    )


async def test_a_channel_whose_history_cannot_be_read_is_opened_without(rig, chat):
    chat.on["channels/open"] = lambda p: RpcError(-32603, "no access") if "history" in p else {}
    await rig.start(chat)
    await rig.turn(chat, "a", reply(call("channel_open", channelId="past")))
    assert results(rig) == ["Opened channel 'past' on server 'chat'."]


async def test_history_is_kept_once_keeps_to_the_rules_and_wakes_nobody(rig, chat):
    await rig.start(chat, wake=[{"author": "troll", "action": "drop"}, {"action": "now"}])
    await rig.turn(chat, "a", *(reply(call("channel_open", channelId="past")) for _ in range(2)))
    assert len(rig.events(TurnStarted)) == 1
    assert await found(rig, chat, "old", channelId="past") == ["old 2", "old 0"]


async def test_a_message_seen_as_history_still_gets_its_turn_when_it_is_delivered(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "past", reply(call("channel_open", channelId="past")), "first")
    for _ in range(2):
        await rig.turn(chat, "past", "answer", text="old 2", messageId="2")
    assert (chat.posts[1:], rig.model.seen().count("old 2")) == ([("past", "answer")], 1)
    assert rig.model.requests[-1].messages[-1].role == "user"


async def test_an_acknowledgement(rig, chat):
    await rig.start(chat)
    here = call("channel_acknowledge", messageId="1", value="👀")
    await rig.turn(
        chat, "a", reply(here, call("channel_acknowledge", messageId="2", channelId="past"))
    )
    chat.on["channels/acknowledge"] = lambda _: {"acknowledged": False, "reason": "gone"}
    await rig.turn(chat, "a", reply(call("channel_acknowledge", messageId="3")))
    assert chat.sent("channels/acknowledge")[:2] == [
        {"channelId": "a", "messageId": "1", "intent": "seen", "value": "👀"},
        {"channelId": "past", "messageId": "2", "intent": "seen-not-opening"},
    ]
    assert results(rig) == [*["Acknowledged."] * 2, "the server did not acknowledge it: 'gone'"]


@pytest.mark.parametrize(
    "block",
    [
        {"type": "resource", "uri": "https://x/hidden", "disposition": "never"},
        {"type": "image", "data": "hidden", "disposition": "never"},
        {
            "type": "resource",
            "resource": {"uri": "hidden", "text": "hidden", "disposition": "never"},
        },
        {"type": "audio", "uri": "hidden", "mimeType": "hidden", "disposition": "never"},
    ],
)
async def test_what_is_never_for_a_model_reaches_none_by_any_road(rig, chat, block):
    content = [block | {"name": "report.bin", "sizeBytes": 12}]
    chat.tools["read"] = {"content": content, "structuredContent": {"uri": "hidden"}}
    await rig.start(chat)
    await rig.turn(chat, "a", reply(call("chat--read")), content=content)
    await chat.push("", payload={"content": content})
    await rig.settle()
    rows = (await ask(rig, chat, "extract", format="raw"))["messages"]
    await ask(rig, chat, "read", id=rows[0]["id"])
    assert "report.bin (12 bytes, as claimed)" in rig.model.seen(0)
    assert "hidden" not in repr(rig.model.requests) + rig.model.seen()
