import subprocess
import sys

import pytest

from host_core.testing import StandInServer, call, channel, reply
from support import plugin

FAMILIES = {
    "telegram": "telegram",
    "discord": "discord-mcpl",
    "slack": "slack-mcpl",
    "eidoverse": "eidoverse-worlds",
}
CONTENT_SENDS = {"send_message": "content", "reply_message": "content", "send_dm": "content"}
SILENCING = {
    "telegram": {"send_message": "message", "reply_to_message": "text"},
    "discord": CONTENT_SENDS,
    "slack": CONTENT_SENDS,
    "eidoverse": {"say": "text", "whisper": "text"},
}
NOT_SILENCING = {
    "telegram": {
        "send_file": "caption",
        "send_album": "caption",
        "send_scheduled_message": "message",
        "create_poll": "question",
        "edit_message": "new_text",
    },
    "discord": {"edit_message": "content"},
    "slack": {"edit_message": "content", "upload_file": "comment"},
    "eidoverse": {},
}
EVERY_ARGUMENT = {
    name: name
    for name in ("content", "message", "text", "caption", "question", "new_text", "comment")
}


@pytest.fixture
def start(rig):
    """Starts a host with all four families, and returns a view of its send table."""

    async def start(*servers):
        contexts = []
        await rig.start(
            *servers,
            plugins=[*FAMILIES, plugin(mcpl_tools=lambda context: contexts.append(context))],
        )
        return contexts[0]

    return start


@pytest.mark.parametrize("family", FAMILIES)
async def test_a_recognised_server_gets_the_rows_of_its_family_and_no_others(rig, start, family):
    tools = {tool: "ok" for rows in (*SILENCING.values(), *NOT_SILENCING.values()) for tool in rows}
    server = StandInServer("s", [channel("c")], name=FAMILIES[family], tools=tools)
    context = await start(server)
    for tool in tools:
        await rig.turn(server, "c", reply(tool, call(f"s--{tool}", **EVERY_ARGUMENT)))
    words = {tool: context.send_tools.words(f"s--{tool}", EVERY_ARGUMENT) for tool in tools}
    assert words == dict.fromkeys(tools) | SILENCING[family] | NOT_SILENCING[family]
    assert set(await rig.drafts()) == set(SILENCING[family])


async def test_the_operator_can_name_the_family_and_a_stranger_gets_them_merged(start):
    named = StandInServer("named", settings={"family": "telegram"})
    table = (await start(named, StandInServer("stranger"))).send_tools
    assert table.find("named--send_message").tool.words == ("message",)
    assert table.find("stranger--send_message").tool.words == ("content", "message")


async def test_a_family_and_declared_rows_outlast_their_server(rig, start):
    declared = {"name": "post", "_meta": {"mcpl-host/send": {"words": ["body"], "silences": True}}}
    server = StandInServer("s", name="telegram")
    server.on["tools/list"] = lambda _: {"tools": [declared]}
    await start(server)
    await rig.stop()
    table = (await start()).send_tools
    assert table.words("s--send_message", EVERY_ARGUMENT) == "message"
    assert table.words("s--post", {"body": "x"}) == "x"


def test_importing_a_family_does_not_load_the_kernel():
    imports = ", ".join(f"mcpl_host_{family}" for family in FAMILIES)
    code = f"import sys, {imports}; print({{'anyio', 'sqlite3', 'cattrs'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
