"""Registers plugins with pluggy, and calls each implementation on its own.

A pluggy hook call would lose every answer when one plugin raises, and not say whose it was.
"""

import inspect
import logging
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import pluggy
from attrs import frozen

from host_core import hookspecs
from host_core.plugins.discovery import Plugin
from host_core.values.context import PluginContext
from host_core.values.errors import ConfigError
from host_core.values.events import Event, PluginFailed
from host_core.values.parsing import suggestion
from host_core.values.text import describe

log = logging.getLogger("mcpl_host.plugins")

HOOKS = tuple(name for name in vars(hookspecs) if name.startswith("mcpl_"))


@frozen
class Implementation:
    plugin: str
    hook: str
    function: Callable[..., Any]
    argument_names: tuple[str, ...]


class Manager:
    def __init__(
        self,
        plugins: Iterable[Plugin],
        context_for: Callable[[str], PluginContext],
        emit: Callable[[Event], None],
    ) -> None:
        self.plugins = tuple(plugins)
        self._context_for = context_for
        self._emit = emit
        manager = pluggy.PluginManager("mcpl_host")
        manager.add_hookspecs(hookspecs)
        for plugin in self.plugins:
            _register(manager, plugin)
        self._by_hook = {hook: self._in_order(getattr(manager.hook, hook)) for hook in HOOKS}

    def implementations(self, hook: str) -> tuple[Implementation, ...]:
        return self._by_hook[hook]

    def hooks_of(self, plugin: str) -> list[str]:
        return [hook for hook in HOOKS if any(i.plugin == plugin for i in self._by_hook[hook])]

    def call(self, implementation: Implementation, arguments: Mapping[str, object]) -> Any:
        given = {**arguments, "context": self._context_for(implementation.plugin)}
        return implementation.function(*[given[name] for name in implementation.argument_names])

    def ask(
        self,
        implementation: Implementation,
        valid: Callable[[Any], bool],
        arguments: Mapping[str, object],
    ) -> Any:
        """Calls it, and raises if it has an opinion that is not `valid`."""
        answer = self.call(implementation, arguments)
        if answer is not None and not valid(answer):
            raise TypeError(f"{answer!r:.200} is not an answer that this hook may give")
        return answer

    def collect(self, hook: str, kind: Any) -> Iterator[tuple[str, Any]]:
        """Everything that the plugins bring, each with its plugin's name."""
        for implementation in self._by_hook[hook]:
            try:
                items = list(self.call(implementation, {}) or ())
                if strays := [item for item in items if not isinstance(item, kind)]:
                    raise TypeError(f"it returned {strays[0]!r}, which is no {kind.__name__}")
            except (Exception, SystemExit) as error:
                raise stops_start_up(implementation.plugin, hook, error) from error
            yield from ((implementation.plugin, item) for item in items)

    def detach(self, implementation: Implementation) -> None:
        hook = implementation.hook
        self._by_hook[hook] = tuple(each for each in self._by_hook[hook] if each != implementation)

    def report(self, plugin: str, hook: str, error: Exception) -> str:
        message = f"plugin {plugin!r} failed in {hook}: {describe(error)}"
        log.error("%s", message, exc_info=error)
        self._emit(PluginFailed(plugin, hook, describe(error)))
        return message

    def _in_order(self, caller: pluggy.HookCaller) -> tuple[Implementation, ...]:
        names = [plugin.name for plugin in self.plugins]
        return tuple(
            Implementation(each.plugin_name, caller.name, each.function, each.argnames)
            for each in sorted(caller.get_hookimpls(), key=lambda i: names.index(i.plugin_name))
        )


def stops_start_up(plugin: str, hook: str, error: BaseException) -> ConfigError:
    if isinstance(error, ConfigError):
        return ConfigError(f"plugin {plugin!r}: {error}")
    return ConfigError(
        f"plugin {plugin!r} failed in {hook} ({describe(error)}). "
        "Repair it, or leave it out under [plugins]"
    )


def _register(manager: pluggy.PluginManager, plugin: Plugin) -> None:
    if manager.has_plugin(plugin.name) or manager.is_registered(plugin.implementation):
        raise ConfigError(
            f"plugin {plugin.name!r} is picked twice, or shares its name with another"
        )
    try:
        for name in dir(plugin.implementation):
            if not name.startswith("__"):
                _check(manager, plugin.implementation, name)
        manager.register(plugin.implementation, plugin.name)
    except Exception as error:
        raise ConfigError(f"plugin {plugin.name!r}: {error}") from error


def _check(manager: pluggy.PluginManager, plugin: object, name: str) -> None:
    """Refuses what pluggy would accept and then quietly do the wrong thing with."""
    options = manager.parse_hookimpl_opts(plugin, name)
    if options is None:
        if name.startswith("mcpl_") and inspect.isroutine(getattr(plugin, name)):
            raise TypeError(f"{name} is not marked as a hook; add @hookimpl")
        return
    hook, function = options.get("specname") or name, getattr(plugin, name)
    if hook not in HOOKS and not options.get("optionalhook"):
        raise TypeError(f"there is no hook {hook}{suggestion(hook, HOOKS)}")
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{name} is `async def`, but hooks are synchronous; write it with `def`")
    if any(options.get(key) for key in ("wrapper", "hookwrapper", "tryfirst", "trylast")):
        raise TypeError(f"{name} asks to wrap or reorder others; the operator sets the order")
    for parameter in inspect.signature(function).parameters.values():
        if parameter.default is not parameter.empty or parameter.kind == parameter.KEYWORD_ONLY:
            raise TypeError(f"{name} would never be passed `{parameter}`; make it a plain argument")
