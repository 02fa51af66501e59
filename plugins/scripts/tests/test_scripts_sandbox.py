"""What a script cannot reach, and the life of the worker processes."""

import os
import re
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import anyio
import pytest

from host_core import hookimpl
from host_core.testing import Rig

on_linux = pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")

PROGRAM = """
import os, pathlib, sys
import anyio
from host_core.testing import Rig, StandInServer, call, channel, reply

async def main():
    async with Rig(pathlib.Path.cwd()) as rig:
        await rig.start(chat := StandInServer("chat", [channel("a")]), plugins=["scripts"])
        await rig.turn(chat, "a", "No script.")
        print("pydantic_monty" in sys.modules)
        await rig.turn(chat, "a", reply(call("code_execution", code="6 * 7")))
        print(rig.model.results()[0].text, flush=True)
        os.kill(os.getpid(), 9)

anyio.run(main)
"""


def workers():
    """This process's own."""
    found = set()
    for stat in Path("/proc").glob("[0-9]*/stat"):
        with suppress(OSError):
            if re.match(rf"\d+ \(monty\) [^Z] {os.getpid()} ", stat.read_text()):
                found.add(int(stat.parent.name))
    return found


async def test_there_are_no_files_network_or_environment(agent, tmp_path, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    (secret := tmp_path / "secret.txt").write_text("hunter2")
    await agent.start()
    errors = {
        f"open({str(secret)!r}).read()": "PermissionError",
        f"import pathlib\npathlib.Path({str(secret)!r}).write_text('')": "PermissionError",
        "import os\nos.getenv('TOKEN')": "not supported",
        "import os\nos.environ": "not supported",
        "import socket": "ModuleNotFoundError",
        "import subprocess": "ModuleNotFoundError",
        "__import__('os')": "NameError",
    }
    for code, error in errors.items():
        assert error in (await agent.run(code)).text
    assert secret.read_text() == "hunter2"


async def test_every_module_that_the_description_lists_imports(agent):
    await agent.start()
    await agent.run("1")
    (tool,) = (t for t in agent.rig.model.requests[0].tools if t.name == "code_execution")
    modules = re.search(r"Imports: (.*?),", tool.description)[1].split()
    assert (await agent.run(f"import {', '.join(modules)}\n'all'")).text == "all"
    names = re.search(r"asyncio has (.*?)\.", tool.description)[1].replace(" and", ",")
    assert (await agent.run(f"from asyncio import {names}\n'all'")).text == "all"


@on_linux
async def test_workers_start_late_get_no_secrets_and_end_with_their_host(agent, monkeypatch):
    monkeypatch.setenv("TOKEN", "hunter2")
    await agent.start()
    assert not workers()
    await agent.run("1")
    (worker,) = workers()
    assert b"hunter2" not in Path(f"/proc/{worker}/environ").read_bytes()
    await agent.rig.stop()
    assert not workers()


async def test_one_hosts_stop_leaves_anothers_scripts_alone(agent, tmp_path):
    await agent.start()
    await agent.begin('await tools["chat--slow"]({})\n"finished"')
    await agent.chat.until(lambda: agent.wire)
    async with Rig(tmp_path / "second") as rig:
        await (second := type(agent)(rig)).start(max_running=1)
        assert (await second.run("6 * 7")).text == "42"
    agent.released.set()
    await agent.rig.settle()
    assert agent.result.text == "finished"


@on_linux
async def test_a_worker_that_dies_costs_at_most_its_own_script(agent):
    def kill_workers(arguments=None):
        for worker in workers():
            os.kill(worker, signal.SIGKILL)

    class AtTheLastMoment:
        """So that Monty has no time to notice before it hands the worker out."""

        @hookimpl
        def mcpl_guard(self, call):
            if call.arguments.get("code") == "6 * 9":
                kill_workers()

    agent.chat.tools["read"] = kill_workers
    await agent.start(plugins=[AtTheLastMoment()], max_running=1)
    assert "its sandbox failed" in (await agent.run('await tools["chat--read"]({})')).text
    assert (await agent.run("6 * 7")).text == "42"
    assert (await agent.run("6 * 9")).text == "54"
    assert agent.wire == ["read"]


async def test_monty_is_loaded_late_and_no_worker_outlives_a_killed_host(tmp_path):
    # A worker shares its host's standard error, so this reads on until every one has gone.
    with anyio.fail_after(30):
        ended = await anyio.run_process(
            [sys.executable, "-c", PROGRAM], cwd=tmp_path, stderr=subprocess.STDOUT, check=False
        )
    assert (ended.stdout.split(), ended.returncode) == ([b"False", b"42"], -signal.SIGKILL)
