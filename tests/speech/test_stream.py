"""The outgoing stream of whole turns."""

import anyio
import pytest

from host_core import (
    Config,
    Host,
    ModelError,
    Published,
    PublishedComplete,
    Routing,
    Say,
    TurnEnded,
)
from host_core.testing import StandInServer, call, channel, reply
from support import SEND_ROW, Gate, after, place, plugin, reconnect, routing, working

CHUNK, COMPLETE = "channels/outgoing/chunk", "channels/outgoing/complete"


def traced(rig, kind):
    return [(event.server_id, event.channel_id, event.text) for event in rig.events(kind)]


async def test_each_publish_is_followed_by_its_chunk_and_the_last_by_a_complete(rig, chat):
    await rig.start(chat)
    await rig.turn(chat, "a", working("one"), "two")
    flow = [(m, p) for m, p in chat.received if m in ("channels/publish", CHUNK, COMPLETE)]
    assert [method for method, _ in flow] == ["channels/publish", CHUNK] * 2 + [COMPLETE]
    assert chat.chunks == [("a", "one"), ("a", "\n\ntwo")]
    assert chat.completes == [("a", "one\n\ntwo")]
    started = chat.sent("inference/lifecycle")[0]["inferenceId"]
    assert {each["inferenceId"] for each in chat.sent(CHUNK) + chat.sent(COMPLETE)} == {started}
    assert rig.host.channels.streams == ()


async def test_the_index_counts_across_destinations_and_restarts_with_each_inference(
    rig, chat, other
):
    await rig.start(chat, other, **routing("explicit"))
    await rig.turn(chat, "a", working(">>a 1\n>>#lobby 2"), ">>a 3\n>>nowhere 4", ">>a {{unsent}}")
    assert [(c["index"], c["delta"]) for c in chat.sent(CHUNK)] == [
        (0, "1"),
        (2, "\n\n3"),
        (0, "4"),
    ]
    assert [(c["index"], c["delta"]) for c in other.sent(CHUNK)] == [(1, "2")]
    assert (chat.completes, other.completes) == ([("a", "1\n\n3"), ("a", "4")], [("a", "2")])


async def test_nothing_but_published_prose_is_streamed(rig, chat):
    await rig.start(chat, send_tools=[SEND_ROW])
    sends = call("chat--send", text="sent", to="a"), call("channel_publish", content="published")
    await rig.turn(chat, "a", reply("held", *sends), reply("private", call("skip_reply")))
    assert len(rig.model.requests) == 2
    assert chat.posts == [("a", "published")]
    assert chat.chunks == chat.completes == rig.events(Published) == []


async def test_a_late_answer_is_streamed_while_its_inference_lasts(rig, chat):
    chat.on["channels/publish"] = (late := Gate()).then({"delivered": True})
    chat.settings["request_seconds"] = 0.5

    async def answer():
        late.opened.set()
        await chat.until(lambda: chat.chunks)

    await rig.start(chat)
    await rig.turn(chat, "old", working("x"), after(answer, ""))
    assert chat.chunks == chat.completes == [("old", "x")]


async def test_a_stream_ends_in_a_channel_that_became_inbound_only(rig, chat):
    await rig.start(chat)
    declared = after(lambda: chat.register(channel("a", direction="inbound")), "second")
    await rig.turn(chat, "a", working("first"), declared)
    assert chat.posts == chat.chunks == chat.completes == [("a", "first")]


@pytest.mark.parametrize(
    ("declared_at", "streamed"), [("first", []), ("second", ["first", "\n\nsecond"])]
)
async def test_a_publish_delivered_just_before_the_declaration(rig, chat, declared_at, streamed):
    async def publish(params):
        if params["content"][0]["text"] == declared_at:
            await chat.register(channel("old", direction="inbound"))
        return {"delivered": True}

    chat.on["channels/publish"] = publish
    await rig.start(chat)
    await rig.turn(chat, "old", working("first"), "second")
    assert [delta for _, delta in chat.chunks] == streamed
    assert chat.completes == ([("old", "".join(streamed))] if streamed else [])


async def test_an_id_that_passes_to_another_server_takes_no_words_with_it(rig, chat, other):
    async def move():
        await chat.unregister("b")
        await other.register(channel("b"))

    await rig.start(chat, other, **routing("explicit"))
    await rig.turn(chat, "a", working(">>b first"), after(move, ">>b second"))
    assert (chat.chunks, chat.completes) == ([("b", "first")], [])
    assert other.chunks == other.completes == [("b", "second")]
    both = [("chat", "b", "first"), ("other", "b", "second")]
    assert traced(rig, Published) == traced(rig, PublishedComplete) == both


async def test_a_channel_that_moves_as_its_publish_is_answered_gets_no_stream(rig, chat, other):
    async def publish(params):
        await chat.unregister("old")
        await other.register(channel("old"))
        return {"delivered": True}

    chat.on["channels/publish"] = publish
    await rig.start(chat, other)
    await rig.turn(chat, "old", "first")
    assert chat.chunks == chat.completes == other.chunks == other.completes == []
    assert traced(rig, Published) == traced(rig, PublishedComplete) == [("chat", "old", "first")]


async def test_destinations_whose_ids_join_to_one_string_keep_their_own_words(rig):
    one = StandInServer("a", [channel("b:room", "#one")])
    two = StandInServer("a:b", [channel("room", "#two")])
    await rig.start(one, two, **routing("explicit"))
    await rig.turn(one, "b:room", ">>#one first\n>>#two second")
    assert one.chunks == one.completes == [("b:room", "first")]
    assert two.chunks == two.completes == [("room", "second")]


async def test_a_stream_goes_on_after_a_reconnect(rig, chat):
    await rig.start(chat)

    async def come_back():
        await chat.catch_up()
        await reconnect(rig, chat)

    await rig.turn(chat, "a", working("first"), after(come_back, "second"))
    assert chat.chunks == [("a", "first"), ("a", "\n\nsecond")]
    assert chat.completes == [("a", "first\n\nsecond")]


@pytest.mark.parametrize("error", [ModelError("no credit"), RuntimeError("a bug")])
async def test_a_model_error_completes_the_stream(rig, chat, error):
    await rig.start(chat)
    await rig.turn(chat, "a", working("first"), error)
    assert str(error) in rig.events(TurnEnded)[0].error
    assert chat.completes == [("a", "first")]


@pytest.mark.parametrize("transport", ["stdio", "tcp", "ws"])
async def test_shutdown_completes_the_stream(rig, transport):
    server = StandInServer("s", [channel("c")], transport=transport)
    await rig.start(server)
    rig.model.will(working("first"), (stuck := Gate()).then("never"))
    await server.hear("c", "hi")
    await stuck.reached.wait()
    await rig.stop()
    await server.until(lambda: server.completes)
    assert server.completes == [("c", "first")]


async def test_cancellation_completes_the_stream(tmp_path, chat, scripted_model):
    scripted_model.will(working("first"), (stuck := Gate()).then("never"))
    async with chat:
        tables = {"model": {"provider": "scripted", "name": "x"}, "servers": {"s": chat.settings}}
        with anyio.CancelScope() as scope:
            async with Host(
                Config.from_mapping(tables, tmp_path), plugins=[scripted_model]
            ) as host:
                await host.wait_ready()
                await chat.hear("a", "hi")
                await stuck.reached.wait()
                scope.cancel()
                await anyio.sleep_forever()
    assert chat.completes == [("a", "first")]
    assert chat.sent("channels/typing")[-1]["op"] == "stop"
    assert chat.sent("inference/lifecycle")[-1]["phase"] == "aborted"


@pytest.mark.parametrize(
    ("channel_id", "heard_in", "named"),
    [("a", "t", "t"), ("a", None, None), ("old", "t", "absent")],
)
async def test_the_stream_names_a_thread_exactly_when_its_publish_did(
    rig, chat, channel_id, heard_in, named
):
    await rig.start(chat)
    await rig.turn(chat, channel_id, "x", threadId=heard_in)
    sent = chat.sent("channels/publish") + chat.sent(CHUNK) + chat.sent(COMPLETE)
    assert [each.get("threadId", "absent") for each in sent] == [named] * 3


async def test_an_inference_streams_to_one_thread_of_a_channel(rig, chat):
    steps = Say("1", place("a", "t")), Say("2", place("a", "u")), Say("3", place("a", "t"))
    await rig.start(chat, plugins=[plugin(mcpl_route=lambda: Routing(steps))])
    await rig.turn(chat, "a", "x")
    assert len(chat.posts) == 3
    assert chat.chunks == [("a", "1"), ("a", "\n\n3")]
    assert chat.completes == [("a", "1\n\n3")]


async def test_events_and_watchers_see_a_stream_that_no_server_takes(rig, chat):
    watched = []
    chat.settings["deny"] = ["channels.streaming"]
    await rig.start(chat, plugins=[plugin(mcpl_watch_stream=lambda event: watched.append(event))])
    await rig.turn(chat, "a", "x")
    assert chat.chunks == chat.completes == []
    assert watched == rig.events(Published) + rig.events(PublishedComplete)
    assert [(event.name, event.server_id, event.text) for event in watched] == [
        ("inference:published", "chat", "x"),
        ("inference:published_complete", "chat", "x"),
    ]


async def test_a_plugin_can_keep_a_stream_from_starting(rig, chat, other):
    one_each = plugin(mcpl_may_stream=lambda started: not started)
    await rig.start(chat, other, plugins=[one_each], **routing("explicit"))
    await rig.turn(chat, "a", ">>a 1\n>>b 2\n>>#lobby 3\n>>a 4")
    assert (chat.completes, other.completes) == ([("a", "1\n\n4")], [("a", "3")])
