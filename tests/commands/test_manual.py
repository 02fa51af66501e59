"""The commands that the manual shows do what it says."""

import configparser
import re
import shlex
import signal
from pathlib import Path

import anyio
import pytest

from benchmarks.model import ANSWER, instant_model
from host_core.testing import StandInServer, channel
from support import examples, page

pytestmark = pytest.mark.slow


@pytest.fixture
def shell(mcpl_host, monkeypatch):
    """Runs a script in the agent's folder, where programs of a test's own are found first."""
    monkeypatch.setenv("PATH", f"{mcpl_host.folder}:{mcpl_host.program.parent}", prepend=":")

    async def run(script):
        done = await anyio.run_process(["bash", "-ec", script], cwd=mcpl_host.folder, check=False)
        assert done.returncode == 0, (script, done.stdout, done.stderr)
        return done.stdout.decode()

    return run


@pytest.fixture
async def past(rig):
    """One message, whose answer could not be posted."""
    await rig.start(club := StandInServer("club", [channel("news", direction="inbound")]))
    await rig.turn(club, "news", "Until ten.", text="Is the hall open?")
    await rig.stop()


async def test_from_the_readme_to_a_first_reply(mcpl_host, shell, monkeypatch):
    _, installing, starting = examples(page("../README"), "sh")
    [settings], (export, check, run) = examples(page("../README"), "toml"), starting.splitlines()
    (config := mcpl_host.folder / "mcpl-host.toml").unlink()
    await shell(installing.splitlines()[-1])
    assert "# [servers.discord]" in config.read_text()

    monkeypatch.setenv(*export.removeprefix("export ").split("="))
    async with StandInServer("d", [channel("1")], name="discord-mcpl", transport="stdio") as chat:
        program = mcpl_host.folder / "discord-mcpl"
        program.write_text(f"#!/bin/sh\nexec {shlex.join(chat.settings['command'])}")
        program.chmod(0o700)
        with instant_model() as model:
            config.write_text(re.sub(r"http://127[^\"]*", model.base_url, settings))
            assert "Failures: 0" in await shell(check)
            assert shlex.split(run, comments=True) == ["mcpl-host", "run"]
            async with mcpl_host.running():
                await chat.until(lambda: chat.sent("channels/open"))
                await chat.hear("1", "When does the ferry leave?")
                await chat.until(lambda: chat.posts)
    assert chat.posts == [("1", ANSWER)]


async def test_the_examples_of_each_command(past, mcpl_host, shell):
    servers = '{"mcplServers": {"clock": {"command": "heartbeat-mcpl"}}}'
    (mcpl_host.folder / "mcpl-servers.json").write_text(servers)
    shown = await shell("".join(examples(page("commands"), "sh")) + "complete -p mcpl-host")
    assert shown.count("Is the hall open?") == 3
    assert "Open drafts: 1" in shown and "_mcpl_host_completion" in shown
    assert "heartbeat-mcpl" in (mcpl_host.folder / "converted" / "mcpl-host.toml").read_text()


async def test_the_story_in_the_manual_is_what_why_prints(past, shell):
    def timeless(text):
        return re.sub(r"\d{4}-[\d :-]+Z", "TIME", text)

    [example] = examples(page("commands"), "console")
    command, printed = example.removeprefix("$ ").split("\n", 1)
    assert timeless(await shell(command)) == timeless(printed)


async def test_a_backup_is_restored(past, mcpl_host, shell):
    assert "Open drafts: 1" in await shell("".join(examples(page("operations"), "sh")))
    assert "Until ten." in mcpl_host("history", "show").stdout


async def test_the_unit_for_systemd(mcpl_host):
    unit = configparser.ConfigParser(interpolation=None)
    unit.read_string(*examples(page("operations"), "ini"))
    start = unit["Service"]["ExecStart"].replace("/srv/agents/%i", str(mcpl_host.folder))
    program, subcommand, *options = shlex.split(start)
    assert (Path(program).name, subcommand) == ("mcpl-host", "run")
    async with StandInServer("chat") as chat:
        mcpl_host.configure(chat=chat.settings)
        async with mcpl_host.running(*options) as (process, read_until):
            await read_until("connected")
            process.send_signal(signal.SIGTERM)
            assert await process.wait() == 0
    mcpl_host.configure("wrong = true")
    assert mcpl_host("run", *options).returncode == int(unit["Service"]["RestartPreventExitStatus"])
