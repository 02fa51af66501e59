"""Tells the kinds of file apart, and finds those that go with a recipe."""

import json
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import TypeAlias

from host_importer.agent import convert_agent
from host_importer.fields import Conversion, Fields, Unconvertible
from host_importer.servers import Folders, convert_server, overridden
from host_importer.waking import convert_gate

SERVERS_FILE = "mcpl-servers.json"
AGENTS_OWN_FILE = "mcpl-servers.agent.json"

Open: TypeAlias = Callable[[Path], Fields]

_STRING = r'("(?:[^"\\]++|\\.?)*+"?)'
_COMMENT = re.compile(_STRING + r"|//[^\n]*+|/\*.*?(?:\*/|\Z)", re.DOTALL)
_LAST_COMMA = re.compile(_STRING + r"|,(?=\s*+[]}])", re.DOTALL)
_NOT_FOR_THE_AGENTS_OWN = ["contextHooks", "inferenceRequest", "inferenceLifecycle"]
_REASONS = {
    **dict.fromkeys(("name", "description", "version"), "it only labels the recipe"),
    "codeExecution": "install the scripts plugin, which has settings of its own",
    "extensions": "each has to be written again as a plugin",
}


def convert(path: Path, read_text: Callable[[Path], str], new_folder: Path) -> Conversion:
    """`new_folder` is where the converted file will be, and so where its servers will run."""
    done = Conversion()
    open_file = partial(_open, read_text, done.left)
    top, folders = open_file(path), Folders(path.absolute().parent, new_folder)
    if "agent" in top:
        _recipe(top, path, open_file, new_folder, done)
    elif keys := [key for key in ("mcplServers", "mcpServers", "servers") if key in top]:
        entries = top.object(keys[0])
        for name in entries:
            if server := convert_server(entries.object(entries.checked(name)), name, folders):
                denied = {"deny": _NOT_FOR_THE_AGENTS_OWN} if path.name == AGENTS_OWN_FILE else {}
                done.tables.setdefault("servers", {})[name] = server | denied
    else:
        raise top.error("", "it has no `agent`, `mcplServers` or `mcpServers`")
    top.leave_the_rest(_REASONS)
    return done


def _recipe(top: Fields, path: Path, open_file: Open, new_folder: Path, done: Conversion) -> None:
    done.tables |= convert_agent(top)
    folders = Folders(_working_folder(path), new_folder)
    wanted, on_file = top.object("mcpServers"), _servers_in(folders.old / SERVERS_FILE, open_file)
    for name in wanted:
        entry = wanted.object(wanted.checked(name))
        entries = overridden(on_file.object(name), entry) if name in on_file else [entry]
        if server := convert_server(entries[0], name, folders, *entries[1:]):
            done.tables.setdefault("servers", {})[name] = server
    for name in on_file:
        on_file.leave(name, "the recipe does not name it, so it was not loaded there either")
    for name in (agents_own := _servers_in(folders.old / AGENTS_OWN_FILE, open_file)):
        agents_own.leave(name, "the agent added or disabled this for itself. Do so if you agree")
    modules = top.object("modules")
    if isinstance(modules.peek("wake"), dict):
        done.tables["wake"] = convert_gate(modules.object("wake"))
    for name in modules:
        if modules.take(name) is not False:
            modules.leave(name, "mcpl-host has no such module")


def _working_folder(recipe: Path) -> Path:
    """Where connectome-host was run, as far as can be told."""
    beside = recipe.absolute().parent
    likely = [beside, *([beside.parent] if beside.name == "recipes" else [])]
    with_servers = (each for each in (*likely, Path.cwd()) if (each / SERVERS_FILE).exists())
    return next(with_servers, likely[-1])


def _servers_in(path: Path, open_file: Open) -> Fields:
    if not path.exists():
        return Fields({}, path.name, {})
    servers = (top := open_file(path)).object("mcplServers")
    top.leave_the_rest()
    return servers


def _open(read_text: Callable[[Path], str], left: dict[str, str], path: Path) -> Fields:
    def members(pairs: list[tuple[str, object]]) -> dict[str, object]:
        found: dict[str, object] = {}
        for key, value in pairs:
            if found.get(key, value) != value:
                left[f"{path.name}: {key}"] = "it is given twice in one object, and the last counts"
            found[key] = value
        return found

    # Editors allow comments and a last comma. What is dropped keeps its room, for an error's sake.
    if not (text := read_text(path)).strip():
        raise Unconvertible(f"{path}: the file is empty")
    for pattern in _COMMENT, _LAST_COMMA:
        text = pattern.sub(lambda found: found[1] or re.sub(".", " ", found[0]), text)
    try:
        return Fields(json.loads(text, object_pairs_hook=members), path.name, left)
    except json.JSONDecodeError as error:
        where = f"at line {error.lineno}, column {error.colno}"
        found = text[error.pos : error.pos + 1]
        is_pasted = found == "`" or not found.isascii()
        stray = f", where there is a stray {found} (U+{ord(found):04X})" if is_pasted else ""
        raise Unconvertible(f"{path}: not valid JSON: {error.msg} {where}{stray}") from None
    except Unconvertible:
        raise
    except (RecursionError, ValueError):
        raise Unconvertible(f"{path}: nested too deeply, or a number is too long") from None
