"""`mcpl-host plugins`: lists the built-in and installed plugins, picked or not."""

from pathlib import Path

from attrs import asdict

from host_core.cli import output
from host_core.cli.group import load_plugins
from host_core.plugins import discovery
from send_tool_specs import SendTool


def plugins(path: Path, *, as_json: bool) -> None:
    """Prints each plugin. One that is not picked is never imported, so it shows no hooks."""
    catalog = load_plugins(path)
    versions = {plugin.name: plugin.version for plugin in catalog.plugins}
    picked = set(versions)
    for name, (entry, *_) in sorted(discovery.installed().items()):
        versions.setdefault(name, entry.dist.version if entry.dist else None)
    hooks = catalog.hooks_of

    def send_tools(name: str) -> list[SendTool]:
        return [row.tool for row in catalog.send_tools.rows if row.source == name]

    if as_json:
        return output.json_array(
            {
                "name": name,
                "version": version,
                "picked": name in picked,
                "built_in": name in discovery.BUILT_IN,
                "hooks": hooks(name),
                "send_tools": [asdict(tool) for tool in send_tools(name)],
            }
            for name, version in versions.items()
        )
    return output.table(
        ("Plugin", "Version", "Hooks", "Send tools (* silences)"),
        (
            (
                name,
                "built in" if name in discovery.BUILT_IN else version or "",
                "\n".join(hooks(name)) if name in picked else "(not picked)",
                "\n".join(
                    f"{t.name}({', '.join(t.words)}){' *' * t.silences}" for t in send_tools(name)
                ),
            )
            for name, version in versions.items()
        ),
    )
