import itertools
import resource
import sqlite3
from contextlib import closing

import pytest

from host_core import Channel, HostError, MessageReceived, Routing, TurnEnded, TurnStarted
from host_core.testing import Rig, call, reply
from host_core.turns import scheduler
from support import SEND_ROW, Gate, plugin, raising, results, routing, working


def store(rig):
    return closing(sqlite3.connect(rig.folder / "data" / "history.sqlite3"))


async def interrupt(rig, chat, gate, *lines, **tables):
    """Stops the host when it reaches the gate, then starts another that plays these lines."""
    await gate.reached.wait()
    await rig.stop()
    chat.on.clear()
    rig.model.script.clear()
    rig.model.will(*lines)
    await rig.start(chat, **tables)
    await rig.settle()


async def test_a_message_is_on_disk_when_it_is_acknowledged(rig, chat):
    await rig.start(chat)
    with store(rig) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
        for count in range(1, 20):
            await chat.hear("a", "x", tags=["chat:ambient"])
            assert db.execute("SELECT count(*) FROM messages").fetchone() == (count,)


async def test_the_model_sees_the_same_past_after_a_restart(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", reply("one", call("chat--read")), "two", text="Zoë")
    await rig.stop()
    await rig.start(chat)
    await rig.turn(chat, "b")
    before, now = (request.messages for request in rig.model.requests[-2:])
    assert now[: len(before)] == before
    assert chat.posts == [("a", "one"), ("a", "two")]


async def test_a_repeated_delivery_has_no_effect_but_an_edit_is_no_repeat(rig, chat):
    for _ in range(2):
        await rig.start(chat)
        assert (await chat.hear("a", "x", messageId="1"))["accepted"]
        await chat.hear("b", "elsewhere", messageId="1")
        await chat.hear("a", "edited", messageId="1", tags=["chat:edited"], timestamp="noon")
        await chat.push("pushed", eventId="1")
        await rig.settle()
        await rig.stop()
    heard = [event.message.text for event in rig.events(MessageReceived)]
    assert heard == ["x", "elsewhere", "edited", "pushed"]


async def test_a_turn_resumes_with_its_place_pin_holds_and_posted_words(rig, chat):
    tables = {"send_tools": [SEND_ROW], **routing("hybrid")}
    await rig.start(chat, **tables)
    rig.model.will(reply(">>>b once", call("chat--send", text="sent", to="a")), gate := Gate())
    await chat.hear("a", "hi")
    await interrupt(rig, chat, gate, working("once"), "pinned\n>>>a held", **tables)
    assert (chat.posts, await rig.drafts()) == ([("b", "once"), ("b", "pinned")], ["held"])


async def test_a_call_in_flight_is_not_made_again(rig, chat):
    chat.tools["read"] = gate = Gate()
    await rig.start(chat)
    rig.model.will(reply("one", call("chat--read")))
    await chat.hear("a", "hi")
    await interrupt(rig, chat, gate, "two")
    assert "Outcome unknown" in results(rig)[0]
    assert (len(chat.calls("read")), chat.posts) == (1, [("a", "one"), ("a", "two")])


async def test_a_post_in_flight_becomes_a_draft_and_the_rest_of_its_round_goes_out(rig, chat):
    chat.on["channels/publish"] = gate = Gate()
    await rig.start(chat, **routing("explicit"))
    rig.model.will(">>a one\n>>b two")
    await chat.hear("a", "hi")
    await interrupt(rig, chat, gate, **routing("explicit"))
    assert chat.posts == [("a", "one"), ("b", "two")]
    assert [(d.text, d.state) for d in await rig.host.drafts()] == [("one", "unconfirmed")]


async def test_prose_that_was_waiting_for_a_call_becomes_drafts_for_its_own_places(rig, chat):
    tables = {"send_tools": [SEND_ROW], **routing("hybrid")}
    chat.tools["send"] = gate = Gate()
    await rig.start(chat, **tables)
    rig.model.will(reply("x\n>>>b y\n>>>skip_reply mine", call("chat--send", text="sent")))
    await chat.hear("a", "hi")
    await interrupt(rig, chat, gate, **tables)
    kept = [(draft.text, draft.place.channel_id) for draft in await rig.host.drafts()]
    assert (chat.posts, len(chat.calls("send")), kept) == ([], 1, [("y", "b"), ("x", "a")])


async def test_skip_reply_still_counts_after_a_restart(rig, chat):
    chat.tools["send"] = gate = Gate()
    await rig.start(chat, send_tools=[SEND_ROW])
    rig.model.will(reply("mine", call("skip_reply"), call("chat--send", text="sent")))
    await chat.hear("a", "hi")
    await interrupt(rig, chat, gate, "never asked", send_tools=[SEND_ROW])
    assert (len(rig.model.requests), await rig.drafts()) == (1, [])


async def test_what_a_round_had_settled_is_not_done_again_and_its_bounce_still_wakes(rig, chat):
    gate = Gate()
    chat.on["channels/publish"] = lambda p: (
        gate() if p["channelId"] == "b" else {"delivered": False}
    )
    await rig.start(chat, **routing("explicit"))
    rig.model.will(">>a refused\n>>nowhere lost\n>>b slow")
    await chat.hear("a", "hi")
    await interrupt(rig, chat, gate, ">>old {{unsent}}", **routing("explicit"))
    assert chat.posts == [("a", "refused"), ("b", "slow"), ("old", "lost")]
    assert await rig.drafts() == ["refused", "slow"]


@pytest.mark.parametrize(
    "first", [working(">>>a ! x"), reply(call("chat--send", text="On it", to="a"), call("think"))]
)
async def test_a_round_that_is_owed_is_still_owed_after_a_restart(rig, chat, first):
    tables = {"send_tools": [SEND_ROW], **routing("hybrid")}
    await rig.start(chat, **tables)
    rig.model.will(first, gate := Gate())
    await chat.hear("a", "hi")
    await interrupt(rig, chat, gate, "42", ">>>b owed", **tables)
    assert chat.posts[-1] == ("b", "owed")


async def test_a_change_of_mode_at_a_restart_loses_no_later_words(rig, chat):
    gate = Gate()
    chat.on["channels/publish"] = lambda p: gate() if p["channelId"] == "b" else {}
    await rig.start(chat, **routing("hybrid"))
    rig.model.will(working("x\n>>>b y"))
    await chat.hear("a", "hi")
    await interrupt(rig, chat, gate, "42")
    assert chat.posts[-1] == ("a", "42")


async def test_a_turn_is_resumed_three_times_at_most(rig, chat):
    for attempt in range(4):
        rig.model.will(gate := Gate())
        await rig.start(chat)
        if attempt == 0:
            await chat.hear("a", "hi")
        await gate.reached.wait()
        await rig.stop()
    await rig.start(chat)
    await rig.settle()
    assert [turn.error for turn in rig.events(TurnEnded)] == ["it was interrupted 4 times"]


@pytest.mark.parametrize(
    ("text", "drafts"),
    [
        ("Once.", [("Once.", "unconfirmed")]),
        ("Once.\n>>>b Never.", [(">>>b Never.", "held"), ("Once.", "unconfirmed")]),
    ],
)
async def test_giving_up_on_a_round_drafts_no_words_that_may_be_posted(rig, chat, text, drafts):
    chat.on["channels/publish"] = gate = Gate()
    await rig.start(chat, **routing("hybrid"))
    rig.model.will(text)
    await chat.hear("a", "hi")
    await gate.reached.wait()
    await rig.stop()
    with store(rig) as db, db:
        db.execute("UPDATE turns SET resumptions = 4")
    await rig.start(chat, **routing("hybrid"))
    await rig.settle()
    assert [(each.text, each.state) for each in await rig.host.drafts()] == drafts


async def test_a_second_host_cannot_open_the_same_store(rig):
    await rig.start()
    with pytest.raises(HostError, match="another mcpl-host is using it"):
        async with Rig(rig.folder) as second:
            await second.start()


async def test_a_store_of_a_newer_format_is_refused_untouched(rig):
    (rig.folder / "data").mkdir()
    with store(rig) as db:
        db.execute("PRAGMA user_version = 99")
    path = rig.folder / "data" / "history.sqlite3"
    before = path.read_bytes()
    with pytest.raises(HostError, match=r"format 99.*Upgrade"):
        await rig.start()
    assert path.read_bytes() == before


async def test_one_message_is_a_repeat_by_either_id_in_either_lane(rig, chat):
    origin = {"mcplChannelId": "a", "messageId": "1"}
    await rig.start(chat)
    await chat.push("first", eventId="e", origin=origin)
    await chat.push("first", eventId="again", origin=origin)
    await chat.hear("a", "in the other lane", messageId="1")
    await chat.hear("a", "under its event", messageId="2", eventId="e")
    await chat.push("an edit with no tag", eventId="edit", origin=origin)
    await chat.push("first", eventId="e", origin=origin)
    await rig.settle()
    assert [e.message.text for e in rig.events(MessageReceived)] == ["first", "an edit with no tag"]


async def test_a_channel_that_only_a_message_named_is_answered_after_a_restart(rig, chat):
    dm = plugin(mcpl_find_channel=lambda message: Channel(server_id="chat", id="dm"))
    await rig.start(chat, plugins=[dm])
    rig.model.will(gate := Gate())
    await chat.push("hi", origin={"mcplChannelId": "dm"})
    await interrupt(rig, chat, gate, "hello", plugins=[dm])
    assert chat.posts == [("dm", "hello")]


async def test_a_repeat_is_known_though_a_plugin_fails_or_its_time_is_new(rig, chat):
    await rig.start(chat, plugins=[plugin(mcpl_read_message=raising(ValueError()))])
    for time in "noon", "later":
        await chat.hear("a", "x", messageId="1")
        await chat.push("thumbs up", eventId="e", tags=["chat:reaction"], timestamp=time)
    await rig.settle()
    assert len(rig.events(MessageReceived)) == 2


@pytest.fixture
def no_pause(monkeypatch):
    monkeypatch.setattr(scheduler, "backoff", lambda first: itertools.repeat(0))


async def test_a_round_that_can_never_be_finished_is_given_up(rig, chat, no_pause):
    def route(segment):
        return Routing((), again=Unanswerable()) if segment.text == "bad" else None

    class Unanswerable:
        __bool__ = raising(ValueError())

    await rig.start(chat, plugins=[plugin(mcpl_route=route)])
    await rig.turn(chat, "a", "bad")
    await rig.turn(chat, "b", "fine")
    assert (chat.posts, await rig.drafts()) == ([("b", "fine")], ["bad"])
    assert "5 times, the last time by ValueError" in rig.events(TurnEnded)[0].error


async def test_a_disk_that_fills_in_mid_turn_costs_no_round_and_no_resumption(rig, chat, no_pause):
    room = resource.getrlimit(resource.RLIMIT_FSIZE)

    def route(segment):  # The reply is stored by now, and its post is not.
        if len(rig.events(TurnStarted)) < 6:
            wal = rig.folder / "data" / "history.sqlite3-wal"
            resource.setrlimit(resource.RLIMIT_FSIZE, (wal.stat().st_size, room[1]))

    await rig.start(chat, plugins=[plugin(mcpl_route=route)])
    rig.model.will("answer")
    await chat.hear("a", "question")
    for attempt in range(2, 7):
        try:
            await rig.until(lambda attempt=attempt: len(rig.events(TurnStarted)) >= attempt)
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, room)
    await rig.settle()
    assert (chat.posts, len(rig.model.requests)) == ([("a", "answer")], 1)


async def test_an_edit_is_a_repeat_only_of_itself(rig, chat):
    await rig.start(chat)
    for text, time in ("A", "1"), ("A", "2"), ("B", "3"), ("A", "1"), ("A", "4"):
        await chat.push(text, eventId="edit", tags=["chat:edited"], timestamp=time)
    await rig.settle()
    assert [event.message.timestamp for event in rig.events(MessageReceived)] == ["1", "3", "4"]
