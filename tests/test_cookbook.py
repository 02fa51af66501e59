"""Each recipe in the cookbook does what its page says, in a real host."""

import json
import re
from pathlib import Path
from types import ModuleType

import anyio
import pytest

from host_core import ModelReply, PluginFailed, Posted, Text, Usage
from host_core.testing import call, reply
from support import SEND_ROW, examples, page

SECTIONS = dict(re.findall(r"(?ms)^## (.*?)\n(.*?)(?=^## |\Z)", page("cookbook")))
KEY = "sk-" + "a1" * 12


@pytest.fixture
def recipe(rig):
    """Returns the recipe under a heading as the plugin `recipe`, which must never fail."""

    def load(heading):
        (code,) = examples(SECTIONS[heading], "python")
        exec(code, vars(module := ModuleType("recipe")))
        return module

    yield load
    assert rig.events(PluginFailed) == []


@pytest.fixture
def folder(rig):
    (folder := rig.folder / "data" / "plugins" / "recipe").mkdir(parents=True)
    return folder


async def eventually(condition):
    """No event tells of a service's work on its files."""
    with anyio.fail_after(20):
        while not condition():
            await anyio.sleep(0.01)


def test_every_recipe_is_run_below_and_uses_public_names():

    assert {*re.findall(r'recipe\("(.*?)"\)', Path(__file__).read_text())} == {*SECTIONS}
    assert {*re.findall(r"(?:from|import) (host_core\S*)", page("cookbook"))} == {"host_core"}


async def test_the_redactor(rig, recipe, chat):
    await rig.start(chat, plugins=[recipe("A redactor")], send_tools=[SEND_ROW])
    await rig.turn(chat, "a", reply(f"Use {KEY}.", call("chat--send", to="b", text=KEY)))
    await rig.host.control.speak("b", f"Not {KEY}")
    assert chat.posts == [("a", "Use [redacted]."), ("b", "Not [redacted]")]
    assert chat.calls("send") == [{"to": "b", "text": "[redacted]"}]


async def test_the_wake_happens_once_for_each_file(rig, recipe, folder, chat):
    async def drop(name):
        (folder / "new").write_text("The build failed.")
        (folder / "new").rename(path := folder / name)
        await eventually(lambda: not path.exists())
        await rig.settle()

    plugins = [recipe("A wake on an outside event")]
    settings = {"recipe": {"server": "chat", "channel": "b", "poll_seconds": 0.01}}
    rig.model.will("I will look.", "Again?")
    await rig.start(chat, plugins=plugins, settings=settings)
    await drop("7.txt")
    await rig.stop()
    await rig.start(chat, plugins=plugins, settings=settings)
    await drop("7.txt")  # As if the host had died before the file was deleted.
    assert chat.posts == [("b", "I will look.")]
    await drop("8.txt")
    assert re.findall(r"(\S+): The build failed", rig.model.seen()) == ["7.txt", "8.txt"]


async def test_the_line_in_the_context(rig, recipe, folder, chat):
    await rig.start(chat, plugins=[recipe("A line added to the context")])
    for name in "Bo", "Bo", "Cy":
        (folder / "on-call.txt").write_text(name)
        await rig.turn(chat, "a", "Yes.")
    assert re.findall(r"On call today: (\w+)", rig.model.seen()) == ["Bo", "Cy"]
    (folder / "on-call.txt").unlink()
    await rig.turn(chat, "a", "Nobody.")
    assert "no longer applies" in rig.model.seen()


async def test_the_event_counter(rig, recipe, folder, chat):
    def counts():
        path = folder / "counts.json"
        return json.loads(path.read_text()) if path.exists() else {}

    await rig.start(chat, plugins=[recipe("An event counter")])
    for text in "One.", "Two.":
        usage = Usage(input_tokens=100, output_tokens=5)
        await rig.turn(chat, "a", ModelReply((Text(text),), usage=usage))
    await eventually(lambda: counts().get("turn:ended") == 2)
    expected = {"server:connected": 1, Posted.name: 2, "tokens": 210, "gaps": 0}
    assert expected.items() <= counts().items()
