import json
import os
import subprocess

import pytest

from host_core.testing import StandInServer, channel

pytestmark = pytest.mark.slow


def test_chat_makes_the_terminal_a_channel_that_no_wake_rule_shuts_out(mcpl_host):
    mcpl_host.configure('agent.name = "wren"\nwake = [{ action = "drop" }]')
    done = mcpl_host("chat", input="\ufeff[bold]\x1b[2JZoë\r\n\n")
    assert (done.returncode, done.stderr) == (0, "")
    assert done.stdout == "wren: echo [bold]\\x1b[2JZoë\n"


def test_a_terminal_that_cannot_show_a_character_is_shown_its_code(mcpl_host, monkeypatch):
    monkeypatch.setenv("PYTHONIOENCODING", "ascii")
    assert mcpl_host("chat", input="Zoë").stdout == "agent: echo Zo\\xeb\n"


def test_chat_exits_1_if_its_last_turn_failed(mcpl_host):
    done = mcpl_host("chat", input="fail")
    assert (done.returncode, done.stdout, "as asked, with [redacted]" in done.stderr) == (
        1,
        "",
        True,
    )


def test_the_terminal_can_be_the_home_of_a_chat(mcpl_host):
    mcpl_host.configure('agent.home = { server = "terminal", channel = "terminal" }')
    assert (mcpl_host("chat").returncode, mcpl_host("run").returncode) == (0, 2)


def test_plugins_lists_each_with_its_version_hooks_and_rows(mcpl_host):
    mcpl_host.configure('plugins.enable = ["echo", "eidoverse"]')
    listed = {each["name"]: each for each in json.loads(mcpl_host("plugins", "--json").stdout)}
    assert (listed["echo"]["version"], listed["echo"]["hooks"]) == (
        "1.2",
        ["mcpl_models", "mcpl_commands"],
    )
    assert [row["name"] for row in listed["eidoverse"]["send_tools"]] == ["say", "whisper"]
    assert (listed["slack"]["picked"], listed["routing"]["built_in"]) == (False, True)
    assert "whisper(text) *" in mcpl_host("plugins").stdout


def test_plugins_needs_no_configuration_file(mcpl_host):
    (mcpl_host.folder / "mcpl-host.toml").unlink()
    assert "telegram" in mcpl_host("plugins").stdout


def test_a_plugin_adds_a_subcommand(mcpl_host):
    assert mcpl_host("hello").stdout == "hello from a plugin\n"


@pytest.mark.parametrize(
    ("settings", "arguments", "problem"),
    [
        (
            'agent.nmae = "x"',
            ["run"],
            "mcpl-host.toml: agent.nmae: unknown key; did you mean 'name'",
        ),
        ('plugins.enable = ["irc"]', ["chat"], "the plugin 'irc' is not installed"),
        ("", ["drafts", "--config", "other.toml"], "other.toml: No such file"),
        ("", ["rnu"], "No such command 'rnu'"),
    ],
)
def test_a_mistake_exits_2_with_no_traceback(mcpl_host, settings, arguments, problem):
    mcpl_host.configure(settings)
    done = mcpl_host(*arguments)
    assert (done.returncode, "Traceback" in done.stderr) == (2, False)
    assert problem in done.stderr


def test_drafts_is_empty_before_the_first_run_and_makes_no_store(mcpl_host):
    assert mcpl_host("drafts", "--json").stdout == "[]\n"
    assert not (mcpl_host.folder / "data").exists()


async def test_drafts_works_beside_a_running_host_but_a_second_host_exits_1(mcpl_host):
    async with StandInServer("s", [channel("news", direction="inbound")]) as server:
        mcpl_host.configure(s=server.settings)
        async with mcpl_host.running() as (_, read_until):
            await read_until("connected to")
            await server.hear("news", "[/red] \x1b[2J")
            await read_until("is held")
            [draft] = json.loads(mcpl_host("drafts", "--json").stdout)
            table, second = mcpl_host("drafts").stdout, mcpl_host("run")
    assert (draft["text"], draft["place"]["channel_id"]) == ("echo [/red] \x1b[2J", "news")
    assert (draft["id"] in table, "[/red]" in table, "\x1b" in table) == (True, True, False)
    assert (second.returncode, "another mcpl-host" in second.stderr) == (1, True)


async def test_json_logs_are_one_object_to_a_line_even_for_the_last_error(mcpl_host):
    async with StandInServer("s", [channel("a")]) as server:
        mcpl_host.configure(s=server.settings)
        async with mcpl_host.running("--log-format", "json") as (_, read_until):
            await read_until("connected to")
            await server.hear("a", "fail")
            lines = (await read_until('[redacted]"}\n')).splitlines()
            second = mcpl_host("run", "--log-format", "json")
    first, *_, last = map(json.loads, lines)
    assert (first["server_id"], first["level"], last["level"]) == ("s", "info", "error")
    assert (second.returncode, json.loads(second.stderr)["level"]) == (1, "critical")


def test_bash_completes_subcommands_and_options(mcpl_host):
    script = """
        eval "$(mcpl-host completion bash)"
        ask() { COMP_WORDS=("$@"); COMP_CWORD=$(($# - 1)); _mcpl_host_completion mcpl-host; }
        ask mcpl-host st; ask mcpl-host why --j; echo "${COMPREPLY[@]}"
    """
    path = {"PATH": f"{mcpl_host.program.parent}:{os.defpath}"}
    assert subprocess.check_output(["bash", "-c", script], env=path) == b"status --json\n"


async def test_a_terminal_gets_ruled_tables_and_progress(mcpl_host, rig, chat):
    await rig.start(chat)
    mcpl_host.configure(chat=chat.settings)
    assert "│ chat" in mcpl_host.on_a_terminal("status")
    assert "Copying" in mcpl_host.on_a_terminal("backup")
