import anyio
import pytest

from host_core import Drafted, Limits, Pace, Posted, ServerConnected, ServerLost, TurnEnded
from host_core.servers import server
from host_core.speech import outbox, sending
from host_core.testing import RpcError, call, channel, reply
from support import (
    SEND_ROW,
    A,
    Gate,
    after,
    bring_back,
    found,
    notices,
    plugin,
    raising,
    results,
    routing,
    take_down,
    working,
)


async def answer_while_down(rig, chat, first, *lines, **message):
    await rig.turn(chat, "a", after(lambda: take_down(rig, chat), first), *lines, **message)


async def test_words_go_out_in_order_when_their_server_is_back_and_cost_no_round(rig, chat):
    await rig.start(chat)
    publish = reply(call("channel_publish", content="two", channelId="#b"))
    await answer_while_down(rig, chat, working("one"), publish, "three", threadId="t")
    assert (chat.posts, len(rig.events(TurnEnded))) == ([], 1)
    assert "Queued for channel 'b'" in results(rig)[-1]
    assert "wait in the outbox" in notices(rig)[-1]
    await bring_back(rig, chat)
    assert chat.posts == [("a", "one"), ("b", "two"), ("a", "three")]
    assert [each["threadId"] for each in chat.sent("channels/publish")] == ["t", None, "t"]
    assert (len(rig.model.requests), await rig.drafts()) == (3, [])
    assert [e.delivery.outcome for e in rig.events(Posted)] == ["queued"] * 3 + ["delivered"] * 3


async def test_the_outbox_and_a_channels_name_outlast_a_restart(rig, chat, other):
    await rig.start(chat, other, **routing("explicit"))
    await answer_while_down(rig, chat, ">>#a one")
    await rig.stop()
    await rig.start(chat, other, **routing("explicit"))
    await rig.turn(other, "a", ">>#b two")
    await bring_back(rig, chat)
    await rig.stop()
    await rig.start(chat, other)
    await rig.settle()
    assert (chat.posts, other.posts) == ([("a", "one"), ("b", "two")], [])


async def test_queued_words_count_as_said(rig, chat):
    await rig.start(chat)
    await answer_while_down(rig, chat, reply(call("channel_publish", content="x")), "x")
    await bring_back(rig, chat)
    assert (chat.posts, await rig.drafts(), len(rig.model.requests)) == ([("a", "x")], [], 2)


async def test_words_wait_for_their_own_channel_and_newer_ones_wait_behind_them(rig, chat):
    await rig.start(chat)
    await take_down(rig, chat)
    await rig.host.speak(A, "one")
    await rig.host.speak("#b", "elsewhere")
    del chat.channels[0]
    await bring_back(rig, chat)
    assert (await rig.host.speak(A, "two")).outcome == "queued"
    assert chat.posts == [("b", "elsewhere")]
    await chat.register(channel("a"))
    await rig.settle()
    assert chat.posts[1:] == [("a", "one"), ("a", "two")]
    assert await found(rig, chat, "two") == ["two"]


async def test_a_server_that_has_yet_to_register_anything_is_still_away(rig, chat):
    await rig.start(chat)
    await take_down(rig, chat)
    channels, chat.channels = chat.channels, []
    await bring_back(rig, chat)
    assert (await rig.host.speak("#a", "x")).outcome == "queued"
    await chat.register(*channels)
    await rig.settle()
    assert chat.posts == [("a", "x")]


async def test_words_that_wait_too_long_become_a_draft(rig, chat):
    await rig.start(chat)
    await answer_while_down(rig, chat, "stale")
    await rig.stop()
    del chat.on["initialize"]
    rig.advance_clock(6 * 3600)
    await rig.start(chat)
    await rig.turn(chat, "b")
    assert (chat.posts, await rig.drafts()) == ([], ["stale"])
    assert "waited in the outbox for 6 hours" in "".join(notices(rig))


async def test_words_expire_while_their_server_stays_away(rig, chat):
    await rig.start(chat, speech={"outbox_seconds": 0.01})
    await answer_while_down(rig, chat, "stale")
    await rig.until(lambda: rig.events(Drafted))
    await bring_back(rig, chat)
    assert (chat.posts, await rig.drafts()) == ([], ["stale"])


async def test_a_full_outbox_leaves_a_draft(rig, chat, monkeypatch):
    monkeypatch.setattr(outbox, "MAX_POSTS", 1)
    await rig.start(chat)
    await answer_while_down(rig, chat, working("one"), "two")
    await bring_back(rig, chat)
    assert (chat.posts, await rig.drafts()) == ([("a", "one")], ["two"])


async def test_queued_words_that_are_then_refused_become_a_draft(rig, chat):
    chat.on["channels/publish"] = lambda _: {"delivered": False}
    await rig.start(chat)
    await answer_while_down(rig, chat, reply(call("channel_publish", content="x")))
    await bring_back(rig, chat)
    assert (len(chat.posts), await rig.drafts()) == (1, ["x"])


async def test_a_queued_post_in_flight_at_a_stop_is_not_sent_again_but_the_next_is(rig, chat):
    await rig.start(chat)
    await answer_while_down(rig, chat, working("one"), "two")
    chat.on = {"channels/publish": (gate := Gate())}
    await gate.reached.wait()
    await rig.stop()
    chat.on.clear()
    await rig.start(chat)
    await rig.settle()
    assert (chat.posts, await rig.drafts()) == ([("a", "one"), ("a", "two")], ["one"])


async def test_the_rest_of_long_words_keeps_its_place_in_line(rig, chat):
    def answer_and_go(params):
        chat.on = {"initialize": raising(RpcError(-32000, "down"))}
        return chat.answer("channels/publish", params)

    def limits(server, call):
        if "initialize" in chat.on and chat.posts:
            chat.disconnect()
        return Limits(length=32, pace=Pace(1, 0.5) if len(chat.posts) < 2 else None)

    await rig.start(chat, plugins=[plugin(mcpl_limits=limits)])
    await answer_while_down(rig, chat, working(f"{'x' * 30} {'y' * 30}"), "after")
    lost, chat.on = len(rig.events(ServerLost)), {"channels/publish": answer_and_go}
    await rig.until(lambda: chat.posts and len(rig.events(ServerLost)) > lost + 1)
    await bring_back(rig, chat)
    assert [text[0] for _, text in chat.posts] == ["x", "y", "a"]


async def test_a_resent_draft_waits_too_and_cannot_be_sent_twice(rig, chat):
    await rig.start(chat)
    rig.model.will("x")
    await chat.push("no channel")
    await rig.settle()
    resend = {"action": "resend", "draftIds": ["d-0000001"], "destination": "#b"}
    await answer_while_down(rig, chat, *(reply(call("drafts", **resend)) for _ in range(2)))
    assert ("Already in the outbox" in results(rig)[-1], await rig.drafts()) == (True, [])
    await bring_back(rig, chat)
    assert (chat.posts, await rig.drafts()) == ([("b", "x")], [])


@pytest.mark.parametrize("hangs_in", ["channels/publish", "channels/open"])
async def test_no_turn_waits_long_for_a_slow_server(rig, chat, other, monkeypatch, hangs_in):
    monkeypatch.setattr(sending, "PATIENCE_SECONDS", 0.05)
    gate = Gate()

    async def slowly(params):
        await gate()
        return chat.answer(hangs_in, params)

    chat.channels[0]["initiallyOpen"] = False
    chat.on[hangs_in] = slowly
    await rig.start(chat, other)
    rig.model.will(working("one"), "two", "meanwhile")
    await chat.hear("a", "hi")
    await other.hear("a", "hi")
    await other.until(lambda: other.posts)
    assert ("a", "two") not in chat.posts
    gate.opened.set()
    await chat.until(lambda: len(chat.posts) == 2)
    await rig.settle()
    assert (chat.posts, await rig.drafts()) == ([("a", "one"), ("a", "two")], [])


async def test_a_server_that_hangs_is_dropped_and_costs_only_the_post_in_flight(
    rig, chat, monkeypatch
):
    monkeypatch.setattr(sending, "PATIENCE_SECONDS", 0.05)
    chat.settings["request_seconds"] = 0.5
    await rig.start(chat)
    chat.on = {
        "channels/publish": Gate(),
        "ping": lambda _: chat.on.clear() or anyio.sleep_forever(),
    }
    rig.model.will(working("one"), "two")
    await chat.hear("a", "hi")
    await rig.until(lambda: len(rig.events(ServerConnected)) == 2)
    await rig.settle()
    assert "stopped answering" in rig.events(ServerLost)[0].reason
    assert (chat.posts, await rig.drafts()) == ([("a", "one"), ("a", "two")], ["one"])


async def test_slow_words_that_are_refused_in_the_end_become_a_draft(rig, chat, monkeypatch):
    monkeypatch.setattr(sending, "PATIENCE_SECONDS", 0.05)
    chat.on["channels/publish"] = (gate := Gate()).then({"delivered": False})
    await rig.start(chat, send_tools=[SEND_ROW])
    sends = (call("chat--send", text=to, channelId=to) for to in ("a", "unknown", "b"))
    await rig.turn(chat, "a", reply(call("channel_publish", content="precious"), *sends))
    gate.opened.set()
    await rig.until(lambda: rig.events(Drafted))
    await rig.turn(chat, "a")
    assert (results(rig)[0][:6], await rig.drafts()) == ("Queued", ["precious"])
    assert "still on their way" in results(rig)[1]
    assert [each["text"] for each in chat.calls("send")] == ["b"]
    assert "were not posted" in "".join(notices(rig))


async def test_a_server_that_has_stopped_answering_is_sent_nothing_more(rig, chat, monkeypatch):
    monkeypatch.setattr(server, "PING_WAIT_SECONDS", 0)
    chat.settings["tool_seconds"] = 0.01
    await rig.start(chat)
    chat.on = {"tools/call": Gate(), "ping": (ping := Gate()).then({})}
    await rig.turn(chat, "a", reply(call("chat--read")), reply(call("chat--read")), "it timed out")
    assert (len(chat.calls("read")), "not answering" in results(rig)[1], chat.posts) == (1, 1, [])
    ping.opened.set()
    await chat.until(lambda: chat.posts)


async def test_a_server_that_is_working_through_its_requests_is_not_dropped(rig, chat):
    chat.settings |= {"tool_seconds": 0.01, "request_seconds": 1}
    await rig.start(chat)
    chat.on = {"tools/call": (late := Gate()).then({}), "ping": (ping := Gate())}
    rig.model.will(reply(call("chat--read")), (thinking := Gate()).then("x"))
    await chat.hear("a", "hi")
    await ping.reached.wait()
    late.opened.set()
    with anyio.move_on_after(1.2):  # Only the end of the wait for the ping could drop it.
        await rig.until(lambda: rig.events(ServerLost))
    thinking.opened.set()
    await rig.settle()
    assert (rig.events(ServerLost), chat.posts) == ([], [("a", "x")])


async def test_words_refused_for_a_rate_limit_go_after_the_pause_and_in_order(rig, chat):
    refusals = [{"delivered": False, "reason": "slow mode"}] * 2

    def publish(params):
        return refusals.pop() if refusals else {"delivered": True}

    chat.on["channels/publish"] = publish
    slow_mode = plugin(mcpl_retry_after=lambda error: 0 if error == "slow mode" else None)
    await rig.start(chat, plugins=[slow_mode])
    await rig.turn(chat, "old", working("First."), "Second.")
    await rig.until(lambda: [e.delivery.outcome for e in rig.events(Posted)].count("delivered") > 1)
    assert [text for _, text in chat.posts] == ["First."] * 3 + ["Second."]
    assert await rig.drafts() == []


async def test_a_rate_limit_that_came_after_part_of_a_post_is_not_retried(rig, chat):
    chat.on["channels/publish"] = lambda _: {"delivered": False, "reason": "x", "partial": True}
    await rig.start(chat, plugins=[plugin(mcpl_retry_after=lambda: 0)])
    await rig.turn(chat, "old", "Long.")
    assert [draft.state for draft in await rig.host.drafts()] == ["unconfirmed"]
