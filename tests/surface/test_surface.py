"""What programs and settings files may rely on is what `surface.txt` says.

That file may gain a line, and a signature in it may gain an optional parameter at its end. Any
other change to it breaks someone. Run this module as a script to write it again.
"""

import inspect
import re
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from types import UnionType
from typing import Literal, Union, get_args, get_origin

import attrs
import click

from host_core import hookspecs
from host_core.cli import main
from host_core.config.sections import PluginChoice, Sections
from host_core.testing import fixtures
from host_core.values.tools import Channels, Drafts

PINNED = Path(__file__).with_name("surface.txt")
MODULES = "host_core", "host_core.providers", "host_core.testing", "send_tool_specs"
MADE_BY_THE_HOST = "ChannelRegistry", "Config", "SendTable"
PLUGINS = "anthropic discord eidoverse openai scripts semantic slack telegram"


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


def of_settings(path, kind):
    for field in attrs.fields(kind):
        name, default = f"{path}{field.name}", field.default
        is_made = isinstance(default, attrs.Factory)
        yield f"setting {name}" + (
            ", required" if default is attrs.NOTHING else "" if is_made else f" = {default!r}"
        )
        yield from literals(f"setting {name}", field.type)
        for inner in filter(attrs.has, (field.type, *get_args(field.type))):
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
    for family in getattr(plugin, "mcpl_families", list)():
        yield from (f"family {family.name} has the quirk {quirk}" for quirk in family.quirks)


def surface():
    for module in map(import_module, MODULES):
        for name in module.__all__:
            yield from of_name(f"{module.__name__}.{name}", getattr(module, name))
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


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for line in sorted({*surface()})))
