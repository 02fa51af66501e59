"""Which circle each kind of channel is in, and where the server's own tools may read."""

import json

import pytest

from host_core.testing import call, reply

APART = {"isolate_private_rooms": True}
RAW_GENERAL, RAW_DEV, RAW_THREAD = (f"2000000000000000{n}" for n in (1, 2, 3))
STAFF = [{"name": "staff", "server": "d", "channel": f"discord:1:{RAW_DEV}"}]
OF_A_CHANNEL = ("fetch_history", "fetch_around", "channel_missed", "list_channel_members")
OF_EVERYTHING = ("list_subscriptions", "refresh_channels", "filters_get", "filters_update")


async def known_in(discord, channel_id, words="SECRET"):
    await discord.rig.turn(discord, channel_id, "Hi")
    return words in discord.rig.model.seen()


async def reaches(discord, tool, channel_id=None, **arguments):
    """Returns whether a call gets to the server, by default from a turn in #general."""
    before = len(discord.calls(tool))
    lines = reply(call(f"d--{tool}", **arguments)), ""
    await discord.rig.turn(discord, channel_id or discord.general, *lines)
    return len(discord.calls(tool)) > before


async def test_a_dm_is_private_without_its_tags_and_a_guild_channel_is_not(discord, mcpl_rig):
    discord.add(sorted_away := "discord:1:5", "#art (Club)", parentId="77")
    await discord.start(privacy=APART)
    await mcpl_rig.turn(discord, discord.dm, "Noted", text="SECRET")
    await mcpl_rig.turn(discord, sorted_away, "Noted", text="in a category")
    await discord.event("e", "in a thread", "Noted", mcplChannelId=discord.thread)
    assert not await known_in(discord, discord.general)
    assert all(words in mcpl_rig.model.seen() for words in ("in a category", "in a thread"))


@pytest.mark.parametrize(
    ("parent", "tags", "readers"),
    [
        (RAW_DEV, [], ["dev"]),
        (RAW_GENERAL, [], ["general", "dev"]),
        (None, [], []),
        (RAW_GENERAL, ["chat:private"], []),
    ],
)
async def test_a_thread_is_in_its_parents_circle(discord, mcpl_rig, parent, tags, readers):
    discord.add(discord.thread, "#x > plans (Club)", "thread", parentId=parent)
    await discord.start(circles=STAFF, privacy=APART)
    await mcpl_rig.turn(discord, discord.thread, "Ok", text="SECRET", tags=["chat:mention", *tags])
    known = [name for name in ("general", "dev") if await known_in(discord, getattr(discord, name))]
    assert known == readers


@pytest.mark.parametrize("without", [(), ("unregistered_channels", "raw_channel_ids")])
async def test_what_may_be_a_thread_stays_out_of_shared(discord, without):
    await discord.start(circles=STAFF, without=without)
    await discord.event("1", "SECRET", "Ok", mcplChannelId=discord.thread)
    await discord.event("2", "SECRET", "Ok", channelId="20000000000000004", guildId="1")
    await discord.event("3", "SECRET", "Ok", channelId="20000000000000005")
    await discord.event("4", "other guild", "Ok", channelId="20000000000000006", guildId="2")
    assert not await known_in(discord, discord.general)
    assert "other guild" in discord.rig.model.seen()


async def test_a_channel_that_is_registered_after_its_catch_up_is_shared(discord):
    await discord.start(circles=STAFF)
    origin = {"channelId": RAW_THREAD, "guildId": "1", "isMention": True, "isDM": False}
    await discord.event("discord_missed_3_1", "early", "Ok", **origin)
    assert not await known_in(discord, discord.general, "early")
    await discord.register(discord.room(discord.thread, "#late (Club)"))
    assert await known_in(discord, discord.general, "early")


async def test_a_channel_is_read_only_from_its_circle_however_it_is_named(discord):
    discord.tools |= dict.fromkeys((*OF_A_CHANNEL, "add_reaction"), "[]")
    await discord.start(circles=STAFF)
    for dev in f" {RAW_DEV} ", f"discord:2:{RAW_DEV}", "#DEV (club)", "dev":
        assert not await reaches(discord, "fetch_history", channelId=dev)
        assert await reaches(discord, "fetch_history", discord.dev, channelId=dev)
    # The name could since have passed to another channel.
    assert discord.calls("fetch_history")[-1] == {"channelId": RAW_DEV}
    for tool in OF_A_CHANNEL:
        assert not await reaches(discord, tool, channelId=discord.dev)
        assert await reaches(discord, tool, channelId=discord.general)
    assert await reaches(discord, "add_reaction", channelId=RAW_DEV, messageId="9")
    assert not await reaches(discord, "add_reaction", channelId=RAW_DEV, latestFrom="ann")


async def test_a_call_that_could_read_any_channel_needs_them_all(discord):
    discord.tools |= dict.fromkeys((*OF_EVERYTHING, "fetch_history"), "[]")
    discord.add("discord:2:5", "#general (Work)")
    discord.add("discord:1:6", "#lounge (Club)", "voice")
    await discord.start(circles=STAFF)
    for unclear in int(RAW_GENERAL), [RAW_GENERAL], RAW_THREAD, "general", "lounge", None:
        assert not await reaches(discord, "fetch_history", channelId=unclear)
    assert not await reaches(discord, "fetch_history", channelId=RAW_GENERAL, threadId=RAW_DEV)
    assert await reaches(discord, "fetch_history", discord.dev, channelId=RAW_THREAD)
    for tool in OF_EVERYTHING:
        assert not await reaches(discord, tool)


async def listed(discord, answer, channel_id=None):
    discord.tools["list_channels"] = answer
    assert await reaches(discord, "list_channels", channel_id, guildId="1")
    return discord.rig.model.results()[-1].text


@pytest.mark.parametrize("is_isolated", [False, True])
async def test_only_the_channels_that_a_turn_may_read_are_listed(discord, is_isolated):
    discord.tools["list_channels"] = "[]"
    staff = {**STAFF[0], "channel": [discord.dev, "discord:1:7"]}
    await discord.start(circles=[staff], privacy={"isolate_private_rooms": is_isolated})
    general, dev = {"id": RAW_GENERAL, "name": "general"}, {"id": RAW_DEV, "name": "dev"}
    category, voice = {"id": "7", "name": "staff only"}, {"id": "8", "name": "lounge"}
    answer = [{**general, "parentId": "7"}, dev, category, voice]
    unnamed = [] if is_isolated else [voice]
    assert json.loads(await listed(discord, answer)) == [general, *unnamed]
    assert json.loads(await listed(discord, answer, discord.dev)) == [*answer[:3], *unnamed]


async def test_a_listing_that_is_unclear_is_refused_or_withheld(discord):
    discord.tools |= dict.fromkeys(("list_channels", "list_guilds"), "[]")
    await discord.start(circles=STAFF, privacy=APART)
    assert await reaches(discord, "list_guilds")
    for guild in 1, "01", "Club", "dm", "":
        assert not await reaches(discord, "list_channels", guildId=guild)
    for answer in "#dev", {"channels": [{"id": RAW_DEV}]}, [{"name": "dev"}], ["dev"]:
        assert "withheld" in await listed(discord, answer)
    error = {"content": [{"type": "text", "text": "no such guild"}], "isError": True}
    assert await listed(discord, error) == "no such guild"


async def test_a_listing_is_unchanged_without_circles(discord):
    discord.tools["list_channels"] = "[]"
    await discord.start()
    for answer in '[ {"id": "8", "parentId": "7"} ]', "not JSON":
        assert await listed(discord, answer) == answer
