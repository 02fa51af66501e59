import pytest

from host_core.testing import call, reply

TRAVEL = reply(call("w--travel", world="garden"))


def whisper(to, text, server="w"):
    return reply(call(f"{server}--whisper", to=to, text=text))


async def resend(rig, world):
    ids = [draft.id for draft in await rig.host.drafts()]
    await world.speaks("cy", reply(call("drafts", action="resend", draftIds=ids)))


async def test_speech_follows_the_agent(mcpl_rig, world):
    await world.speaks("bo", TRAVEL, "Nice here.")
    assert world.posts == world.chunks == [("world:garden", "Nice here.")]
    assert await mcpl_rig.drafts() == []


async def test_without_its_quirk_speech_stays_behind_as_a_draft(mcpl_rig, make_world):
    (world := make_world()).settings["disable_quirks"] = ["follow_travel"]
    await world.start()
    await world.speaks("bo", TRAVEL, "Nice here.")
    assert (world.posts, await mcpl_rig.drafts()) == ([], ["Nice here."])


async def test_a_say_in_the_new_world_holds_the_prose_that_follows_it_there(mcpl_rig, world):
    await world.speaks("bo", TRAVEL, reply("I said hello.", call("w--say", text="Hello.")))
    assert (world.posts, await mcpl_rig.drafts()) == ([], ["I said hello."])


@pytest.mark.parametrize("words", ["psst", whisper("bo", "psst")], ids=["prose", "call"])
async def test_a_whisper_to_someone_left_behind_waits_for_them(mcpl_rig, world, words):
    await world.whispers_in("bo", TRAVEL, words)
    await resend(mcpl_rig, world)
    assert (world.whispers, await mcpl_rig.drafts()) == ([], ["psst"])
    await world.speaks("bo", tags=["chat:ambient"])
    await resend(mcpl_rig, world)
    assert (world.whispers, world.posts, await mcpl_rig.drafts()) == ([("bo", "psst")], [], [])


async def test_what_shows_that_someone_is_in_the_new_world(mcpl_rig, world):
    signs = {
        "al b": ("* al b arrived in the world", "presence"),
        "di": ("* di walked up to you", "approach"),
        "ed": ("* ed touches your arm (left hand)", "touch"),
        "flo": ("* cy, flo nearby — 2 messages (cy, gus)", "activity-digest"),
    }
    no_signs = {
        "gus": ("* gus left the world", "presence"),
        "2": ("* 2 nearby — 1 arrival", "activity-digest"),
        "hal": ("* hal arrived in the world", "act"),
    }
    everyone = [*signs, *no_signs, "ida", "jo"]
    for person in everyone:
        await world.speaks(person, tags=["chat:ambient"])
    await world.move("garden")
    for text, kind in (signs | no_signs).values():
        await world.notices(text, kind)
    await world.speaks("ida", tags=["chat:mention", "eidoverse:catchup"])
    await world.speaks("cy", text="* jo arrived in the world")
    calls = (call("w--whisper", to=each, text=f"for {each}") for each in [*everyone, "stranger"])
    await world.speaks("cy", reply(*calls))
    assert [to for to, _ in world.whispers] == [*signs, "stranger"]
    assert await mcpl_rig.drafts() == [f"for {each}" for each in [*no_signs, "ida", "jo"]]


async def test_going_back_finds_those_who_stayed_and_not_those_who_followed(mcpl_rig, world):
    await world.speaks("al")
    await world.whispers_in("bo", TRAVEL, "for bo")
    await world.speaks("bo")
    await world.move("commons")
    await resend(mcpl_rig, world)
    await world.speaks("cy", whisper("al", "for al"))
    assert (world.whispers, await mcpl_rig.drafts()) == ([("al", "for al")], ["for bo"])


async def test_a_whisper_that_travel_overtakes_is_unconfirmed(mcpl_rig, world):
    async def after_moving(_):
        await world.move("garden")
        return "whispered to bo"

    world.tools["whisper"] = after_moving
    await world.whispers_in("bo", "psst")
    assert [draft.state for draft in await mcpl_rig.host.drafts()] == ["unconfirmed"]


async def test_whereabouts_outlast_a_restart_and_belong_to_one_server(mcpl_rig, make_world):
    await (world := make_world()).start(other := make_world("other"))
    await world.speaks("bo", TRAVEL)
    await other.move("garden")
    await mcpl_rig.stop()
    await world.start(other)
    await world.speaks("cy", whisper("bo", "here"), whisper("bo", "there", "other"))
    assert (world.whispers, other.whispers) == ([], [("bo", "there")])
    assert await mcpl_rig.drafts() == ["here"]


async def test_a_file_of_whereabouts_that_cannot_be_used_costs_no_whisper(mcpl_rig, world, caplog):
    await world.speaks("al")
    await mcpl_rig.stop()
    (path,) = mcpl_rig.folder.rglob("people-w.json")
    path.write_text('{"al": 1')
    path.with_suffix(".new").mkdir()
    await world.start()
    await world.whispers_in("bo", "psst")
    assert world.whispers == [("bo", "psst")]
    assert "cannot read" in caplog.text and "cannot note" in caplog.text


async def test_whoever_was_seen_longest_ago_is_forgotten_first(mcpl_rig, world, monkeypatch):
    monkeypatch.setattr("mcpl_host_eidoverse.people.MAX_PEOPLE", 2)
    await world.notices("* al, bo, al nearby — 1 arrival", "activity-digest")
    await world.speaks("cy", TRAVEL, whisper("al", "for al"), whisper("bo", "for bo"))
    assert (world.whispers, await mcpl_rig.drafts()) == ([("bo", "for bo")], ["for al"])


async def test_a_draft_keeps_waiting_for_someone_who_came_and_went(mcpl_rig, world):
    await world.whispers_in("bo", TRAVEL, "psst")
    await world.notices("* bo arrived in the world", "presence")
    await world.notices("* bo left the world", "presence")
    await resend(mcpl_rig, world)
    assert (world.whispers, await mcpl_rig.drafts()) == ([], ["psst"])


async def test_until_the_old_world_is_removed_a_say_counts_as_in_the_new(mcpl_rig, world):
    await world.register({**world.channels[0], "id": "world:garden"})
    await world.speaks("bo", reply("I said hello.", call("w--say", text="Hello.")))
    assert (world.posts, await mcpl_rig.drafts()) == ([], ["I said hello."])
