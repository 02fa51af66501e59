"""How the four families work together. Each plugin's own tests cover its rows."""

import subprocess
import sys

from host_core.testing import StandInServer
from support import start_and_peek

FAMILIES = ["telegram", "discord", "slack", "eidoverse"]


async def test_the_operator_can_name_the_family_and_a_stranger_gets_them_merged(rig):
    named = StandInServer("named", settings={"family": "telegram"})
    table = (
        await start_and_peek(rig, named, StandInServer("stranger"), plugins=FAMILIES)
    ).send_tools
    assert table.find("named--send_message").tool.words == ("message",)
    assert table.find("stranger--send_message").tool.words == ("content", "message")


async def test_a_family_and_declared_rows_outlast_their_server(rig):
    declared = {"name": "post", "_meta": {"mcpl-host/send": {"words": ["body"], "silences": True}}}
    server = StandInServer("s", name="telegram")
    server.on["tools/list"] = lambda _: {"tools": [declared]}
    await rig.start(server, plugins=FAMILIES)
    await rig.stop()
    table = (await start_and_peek(rig, plugins=FAMILIES)).send_tools
    assert table.words("s--send_message", {"content": "content", "message": "message"}) == "message"
    assert table.words("s--post", {"body": "x"}) == "x"


def test_importing_a_family_does_not_load_the_kernel():
    imports = ", ".join(f"mcpl_host_{family}" for family in FAMILIES)
    code = f"import sys, {imports}; print({{'anyio', 'sqlite3', 'cattrs'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"
