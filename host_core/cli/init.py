"""`mcpl-host init`: writes a first configuration file.

The file is either a starter, built from the example settings ("stanzas") that the installed plugins
supply, or a conversion of another host's file by `importer`.
"""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

import tomli_w

from host_core.cli import importer, output
from host_core.cli.group import DEFAULT_CONFIG, plugins_for
from host_core.config.reading import Source
from host_core.plugins.catalog import Catalog
from host_core.values.errors import ConfigError, HostError
from host_core.values.text import printable, repair_surrogates

_HEADER = """\
# mcpl-host's settings. `mcpl-host check` tries them, and docs/configuration.md has them all.
# Paths are relative to this file, and ${NAME} is read from the environment.
"""
_AGENT = """\
[agent]
name = "agent"
system_prompt = "You are a helpful member of these rooms."
data_dir = "data"  # all that the agent hears and says is kept here
max_concurrent_turns = 4  # how many rooms it answers at once
max_turns_per_person = 30  # in any hour, for all but the owner
# timezone = "Europe/Oslo"  # by default, the system's
# alerts = { server = "NAME", channel = "ID" }  # for troubles and requests for approval
"""
_PRIVACY = """\
[privacy]
isolate_private_rooms = true  # what is said in a direct message stays there

# [[circles]]  # Rooms that share a memory which no other room can read. See docs/circles.md.
# name = "staff"
# server = "NAME"
# channel = ["ID"]
"""
_PERMISSIONS = """\
# To find your id, write to the agent in a chat. `mcpl-host why "words that you wrote"` then shows
# your id and the server's name. Until you name an owner, only this terminal has an owner's rights.
# [people]
# owner = [{ server = "NAME", author = "YOUR_ID" }]

[[permissions]]  # The first rule that matches decides. See docs/people.md.
people = ["owner"]
action = "allow"

[[permissions]]  # For anyone else, deleting, banning and the like wait for the owner's approval.
tools = ["class:destructive"]
action = "ask"

[[permissions]]  # So does posting outside the room in which the agent was asked.
elsewhere = true
action = "ask"
"""
_NO_PROVIDER = """\
[model]
provider = ""  # none is installed. Install a provider's plugin, and see its README
name = ""
"""
_ANY_SERVER = """\
[servers.NAME]
command = ["program", "--flag"]  # or url = "wss://…"
"""
_WAKE = """\
[[wake]]  # These authors wake the agent by addressing it.
author = ["AUTHOR_ID"]
tags = ["chat:addressed"]
action = "now"

[[wake]]  # What anyone else writes is only remembered.
author = "*"
action = "never"

[[wake]]  # So is the rest of a channel's traffic. A heartbeat has no channel, and still wakes it.
channel = "*"
action = "never"
"""


def init(path: Path, original: Path | None, *, as_json: bool) -> None:
    """Writes a starter file to `path`, or the conversion of `original` if that is given."""
    catalog = plugins_for(Source(str(path), path.absolute().parent, {}))
    models = [each.stanza for _, each in catalog.models.values() if each.stanza]
    if original:
        if str(original).startswith(("http:/", "https:/")):
            raise ConfigError("--from takes a file. Download the recipe first")
        conversion = importer.convert(original, catalog.source.folder)
        text = _converted_file(conversion, models)
    else:
        conversion = importer.Conversion()
        servers = [each.stanza for _, each in catalog.families.values() if each.stanza]
        text = _starter_file(models, servers)
    _create(path, repair_surrogates(text))
    if as_json:
        notes = [{"setting": setting, "why": why} for setting, why in conversion.notes.items()]
        return output.json({"path": str(path.absolute()), "not_carried_over": notes})
    output.line(f"Wrote {path}.")
    if conversion.notes:
        title = "Not carried over, or not as it was"
        output.table(("Setting", "Why"), conversion.notes.items(), title)
    return _print_next_steps(path, conversion, catalog)


def _create(path: Path, text: str) -> None:
    """Creates a file that only its owner can read, because it may later hold API keys."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text.encode())
    except OSError as error:
        if os.path.lexists(path) and isinstance(error, FileExistsError):
            problem = f"{path} exists, and init overwrites nothing. Name another with --config"
            raise ConfigError(problem) from None
        raise HostError(f"cannot write {path}: {error.strerror}") from None


def _print_next_steps(path: Path, conversion: importer.Conversion, catalog: Catalog) -> None:
    output.line()
    provider = conversion.tables.get("model", {}).get("provider")
    if provider and provider not in catalog.models:
        output.line(f"Install the plugin that provides {provider!r}.")
    elif not provider:
        missing = "" if catalog.models else "install a provider's plugin, and "
        output.line(f"To choose the model, {missing}look over [model].")
    if any("command" in each for each in conversion.tables.get("servers", {}).values()):
        output.line(
            "Servers run in the folder of that file. Each gets its `env` and the likes of PATH, "
            "not the host's whole environment, and no .env file is read."
        )
    if conversion.tables.get("servers"):
        output.line("Stop the old host first: some servers take one connection at a time.")
    output.line(
        "To name yourself as the owner, fill in [people]. The comment above it says how to find "
        "your id."
    )
    option = "" if path == DEFAULT_CONFIG else f" --config {shlex.quote(str(path))}"
    output.line(f"Next: mcpl-host check{option}, and then mcpl-host chat{option}")


def _starter_file(models: Sequence[str], servers: Sequence[str]) -> str:
    """Returns a file made of the plugins' model and server stanzas.

    The servers are commented out, so the file loads unedited and the agent can be tried at once.
    """
    return _join_sections(
        _HEADER,
        _AGENT,
        *_model_stanzas(models),
        _PRIVACY,
        _PERMISSIONS,
        "# To add a server, take the # from before each of its lines.",
        *map(_comment_out, servers or [_ANY_SERVER]),
        "# Without rules like these, anyone who addresses the agent wakes it.",
        _comment_out(_WAKE),
    )


def _converted_file(conversion: importer.Conversion, models: Sequence[str]) -> str:
    """Returns the converted settings as a file. Stanzas stand in for a missing agent or model."""
    tables, notes = conversion.tables, conversion.notes
    lines = (printable(f"{setting}: {why}").replace("\n", " ") for setting, why in notes.items())
    return _join_sections(
        _HEADER,
        _to_toml(agent={"max_concurrent_turns": 4, "max_turns_per_person": 30} | tables["agent"])
        if "agent" in tables
        else _AGENT,
        *([_to_toml(model=tables["model"])] if "model" in tables else _model_stanzas(models)),
        _PRIVACY,
        _PERMISSIONS,
        _to_toml(**{key: tables[key] for key in ("speech", "servers") if key in tables}),
        # Rules are dumped one at a time. Together they would become one inline array, and TOML
        # would not let the operator add another [[wake]] to that.
        *(f"[[wake]]\n{_to_toml(**rule)}" for rule in tables.get("wake", ())),
        _comment_out("\n".join(["Not carried over, or not as it was:", *lines])) if notes else "",
    )


def _model_stanzas(stanzas: Sequence[str]) -> list[str]:
    """Returns the first provider's stanza, and the others as commented-out alternatives."""
    first, *others = stanzas or [_NO_PROVIDER]
    return [first, *(f"# Or, in its place:\n{_comment_out(each)}" for each in others)]


def _to_toml(**tables: object) -> str:
    return tomli_w.dumps(tables, multiline_strings=True)


def _comment_out(text: str) -> str:
    return "\n".join(f"# {line}".rstrip() for line in text.strip().split("\n"))


def _join_sections(*parts: str) -> str:
    return "\n\n".join(filter(None, map(str.strip, parts))) + "\n"
