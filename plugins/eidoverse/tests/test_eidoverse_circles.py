"""A whisper is private and its world is not, and no tool repeats a whisper to someone else."""

import pytest

from host_core.testing import StandInServer, call, channel, reply

APART = {"isolate_private_rooms": True}


async def reaches(world, tool, **arguments):
    before = len(world.calls(tool))
    await world.speaks("bo", reply(call(f"w--{tool}", **arguments)), "")
    return len(world.calls(tool)) > before


@pytest.mark.parametrize("without", [[], ["follow_travel", "retag_notices"]])
async def test_no_whisper_is_shared_or_makes_its_world_private(mcpl_rig, make_world, without):
    (world := make_world()).settings["disable_quirks"] = without
    await world.start(chat := StandInServer("chat", [channel("hall")]), privacy=APART)
    await world.whispers_in("ann", "Ok", text="SECRET of ann")
    await world.speaks(
        "cy", "Ok", text="(whisper) SECRET", tags=["chat:mention", "eidoverse:catchup"]
    )
    for author in None, {"id": "world"}, {"id": "bhv:door"}:
        for tags in ["eidoverse:whisper"], ["chat:dm"]:
            await mcpl_rig.turn(world, world.here, "Ok", text="SECRET", tags=tags, author=author)
    await world.speaks("bo", "Hi", text="said aloud")
    assert "SECRET" not in mcpl_rig.model.seen()
    await mcpl_rig.turn(chat, "hall", "Hi")
    assert "said aloud" in mcpl_rig.model.seen()
    assert "SECRET" not in mcpl_rig.model.seen()
    await world.whispers_in("ann", "Ok")
    assert mcpl_rig.model.seen().count("SECRET") == 1


async def test_a_tool_that_repeats_whispers_is_refused_and_the_log_is_not(make_world):
    world = make_world()
    world.tools |= dict.fromkeys(("catch_up", "world_history", "list_bans", "act", "worlds"), "ok")
    await world.start(privacy=APART)
    for tool in "catch_up", "world_history", "list_bans":
        assert await reaches(world, tool)
    assert await reaches(world, "act", verb="use")
    assert not await reaches(world, "look")
    assert not await reaches(world, "worlds")
    assert not await reaches(world, "act", verb="look")
    assert not await reaches(world, "list_bans", **{"global": True})


async def test_a_world_in_a_circle_is_read_only_from_there(mcpl_rig, make_world):
    (world := make_world()).tools["catch_up"] = "ok"
    circles = [{"name": "world", "server": "w"}]
    await world.start(
        chat := StandInServer("chat", [channel("hall")]), circles=circles, privacy=APART
    )
    await mcpl_rig.turn(chat, "hall", reply(call("w--catch_up")), "")
    assert world.calls("catch_up") == []
    assert await reaches(world, "look")
