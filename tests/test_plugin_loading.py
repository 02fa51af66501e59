import sys
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import pytest

from host_core import Config, ConfigError, Family, Host, HostError, Tool, hookimpl
from host_core.testing import ScriptedModel
from send_tool_specs import SendTool
from support import plugin, raising

BOARD = """
from host_core import hookimpl
from send_tool_specs import SendTool

@hookimpl
def mcpl_send_tools():
    return [SendTool("post_note", words=("body",), silences=True)]
"""


@pytest.fixture
def host(tmp_path):
    def host(*picks, **plugins):
        tables = {"model": {"provider": "scripted", "name": "m"}, "plugins": plugins}
        return Host(Config.from_mapping(tables, tmp_path), plugins=[*picks, ScriptedModel()])

    return host


def test_only_picked_plugins_are_imported(install, host):
    picked, unpicked = install("board", BOARD), install("broken", "raise SystemExit")
    host("board")
    assert (picked in sys.modules, unpicked in sys.modules) == (True, False)


@pytest.mark.parametrize(
    ("source", "problem"),
    [
        ("import nonesuch", "failed to import .*nonesuch.*reinstall it"),
        ("raise SystemExit(3)", "failed to import"),
        (BOARD.replace("return [", "raise SystemExit; ["), "failed in mcpl_send_tools"),
        (f"{BOARD}from host_core import Family; Family('z', 'zulip')", "server_names"),
        (BOARD.replace("send_tools", "send_tool"), "did you mean 'mcpl_send_tools'"),
        (BOARD.replace("def ", "async def "), "hooks are synchronous; write it with `def`"),
        (BOARD.replace("@hookimpl", ""), "add @hookimpl"),
        (BOARD.replace("@hookimpl", "@hookimpl(tryfirst=True)"), "the operator sets the order"),
        (BOARD.replace("tools()", "tools(host)"), "'host'"),
        (BOARD.replace("tools()", "tools(context=None)"), "make it a plain argument"),
        (BOARD.replace('("body",)', '"body"'), "words lists argument names"),
        (BOARD.replace("[SendTool", "[dict").replace('"post_note", ', ""), "which is no SendTool"),
    ],
)
def test_a_broken_plugin_stops_start_up_with_its_name_and_the_remedy(
    install, host, source, problem
):
    install("board", source)
    with pytest.raises(ConfigError, match=f"(?s)plugin 'board'.*{problem}"):
        host("board")


def test_a_missing_plugin_stops_start_up(host):
    with pytest.raises(ConfigError, match=r"'telegarm' is not installed.*pip.*mean 'telegram'"):
        host("telegarm")


def test_a_plugin_earlier_on_the_import_path_hides_one_of_the_same_name(install, host):
    module = install("notes", BOARD)
    host("notes")
    assert module in sys.modules


def test_two_distributions_cannot_share_a_plugin_name(install, host):
    install("board", BOARD, "one"), install("board", BOARD, "two")
    with pytest.raises(ConfigError, match="'board' comes from one and two"):
        host("board")


@pytest.mark.parametrize(
    ("hook", "first", "second"),
    [
        ("mcpl_send_tools", SendTool("x", ["a"], True), SendTool("x", ["b"], True)),
        ("mcpl_families", Family("f", ("server",)), Family("g", ("server",))),
        ("mcpl_tools", *[Tool(name="x", description="", run=raising(KeyError))] * 2),
    ],
)
def test_plugins_that_clash_are_both_named(host, hook, first, second):
    with pytest.raises(ConfigError, match="plugins 'one' and 'two'"):
        host(plugin("one", **{hook: lambda: [first]}), plugin("two", **{hook: lambda: [second]}))


def test_a_hook_of_a_later_version_can_be_marked_optional(host):
    asked = []
    later = hookimpl(optionalhook=True)(lambda: None)
    host(SimpleNamespace(mcpl_later=later, mcpl_tools=hookimpl(lambda: asked.append(True))))
    assert asked == [True]


def test_hosts_share_no_plugins_and_ask_theirs_in_the_order_given(host):
    asked = []
    one, two = (plugin(name, mcpl_tools=(lambda n: lambda: asked.append(n))(name)) for name in "12")
    host(two, one), host(one), host()
    assert asked == ["2", "1", "1"]


@dataclass
class Settings:
    limit: int = 3


def test_a_plugin_is_given_its_own_validated_settings_and_folder(host, tmp_path):
    seen = []
    mine = plugin(
        mcpl_settings=lambda: Settings,
        mcpl_tools=lambda context: seen.append((context.settings, context.data_dir)),
    )
    host(mine), host(mine, mine={"limit": 5})
    folder = tmp_path / "data" / "plugins" / "mine"
    assert seen == [(Settings(3), folder), (Settings(5), folder)]
    assert folder.is_dir()
    with pytest.raises(
        ConfigError, match=r"plugins\.mine\.limt: unknown key; did you mean 'limit'"
    ):
        host(mine, mine={"limt": 5})
    with pytest.raises(ConfigError, match=r"plugins\.mine: this plugin takes no settings"):
        host(plugin(), mine={"limit": 5})


async def test_a_built_in_plugin_can_be_disabled(rig, chat):
    await rig.start(chat, plugins=[])
    await rig.turn(chat, "a")
    await rig.stop()
    model = {"provider": "scripted", "name": "m"}
    tables = {"model": model, "plugins": {"disable": ["quiet"]}, "servers": {"s": chat.settings}}
    async with Host(Config.from_mapping(tables, rig.folder), plugins=[rig.model]) as host:
        await host.wait_ready()
        await chat.hear("a", "hi")
        await host.wait_idle()
    before, after = ({tool.name for tool in each.tools} for each in rig.model.requests)
    assert {"think", "skip_reply"} == {name for name in before - after if "--" not in name}


async def test_a_host_runs_once_and_only_inside_its_block(host):
    made = host()
    with pytest.raises(HostError, match="async with"):
        await made.drafts()
    async with made:
        assert await made.drafts() == []
    with pytest.raises(HostError, match="make a new one"):
        async with made:
            pass


@dataclass
class Uploads:
    folder: Path
    users: frozenset[str]


def test_paths_in_settings_are_relative_to_the_file_and_a_string_is_no_set(host, tmp_path):
    seen = []
    mine = plugin(
        mcpl_settings=lambda: Uploads, mcpl_tools=lambda context: seen.append(context.settings)
    )
    host(mine, mine={"folder": "files", "users": ["ann"]})
    assert seen == [Uploads(tmp_path / "files", frozenset({"ann"}))]
    with pytest.raises(ConfigError, match="users: expected a list, not a string"):
        host(mine, mine={"folder": "files", "users": "ann"})
