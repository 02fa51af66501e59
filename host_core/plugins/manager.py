"""Registers plugins with pluggy, and calls their hooks by the rules in `hookspecs.py`.

pluggy finds the implementations, but the host checks and calls each one itself. A pluggy hook call
would lose every answer when one plugin raises, and would not say which plugin it was.
"""

import inspect
import logging
from collections.abc import Callable, Collection, Iterable, Mapping
from typing import Any, NamedTuple, TypeAlias

import pluggy
from attrs import frozen

from host_core import hookspecs
from host_core.hookspecs import Chain, Fallback, HookRule, Merge, OnError
from host_core.plugins.discovery import Plugin
from host_core.values.errors import ConfigError
from host_core.values.events import Event, PluginFailed
from host_core.values.parsing import suggestion
from host_core.values.text import describe_error
from host_core.values.tools import PluginContext

log = logging.getLogger("mcpl_host.plugins")

RULES: Mapping[str, HookRule] = {
    name: spec.rule for name, spec in vars(hookspecs).items() if name.startswith("mcpl_")
}

_RULE_OF_A_PLUGINS_HOOK = HookRule(Merge.EACH, OnError.ASK_NEXT)

Report: TypeAlias = Callable[[str, str, Exception], str]
"""Reports that a plugin failed in a hook, and returns a message that says so."""


@frozen
class Implementation:
    """One plugin's function for one hook."""

    plugin: str
    function: Callable[..., Any]
    argument_names: tuple[str, ...]
    is_optional: bool
    """Whether it may be for a hook that nobody has declared, in which case it is never called."""


class Answer(NamedTuple):
    """One plugin's answer. If the plugin `failed`, the value is the hook's fallback."""

    plugin: str
    value: Any
    failed: bool = False


class Manager:
    """The loaded plugins of one host."""

    def __init__(
        self,
        plugins: Iterable[Plugin],
        contexts: Mapping[str, PluginContext],
        emit: Callable[[Event], None],
    ) -> None:
        self._contexts = contexts
        self._emit = emit
        self._by_hook = _find_implementations(plugins)
        self.arguments = {name: _arguments_of(getattr(hookspecs, name)) for name in RULES}
        """The names of the arguments of every hook, including the hooks that plugins declare."""

        self._check_implementations("mcpl_hookspecs")
        self._add_hooks_of_plugins()
        for hook in self._by_hook:
            self._check_implementations(hook)

    def implementations(self, hook: str) -> tuple[Implementation, ...]:
        return self._by_hook.get(hook, ())

    def call_hook_of_a_plugin(self, hook: str, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Implements `PluginContext.call_hook`. A wrong call raises `TypeError`."""
        if hook not in (declared := self.arguments.keys() - RULES.keys()):
            raise TypeError(f"no plugin declares the hook {hook!r}{suggestion(hook, declared)}")
        if arguments.keys() != (needed := {*self.arguments[hook]} - {"context"}):
            raise TypeError(f"call {hook} with {_listed(sorted(needed))}, each by name")
        answers = self.dispatch(hook, arguments, lambda answer: answer)
        return {answer.plugin: answer.value for answer in answers}

    def dispatch(
        self,
        hook: str,
        arguments: Mapping[str, Any],
        check: Callable[[Any], Any],
        *,
        skip: Collection[str] = (),
        last: str | None = None,
        report: Report | None = None,
    ) -> list[Answer]:
        """Asks the plugins, except those in `skip`, and returns their answers in order.

        `check` returns an answer as the caller wants it, or raises if it is invalid. `last` names a
        plugin to ask after the others. Unless the hook's rule is `Merge.EACH`, the last answer is
        the result.
        """
        rule, current = RULES.get(hook, _RULE_OF_A_PLUGINS_HOOK), dict(arguments)
        answers: list[Answer] = []
        in_order = self.implementations(hook)
        for each in sorted(in_order, key=lambda each: each.plugin == last) if last else in_order:
            if each.plugin in skip:
                continue
            current["context"] = self._contexts[each.plugin]
            try:
                value = each.function(*[current[name] for name in each.argument_names])
                if value is None:
                    continue
                value = check(value)
            except (Exception, SystemExit) as error:
                if rule.on_error is OnError.STOP_STARTUP:
                    raise startup_error(each.plugin, hook, error) from error
                if isinstance(error, SystemExit):
                    raise
                message = (report or self.report)(each.plugin, hook, error)
                if isinstance(rule.on_error, Fallback):
                    fallback = rule.on_error.answer(message, arguments)
                    return [*answers, Answer(each.plugin, fallback, failed=True)]
                if rule.on_error is OnError.DETACH:
                    self._by_hook[hook] = tuple(i for i in self._by_hook[hook] if i is not each)
                continue
            answers.append(Answer(each.plugin, value))
            if isinstance(rule.merge, Chain):
                current[rule.merge.argument] = value
            elif rule.merge is Merge.FIRST or (rule.merge is Merge.VETO and value is False):
                break
        return answers

    def report(self, plugin: str, hook: str, error: Exception) -> str:
        """Logs a plugin's failure and emits `PluginFailed`. Returns the message."""
        message = f"plugin {plugin!r} failed in {hook}: {describe_error(error)}"
        log.error("%s", message, exc_info=error)
        self._emit(PluginFailed(plugin, hook, describe_error(error)))
        return message

    def _add_hooks_of_plugins(self) -> None:
        declared_by: dict[str, str] = {}
        for plugin, specs, _ in self.dispatch("mcpl_hookspecs", {}, _checked_specs):
            for spec in specs:
                if (first := declared_by.setdefault(name := spec.__name__, plugin)) != plugin:
                    raise clash(first, plugin, f"the hook {name}")
                self.arguments[name] = tuple(dict.fromkeys((*_arguments_of(spec), "context")))

    def _check_implementations(self, hook: str) -> None:
        """Refuses an implementation of an unknown hook, or one that takes an unknown argument."""
        offered = self.arguments.get(hook)
        for each in self.implementations(hook):
            if offered is None and not each.is_optional:
                hint = suggestion(hook, self.arguments, list_all=False) or "."
                raise ConfigError(
                    f"plugin {each.plugin!r}: there is no hook {hook}{hint} If another plugin "
                    "declares it, enable that one, or use @hookimpl(optionalhook=True)"
                )
            if offered is not None and (unknown := {*each.argument_names} - {*offered}):
                raise ConfigError(
                    f"plugin {each.plugin!r}: {hook} has no argument {min(unknown)!r}. It is given "
                    f"{_listed(offered)}{suggestion(min(unknown), offered, list_all=False)}"
                )


def clash(first: str, second: str, what: str) -> ConfigError:
    """Returns the error for two plugins that contribute the same thing."""
    return ConfigError(f"plugins {first!r} and {second!r} both bring {what}. Leave one of them out")


def startup_error(plugin: str, hook: str, error: BaseException) -> ConfigError:
    """Returns the error with which a plugin's failure stops the host from starting."""
    if isinstance(error, ConfigError):
        return ConfigError(f"plugin {plugin!r}: {error}")
    return ConfigError(
        f"plugin {plugin!r} failed in {hook} ({describe_error(error)}). "
        "Repair it, or leave it out under [plugins]"
    )


def _arguments_of(spec: Callable[..., object]) -> tuple[str, ...]:
    return tuple(inspect.signature(spec).parameters)


def _listed(arguments: Iterable[str]) -> str:
    return ", ".join(arguments) or "no arguments"


def _checked_specs(specs: Any) -> list[Any]:
    found: list[Any] = list(specs) if isinstance(specs, Iterable) else [None]
    if not all(map(inspect.isroutine, found)):
        raise TypeError(f"it returned {specs!r}. Return a list of functions, one for each hook")
    for name in (spec.__name__ for spec in found):
        if name.startswith("mcpl_"):
            raise TypeError(f"{name} starts with mcpl_, which is kept for the host's own hooks")
    return found


def _find_implementations(plugins: Iterable[Plugin]) -> dict[str, tuple[Implementation, ...]]:
    """Returns each hook's implementations in the order of `plugins`. pluggy's is the reverse."""
    manager, order = pluggy.PluginManager("mcpl_host"), []
    for plugin in plugins:
        _register(manager, plugin)
        order.append(plugin.name)
    return {
        hook: tuple(
            Implementation(each.plugin_name, each.function, each.argnames, each.optionalhook)
            for each in sorted(caller.get_hookimpls(), key=lambda e: order.index(e.plugin_name))
        )
        for hook, caller in vars(manager.hook).items()
    }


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
    """Refuses the mistakes in a hook that pluggy would accept and then silently mishandle."""
    options = manager.parse_hookimpl_opts(plugin, name)
    if options is None:
        if name.startswith("mcpl_") and inspect.isroutine(getattr(plugin, name)):
            raise TypeError(f"{name} is not marked as a hook; add @hookimpl")
        return
    function = getattr(plugin, name)
    if inspect.iscoroutinefunction(function) or inspect.isasyncgenfunction(function):
        raise TypeError(f"{name} is `async def`, but hooks are synchronous; write it with `def`")
    if any(options.get(key) for key in ("wrapper", "hookwrapper", "tryfirst", "trylast")):
        raise TypeError(f"{name} asks to wrap or reorder others; the operator sets the order")
    for parameter in inspect.signature(function).parameters.values():
        if parameter.default is not parameter.empty or parameter.kind == parameter.KEYWORD_ONLY:
            raise TypeError(f"{name} would never be passed `{parameter}`; make it a plain argument")
