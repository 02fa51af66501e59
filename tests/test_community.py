"""The configuration in docs/community.md does what that guide promises.

The file is used as it stands, with the guide's example ids filled in. The servers' commands start
stand-ins, and the real provider talks to a mock of its API.
"""

import json
import re
import shlex
import sys
import tomllib
from contextlib import AsyncExitStack
from datetime import UTC, datetime, time, timedelta
from pathlib import Path
from uuid import uuid4
from zoneinfo import ZoneInfo

import anyio
import pytest

from host_core import MessageReceived, PluginFailed
from host_core.testing import StandInServer, channel
from mcpl_host_anthropic import mcpl_models
from mock_api import mock_api
from support import examples, page

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
GUIDE = page("community")
[TEMPLATE] = examples(GUIDE, "toml")
IDS = dict(re.findall(r"(?m)^\| `(YOUR_\w+)` \|.*\| `(\S+)` \|$", GUIDE))
SETTINGS = re.sub(r"YOUR_\w+", lambda found: IDS[found[0]], TEMPLATE)

GENERAL, DISCORD_STAFF = IDS["YOUR_DISCORD_DIGEST_CHANNEL"], IDS["YOUR_DISCORD_STAFF_CHANNEL"]
GROUP, SLACK_STAFF = IDS["YOUR_TELEGRAM_GROUP"], IDS["YOUR_SLACK_STAFF_CHANNEL"]
OWNERS_DM = f"telegram:default:dm:{IDS['YOUR_TELEGRAM_ID']}"
PUBLIC = GENERAL, GROUP, "slack:C0HALL"
STAFF = DISCORD_STAFF, SLACK_STAFF
DMS = "discord:dm:300000000000000001", "telegram:default:dm:55", "slack:D0BO"


def streamed(text="", tool=None, **arguments):
    """The events with which Anthropic's API streams a text or a call."""
    block, delta = {"type": "text", "text": ""}, {"type": "text_delta", "text": text}
    if tool:
        block = {"type": "tool_use", "id": f"call_{uuid4().hex}", "name": tool, "input": {}}
        delta = {"type": "input_json_delta", "partial_json": json.dumps(arguments)}
    reason = "tool_use" if tool else "end_turn"
    return [
        {"type": "content_block_start", "index": 0, "content_block": block},
        {"type": "content_block_delta", "index": 0, "delta": delta},
        {"type": "content_block_stop", "index": 0},
        {"type": "message_delta", "delta": {"stop_reason": reason}, "usage": {}},
        {"type": "message_stop"},
    ]


class Community:
    """The three servers, the model's API and the host."""

    def __init__(self, rig, api):
        self.rig, self.api, self._offset = rig, api, timedelta()
        names = {"discord": "discord-mcpl", "telegram": "telegram", "slack": "slack-mcpl"}
        self.servers = {}
        for id, name in names.items():
            rooms = [each for each in (*PUBLIC, *STAFF, *DMS, OWNERS_DM) if each.startswith(id)]
            channels = [channel(each, type=id) for each in rooms]
            self.servers[id] = StandInServer(id, channels, name=name, transport="stdio")
        self.servers["discord"].tools["delete_message"] = "Message deleted"

    async def start(self, settings=SETTINGS):
        (self.rig.folder / "mcpl-host.toml").write_text(settings)
        tables = tomllib.loads(settings)
        bundle = (ROOT / "bundle" / "pyproject.toml").read_text()
        plugins = re.findall(r'"plugins/(\w+)"', bundle)
        self.set_clock(time(12))
        await self.rig.start(plugins=plugins, settings=tables.pop("plugins"), **tables)
        await self.settle()

    def set_clock(self, when):
        """Moves the host's clock forward until it shows this time in the agent's time zone."""
        zone = ZoneInfo(tomllib.loads(SETTINGS)["agent"]["timezone"])
        now = datetime.now(UTC) + self._offset
        today = datetime.combine(now.astimezone(zone).date(), when, zone)
        step = (today if today > now else today + timedelta(days=1)) - now
        self._offset += step
        self.rig.advance_clock(step.total_seconds())

    def server_of(self, room):
        return self.servers[room.split(":")[0]]

    def posts(self, room):
        return [text for where, text in self.server_of(room).posts if where == room]

    async def settle(self):
        for _ in range(2):
            await self.rig.settle()
            for server in self.servers.values():
                await server.catch_up()

    async def say(self, room, text, author="55", **more):
        """Delivers a message, and returns all that the model's API was sent because of it."""
        before = len(self.api.bodies)
        await self.server_of(room).hear(room, text, author={"id": author, "name": "Olga"}, **more)
        await self.settle()
        return json.dumps(self.api.bodies[before:])

    async def talk_everywhere(self):
        for room in *PUBLIC, *STAFF, *DMS:
            await self.say(room, f"marmalade in {room}.")

    async def command(self, line):
        program, *arguments = shlex.split(line)
        assert line in GUIDE
        command = [Path(sys.executable).with_name(program), *arguments]
        return (await anyio.run_process(command, cwd=self.rig.folder)).stdout.decode()


def rooms_quoted(text):
    return set(re.findall(r"marmalade in ([\w:]+)\.", text))


@pytest.fixture
async def community(rig, monkeypatch):
    with mock_api(*mcpl_models(), streamed("Noted.")) as api:
        for line in examples(GUIDE, "ini")[0].splitlines():
            monkeypatch.setenv(*line.split("="))
        monkeypatch.setenv("PATH", str(rig.folder), prepend=":")
        monkeypatch.setenv("COLUMNS", "200")
        community = Community(rig, api)
        async with AsyncExitStack() as stack:
            for id, table in tomllib.loads(SETTINGS)["servers"].items():
                server = await stack.enter_async_context(community.servers[id])
                program = rig.folder / table["command"][0]
                program.write_text(f"#!/bin/sh\nexec {shlex.join(server.settings['command'])}")
                program.chmod(0o700)
            yield community
            await rig.stop()
    assert rig.events(PluginFailed) == []


async def test_check_gives_the_channels_ids_and_then_their_circles(community):
    for settings, staff in (TEMPLATE, set()), (SETTINGS, set(STAFF)):
        (community.rig.folder / "mcpl-host.toml").write_text(settings)
        report = await community.command("mcpl-host check")
        assert "Failures: 0" in report
        circles = dict(re.findall(r"(?m)^(\S+) +bidirectional +\S+ +(\S+)", report))
        assert set(circles) >= {*PUBLIC, *STAFF}
        assert {room for room in circles if circles[room] == "staff"} == staff
    assert {room for room in circles if circles[room] == "shared"} == set(PUBLIC)


async def test_the_owner_is_found_with_why_and_named_by_a_reload(community):
    await community.start(re.sub(r"YOUR_\w+(?<!_ID)\b", lambda found: IDS[found[0]], TEMPLATE))
    await community.say(OWNERS_DM, "hello from Telegram", IDS["YOUR_TELEGRAM_ID"])
    [promised] = re.findall(r"`(from Olga .*?)`", GUIDE)
    assert promised in await community.command('mcpl-host why "hello from Telegram"')

    # The rig's host has no file of its own, so it is given the tables directly.
    tables = tomllib.loads(SETTINGS)
    result = await community.rig.reload(settings=tables.pop("plugins"), **tables)
    assert result.changed and not result.needs_restart
    assert "The host is running." in await community.command("mcpl-host status --check")


async def test_the_staff_room_and_direct_messages_stay_private(community):
    await community.start()
    await community.talk_everywhere()
    readable = dict.fromkeys(PUBLIC, ()) | dict.fromkeys(STAFF, STAFF) | {dm: [dm] for dm in DMS}
    for room, own in readable.items():
        community.api.will_stream(*streamed(tool="history--search", query="marmalade"))
        sent = await community.say(room, "What have you heard?")
        searched = json.dumps(community.api.body["messages"][-1])
        assert rooms_quoted(sent) == rooms_quoted(searched) == {*PUBLIC, *own}, room


async def test_a_strangers_destructive_call_waits_for_the_owner(community):
    await community.start()
    discord, telegram = community.servers["discord"], community.servers["telegram"]
    arguments = {"channelId": GENERAL.split(":")[-1], "messageId": "9"}
    community.api.will_stream(*streamed(tool="discord--delete_message", **arguments))
    await community.say(GENERAL, "Delete that message.")
    await telegram.until(lambda: community.posts(OWNERS_DM))
    [request] = community.posts(OWNERS_DM)
    [answer] = re.findall(r"!approve \w+", request)

    await community.say(GENERAL, answer)  # The stranger has the owner's name, but not their id.
    assert discord.calls("delete_message") == []
    await community.say(OWNERS_DM, answer, IDS["YOUR_TELEGRAM_ID"])
    await discord.until(lambda: discord.calls("delete_message"))
    await community.settle()
    assert discord.calls("delete_message") == [arguments]

    community.api.will_stream(*streamed(tool="discord--delete_message", **arguments))
    await community.say(GENERAL, "Delete it for me.", IDS["YOUR_DISCORD_ID"])
    assert len(discord.calls("delete_message")) == 2


async def test_a_wrong_key_alerts_the_owner_and_the_question_is_kept(community):
    await community.start()
    for _ in range(20):
        community.api.will_fail(401, "invalid x-api-key")
    await community.say(GENERAL, "When do we meet?")
    await community.servers["telegram"].until(lambda: community.posts(OWNERS_DM))
    assert "is failing" in community.posts(OWNERS_DM)[0]
    assert community.posts(GENERAL) == []

    await community.rig.stop()
    community.api.answers.clear()
    await community.start()
    await community.servers["discord"].until(lambda: community.posts(GENERAL))
    assert community.posts(GENERAL) == ["Noted."]


async def test_the_digest_is_posted_at_nine_from_public_talk_alone(community):
    await community.start()
    await community.talk_everywhere()
    assert "config.digest" in await community.command("mcpl-host schedule list")
    community.api.bodies.clear()
    community.api.will_stream(*streamed(tool="history--search", query="marmalade"))
    community.api.will_stream(*streamed("Yesterday was all about jam."))
    community.set_clock(time(8, 59, 58))
    await community.servers["discord"].until(lambda: len(community.posts(GENERAL)) == 2)
    await community.settle()

    assert community.posts(GENERAL) == ["Noted.", "Yesterday was all about jam."]
    assert rooms_quoted(json.dumps(community.api.bodies)) == set(PUBLIC)
    events = (await community.rig.host.control.events()).records
    *_, wake = (each for each in events if isinstance(each.event, MessageReceived))
    assert "Post a short digest" in wake.event.message.text
    assert f"{datetime.fromisoformat(wake.time).astimezone(ZoneInfo('Europe/Oslo')):%R}" == "09:00"
