"""What programs and settings files may rely on is what `surface.txt` says.

That file may gain a line, and a signature in it may gain an optional parameter at its end. Any
other change to it breaks someone. Run this module as a script to write it again.

The lines that start with `json` are the keys that the commands really print, for an agent whose
past has an example of everything. A new command or a new nested key needs an example there.
"""

import inspect
import json
import re
from contextlib import ExitStack, contextmanager
from functools import cache, partial
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from tempfile import TemporaryDirectory
from types import UnionType
from typing import Literal, Union, get_args, get_origin

import anyio
import attrs
import click
import pytest
import tomli_w
from anyio.from_thread import start_blocking_portal
from click.testing import CliRunner

import host_core
from host_core import Config, Host, ModelReply, Place, ServerLost, Text, Thinking, hookspecs
from host_core.cli import logs, main
from host_core.cli.group import plugins_for
from host_core.config.reading import Source
from host_core.config.sections import PluginChoice, Sections
from host_core.testing import RpcError, ScriptedModel, StandInServer, call, channel, fixtures, reply
from host_core.values import reports
from host_core.values.tools import Channels, Drafts

PINNED = Path(__file__).with_name("surface.txt")
MODULES = "host_core", "host_core.exports", "host_core.providers", "host_core.testing"
MODULES += ("send_tool_specs",)
MADE_BY_THE_HOST = "ChannelRegistry", "Config", "SendTable"
PLUGINS = (
    "anthropic console discord eidoverse media metrics notes openai schedule scripts semantic "
    "slack telegram"
)
WITH_COMMANDS = "notes", "schedule"
"""The plugins that add a command of their own name. Their READMEs list its keys."""

TOOLS = "history--", "notes--", "schedule--"
MANUAL = Path(__file__).parents[2] / "docs" / "json.md"
FREE_FORM = "arguments", "data", "details", "feature_sets", "input_schema", "raw"
"""The objects whose keys a server, a model or a plugin chooses, or that are not promised."""

BY_TOOL = "check.strangers.tools", "check.strangers.elsewhere"
"""The objects whose keys are the names of tools."""

ALWAYS_NULL = "status.approvals[].answered_by."
"""`status` lists only the requests that nobody has answered."""

REPORTS = {
    "status": host_core.Status,
    "why": host_core.Explanation,
    "context": host_core.ContextView,
}


def signature(function):
    """Without annotations, which read differently in each version of Python."""
    whole = inspect.signature(function)
    bare = [each.replace(annotation=each.empty) for each in whole.parameters.values()]
    text = str(inspect.Signature([each for each in bare if each.name != "self"]))
    text = re.sub(r"=NOTHING\b", "=...", text)
    return text + (" async" if inspect.iscoroutinefunction(function) else "")


def choices(kind):
    if get_origin(kind) is Literal:
        return list(map(repr, get_args(kind)))
    if get_origin(kind) in (Union, UnionType):
        return [name for each in get_args(kind) for name in choices(each) or [each.__name__]]
    return []


def literals(name, kind):
    return (f"{name} may be {each}" for each in choices(kind) if each.startswith("'"))


def of_class(name, kind):
    own = [each for each in kind.__mro__ if each.__module__.startswith(MODULES)]
    is_made = any("__init__" in vars(each) for each in own) and not vars(kind).get("_is_protocol")
    is_made &= kind.__name__ not in MADE_BY_THE_HOST
    bases = (each.__name__ for each in kind.__mro__[1:] if each in own or "Error" in each.__name__)
    yield f"{name}{signature(kind.__init__) if is_made else ''}"
    yield from (f"{name} extends {base}" for base in bases)
    fields = attrs.fields_dict(kind) if attrs.has(kind) else {}
    for field in fields.values():
        yield from literals(f"{name}.{field.name}", field.type)
    members = {member for each in own for member in vars(each)} - {*fields}
    for member in (each for each in members if not each.startswith("_")):
        value = getattr(kind, member)
        shown = f" = {value!r}" if isinstance(value, str) else ""
        yield f"{name}.{member}{signature(value) if inspect.isroutine(value) else shown}"


def of_name(name, value):
    if inspect.isclass(value):
        return of_class(name, value)
    if inspect.isfunction(value):
        return [name + signature(value)]
    return [name, *(f"{name} may be {each}" for each in choices(value))]


def classes_in(kind):
    return [kind] if attrs.has(kind) else [c for each in get_args(kind) for c in classes_in(each)]


def of_settings(path, kind):
    for field in attrs.fields(kind):
        name, default = f"{path}{field.name}", field.default
        is_made = isinstance(default, attrs.Factory)
        yield f"setting {name}" + (
            ", required" if default is attrs.NOTHING else "" if is_made else f" = {default!r}"
        )
        yield from literals(f"setting {name}", field.type)
        for inner in classes_in(field.type):
            yield from of_settings(f"{name}.", inner)


def of_command(name, command):
    arguments = [each for each in command.params if isinstance(each, click.Argument)]
    shown = (each.name.upper() if each.required else f"[{each.name.upper()}]" for each in arguments)
    yield " ".join((name, *shown))
    for each in command.params:
        for label in each.opts + each.secondary_opts:
            if isinstance(each, click.Option):
                yield (
                    f"{name} {label}" + " VALUE" * (not each.is_flag) + ", required" * each.required
                )
            yield from (f"{name} {label} may be {c}" for c in getattr(each.type, "choices", ()))
    for subcommand in getattr(command, "commands", {}).values():
        yield from of_command(f"{name} {subcommand.name}", subcommand)


def of_plugin(name):
    loaded = entry_points(group="mcpl_host")[name].load()
    plugin = loaded() if inspect.isclass(loaded) else loaded
    yield f"plugin {name}"
    if hasattr(plugin, "mcpl_settings"):
        yield from of_settings(f"plugins.{name}.", plugin.mcpl_settings())
    for spec in getattr(plugin, "mcpl_hookspecs", list)():
        yield f"plugin {name} declares the hook {spec.__name__}"
    for family in getattr(plugin, "mcpl_families", list)():
        yield from (f"family {family.name} has the quirk {quirk}" for quirk in family.quirks)


def of_tool(tool):
    """Permissions name tools, and scripts call them."""
    name, schema = f"tool {tool['name']}", tool["input_schema"]
    yield name
    for key in schema["properties"]:
        yield f"{name} {key}" + ", required" * (key in schema.get("required", ()))


def fields_within(path, kind, enters=attrs.has):
    """Yields the path and the type of each field of a class, and of the classes inside it."""
    for field in attrs.fields(kind):
        yield (name := f"{path}.{field.name}"), field.type
        brackets = "[]" * (get_origin(field.type) is tuple)
        for inner in filter(enters, (field.type, *get_args(field.type))):
            yield from fields_within(name + brackets, inner, enters)


def of_report(kind):
    """The classes inside a report have no public names, so their fields are pinned by path."""

    def is_nested(inner):
        return getattr(inner, "__module__", "") == reports.__name__

    for name, its_type in fields_within(f"host_core.{kind.__name__}", kind, is_nested):
        if name.count(".") > 2:
            yield name
            yield from literals(name, its_type)


class Whispers:
    @host_core.hookimpl
    def mcpl_read_message(self, message):
        if message.text.startswith("psst"):
            return attrs.evolve(message, place=attrs.evolve(message.place, audience="ann"))
        return None


class Example:
    """A running host and its servers in another thread, and its commands in this one."""

    def __init__(self, portal, stack):
        image = {"type": "image", "mimeType": "image/png", "data": "iVBORw0KGgo="}
        self.media = [{"type": "text", "text": "the hall"}, image, image | {"type": "audio"}]
        tools = {"look": {"content": self.media, "isError": True}, "send": "sent"}
        channels = [channel("a", threads=True), channel("news", direction="inbound")]
        self.chat = StandInServer("chat", channels, tools=tools)
        self.far = StandInServer("far", [channel("b")])
        self.portal, self.model, self.printed = portal, ScriptedModel(), []
        for server in self.chat, self.far:
            stack.enter_context(portal.wrap_async_context_manager(server))
        settings = {
            "model": {"provider": "scripted", "name": "m", "context_tokens": 16_000},
            "plugins": {"enable": ["scripted", "console", "discord", *WITH_COMMANDS]},
            "servers": {each.id: each.settings for each in (self.chat, self.far)},
            "send_tools": [{"name": "send", "words": ["text"], "silences": True}],
            "people": {"owner": [{"server": "chat", "author": "olga"}]},
            "permissions": [{"elsewhere": True, "action": "ask"}],
        }
        settings["model"]["price"] = {"input": 3, "output": 15}
        settings["model"]["fallbacks"] = [{"provider": "scripted", "name": "spare"}]
        Path("mcpl-host.toml").write_text(tomli_w.dumps(settings))

    @contextmanager
    def running(self):
        plugins = [self.model, Whispers(), *WITH_COMMANDS]
        self.host = Host(Config.load("mcpl-host.toml"), plugins=plugins)
        with self.portal.wrap_async_context_manager(self.host):
            self.portal.call(self.host.wait_ready)
            yield

    def run(self, name, *arguments):
        """Runs a command. Upper-case words in `name` only tell two forms of its output apart."""
        words = [word for word in name.split() if word.islower()]
        done = CliRunner().invoke(main, [*words, *arguments, "--json"], catch_exceptions=False)
        assert done.exit_code == 0, done.output
        self.printed.append((name, output := json.loads(done.stdout)))
        return output

    def hear(self, channel_id, text, **more):
        self.portal.call(partial(self.chat.hear, channel_id, text, **more))

    def turn(self, channel_id, text, *lines, **more):
        self.model.will(*lines)
        self.hear(channel_id, text, **more)
        self.portal.call(self.host.wait_idle)

    async def hang(self):
        await self.chat.hear("news", "This one has to wait.")
        await anyio.sleep_forever()

    async def get_stuck(self):
        """Leaves a turn under way, a message behind it, and a server away."""

        def refuse(params):
            raise RpcError(-32000, "down")

        events, self.far.on["initialize"] = self.host.events(), refuse
        self.model.will(self.hang)
        asked = len(self.model.requests)
        await self.chat.hear("a", "This one is never answered.")
        while len(self.model.requests) == asked:
            await anyio.sleep(0.01)
        await self.chat.hear("a", "This one waits.")
        self.far.disconnect()
        while not isinstance(await anext(events), ServerLost):
            pass
        while not ((status := await self.host.control.status()).waiting and status.troubles):
            await anyio.sleep(0.01)


def run_every_command(example):
    Path("old.json").write_text('{"mcpServers": {"s": {"command": "s", "odd": 1}}}')
    example.run("init", "--from", "old.json", "--config", "new.toml")
    example.run("check")
    example.run("plugins")
    with example.running():
        for _ in range(8):
            example.turn("a", "long " * 1500, "Noted.")
        summary = example.run("context")["summaries"][0]
        example.run("history show ID", summary)

        broken = attrs.evolve(call("chat--look"), unparsed="{")
        blocks = Thinking("scripted", {}), Text("Wait."), call("chat--look", at="x"), broken
        example.turn("news", "", ModelReply(blocks), "Ten.", content=example.media)
        example.run("context")
        example.run("why")
        example.turn("a", "psst, the hall", threadId="t")
        whisper = example.run("history search", "the hall")[0]
        example.run("history recall", "Who whispered of the hall?")
        example.run("history show")
        example.run("history show ID", whisper["id"])
        example.run("history export")

        example.turn("a", "Remind me.", reply(call("schedule--add", text="Tea.", in_seconds=9000)))
        example.run("schedule cancel", example.run("schedule list")[0]["id"])
        note = example.run("notes add", "Tea is at four.", "--server", "chat", "--channel", "a")
        example.run("notes list")
        example.run("notes delete", note["id"])

        posts = (call("channel_publish", content=text, channelId="b") for text in "123")
        example.turn("a", "Tell the others.", reply(*posts))
        answered, to_approve, to_deny = (each["id"] for each in example.run("approvals"))
        example.turn("a", f"!deny {answered}", author={"id": "olga", "name": "Olga"})
        example.run("why", "Tell the others.")

        example.portal.call(example.get_stuck)
        example.run("say", "Hello.", "--channel", "b")
        example.run("status")
        example.run("pause")
        example.run("cancel")
        example.run("reload")
        example.run("approve", to_approve)
        example.run("deny", to_deny)
        *_, first, second = example.run("drafts")
        example.run("drafts send", first["id"], "--channel", "a")
        example.run("drafts dismiss", second["id"])
        example.run("resume")
        example.run("backup")

    past = {"serverId": "chat", "channelId": "a", "timestamp": "2019-05-04", "text": "Hello."}
    Path("old.jsonl").write_text(json.dumps(past | {"authorId": "bo"}))
    example.run("history import", "old.jsonl")
    example.run("forget", "--server", "chat", "--author", "bo", "--yes")


def keys_in(path, value):
    if isinstance(value, list):
        for item in value:
            yield from keys_in(f"{path}[]", item)
    elif isinstance(value, dict):
        for key, inner in value.items():
            yield f"{path}.{key}"
            if key not in FREE_FORM and f"{path}.{key}" not in BY_TOOL:
                yield from keys_in(f"{path}.{key}", inner)


@cache
def observed():
    """Returns each command's name with what it printed, and the commands that plugins add."""
    with ExitStack() as stack:
        folder = Path(stack.enter_context(TemporaryDirectory()))
        (info := folder / "scripted-1.dist-info").mkdir()
        (info / "METADATA").write_text("Metadata-Version: 2.1\nName: scripted\nVersion: 1\n")
        (info / "entry_points.txt").write_text(
            "[mcpl_host]\nscripted = host_core.testing:ScriptedModel\n"
        )
        patch = stack.enter_context(pytest.MonkeyPatch.context())
        patch.syspath_prepend(folder)
        patch.chdir(folder)
        patch.setattr(logs, "to_stderr", lambda *_: None)  # It would change this process's logging.
        example = Example(stack.enter_context(start_blocking_portal()), stack)
        run_every_command(example)
        catalog = plugins_for(Source.from_file(Path("mcpl-host.toml")))
        return example.printed, catalog.collect("mcpl_commands", click.Command)


def json_keys():
    """Returns the path of each key that a command prints, such as `status.servers[].id`."""
    return {key for name, output in observed()[0] for key in keys_in(name, output)}


def surface():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield from of_name(f"{module.__name__}.{name}", getattr(module, name))
    for kind in *REPORTS.values(), host_core.GroupRights:
        yield from of_report(kind)
    for key in json_keys():
        yield f"plugin json {key}" if key.startswith(WITH_COMMANDS) else f"json {key}"
    printed, added_commands = observed()
    for tool in dict(printed)["context"]["tools"]:
        yield from of_tool(tool) if tool["name"].startswith(TOOLS) else ()
    for _, command in added_commands:
        yield from of_command(f"plugin command {command.name}", command)
    yield from of_class("host_core.Round.channels", Channels)
    yield from of_class("host_core.Round.drafts", Drafts)
    for name, value in vars(hookspecs).items():
        if name.startswith("mcpl_"):
            yield f"hook {name}{signature(value)}"
    for name, value in vars(fixtures).items():
        if type(value).__module__ == "_pytest.fixtures":
            yield f"fixture {name}"
    yield from of_settings("", Sections)
    yield from of_settings("plugins.", PluginChoice)
    yield from of_command("mcpl-host", main)
    for name in PLUGINS.split():
        yield from of_plugin(name)


def test_nothing_has_been_taken_away_or_changed():
    assert sorted({*PINNED.read_text().splitlines()} - {*surface()}) == []


def test_all_that_is_public_has_been_pinned():
    assert sorted({*surface()} - {*PINNED.read_text().splitlines()}) == []


def pinned_keys():
    return set(re.findall(r"(?m)^json (.*)", PINNED.read_text()))


def test_every_command_that_prints_json_has_pinned_keys():
    commands = re.findall(r"(?m)^mcpl-host (.*) --json$", PINNED.read_text())
    assert {re.match(r"[a-z ]+\b", key)[0].strip() for key in pinned_keys()} == {*commands}


@pytest.mark.parametrize("command", REPORTS)
def test_the_example_has_every_part_of_a_report(command):
    def enters(kind):  # A place is printed as one flat object.
        return attrs.has(kind) and kind is not Place

    fields = dict(fields_within(command, REPORTS[command], enters))
    places = [name for name, kind in fields.items() if Place in (kind, *get_args(kind))]
    missing = {*fields, *(f"{name}.channel_id" for name in places)} - json_keys()
    assert sorted(each for each in missing if not each.startswith(ALWAYS_NULL)) == []


def documented_keys(path, text, is_own=True):
    """Yields the path of each key in a section of the manual, and whether that is its command's.

    A link to another section, in a row or after "It prints", stands for that section's keys.
    """

    def linked(path, words):
        for anchor in (
            re.findall(r"\(#(.*?)\)", words) if path.count(".") < 4 else ()
        ):  # Blocks nest.
            heading = anchor.replace("-", ".")
            shared = re.search(rf"(?ims)^### {heading}\n(.*?)(?=^#|\Z)", MANUAL.read_text())[1]
            yield from documented_keys(path, shared, is_own=False)

    if opening := re.search(r"It prints .*", text):
        path += "[]" * ("an array" in opening[0])
        yield from linked(path, opening[0])
    for keys, rest in re.findall(r"(?m)^\| (`.*?`) \| (.*)", text):
        for key in re.findall(r"`(.*?)`", keys):
            yield f"{path}.{key}".removesuffix("[]"), is_own
            yield from linked(f"{path}.{key}", rest)


def test_the_manual_has_exactly_the_pinned_keys():
    found = {
        each
        for heading, text in re.findall(r"(?ms)^### (.*?)\n(.*?)(?=^#|\Z)", MANUAL.read_text())
        for command in re.findall(r"`(.*?)`", heading)
        for each in documented_keys(command, text)
    }
    assert sorted(pinned_keys() - {name for name, _ in found}) == []
    assert sorted({name for name, is_own in found if is_own} - pinned_keys()) == []


@pytest.mark.parametrize("name", WITH_COMMANDS)
def test_a_plugins_readme_has_the_keys_of_its_command(name):
    readme = (MANUAL.parents[1] / "plugins" / name / "README.md").read_text()
    keys = re.findall(rf"(?m)^plugin json {name} [^.\n]*\.(\w+)$", PINNED.read_text())
    assert keys
    assert [key for key in keys if f"`{key}`" not in readme] == []


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*surface()})))
