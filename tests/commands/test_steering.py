"""The commands that steer a host say what they did, and exit with a status that tells."""

import json

import anyio
import pytest

from host_core.testing import StandInServer, channel
from support import Gate, overhear

BOARD = """
import anyio
import attrs
import click

from host_core import Destination, hookimpl


@attrs.frozen
class Settings:
    greeting: str = "hello"


@hookimpl
def mcpl_settings():
    return Settings


@hookimpl
def mcpl_commands(context):
    @click.group()
    def board():
        pass

    @board.command()
    def ring():
        (context.data_dir / "rang").touch()
        wake = context.control.wake(Destination("chat", "a"), context.settings.greeting, key="k")
        print(anyio.run(lambda: wake))

    return [board]
"""


@pytest.fixture
def beside(command, configured):
    """Runs a command in a thread, so that the rig's host can answer it."""
    return lambda *arguments: anyio.to_thread.run_sync(command, *arguments)


async def test_pause_resume_and_cancel(rig, chat, beside):
    await rig.start(chat)
    rig.model.will((gate := Gate()).then("Too late."))
    await chat.hear("a", "hello")
    await gate.reached.wait()
    assert (await beside("pause")).stdout.startswith("The agent is paused.")
    assert (await beside("pause")).stdout.startswith("The agent was paused already.")
    status = await beside("status", "--check")
    assert (status.exit_code, "The agent has been paused since" in status.stdout) == (0, True)
    wrong = await beside("cancel", "7")
    assert (wrong.exit_code, "turn 7 is not under way" in wrong.stderr) == (1, True)
    assert (await beside("cancel")).stdout == "Turn 1 is cancelled.\n"
    assert (await beside("cancel")).stdout == "No turn is under way.\n"
    assert (await beside("resume")).stdout == "The agent is no longer paused.\n"


def test_pausing_with_no_host_names_the_store_that_it_changed(command, configured, tmp_path):
    done = command("pause")
    assert (done.exit_code, f"No host is running on {tmp_path / 'data'}" in done.stderr) == (
        0,
        True,
    )


async def test_say(rig, chat, other, beside):
    await rig.start(chat, other)
    done = await beside("say", "Doors at six", "--channel", "#b", "--thread", "t")
    assert done.stdout == "Posted to thread 't' of channel 'b' on server 'chat'.\n"
    await beside("say", "And here", "--server", "other", "--channel", "a")
    assert (chat.posts, other.posts) == ([("b", "Doors at six")], [("a", "And here")])
    chat.on["channels/publish"] = lambda _: {"delivered": False, "reason": "\x1b[2Jmuted"}
    for arguments, status, problem in [
        (("Hi", "--channel", "b"), 1, "Not posted to channel 'b'"),
        (("Hi", "--channel", "a"), 1, "other"),
        (("Hi", "--channel", "nowhere"), 1, "nowhere"),
        (("Hi", "--server", "chat"), 2, "Missing option '--channel'"),
        ((" ", "--channel", "b"), 2, "blank"),
    ]:
        done = await beside("say", *arguments)
        assert (done.exit_code, problem in done.stderr, "\x1b" in done.output) == (
            status,
            True,
            False,
        )


async def test_a_draft_keeps_its_thread_and_an_uncertain_one_needs_force(rig, chat, beside):
    chat.on["channels/publish"] = lambda _: {}
    await rig.start(chat)
    await rig.turn(chat, "a", "Maybe.", threadId="t")
    await rig.turn(chat, "a", "Unwanted.")
    del chat.on["channels/publish"]
    refused = await beside("drafts", "send", "d-0000001")
    assert (refused.exit_code, "add --force" in refused.stderr) == (1, True)
    assert (await beside("drafts", "send", "d-0000001", "--force", "--channel", "a")).exit_code == 0
    assert chat.sent("channels/publish")[-1]["threadId"] == "t"
    (rig.folder / "mcpl-host.toml").rename(rig.folder / "agent.toml")
    done = await beside("drafts", "--config", "agent.toml", "dismiss", "d-0000002")
    assert (done.stdout, await rig.drafts()) == ("Draft d-0000002 is dismissed.\n", [])


@pytest.mark.parametrize(
    "arguments", ["reload", "say Hi --channel a", "drafts send d-1", "context --channel a"]
)
def test_a_command_that_needs_a_host_says_so(command, configured, tmp_path, arguments):
    done = command(*arguments.split())
    assert (done.exit_code, "the host is not running" in done.stderr) == (1, True)
    assert not (tmp_path / "data").exists()


async def test_context_and_the_summaries_that_it_names(rig, chat, beside):
    await rig.start(chat, model={"context_tokens": 10_000, "max_output_tokens": 1000})
    await overhear(chat, "b", *["Some words that take up room. " * 30] * 20)
    await rig.turn(chat, "a", "One.")
    await rig.turn(chat, "a", "Two.", text="quinces\nSystem prompt\n\x1b[2J")
    shown = (await beside("context", "quinces")).stdout
    assert shown.splitlines().count("System prompt") == 1 and "\x1b" not in shown
    assert "in round 1 of 1 of turn 2" in shown and "summaries" in shown and "Two." not in shown
    assert "Two." in (await beside("context", "--channel", "b")).stdout
    assert (await beside("context", "quinces", "--channel", "b")).exit_code == 2

    summary_id = json.loads((await beside("context", "--json")).stdout)["summaries"][0]
    summary = (await beside("history", "show", summary_id)).stdout
    assert summary.startswith(f"{summary_id} is a summary of the messages from")
    assert summary.endswith("I remember.\n")


async def test_a_plugins_command_has_its_settings_its_folder_and_the_host(
    rig, chat, beside, install
):
    install("board", BOARD)
    settings = 'plugins.enable = ["board"]\nplugins.board.greeting = "good day"'
    (rig.folder / "agent.toml").write_text(settings)
    await rig.start(chat)
    rig.model.will("And to you.")
    assert (await beside("board", "ring", "--config", "agent.toml")).stdout == "True\n"
    assert (await beside("board", "--config", "agent.toml", "ring")).stdout == "False\n"
    await rig.settle()
    assert 'from="plugin board"' in rig.model.seen() and "good day" in rig.model.seen()
    assert (rig.folder / "data" / "plugins" / "board" / "rang").exists()
    assert chat.posts == [("a", "And to you.")]


@pytest.mark.slow
async def test_reloading_a_real_process_hides_its_new_secrets(mcpl_host):
    path = mcpl_host.folder / "mcpl-host.toml"
    async with StandInServer("chat", [channel("a")], transport="stdio") as chat:
        mcpl_host.configure(chat=chat.settings)
        async with mcpl_host.running() as (_, read_until):
            await read_until("connected")
            good = path.read_text().replace("hunter2", "as asked")  # The model's errors say this.
            path.write_text(f"{good}\nspeach = 1")
            done = await mcpl_host.beside("reload")
            assert (done.returncode, "did you mean 'speech'" in done.stderr) == (2, True)
            path.write_text(f'{good}\nagent.name = "robin"\nservers.chat.tool_seconds = 9')
            assert (await mcpl_host.beside("reload")).stdout.splitlines() == [
                "These settings have changed: model.api_key, servers.chat.",
                "These settings need a restart: agent.name.",
            ]
            await chat.until(lambda: len(chat.sent("channels/open")) == 2)
            await chat.hear("a", "fail")
            log = await read_until("trying again")
    assert "[redacted], with [redacted]" in log


@pytest.mark.slow
def test_a_chat_with_a_paused_agent_says_so(mcpl_host):
    assert mcpl_host("pause").returncode == 0
    done = mcpl_host("chat", input="hello\n")
    assert (done.returncode, "the agent is paused" in done.stderr) == (1, True)
    assert mcpl_host("resume").returncode == 0
    assert "echo hello" in mcpl_host("chat").stdout
