import time
from itertools import pairwise
from types import SimpleNamespace

import pytest

from host_core import Posted
from host_core.testing import RpcError, call, reply
from mcpl_host_eidoverse import EidoversePlugin

QUEUED = "whispered to bo; they aren't here, so the world holds it"


def whisper(to="bo", text="psst"):
    return call("w--whisper", to=to, text=text)


def say(text="aloud"):
    return call("w--say", text=text)


def error(text):
    return {"content": [{"type": "text", "text": text}], "isError": True}


def not_joined(_):
    raise RpcError(-32000, "not joined")


async def states(rig):
    return [(draft.text, draft.state) for draft in reversed(await rig.host.drafts())]


@pytest.mark.parametrize(
    ("mode", "answer"),
    [
        ("locus", "psst"),
        ("hybrid", "psst"),
        ("hybrid", ">>>world:commons psst"),
        ("explicit", ">>world:commons psst"),
        ("disabled", reply(call("channel_publish", content="psst"))),
        ("locus", reply(call("channel_publish", content="psst", channelId="world:commons"))),
    ],
)
async def test_a_whisper_is_answered_in_a_whisper_and_leaves_no_trace(make_world, mode, answer):
    await (world := make_world()).start(speech={"routing": mode})
    await world.whispers_in("bo", answer)
    assert world.whispers == [("bo", "psst")]
    assert world.posts == world.chunks == world.completes == world.sent("channels/typing") == []


@pytest.mark.parametrize("later", [False, True])
async def test_each_whisperer_and_the_public_are_conversations_apart(make_world, later):
    await (world := make_world(later=later)).start()
    await world.whispers_in("bo", "for bo")
    await world.speaks("bo", "for all")
    await world.whispers_in("cy", "for cy")
    assert world.whispers == [("bo", "for bo"), ("cy", "for cy")]
    assert world.posts == world.chunks == [(world.here, "for all")]


async def test_a_draft_stays_a_whisper_when_it_is_resent_from_a_public_turn(mcpl_rig, world):
    await world.whispers_in("bo", reply("held", whisper()))
    (draft,) = await mcpl_rig.host.drafts()
    await world.speaks("cy", reply(call("drafts", action="resend", draftIds=[draft.id])))
    assert (world.whispers, world.posts) == ([("bo", "psst"), ("bo", "held")], [])
    assert await mcpl_rig.drafts() == []


async def test_a_send_holds_only_the_prose_of_its_own_conversation(mcpl_rig, world):
    await world.whispers_in("bo", reply("bo, beside bo", whisper()))
    await world.whispers_in("bo", reply("bo, beside cy", whisper("cy")))
    await world.whispers_in("bo", reply("bo, beside all", say()))
    await world.speaks("bo", reply("all, beside bo", whisper()))
    await world.speaks("bo", reply("all, beside all", say()))
    assert await mcpl_rig.drafts() == ["bo, beside bo", "all, beside all"]
    prose = [each for each in world.whispers if each[1] != "psst"]
    assert prose == [("bo", "bo, beside cy"), ("bo", "bo, beside all")]
    assert world.posts == [(world.here, "all, beside bo")]


async def test_only_a_say_that_surely_failed_lets_the_prose_through(mcpl_rig, world):
    answers = {
        "refused": error("say refused: `text` is required"),
        "refused as spoken": error("spoken-say refused, so nothing was said"),
        "world down": not_joined,
        "unknown error": error("boom"),
    }
    for name, world.tools["say"] in answers.items():
        await world.speaks("bo", reply(name, say()))
    assert [text for _, text in world.posts] == ["refused", "refused as spoken", "world down"]
    assert await mcpl_rig.drafts() == ["unknown error"]


async def test_how_the_answer_to_a_whisper_is_read(mcpl_rig, world):
    answers = {
        "older, off": "whispers are disabled in this world",
        "later, off": error("whispers are turned off on this door, so nothing was sent"),
        "removed": error("Unknown tool: whisper"),
        "queued": QUEUED,
        "strange": "hm",
        "sent": "whispered to bo",
    }
    for name, world.tools["whisper"] in answers.items():
        await world.whispers_in("bo", name)
    assert await states(mcpl_rig) == [
        ("older, off", "held"),
        ("later, off", "held"),
        ("removed", "held"),
        ("queued", "unconfirmed"),
        ("strange", "unconfirmed"),
    ]
    assert world.posts == []


async def test_a_whisper_with_no_answer_is_unconfirmed(mcpl_rig, world):
    world.tools["whisper"] = lambda _: world.disconnect()
    await world.whispers_in("bo", "psst")
    assert await states(mcpl_rig) == [("psst", "unconfirmed")]


async def test_a_whisper_to_someone_who_has_left_is_unconfirmed(mcpl_rig, world):
    async def after_bo_leaves():
        notice = {"author": {"id": "world"}, "tags": ["chat:ambient", "eidoverse:presence"]}
        await world.hear(world.here, "* bo left the world", **notice)
        return "too late"

    await world.notices("* bo left the world", "presence")
    await world.whispers_in("bo", "back again")
    await world.whispers_in("bo", after_bo_leaves)
    outcomes = [(event.text, event.delivery.outcome) for event in mcpl_rig.events(Posted)]
    assert outcomes == [("back again", "delivered"), ("too late", "unconfirmed")]


async def test_calls_that_would_be_garbled_or_go_unseen_are_not_made(mcpl_rig, world):
    refused = [
        call("w--whisper", to="bo"),
        call("w--whisper", to="bo", message="psst"),
        call("w--whisper", text="psst"),
        call("w--say"),
        *(whisper(text=text) for text in (None, " ", {"a": 1})),
        *(whisper(to) for to in ("", " bo", "world", ["bo"], "Bo", "@bo")),
        *(call("w--world_verb", verb=verb, args={"text": "hi"}) for verb in ("say", ["say"])),
    ]
    allowed = call("w--world_verb", verb="use", args={}), whisper(42)
    await world.whispers_in("bo", reply("prose", *refused, *allowed))
    results = mcpl_rig.model.results()
    assert [each.is_error for each in results] == [True] * len(refused) + [False, False]
    assert "the one known here is 'bo'" in results[11].text
    assert "use the `say` tool" in results[13].text
    assert world.whispers == [(42, "psst"), ("bo", "prose")]
    assert (world.calls("say"), world.calls("world_verb")) == ([], [{"verb": "use", "args": {}}])


async def test_ids_that_differ_only_in_case_are_two_people(world):
    await world.whispers_in("bo", "one")
    await world.whispers_in("Bo", "two")
    assert world.whispers == [("bo", "one"), ("Bo", "two")]


async def test_every_way_to_speak_is_split_at_4000_utf16_units(world):
    fits, over = "🙂" * 2000, "🙂" * 2001
    await world.speaks("bo", over)
    await world.whispers_in("bo", over)
    await world.speaks("bo", reply(say(over), whisper("cy", over)))
    assert [text for _, text in world.posts] == [fits, "🙂"]
    assert [each["text"] for each in world.calls("say")] == [fits, "🙂"]
    assert world.whispers == [("bo", fits), ("bo", "🙂"), ("cy", fits), ("cy", "🙂")]


def timed(world):
    """When each publish and call reached the server, and what it was."""
    times = []
    for method in "tools/call", "channels/publish":

        def note(params, method=method):
            times.append((time.monotonic(), params.get("name", "publish")))
            return world.answer(method, params)

        world.on[method] = note
    return times


async def test_actions_of_every_kind_share_one_pace_and_looking_does_not_wait(make_world):
    times = timed(world := make_world())
    await world.start(settings={"eidoverse": {"pace_actions": 1, "pace_seconds": 0.05}})
    others = (call(f"w--{name}") for name in ("spawn", "walk_to", "newly_added", "look"))
    verb = call("w--world_verb", verb="use")
    await world.speaks("bo", reply("first", verb, *others), reply(say(), whisper()))
    actions = [at for at, name in times if name != "look"]
    assert len(actions) == 7
    assert min(b - a for a, b in pairwise(actions)) >= 0.05
    assert [name for _, name in times].index("look") < 3


def test_the_default_pace_is_inside_the_worlds():
    plugin = EidoversePlugin()
    pace = plugin.mcpl_limits(None, SimpleNamespace(settings=plugin.mcpl_settings()())).pace
    assert pace.count < 12 and pace.seconds > 4 and not pace.per_channel


async def test_with_whisper_denied_the_answer_is_a_draft_and_is_not_said_aloud(
    mcpl_rig, make_world
):
    (world := make_world()).settings["deny_tools"] = ["whisper"]
    await world.start()
    await world.whispers_in("bo", "psst")
    assert (world.whispers, world.posts, await mcpl_rig.drafts()) == ([], [], ["psst"])
