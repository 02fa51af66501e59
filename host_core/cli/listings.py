"""`plugins` and `drafts`. Both only read, so they work beside a running host."""

import json
from collections.abc import Iterable, Sequence
from pathlib import Path

import click
from attrs import asdict
from rich.console import Console
from rich.table import Column, Table
from rich.text import Text

from host_core.config.reading import Source
from host_core.history import drafts as stored_drafts
from host_core.history.store import peek
from host_core.plugins import discovery
from host_core.plugins.catalog import Catalog
from host_core.values.places import Place
from host_core.values.text import printable
from send_tool_specs import SendTool


def plugins(source: Source, *, as_json: bool) -> None:
    catalog = Catalog(source)
    versions = {plugin.name: plugin.version for plugin in catalog.manager.plugins}
    picked = set(versions)
    for name, (entry, *_) in sorted(discovery.installed().items()):
        versions.setdefault(name, entry.dist.version if entry.dist else None)
    hooks = catalog.manager.hooks_of

    def sends(name: str) -> list[SendTool]:
        return [row.tool for row in catalog.send_tools.rows if row.source == name]

    if as_json:
        return _print_json(
            {
                "name": name,
                "version": version,
                "picked": name in picked,
                "built_in": name in discovery.BUILT_IN,
                "hooks": hooks(name),
                "send_tools": [asdict(tool) for tool in sends(name)],
            }
            for name, version in versions.items()
        )
    return _print_table(
        ("Plugin", "Version", "Hooks", "Send tools (* silences)"),
        (
            (
                name,
                "built in" if name in discovery.BUILT_IN else version or "",
                "\n".join(hooks(name)) if name in picked else "(not picked)",
                "\n".join(
                    f"{t.name}({', '.join(t.words)}){' *' * t.silences}" for t in sends(name)
                ),
            )
            for name, version in versions.items()
        ),
    )


def drafts(path: Path, *, as_json: bool) -> None:
    found = peek(Source.from_file(path).data_dir(), stored_drafts.unsettled) or []
    if as_json:
        _print_json(asdict(draft) | {"place": _flat(draft.place)} for draft in found)
    elif found:
        _print_table(
            ("Draft", "For", "Why", "Text"),
            (
                (f"{d.id}\n{d.state}\n{d.created[:16]}Z", str(d.place or ""), d.reason, d.text)
                for d in found
            ),
        )
    else:
        click.echo("No open drafts.")


def _flat(place: Place | None) -> dict[str, str | None] | None:
    keys = ("server_id", "channel_id", "thread_id", "audience")
    return {key: getattr(place, key) for key in keys} if place else None


def _print_json(items: Iterable[object]) -> None:
    click.echo(json.dumps(list(items), indent=2))


def _print_table(headings: Sequence[str], rows: Iterable[Sequence[str]]) -> None:
    table = Table(*(Column(heading, overflow="fold") for heading in headings), show_lines=True)
    for row in rows:
        table.add_row(*(Text(printable(cell)) for cell in row))
    Console().print(table)
