"""Past a limit, only what passed it is refused."""

import json
from contextlib import suppress

import anyio
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from host_core import Channel, MessageReceived, ServerConnected, ServerLost
from host_core.testing import Rig, StandInServer, call, channel, reply
from host_core.wire.errors import LinkClosed
from host_core.wire.frames import Lines, Unreadable, decode, encode
from support import JSON, QUICK, plugin, refusal, results


def nested(depth):
    return json.loads("[" * depth + "]" * depth)


async def test_a_frame_past_the_limit_costs_only_itself_and_nobody_waits_for_it(rig, chat):
    chat.tools["read"] = "x" * (32 << 20)
    await rig.start(chat)
    assert await refusal(chat.hear("a", chat.tools["read"])) == -32031
    await rig.turn(chat, "a", reply(call("chat--read")), "still here")
    assert "Outcome unknown: its answer is larger than 32 MiB" in results(rig)[0]
    assert (chat.posts, rig.events(ServerLost)) == ([("a", "still here")], [])


async def test_a_frame_nested_too_deep_is_refused_and_one_at_the_limit_does_no_harm(rig, chat):
    await rig.start(chat)
    assert await refusal(chat.hear("a", "x", metadata={"x": nested(96)})) == -32602
    await rig.turn(chat, "a", "x", content=[{"type": "odd", "x": nested(94)}])
    await rig.turn(chat, "a", reply(call("history--extract", format="raw")), "y")
    assert chat.posts == [("a", "x"), ("a", "y")]


@pytest.mark.parametrize(
    "frame",
    [
        b'{"jsonrpc":"2.0","id":7,"method":"m","params":%s}',
        b'{"method":"m","params":%s,"jsonrpc":"2.0","id":7}',
        b'{"result": %s, "jsonrpc": "2.0", "id": 7}',
    ],
)
def test_a_frames_id_is_found_at_either_end_and_never_inside(frame):
    with pytest.raises(Unreadable) as caught:
        decode(frame % (b'{"id":1,"x":' * 2000 + b'{"a":0,"id":2}' + b"}" * 2000))
    assert caught.value.outline["id"] == 7


async def test_channels_past_the_limit_are_refused_one_by_one(rig, chat):
    chat.settings["max_channels"] = 4
    await rig.start(chat)
    added = channel("big", "x" * 17_000), channel("c"), channel("d"), channel("a", "renamed")
    answer = await chat.request("channels/register", {"channels": added})
    assert [each["accepted"] for each in answer["results"]] == [False, True, False, True]
    assert "max_channels" in answer["results"][2]["reason"]


async def test_the_oldest_inferred_channel_gives_way(rig, chat):
    def find(message):
        return Channel(server_id="chat", id=message.place.channel_id)

    chat.settings["max_channels"] = 5
    await rig.start(chat, plugins=[plugin(mcpl_find_channel=find)])
    for thread in "t1", "t2", "t3":
        assert (await chat.hear(thread, "x", tags=["chat:ambient"]))["accepted"]
    await chat.register(channel("new"))
    assert [each.id for each in rig.host.channels.all()][3:] == ["t3", "new"]


async def test_a_great_many_wrong_things_get_a_short_refusal(rig, chat):
    await rig.start(chat)
    for fields in {"tags": [0] * 200_000}, {"tags": [""] * 500 + [0]}, {"content": [0] * 10_001}:
        answer = await chat.hear("a", "x", **fields)
        assert (answer["refusal"], len(answer["reason"]) <= 300) == ("invalid", True)


def test_a_frame_of_too_many_values_is_refused_unparsed_and_commas_in_text_are_none():
    with pytest.raises(Unreadable, match="more than 1,000,000 values"):
        decode(b"[" + b"{}," * 500_001 + b"never parsed")
    assert decode(b'["\\"' + b"," * 1_000_001 + b'"]') == ['"' + "," * 1_000_001]


@pytest.mark.parametrize(
    ("method", "key"), [("channels/incoming", "messages"), ("channels/register", "channels")]
)
async def test_a_huge_batch_is_refused_unread(rig, chat, method, key):
    await rig.start(chat)
    assert await refusal(chat.request(method, {key: [0] * 50_001})) == -32031


async def test_a_server_that_stops_reading_stalls_no_other_and_is_dropped(rig, chat):
    async def deaf(stream):
        await stream.receive()
        hello = {"id": 1, "result": {"capabilities": {}}}
        await stream.send(json.dumps(hello).encode() + b"\n")
        await rig.until(lambda: rig.events(ServerConnected))
        ping = json.dumps({"id": "x" * (4 << 20), "method": "ping"}).encode() + b"\n"
        with suppress(anyio.BrokenResourceError):
            while True:
                await stream.send(ping)

    async with await anyio.create_tcp_listener(local_host="127.0.0.1") as listener:
        url = f"tcp://127.0.0.1:{listener.extra(anyio.abc.SocketAttribute.local_port)}"
        async with anyio.create_task_group() as tasks:
            tasks.start_soon(listener.serve, deaf)
            await rig.start(chat, servers={"deaf": {"url": url, "reconnect_seconds": 60}})
            await rig.turn(chat, "a", "x")
            await rig.until(lambda: rig.events(ServerLost))
            tasks.cancel_scope.cancel()
    assert (chat.posts, "stopped reading" in rig.events(ServerLost)[0].reason) == ([("a", "x")], 1)


async def test_a_flood_of_junk_is_not_a_flood_in_the_log(rig, chat, caplog):
    caplog.set_level("INFO")
    await rig.start(chat)
    chat.write(b"junk\n" * 5000)
    await chat.catch_up()
    assert caplog.text.count("junk") < 2500 and "leaving some out" in caplog.text


@QUICK
@given(st.lists(st.binary(max_size=60).map(lambda b: b.replace(b"\n", b""))), st.data())
def test_lines_read_the_same_however_the_bytes_arrive(lines, data):
    stream, reader, read = b"".join(line + b"\n" for line in lines), Lines(limit=20), []
    while stream:
        size = data.draw(st.integers(1, 50))
        read += reader.feed(stream[:size])
        stream = stream[size:]
    assert [None if isinstance(each, Unreadable) else each for each in read] == [
        line if len(line) <= 20 else None for line in lines
    ]


def test_a_line_that_never_ends_loses_the_connection():
    with pytest.raises(LinkClosed, match="does not end"):
        Lines(limit=20).feed(b"x" * 161)


@QUICK
@given(JSON, st.binary(max_size=3), st.integers(0, 200), st.booleans())
def test_a_frame_is_either_unreadable_or_fit_to_store_and_send(value, junk, at, is_whole):
    line = json.dumps({"id": 1, "params": value, "big": "HUGE"}).replace('"HUGE"', "1e999").encode()
    try:
        frame = decode(line if is_whole else line[:at] + junk + line[at + 1 :])
    except Unreadable:
        assert not is_whole
    else:
        stored = json.dumps(frame, ensure_ascii=False, allow_nan=False).encode()
        assert decode(encode({"result": frame}))["result"] == json.loads(stored)


FIELDS = "channelId messageId eventId threadId author timestamp content tags metadata"
BLOCKS = st.fixed_dictionaries(
    {"type": st.sampled_from(["text", "image", "resource"])},
    optional=dict.fromkeys(("text", "data", "uri", "mimeType", "resource", "sizeBytes"), JSON),
)
MESSAGES = st.tuples(st.dictionaries(st.sampled_from(FIELDS.split()), JSON, max_size=2), BLOCKS)


@settings(QUICK, max_examples=8, suppress_health_check=list(HealthCheck))
@given(st.lists(MESSAGES, min_size=8, max_size=8))
async def test_no_message_does_harm_and_each_accepted_one_is_stored(tmp_path_factory, oddities):
    chat = StandInServer("chat", [channel("a")])
    async with Rig(tmp_path_factory.mktemp("odd")) as rig:
        await rig.start(chat)
        batch = [chat.message("a", "", content=[block]) | fields for fields, block in oddities]
        for number, each in enumerate(batch):
            each |= {key: f"{number}{each[key]}" for key in ("messageId", "eventId") if key in each}
        batch = json.loads(json.dumps(batch), parse_constant=str)
        answer = await chat.request("channels/incoming", {"messages": batch})
        await rig.settle()
        stored = len(rig.events(MessageReceived))
        await rig.turn(chat, "a", reply(call("history--extract")), "still here")
    assert stored == sum(each["accepted"] for each in answer["results"])
    assert (chat.posts, rig.model.results()[0].is_error) == ([("a", "still here")], False)
