"""Where a send is aimed, and what its answer proves, as shown by the prose that it holds."""

import pytest

from host_core import Posted
from host_core.testing import RpcError, call, reply

RAW_GENERAL, RAW_THREAD, ANN = "20000000000000001", "20000000000000003", "40000000000000001"
GENERAL, DEV = f"discord:1:{RAW_GENERAL}", "discord:1:20000000000000002"
DM = "discord:dm:30000000000000001"
EVERYWHERE = [GENERAL, DEV, DM]


def error(text):
    return {"content": [{"type": "text", "text": text}], "isError": True}


@pytest.mark.parametrize(
    ("targets", "held"),
    [
        ([RAW_GENERAL, f"discord:other:{RAW_GENERAL}", "#general (Club)"], [GENERAL]),
        (["dev", " DEV(club) "], [DEV]),
        ([DM], [DM]),
        ([RAW_THREAD], []),
        (["#general (Elsewhere)", ["#general"]], EVERYWHERE),
    ],
)
async def test_a_channel_is_named_in_any_form(discord, targets, held):
    await discord.start()
    for target in targets:
        assert await discord.held_by("reply_message", channelId=target, messageId="1") == held


async def test_a_name_that_two_text_channels_share_is_never_guessed_at(discord):
    discord.add("discord:2:5", "#general (Work (EU))")
    discord.add("discord:2:6", "discord:2:6", channelName="dev")
    await discord.start()
    assert await discord.held_by("send_message", channelId="#general") == EVERYWHERE
    assert await discord.held_by("send_message", channelId="#dev") == EVERYWHERE
    assert await discord.held_by("send_message", channelId="#general (Club)") == [GENERAL]


async def test_a_name_means_text_before_voice_and_never_a_category(discord):
    discord.add("discord:1:5", "#General (Club)", "voice")
    discord.add("discord:1:6", "#lounge (Club)", "voice")
    discord.add("discord:1:7", "#news (Club)", "category")
    await discord.start()
    assert await discord.held_by("send_message", channelId="#general") == [GENERAL]
    assert await discord.held_by("send_message", channelId="#lounge") == []
    assert await discord.held_by("send_message", channelId="#news") == EVERYWHERE


async def test_a_person_is_named_by_id_or_name(discord):
    await discord.start()
    assert await discord.held_by("send_dm", userId=ANN) == [DM]
    assert await discord.held_by("send_dm", userId="@Ann") == [DM]
    assert await discord.held_by("send_dm", userId="40000000000000002") == []
    assert await discord.held_by("send_dm", userId="a nickname") == EVERYWHERE


@pytest.mark.parametrize("user", ["ann", "40000000000000002"])
async def test_a_dm_that_could_be_the_same_persons_is_never_ruled_out(discord, user):
    discord.add("discord:dm:5", "DM: Ann", "dm")
    await discord.start()
    assert await discord.held_by("send_dm", userId=user) == EVERYWHERE


async def test_with_no_dm_registered_a_dm_holds_nothing(discord, mcpl_rig):
    discord.channels.pop()
    await discord.start()
    send = call("d--send_dm", userId="bo", content="the link")
    await mcpl_rig.turn(discord, GENERAL, reply(send), "I sent it to Bo.")
    assert discord.posts == [(GENERAL, "I sent it to Bo.")]


@pytest.mark.parametrize(
    ("answer", "held"),
    [
        ({"channelId": DM, "discordChannelId": "30000000000000001"}, [DM]),
        ({"channelId": None, "discordChannelId": "30000000000000002"}, []),
    ],
)
async def test_a_later_server_says_where_it_posted(discord, answer, held):
    discord.tools["send_dm"] = {"messageId": "9", **answer}
    await discord.start()
    assert await discord.held_by("send_dm", userId="a nickname") == held


@pytest.mark.parametrize(
    ("answer", "is_sure"),
    [
        ({"messageId": "9"}, True),
        ({"messageId": "9", "messageIds": ["8", "9"], "status": "sent"}, True),
        ("queued", False),
        (error("Internal Server Error"), False),
        (error("Send partially completed. POSTED: 'No visible channel named #x'"), False),
    ],
)
async def test_a_send_that_may_have_posted_holds_its_channel(discord, mcpl_rig, answer, is_sure):
    discord.tools["send_message"] = answer
    await discord.start()
    assert await discord.held_by("send_message", channelId="#dev") == [DEV]
    [draft] = await mcpl_rig.host.drafts()
    assert ("already spoke" if is_sure else "may have spoken") in draft.reason


async def test_a_send_with_no_answer_holds_its_channel(discord, mcpl_rig):
    discord.tools["send_message"] = lambda _: discord.disconnect()
    await discord.start()
    send = call("d--send_message", channelId="#dev", content="the answer")
    await mcpl_rig.turn(discord, DEV, reply(send), "Done.")
    [draft] = await mcpl_rig.host.drafts()
    assert "may have spoken" in draft.reason


async def test_a_send_that_surely_failed_holds_nothing(discord, mcpl_rig):
    refusals = [
        "No visible channel named #x.",
        'No channel #x in a guild named "y".',
        "No text or voice channel that the configured channel filters allow is named #x",
        'Unusable channel reference: "#"',
        "Cannot address a channel by name here",
        "Channel 5 not found or not a text channel",
        "#x is ambiguous — 2 channels match.",
        '"x" is ambiguous — 2 members match',
        'No Discord member matches "x".',
        'Provide "content", "files", or both',
        "Too many files: 11",
        "File not found (or not a regular file): /x",
        "Feature set 'discord.messaging' is not enabled",
        "send_dm is turned off here",
        "Nothing was done: x",
        "Unknown User\n\nx; no DM channel was resolved, so no message was sent.",
    ]
    discord.tools["send_message"] = lambda arguments: error(arguments["content"])
    await discord.start()
    for place, batch in (GENERAL, refusals[:8]), (DEV, refusals[8:]):  # Within the pace.
        sends = [call("d--send_message", channelId=place, content=text) for text in batch]
        await mcpl_rig.turn(discord, place, reply(*sends), "The answer")
    assert len(discord.calls("send_message")) == len(refusals)
    assert discord.posts == [(GENERAL, "The answer"), (DEV, "The answer")]


MODERATED = "Message was blocked by automatic moderation"


@pytest.mark.parametrize(
    ("refusal", "content", "has_a_file", "has_posted_nothing"),
    [
        ("Missing Permissions", "x" * 1901, False, True),
        ("Missing Permissions", "x" * 1900, True, True),
        ("Missing Permissions", "x" * 1901, True, False),
        ("Missing Access\n\nThis bot cannot reach it.", "hello", False, True),
        (MODERATED, "x" * 1900, False, True),
        (MODERATED, "🙂" * 951, False, False),
        (MODERATED, "@ann " * 100, False, False),  # Each name becomes a long id.
    ],
    ids=["long", "file", "long with a file", "explained", "moderated", "emoji", "mentions"],
)
async def test_discords_refusal_is_sure_only_if_it_must_be_of_the_first_part(
    discord, mcpl_rig, tmp_path, refusal, content, has_a_file, has_posted_nothing
):
    (file := tmp_path / "rota.txt").touch()
    discord.tools["send_message"] = error(refusal)
    await discord.start(settings={"discord": {"upload_folders": [str(tmp_path)]}})
    files = [{"path": str(file)}] if has_a_file else []
    send = call("d--send_message", channelId=GENERAL, content=content, files=files)
    await mcpl_rig.turn(discord, GENERAL, reply(send), "The answer")
    assert len(discord.calls("send_message")) == 1
    assert discord.posts == ([(GENERAL, "The answer")] if has_posted_nothing else [])


async def test_a_publish_has_failed_only_if_its_channel_is_closed_to_the_bot(discord, mcpl_rig):
    def refuse(params):
        raise RpcError(-32603, params["content"][0]["text"])

    discord.on["channels/publish"] = refuse
    await discord.start()
    for refusal, outcome in {
        "Missing Permissions": "failed",
        "Channel 5 not found or not a text channel": "failed",
        "Message was blocked by automatic moderation": "unconfirmed",
        "Send partially completed: Missing Permissions": "unconfirmed",
    }.items():
        await mcpl_rig.turn(discord, GENERAL, refusal, "")
        assert mcpl_rig.events(Posted)[-1].delivery.outcome == outcome
        mcpl_rig.model.script.clear()


async def test_the_same_words_to_one_channel_under_two_names_go_once(discord, mcpl_rig):
    await discord.start()
    names = "#general", RAW_GENERAL, "#dev"
    sends = [call("d--send_message", channelId=name, content="news") for name in names]
    await mcpl_rig.turn(discord, DM, reply(*sends))
    assert [each["channelId"] for each in discord.calls("send_message")] == ["#general", "#dev"]


async def test_an_edit_holds_nothing(discord):
    await discord.start()
    assert await discord.held_by("edit_message", channelId="#dev", messageId="9") == []
