"""What the kernel gives a family for a server that bends the specification."""

import pytest
from attrs import evolve

from host_core import (
    Carrier,
    Channel,
    ConfigError,
    Destination,
    Family,
    Limits,
    Pace,
    Place,
    PublishWith,
    SendOutcome,
    ServerConnected,
    ServerLost,
    Tool,
)
from host_core.testing import RpcError, StandInServer, call, channel, reply
from support import SEND_ROW, after, notices, place, plugin, reconnect, results, working


def family(**hooks):
    return plugin(
        mcpl_families=lambda: [Family("mine", ("stand-in",), quirks=("one", "two"))], **hooks
    )


def infer(server, message):
    return Channel(server_id=server.id, id=message.place.channel_id)


async def test_the_operator_switches_a_quirk_off_for_one_server(rig, chat, other):
    seen = {}
    chat.settings["disable_quirks"] = ["one"]
    watch = family(mcpl_read_manifest=lambda server: seen.update({server.id: server.quirks}))
    await rig.start(chat, other, plugins=[watch])
    assert seen == {"chat": {"two"}, "other": {"one", "two"}}


async def test_a_misspelt_quirk_stops_start_up(rig, chat):
    chat.settings["disable_quirks"] = ["tow"]
    with pytest.raises(ConfigError, match=r"disable_quirks: there is no quirk 'tow'.*'two'"):
        await rig.start(chat, plugins=[family()])


async def test_an_inferred_channel_is_never_opened_until_its_server_registers_it(rig, chat):
    await rig.start(chat, plugins=[family(mcpl_find_channel=infer)], send_tools=[SEND_ROW])
    calls = call("channel_open", channelId="new"), call("chat--send", text="y", to="new")
    await rig.turn(chat, "new", reply("x", calls[0]), reply(calls[1]))
    assert (chat.posts, "not registered" in results(rig)[0]) == ([("new", "x")], True)
    assert "new" not in [params["channelId"] for params in chat.sent("channels/open")]
    await chat.register(channel("new"))
    await chat.until(lambda: chat.sent("channels/open")[-1]["channelId"] == "new")


async def test_an_open_that_opens_another_channel_fails_and_is_undone(rig):
    chat = StandInServer("chat", [channel(name, initiallyOpen=False) for name in "ab"])
    chat.on["channels/open"] = lambda _: {"channel": chat.channels[0]}
    await rig.start(chat)
    await rig.turn(chat, "a", reply(call("channel_open", channelId="b")))
    assert "opened another" in results(rig)[0]
    assert chat.sent("channels/close") == [{"channelId": "a"}]
    assert not rig.host.channels.is_open(Destination("chat", "b"))


async def test_a_publish_can_name_the_message_that_it_answers(rig, chat):
    def carry(place, reply_to):
        return PublishWith({"replyTo": reply_to, "channelId": "b"}) if place.thread_id else None

    await rig.start(chat, plugins=[family(mcpl_carry=carry)])
    elsewhere = call("channel_publish", content="y", threadId="u")
    await rig.turn(chat, "old", reply("x", elsewhere), threadId="t", messageId="77")
    sent = [
        (p["channelId"], p["replyTo"], p["content"][0]["text"])
        for p in chat.sent("channels/publish")
    ]
    assert sent == [("old", None, "y"), ("old", "77", "x")]
    assert "may choose the thread" not in "".join(notices(rig))


@pytest.mark.parametrize("is_public", [True, False])
async def test_speech_follows_a_place_but_never_out_of_its_privacy(rig, chat, is_public):
    def read_message(message):
        return None if is_public else evolve(message, place=place("a", audience="ann"))

    hooks = family(mcpl_follow=lambda: place("b"), mcpl_read_message=read_message)
    await rig.start(chat, plugins=[hooks])
    await rig.turn(chat, "a", after(lambda: chat.unregister("a"), "x"))
    assert (chat.posts, await rig.drafts()) == (([("b", "x")], []) if is_public else ([], ["x"]))


async def test_a_send_to_someone_whose_place_is_gone_becomes_a_draft(rig, chat):
    gone = Place(Destination("chat", "gone"), audience="bo")
    await rig.start(chat, plugins=[family(mcpl_aim=lambda: gone)], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply(call("chat--send", text="psst")))
    [draft] = await rig.host.drafts()
    assert (chat.calls("send"), draft.text, draft.place) == ([], "psst", gone)
    assert draft.id in results(rig)[0]


async def test_a_send_of_files_alone_holds_no_prose(rig, chat):
    await rig.start(chat, send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply("Here it is.", call("chat--send", files=["a.pdf"], to="a")))
    assert (chat.posts, len(chat.calls("send"))) == ([("a", "Here it is.")], 1)


async def test_only_a_refusal_that_a_plugin_calls_final_is_not_retried(rig, chat, other, caplog):
    def refuse(code):
        def answer(params):
            raise RpcError(code, "no")

        return answer

    chat.on["initialize"], other.on["initialize"] = refuse(-1), refuse(-2)
    await rig.start(
        chat, other, plugins=[family(mcpl_give_up=lambda code: "bad token" if code == -1 else None)]
    )
    await rig.until(lambda: sum(e.server_id == "other" for e in rig.events(ServerLost)) > 4)
    assert len(chat.sent("initialize")) == 1
    assert "not trying again: bad token" in caplog.text
    del other.on["initialize"]
    await rig.until(lambda: rig.events(ServerConnected))


def takes(name, *arguments):
    return {
        "name": name,
        "inputSchema": {"properties": {key: {"type": "string"} for key in arguments}},
    }


async def test_tools_that_look_like_sends_and_have_no_row_are_pointed_out_once(rig, chat, caplog):
    tools = [
        takes("postNote", "board", "body"),
        takes("reply"),
        takes("send", "text"),
        takes("send_denied", "text"),
        takes("send_sticker", "path"),
        takes("send_reaction"),
        takes("get_post", "text"),
        takes("reminder_add", "message"),
    ]
    chat.on["tools/list"] = lambda _: {"tools": tools}
    chat.settings["deny_tools"] = ["*denied"]
    await rig.start(chat, send_tools=[SEND_ROW])
    await reconnect(rig, chat)
    [line] = (each for each in caplog.messages if "no row" in each)
    assert line.startswith("chat: postNote, reply may send")
    assert '[[send_tools]] server = "chat", name = "postNote", words = ["body"]' in line


def whispering(**hooks):
    def read_message(message):
        is_private = "chat:dm" in message.tags
        return evolve(message, place=evolve(message.place, audience="ann")) if is_private else None

    def carry(place, text):
        return Carrier("whisper", {"text": text}) if place.audience else None

    return family(**{"mcpl_read_message": read_message, "mcpl_carry": carry} | hooks)


async def test_a_public_post_neither_repeats_nor_holds_a_whisper(rig, chat):
    chat.tools["whisper"] = "ok"

    async def publish_aloud(arguments, round):
        return (await round.publish(place("old"), "Hello")).outcome

    aloud = Tool(name="aloud", description="", run=publish_aloud, delays_prose=lambda *_: True)
    await rig.start(chat, plugins=[whispering(mcpl_tools=lambda: [aloud])])
    await rig.turn(chat, "old", reply("Hello", call("aloud")), tags=["chat:dm"])
    assert (chat.posts, chat.calls("whisper")) == ([("old", "Hello")], [{"text": "Hello"}])


async def test_a_draft_for_one_person_stays_so_in_another_channel(rig, chat):
    chat.tools["whisper"] = "ok"
    await rig.start(chat, plugins=[whispering()])
    await rig.turn(chat, "a", after(lambda: chat.unregister("a"), "psst"), tags=["chat:dm"])
    resend = call("drafts", action="resend", draftIds=["d-0000001"], destination="b")
    await rig.turn(chat, "b", reply(resend))
    assert (chat.posts, chat.calls("whisper")) == ([], [{"text": "psst"}])


async def test_a_plugin_can_say_why_a_place_is_out_of_reach(rig, chat):
    await rig.start(chat, plugins=[family(mcpl_carry=lambda: "it is locked")])
    await rig.turn(chat, "a", "x")
    assert (chat.posts, [d.reason for d in await rig.host.drafts()]) == ([], ["it is locked"])


async def test_words_that_the_server_would_place_may_repeat_a_send_in_any_thread(rig, chat):
    await rig.start(chat, send_tools=[SEND_ROW])
    chat.tools["send"] = {"channelId": "old"}
    send = call("chat--send", text="Lunch at one", channelId="old", threadId="t")
    await rig.turn(chat, "old", reply(send), working("Lunch at one"), "Something else")
    assert (chat.posts, await rig.drafts()) == ([("old", "Something else")], ["Lunch at one"])


async def test_a_paced_call_does_not_overtake_the_sends_before_it(rig, chat):
    paced = family(mcpl_limits=lambda: Limits(pace=Pace(9, 1)))
    await rig.start(chat, plugins=[paced], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply(call("chat--send", text="bye"), call("chat--read")))
    assert [params["name"] for params in chat.sent("tools/call")] == ["send", "read"]


async def test_an_old_server_may_wait_for_its_registration_before_it_reads_the_policy(rig, chat):
    async def register_first(params):
        await chat.request("channels/register", {"channels": chat.channels})
        return {"accepted": True}

    chat.manifest["version"], chat.on["featureSets/update"] = "0.4", register_first
    await rig.start(chat)
    await rig.turn(chat, "a", "x")
    assert (chat.posts, rig.events(ServerLost)) == ([("a", "x")], [])


@pytest.mark.parametrize("first", [">>#nowhere psst", ">>a psst"], ids=["mistyped", "refused"])
async def test_what_bounced_before_one_person_is_never_used_aloud(rig, chat, first):
    chat.tools["whisper"] = "ok"
    outcomes = iter(["no", "yes"] if first == ">>a psst" else ["yes"])
    hooks = whispering(mcpl_read_send=lambda: SendOutcome(next(outcomes)))
    await rig.start(chat, plugins=[hooks], speech={"routing": "explicit"})
    await rig.turn(chat, "a", first, "", tags=["chat:dm"])
    await rig.turn(chat, "b", ">>b Again: {{unsent}}")
    assert (chat.posts, chat.calls("whisper")[-1]) == ([], {"text": "Again: psst"})


async def test_the_one_person_being_answered_can_be_named(rig, chat):
    chat.tools["whisper"] = "ok"
    await rig.start(chat, plugins=[whispering()], speech={"routing": "explicit"})
    await rig.turn(chat, "a", ">>@Ann psst", tags=["chat:dm"])
    assert chat.calls("whisper") == [{"text": "psst"}]


async def test_a_publish_for_one_person_who_is_out_of_reach_is_kept(rig, chat):
    await rig.start(chat, plugins=[whispering()])
    publish = reply(call("channel_publish", content="psst"))
    await rig.turn(chat, "a", after(lambda: chat.unregister("a"), publish), tags=["chat:dm"])
    assert await rig.drafts() == ["psst"]
    assert "'ann' is out of reach" in results(rig)[0]


@pytest.fixture
def world():
    async def travel(arguments):
        await server.register(channel("b"))
        await server.unregister("a")
        return "ok"

    server = StandInServer("chat", [channel("a")], tools={"send": "ok", "travel": travel})
    return server


def travelling():
    def here(server):
        return Place(list(server.channels.values())[-1].destination)

    return family(mcpl_follow=here, mcpl_aim=here, mcpl_limits=lambda: Limits(pace=Pace(9, 1)))


async def test_prose_is_dealt_with_before_a_move_that_is_written_after_its_send(rig, world):
    await rig.start(world, plugins=[travelling()], send_tools=[SEND_ROW])
    bye = call("chat--send", text="Bye")
    await rig.turn(world, "a", reply("Bye", "all", bye, call("chat--travel")))
    assert (world.posts, len(world.calls("send"))) == ([], 1)


async def test_after_a_move_the_same_call_is_no_repeat_and_the_old_id_means_the_new(rig, world):
    await rig.start(
        world, plugins=[travelling()], send_tools=[SEND_ROW], speech={"routing": "explicit"}
    )
    calls = call("chat--send", text="Hi"), call("chat--travel"), call("chat--send", text="Hi")
    await rig.turn(world, "a", *map(reply, calls), ">>a Here now.")
    assert (world.posts, len(world.calls("send"))) == ([("b", "Here now.")], 2)


async def test_an_inferred_channel_outlasts_a_connection(rig, chat):
    await rig.start(chat, plugins=[family(mcpl_find_channel=infer)])
    await rig.turn(chat, "new", after(lambda: reconnect(rig, chat), "x"))
    assert chat.posts == [("new", "x")]


def thread_plugin(seen):
    def find(server, message):
        return Channel(server_id=server.id, id="t", type="chat", opens_by_id=True)

    def read(server):
        seen.append("t" in server.channels)

    return plugin(mcpl_find_channel=find, mcpl_read_message=read)


@pytest.mark.parametrize(("code", "has_type"), [(-32602, [False, True]), (-32603, [False])])
async def test_an_unlisted_channel_is_opened_by_id_and_a_refusal_stops_no_post(
    rig, chat, code, has_type
):
    def opens():
        return ["type" in each for each in chat.sent("channels/open") if each["channelId"] == "t"]

    def answer(params):
        if "type" not in params:
            raise RpcError(code, "no")
        return {}

    chat.on["channels/open"] = answer
    await rig.start(chat, plugins=[thread_plugin([])])
    await rig.turn(chat, "t", "Here.")
    await reconnect(rig, chat)
    await chat.until(lambda: len(opens()) >= 2 * len(has_type))
    assert (opens(), chat.posts) == (has_type * 2, [("t", "Here.")])


async def test_a_message_during_the_handshake_finds_its_inferred_channel(rig, chat):
    async def tools_after_a_message(params):
        await chat.hear("t", "missed")
        return {"tools": []}

    await rig.start(chat, plugins=[thread_plugin(seen := [])])
    await rig.turn(chat, "t")
    chat.on["tools/list"] = tools_after_a_message
    await reconnect(rig, chat)
    assert seen == [False, True]
