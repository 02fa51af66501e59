import pytest

from host_core.testing import StandInServer, call, channel, reply
from support import sends_in_effect


async def test_its_server_gets_these_rows_and_no_others(mcpl_rig):
    assert await sends_in_effect(mcpl_rig, "eidoverse-worlds") == {
        "say": ("text", True),
        "whisper": ("text", True),
    }


@pytest.fixture
async def world(mcpl_rig):
    tools = {"whisper": "whispered to ann"}
    server = StandInServer("w", [channel("commons")], name="eidoverse-worlds", tools=tools)
    await mcpl_rig.start(server, plugins=["eidoverse"])
    return server


@pytest.mark.parametrize("answer", ["psst", reply(call("channel_publish", content="psst"))])
async def test_a_whisper_is_answered_in_a_whisper(mcpl_rig, world, answer):
    await mcpl_rig.turn(world, "commons", answer, tags=["chat:dm", "eidoverse:whisper"])
    await mcpl_rig.turn(world, "commons", "aloud")
    assert world.calls("whisper") == [{"to": "ann", "text": "psst"}]
    assert world.posts == world.chunks == [("commons", "aloud")]


async def test_the_answer_to_a_whisper_from_nobody_is_a_draft(mcpl_rig, world):
    await mcpl_rig.turn(world, "commons", "psst", tags=["eidoverse:whisper"], author=None)
    assert (world.posts, await mcpl_rig.drafts()) == ([], ["psst"])
