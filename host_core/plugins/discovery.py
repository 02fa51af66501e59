"""Chooses the plugins to load, and imports them. A plugin that is not enabled is never imported."""

from collections.abc import Callable, Iterable, Mapping
from functools import cache
from importlib import import_module
from importlib.metadata import EntryPoint, entry_points, version
from types import ModuleType

from attrs import frozen

from host_core.config.reading import Source
from host_core.values.errors import ConfigError
from host_core.values.parsing import suggestion
from host_core.values.text import describe_error

HOST_VERSION = version("mcpl-host")
GROUP = "mcpl_host"
BUILT_IN = ("routing", "silencing", "waking", "rendering", "channels", "drafts", "quiet", "history")


@frozen
class Plugin:
    """A loaded plugin. `implementation` is the module or object that has its hooks."""

    name: str
    version: str | None
    implementation: object


def installed() -> Mapping[str, list[EntryPoint]]:
    """Returns the installed plugins' entry points by name.

    As with modules, the first folder on the import path that has a name hides the later ones. Two
    distributions in that folder may still claim the name.
    """
    found: dict[str, list[EntryPoint]] = {}
    for entry in entry_points(group=GROUP):
        rivals = found.setdefault(entry.name, [])
        if not rivals or _folder_of(rivals[0]) == _folder_of(entry):
            rivals.append(entry)
    return found


def _folder_of(entry: EntryPoint) -> str:
    return str(entry.dist.locate_file("")) if entry.dist else ""


def enabled_names(source: Source) -> list[str]:
    """Returns the names of the plugins that the settings enable."""
    choice = source.plugin_choice()
    names = sorted(installed()) if choice.enable is None else choice.enable
    return [name for name in names if name not in choice.disable]


def load(source: Source, picks: Iterable[object] | None = None) -> list[Plugin]:
    """Returns the plugins in the order in which they are asked, the built-in ones last.

    `picks`, each a name or an object, replace the plugins that the settings enable.
    """
    if isinstance(picks, str):
        raise TypeError(f"plugins is a list: write [{picks!r}]")
    available, disabled = cache(installed), source.plugin_choice().disable
    plugins: list[Plugin] = []
    for pick in enabled_names(source) if picks is None else picks:
        if not isinstance(pick, str):
            plugins.append(Plugin(_name_of(pick), None, pick))
        elif pick not in BUILT_IN and all(pick != plugin.name for plugin in plugins):
            plugins.append(_load(pick, _entry_point(source, pick, available())))
    plugins += [
        Plugin(name, HOST_VERSION, import_module(f"host_core.builtin.{name}"))
        for name in BUILT_IN
        if name not in disabled
    ]
    _check_named(source, plugins, available)
    return plugins


def check_names(source: Source, loaded: Iterable[Plugin]) -> None:
    """Raises `ConfigError` if the settings name a plugin that is neither loaded nor installed."""
    available, names = cache(installed), {*BUILT_IN, *(each.name for each in loaded)}
    for name in enabled_names(source):
        if name not in names:
            _entry_point(source, name, available())
    _check_named(source, loaded, available)


def _check_named(
    source: Source, loaded: Iterable[Plugin], available: Callable[[], Iterable[str]]
) -> None:
    """Checks the names in `plugins.disable`, and those of the `[plugins.NAME]` tables."""
    named = [("plugins.disable", name) for name in source.plugin_choice().disable]
    for key, name in named + [(f"plugins.{name}", name) for name in source.plugin_tables()]:
        if name not in (known := {*available(), *BUILT_IN, *(each.name for each in loaded)}):
            raise source.unknown(key, name, "plugin", known)


def _name_of(plugin: object) -> str:
    if isinstance(plugin, type):
        raise ConfigError(f"plugin {plugin.__name__!r} is a class: pass an instance of it")
    default = plugin.__name__ if isinstance(plugin, ModuleType) else type(plugin).__name__
    return name if isinstance(name := getattr(plugin, "name", None), str) else default


def _entry_point(
    source: Source, name: str, available: Mapping[str, list[EntryPoint]]
) -> EntryPoint:
    if name not in available:
        raise source.error(
            "plugins.enable",
            f"the plugin {name!r} is not installed. Install its distribution with pip, "
            f"or take it off the list{suggestion(name, available)}",
        )
    entry, *rivals = available[name]
    if rivals:
        owners = sorted(each.dist.name for each in available[name] if each.dist)
        raise ConfigError(f"plugin {name!r} comes from {' and '.join(owners)}: uninstall one")
    return entry


def _load(name: str, entry: EntryPoint) -> Plugin:
    try:
        loaded = entry.load()
        implementation = loaded() if isinstance(loaded, type) else loaded
    except (Exception, SystemExit) as error:
        raise ConfigError(
            f"plugin {name!r} failed to import ({describe_error(error)}). "
            "Repair or reinstall it, or leave it out under [plugins]"
        ) from error
    return Plugin(name, entry.dist.version if entry.dist else None, implementation)
