"""What the picked plugins bring, gathered and checked at start-up."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from contextlib import AsyncExitStack
from pathlib import Path
from typing import Any

from host_core.config.reading import Source
from host_core.config.sections import SendToolRule
from host_core.plugins import discovery
from host_core.plugins.manager import Manager, stops_start_up
from host_core.plugins.naming import offered_name
from host_core.tasks import Signal
from host_core.values.errors import ConfigError, HostError
from host_core.values.events import Event
from host_core.values.history import History
from host_core.values.model import Model, ModelProvider, ModelSettings
from host_core.values.servers import Family, LocalChannel
from host_core.values.speech import RoutingMode
from host_core.values.tools import Tool
from send_tool_specs import ConflictingRows, Row, SendTable, SendTool


class Catalog:
    def __init__(
        self,
        source: Source,
        picks: Iterable[object] | None = None,
        overrides: Iterable[SendToolRule] = (),
        emit: Callable[[Event], None] = lambda event: None,
    ) -> None:
        self.source = source
        self.history: History | None = None
        self.send_tools = SendTable()
        self.rows_changed = Signal()
        self.tools: Mapping[str, tuple[str, Tool]] = {}
        self.owners: Mapping[str, tuple[str, str]] = {}
        """The server and the tool that each offered name stands for."""
        plugins = discovery.load(source, picks)
        self._contexts = {plugin.name: _Context(plugin.name, self) for plugin in plugins}
        self.manager = Manager(plugins, self._contexts.__getitem__, emit)
        self._read_settings()

        self.families: Mapping[str, tuple[str, Family]] = self._named("mcpl_families", Family)
        self._family_by_server_name = self._claimed_server_names()
        self.send_tools = self._table(overrides)
        self.modes: Mapping[str, RoutingMode] = self._values("mcpl_routing_modes", RoutingMode)
        self.tools = self._named("mcpl_tools", Tool)
        self.models: Mapping[str, tuple[str, ModelProvider]] = self._named(
            "mcpl_models", ModelProvider
        )
        self.channels: Mapping[str, tuple[str, LocalChannel]] = self._named(
            "mcpl_channels", LocalChannel
        )
        self.services: list[tuple[str, Callable[[], Awaitable[None]]]] = list(
            self.manager.collect("mcpl_services", Callable)
        )

    @property
    def picked(self) -> list[str]:
        """Those that are not built in."""
        return [each.name for each in self.manager.plugins if each.name not in discovery.BUILT_IN]

    @property
    def family_names(self) -> set[str]:
        return {*self.families, *(r.tool.family for r in self.send_tools.rows if r.tool.family)}

    def quirks_of(self, family: str | None) -> frozenset[str]:
        found = self.families.get(family or "")
        return frozenset(found[1].quirks if found else ())

    def recognise(self, server_name: str) -> str | None:
        return self._family_by_server_name.get(server_name)

    def learn(self, server_id: str, family: str | None, declared: Iterable[SendTool]) -> None:
        self.send_tools = self.send_tools.with_server(server_id, family, declared)
        self.rows_changed.fire()

    def name_tools(self, server_id: str, tools: Iterable[str]) -> None:
        others = {name: owner for name, owner in self.owners.items() if owner[0] != server_id}
        self.owners = others | {self.offered_name(server_id, t): (server_id, t) for t in tools}
        self.send_tools = self.send_tools.with_names(self.owners)

    def offered_name(self, server_id: str, tool: str) -> str:
        return offered_name(server_id, tool, taken=f"{server_id}--{tool}" in self.tools)

    async def open_model(self, settings: ModelSettings, stack: AsyncExitStack) -> Model:
        plugin, provider = self.models[settings.provider]
        try:
            return await stack.enter_async_context(provider.open(settings))
        except ConfigError as error:
            raise ConfigError(f"{self.source.name}: {error}") from None
        except Exception as error:
            raise stops_start_up(plugin, "mcpl_models", error) from error

    def _read_settings(self) -> None:
        tables = self.source.plugin_tables()
        for implementation in self.manager.implementations("mcpl_settings"):
            name = implementation.plugin
            try:
                kind = self.manager.call(implementation, {})
                if kind is not None and not isinstance(kind, type):
                    raise TypeError(f"it returned {kind!r}, which is no class")
            except (Exception, SystemExit) as error:
                raise stops_start_up(name, "mcpl_settings", error) from error
            if kind is not None:
                table = tables.get(name, {})
                self._contexts[name].settings = self.source.parse(kind, table, f"plugins.{name}")
        for name, context in self._contexts.items():
            if tables.get(name) and context.settings is None:
                raise self.source.error(f"plugins.{name}", "this plugin takes no settings")

    def _named(self, hook: str, kind: type) -> dict[str, tuple[str, Any]]:
        found: dict[str, tuple[str, Any]] = {}
        for plugin, item in self.manager.collect(hook, kind):
            if item.name in found:
                raise _clash(found[item.name][0], plugin, f"the {kind.__name__} {item.name!r}")
            found[item.name] = plugin, item
        return found

    def _values(self, hook: str, kind: type) -> dict[str, Any]:
        return {name: item for name, (_, item) in self._named(hook, kind).items()}

    def _claimed_server_names(self) -> dict[str, str]:
        claims: dict[str, str] = {}
        for plugin, family in self.families.values():
            for name in family.server_names:
                if (first := claims.setdefault(name, family.name)) != family.name:
                    raise _clash(self.families[first][0], plugin, f"a family for {name!r}")
        return claims

    def _table(self, overrides: Iterable[SendToolRule]) -> SendTable:
        rows = (Row(tool, name) for name, tool in self.manager.collect("mcpl_send_tools", SendTool))
        try:
            return SendTable.of(rows, ((r.server, Row(r.tool, "operator")) for r in overrides))
        except ConflictingRows as error:
            raise ConfigError(f"plugins {error}. Leave one of them out") from None


def _clash(first: str, second: str, what: str) -> ConfigError:
    return ConfigError(f"plugins {first!r} and {second!r} both bring {what}. Leave one of them out")


class _Context:
    def __init__(self, plugin: str, catalog: Catalog) -> None:
        self.settings: Any = None
        self._plugin = plugin
        self._catalog = catalog

    @property
    def data_dir(self) -> Path:
        folder = self._catalog.source.data_dir() / "plugins" / self._plugin
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def send_tools(self) -> SendTable:
        return self._catalog.send_tools

    @property
    def tools(self) -> Mapping[str, Tool]:
        return {name: tool for name, (_, tool) in self._catalog.tools.items()}

    @property
    def history(self) -> History:
        if self._catalog.history is None:
            raise HostError("history can be read only while the host runs")
        return self._catalog.history
