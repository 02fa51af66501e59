"""The plugin guide shows every hook, its examples work, and its Zulip family installs."""

import base64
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

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parent.parent
ZULIP = ROOT / "docs" / "zulip"
GUIDE = page("plugins")
HOOKS = [name for name in vars(hookspecs) if name.startswith("mcpl_")]

BLOCKS = examples(GUIDE, "python")
QUOTES = [block for block in BLOCKS if block.startswith("# From ")]
TESTS = [block for block in BLOCKS if "def test_" in block and block not in QUOTES]
PLUGINS = [block for block in BLOCKS if block not in QUOTES + TESTS]


def hooks_in(block):
    return re.findall(r"(?m)^@hookimpl.*\ndef (\w+)", block)


def example_of(hook):
    """The first example of a hook."""
    return next(block for block in PLUGINS if hook in hooks_in(block))


def test_every_hook_has_a_row_and_an_example():
    rows = re.findall(r"(?m)^\| \[`(mcpl_\w+)`\]", GUIDE)
    assert sorted(rows) == sorted(HOOKS)
    assert {hook for block in BLOCKS for hook in hooks_in(block)} >= set(HOOKS)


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
        names = {n for n, value in vars(module).items() if hasattr(value, "mcpl_host_impl")}
        return SimpleNamespace(name=hook, **{n: watched(vars(module)[n]) for n in names})

    yield load
    assert (uncalled, rig.events(PluginFailed)) == (set(), [])


def test_every_example_is_run_below():
    source = Path(__file__).read_text()
    calls = re.findall(r'(?:load|example_of)\("(\w+)"\)', source)
    shown = {hook for block in PLUGINS for hook in hooks_in(block)}
    run = {example_of(hook) for hook in calls if hook in shown}
    assert [block for block in PLUGINS if block not in run] == []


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


async def test_privacy(rig, load, chat):
    chat.tools |= {"get_messages": "old talk", "whoami": "You are wren. Recent DMs: Ann"}
    chat.channels[0]["metadata"] = {"invite_only": False}
    await rig.start(chat, plugins=[load("mcpl_privacy")], privacy={"isolate_private_rooms": True})
    reads = (call("chat--get_messages", stream=each) for each in "ab")
    await rig.turn(chat, "a", reply(*reads, call("chat--whoami")))
    assert (chat.calls("get_messages"), results(rig)[2]) == ([{"stream": "a"}], "You are wren. ")


async def test_waking_and_guarding(rig, load, chat):
    chat.tools["send_message"] = "sent"
    await rig.start(chat, plugins=[load("mcpl_wake")])
    alarm = reply(call("chat--send_message", content="Look!", urgent=True))
    await chat.hear("a", "Your login code is 1234")
    await rig.turn(chat, "a", alarm, text="An outage!", tags=["chat:ambient"])
    assert ("as urgent" in results(rig)[0], "1234" in rig.model.seen()) == (True, False)


async def test_permissions(rig, load, chat):
    chat.tools["refund"] = "refunded"
    people = {"staff": [{"server": "chat", "author": "bo"}]}
    await rig.start(chat, plugins=[load("mcpl_permission")], people=people)
    await rig.turn(chat, "a", reply(*(call("chat--refund", amount=n) for n in (20, 21, "all"))))
    assert "must be a whole number" in results(rig)[2]
    await rig.turn(chat, "b", reply(call("chat--refund", amount=500)), author={"id": "bo"})
    assert chat.calls("refund") == [{"amount": 20}, {"amount": 500}]

    (request,) = await rig.host.control.approvals()
    assert "the refund is over 20" in request.required_by
    await rig.host.control.approve(request.id)
    await rig.settle()
    assert chat.calls("refund")[2:] == [{"amount": 21}]


async def test_notes(rig, load, chat):
    await rig.start(chat, plugins=[load("mcpl_notes")])
    await rig.turn(chat, "a", "Hello.")
    await rig.turn(chat, "a", "Hello again.")
    assert rig.model.seen().count("You are talking to Ann.") == 1
    await chat.push("tick")
    await rig.settle()
    assert "no longer applies" in rig.model.seen()


async def test_a_hook_that_a_plugin_declares(rig, load, chat):
    await rig.start(chat, plugins=[load("briefing_line")])  # It starts without the other plugin.
    await rig.stop()
    await rig.start(chat, plugins=[load("mcpl_hookspecs"), load("briefing_line")])
    await rig.turn(chat, "a", reply(call("briefing")))
    assert results(rig) == ["briefing_line: The hall is closed today."]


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


async def test_converting_files(rig, load, chat):
    def attached(data):
        file = {"mimeType": "message/rfc822", "blob": base64.b64encode(data).decode()}
        return {"type": "resource", "resource": {"uri": "file:a.eml", **file}}

    await rig.start(chat, plugins=[load("mcpl_converters")])
    mail = b"Subject: Lunch\n\nSoup.", b"Content-Type: text/html\n\n<p>Stew."
    await rig.turn(chat, "a", "Thanks.", content=list(map(attached, mail)))
    assert "[The attached e-mail]\nSoup." in rig.model.seen()
    assert "could not be converted: it has no plain text" in rig.model.seen()


async def test_importing(rig, chat, install):
    install("irc", example_of("mcpl_import_formats"))
    (rig.folder / "mcpl-host.toml").write_text('plugins.enable = ["irc"]\n[servers.chat]')
    (rig.folder / "old.irclog").write_text("torn\n2019-05-04T10:00:00Z\ta\tbo\tA greyhound!\n")
    await rig.start(chat)
    command = [Path(sys.executable).with_name("mcpl-host"), "history", "import", "old.irclog"]
    command += "--server", "chat"
    done = await anyio.run_process(command, cwd=rig.folder, check=False)
    assert (done.returncode, done.stderr[:7]) == (1, b"line 1:")
    await rig.turn(chat, "a", reply(call("history--search", query="greyhound", author="bo")))
    assert "2019-05-04T10:00:00" in results(rig)[0]


async def test_ranking(rig, load, chat):
    await rig.start(chat, plugins=[load("mcpl_rankers")])
    await rig.turn(chat, "b", text="The annual general meeting is on Friday.")
    questions = (call("history--recall", query=each) for each in ("Which AGM?", "Which EGM?"))
    await rig.turn(chat, "a", reply(*questions))
    assert ["Friday" in each for each in results(rig)] == [True, False]


async def test_erasing(rig, load, chat):
    kept = "Ann lives at 4 Mill Lane"
    chat.tools["read"] = f"On file: {kept}"
    await rig.start(chat, plugins=[load("mcpl_erasers")])
    await rig.turn(chat, "a", "Noted.")
    await rig.turn(chat, "b", reply(call("chat--read")), author={"id": "bo"})
    (folder := rig.folder / "data" / "plugins" / "mcpl_erasers").mkdir(parents=True, exist_ok=True)
    (folder / "turn-1.txt").write_text(kept)
    (folder / "turn-2.txt").write_text("Bo's")
    await rig.host.control.forget(server_id="chat", author_id="ann")
    await rig.turn(chat, "b", "Hello.", author={"id": "bo"})
    assert [each.name for each in folder.iterdir()] == ["turn-2.txt"]
    assert results(rig) == ["On file: [forgotten]"]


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


async def test_the_command_line_finds_the_examples(rig, chat, install):
    async def run(*arguments):
        command = Path(sys.executable).with_name("mcpl-host")
        done = await anyio.run_process([command, *arguments, "--config", config])
        return done.stdout.decode()

    install("board", PLUGINS[0])
    install("nudge", example_of("mcpl_commands"))
    config = rig.folder / "agent.toml"
    config.write_text('plugins = { enable = ["board", "nudge"], nudge.channel = "b" }')
    rig.model.will("On my way.")
    await rig.start(chat)
    assert "post_note(body)" in await run("plugins")
    assert "channel 'b' on server 'chat'" in await run("nudge", "Go to the hall.")
    await rig.settle()
    assert ("Go to the hall." in rig.model.seen(), chat.posts) == (True, [("b", "On my way.")])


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
