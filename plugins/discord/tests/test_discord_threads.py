"""A thread that the agent answers in is opened, so that follow-ups arrive, and nothing else is."""

import pytest

from host_core.testing import RpcError

MENTION = {"tags": ["chat:mention"], "authorId": "4", "authorName": "ann"}


def opening(discord, build):
    """Makes the server answer `channels/open` as this build does. Returns the ids that it opens."""
    opened = []

    def open_channel(params):
        wanted = params["channelId"]
        if build == "later" and "type" not in params:
            raise RpcError(-32602, "type is missing")
        if build == "older" and wanted not in (each["id"] for each in discord.channels):
            if "type" not in params:
                raise RpcError(-32603, "No matching channel found")
            wanted = discord.general
        opened.append(wanted)
        return {"channel": {"id": wanted}}

    discord.on["channels/open"] = open_channel
    return opened


async def test_an_older_build_is_not_made_to_open_another_channel(discord):
    opened = opening(discord, "older")
    await discord.start()
    await discord.event("1", "ann: hi", "Hello", mcplChannelId=discord.thread, **MENTION)
    await discord.until(lambda: discord.sent("channels/open"))
    await discord.event("2", "ann: hi", "Again", mcplChannelId=discord.thread, **MENTION)
    assert (opened, [text for _, text in discord.posts]) == ([], ["Hello", "Again"])


@pytest.mark.parametrize("is_announced", [True, False])
async def test_a_later_build_opens_a_thread_and_again_after_a_restart(
    discord, mcpl_rig, is_announced
):
    opened = opening(discord, "later")
    await discord.start()
    if is_announced:
        await discord.register(discord.room(discord.thread, "#general > plans (Club)", "thread"))
    await discord.event("1", "ann: hi", "Hello", mcplChannelId=discord.thread, **MENTION)
    await discord.until(lambda: opened)
    await mcpl_rig.stop()
    discord.channels[:] = [each for each in discord.channels if each["id"] != discord.thread]
    await discord.start()
    await discord.until(lambda: len(opened) > 1)
    assert opened == [discord.thread] * 2
