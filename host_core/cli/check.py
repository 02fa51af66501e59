"""`mcpl-host check`: tries the settings, store, servers and models as a real host would.

It stores nothing, posts nothing and accepts no messages. In order, this module runs the checks,
probes a server, and prints the report. `warnings.py` looks for likely mistakes in the settings,
and `strangers.py` at the permissions.
"""

import logging
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import AsyncExitStack, suppress
from functools import partial
from pathlib import Path

import anyio
from attrs import asdict, define, evolve, field, frozen

from host_core.access.people import People
from host_core.cli import logs, output, strangers
from host_core.cli.group import exit_status, plugins_for
from host_core.cli.signals import run_until_signal
from host_core.cli.strangers import StrangersRights
from host_core.cli.warnings import (
    about_channels,
    about_circles,
    about_read_tools,
    about_send_tool_rows,
    about_undeclared_send_tools,
    about_waking,
)
from host_core.config import Config, CurrentConfig
from host_core.config.secrets import all_secrets
from host_core.context.prompts import probe as probe_request
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.servers.connection import Connection
from host_core.servers.inbound import ChannelIntake
from host_core.servers.privacy import PrivacyRegistry
from host_core.servers.registry import ServerRegistry
from host_core.servers.server import Server
from host_core.servers.supervisor import configured_server, connect_once
from host_core.servers.tools import recognise
from host_core.store import integrity, labels, schema
from host_core.store import servers as stored
from host_core.store.database import Db, in_memory, is_in_use, peek
from host_core.tasks import background
from host_core.turns.model import describe_left_out, open_client
from host_core.turns.tools import OfferedTools
from host_core.turns.waking import WakeRules
from host_core.validation import require_context_fits, validate
from host_core.values.capabilities import INCOMING, PUSH, REGISTER
from host_core.values.content import body_of
from host_core.values.errors import ConfigError, HostError, ModelError
from host_core.values.model import ModelSettings
from host_core.values.parsing import Invalid
from host_core.values.places import Channel, Destination, Privacy, Room
from host_core.values.text import describe_error, redacted
from host_core.wire import shapes
from host_core.wire.errors import UNAVAILABLE, ExpectedRefusal, unknown_method
from host_core.wire.links import Link
from host_core.wire.peer import Call
from host_core.wire.shapes import read_content
from send_tool_specs import Row

MODEL_SECONDS = 120
"""The longest to wait for the model's reply, if its own timeout is longer."""

CHANNEL_WAIT_SECONDS = 3
"""How long to wait for channels. Some servers register them only after logging in to a platform."""

MAX_CHANNELS_SHOWN = 20
MAX_MESSAGES_SHOWN = 20

_ONLY_A_CHECK = "This connection is only a check, and takes no messages"
_HOST_IS_RUNNING = "a host is running, and a second connection could take messages meant for it"


@frozen(kw_only=True)
class ServerReport:
    """What the check found out about one server.

    `hazard` is set only if the server was skipped, and says why connecting could lose messages.
    """

    server: Server
    failure: str | None = None
    hazard: str | None = None
    send_tools: Mapping[str, Row] = field(factory=dict)
    circles: Mapping[str, str] = field(factory=dict)
    """The circle of each channel, by the channel's id."""

    is_open_to_strangers: bool = False
    warnings: list[str] = field(factory=list)


@define
class ModelReport:
    """How long one model took to answer, or why it did not."""

    settings: ModelSettings
    seconds: float = 0
    failure: HostError | None = None


@define(kw_only=True)
class CheckReport:
    """Everything that the check found.

    `failures` holds only those of the settings and the store. Failures are kept as errors because
    their type decides the exit status: a `ConfigError` means a wrong setting.
    """

    plugins: list[str]
    warnings: list[str]
    failures: list[HostError] = field(factory=list)
    models: dict[str, ModelReport] = field(factory=dict)
    servers: list[ServerReport] = field(factory=list)
    strangers: StrangersRights = field(init=False)

    @property
    def all_failures(self) -> list[HostError]:
        of_servers = (HostError(each.failure) for each in self.servers if each.failure)
        return [
            *self.failures,
            *(m.failure for m in self.models.values() if m.failure),
            *of_servers,
        ]


def check(path: Path, *, force: bool, as_json: bool) -> None:
    config = Config.load(path)
    logs.to_stderr("text", logging.WARNING, all_secrets(config))
    with output.progress("Trying the model and the servers"):
        result = anyio.run(run_until_signal, partial(_run_checks, config, force=force))
    if result is None:
        raise HostError("the check was stopped")
    if as_json:
        output.json(_as_json(result))
    else:
        _print_report(config, result)
    sys.exit(max(map(exit_status, result.all_failures), default=0))


async def _run_checks(config: Config, *, force: bool) -> CheckReport:
    """Tries the servers, and then the models with their tools.

    Only `force` probes a server with a hazard.
    """
    catalog = plugins_for(config.source, config.send_tools)
    result = CheckReport(plugins=catalog.picked, warnings=validate(config, catalog))
    logged = {name: _WarningCollector() for name in config.servers}
    servers = {
        name: configured_server(
            config, catalog, name, logger=logged[name], omitted_capabilities=(INCOMING, PUSH)
        )
        for name in config.servers
    }
    hooks, current = Hooks(catalog), CurrentConfig(config)
    waking = WakeRules(current, hooks, people := People(current, catalog))
    hazards = _known_hazards(config, catalog, servers, result)
    async with in_memory() as scratch_store, anyio.create_task_group() as tasks:
        registry = ServerRegistry(servers, scratch_store)
        privacy = PrivacyRegistry(current, hooks, scratch_store, _known_privacy(config))
        probes = {
            name: ServerProbe(server, registry, privacy, catalog, hooks)
            for name, server in servers.items()
            if force or not hazards.get(name)
        }
        tasks.start_soon(_check_store, config, result)
        for probe in probes.values():
            tasks.start_soon(probe.run)
    result.servers = [
        _server_report(probes[name], logged[name].lines, config, catalog, waking)
        if name in probes
        else ServerReport(server=server, hazard=hazards[name])
        for name, server in servers.items()
    ]
    channels = _known_channels(config, result.servers)
    result.warnings += about_channels(config, channels)
    result.warnings += about_circles(config, privacy, channels)
    rights = result.strangers = strangers.strangers_rights(config, people, catalog, registry)
    has_all = not any(each.failure or each.hazard for each in result.servers)
    result.warnings += strangers.about_rules(config, rights, knows_all_tools=has_all)
    if any(each.is_open_to_strangers or each.hazard for each in result.servers):
        result.warnings += strangers.about_strangers(config, rights)
    tools = OfferedTools(catalog, servers.values())
    try:
        require_context_fits(config, catalog, tools)
    except ConfigError as error:
        result.failures.append(error)
    async with anyio.create_task_group() as tasks:
        for key, settings in config.models.items():
            result.models[key] = ModelReport(settings)
            tasks.start_soon(_check_model, config, key, catalog, tools, result)
    return result


async def _check_store(config: Config, result: CheckReport) -> None:
    """Reads every page of the store, unless it has already proved impossible to open."""
    try:
        if not result.failures:
            await anyio.to_thread.run_sync(
                integrity.verify, config.data_dir, abandon_on_cancel=True
            )
    except HostError as error:
        result.failures.append(error)


def _known_channels(config: Config, reports: Sequence[ServerReport]) -> dict[str, list[Channel]]:
    """Returns each server's channels: those that it has just listed, and then any stored ones.

    Some servers list a direct message or a thread only once it is in use.
    """
    channels = {
        each.server.id: list(each.server.channels.values())
        for each in reports
        if not (each.failure or each.hazard)
    }
    with suppress(HostError):  # The check of the store reports why it cannot be read.
        for channel in peek(config.data_dir, _stored_channels) or ():
            channels.setdefault(channel.server_id, []).append(channel)
    return channels


def _known_privacy(config: Config) -> dict[Destination, Privacy]:
    with suppress(HostError):  # The check of the store reports why it cannot be read.
        return peek(config.data_dir, labels.all_privacy) or {}
    return {}


def _stored_channels(db: Db) -> list[Channel]:
    schema.require_readable(db)
    return [*(channel for channel, _ in stored.last_channels(db)), *stored.named_channels(db)]


def _known_hazards(
    config: Config, catalog: Catalog, servers: Mapping[str, Server], result: CheckReport
) -> dict[str, str]:
    """Returns the hazard of connecting to each server, as far as it is known.

    It also gives each server what the store knows of it, and adds a failure to `result` if the
    store cannot be read.
    """
    known: Mapping[str, stored.KnownServer] = {}
    try:
        known = peek(config.data_dir, stored.known) or {}
    except HostError as error:
        result.failures.append(error)
    for name, server in servers.items():
        recognise(catalog, server, known.get(name, server.known))
    if is_in_use(config.data_dir):
        return dict.fromkeys(servers, _HOST_IS_RUNNING)
    return {
        name: _connection_hazard(server.known, catalog)
        for name, server in servers.items()
        if name in known
    }


def _connection_hazard(known: stored.KnownServer, catalog: Catalog) -> str:
    """Returns why connecting to a server could lose messages, or "" if it is harmless."""
    if known.ignores_grant:
        return "it keeps to no grant, and sends what is due to whoever connects"
    _, family = catalog.families.get(known.family or "", ("", None))
    return family.connection_hazard if family and known.name else ""


async def _check_model(
    config: Config, key: str, catalog: Catalog, tools: OfferedTools, result: CheckReport
) -> None:
    """Sends one model a short request with the real tools, and records in `result` how it went."""
    report, secrets = result.models[key], all_secrets(config)
    seconds = min(report.settings.timeout_seconds, MODEL_SECONDS)
    request = evolve(probe_request(), purpose="check")
    try:
        async with AsyncExitStack() as stack:
            client, began = await open_client(config, key, catalog, stack), config.clock.monotonic()
            with anyio.fail_after(seconds):
                reply = await client.with_accepted_tools(
                    tools, lambda accepted: client.ask(evolve(request, tools=tuple(accepted)))
                )
            report.seconds = config.clock.monotonic() - began
            warnings = describe_left_out(client.label, client.left_out)
            warnings += [f"{client.label}: {reply.warning}"] if reply.warning else []
            result.warnings += (redacted(each, secrets) for each in warnings)
    except ConfigError as error:
        report.failure = error
    except TimeoutError:
        report.failure = HostError(f"no answer within {seconds:g} s")
    except Exception as error:
        cause = str(error) if isinstance(error, ModelError) else describe_error(error)
        report.failure = HostError(redacted(cause, secrets))


@define
class ServerProbe:
    """Connects to a server just long enough to see what it offers, and accepts no messages.

    After `run`, `server` has the tools, channels and offer that a running host would see.
    """

    server: Server
    _registry: ServerRegistry
    privacy: PrivacyRegistry
    _catalog: Catalog
    _hooks: Hooks
    failure: str | None = field(default=None, init=False)
    refused: list[str] = field(factory=list, init=False)
    """The text of each message that the server sent although its grant did not allow it."""

    async def run(self) -> None:
        self.failure = (await connect_once(self.server, self._run_connection))[0] or None

    async def _run_connection(self, link: Link) -> str:
        """Does the handshake and waits for channels. Returns why the link ended early, or ""."""
        server, ready, scope = self.server, anyio.Event(), anyio.CancelScope()
        connection = Connection(
            server, link, self._handle, self._hooks, partial(recognise, self._catalog)
        )

        async def disconnect_when_done() -> None:
            await ready.wait()
            with anyio.move_on_after(CHANNEL_WAIT_SECONDS if REGISTER in server.grant else 0):
                await self._registry.wait_for_channels(server)
            scope.cancel()

        async with background(disconnect_when_done):
            with scope:
                return await connection.run(ready.set, lambda change: None)
        return ""

    def _handle(self, server: Server, call: Call) -> object:
        """Answers a request from the server: registers its channels, but refuses its messages."""
        intake = ChannelIntake(self._registry, self._hooks, self.privacy)
        match call.method:
            case "ping":
                return {}
            case "channels/register" | "channels/changed":
                server.grant.require(REGISTER)
                if call.method == "channels/register":
                    return intake.register(server, call)
                return intake.change(server, call)
            case "channels/incoming" | "push/event":
                self.refused += _message_texts(call.params)
                raise ExpectedRefusal(UNAVAILABLE, _ONLY_A_CHECK, {"refusal": "unavailable"})
        raise unknown_method(call.method)


def _message_texts(params: object) -> Iterator[str]:
    """Yields the text of each valid message in a `channels/incoming` or `push/event` request."""
    batch = shapes.member(params, "messages")
    for message in batch if isinstance(batch, list) else [shapes.member(params, "payload")]:
        with suppress(Invalid):
            yield body_of(read_content(shapes.member(message, "content")))


class _WarningCollector(logging.Logger):
    """A logger for one server that collects, once each, the warnings that a host would log."""

    def __init__(self) -> None:
        super().__init__("check", logging.WARNING)
        self.lines: list[str] = []

    def handle(self, record: logging.LogRecord) -> None:
        if (line := vars(record)["server_line"]) not in self.lines:
            self.lines.append(line)


def _server_report(
    probe: ServerProbe, logged: Sequence[str], config: Config, catalog: Catalog, waking: WakeRules
) -> ServerReport:
    server, table = probe.server, catalog.send_tools
    warnings = list(logged)
    warnings += _refused_message_warnings(probe.refused)
    if hazard := _connection_hazard(server.known, catalog):
        warnings.append(f"connecting to it is not harmless, since {hazard}")
    if probe.failure:
        return ServerReport(server=server, failure=probe.failure, warnings=warnings)
    warnings += (of_waking := list(about_waking(server, config.wake, waking)))
    warnings += about_send_tool_rows(server, table, config.send_tools)
    warnings += about_undeclared_send_tools(server)
    warnings += about_read_tools(server, probe.privacy, config.read_tools)
    circles = {
        each: str(probe.privacy.circle_of(Room(server.id, each))) for each in server.channels
    }
    rows = {tool.name: row for tool in server.tools if (row := table.find(tool.name, server.id))}
    return ServerReport(
        server=server,
        send_tools=rows,
        circles=circles,
        warnings=warnings,
        is_open_to_strangers=bool(of_waking),
    )


def _refused_message_warnings(texts: Sequence[str]) -> Iterator[str]:
    if texts:
        shown = "".join(f"\n{text!r:.500}" for text in texts[:MAX_MESSAGES_SHOWN])
        yield (
            f"it sent messages though it was not granted to ({len(texts)} in all). They were "
            f"refused and not stored, and not every server sends them again:{shown}"
        )


def _print_report(config: Config, result: CheckReport) -> None:
    output.line(f"{config.source.name} is valid. Plugins: {', '.join(result.plugins) or 'none'}.")
    _print_problems(result.warnings, result.failures)
    for key, model in result.models.items():
        role = "model" if key == "model" else "fallback"
        name = f"The {role} {model.settings.name}, from {model.settings.provider},"
        if model.failure:
            _print_problems((), [f"{name} failed: {model.failure}"])
        else:
            output.line(f"{name} answered in {model.seconds:.1f} s.")
    for report in result.servers:
        _print_server(report)
    if result.servers:
        strangers.print_rights(result.strangers)
        for report in (each for each in result.servers if each.failure or each.hazard):
            output.line(f"That leaves out the tools of {report.server.id}, which were not listed.")
    warnings = len(result.warnings) + sum(len(each.warnings) for each in result.servers)
    output.line(f"\nFailures: {len(result.all_failures)}. Warnings: {warnings}.")


def _print_server(report: ServerReport) -> None:
    server = report.server
    output.line(f"\nServer {server.id}", colour="cyan")
    if report.hazard:
        output.line(f"Left alone, since {report.hazard}. To connect anyway, add --force.")
    elif not report.failure:
        policy = server.offer.as_policy()
        facts = {
            "It is": [f"{server.known.name or 'nameless'} {server.version}".strip()],
            "Family": [server.known.family or "none"],
            "Granted": policy["effectiveCapabilities"] or ["nothing"],
            "Denied": policy["deniedCapabilities"],
            "Feature sets on": policy["enabled"],
            "Feature sets off": policy["disabled"],
            "Tools": [
                f"{len(server.tools)}, with {len(server.offered_tools)} offered to the model"
            ],
        }
        for name, values in facts.items():
            if values:
                output.line(f"{name + ':':18}{', '.join(values)}")
        _print_server_tables(report)
    _print_problems(report.warnings, [report.failure] if report.failure else [])


def _print_server_tables(report: ServerReport) -> None:
    channels = list(report.server.channels.values())
    if channels:
        shown = channels[:MAX_CHANNELS_SHOWN]
        more = f"; --json has the rest of {len(channels)}" if len(shown) < len(channels) else ""
        rows = ((each.id, each.direction, each.label, report.circles[each.id]) for each in shown)
        output.table(("Channel", "Direction", "Label", "Circle"), rows, f"Channels{more}")
    else:
        output.line(f"{'Channels:':18}none")
    if report.send_tools:
        sends = (
            (name, ", ".join(row.tool.words), "yes" if row.tool.silences else "no", row.source)
            for name, row in report.send_tools.items()
        )
        output.table(("Tool", "Words", "Silences", "Row from"), sends, "Send tools")
    else:
        output.line(f"{'Send tools:':18}none")


def _print_problems(warnings: Iterable[str], failures: Iterable[object]) -> None:
    for warning in warnings:
        output.line(f"\nWarning: {warning}", colour="yellow")
    for failure in failures:
        output.line(f"Error: {failure}", colour="red")


def _as_json(result: CheckReport) -> object:
    model, *fallbacks = map(_model_as_json, result.models.values())
    return {
        "ok": not result.all_failures,
        "plugins": result.plugins,
        "errors": list(map(str, result.failures)),
        "warnings": result.warnings,
        "model": model,
        "fallbacks": fallbacks,
        "servers": list(map(_server_as_json, result.servers)),
        "strangers": {"tools": result.strangers.tools, "elsewhere": result.strangers.elsewhere},
    }


def _model_as_json(report: ModelReport) -> object:
    return {
        "provider": report.settings.provider,
        "name": report.settings.name,
        "error": report.failure and str(report.failure),
        "seconds": None if report.failure else report.seconds,
    }


def _server_as_json(report: ServerReport) -> object:
    server, policy = report.server, report.server.offer.as_policy()
    return {
        "id": server.id,
        "error": report.failure,
        "skipped": report.hazard,
        "name": server.known.name,
        "version": server.version,
        "family": server.known.family,
        "granted": policy["effectiveCapabilities"],
        "denied": policy["deniedCapabilities"],
        "feature_sets": dict(server.offer.enabled),
        "channels": [
            {
                "id": each.id,
                "label": each.label,
                "direction": each.direction,
                "circle": report.circles.get(each.id),
            }
            for each in server.channels.values()
        ],
        "tools": [tool.name for tool in report.server.offered_tools],
        "send_tools": [
            {**asdict(row.tool), "name": name, "source": row.source}
            for name, row in report.send_tools.items()
        ],
        "warnings": report.warnings,
    }
