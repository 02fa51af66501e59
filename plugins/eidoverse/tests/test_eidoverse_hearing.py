import json

import pytest

from host_core import MessageReceived, PluginFailed
from host_core.testing import call, reply

WAKE_FOR_ALL = [{"action": "now"}]


def heard(rig):
    return [event.message for event in rig.events(MessageReceived)]


@pytest.mark.parametrize("later", [False, True])
async def test_the_author_is_named_once_and_keeps_their_words(mcpl_rig, make_world, later):
    await (world := make_world(later=later)).start()
    await world.speaks("bo", text="bo: is my name")
    await world.whispers_in("bo", text="(whisper) is how it reads")
    await mcpl_rig.turn(world, world.here, text="Ann: by display name")
    await mcpl_rig.turn(world, world.here, text="note: no prefix")
    search = call("history--search", query="is my name")
    await world.speaks("bo", reply(search))
    assert [message.text for message in heard(mcpl_rig)][:4] == [
        "bo: is my name",
        "(whisper) is how it reads",
        "by display name",
        "note: no prefix",
    ]
    (match,) = json.loads(mcpl_rig.model.results()[-1].text)["matches"]
    assert (match["authorId"], match["snippet"]) == ("bo", "bo: is my name")


@pytest.mark.parametrize(
    ("tags", "text", "is_private"),
    [
        (["mention", "whisper"], "(whispers to you) hi", True),
        (["chat:dm"], "hi", True),
        ([], "(whispers to you) hi", True),
        (["chat:mention", "eidoverse:catchup"], "(whisper) hi", True),
        (["chat:mention", "eidoverse:catchup"], "hi", False),
        (["chat:mention"], "(whispers to you) hi", False),
        (["chat:mention"], "(whisper) hi", False),
    ],
)
async def test_what_is_a_whisper(mcpl_rig, world, tags, text, is_private):
    await world.speaks("bo", "answer", text=text, tags=tags)
    assert world.whispers == ([("bo", "answer")] if is_private else [])
    assert world.posts == ([] if is_private else [(world.here, "answer")])
    assert heard(mcpl_rig)[0].text == ("hi" if is_private else text)


async def test_the_answer_to_a_whisper_from_no_person_is_a_draft(mcpl_rig, world):
    tags = ["eidoverse:whisper"]
    await mcpl_rig.turn(world, world.here, "one", tags=tags, author=None, content=[])
    await mcpl_rig.turn(world, world.here, "two", tags=tags, author={"id": "world"})
    assert (world.posts, world.whispers, await mcpl_rig.drafts()) == ([], [], ["one", "two"])
    assert mcpl_rig.events(PluginFailed) == []


@pytest.mark.parametrize("later", [False, True])
async def test_a_notice_is_nobodys_and_is_answered_in_its_world(mcpl_rig, make_world, later):
    await (world := make_world(later=later)).start(wake=WAKE_FOR_ALL)
    await world.notices("* bo walked up to you", "approach", "Hello.")
    await world.notices("* bo waves", "act", "Hi.")
    await world.notices("* it starts to rain", "weather", "Rain.")
    await world.notices(
        "* bo touches your arm", "touch", "Yes?", tags=["chat:addressed", "chat:system"]
    )
    assert [text for _, text in world.posts] == ["Hello.", "Hi.", "Rain.", "Yes?"]
    assert ["chat:system" in each.tags for each in heard(mcpl_rig)] == [False, False, True, False]
    assert {message.author for message in heard(mcpl_rig)} == {None}
    assert "* bo walked up to you" in mcpl_rig.model.seen()


async def test_without_its_quirk_a_notice_keeps_its_tags(mcpl_rig, make_world):
    (world := make_world()).settings["disable_quirks"] = ["retag_notices"]
    await world.start(wake=WAKE_FOR_ALL)
    await world.notices("* it starts to rain", "weather", "Rain.")
    await world.notices(
        "* bo touches your arm", "touch", "Yes?", tags=["chat:addressed", "chat:system"]
    )
    assert ["chat:system" in each.tags for each in heard(mcpl_rig)] == [False, True]


async def test_a_whisper_in_a_worlds_history_is_still_private(mcpl_rig, world):
    texts = "ann: aloud", "ann: (whisper) psst"
    history = [world.message(world.here, text, tags=[]) for text in texts]
    world.on["channels/open"] = lambda params: {"history": history[: params["history"]["limit"]]}
    await world.speaks("bo", reply(call("channel_open", channelId=world.here, backscroll=5)))
    past = [(message.text, message.place.audience) for message in heard(mcpl_rig)[1:]]
    assert past == [("aloud", None), ("psst", "ann")]


@pytest.mark.parametrize("later", [False, True])
async def test_a_notice_has_its_world_as_its_place(mcpl_rig, make_world, later):
    await (world := make_world(later=later)).start()
    await world.notices("* it starts to rain", "weather")
    (notice,) = heard(mcpl_rig)
    assert "chat:system" in notice.tags
    assert (notice.place.channel_id, notice.place.audience) == (world.here, None)


async def test_only_its_owner_can_read_who_was_seen(mcpl_rig, world):
    await world.speaks("bo")
    (file,) = (mcpl_rig.folder / "data" / "plugins" / "eidoverse").iterdir()
    assert file.stat().st_mode & 0o777 == 0o600
