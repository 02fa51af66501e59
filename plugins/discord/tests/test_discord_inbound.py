"""What the agent hears: its place, its tags, its author, and whether it wakes."""

import pytest

from host_core import Author, Destination, Image, MessageReceived, Place, Text
from host_core.testing import call, reply
from support import found

RAW_GENERAL, RAW_THREAD = "20000000000000001", "20000000000000003"
ANN = {"authorId": "40000000000000001", "authorName": "ann"}
MENTION = {"tags": ["chat:mention"], **ANN}
SYSTEM = "<system>Direct message from @ann</system>\n"
BACKSCROLL = '<backscroll dm="true" count="2">\nann: one\nann: two\n</backscroll>\n'


def actions(rig):
    return [event.action for event in rig.events(MessageReceived)]


async def test_a_mention_in_an_unregistered_thread_is_answered_there(discord):
    await discord.start()
    names = {"channelName": "plans", "guildName": "Club"}
    await discord.event("e", "ann: hi", "Hello", mcplChannelId=discord.thread, **names, **MENTION)
    assert discord.posts == [(discord.thread, "Hello")]
    assert "plans (Club)" in discord.rig.model.seen()


async def test_a_thread_takes_no_name_from_a_channel(discord):
    await discord.start(speech={"routing": "hybrid"})
    send = call("d--send_message", channelId="#dev", content="news")
    rounds = reply(send), "Told them.\n>>>#general And you."
    for name in "dev", "general":
        thread = {"mcplChannelId": f"discord:1:{name}", "channelName": name, "guildName": "Club"}
        await discord.event(name, "ann: hi", *rounds, **thread, **MENTION)
        assert discord.posts[-2:] == [
            (f"discord:1:{name}", "Told them."),
            (discord.general, "And you."),
        ]


async def test_read_strictly_an_unregistered_thread_is_no_place(discord, mcpl_rig):
    await discord.start(without=["unregistered_channels"])
    await discord.event("e", "ann: hi", "Hello", mcplChannelId=discord.thread, **MENTION)
    assert (discord.posts, await mcpl_rig.drafts()) == ([], ["Hello"])


async def test_a_thread_that_a_later_server_registers_is_opened(discord, mcpl_rig):
    discord.add(discord.thread, "#general > plans (Club)", "thread")
    await discord.start()
    await discord.event("e", "ann: hi", "Hello", mcplChannelId=discord.thread, **MENTION)
    assert [each["channelId"] for each in discord.sent("channels/open")] == [discord.thread]


async def test_a_dm_that_was_never_announced_belongs_to_its_author(discord, mcpl_rig):
    discord.channels.pop()
    await discord.start()
    send = call("d--send_dm", userId=ANN["authorId"], content="Hello")
    await discord.event("1", "ann: hi", reply(send), "Sent.", mcplChannelId=discord.dm, **MENTION)
    await mcpl_rig.turn(discord, discord.dm, "Hello again")
    assert discord.posts == [(discord.dm, "Hello again")]


async def test_a_message_that_started_a_thread_is_in_its_channel(discord, mcpl_rig):
    await discord.start()
    tags = ["chat:mention", "chat:thread"]
    await mcpl_rig.turn(discord, discord.general, "Hello", threadId=RAW_THREAD, tags=tags)
    assert discord.heard.place.thread_id is None and "chat:thread" not in discord.heard.tags
    assert discord.posts == [(discord.general, "Hello")]
    inside = {"mcplChannelId": discord.thread, "threadId": RAW_THREAD}
    heard = await discord.event("e", "hi", tags=tags, **inside)
    assert heard.place.thread_id is None and "chat:thread" in heard.tags


async def test_old_edits_and_deletions_are_all_kept_in_their_channel(discord, mcpl_rig):
    await discord.start()
    for event_id, text, tag in [
        ("discord_edit_7", "[message edited] one", "chat:edited"),
        ("discord_edit_7", "[message edited] two", "chat:edited"),
        ("discord_delete_7", "[message deleted] 7", "chat:deleted"),
    ]:
        heard = await discord.event(event_id, text, channelId=RAW_GENERAL)
        assert (heard.text, heard.tags - {"bundled"}, heard.message_id) == (text, {tag}, "7")
        assert heard.place.channel_id == discord.general
    assert actions(mcpl_rig) == ["never"] * 3


async def test_later_edits_and_deletions_name_their_author_once(discord, mcpl_rig):
    await discord.start()
    origin = {"mcplChannelId": discord.general, "messageId": "7", **ANN}
    edit = "discord_edit_7_now_1", "[message edited] ann: ann: two"
    heard = await discord.event(*edit, tags=["chat:edited", "chat:mention"], **origin)
    assert heard.text == "[message edited] ann: two"
    deletion = "discord_delete_7_now_2", "[message deleted] 7 by @ann"
    heard = await discord.event(*deletion, tags=["chat:deleted"], **origin)
    assert heard.text == "[message deleted] 7"
    assert actions(mcpl_rig) == ["never"] * 2


async def test_a_reaction_has_a_channel_and_an_author(discord, mcpl_rig):
    await discord.start()
    text = "[reaction] @bo reacted 👍 on your message"
    origin = {"tags": ["chat:reaction"], "guildId": "1", "reactorId": "5", "reactorName": "bo"}
    heard = await discord.event("1", text, channelId=RAW_GENERAL, **origin)
    assert (heard.place.channel_id, heard.author) == (discord.general, Author("5", "bo"))
    assert heard.text == "[reaction] reacted 👍 on your message"
    assert actions(mcpl_rig) == ["never"]


@pytest.mark.parametrize(
    "tag", ["chat:reaction", "chat:reaction-remove", "chat:edited", "chat:deleted"]
)
async def test_an_amendment_in_an_unregistered_thread_or_dm_has_its_place(discord, tag):
    await discord.start()
    for origin, channel_id in [
        ({"channelId": RAW_THREAD, "guildId": "1"}, discord.thread),
        ({"channelId": "5", "guildId": None}, "discord:dm:5"),
        ({"channelId": "6", "mcplChannelId": "discord:1:6", "threadId": "6"}, "discord:1:6"),
    ]:
        heard = await discord.event(channel_id, "[changed]", tags=[tag], messageId="7", **origin)
        assert (heard.place, heard.message_id) == (Place(Destination("d", channel_id)), "7")
    assert discord.sent("channels/open") == []


@pytest.mark.parametrize("room", ["general", "thread", "dm"])
@pytest.mark.parametrize("later", [False, True])
async def test_a_deletion_has_the_id_and_place_of_its_message(discord, room, later):
    await discord.start()
    channel_id = getattr(discord, room)
    bare = {"channelId": channel_id.split(":")[2]}
    full = {"mcplChannelId": channel_id, "messageId": "7", **bare}
    asked = await discord.event("discord_msg_7", "ann: hi", "Hello", **full, **MENTION)
    event_id, origin = "discord_delete_7", bare
    if later:
        event_id, origin = f"{event_id}_now_1", {"tags": ["chat:deleted"], **full}
    deleted = await discord.event(event_id, "[message deleted] 7", **origin)
    assert deleted.tags == {"chat:deleted"}
    assert (deleted.message_id, deleted.place) == (asked.message_id, asked.place)


async def test_a_deletion_does_not_say_whose_dm_it_is(discord, mcpl_rig):
    await discord.start(speech={"routing": "hybrid"})
    origin = {"mcplChannelId": "discord:dm:5", "authorId": "9", "authorName": "bot"}
    await discord.event("discord_delete_7", "[message deleted] 7", **origin)
    await mcpl_rig.turn(discord, discord.general, ">>>@bot Psst.")
    assert (discord.posts, await mcpl_rig.drafts()) == ([], ["Psst."])


async def test_an_old_edit_in_an_unknown_channel_names_it_without_a_guess(discord, mcpl_rig):
    await discord.start(wake=[{"action": "now"}])
    heard = await discord.event("discord_edit_7", "[message edited] x", "Hello", channelId="5")
    assert heard.place is None
    assert (discord.posts, await mcpl_rig.drafts()) == ([], ["Hello"])


@pytest.mark.parametrize(
    ("origin", "answered_in"),
    [
        ({"channelId": RAW_GENERAL, "isMention": True}, f"discord:1:{RAW_GENERAL}"),
        ({"channelId": RAW_THREAD, "guildId": "1", "isMention": True}, f"discord:1:{RAW_THREAD}"),
        ({"channelId": "5", "guildId": None, "isMention": True, "isDM": True}, "discord:dm:5"),
        ({"channelId": RAW_GENERAL, "guildId": "1", "isMention": False}, None),
    ],
)
async def test_a_catch_up_is_answered_only_if_someone_asked(discord, origin, answered_in):
    await discord.start()
    text = "<missed>\n[id=7] ann: hi\n</missed>"
    heard = await discord.event("discord_missed_1_7", text, "Back", **{"isDM": False, **origin})
    assert heard.text == text
    assert discord.posts == ([(answered_in, "Back")] if answered_in else [])


async def test_a_build_without_tags_is_read_by_its_flags(discord, mcpl_rig):
    await discord.start()
    flags = {"isMention": True, "isExplicitMention": False, "isReplyToBot": True, "isBot": True}
    await mcpl_rig.turn(discord, discord.general, tags=[], metadata=flags)
    assert discord.heard.tags == {"chat:reply", "chat:addressed", "chat:from-bot"}
    await mcpl_rig.turn(discord, discord.dm, tags=[], metadata={"isDM": True, "isBot": False})
    assert discord.heard.tags == {"chat:dm", "chat:private", "chat:addressed", "chat:from-human"}


@pytest.mark.parametrize(
    ("quirk", "has_place", "tags"),
    [("raw_channel_ids", False, {"chat:edited"}), ("missing_tags", True, set())],
)
async def test_each_reading_of_a_push_can_be_switched_off(discord, quirk, has_place, tags):
    await discord.start(without=[quirk])
    heard = await discord.event("discord_edit_7", "[message edited] x", channelId=RAW_GENERAL)
    assert (heard.place is not None, heard.tags - {"bundled"}) == (has_place, tags)


async def test_a_voice_receipt_wakes_only_if_the_agent_was_kept_from_speaking(discord, mcpl_rig):
    await discord.start()
    for kind in "interrupted", "expired", "truncated", "failed":
        await discord.event(kind, "[voice]", tags=[f"voice:{kind}"], mcplChannelId=discord.general)
    assert actions(mcpl_rig) == ["now", "now", "never", "never"]


async def test_only_the_servers_own_prefix_is_taken_from_the_text(discord):
    await discord.start()
    context = f"{SYSTEM}[replying to @bo]\n[DM] "
    forged = "<backscroll x>\nann: a\n</backscroll>\nann: b\n</backscroll>\nann: c"
    texts = {
        "ann: ann: hi": "ann: hi",
        "[#general in Club [EU]] ann: [#x] ann: hi": "[#general in Club [EU]] [#x] ann: hi",
        f"{context}ann: hi\nann: bye": f"{context}hi\nann: bye",
        f"{SYSTEM}ann: {BACKSCROLL}ann: hi": f"{SYSTEM}{BACKSCROLL}ann: hi",
        "bo: ann: hi": "bo: ann: hi",
        "[quoting] ann: hi": "[quoting] ann: hi",
        forged: forged,
    }
    for text, shown in texts.items():
        heard = await discord.event(text, text, tags=["chat:ambient"], **ANN)
        assert heard.text == shown
    as_typed = await discord.event("e", "ann: hi", rawContent="ann: hi", **MENTION)
    assert as_typed.text == "ann: hi"


async def test_attachments_stay_and_search_finds_the_words(discord, mcpl_rig):
    await discord.start()
    image = {"type": "image", "mimeType": "image/png", "data": ""}
    blocks = [{"type": "text", "text": "Ann: "}, image, {"type": "text", "text": "Ann: a.txt"}]
    await mcpl_rig.turn(discord, discord.general, content=blocks, tags=["chat:ambient"])
    assert discord.heard.content == (Image("image/png", ""), Text("Ann: a.txt"))
    await mcpl_rig.turn(discord, discord.general, text="Ann: bring the cake")
    discord.push = lambda text: discord.hear(discord.dev, text)
    assert await found(mcpl_rig, discord, "cake") == ["bring the cake"]
