"""A whisper is private and its world is not, and no tool repeats a whisper to someone else."""

import pytest

from host_core.testing import StandInServer, call, channel, reply

APART = {"isolate_private_rooms": True}
SCENE = 'You are "bot" in world "commons".\n\nPeople (1):\n  - ann: 1.0m E, standing'
HEADING = "\n\nSince you last looked:\n"


async def looks(world, answer, speak=None):
    """Returns what the model is shown when `look` gives this answer, by default in public."""
    world.tools["look"] = answer
    await (speak or world.speaks)("bo", reply(call("w--look")), "")
    return world.rig.model.results()[-1].text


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
    world.tools["pending_pings"] = "ok"
    await world.start(privacy=APART)
    for tool in "catch_up", "world_history", "list_bans":
        assert await reaches(world, tool)
    assert await reaches(world, "act", verb="look")
    assert not await reaches(world, "pending_pings")
    assert not await reaches(world, "worlds")
    assert not await reaches(world, "list_bans", **{"global": True})


async def test_a_world_in_a_circle_is_read_only_from_there(mcpl_rig, make_world):
    (world := make_world()).tools["catch_up"] = "ok"
    circles = [{"name": "world", "server": "w"}]
    await world.start(
        chat := StandInServer("chat", [channel("hall")]), circles=circles, privacy=APART
    )
    await mcpl_rig.turn(chat, "hall", reply(call("w--catch_up"), call("w--look")), "")
    assert world.calls("catch_up") == world.calls("look") == []
    assert await reaches(world, "look")


@pytest.mark.parametrize("circles", [[], [{"name": "c", "server": "w", "channel": "world:*"}]])
async def test_look_shows_the_same_scene_whoever_has_whispered(make_world, circles):
    await (world := make_world()).start(circles=circles, privacy=APART)
    assert await looks(world, SCENE) == SCENE
    for chat in (
        "  cy: said aloud",
        "  cy: said aloud\n  ann: (whisper) SECRET\n  cy: more",
        "  ann: (whisper) one\n  cy: SECRET\n\nThings (1):\n  - SECRET",
        f"  ann: (whisper) SECRET{HEADING}  cy: SECRET",
        "  bo: (whisper) hi\n  SECRET: (whisper) from a name that has a line break",
        "  * world refused: SECRET is away",
    ):
        for speak in world.speaks, world.whispers_in:
            assert await looks(world, SCENE + HEADING + chat, speak) == SCENE
    assert "SECRET" not in world.rig.model.seen()


async def test_look_fails_closed_on_a_forged_heading_or_another_layout(make_world):
    await (world := make_world()).start(privacy=APART)
    whisper = "  ann: (whisper) SECRET"
    assert await looks(world, f"{SCENE}{HEADING}  - a thing{HEADING}{whisper}") == SCENE
    blocks = [{"type": "text", "text": text} for text in (SCENE, HEADING.strip(), whisper)]
    assert await looks(world, {"content": blocks, "isError": True}) == SCENE
    for tail in "", HEADING:
        assert "withheld" in await looks(world, f"{SCENE}\n\nLately:\n{whisper}{tail}")
    assert "SECRET" not in world.rig.model.seen()


@pytest.mark.parametrize(
    "tables",
    [
        {},
        {"circles": [{"name": "c", "server": "w", "channel": "world:*"}]},
        {"circles": [{"name": "c", "server": "w"}], "privacy": APART},
    ],
)
async def test_look_is_unchanged_where_every_whisper_may_be_read(make_world, tables):
    await (world := make_world()).start(**tables)
    answer = f"{SCENE}{HEADING}  ann: (whisper) hello"
    assert await looks(world, answer) == answer
