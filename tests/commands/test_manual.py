"""The commands that the manual shows do what it says."""

import configparser
import json
import re
import shlex
import shutil
import signal
import sqlite3
from contextlib import closing
from pathlib import Path

import anyio
import pytest

from benchmarks.model import ANSWER, instant_model
from host_core import ServerLost, TurnEnded, TurnStarted
from host_core.store import approvals
from host_core.testing import StandInServer, call, channel, reply
from support import KEPT_STORES, after, examples, page, restore, working

pytestmark = pytest.mark.slow

FORMAT = int(re.search(r"this version writes format (\d+)", page("operations"))[1])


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


@pytest.fixture
def session(shell):
    """Runs the terminal session in one section of the page on commands, and compares the output."""

    def steady(text):
        """Leaves out what differs between runs: times, and the numbers in a table of tokens."""
        text = re.sub(r"(\w+day )?\d{4}-[\d-]+[T ][\d:]+(Z|[+-][\d:]+)", "TIME", text)
        return re.sub(r"(?m) +[\d,]+ +\d+%$", " SIZE", text)

    async def run(heading):
        section = page("commands").split(f"\n## {heading}\n")[1].split("\n## ")[0]
        [example] = examples(section, "console")
        for step in re.split(r"(?m)^\$ ", example)[1:]:
            command, printed = step.split("\n", 1)
            pattern = ".*".join(map(re.escape, steady(printed).split("…\n")))
            assert re.fullmatch(pattern, steady(shown := await shell(command)), re.DOTALL), shown

    return run


@pytest.fixture
async def club(rig):
    """The server of a host that is running."""
    server = StandInServer("club", [channel("general"), channel("news", direction="inbound")])
    await rig.start(server)
    return server


@pytest.fixture
def unit(mcpl_host):
    """The `[Service]` section of the unit for systemd, with this test's paths in it."""
    [text] = examples(page("operations"), "ini")
    text = text.replace("/opt/mcpl-host/bin/mcpl-host", str(mcpl_host.program))
    text = text.replace("/srv/agents/%i", str(mcpl_host.folder))
    (mcpl_host.folder / "mcpl-host@.service").write_text(text)
    parser = configparser.ConfigParser(interpolation=None)
    parser.read_string(text)
    return parser["Service"]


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


@pytest.mark.parametrize("heading", ["why", "context", "pause and resume"])
async def test_the_sessions_that_need_no_host(past, session, heading):
    await session(heading)


async def test_the_session_of_say(club, session):
    await session("say")
    assert club.posts == [("general", "I will be back at ten.")]


async def test_the_session_of_drafts(rig, club, session, mcpl_host):
    await rig.turn(club, "news", "Until ten.")
    await rig.turn(club, "news", "Yes.")
    await session("drafts")
    for closed in "d-0000001", "d-0000002":
        again = await mcpl_host.beside("drafts", "send", closed, "--channel", "general")
        assert again.returncode == 1
    assert (club.posts, await rig.drafts()) == ([("general", "Until ten.")], [])


async def test_the_session_of_approvals(rig, session, mcpl_host, monkeypatch):
    ids = iter(["k3x9ab", "w7m2qd"])
    monkeypatch.setattr(approvals, "new_id", lambda _: next(ids))
    club = StandInServer("club", [channel("general")], tools={"delete_channel": "deleted"})
    await rig.start(club, permissions=[{"tools": "*--delete_*", "action": "ask"}])
    for name in "old", "news":
        await rig.turn(club, "general", reply(call("club--delete_channel", channelId=name)))
    await session("approvals, approve and deny")
    await rig.settle()
    for answer in ("deny", "k3x9ab"), ("approve", "w7m2qd"), ("approve", "other"):
        assert (await mcpl_host.beside(*answer)).returncode == 1
    assert club.calls("delete_channel") == [{"channelId": "old"}]


@pytest.fixture
def old_messages(mcpl_host):
    """The manual's line of the plain format, as a message in the club."""
    [line] = examples(page("memory"), "json")
    where = {"serverId": "club", "channelId": "general", "text": "We adopted a greyhound today."}
    (mcpl_host.folder / "old.jsonl").write_text(json.dumps(json.loads(line) | where))


@pytest.mark.parametrize("host", ["stopped", "running"])
async def test_the_sessions_of_import_and_forget(rig, club, old_messages, session, shell, host):
    if host == "stopped":
        await rig.stop()
    await session("history import and history recall")
    await shell("echo n | mcpl-host forget m1 || test $? = 1")
    await shell("mcpl-host forget m1 m99 --yes || test $? = 1")
    await session("forget")
    assert "forgotten before: 1" in await shell("mcpl-host history import old.jsonl")
    assert await shell("mcpl-host history export") == ""


async def test_forgetting_someone_who_has_no_messages_yet(club, old_messages, shell):
    await shell("mcpl-host forget --server club --author bo --yes")
    assert "Messages added: 0" in await shell("mcpl-host history import old.jsonl")


async def test_the_session_of_cancel(rig, club, session, mcpl_host):
    rig.model.will(anyio.sleep_forever)
    await club.hear("general", "Write an epic.")
    await rig.until(lambda: rig.events(TurnStarted))
    await session("cancel")
    assert (await mcpl_host.beside("cancel", "1")).returncode == 1
    assert (await mcpl_host.beside("cancel")).returncode == 0
    await rig.settle()
    assert club.posts == []


async def test_the_session_of_reload(mcpl_host, session, monkeypatch):
    async with StandInServer("chat") as chat:
        mcpl_host.configure(chat=chat.settings)
        async with mcpl_host.running() as (_, read_until):
            await read_until("connected")
            edited = 'agent = { name = "wren", system_prompt = "Be brief." }'
            mcpl_host.configure(edited, chat=chat.settings)
            await session("reload")

            monkeypatch.setenv("LATER", "Only the command has this variable.")
            mcpl_host.configure('agent.outage_reply = "${LATER}"', chat=chat.settings)
            refused = await mcpl_host.beside("reload")
            assert refused.returncode == 2 and "LATER is not set" in refused.stderr


async def test_what_goes_on_during_a_pause(rig, club, shell):
    rig.model.will(after(lambda: shell("mcpl-host pause"), working("Let me look.")), "Friday.")
    await club.hear("general", "When do we meet?")
    await rig.until(lambda: rig.events(TurnEnded))
    assert "The agent has been paused" in await shell("mcpl-host status --check")

    club.on["initialize"] = lambda _: anyio.sleep(0.05)  # An empty answer keeps the server away.
    club.disconnect()
    await rig.until(lambda: rig.events(ServerLost))
    assert "In the outbox" in await shell("mcpl-host say Wait. --channel general")
    del club.on["initialize"]
    await club.until(lambda: len(club.posts) == 2)

    await shell("mcpl-host resume")
    await rig.settle()
    assert [text for _, text in club.posts] == ["Let me look.", "Wait.", "Friday."]


async def test_a_summary_that_context_names_can_be_read(rig, chat, shell):
    await rig.start(chat, model={"context_tokens": 10_000, "max_output_tokens": 1000})
    for _ in range(12):
        await rig.turn(chat, "a", "Noted.", text="word " * 600)
    [summary, *_] = re.findall(r"Its summaries are (m\d+)", await shell("mcpl-host context"))
    assert f"{summary} is a summary of" in await shell(f"mcpl-host history show {summary}")


@pytest.mark.parametrize(
    ("arguments", "status", "format_after"),
    [
        *((each, 0, 4) for each in ("status", "why", "drafts", "history show", "backup")),
        ("approvals", 0, 4),
        *((each, 0, FORMAT) for each in ("pause", "resume", "cancel")),
        *((each, 1, 4) for each in ("reload", "say hi --channel a", "drafts send d-1")),
        *((each, 1, 4) for each in ("context m1", "context --channel a")),
        *((each, 1, FORMAT) for each in ("drafts dismiss d-1", "approve x", "deny x")),
        ("history recall hall", 1, 4),
        ("history import old.jsonl", 0, FORMAT),
        ("forget m1", 1, 4),  # Its question gets no answer.
        ("forget m1 --yes", 0, FORMAT),
    ],
)
@pytest.mark.usefixtures("old_messages")
def test_which_commands_migrate_a_store(mcpl_host, command, arguments, status, format_after):
    restore(next(each for each in KEPT_STORES if each.stem == "format-4"), mcpl_host.folder)
    assert command(*arguments.split()).exit_code == status
    with closing(sqlite3.connect(mcpl_host.folder / "data" / "history.sqlite3")) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (format_after,)


async def test_a_backup_is_restored(past, mcpl_host, shell):
    assert "Open drafts: 1" in await shell("".join(examples(page("operations"), "sh")))
    assert "Until ten." in mcpl_host("history", "show").stdout


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGHUP], ids=lambda each: each.name)
async def test_the_unit_for_systemd(mcpl_host, unit, stop):
    async def reload():
        return (await anyio.run_process(shlex.split(unit["ExecReload"]), check=False)).returncode

    program, subcommand, *options = shlex.split(unit["ExecStart"])
    assert (Path(program).name, subcommand) == ("mcpl-host", "run")
    socket = mcpl_host.folder / "data" / "control.sock"
    async with StandInServer("chat") as chat:
        mcpl_host.configure(chat=chat.settings)
        async with mcpl_host.running(*options) as (process, read_until):
            await read_until("connected")
            mcpl_host.configure("agent.max_rounds = 9", chat=chat.settings)
            assert await reload() == 0
            await read_until("reloaded: agent.max_rounds")
            mcpl_host.configure("wrong = true")
            assert (await reload(), process.returncode, socket.exists()) == (2, None, True)
            process.send_signal(stop)
            # Of the policies that restart after a failure, only this one does after status 0.
            assert (await process.wait(), unit["Restart"], socket.exists()) == (0, "always", False)
    assert mcpl_host("run", *options).returncode == int(unit["RestartPreventExitStatus"])


@pytest.mark.skipif(not shutil.which("systemd-analyze"), reason="systemd is not installed")
async def test_systemd_accepts_the_unit(unit, shell):
    # A misspelt key is only a warning, which names the file.
    assert "mcpl-host@" not in await shell("systemd-analyze verify ./mcpl-host@.service 2>&1")


async def test_the_socket_of_a_killed_host_does_no_harm(mcpl_host, shell):
    async with StandInServer("chat") as chat:
        mcpl_host.configure(chat=chat.settings)
        for _ in range(2):
            async with mcpl_host.running() as (process, read_until):
                await read_until("connected")
                await shell("mcpl-host reload")
                process.kill()
                await process.wait()
            await shell("test -S data/control.sock; mcpl-host pause")
