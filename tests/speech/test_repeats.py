import pytest

from host_core import Tool
from host_core.testing import RpcError, call, reply
from support import SEND_ROW, Gate, after, plugin, raising, results, routing, working

ROWS = [SEND_ROW, {"name": "attach", "words": ["text"], "silences": False}]


def send(text, to="a", **more):
    return call("chat--send", text=text, to=to, channelId=to, **more)


def said(chat):
    return [text for _, text in chat.posts] + [each["text"] for each in chat.calls("send")]


@pytest.mark.parametrize(
    "rounds",
    [
        [working(">>a hi there"), ">>a hi  there"],
        [">>a hi there\n>>a hi there"],
        [reply(">>a hi there", send("hi there"))],
        [reply(send("hi there")), ">>a hi there"],
        [reply(send("hi there"), send("hi there"))],
        [reply(send("hi there")), reply(send("hi there", silent=True))],
        [reply(call("channel_publish", content="hi there")), reply(send("hi there"))],
        [">>a ! hi there", ">>a hi there"],
    ],
)
async def test_the_same_words_go_to_a_place_once(rig, chat, rounds):
    await rig.start(chat, send_tools=ROWS, **routing("explicit"))
    await rig.turn(chat, "a", *rounds)
    assert said(chat) == ["hi there"]
    assert await rig.drafts() == []


@pytest.mark.parametrize("again", [send("hi"), call("channel_publish", content="hi")])
async def test_a_repeated_call_is_told_so(rig, chat, again):
    await rig.start(chat, send_tools=ROWS)
    await rig.turn(chat, "a", working("hi"), reply(again))
    assert "already posted there" in results(rig)[-1]
    assert said(chat) == ["hi"]


async def test_the_same_words_may_go_to_other_places(rig, chat, other):
    await rig.start(chat, other, send_tools=ROWS, **routing("explicit"))
    in_thread = call("channel_publish", content="hi", threadId="t")
    await rig.turn(chat, "a", reply(">>a hi\n>>b hi\n>>#lobby hi", in_thread))
    assert (chat.posts, other.posts) == ([("a", "hi"), ("b", "hi"), ("a", "hi")], [("a", "hi")])


async def test_each_message_may_be_answered_in_the_same_words(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", "yes")
    await rig.turn(chat, "a", after(lambda: chat.hear("a", "really?"), working("yes")), "yes")
    assert said(chat) == ["yes"] * 3


async def test_a_send_that_nobody_can_place_repeats_only_as_the_same_call(rig, chat):
    chat.tools["send"] = "ok"
    await rig.start(chat, send_tools=ROWS)
    sends = [call("chat--send", text="hi", person=person) for person in ("ann", "bo", "ann")]
    await rig.turn(chat, "a", reply(*sends))
    assert [each["person"] for each in chat.calls("send")] == ["ann", "bo"]


async def test_two_files_may_share_a_caption(rig, chat):
    chat.tools["attach"] = "ok"
    await rig.start(chat, send_tools=ROWS)
    files = [call("chat--attach", text="look", channelId="a", file=name) for name in "121"]
    await rig.turn(chat, "a", reply(*files))
    assert [each["file"] for each in chat.calls("attach")] == ["1", "2"]


async def test_a_send_that_may_have_posted_is_not_made_again(rig, chat):
    chat.tools["send"] = raising(RpcError(-32603, "oops"))
    await rig.start(chat, send_tools=ROWS)
    await rig.turn(chat, "a", reply(send("hi")), reply(send("hi")))
    assert said(chat) == ["hi"]
    assert "may already have been posted" in results(rig)[-1]


async def test_words_that_surely_failed_may_be_tried_again(rig, chat):
    answers = iter([{"delivered": False}, {"delivered": True, "threadId": None}])
    chat.on["channels/publish"] = lambda _: next(answers)
    await rig.start(chat)
    await rig.turn(chat, "a", working("hi"), "hi")
    assert (said(chat), await rig.drafts()) == (["hi", "hi"], [])


async def test_sends_to_one_server_go_in_order_while_other_calls_overlap(rig, chat, other):
    first, seen_meanwhile = Gate(), []
    chat.tools["send"] = lambda arguments: first.then("ok")() if arguments["text"] == "1" else "ok"

    async def look(arguments, round):
        await first.reached.wait()
        await other.until(lambda: other.calls("send"))
        await chat.catch_up()
        seen_meanwhile.extend(said(chat))
        first.opened.set()
        return "ok"

    looking = plugin(mcpl_tools=lambda: [Tool(name="look", description="", run=look)])
    await rig.start(chat, other, plugins=[looking], send_tools=ROWS)
    calls = [send("1"), send("2"), call("other--send", text="x"), call("look")]
    await rig.turn(chat, "a", reply(*calls, call("channel_publish", content="3"), send("4")))
    assert seen_meanwhile == ["1"]
    sent = [params for method, params in chat.received if method.endswith(("/call", "/publish"))]
    words = [(each.get("arguments") or each["content"][0])["text"] for each in sent]
    assert words == ["1", "2", "3", "4"]


async def test_corrected_indentation_is_no_repeat(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", working("if x:\ny"), "if x:\n    y")
    assert len(chat.posts) == 2


async def test_two_threads_are_two_places_though_the_answer_names_only_the_channel(rig, chat):
    await rig.start(chat, send_tools=ROWS)
    sends = reply(send("hi", threadId="u"), send("hi", threadId="v"))
    await rig.turn(chat, "a", sends, "hi", threadId="t")
    assert said(chat) == ["hi"] * 3


async def test_words_that_may_be_in_this_thread_become_a_draft(rig, chat):
    await rig.start(chat, send_tools=ROWS, **routing("explicit"))
    await rig.turn(chat, "a", reply(send("hi")), ">>a hi", threadId="t")
    assert (said(chat), await rig.drafts(), len(rig.model.requests)) == (["hi"], ["hi"], 2)


async def test_a_channel_that_picks_its_own_threads_is_one_place(rig, chat):
    await rig.start(chat)
    at_root = call("channel_publish", content="hi", atRoot=True)
    await rig.turn(chat, "old", working("hi"), reply("hi", at_root), threadId="t")
    assert (said(chat), await rig.drafts()) == (["hi"], [])


async def test_prose_does_not_repeat_a_caption(rig, chat):
    chat.tools["attach"] = "ok"
    await rig.start(chat, send_tools=ROWS)
    await rig.turn(chat, "a", reply(call("chat--attach", text="look", channelId="a")), "look")
    assert chat.posts == []


async def test_a_message_does_not_repeat_an_edit_or_a_caption(rig, chat):
    chat.tools["attach"] = "ok"
    await rig.start(chat, send_tools=ROWS)
    await rig.turn(chat, "a", reply(call("chat--attach", text="hi", channelId="a"), send("hi")))
    assert said(chat) == ["hi"]
