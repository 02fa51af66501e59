"""`plugins` and `drafts`. Both only read, so they work beside a running host."""

from collections.abc import Iterable
from pathlib import Path

from attrs import asdict

from host_core.cli import printing
from host_core.config.reading import Source
from host_core.history import drafts as stored_drafts
from host_core.history.store import peek
from host_core.plugins import discovery
from host_core.plugins.catalog import Catalog
from host_core.values.speech import Draft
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
        return printing.json_array(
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
    return printing.table(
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
        printing.json_array(map(draft_as_json, found))
    elif found:
        drafts_table(found)
    else:
        printing.line("No open drafts.")


def draft_as_json(draft: Draft) -> dict[str, object]:
    return asdict(draft) | {"place": printing.flat(draft.place)}


def drafts_table(found: Iterable[Draft], title: str = "") -> None:
    rows = (
        (f"{d.id}\n{d.state}\n{printing.moment(d.created)}", str(d.place or ""), d.reason, d.text)
        for d in found
    )
    printing.table(("Draft", "For", "Why", "Text"), rows, title)
