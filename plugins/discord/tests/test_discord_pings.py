"""The agent's words ping the people whom they name, and never a guild or a role."""

import pytest

from host_core import Destination, Place
from host_core.testing import call, reply

ZERO = "\N{ZERO WIDTH SPACE}"
CODE = "```py\n@property\ndef ping(): return '@everyone'\n```"


def shown(text):
    """Returns a text with `|` for each character that breaks a ping."""
    return text.replace(ZERO, "|")


async def posted(discord, text, channel_id=None):
    """Returns the messages that the host makes of a text."""
    discord.received.clear()
    await discord.rig.host.speak(Place(Destination("d", channel_id or discord.general)), text)
    return [shown(words) for _, words in discord.posts]


async def sent(discord, text, tool="send_message"):
    send = call(f"d--{tool}", channelId="#general", userId="ann", content=text)
    await discord.rig.turn(discord, discord.general, reply(send), "")
    return shown(discord.calls(tool)[-1]["content"])


async def test_no_path_pings_a_guild_or_a_role(discord, mcpl_rig):
    await discord.start()
    await mcpl_rig.turn(discord, discord.general, "@everyone <@&12> @Mods @here")
    assert shown(discord.posts[0][1]) == "@|everyone <@|&12> @|Mods @|here"
    for tool in "send_message", "reply_message", "edit_message", "send_dm":
        assert await sent(discord, f"@here {tool}", tool) == f"@|here {tool}"


async def test_only_what_could_ping_many_is_changed(discord, mcpl_rig):
    await discord.start()
    await mcpl_rig.turn(discord, discord.general)
    kept = "<@42> <@!42> @ann, @ANN. bo@example.com a @ b `@everyone` https://x.org/@ann"
    kept += " react@18.2.0 root@10.0.0.1 ``@mods`` ```@property```"
    changed = {
        "x@everyone bo@here.com": "x@|everyone bo@|here.com",
        "@e\u202everyone @\u202e&1": "@|e\u202everyone @|\u202e&1",
        "x@mods @annex": "x@|mods @|annex",
        "https://x.org/@mods/1 https://x.org/@here": "https://x.org/@%6Dods/1 https://x.org/%40here",
        f"@{ZERO}here": "@|here",
    }
    lines = await posted(discord, "\n".join((kept, *changed, CODE)))
    assert lines == ["\n".join((kept, *changed.values(), CODE))]


async def test_a_name_is_kept_only_where_it_cannot_be_a_roles(discord, mcpl_rig):
    discord.add(other := "discord:2:5", "#hall (Work)")
    await discord.start()
    await mcpl_rig.turn(discord, discord.dev)
    for name in "Ann", "Mods":
        webhook = {"author": {"id": "7", "name": name}, "tags": ["chat:ambient", "chat:from-bot"]}
        await mcpl_rig.turn(discord, discord.dev, **webhook)
    await mcpl_rig.stop()
    await discord.start()
    assert await posted(discord, "@ann @mods.") == ["@ann <@7>."]
    assert await posted(discord, "@ann @mods.", other) == ["@|ann @|mods."]
    assert await posted(discord, "@ann @mods.", discord.dm) == ["@ann @mods."]


async def test_a_members_damaged_file_is_written_again(discord, mcpl_rig):
    await discord.start()
    await mcpl_rig.turn(discord, discord.general)
    [file] = mcpl_rig.folder.rglob("members/*")
    file.write_text("damaged" * 100)
    assert await posted(discord, "@ann") == ["@|ann"]
    await mcpl_rig.turn(discord, discord.general, "Hello @ann")
    assert discord.posts[-1][1] == "Hello @ann"


async def test_code_that_may_not_be_code_does_not_ping(discord):
    await discord.start()
    for text in r"\`@here`", "` `@here`", "https://x.org/` @here `", "```\n@here", "`a\n@here`":
        assert await posted(discord, text) == [text.replace("@", "@|")]


async def test_long_code_keeps_its_names_if_the_host_splits_it_between_lines(discord):
    await discord.start()
    block = "```\n" + "@property\ndef one(self): return 1\n" * 80 + "@everyone\n```"
    parts = await posted(discord, block)
    assert [part[:4] + part[-4:] for part in parts] == ["```\n\n```"] * 2
    assert "".join(parts).count("@property") == 80
    assert parts[-1].endswith("\n@|everyone\n```")

    assert "@property" not in await sent(discord, block)
    assert "@|mods" in (await posted(discord, "word " * 358 + "`two words @mods`"))[-1]


@pytest.mark.parametrize(
    ("quirk", "expected"), [("no_mass_pings", "@here @mods"), ("no_role_names", "@|here @mods")]
)
async def test_the_operator_can_allow_pings(discord, quirk, expected):
    await discord.start(without=[quirk])
    assert await posted(discord, "@here @mods") == [expected]
