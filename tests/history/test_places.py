"""A search by channel finds both sides of a conversation, and nothing that was said elsewhere."""

import anyio
import pytest

from host_core import Routing, Say
from host_core.testing import call, channel, reply
from support import SEND_ROW, B, ask, found, overhear, place, plugin, routing


async def by_place(rig, chat, query):
    matches = (await ask(rig, chat, "search", query=query, order="oldest"))["matches"]
    return [(m["serverId"], m["channelId"], m.get("threadId"), m["snippet"]) for m in matches]


async def test_a_question_and_its_answer_share_their_thread(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", "tea is at four", text="when is tea?", threadId="t")
    await rig.turn(chat, "a", "more tea", text="and now?")
    assert await found(rig, chat, "tea", channelId="a", threadId="t") == [
        "tea is at four",
        "when is tea?",
    ]
    assert await found(rig, chat, "tea", channelId="b") == []


async def test_one_reply_is_split_among_the_places_that_it_went_to(rig, chat, other):
    await rig.start(chat, other, send_tools=[SEND_ROW], **routing("explicit"))
    sends = call("other--send", text="tea 4"), call("chat--send", text="tea 3", to="old")
    await rig.turn(chat, "a", reply(">>#a tea 1\n>>#b tea 2", *sends), threadId="t")
    assert await by_place(rig, chat, "tea") == [
        ("chat", "a", "t", ">>#a tea 1"),
        ("chat", "b", None, ">>#b tea 2"),
        ("other", None, None, "[other--send] tea 4"),
        ("chat", "old", None, "[chat--send] tea 3"),
    ]
    assert await found(rig, chat, "tea", channelId="b") == [">>#b tea 2"]
    pages, cursor = [], None
    for _ in range(4):
        page = await ask(rig, chat, "search", query="tea", limit=1, cursor=cursor)
        pages.append(page["matches"][0]["snippet"][-1])
        cursor = page.get("nextCursor")
    assert (pages, cursor) == (["3", "4", "2", "1"], None)


async def test_words_that_are_also_in_their_target_are_cut_where_they_were_said(rig, chat):
    await rig.start(chat, **routing("hybrid"))
    await chat.register(channel("c", "#book-ok"))
    await rig.turn(chat, "a", ">>>#book-ok ok\n>>>#b see you")
    assert await by_place(rig, chat, "book-ok") == [("chat", "c", None, ">>>#book-ok ok")]
    await chat.unregister("c")  # Nothing was ever heard there.
    assert await found(rig, chat, "ok", channelId="#book-ok") == [">>>#book-ok ok"]


async def test_words_that_were_not_posted_are_in_no_channel_until_they_are(rig, chat):
    await rig.start(chat)
    chat.on["channels/publish"] = lambda params: {"delivered": False}
    await rig.turn(chat, "a", "tea is at four")
    assert await by_place(rig, chat, "tea") == [(None, None, None, "tea is at four")]
    del chat.on["channels/publish"]
    resend = call("drafts", action="resend", draftIds=["d-0000001"], destination="b")
    await rig.turn(chat, "a", reply(resend))
    assert await found(rig, chat, "tea", channelId="b") == ["[tool_use: drafts] tea is at four"]
    assert await found(rig, chat, "tea", channelId="a") == []


async def test_a_late_answer_places_a_send(rig, chat):
    answered = anyio.Event()

    async def slowly(arguments):
        await answered.wait()
        return {"channelId": "b"}

    chat.tools["send"], chat.settings["tool_seconds"] = slowly, 0.05
    await rig.start(chat, send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply(call("chat--send", text="tea")))
    assert await by_place(rig, chat, "tea") == [("chat", None, None, "[chat--send] tea")]
    answered.set()
    assert await by_place(rig, chat, "tea") == [("chat", "b", None, "[chat--send] tea")]


async def test_words_that_routing_rewrote_are_found_both_ways(rig, chat):
    shout = plugin(mcpl_route=lambda segment: Routing((Say(segment.text.upper(), place("b")),)))
    await rig.start(chat, plugins=[shout])
    await rig.turn(chat, "a", "tea")
    assert await by_place(rig, chat, "tea") == [
        (None, None, None, "tea"),
        ("chat", "b", None, "TEA"),
    ]


async def test_what_an_embedder_posts_is_the_agents_speech(rig, chat):
    await rig.start(chat)
    await rig.host.speak(B, "tea is at four")
    assert await found(rig, chat, "tea", author="agent", channelId="b") == ["tea is at four"]
    assert len(await found(rig, chat, "tea")) == 1


async def test_two_servers_with_one_channel_id_are_told_apart(rig, chat, other):
    await rig.start(chat, other)
    await overhear(chat, "a", "tea here")
    await overhear(other, "a", "tea there")
    assert await found(rig, chat, "tea", channelId="a") == ["tea there", "tea here"]
    assert await found(rig, chat, "tea", channelId="a", serverId="chat") == ["tea here"]
    assert await found(rig, chat, "tea", channelId="other:a") == ["tea there"]
    assert await found(rig, chat, "tea", channelId="#lobby") == ["tea there"]


@pytest.mark.parametrize("name", ["#old-name", "#new-name", "@bo", "<@77>", "555", "c"])
async def test_a_channel_that_is_gone_keeps_its_names(rig, chat, name):
    about = {"metadata": {"channelType": "dm", "recipientId": "77", "recipientName": "Bo"}}
    await rig.start(chat)
    for label in "#old-name", "#new-name":
        await chat.register(channel("c", label, address={"channelId": "555"}, **about))
        await overhear(chat, "c", f"tea in {label}")
    await overhear(chat, "a", "tea elsewhere")
    await chat.unregister("c")
    assert await found(rig, chat, "tea", channelId=name) == ["tea in #new-name", "tea in #old-name"]


async def test_an_unknown_label_is_an_error_and_an_unknown_id_finds_nothing(rig, chat, other):
    await rig.start(chat, other)
    error = await ask(rig, chat, "search", query="x", channelId="#lob")
    assert error.startswith("channelId:")
    assert "#lobby" in error
    assert await found(rig, chat, "?", channelId="123") == []
