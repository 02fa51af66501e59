"""Gathers and checks what the plugins contribute: settings, families, tools, models and more."""

import hashlib
import inspect
import json
import re
from collections.abc import Awaitable, Callable, Iterable, Iterator, Mapping
from contextlib import AsyncExitStack, contextmanager, suppress
from datetime import datetime, tzinfo
from functools import cached_property, lru_cache, partial
from pathlib import Path
from typing import Any, TypeVar

from host_core.clock import SYSTEM_CLOCK
from host_core.config import CurrentConfig
from host_core.config.reading import Source
from host_core.config.sections import SendToolRule
from host_core.plugins import discovery
from host_core.plugins.manager import Manager, Report, clash, startup_error
from host_core.tasks import Signal
from host_core.values.control import Control
from host_core.values.errors import ConfigError, HostError
from host_core.values.events import Event
from host_core.values.history import History, HistoryTools
from host_core.values.memory import Converter, Eraser, Ranker
from host_core.values.model import TOOL_NAME, Model, ModelProvider, ModelSettings
from host_core.values.servers import Family, LocalChannel
from host_core.values.speech import RoutingMode
from host_core.values.tools import Tool
from host_core.values.turns import CurrentTurn, NoteSource, TurnInfo, new_current_turn
from send_tool_specs import ConflictingRows, Row, SendTable, SendTool

T = TypeVar("T")


class Catalog:
    """Everything that the plugins of one host contribute.

    It is gathered at start-up, and a mistake or a clash raises `ConfigError`. The mappings give
    each item with the name of its plugin. Only the send-tool table and the names of servers' tools
    change afterwards, as servers say who they are and what they offer.

    `control_for` returns the `Control` for the plugin with a given name. `current` is None outside
    a host.
    """

    def __init__(
        self,
        source: Source,
        control_for: Callable[[str], Control],
        picks: Iterable[object] | None = None,
        overrides: Iterable[SendToolRule] = (),
        emit: Callable[[Event], None] = lambda event: None,
        current_turn: CurrentTurn | None = None,
        current: CurrentConfig | None = None,
    ) -> None:
        self.current = current
        self.source = source
        self.current_turn = current_turn or new_current_turn()
        self.plugins = discovery.load(source, picks)
        contexts = {p.name: _Context(p.name, self, control_for(p.name)) for p in self.plugins}
        self.manager = Manager(self.plugins, contexts, emit)
        self.report: Report = self.manager.report
        self._history: History | None = None
        self._settings_classes = self.manager.dispatch(
            "mcpl_settings", {}, partial(_instance, type)
        )
        self.settings = self.read_settings(source)

        # A plugin's context shows these two, even to a hook that runs before they are gathered.
        self.send_tools = SendTable()
        self.tools: Mapping[str, tuple[str, Tool]] = {}

        self.families = self._by_name("mcpl_families", Family)
        self._family_by_server_name = self._claimed_server_names()
        self._servers: dict[str, tuple[str | None, tuple[SendTool, ...]]] = {}
        rows = [Row(tool, name) for name, tool in self.collect("mcpl_send_tools", SendTool)]
        self.send_tools = _table(rows, overrides)
        self.send_tools_changed = Signal()
        modes = self._by_name("mcpl_routing_modes", RoutingMode)
        self.modes = {name: mode for name, (_, mode) in modes.items()}
        self.tools = self._by_name("mcpl_tools", Tool)
        named = self.manager.dispatch("mcpl_history_tools", {}, partial(_instance, HistoryTools))
        self.history_tools: HistoryTools | None = named[-1].value if named else None
        self.notes = self._by_name("mcpl_notes", NoteSource)
        self.models = self._by_name("mcpl_models", ModelProvider)
        self.channels = self._by_name("mcpl_channels", LocalChannel)
        self.services: list[tuple[str, Callable[[], Awaitable[None]]]] = self.collect(
            "mcpl_services", Callable
        )
        self.converters = self._by_name("mcpl_converters", Converter)
        self.rankers: list[tuple[str, Ranker]] = self.collect("mcpl_rankers", Callable)
        self.erasers: list[tuple[str, Eraser]] = self.collect("mcpl_erasers", Callable)
        self.server_tools: Mapping[str, tuple[str, str]] = {}
        """For each name that the model is offered, the server and its own name for the tool."""

    @property
    def picked(self) -> list[str]:
        """The names of the plugins that are not built in."""
        return [each.name for each in self.plugins if each.name not in discovery.BUILT_IN]

    @property
    def family_names(self) -> set[str]:
        """The declared families, and those that only a send tool names."""
        return {*self.families, *(r.tool.family for r in self.send_tools.rows if r.tool.family)}

    @property
    def history(self) -> History:
        if self._history is None:
            raise HostError("history can be read only while the host runs")
        return self._history

    @contextmanager
    def serving_history(self, history: History) -> Iterator[None]:
        """Lets plugins read history during this block. They are loaded before the store opens."""
        self._history = history
        try:
            yield
        finally:
            self._history = None

    def collect(self, hook: str, kind: Any) -> list[tuple[str, Any]]:
        """Returns every item that plugins contribute through a hook, with its plugin's name."""

        def check(items: Iterable[object]) -> list[object]:
            if items and not isinstance(items, Iterable):
                raise TypeError(f"it returned {items!r:.200}. Return a list of {kind.__name__}")
            return [_instance(kind, item) for item in items or ()]

        answers = self.manager.dispatch(hook, {}, check)
        return [(answer.plugin, item) for answer in answers for item in answer.value]

    def hooks_of(self, plugin: str) -> list[str]:
        hooks, implemented = self.manager.arguments, self.manager.implementations
        return [hook for hook in hooks if any(each.plugin == plugin for each in implemented(hook))]

    def fingerprint_of(self, hook: str) -> str:
        """Returns a hash that changes whenever a hook's answers might.

        It covers each implementing plugin's version and settings. It covers the source file too,
        because a plugin under development keeps its version.
        """
        versions = {plugin.name: plugin.version for plugin in self.plugins}
        tables = self.source.plugin_tables()
        identities = [
            (each.plugin, versions[each.plugin], _source_of(each.function), tables.get(each.plugin))
            for each in self.manager.implementations(hook)
        ]
        return hashlib.sha256(ascii(identities).encode()).hexdigest()[:16]

    def quirks_of(self, family: str | None) -> frozenset[str]:
        found = self.families.get(family or "")
        return frozenset(found[1].quirks if found else ())

    def family_of(self, server_name: str) -> str | None:
        """Returns the family that claims the name which a server gives in its handshake."""
        return self._family_by_server_name.get(server_name)

    def add_server(self, server_id: str, family: str | None, declared: Iterable[SendTool]) -> None:
        """Updates the send-tool table with a server's family and the send tools it declares."""
        self._servers[server_id] = known = family, tuple(declared)
        self.send_tools = self.send_tools.with_server(server_id, *known)
        self.send_tools_changed.fire()

    def replace_overrides(self, overrides: Iterable[SendToolRule]) -> None:
        """Rebuilds the send-tool table with other `[[send_tools]]` rules."""
        table = _table(self.send_tools.rows, overrides).with_names(self.server_tools)
        for server_id, known in self._servers.items():
            table = table.with_server(server_id, *known)
        self.send_tools = table
        self.send_tools_changed.fire()

    def name_tools(self, server_id: str, tools: Iterable[str]) -> None:
        """Replaces a server's tools in `server_tools`."""
        others = {name: of for name, of in self.server_tools.items() if of[0] != server_id}
        named = {self.offered_name(server_id, tool): (server_id, tool) for tool in tools}
        self.server_tools = others | named
        self.send_tools = self.send_tools.with_names(self.server_tools)

    def offered_name(self, server_id: str, tool: str) -> str:
        return _offered_name(server_id, tool, taken=f"{server_id}--{tool}" in self.tools)

    async def open_model(self, key: str, settings: ModelSettings, stack: AsyncExitStack) -> Model:
        """Opens a model until `stack` closes. `key` names its table in errors."""
        plugin, provider = self.models[settings.provider]
        try:
            return await stack.enter_async_context(provider.open(settings))
        except ConfigError as error:
            where = "" if key == "model" else f"{key}: "  # A provider's errors speak of `model`.
            raise ConfigError(f"{self.source.name}: {where}{error}") from None
        except Exception as error:
            raise startup_error(plugin, "mcpl_models", error) from error

    def read_settings(self, source: Source) -> dict[str, Any]:
        """Validates each `[plugins.NAME]` table against the class that its plugin gives."""
        tables, settings = source.plugin_tables(), {}
        for name, kind, _ in self._settings_classes:
            settings[name] = source.parse(kind, tables.get(name, {}), f"plugins.{name}")
        for plugin in self.plugins:
            if tables.get(plugin.name) and plugin.name not in settings:
                raise source.error(f"plugins.{plugin.name}", "this plugin takes no settings")
        return settings

    def _by_name(self, hook: str, kind: type[T]) -> Mapping[str, tuple[str, T]]:
        found: dict[str, tuple[str, T]] = {}
        for plugin, item in self.collect(hook, kind):
            if item.name in found:
                raise clash(found[item.name][0], plugin, f"the {kind.__name__} {item.name!r}")
            found[item.name] = plugin, item
        return found

    def _claimed_server_names(self) -> dict[str, str]:
        claims: dict[str, str] = {}
        for plugin, family in self.families.values():
            for name in family.server_names:
                if (first := claims.setdefault(name, family.name)) != family.name:
                    raise clash(self.families[first][0], plugin, f"a family for {name!r}")
        return claims


def _table(rows: Iterable[Row], overrides: Iterable[SendToolRule]) -> SendTable:
    try:
        return SendTable.of(rows, ((r.server, Row(r.tool, "operator")) for r in overrides))
    except ConflictingRows as error:
        raise ConfigError(f"plugins {error}. Leave one of them out") from None


def _instance(kind: Any, value: object) -> object:
    if not isinstance(value, kind):
        expected = "class" if kind is type else kind.__name__
        raise TypeError(f"it returned {value!r}, which is no {expected}")
    return value


def _source_of(function: Callable[..., object]) -> bytes:
    """Returns a function's line number and the text of its file, as far as they can be read."""
    function, source = inspect.unwrap(function), b""
    with suppress(AttributeError, OSError):
        source = b"%d" % function.__code__.co_firstlineno
        source += Path(function.__code__.co_filename).read_bytes()
    return source


class _Context:
    """Implements `PluginContext` for one plugin."""

    def __init__(self, plugin: str, catalog: Catalog, control: Control) -> None:
        self.control = control
        self._plugin = plugin
        self._catalog = catalog
        self._source = catalog.source

    @property
    def settings(self) -> Any:
        return self._catalog.settings.get(self._plugin)

    @property
    def data_dir(self) -> Path:
        if not (folder := self._folder).is_dir():
            for each in folder.parent.parent, folder.parent, folder:
                each.mkdir(mode=0o700, parents=True, exist_ok=True)
        return folder

    @cached_property
    def _folder(self) -> Path:
        return self._source.data_dir() / "plugins" / self._plugin

    @property
    def send_tools(self) -> SendTable:
        return self._catalog.send_tools

    @property
    def tools(self) -> Mapping[str, Tool]:
        return {name: tool for name, (_, tool) in self._catalog.tools.items()}

    @property
    def history(self) -> History:
        return self._catalog.history

    @property
    def turn(self) -> TurnInfo | None:
        return self._catalog.current_turn.get()

    @property
    def timezone(self) -> tzinfo:
        from tzlocal import get_localzone

        current = self._catalog.current
        agent = current.config.agent if current else self._source.agent("timezone")
        return agent.zone or get_localzone()

    def now(self) -> datetime:
        current = self._catalog.current
        return (current.config.clock if current else SYSTEM_CLOCK).utc()

    def call_hook(self, name: str, /, **arguments: Any) -> Mapping[str, Any]:
        return self._catalog.manager.call_hook_of_a_plugin(name, arguments)


@lru_cache(maxsize=4096)
def _offered_name(server_id: str, tool: str, *, taken: bool = False) -> str:
    """Returns the name under which the model is offered a server's tool.

    That is `SERVER--TOOL` if model APIs accept it, no other server and tool could spell it, and no
    host tool has `taken` it. Otherwise it is a cleaned form with a hash at the end.
    """
    name = f"{server_id}--{tool}"
    splits_one_way = name.index("--") == len(server_id)
    if splits_one_way and not taken and re.fullmatch(TOOL_NAME, name):
        return name
    digest = hashlib.sha256(json.dumps([server_id, tool]).encode()).hexdigest()[:8]
    prefix, bare = (re.sub(r"[^a-zA-Z0-9_-]", "_", part) for part in (server_id[:20], tool))
    return f"{f'{prefix}--{bare}'[:55]}_{digest}"
