"""`mcpl-host init`: writes a first configuration file.

The file is either a starter, built from the example settings ("stanzas") that the installed plugins
supply, or a conversion of another host's file by `importer`. On a terminal, `init_questions` asks
which stanzas to switch on.
"""

import os
import shlex
import sys
import tomllib
from collections.abc import Mapping, Sequence
from pathlib import Path

import tomli_w

from host_core.cli import importer, output
from host_core.cli.group import DEFAULT_CONFIG, plugins_for
from host_core.cli.init_questions import Choices, ask
from host_core.config.reading import VARIABLE, Source
from host_core.plugins.catalog import Catalog
from host_core.values.errors import ConfigError, HostError
from host_core.values.text import as_toml, printable, repair_surrogates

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
_NO_OWNER = """\
# To find your id, write to the agent in a chat. `mcpl-host why "words that you wrote"` then shows
# your id and the server's name. Until you name an owner, only this terminal has an owner's rights.
# [people]
# owner = [{ server = "NAME", author = "YOUR_ID" }]
"""
_PERMISSIONS = """\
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
    if os.path.lexists(path):
        raise _exists(path)
    catalog = plugins_for(Source(str(path), path.absolute().parent, {}))
    models = {name: each.stanza for name, (_, each) in catalog.models.items() if each.stanza}
    conversion, choices = importer.Conversion(), Choices()
    if original:
        if str(original).startswith(("http:/", "https:/")):
            raise ConfigError("--from takes a file. Download the recipe first")
        conversion = importer.convert(original, catalog.source.folder)
        text = _converted_file(conversion, list(models.values()))
    else:
        servers = {name: each.stanza for name, (_, each) in catalog.families.items() if each.stanza}
        if sys.stdin.isatty() and sys.stdout.isatty() and not as_json:
            choices = ask(models, servers)
            output.line()
        text = _starter_file(models, list(servers.values()), choices)
    _create(path, repair_surrogates(text))
    if as_json:
        notes = [{"setting": setting, "why": why} for setting, why in conversion.notes.items()]
        return output.json({"path": str(path.absolute()), "not_carried_over": notes})
    output.line(f"Wrote {path}.")
    if conversion.notes:
        title = "Not carried over, or not as it was"
        output.table(("Setting", "Why"), conversion.notes.items(), title)
    return _print_next_steps(path, conversion, choices, catalog)


def _create(path: Path, text: str) -> None:
    """Creates a file that only its owner can read, because it may later hold API keys."""
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        with open(path, "xb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
            file.write(text.encode())
    except OSError as error:
        if os.path.lexists(path) and isinstance(error, FileExistsError):
            raise _exists(path) from None
        raise HostError(f"cannot write {path}: {error.strerror}") from None


def _exists(path: Path) -> ConfigError:
    return ConfigError(f"{path} exists, and init overwrites nothing. Name another with --config")


def _print_next_steps(
    path: Path, conversion: importer.Conversion, choices: Choices, catalog: Catalog
) -> None:
    output.line()
    provider = conversion.tables.get("model", {}).get("provider")
    if provider and provider not in catalog.models:
        output.line(f"Install the plugin that provides {provider!r}.")
    elif not (provider or choices.model):
        missing = "" if catalog.models else "install a provider's plugin, and "
        output.line(f"To choose the model, {missing}look over [model].")
    if any("command" in each for each in conversion.tables.get("servers", {}).values()):
        output.line(
            "Servers run in the folder of that file. Each gets its `env` and the likes of PATH, "
            "not the host's whole environment, and no .env file is read."
        )
    if conversion.tables.get("servers"):
        output.line("Stop the old host first: some servers take one connection at a time.")
    if choices.model and "base_url" not in tomllib.loads(choices.model).get("model", {}):
        output.line("Set the model's key, as the comment in [model] says.")
    if variables := _unset_variables(choices):
        output.line(f"Set these environment variables: {', '.join(variables)}.")
    if choices.servers:
        output.line("Each server is a program of its own. Its plugin's README says how to get it.")
    if not choices.owners:
        output.line(
            "To name yourself as the owner, fill in [people]. The comment above it says how to "
            "find your id."
        )
    option = "" if path == DEFAULT_CONFIG else f" --config {shlex.quote(str(path))}"
    output.line(f"Next: mcpl-host check{option}, and then mcpl-host chat{option}")


def _unset_variables(choices: Choices) -> list[str]:
    """Returns the variables that the chosen stanzas need, and that are not in the environment."""
    settings = str([tomllib.loads(each) for each in (choices.model or "", *choices.servers)])
    needed = (each[2] for each in VARIABLE.finditer(settings) if not each[1] and each[3] is None)
    return [name for name in dict.fromkeys(needed) if name not in os.environ]


def _starter_file(models: Mapping[str, str], servers: Sequence[str], choices: Choices) -> str:
    """Returns a file made of the plugins' model and server stanzas.

    The servers that were not chosen are commented out. With no choices, the file therefore loads
    unedited, and the agent can be tried at once.
    """
    other_models = [each for name, each in models.items() if name != choices.provider]
    other_servers = [each for each in servers if each not in choices.servers]
    owners = (f"{{ server = {as_toml(s)}, author = {as_toml(a)} }}" for s, a in choices.owners)
    return _join_sections(
        _HEADER,
        _AGENT,
        *_model_stanzas([choices.model, *other_models] if choices.model else other_models),
        _PRIVACY,
        f"[people]\nowner = [{', '.join(owners)}]" if choices.owners else _NO_OWNER,
        _PERMISSIONS,
        *choices.servers,
        "# To add a server, take the # from before each of its lines.",
        *map(_comment_out, other_servers or [_ANY_SERVER]),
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
        _NO_OWNER,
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
