"""Converts other hosts' JSON settings to this host's tables, for `mcpl-host init --from`.

It reads a connectome-host recipe, an `mcpl-servers.json`, or the `mcpServers` file of an MCP client
such as an editor. This module tells them apart and finds the files that go with a recipe. `fields`
reads the JSON, and `tables` converts each part of it. The other hosts' files name model vendors,
so the importer does too, although the kernel never does.
"""

import os
from pathlib import Path

from attrs import define, field

from host_core.cli.importer.fields import Fields, read_object
from host_core.cli.importer.tables import (
    Folders,
    Table,
    convert_agent,
    convert_server,
    convert_wake_policies,
    resolve_overlap,
)

SERVERS_FILE = "mcpl-servers.json"
AGENT_SERVERS_FILE = "mcpl-servers.agent.json"
"""Where connectome-host keeps the servers that the agent added or disabled for itself."""

_EDITOR_FOLDERS = (".vscode", ".cursor", ".roo", ".gemini")
_DENIED_TO_AGENT_SERVERS = ["contextHooks", "inferenceRequest", "inferenceLifecycle"]
_REASONS = {
    **dict.fromkeys(("name", "description", "version"), "it only labels the recipe"),
    "codeExecution": "install the scripts plugin, which has settings of its own",
    "extensions": "each has to be written again as a plugin",
}


@define
class Conversion:
    """The converted tables, and a note for each setting that was dropped or changed, saying why."""

    tables: Table = field(factory=dict)
    notes: dict[str, str] = field(factory=dict)


def convert(path: Path, new_folder: Path) -> Conversion:
    """Converts the file at `path`, or raises a `ConfigError` that says what is wrong with it.

    `new_folder` is where the converted file will be written, and so where its servers will run.
    """
    conversion = Conversion()
    project = _project_folder(path)
    folders = Folders(project or path.absolute().parent, new_folder)
    top = read_object(path, conversion.notes, project)
    if "agent" in top:
        _convert_recipe(top, path, new_folder, conversion)
    elif keys := [key for key in ("mcplServers", "mcpServers", "servers") if key in top]:
        entries = top.object(keys[0])
        denied = {"deny": _DENIED_TO_AGENT_SERVERS} if path.name == AGENT_SERVERS_FILE else {}
        for name in entries:
            if server := convert_server(entries.object(entries.valid_name(name)), name, folders):
                conversion.tables.setdefault("servers", {})[name] = server | denied
    else:
        raise top.error("", "it has no `agent`, `mcplServers` or `mcpServers`")
    top.skip_the_rest(_REASONS)
    return conversion


def _convert_recipe(top: Fields, path: Path, new_folder: Path, conversion: Conversion) -> None:
    """Adds a recipe's agent, servers and wake policies to `conversion`."""
    conversion.tables |= convert_agent(top)
    folders = Folders(_working_folder(path), new_folder)
    wanted = top.object("mcpServers")
    in_file = _read_servers(folders.old / SERVERS_FILE, conversion.notes)
    for name in wanted:
        entry = wanted.object(wanted.valid_name(name))
        entries = resolve_overlap(in_file.object(name), entry) if name in in_file else [entry]
        if server := convert_server(entries[0], name, folders, *entries[1:]):
            conversion.tables.setdefault("servers", {})[name] = server
    for name in in_file:
        in_file.skip(name, "the recipe does not name it, so it was not loaded there either")
    agent_servers = _read_servers(folders.old / AGENT_SERVERS_FILE, conversion.notes)
    for name in agent_servers:
        agent_servers.skip(name, "the agent added or disabled this for itself. Do so if you agree")
    modules = top.object("modules")
    if isinstance(modules.peek("wake"), dict):
        conversion.tables["wake"] = convert_wake_policies(modules.object("wake"))
    for name in modules:
        if modules.take(name) is not False:
            modules.skip(name, "mcpl-host has no such module")


def _project_folder(path: Path) -> Path | None:
    """Returns the project that an editor's file belongs to, which is where its servers ran."""
    folder = Path(os.path.abspath(path)).parent  # noqa: PTH100 (Path.resolve would follow links)
    return folder.parent if folder.name in _EDITOR_FOLDERS else None


def _working_folder(recipe: Path) -> Path:
    """Guesses the folder that connectome-host ran in, preferring one that has a servers file."""
    beside = recipe.absolute().parent
    likely = [beside, *([beside.parent] if beside.name == "recipes" else [])]
    with_servers = (each for each in (*likely, Path.cwd()) if (each / SERVERS_FILE).exists())
    return next(with_servers, likely[-1])


def _read_servers(path: Path, notes: dict[str, str]) -> Fields:
    """Returns the `mcplServers` of a file, or an empty object if there is no such file."""
    if not path.exists():
        return Fields({}, path.name, {})
    servers = (top := read_object(path, notes)).object("mcplServers")
    top.skip_the_rest()
    return servers
