"""`check`."""

import logging
import sys
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import anyio
from attrs import asdict

from host_core.cli import logs, printing
from host_core.cli.group import exit_status
from host_core.cli.signals import until_signalled
from host_core.config import Config
from host_core.config.secrets import all_secrets
from host_core.reports.checkup import Checkup, ServerReport, check_up
from host_core.values.errors import HostError

MOST_CHANNELS = 20


def check(path: Path, *, force: bool, as_json: bool) -> None:
    config = Config.load(path)
    logs.to_stderr("text", logging.WARNING, all_secrets(config))
    with printing.progress("Trying the model and the servers"):
        found = anyio.run(until_signalled, partial(check_up, config, despite_hazards=force))
    if found is None:
        raise HostError("the check was stopped")
    printing.json(_as_json(config, found)) if as_json else _show(config, found)
    sys.exit(max(map(exit_status, found.all_failures), default=0))


def _show(config: Config, found: Checkup) -> None:
    printing.line(f"{config.source.name} is valid. Plugins: {', '.join(found.plugins) or 'none'}.")
    _remarks(found.warnings, found.failures)
    model = f"The model {config.model.name}, from {config.model.provider},"
    if found.model_failure:
        _remarks((), [f"{model} failed: {found.model_failure}"])
    else:
        printing.line(f"{model} answered in {found.model_seconds:.1f} s.")
    for report in found.servers:
        _show_server(report)
    warnings = len(found.warnings) + sum(len(each.warnings) for each in found.servers)
    printing.line(f"\nFailures: {len(found.all_failures)}. Warnings: {warnings}.")


def _show_server(report: ServerReport) -> None:
    server = report.server
    printing.line(f"\nServer {server.id}", colour="cyan")
    if report.hazard:
        printing.line(f"Left alone, since {report.hazard}. To connect anyway, add --force.")
    elif not report.failure:
        policy = server.offer.as_policy()
        facts = {
            "It is": [f"{server.known.name or 'nameless'} {server.version}".strip()],
            "Family": [server.known.family or "none"],
            "Granted": policy["effectiveCapabilities"] or ["nothing"],
            "Denied": policy["deniedCapabilities"],
            "Feature sets on": policy["enabled"],
            "Feature sets off": policy["disabled"],
            "Tools": [f"{len(server.tools)}, with {len(report.offered)} offered to the model"],
        }
        for name, values in facts.items():
            if values:
                printing.line(f"{name + ':':18}{', '.join(values)}")
        _show_tables(report)
    _remarks(report.warnings, [report.failure] if report.failure else [])


def _show_tables(report: ServerReport) -> None:
    channels = list(report.server.channels.values())
    if channels:
        more = f"; --json has the rest of {len(channels)}" if len(channels) > MOST_CHANNELS else ""
        rows = ((each.id, each.direction, each.label) for each in channels[:MOST_CHANNELS])
        printing.table(("Channel", "Direction", "Label"), rows, f"Channels{more}")
    else:
        printing.line(f"{'Channels:':18}none")
    if report.send_tools:
        sends = (
            (name, ", ".join(row.tool.words), "yes" if row.tool.silences else "no", row.source)
            for name, row in report.send_tools.items()
        )
        printing.table(("Tool", "Words", "Silences", "Row from"), sends, "Send tools")
    else:
        printing.line(f"{'Send tools:':18}none")


def _remarks(warnings: Iterable[str], failures: Iterable[object]) -> None:
    for warning in warnings:
        printing.line(f"\nWarning: {warning}", colour="yellow")
    for failure in failures:
        printing.line(f"Error: {failure}", colour="red")


def _as_json(config: Config, found: Checkup) -> object:
    return {
        "ok": not found.all_failures,
        "plugins": found.plugins,
        "errors": list(map(str, found.failures)),
        "warnings": found.warnings,
        "model": {
            "provider": config.model.provider,
            "name": config.model.name,
            "error": found.model_failure and str(found.model_failure),
            "seconds": None if found.model_failure else found.model_seconds,
        },
        "servers": list(map(_server_as_json, found.servers)),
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
            {"id": each.id, "label": each.label, "direction": each.direction}
            for each in server.channels.values()
        ],
        "tools": report.offered,
        "send_tools": [
            {**asdict(row.tool), "name": name, "source": row.source}
            for name, row in report.send_tools.items()
        ],
        "warnings": report.warnings,
    }
