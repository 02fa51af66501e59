"""The manual's examples run, and it leaves nothing out."""

import html
import re
import subprocess
import sys
import tomllib
from importlib import import_module
from pathlib import Path

import anyio
import attrs
import pytest

import host_core
from host_core import (
    Act,
    Config,
    Control,
    Delivery,
    Erasure,
    Event,
    EventPage,
    EventRecord,
    Host,
    PastMessage,
    PluginContext,
    ReloadResult,
    Round,
    TurnInfo,
    hookspecs,
)
from host_core.cli import main
from host_core.testing import Rig, ScriptedModel, StandInServer, channel
from support import examples, page

ROOT = Path(__file__).parent.parent
ZULIP = ROOT / "docs" / "zulip"
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("plugins/*/*.md"))]
PAGES.append(ZULIP / "README.md")


def anchors(path):
    headings = re.findall(r"(?m)^##+ (.*)", path.read_text())
    return {re.sub(r"[^\w -]", "", each).lower().replace(" ", "-") for each in headings}


@pytest.mark.parametrize("path", PAGES, ids=lambda path: str(path.relative_to(ROOT)))
def test_links_lead_somewhere_and_settings_load(path, monkeypatch, tmp_path, install):
    text = path.read_text()
    if "[servers.zulip]" in text:  # The guide's example is not installed for development.
        monkeypatch.syspath_prepend(ZULIP)
        install("zulip", "from mcpl_host_zulip import *")
    prose = re.sub("```.*?```|`[^`]*`", "", text, flags=re.DOTALL)
    for link, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)", prose):
        assert (target := path.parent / (link or path.name)).exists(), link
        assert not anchor or anchor in anchors(target), anchor
    for example in examples(text, "toml"):
        for variable in re.findall(r"\$\{(\w+)", example):
            monkeypatch.setenv(variable, "set")
        tables = {"model": {"provider": "openai", "name": "m"}} | tomllib.loads(example)
        Host(Config.from_mapping(tables, tmp_path))


def test_every_hook_event_setting_and_command_is_documented(tmp_path):
    tables = {
        "model": {"provider": "p", "name": "m"},
        "servers": {"s": {"command": ["x"]}},
        "wake": [{"action": "now"}],
        "people": {"owner": [{"server": "s", "author": "1"}]},
        "permissions": [{"action": "ask"}],
    }
    config = Config.from_mapping(tables, tmp_path)
    sections = config.agent, config.model, config.plugins, config.speech, config.wake[0]
    sections += config.privacy, *config.people["owner"], *config.permissions
    public = [getattr(host_core, name) for name in host_core.__all__]
    names = {
        "plugins": [name for name in vars(hookspecs) if name.startswith("mcpl_")],
        "embedding": [each.name for each in public if getattr(each, "__base__", None) is Event],
        "commands": list(main.commands),
        "configuration": [
            k for each in (*sections, config.servers["s"]) for k in attrs.asdict(each)
        ],
    }
    assert all(names.values())
    assert [n for topic in names for n in names[topic] if f"`{n}`" not in page(topic)] == []


@pytest.mark.parametrize(
    ("topic", "kinds"),
    [
        ("control", [Control, EventPage, EventRecord, ReloadResult]),
        ("embedding", [Host, Delivery]),
        ("plugins", [PluginContext, Round, TurnInfo, Act, PastMessage, Erasure, Rig]),
    ],
)
def test_every_member_has_a_row(topic, kinds):
    first_cells = " ".join(re.findall(r"(?m)^\| (.*?) \|", page(topic)))
    members = {name for kind in kinds for name in vars(kind) if not name.startswith("_")}
    assert sorted(members - {*re.findall(r"[`.](\w+)[`(]", first_cells)}) == []


def test_the_guide_names_members_that_the_test_kit_has(tmp_path):
    for each in Rig(tmp_path), ScriptedModel(), StandInServer("s"):
        rows = page("plugins").split(f"| Member of `{type(each).__name__}`")[1].split("\n\n")[0]
        named = re.findall(r"`(\w+)[`(]", " ".join(re.findall(r"(?m)^\| (.*?) \|", rows)))
        assert named
        assert {*named} - {*dir(each), *type(each).__annotations__} == set()


async def test_the_example_of_a_control_client(rig, monkeypatch):
    printed = []
    scope = {"print": printed.append}
    exec(examples(page("control"), "python")[0], scope)
    monkeypatch.chdir(rig.folder)
    Path("mcpl-host.toml").write_text("[servers.chat]")
    await scope["report_build"](7)  # With no host.
    rig.model.will("I will look.")
    await rig.start(chat := StandInServer("chat", [channel("general")]))
    await rig.settle()
    await scope["report_build"](7)  # Through the socket, with a key that is spent.
    await rig.settle()
    assert (printed, chat.posts) == ([1, 0], [("general", "I will look.")])
    assert rig.model.seen().count("Build 7 has failed.") == 1


async def test_the_example_for_embedders(tmp_path, monkeypatch, chat, scripted_model):
    printed, done = [], anyio.Event()
    scope = {"print": lambda *words: (printed.extend(map(str, words)), done.set())}
    exec(examples(page("embedding"), "python")[0], scope)
    monkeypatch.chdir(tmp_path)
    scripted_model.will("hello")
    async with chat, anyio.create_task_group() as tasks:
        settings = f'servers.s.url = "{chat.settings["url"]}"\n'
        Path("mcpl-host.toml").write_text(
            settings + 'model = { provider = "scripted", name = "m" }'
        )
        tasks.start_soon(scope["serve"], scripted_model)
        await chat.until(lambda: chat.sent("channels/open"))
        await chat.hear("a", "hi")
        await done.wait()
        tasks.cancel_scope.cancel()
    assert printed == ["delivered", "channel 'a' on server 's'", "hello"]


@pytest.mark.slow
def test_the_demo_and_its_picture(tmp_path, monkeypatch):
    monkeypatch.setenv("COLUMNS", "90")
    demo = [sys.executable, ROOT / "examples" / "demo.py", tmp_path / "demo.svg"]
    shown = subprocess.check_output(demo, text=True)
    pictures = (each / "demo.svg" for each in (tmp_path, ROOT / "docs"))
    drawn, kept = (re.findall(r">([^<]+)</text>", each.read_text()) for each in pictures)
    varying = re.compile(r"(request|!approve|!deny)\s\w{6}\b|\d{4}-[\d-]+\s[\d:]+")
    drawn, kept = (varying.sub("", html.unescape("".join(each))).split() for each in (drawn, kept))
    assert drawn == kept != []
    assert re.findall(r"(?m)^  (#\S+|Bo) +wren: (.*)", shown) == [
        ("#general", "Let me look."),
        ("#general", "Friday at 7."),
        ("Bo", "Yes, bring the cake."),
        ("#general", "Then we need another hall."),
        ("Bo", "Not a word."),
        ("#general", "I know of none."),
        ("#general", "I have asked Olga."),
        ("#general", "Olga agreed, so #news is gone."),
    ]
    assert re.findall(r"(?m)^  checked +(.*)", shown) == [
        "The secret is in the model's request. Search results that have it: 1.",
        "The secret is not in the model's request. Search results that have it: 0.",
        "Calls of delete_channel that reached Discord: 0.",
        "Calls of delete_channel that reached Discord: 1.",
    ]
    assert "the model is scripted" in shown


def test_the_trace_of_a_message_names_code_that_exists():
    trace = page("architecture").split("## One message")[1].split("Along the way")[0]
    steps = re.findall(r"(?ms)^\d+\. \[`(\S+)`\](.*?)(?=^\d+\. |\Z)", trace)
    assert len(steps) > 10
    for path, text in steps:
        module = import_module(f"host_core.{path.removesuffix('.py').replace('/', '.')}")
        named = re.findall(r"`([A-Z]\w+)\.(\w+)`", text)
        assert named
        assert [name for name in named if not hasattr(getattr(module, name[0]), name[1])] == []
