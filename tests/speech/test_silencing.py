import pytest

from host_core import SendOutcome
from host_core.testing import RpcError, call, reply
from support import SEND_ROW, A, Gate, after, notices, place, plugin, raising, routing, working

ERROR = {"content": [{"type": "text", "text": "oops"}], "isError": True}


def send(to="a", text="sent"):
    return call("chat--send", text=text, to=to)


@pytest.mark.parametrize("mode", ["locus", "hybrid"])
async def test_a_send_holds_the_prose_of_its_round_and_of_later_ones(rig, chat, mode):
    await rig.start(chat, send_tools=[SEND_ROW], **routing(mode))
    await rig.turn(chat, "a", working("before"), reply("beside", send()), "later")
    assert (chat.posts, await rig.drafts()) == ([("a", "before")], ["beside", "later"])
    assert "a send tool already spoke there" in notices(rig)[-1]


async def test_a_hold_ends_with_its_turn(rig, chat):
    await rig.start(chat, send_tools=[SEND_ROW], **routing("hybrid"))
    await rig.turn(chat, "a", reply(send()), ">>>b ! x", "next turn")
    assert chat.posts == [("b", "x"), ("a", "next turn")]


async def test_explicit_prose_neither_waits_for_a_send_nor_is_held(rig, chat):
    await rig.start(chat, send_tools=[SEND_ROW], **routing("explicit"))
    await rig.turn(chat, "a", reply(">>a beside", send()), "later")
    methods = [method for method, _ in chat.received]
    assert chat.posts == [("a", "beside"), ("a", "later")]
    assert methods.index("channels/publish") < methods.index("tools/call")


async def test_a_send_that_does_not_silence_holds_nothing(rig, chat):
    await rig.start(chat, send_tools=[SEND_ROW | {"silences": False}])
    await rig.turn(chat, "a", reply("beside", send()), "later")
    methods = [method for method, _ in chat.received]
    assert chat.posts == [("a", "beside"), ("a", "later")]
    assert methods.index("channels/publish") < methods.index("tools/call")


async def test_prose_waits_for_the_send_but_for_no_other_call(rig, chat):
    chat.tools["read"] = (slow := Gate()).then("done")
    await rig.start(chat, send_tools=[SEND_ROW])
    rig.model.will(reply("beside", call("chat--read"), send("b")))
    await chat.hear("a", "hi")
    await chat.until(lambda: chat.posts)
    assert chat.calls("send")
    slow.opened.set()


@pytest.mark.parametrize(
    ("answer", "open_to_prose"),
    [
        ({"channelId": "a"}, ["b"]),
        ({"channelId": "b"}, ["a"]),
        ({"channelId": 900}, ["a"]),
        ({"channelId": "a", "threadId": "t"}, ["a", "b"]),
        ({"channelId": "unregistered"}, []),
        ("Message sent.", []),
        (ERROR, []),
        (ERROR | {"content": [{"type": "text", "text": '{"channelId": "a"}'}]}, []),
        (raising(RpcError(-32603, "oops")), []),
    ],
)
async def test_the_answer_says_where_prose_is_held(rig, chat, other, answer, open_to_prose):
    chat.tools["send"] = answer
    chat.channels[1]["address"] = {"channelId": "900"}
    await rig.start(chat, other, send_tools=[SEND_ROW], **routing("hybrid"))
    await rig.turn(chat, "a", reply("for a\n>>>b for b\n>>>#lobby elsewhere", send()))
    assert [channel_id for channel_id, _ in chat.posts] == open_to_prose
    assert other.posts == [("a", "elsewhere")]
    assert await rig.drafts() == [f"for {each}" for each in "ab" if each not in open_to_prose]


async def test_a_send_that_is_never_answered_holds_prose_on_its_server(rig, chat):
    chat.tools["send"] = Gate()
    chat.settings["tool_seconds"] = 0.05
    await rig.start(chat, send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply("beside", send("b")))
    assert (chat.posts, await rig.drafts()) == ([], ["beside"])


@pytest.mark.parametrize("last", ["later", ""])
async def test_a_late_answer_narrows_the_hold(rig, chat, last):
    chat.tools["send"] = (late := Gate()).then({"channelId": "b"})
    chat.settings["tool_seconds"] = 0.05

    async def answer():
        await late.reached.wait()
        late.opened.set()
        await chat.catch_up()
        await chat.catch_up()

    await rig.start(chat, send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply("beside", send("b")), after(answer, last))
    assert chat.posts == [("a", "later")] * bool(last)
    assert ("about to end" in notices(rig)[-1]) == (not last)


@pytest.mark.parametrize(
    ("outcome", "held"),
    [
        (SendOutcome("no"), False),
        (SendOutcome("yes", A), True),
        (SendOutcome("maybe", place("a")), True),
        (SendOutcome("maybe", place("b")), False),
        (SendOutcome("yes", place("a", audience="bo")), False),
    ],
)
async def test_the_silencing_hook_says_whether_it_posted_and_where(rig, chat, outcome, held):
    await rig.start(chat, plugins=[plugin(mcpl_read_send=lambda: outcome)], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply("beside", send()))
    assert chat.posts == ([] if held else [("a", "beside")])


async def test_a_send_that_the_host_refuses_holds_nothing(rig, chat):
    chat.settings["deny_tools"] = "send"
    await rig.start(chat, send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply("beside", send()))
    assert chat.posts == [("a", "beside")]


@pytest.mark.parametrize(
    ("to", "posts"), [("a", ["sent"]), ("b", ["sent", "beside"]), ("nowhere", ["beside"])]
)
async def test_channel_publish_silences_only_where_it_posted(rig, chat, to, posts):
    await rig.start(chat)
    await rig.turn(chat, "a", reply("beside", call("channel_publish", text="sent", channelId=to)))
    assert [text for _, text in chat.posts] == posts


@pytest.mark.parametrize(
    ("channel_id", "message", "lifts"),
    [
        ("a", {}, True),
        ("a", {"tags": ["chat:ambient"]}, False),
        ("a", {"tags": ["chat:reaction"]}, False),
        ("a", {"threadId": "t"}, False),
        ("b", {}, False),
    ],
)
async def test_only_a_waking_message_in_the_place_lifts_a_hold(
    rig, chat, channel_id, message, lifts
):
    async def interrupted(arguments):
        await chat.hear(channel_id, "and?", **message)
        return {"channelId": "a"}

    chat.tools["send"] = interrupted
    await rig.start(chat, send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply("beside", send()), "later")
    assert chat.posts == ([("a", "later")] if lifts else [])
    assert "beside" in await rig.drafts()


async def test_a_new_message_lifts_no_hold_at_another_place(rig, chat):
    chat.tools["send"] = "sent somewhere"
    await rig.start(chat, send_tools=[SEND_ROW], **routing("hybrid"))
    asked_again = after(lambda: chat.hear("a", "and?"), reply(send()))
    await rig.turn(chat, "a", asked_again, "here\n>>>b there")
    assert (chat.posts, await rig.drafts()) == ([("a", "here")], ["there"])


async def test_on_it_does_not_swallow_the_answer(rig, chat):
    resend = reply(call("drafts", action="resend", draftIds=["d-0000001"]))
    await rig.start(chat, send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply(send()), reply(call("chat--read")), "42", resend)
    assert "about to end with your last words unposted, in draft d-0000001" in notices(rig)[-1]
    assert (chat.posts, await rig.drafts()) == ([("a", "42")], [])


@pytest.mark.parametrize(
    ("answer", "rounds", "reminded"),
    [
        ({"channelId": "a"}, [reply(send()), "done"], False),
        ({"channelId": "a"}, [reply(call("chat--read"), send()), "done"], False),
        ({"channelId": "a"}, [reply(send(), call("chat--read")), "42"], True),
        ({"channelId": "a"}, [reply(send()), working(), reply(send(text="42")), "done"], False),
        ({"channelId": "a"}, [reply(send()), working(), "42\n>>>skip_reply phew"], True),
        (lambda a: {"channelId": a["to"]}, [reply(send()), reply(send("a DM")), "42"], True),
        (ERROR, [reply(send()), "42"], True),
        (ERROR, [reply("42", send()), ""], True),
    ],
)
async def test_when_held_prose_earns_one_more_round(rig, chat, answer, rounds, reminded):
    chat.tools["send"] = answer
    await rig.start(chat, send_tools=[SEND_ROW], **routing("hybrid"))
    await rig.turn(chat, "a", *rounds, "let it be", "never asked")
    assert len(rig.model.requests) == len(rounds) + reminded
    assert chat.posts == []


async def test_final_narration_does_not_leave_the_asker_with_nothing(rig, chat):
    await rig.start(chat, **routing("locus", narration="final"))
    await rig.turn(chat, "a", working("42"), "", "it is 42")
    assert "your last words reached nobody" in notices(rig)[-1]
    assert chat.posts == [("a", "it is 42")]


async def test_final_narration_asks_no_more_of_an_agent_that_answered_by_tool(rig, chat):
    await rig.start(chat, send_tools=[SEND_ROW], **routing("locus", narration="final"))
    await rig.turn(chat, "a", reply("sending", send()), "", "never asked")
    assert len(rig.model.requests) == 2


@pytest.mark.parametrize(
    ("answer", "rounds"),
    [({"channelId": "a"}, [reply(send()), working("42")]), (ERROR, [reply("42", send())])],
)
async def test_a_narrated_answer_that_is_then_held_still_gets_through(rig, chat, answer, rounds):
    chat.tools["send"] = answer
    resend = reply(call("drafts", action="resend", draftIds=["d-0000001"]))
    await rig.start(chat, send_tools=[SEND_ROW], **routing("locus", narration="final"))
    await rig.turn(chat, "a", *rounds, "", "42", resend)
    assert chat.posts == [("a", "42")]
