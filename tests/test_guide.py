"""The plugin guide shows every hook, its examples work, and its Zulip family installs."""

import functools
import importlib
import logging
import os
import re
import subprocess
import sys
import venv
from pathlib import Path
from types import ModuleType, SimpleNamespace

import anyio
import pytest

from host_core import PluginFailed, Posted, hookspecs
from host_core.testing import RpcError, StandInServer, call, channel, manifest, reply
from support import after, examples, page, raising, results, routing, working

ROOT = Path(__file__).parent.parent
ZULIP = ROOT / "docs" / "zulip"
GUIDE = page("plugins")
HOOKS = [name for name in vars(hookspecs) if name.startswith("mcpl_")]

BLOCKS = examples(GUIDE, "python")
QUOTES = [block for block in BLOCKS if block.startswith("# From ")]
TESTS = [block for block in BLOCKS if "def test_" in block and block not in QUOTES]
PLUGINS = [block for block in BLOCKS if block not in QUOTES + TESTS]


def hooks_in(block):
    return re.findall(r"(?m)^@hookimpl\ndef (\w+)", block)


def example_of(hook):
    return next(block for block in PLUGINS if hook in hooks_in(block))


def test_every_hook_has_a_row_and_an_example():
    rows = re.findall(r"(?m)^\| \[`(mcpl_\w+)`\]", GUIDE)
    assert sorted(rows) == sorted(HOOKS)
    assert {hook for block in BLOCKS for hook in hooks_in(block)} == set(HOOKS)


@pytest.mark.parametrize("quote", QUOTES, ids=lambda quote: re.findall(r"def (\w+)", quote)[0])
def test_a_quote_is_whole_definitions_from_its_source(quote):
    def definitions(code):
        return code.strip().split("\n\n\n")

    heading, code = quote.split("\n", 1)
    source = (ROOT / "docs" / heading.removeprefix("# From ")).read_text()
    assert [each for each in definitions(code) if each not in definitions(source)] == []


@pytest.fixture
async def load(rig, monkeypatch):
    """Makes a plugin of the example of a hook. The host must call all its hooks, and none fail."""
    uncalled = set()

    def watched(function):
        @functools.wraps(function)
        def hook(*arguments):
            uncalled.discard(function.__name__)
            return function(*arguments)

        uncalled.add(function.__name__)
        return hook

    def load(hook):
        if any(hook in hooks_in(block) for block in PLUGINS):
            exec(example_of(hook), vars(module := ModuleType("example")))
        else:
            monkeypatch.syspath_prepend(ZULIP)
            module = importlib.import_module("mcpl_host_zulip")
        # A host never asks for commands. The command line does, in a test of its own.
        names = {*HOOKS} & {*vars(module)} - {"mcpl_commands"}
        return SimpleNamespace(name="example", **{n: watched(vars(module)[n]) for n in names})

    yield load
    assert (uncalled, rig.events(PluginFailed)) == (set(), [])


def test_every_example_is_run_below():
    run = set(re.findall(r'load\("(mcpl_\w+)"\)', Path(__file__).read_text()))
    assert [block for block in PLUGINS if run.isdisjoint(hooks_in(block))] == []


async def test_the_first_plugin(rig, load, chat):
    chat.tools["post_note"] = {"channelId": "a"}
    await rig.start(chat, plugins=[load("mcpl_send_tools")])
    await rig.turn(chat, "a", reply("Noted.", call("chat--post_note", body="A note")))
    assert await rig.drafts() == ["Noted."]


async def test_the_steps_of_a_family(rig, load):
    tools = {"send_message": {"result": "success", "id": 1}}
    zulip = StandInServer("z", [channel("zulip:hall")], name="zulip-mcp-server", tools=tools)
    await rig.start(zulip, plugins=[load("mcpl_carry")])
    aside = call("z--send_message", type="stream", to="hall", topic="dinner", content="Seven.")
    await rig.turn(zulip, "zulip:hall", reply("Noon.", aside), metadata={"topic": "lunch"})
    sent = [(each["topic"], each["content"]) for each in zulip.calls("send_message")]
    assert sent == [("dinner", "Seven."), ("lunch", "Noon.")]


async def test_manifests_and_channels(rig, load):
    older = channel("a", capabilities={"publish": {"target": "root"}})
    acme = StandInServer("acme", [older], name="acme-chat")
    acme.manifest = manifest(pushEvents=False)
    await rig.start(acme, plugins=[load("mcpl_read_manifest")])
    await rig.turn(acme, "a", "Here.")
    await rig.turn(acme, "new", "Welcome.", tags=["chat:dm"])
    assert "pushEvents" in acme.sent("featureSets/update")[0]["effectiveCapabilities"]
    assert acme.sent("channels/publish")[0]["threadId"] is None
    assert acme.posts == [("a", "Here."), ("new", "Welcome.")]


async def test_moves_and_refusals(rig, load, chat, other, caplog):
    async def rename():
        await chat.register(channel("c", metadata={"formerId": "a"}))
        await chat.unregister("a")

    other.on["initialize"] = raising(RpcError(-32000, "acme token revoked"))
    answers = [{"delivered": False, "reason": "acme: slow down"}, {"delivered": True}]
    chat.on["channels/publish"] = lambda _: answers.pop(0)
    await rig.start(chat, other, plugins=[load("mcpl_follow")])
    await rig.turn(chat, "a", after(rename, "Found you."))
    await chat.until(lambda: not answers)
    assert chat.posts == [("c", "Found you.")] * 2
    assert "not trying again: Acme will not take this token again" in caplog.text


async def test_waking_and_guarding(rig, load, chat):
    chat.tools["send_message"] = "sent"
    await rig.start(chat, plugins=[load("mcpl_wake")])
    alarm = reply(call("chat--send_message", content="Look!", urgent=True))
    await chat.hear("a", "Your login code is 1234")
    await rig.turn(chat, "a", alarm, text="An outage!", tags=["chat:ambient"])
    assert ("as urgent" in results(rig)[0], "1234" in rig.model.seen()) == (True, False)


async def test_rewriting(rig, load, chat):
    await rig.start(chat, plugins=[load("mcpl_rewrite")])
    await rig.turn(chat, "a", reply("Ring 555-0100.", call("chat--read", room="acme:7")))
    assert (chat.posts, chat.calls("read")) == ([("a", "Ring [phone].")], [{"room": "7"}])


async def test_routing(rig, load, chat):
    await rig.start(chat, plugins=[load("mcpl_route")], **routing("brief"))
    await rig.turn(chat, "a", working("Short."), "x" * 281)
    assert (chat.posts, await rig.drafts()) == ([("a", "Short.")], ["x" * 281])


async def test_streams(rig, load, chat, caplog):
    caplog.set_level(logging.INFO)
    await rig.start(chat, plugins=[load("mcpl_may_stream")], **routing("hybrid"))
    await rig.turn(chat, "a", "Here.\n>>>b There.")
    assert (chat.posts, chat.chunks) == ([("a", "Here."), ("b", "There.")], [("a", "Here.")])
    assert "5 characters in a" in caplog.text


async def test_rendering(rig, load, chat):
    chat.tools["create_poll"] = "made"
    await rig.start(chat, plugins=[load("mcpl_render")])
    await rig.turn(chat, "a", reply(call("chat--create_poll", question="Soup?")))
    await rig.turn(chat, "a", reply(call("history--search", query="soup")))
    assert "[poll] Soup?" in results(rig)[-1]


async def test_history_tools(rig, load, chat):
    chat.tools["read"] = "word " * 100_000
    await rig.start(chat, plugins=[load("mcpl_history_tools")])
    await rig.turn(chat, "a", reply(call("chat--read")))
    assert "For more, call archive_read with id" in results(rig)[0]


async def test_models(rig, load, chat):
    await rig.start(chat, plugins=[load("mcpl_models")], model={"provider": "away"})
    await rig.turn(chat, "a")
    assert chat.posts == [("a", "Back on Monday.")]


async def test_channels_and_services(rig, load, tmp_path):
    rig.model.will("Rest.")
    await rig.start(plugins=[load("mcpl_channels")])
    await rig.until(lambda: rig.events(Posted))
    (plan,) = tmp_path.rglob("plan.txt")
    assert plan.read_text() == "Rest."
    while not plan.with_name("alive").exists():  # No event tells of a service's work.
        await anyio.sleep(0.01)


async def test_tools(rig, load, chat):
    await rig.start(chat, plugins=[load("mcpl_tools")])
    await rig.turn(chat, "a", reply(call("busiest")))
    assert results(rig) == ["a"]


def test_the_command_line_finds_the_examples(install, tmp_path):
    install("notes", PLUGINS[0])
    install("ping", example_of("mcpl_commands"))
    run = functools.partial(subprocess.check_output, cwd=tmp_path, text=True)
    command = Path(sys.executable).with_name("mcpl-host")
    assert "post_note(body)" in run([command, "plugins"])
    assert run([command, "ping"]) == "pong\n"


def test_the_example_of_a_test(tmp_path):
    (its_test,) = TESTS
    (tmp_path / "test_dice.py").write_text(its_test)
    subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=tmp_path, check=True)


def test_zulip_imports_only_public_names():
    sources = "".join(path.read_text() for path in ZULIP.glob("mcpl_host_zulip/*.py"))
    assert set(re.findall(r"(?:from|import) ((?:host_core|send_tool_specs)\S*)", sources)) == {
        "host_core",
        "send_tool_specs",
    }


@pytest.mark.installs
@pytest.mark.timeout(300)
def test_zulip_installs_into_a_clean_environment_and_passes_its_tests(tmp_path):
    venv.create(tmp_path / "venv", symlinks=True)
    python = tmp_path / "venv" / "bin" / "python"
    # In one command, so that the kernel at this path meets the plugin's requirement.
    pip = [sys.executable, "-m", "pip", "--python", python, "install", "-q", "--no-compile"]
    clean = {key: value for key, value in os.environ.items() if not key.startswith("PYT")}
    run = functools.partial(subprocess.run, cwd=tmp_path, env=clean, check=True)
    run([*pip, ROOT, f"{ZULIP}[test]"])
    run([python, "-I", "-m", "pytest", "-q", "-p", "no:cacheprovider", ZULIP])
