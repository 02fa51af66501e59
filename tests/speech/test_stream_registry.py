"""The outgoing stream as an embedder drives it, through `Host.channels`."""

import math

import pytest

from host_core import Destination, ServerLost
from host_core.testing import StandInServer, channel, manifest
from support import A, B, Gate, place, reconnect

OTHER_A = Destination("other", "a")
NO_STREAMING = manifest(channels={"register": True, "publish": True})


@pytest.fixture
async def channels(rig, chat, other):
    await rig.start(chat, other)
    return rig.host.channels


async def streamed(server):
    await server.catch_up()
    return [text for _, text in server.chunks], [text for _, text in server.completes]


async def test_a_stream_goes_on_in_an_inbound_only_channel_where_no_new_one_starts(channels, chat):
    assert channels.send_chunk(A, "old", 0, "1")
    await chat.register(channel("a", direction="inbound"))
    assert channels.send_chunk(A, "old", 1, "2")
    assert not channels.send_chunk(A, "new", 0, "x")
    assert not channels.send_complete(A, "new", "x")
    assert channels.send_complete(A, "old", "12")
    assert await streamed(chat) == (["1", "2"], ["12"])


async def test_two_channels_with_one_id_are_two_destinations(channels, chat, other):
    for to in A, OTHER_A:
        channels.send_chunk(to, "i", 0, to.server_id)
    for to in A, OTHER_A:
        channels.send_complete(to, "i", to.server_id)
    assert await streamed(chat) == (["chat"], ["chat"])
    assert await streamed(other) == (["other"], ["other"])


async def test_a_stream_is_dropped_and_not_redirected_when_its_id_moves(channels, chat, other):
    channels.send_chunk(B, "i", 0, "1")
    await chat.unregister("b")
    await other.register(channel("b"))
    assert not channels.send_chunk(B, "i", 1, "2")
    assert not channels.send_complete(B, "i", "12")
    assert (await streamed(chat), await streamed(other)) == ((["1"], []), ([], []))
    assert channels.streams == ()


@pytest.mark.parametrize("at_once", [True, False])
async def test_ids_that_join_to_one_string_are_two_destinations(rig, at_once):
    one, two = StandInServer("a", [channel("b:room")]), StandInServer("a:b")
    first, second = Destination("a", "b:room"), Destination("a:b", "room")
    await rig.start(one, two)
    channels = rig.host.channels
    channels.send_chunk(first, "i", 0, "first")
    if not at_once:
        await one.unregister("b:room")
    await two.register(channel("room"))
    assert not channels.send_complete(second, "i", "not started")
    channels.send_chunk(second, "i", 1, "second")
    channels.send_complete(first, "i", "first")
    channels.send_complete(second, "i", "second")
    assert await streamed(one) == (["first"], ["first"] if at_once else [])
    assert await streamed(two) == (["second"], ["second"])


async def test_after_a_reconnect_the_rest_goes_once_the_channel_is_registered(rig, channels, chat):
    channels.send_chunk(B, "i", 0, "1")
    await chat.catch_up()
    chat.channels, policy = [], Gate()
    chat.on["featureSets/update"] = policy.then({"accepted": True})
    chat.disconnect()
    await rig.until(lambda: rig.events(ServerLost))
    assert not channels.send_chunk(B, "i", 1, "away")
    await policy.reached.wait()
    assert not channels.send_chunk(B, "i", 2, "no grant yet")
    policy.opened.set()
    await chat.until(lambda: chat.received[-1][0] == "channels/list")
    assert not channels.send_chunk(B, "i", 3, "not registered yet")
    await chat.register(channel("b"))
    channels.send_chunk(B, "i", 4, "2")
    channels.send_complete(B, "i", "all")
    assert await streamed(chat) == (["1", "2"], ["all"])


async def test_a_complete_goes_once_and_only_where_the_stream_started(channels, chat, other):
    channels.send_chunk(A, "i", 0, "x")
    sent = [channels.send_complete(to, "i", "x") for to in (B, OTHER_A, A, A)]
    assert sent == [False, False, True, False]
    assert (await streamed(chat), await streamed(other)) == ((["x"], ["x"]), ([], []))


async def test_a_grant_that_loses_the_stream_gets_no_more_of_it(rig, channels, chat):
    channels.send_chunk(A, "i", 0, "1")
    await chat.catch_up()
    chat.manifest = NO_STREAMING
    await reconnect(rig, chat)
    assert not channels.send_chunk(A, "i", 1, "2")
    assert not channels.send_complete(A, "i", "12")
    assert not channels.send_chunk(A, "new", 0, "x")
    assert (await streamed(chat), channels.streams) == ((["1"], []), ())


async def test_two_streams_at_one_destination_are_independent(channels, chat):
    channels.send_chunk(A, "i", 0, "i1")
    channels.send_chunk(A, "j", 0, "j1")
    channels.send_complete(A, "i", "i")
    await chat.register(channel("a", direction="inbound"))
    channels.send_chunk(A, "j", 1, "j2")
    channels.send_complete(A, "j", "j")
    assert await streamed(chat) == (["i1", "j1", "j2"], ["i", "j"])


async def test_a_chunk_whose_send_raises_still_started_the_stream(channels, chat):
    channels.send_chunk(A, "i", math.nan, "JSON has no way to write this index")
    channels.send_complete(A, "i", "all")
    assert await streamed(chat) == ([], ["all"])


async def test_a_finished_stream_leaves_no_record(channels):
    for to in A, B:
        channels.send_chunk(to, "i", 0, "x")
    assert channels.streams == (("i", A), ("i", B))
    channels.send_complete(A, "i", "x")
    assert channels.streams == (("i", B),)
    channels.send_complete(B, "i", "x")
    assert channels.streams == ()


async def test_words_for_one_person_start_no_stream(channels, chat):
    assert not channels.send_chunk(place("a", audience="ann"), "i", 0, "x")
    assert await streamed(chat) == ([], [])


async def test_a_bare_id_is_resolved_at_each_call_and_keeps_no_record(channels, chat, other):
    assert channels.send_chunk("b", "i", 0, "1")
    assert channels.streams == ()
    await chat.unregister("b")
    await other.register(channel("b"))
    assert channels.send_complete("b", "i", "all")
    assert (await streamed(chat), await streamed(other)) == ((["1"], []), ([], ["all"]))


@pytest.mark.parametrize("obstacle", ["shared", "inbound-only", "no grant", "unknown"])
async def test_a_bare_id_goes_nowhere(rig, channels, chat, other, obstacle):
    match obstacle:
        case "shared":
            await other.register(channel("b"))
        case "inbound-only":
            await chat.register(channel("b", direction="inbound"))
        case "no grant":
            chat.manifest = NO_STREAMING
            await reconnect(rig, chat)
        case "unknown":
            await chat.unregister("b")
    assert not channels.send_chunk("b", "i", 0, "x")
    assert not channels.send_complete("b", "i", "x")
    assert await streamed(chat) == await streamed(other) == ([], [])
