"""Tries the model and every server, as a host with these settings would meet them."""

import time
from collections.abc import Mapping
from contextlib import AsyncExitStack

import anyio
from attrs import define, field, frozen

from host_core.config import Config
from host_core.config.secrets import all_secrets
from host_core.history import servers as stored
from host_core.history.store import in_memory, peek
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.reports import findings
from host_core.reports.visit import Visit
from host_core.servers.connecting import configured
from host_core.servers.memory import ChannelMemory
from host_core.servers.recognition import recognise
from host_core.servers.registry import Registry
from host_core.servers.server import Server
from host_core.tasks import foreign
from host_core.tools.toolbox import Toolbox
from host_core.validation import require_room, validate
from host_core.values.content import Text
from host_core.values.errors import ConfigError, HostError, ModelError
from host_core.values.model import Message, ModelRequest
from host_core.values.text import describe, redacted
from send_tool_specs import Row

MODEL_SECONDS = 120

_GREETING = ModelRequest(
    system="This is a test of the connection.",
    messages=(Message("user", (Text("Reply with the one word: ready"),)),),
    purpose="check",
)


@frozen(kw_only=True)
class ServerReport:
    """It was not visited if there is a `hazard`."""

    server: Server
    failure: str | None = None
    hazard: str | None = None
    send_tools: Mapping[str, Row] = field(factory=dict)
    warnings: list[str] = field(factory=list)

    @property
    def offered(self) -> list[str]:
        permits = self.server.permissions.permits_tool
        return [tool.name for tool in self.server.tools if permits(tool.name)]


@define(kw_only=True)
class Checkup:
    """`failures` are those of the settings and the store. A `ConfigError` is a wrong setting."""

    plugins: list[str]
    warnings: list[str]
    failures: list[HostError] = field(factory=list)
    model_seconds: float = 0
    model_failure: HostError | None = None
    servers: list[ServerReport] = field(factory=list)

    @property
    def all_failures(self) -> list[HostError]:
        of_servers = (HostError(each.failure) for each in self.servers if each.failure)
        return [*self.failures, *filter(None, [self.model_failure]), *of_servers]


async def check_up(config: Config, *, despite_hazards: bool) -> Checkup:
    catalog = Catalog(config.source, None, config.send_tools)
    found = Checkup(plugins=catalog.picked, warnings=validate(config, catalog))
    servers, hooks = configured(config), Hooks(catalog)
    hazards = _recall(config, catalog, servers, found)
    async with in_memory() as forgetful, anyio.create_task_group() as tasks:
        registry = Registry(servers, ChannelMemory(forgetful))
        visits = {
            name: Visit(server, registry, catalog, hooks)
            for name, server in servers.items()
            if despite_hazards or not hazards.get(name)
        }
        tasks.start_soon(_try_the_model, config, catalog, found)
        for visit in visits.values():
            tasks.start_soon(visit.make)
    found.servers = [
        _report(visits[name], config, catalog, hooks)
        if name in visits
        else ServerReport(server=server, hazard=hazards[name])
        for name, server in servers.items()
    ]
    try:
        require_room(config, catalog, Toolbox(catalog, servers.values()))
    except ConfigError as error:
        found.failures.append(error)
    return found


def _recall(
    config: Config, catalog: Catalog, servers: Mapping[str, Server], found: Checkup
) -> dict[str, str]:
    """The hazard of connecting to each server that the agent has been on before."""
    known: Mapping[str, stored.KnownServer] = {}
    try:
        known = peek(config.data_dir, stored.known) or {}
    except HostError as error:
        found.failures.append(error)
    for name, server in servers.items():
        recognise(catalog, server, known.get(name, server.known))
    return {
        name: _hazard(server.known, catalog) for name, server in servers.items() if name in known
    }


def _hazard(known: stored.KnownServer, catalog: Catalog) -> str:
    if known.ignores_grant:
        return "it keeps to no grant, and sends what is due to whoever connects"
    _, family = catalog.families.get(known.family or "", ("", None))
    return family.connection_hazard if family and known.name else ""


async def _try_the_model(config: Config, catalog: Catalog, found: Checkup) -> None:
    seconds = min(config.model.timeout_seconds, MODEL_SECONDS)
    try:
        async with AsyncExitStack() as stack:
            model, began = await catalog.open_model(config.model, stack), time.monotonic()
            with anyio.fail_after(seconds), foreign():
                await model.respond(_GREETING)
            found.model_seconds = time.monotonic() - began
    except ConfigError as error:
        found.model_failure = error
    except TimeoutError:
        found.model_failure = HostError(f"no answer within {seconds:g} s")
    except Exception as error:
        cause = str(error) if isinstance(error, ModelError) else describe(error)
        found.model_failure = HostError(redacted(cause, all_secrets(config)))


def _report(visit: Visit, config: Config, catalog: Catalog, hooks: Hooks) -> ServerReport:
    server, table = visit.server, catalog.send_tools
    warnings = [line.removeprefix(f"{server.id}: ") for line in visit.warnings]
    warnings += findings.of_unasked(visit.unasked)
    if hazard := _hazard(server.known, catalog):
        warnings.append(f"connecting to it is not harmless, since {hazard}")
    if visit.failure:
        return ServerReport(server=server, failure=visit.failure, warnings=warnings)
    warnings += findings.of_waking(server, config.wake, hooks)
    warnings += findings.of_rows(server, table, config.send_tools)
    warnings += findings.of_lookalikes(server)
    rows = {tool.name: row for tool in server.tools if (row := table.find(tool.name, server.id))}
    return ServerReport(server=server, send_tools=rows, warnings=warnings)
