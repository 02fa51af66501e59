"""Gives a running host new settings, without a restart.

Everything that can fail is done first: the settings are checked, and any new model is opened. The
change itself is then made between turns, all at once, so no turn sees a mixture of old and new.
"""

import logging
from collections.abc import Callable, Iterator, Mapping
from functools import partial

import anyio
from attrs import asdict, define, evolve, field

from host_core.circles import CircleRules
from host_core.config import Config, CurrentConfig
from host_core.config.secrets import all_secrets
from host_core.config.sections import CommandRule
from host_core.health import Health
from host_core.plugins import discovery
from host_core.plugins.catalog import Catalog
from host_core.servers.privacy import PrivacyRegistry
from host_core.servers.registry import ServerRegistry
from host_core.servers.supervisor import Supervisor, reporting_server
from host_core.servers.tools import recognise
from host_core.tasks import EventBus, Shutdown
from host_core.turns.failover import Failover
from host_core.turns.model import ModelClient, OpenModels
from host_core.turns.scheduler import Scheduler
from host_core.turns.spending import Meter
from host_core.turns.tools import OfferedTools
from host_core.validation import require_context_fits, validate
from host_core.values.control import ReloadResult
from host_core.values.errors import ConfigError, HostError
from host_core.values.events import Reloaded

log = logging.getLogger("mcpl_host.config")


@define(kw_only=True)
class Reloader:
    """Reloads one host. `secrets` are those that the host hides, and gain the new ones."""

    _current: CurrentConfig
    _secrets: set[str]
    _catalog: Catalog
    _open_models: OpenModels
    _clients: Mapping[str, ModelClient]
    """The models of the latest settings that were accepted, by their keys in the file."""

    _models: Failover
    _meter: Meter
    _registry: ServerRegistry
    _privacy: PrivacyRegistry
    _supervisor: Supervisor
    _scheduler: Scheduler
    _health: Health
    _shutdown: Shutdown
    _events: EventBus
    _started_with: Config = field(init=False)
    _accepted: Config = field(init=False)
    """The latest settings that were accepted. They are ahead of `_current` during a turn."""

    _lock: anyio.Lock = field(factory=anyio.Lock, init=False)

    def __attrs_post_init__(self) -> None:
        self._started_with = self._accepted = self._current.config

    async def reload_file(self) -> ReloadResult:
        if (path := self._accepted.source.path) is None:
            raise HostError("the host's settings came from no file. Give new ones to Host.reload")
        return await self._reload(partial(Config.load, path))

    async def reload(self, config: Config) -> ReloadResult:
        return await self._reload(lambda: config)

    async def _reload(self, read: Callable[[], Config]) -> ReloadResult:
        async with self._lock:
            try:
                wanted = read()
                self._secrets |= all_secrets(wanted)
                config, needs_restart = self._without_what_needs_a_restart(wanted)
                warnings = self._check(config)
                clients = await self._open_models.for_settings(config, self._clients)
            except ConfigError as error:
                log.error("the settings were not reloaded: %s", error)
                raise
            changed = tuple(_differences(_by_key(self._accepted), _by_key(config)))
            retired = {*self._clients.values()} - {*clients.values()}
            self._accepted, self._clients = config, clients
            is_pending = self._scheduler.is_in_a_turn
            applied = self._scheduler.between_turns(
                partial(self._apply, config, clients, retired, changed)
            )
        for warning in warnings:
            log.warning("%s", warning)
        if needs_restart:
            log.warning("these settings change only at a restart: %s", ", ".join(needs_restart))
        if not is_pending:
            await applied.wait()
        return ReloadResult(
            changed=changed, needs_restart=needs_restart, warnings=warnings, is_pending=is_pending
        )

    def _without_what_needs_a_restart(self, wanted: Config) -> tuple[Config, tuple[str, ...]]:
        """Returns the settings to apply, and the keys of the changes that must wait for a restart.

        The store's folder, the plugins and their settings are fixed at start-up. So is the agent's
        name, by which servers and the search index know it.
        """
        first = self._started_with
        added_by_a_command = (rule for rule in first.wake if isinstance(rule, CommandRule))
        config = evolve(
            wanted,
            agent=evolve(wanted.agent, name=first.agent.name, data_dir=first.agent.data_dir),
            wake=(*added_by_a_command, *wanted.wake),
            clock=first.clock,
        )
        return config, tuple(_differences(_fixed_by_key(first), _fixed_by_key(wanted)))

    def _check(self, config: Config) -> tuple[str, ...]:
        """Raises `ConfigError` for a mistake, and returns warnings."""
        discovery.check_names(config.source, self._catalog.plugins)
        self._catalog.read_settings(config.source)
        try:
            warnings = validate(config, self._catalog)
        except ConfigError as error:
            if config.plugins == self._started_with.plugins:
                raise
            raise ConfigError(
                f"{error}\nIf this needs a plugin that you have just enabled, restart the host"
            ) from None
        servers = self._registry.servers.values()
        staying = (each for each in servers if each.settings == config.servers.get(each.id))
        require_context_fits(config, self._catalog, OfferedTools(self._catalog, staying))
        return tuple(warnings)

    async def _apply(
        self,
        config: Config,
        clients: Mapping[str, ModelClient],
        retired: set[ModelClient],
        changed: tuple[str, ...],
    ) -> None:
        old = self._current.config
        # A server that the host had given up on gets another try, since its cause may be mended.
        ending = [
            name
            for name, was in old.servers.items()
            if was != config.servers.get(name) or self._registry.servers[name].is_abandoned
        ]
        if ending:
            await self._shutdown.wait_for_answers()
            await self._supervisor.disconnect(ending, "a reload changed its settings")

        # Nothing below waits, so no other task sees half of the change.
        self._current.config = config
        if CircleRules.of(config).digest != CircleRules.of(old).digest:
            self._privacy.use_new_rules()
        if config.send_tools != old.send_tools:
            self._catalog.replace_overrides(config.send_tools)
            for server in self._registry.servers.values():
                recognise(self._catalog, server, server.known)
        for name in old.servers.keys() - config.servers.keys():
            self._supervisor.remove(name)
        for name in (each for each in config.servers if each in ending or each not in old.servers):
            server = reporting_server(config, self._catalog, self._health, self._shutdown, name)
            self._supervisor.add(server)
        self._health.set_sender(config.agent.name if config.agent.alerts else None)
        self._models.use(list(clients.values()))
        for client in retired:
            client.retire()
        if config.agent != old.agent:
            self._meter.report()
        log.info("the settings are reloaded: %s", ", ".join(changed) or "nothing has changed")
        self._events.emit(Reloaded(changed))


def _by_key(config: Config) -> dict[str, object]:
    """Returns the settings that a reload can change, under the keys by which it reports them."""
    tables = {name: getattr(config, name) for name in ("agent", "model", "speech", "privacy")}
    return {
        **{
            f"{name}.{key}": value
            for name, table in tables.items()
            for key, value in asdict(table, recurse=False).items()
        },
        "model.fallbacks": config.fallbacks,
        "model.cooldown_seconds": config.cooldown_seconds,
        **{f"servers.{name}": settings for name, settings in config.servers.items()},
        "wake": config.wake,
        "send_tools": config.send_tools,
        "circles": config.circles,
        "read_tools": config.read_tools,
        "people": config.people,
        "permissions": config.permissions,
    }


def _fixed_by_key(config: Config) -> dict[str, object]:
    """Returns the settings that only a restart can change, under their keys."""
    tables = config.source.plugin_tables()
    return {
        "agent.name": config.agent.name,
        "agent.data_dir": config.data_dir,
        "plugins.enable": config.plugins.enable,
        "plugins.disable": config.plugins.disable,
        **{f"plugins.{name}": table for name, table in tables.items() if table},
    }


def _differences(old: Mapping[str, object], new: Mapping[str, object]) -> Iterator[str]:
    return (key for key in {**old, **new} if old.get(key) != new.get(key))
