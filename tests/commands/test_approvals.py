"""The commands that show and answer requests, and those that show what strangers may do."""

import json
import re
import tomllib

import anyio
import pytest

from host_core import ModelReply, Text, Usage
from host_core.testing import StandInServer, call, channel, reply
from support import MAL, OLGA, owner_only


async def test_a_request_is_listed_whole_answered_once_and_explained(
    rig, chat, configured, command, report
):
    await rig.start(chat, **owner_only("ask", tools="chat--read"))
    await rig.turn(chat, "a", reply(call("chat--read", path="\x1b[2J" + "x" * 3000)), **MAL)
    [request] = report("approvals")
    assert (request["tool"], request["people"][0]["id"]) == ("chat--read", "mal")
    listed = command("approvals").output
    assert ("x" * 3000 in listed, "\x1b" in listed) == (True, False)
    assert "Requests for approval: 1" in command("status").output
    done = await anyio.to_thread.run_sync(command, "approve", request["id"])
    await rig.settle()
    assert (done.exit_code, len(chat.calls("read")), report("approvals")) == (0, 1, [])
    await rig.stop()
    for wrong, error in (request["id"], "approved already"), ("nothing", "no request with that id"):
        done = command("deny", wrong)
        assert (done.exit_code, error in done.output) == (1, True)
    assert report("why", "hello")["approvals"][0]["answered_through"] == "the operator"


async def test_status_shows_costs(rig, chat, configured, command):
    await rig.start(chat, model={"price": {"input": 2, "output": 10}})
    usage = Usage(input_tokens=1000, output_tokens=50)
    await rig.turn(chat, "a", ModelReply((Text("Hi"),), usage=usage), **OLGA)
    tables = command("status").output.split("Cost by ")[1:]
    assert [(each.split()[0], each.split()[-1]) for each in tables] == [
        (by, "0.0025") for by in ("day", "room", "person", "model")
    ]


@pytest.mark.slow
async def test_check_says_what_a_stranger_can_do_before_and_after_inits_rules(mcpl_host):
    server = StandInServer("chat", [channel("a")])
    tools = [{"name": "wipe", "annotations": {"destructiveHint": True}}, {"name": "delete_all"}]
    server.on["tools/list"] = lambda _: {"tools": tools}
    assert mcpl_host("init", "--config", "new.toml").returncode == 0
    written = (mcpl_host.folder / "new.toml").read_text()
    assert tomllib.loads(written)["agent"]["max_turns_per_person"] == 30
    async with server:
        mcpl_host.configure(chat=server.settings)
        before = (await mcpl_host.beside("check")).stdout
        rules = written[written.index("[[permissions]]") : written.index("# To add a server")]
        with (mcpl_host.folder / "mcpl-host.toml").open("a") as file:
            file.write(f'\n{rules}\n[[permissions]]\ntools = "delete_all"\naction = "deny"')
        after = json.loads((await mcpl_host.beside("check", "--json")).stdout)
    for warning in (
        "call .*channel_close, chat--wipe",
        "post in other rooms",
        "max_turns_per_person",
    ):
        assert re.search(warning, before), before
    assert "What a stranger can make the agent do" in before
    rights = after["strangers"]
    assert (rights["tools"]["chat--wipe"], set(rights["elsewhere"].values())) == ("ask", {"ask"})
    for warning in "did you mean 'chat--delete_all'", "not marked", "no owner", "agent.alerts":
        assert warning in str(after["warnings"])


@pytest.mark.slow
def test_the_terminal_is_an_owner(mcpl_host):
    mcpl_host.configure("agent.max_turns_per_person = 1")
    assert [mcpl_host("chat", input=f"{n}\n").stdout for n in "12"] == [
        "agent: echo 1\n",
        "agent: echo 2\n",
    ]
