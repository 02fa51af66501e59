import pytest

from host_core import Carrier, Posted, Routing, Say, UnknownTarget
from host_core.testing import RpcError, StandInServer, call, channel, manifest, reply
from support import (
    SEND_ROW,
    A,
    Gate,
    after,
    notices,
    place,
    plugin,
    raising,
    reconnect,
    results,
    routing,
    working,
)


def outcomes(rig):
    return [event.delivery.outcome for event in rig.events(Posted)]


@pytest.mark.parametrize(
    ("channel_id", "heard_in", "named"),
    [("a", "t", {"threadId": "t"}), ("a", None, {"threadId": None}), ("old", "t", {})],
)
async def test_a_publish_names_its_thread_only_where_threads_are_exact(
    rig, chat, channel_id, heard_in, named
):
    await rig.start(chat, agent={"name": "wren"})
    await rig.turn(chat, channel_id, "x", threadId=heard_in)
    content = [{"type": "text", "text": "x"}]
    sent = {"conversationId": "wren", "channelId": channel_id, "content": content, **named}
    assert chat.sent("channels/publish") == [sent]
    assert rig.events(Posted)[0].delivery.placed_by_server == (not named)


async def test_the_older_root_target_declares_nothing(rig):
    server = StandInServer("s", [channel("c", capabilities={"publish": {"target": "root"}})])
    await rig.start(server)
    await rig.turn(server, "c", "x", threadId="t")
    assert "threadId" not in server.sent("channels/publish")[0]


@pytest.mark.parametrize(
    ("channel_id", "answer", "outcome"),
    [
        ("a", {"delivered": True, "threadId": "t"}, "delivered"),
        ("a", {"delivered": True, "threadId": None}, "unconfirmed"),
        ("a", {"delivered": True}, "unconfirmed"),
        ("a", {"delivered": False}, "failed"),
        ("a", {"delivered": False, "messageId": "p"}, "unconfirmed"),
        ("a", {"delivered": False, "partial": True}, "unconfirmed"),
        ("a", {}, "unconfirmed"),
        ("a", RpcError(-32023, "unknown channel"), "failed"),
        ("a", RpcError(-32603, "oops"), "unconfirmed"),
        ("old", {"delivered": True}, "delivered"),
        ("old", {"delivered": "true"}, "unconfirmed"),
        ("old", {"delivered": False}, "unconfirmed"),
        ("old", RpcError(-32023, "unknown channel"), "unconfirmed"),
        ("old", None, "unconfirmed"),
    ],
)
async def test_what_an_answer_proves(rig, chat, channel_id, answer, outcome):
    chat.on["channels/publish"] = lambda _: answer
    await rig.start(chat)
    await rig.turn(chat, channel_id, "x", threadId="t")
    states = {"delivered": [], "failed": ["held"], "unconfirmed": ["unconfirmed"]}
    assert outcomes(rig) == [outcome]
    assert [draft.state for draft in await rig.host.drafts()] == states[outcome]
    assert len(chat.posts) == 1
    assert len(chat.chunks) == (outcome == "delivered")


async def test_the_root_must_be_echoed_as_null(rig, chat):
    chat.on["channels/publish"] = lambda _: {"delivered": True}
    await rig.start(chat)
    await rig.turn(chat, "a", "x")
    assert outcomes(rig) == ["unconfirmed"]


async def test_the_agent_is_told_of_a_partial_post(rig, chat):
    chat.on["channels/publish"] = lambda _: {"delivered": True, "partial": True}
    await rig.start(chat)
    await rig.turn(chat, "old", working("x"))
    assert "only part" in notices(rig)[-1]


async def test_a_post_cut_off_by_a_lost_connection_is_never_repeated(rig, chat):
    chat.on["channels/publish"] = lambda _: chat.disconnect()
    await rig.start(chat)
    await rig.turn(chat, "a", working("x"), after(lambda: reconnect_once(rig, chat), "x"))
    assert chat.posts == [("a", "x")]
    assert [draft.state for draft in await rig.host.drafts()] == ["unconfirmed"]
    assert "may or may not have been posted" in notices(rig)[-1]


async def reconnect_once(rig, server):
    await rig.until(lambda: rig.host.channels.get(A))
    await reconnect(rig, server)


@pytest.mark.parametrize(
    ("answer", "left"),
    [({"delivered": True, "threadId": None}, []), ({"delivered": False}, ["held"])],
)
async def test_a_late_answer_settles_an_unconfirmed_post(rig, chat, answer, left):
    gate = Gate()
    chat.on["channels/publish"] = gate.then(answer)
    chat.settings["request_seconds"] = 0.5
    await rig.start(chat)
    await rig.turn(chat, "a", "x")
    assert outcomes(rig) == ["unconfirmed"]
    gate.opened.set()
    await rig.until(lambda: len(outcomes(rig)) == 2)
    assert [draft.state for draft in await rig.host.drafts()] == left
    await rig.turn(chat, "a")
    assert ("were not posted" if left else "were posted after all") in notices(rig)[-1]
    assert (len(chat.posts), chat.chunks, chat.completes) == (1, [], [])


@pytest.mark.parametrize(
    ("mode", "line"),
    [
        ("locus", "x"),
        ("explicit", ">>news x"),
        ("locus", reply(call("channel_publish", content="x"))),
        ("locus", reply(call("chat--send", text="x", channelId="news"))),
    ],
)
async def test_nothing_is_posted_into_an_inbound_only_channel(rig, chat, mode, line):
    chat.channels.append(channel("news", direction="inbound", initiallyOpen=False))
    await rig.start(chat, send_tools=[SEND_ROW], **routing(mode))
    await rig.turn(chat, "news", line)
    assert chat.posts == chat.calls("send") == []
    assert "news" not in [each["channelId"] for each in chat.sent("channels/open")]
    assert "inbound-only" in str(results(rig) or await rig.host.drafts())


@pytest.mark.parametrize("change", ["removed", "declared", "answered"])
async def test_a_channel_is_checked_again_after_it_opens(rig, change):
    server = StandInServer("s", [channel("c", initiallyOpen=False)])
    inbound = channel("c", initiallyOpen=False, direction="inbound")

    async def opening(params):
        if change == "removed":
            await server.unregister("c")
        elif change == "declared":
            await server.register(inbound)
        return {"channel": inbound} if change == "answered" else {}

    server.on["channels/open"] = opening
    await rig.start(server)
    await rig.turn(server, "c", "x")
    assert (server.posts, await rig.drafts()) == ([], ["x"])


async def test_a_server_that_is_denied_publishing_is_not_even_asked_to_open(rig):
    server = StandInServer("s", [channel("c", initiallyOpen=False)])
    server.settings["deny"] = ["channels.publish"]
    await rig.start(server)
    await rig.turn(server, "c", "x")
    assert server.posts == server.sent("channels/open") == []
    assert "not granted channels.publish" in (await rig.host.drafts())[0].reason


async def test_a_grant_lost_in_mid_turn_stops_the_next_publish(rig, chat):
    async def narrow():
        chat.manifest = manifest(channels={"register": True, "incoming": True})
        await reconnect(rig, chat)

    await rig.start(chat)
    await rig.turn(chat, "a", working("x"), after(narrow, "y"))
    assert (chat.posts, await rig.drafts()) == ([("a", "x")], ["y"])


WHISPER = plugin(
    "whisper", mcpl_route=lambda segment: Routing((Say("x", place("a", None, "ann")),))
)


async def test_words_for_one_person_are_never_published_to_the_channel(rig, chat):
    await rig.start(chat, plugins=[WHISPER])
    await rig.turn(chat, "a", "x")
    assert (chat.posts, await rig.drafts()) == ([], ["x"])


async def test_a_carrier_reaches_a_place_through_a_send_tool(rig, chat):
    carry = plugin(
        mcpl_carry=lambda place, text: Carrier("send", {"text": text, "w": place.audience})
    )
    await rig.start(chat, plugins=[WHISPER, carry])
    await rig.turn(chat, "a", "x")
    assert chat.calls("send") == [{"text": "x", "w": "ann"}]
    assert (chat.posts, chat.chunks, outcomes(rig)) == ([], [], ["delivered"])


async def test_a_carrier_cannot_use_a_denied_tool(rig, chat):
    chat.settings["deny_tools"] = ["send"]
    await rig.start(chat, plugins=[plugin(mcpl_carry=lambda: Carrier("send", {}))])
    await rig.turn(chat, "a", "x")
    assert (chat.calls("send"), chat.posts, await rig.drafts()) == ([], [], ["x"])


async def test_an_embedder_speaks_and_is_told_the_server_beside_the_channel(rig, chat, other):
    await rig.start(chat, other)
    delivery = await rig.host.speak("#lobby", "x")
    assert (delivery.outcome, delivery.place.server_id, delivery.place.channel_id) == (
        "delivered",
        "other",
        "a",
    )
    with pytest.raises(UnknownTarget, match="ambiguous"):
        await rig.host.speak("a", "y")
    assert (other.posts, chat.posts) == ([("a", "x")], [])
    await rig.turn(chat, "b")
    assert "posted in your name to channel 'a' on server 'other': 'x'" in notices(rig)[0]


async def test_a_failed_open_leaves_a_draft(rig):
    server = StandInServer("s", [channel("c", initiallyOpen=False)])
    server.on["channels/open"] = raising(RpcError(-32024, "no access"))
    await rig.start(server)
    await rig.turn(server, "c", "x")
    assert (server.posts, await rig.drafts()) == ([], ["x"])
