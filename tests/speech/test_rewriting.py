"""Plugins rewrite outgoing words on every path, and the arguments of calls."""

import pytest

from host_core import Carrier, Family, Limits, Tool
from host_core.testing import RpcError, call, reply
from support import SEND_ROW, A, bring_back, found, plugin, raising, results, take_down

ESCAPING = plugin("escaping", mcpl_rewrite=lambda text: text.replace("&", "&amp;"))
SHORT = plugin("short", mcpl_limits=lambda: Limits(length=32))


async def test_every_path_is_rewritten_once_and_history_keeps_what_was_meant(rig, chat):
    async def script(arguments, round):
        return (await round.call("chat--send", {"text": "script&"})).text

    tool = plugin(mcpl_tools=lambda: [Tool(name="script", description="", run=script)])
    row = SEND_ROW | {"words": ["text", "caption"]}
    await rig.start(chat, plugins=[ESCAPING, tool], send_tools=[row])
    await rig.turn(chat, "a", "prose&")
    await rig.turn(chat, "a", reply("held&", call("channel_publish", content="publish&")))
    await rig.turn(chat, "a", reply(call("drafts", action="resend", draftIds=["d-0000001"])))
    await rig.turn(chat, "a", reply(call("chat--send", text="send&", caption="c&", to="&")))
    await rig.turn(chat, "a", reply(call("script")))
    await take_down(rig, chat)
    await rig.host.speak(A, "queued&")
    await bring_back(rig, chat)
    assert [text for _, text in chat.posts] == [
        f"{w}&amp;" for w in ("prose", "publish", "held", "queued")
    ]
    assert chat.calls("send") == [
        {"text": "send&amp;", "caption": "c&amp;", "to": "&"},
        {"text": "script&amp;"},
    ]
    assert chat.chunks == [("a", "prose&amp;")]
    assert (await found(rig, chat, "&amp;"), await found(rig, chat, "prose&")) == ([], ["prose&"])


async def test_a_carrier_and_an_alert_get_the_rewritten_words(rig, chat):
    carrying = plugin(
        mcpl_carry=lambda text: Carrier("send", {"text": text}),
        mcpl_rewrite=lambda text: f"<{text}>",
    )
    agent = {"alerts": {"server": "chat", "channel": "b"}, "max_rounds": 1}
    await rig.start(chat, plugins=[carrying], agent=agent)
    await rig.turn(chat, "a", reply("prose", call("chat--read")))
    await chat.until(lambda: len(chat.calls("send")) == 2)
    assert [each["text"][:7] for each in chat.calls("send")] == ["<prose>", "<mcpl-h"]


async def test_a_repeat_is_judged_by_what_was_meant(rig, chat):
    numbers = iter(range(9))
    await rig.start(chat, plugins=[plugin(mcpl_rewrite=lambda text: f"{text} {next(numbers)}")])
    await rig.turn(chat, "a", reply("Same.", call("chat--read")), "Same.")
    assert chat.posts == [("a", "Same. 0")]


async def test_the_familys_plugin_is_asked_last(rig, chat):
    family = plugin(
        "a", mcpl_families=lambda: [Family("f", ("stand-in",))], mcpl_rewrite=ESCAPING.mcpl_rewrite
    )
    await rig.start(chat, plugins=[family, plugin("b", mcpl_rewrite=lambda text: f"{text} & co")])
    await rig.turn(chat, "a", "Ann")
    assert chat.posts == [("a", "Ann &amp; co")]


async def test_it_comes_before_splitting_and_a_resent_rest_is_not_rewritten_twice(rig, chat):
    answers = iter([{"delivered": True, "threadId": None}, {"delivered": False}])
    chat.on["channels/publish"] = lambda params: next(answers)
    await rig.start(chat, plugins=[ESCAPING, SHORT])
    await rig.turn(chat, "a", "&&&&& &&&&& &&&&&")
    del chat.on["channels/publish"]
    await rig.turn(chat, "a", reply(call("drafts", action="resend", draftIds=["d-0000001"])))
    assert chat.posts == [("a", "&amp;" * 5)] * 4  # The second was refused.


@pytest.mark.parametrize("rewrite", [raising(KeyError("k")), lambda: 7, lambda: " "])
async def test_if_it_fails_nothing_leaves_and_the_words_are_a_draft(rig, chat, rewrite):
    await rig.start(chat, plugins=[plugin(mcpl_rewrite=rewrite)], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", "prose")
    await rig.turn(chat, "a", reply(call("channel_publish", content="publish")))
    await rig.turn(chat, "a", reply(call("chat--send", text="send")))
    assert (await rig.host.speak(A, "speak")).outcome == "failed"
    assert (chat.posts, chat.calls("send")) == ([], [])
    assert await rig.drafts() == ["prose", "publish", "send", "speak"]
    assert "plugin 'mine'" in results(rig)[-1] and "d-0000003" in results(rig)[-1]


async def test_a_calls_arguments_are_rewritten_before_any_guard_sees_them(rig, chat):
    def translate(call):
        return {**call.arguments, "id": int(call.arguments["id"])}

    hooks = plugin(
        mcpl_rewrite_call=translate,
        mcpl_guard=lambda call: "no" if call.arguments["id"] == 2 else None,
    )
    await rig.start(chat, plugins=[hooks])
    await rig.turn(chat, "a", reply(*(call("chat--read", id=each) for each in ("1", "2", "x"))))
    assert chat.calls("read") == [{"id": 1}]
    assert [each.is_error for each in rig.model.results()] == [False, True, True]
    assert "{'id': '1'}" in repr(rig.model.requests[-1])


@pytest.mark.parametrize(("error", "state"), [("forbidden", "held"), ("broke", "unconfirmed")])
async def test_a_plugin_can_tell_that_an_error_posted_nothing(rig, chat, error, state):
    chat.on["channels/publish"] = raising(RpcError(-32603, error))
    await rig.start(chat, plugins=[plugin(mcpl_is_refusal=lambda error: error == "forbidden")])
    await rig.turn(chat, "old", "Hello.")
    assert [draft.state for draft in await rig.host.drafts()] == [state]


async def test_a_rest_that_is_resent_elsewhere_is_rewritten_for_there(rig, chat):
    def redact(text, where):
        return text if where.channel_id == "a" else text.replace("555", "***")

    answers = iter([{"delivered": True, "threadId": None}, {"delivered": False}])
    chat.on["channels/publish"] = lambda params: next(answers)
    await rig.start(chat, plugins=[plugin(mcpl_rewrite=redact), SHORT])
    await rig.turn(chat, "a", "x" * 30 + " ring 555")
    del chat.on["channels/publish"]
    resend = call("drafts", action="resend", draftIds=["d-0000001"], destination="b")
    await rig.turn(chat, "a", reply(resend))
    assert chat.posts[-1] == ("b", "ring ***")
