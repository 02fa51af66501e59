"""The rows, the manifest, the stream and the limits."""

import tomllib

import anyio
import pytest

from host_core.testing import RpcError, call, check_plugin, reply
from mcpl_host_discord import mcpl_families
from support import sends_in_effect

VOICE = {"register": True, "publish": True, "streaming": True}
TOOLS = {
    "send_message": "channelId content files",
    "reply_message": "channelId messageId latestFrom content files",
    "send_dm": "userId content files",
    "edit_message": "channelId messageId content",
    "delete_message": "channelId messageId",
    "add_reaction": "channelId messageId emoji",
    "fetch_history": "channelId limit before after",
    "create_text_channel": "guildId name categoryId",
}


def policy(server):
    return server.sent("featureSets/update")[-1]


def test_it_conforms():
    tools = [
        {"name": name, "inputSchema": {"properties": {key: {} for key in arguments.split()}}}
        for name, arguments in TOOLS.items()
    ]
    check_plugin("discord", {"tools": tools}, server_name="discord-mcpl")


def test_the_stanza_names_the_files_without_which_a_restart_loses_messages():
    [family] = mcpl_families()
    env = tomllib.loads(family.stanza)["servers"]["discord"]["env"]
    assert env["DISCORD_WATERMARK_FILE"] != env["DISCORD_SUBSCRIPTIONS_FILE"]


async def test_its_server_gets_these_rows_and_no_others(mcpl_rig):
    assert await sends_in_effect(mcpl_rig, "discord-mcpl") == {
        "send_message": ("content", True),
        "reply_message": ("content", True),
        "send_dm": ("content", True),
        "edit_message": ("content", False),
    }


@pytest.mark.parametrize("uses", [None, ["tools", "channels.publish"]], ids=["later", "earlier"])
async def test_with_voice_it_is_heard_and_its_channels_open(discord, mcpl_rig, uses):
    discord.manifest["channels"] = VOICE
    messaging = discord.manifest["featureSets"][0]
    messaging["uses"] = uses or messaging["uses"]
    await discord.start()
    await mcpl_rig.turn(discord, discord.general, "Hello")
    assert policy(discord)["enabled"] == ["discord.messaging"]
    assert discord.posts == [(discord.general, "Hello")]
    assert discord.sent("channels/open") and discord.sent("channels/typing")


@pytest.mark.parametrize("off", [{"without": ["voice_manifest"]}, {"deny": ["channels.incoming"]}])
async def test_the_operator_outranks_the_repaired_manifest(discord, off):
    discord.manifest["channels"] = VOICE
    await discord.start(**off)
    assert policy(discord)["disabled"] == (["discord.messaging"] if "deny" in off else [])
    with pytest.raises(RpcError, match="Capability denied"):
        await discord.hear(discord.general, "hello")


@pytest.mark.parametrize("offered", [True, VOICE], ids=["text", "voice"])
@pytest.mark.parametrize("denied", ["streaming", "typing", "acknowledge"])
async def test_denying_an_extra_denies_that_alone(discord, mcpl_rig, offered, denied):
    discord.manifest["channels"] = offered
    await discord.start(deny=[f"channels.{denied}"])
    await discord.event("e", "hi", "Hello", tags=["chat:mention"], mcplChannelId=discord.general)
    assert discord.posts == [(discord.general, "Hello")]
    assert policy(discord)["deniedCapabilities"] == [f"channels.{denied}"]
    assert bool(discord.chunks) == (denied != "streaming")
    assert bool(discord.sent("channels/typing")) == (denied != "typing")


async def test_read_strictly_an_extra_takes_messaging_with_it(discord):
    await discord.start(deny=["channels.typing"], without=["optional_capabilities"])
    assert policy(discord)["disabled"] == ["discord.messaging"]


async def test_each_inference_streams_to_its_first_channel_only(discord, mcpl_rig):
    await discord.start(speech={"routing": "hybrid"})
    await mcpl_rig.turn(discord, discord.general, "one\n>>>#dev two\n>>>#general three")
    await mcpl_rig.turn(discord, discord.dev, "four")
    assert [text for _, text in discord.posts] == ["one", "two", "three", "four"]
    assert discord.completes == [(discord.general, "one\n\nthree"), (discord.dev, "four")]


async def test_a_build_that_posts_each_stream_gets_none(discord, mcpl_rig):
    discord.manifest["featureSets"][0]["uses"] = ["tools", "channels.publish"]
    await discord.start()
    await mcpl_rig.turn(discord, discord.general, "Hello")
    assert (discord.posts, discord.completes) == ([(discord.general, "Hello")], [])


async def test_a_build_that_lists_no_feature_sets_is_streamed_to(discord, mcpl_rig):
    del discord.manifest["featureSets"]
    await discord.start()
    await mcpl_rig.turn(discord, discord.general, "Hello")
    assert discord.completes == [(discord.general, "Hello")]


async def test_a_dm_is_never_read_aloud(discord, mcpl_rig):
    await discord.start(speech={"routing": "hybrid"})
    await mcpl_rig.turn(discord, discord.dm, "a secret\n>>>#general news")
    assert discord.posts == [(discord.dm, "a secret"), (discord.general, "news")]
    assert discord.chunks == [(discord.general, "news")]


async def test_root_is_not_taken_for_exact_since_it_is_not_echoed(discord, mcpl_rig):
    discord.channels[0]["capabilities"] = {"publish": {"target": "root"}}
    discord.on["channels/publish"] = lambda _: {"delivered": True, "messageId": "9"}
    await discord.start()
    await mcpl_rig.turn(discord, discord.general, "Hello")
    assert "threadId" not in discord.sent("channels/publish")[0]
    assert await mcpl_rig.drafts() == []


async def test_the_host_splits_prose_so_a_failure_leaves_only_the_rest(discord, mcpl_rig):
    discord.on["channels/publish"] = lambda _: {"delivered": len(discord.posts) < 3}
    await discord.start()
    words = [f"🙂🙂{n}" for n in range(800)]
    await mcpl_rig.turn(discord, discord.general, " ".join(words))
    parts = [text for _, text in discord.posts]
    assert [1700 < len(part.encode("utf-16-le")) // 2 <= 1800 for part in parts] == [True] * 3
    assert " ".join(parts[:2] + await mcpl_rig.drafts()).split() == words


@pytest.mark.parametrize("tool", ["send_message", "edit_message"])
async def test_a_long_call_is_made_once(discord, mcpl_rig, tool):
    await discord.start()
    arguments = {"channelId": "#dev", "content": "word " * 1000}
    await mcpl_rig.turn(discord, discord.general, reply(call(f"d--{tool}", **arguments)))
    assert discord.calls(tool) == [arguments]


async def test_an_eleventh_post_in_one_channel_waits(discord, mcpl_rig):
    await discord.start()
    sends = [call("d--send_message", channelId="#dev", content=f"{n}") for n in range(10)]
    elsewhere = call("d--send_message", channelId="#general", content="elsewhere")
    await mcpl_rig.turn(discord, discord.dm, reply(*sends, elsewhere))
    mcpl_rig.model.will("the eleventh")
    await discord.hear(discord.dev, "go on")
    with anyio.move_on_after(0.3):
        await discord.until(lambda: discord.posts)
    assert len(discord.calls("send_message")) == 11
    assert not mcpl_rig.model.script and discord.posts == []
