"""Writes a first configuration file."""

from collections.abc import Mapping, Sequence
from typing import Any

import tomli_w

from host_core.values.text import printable

_HEAD = """\
# mcpl-host's settings. `mcpl-host check` tries them, and docs/configuration.md has them all.
# Paths are relative to this file, and ${NAME} is read from the environment.
"""
_AGENT = """\
[agent]
name = "agent"
system_prompt = "You are a helpful member of these rooms."
data_dir = "data"  # all that the agent hears and says is kept here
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
[[wake]]  # these authors wake the agent by addressing it,
author = ["AUTHOR_ID"]
tags = ["chat:addressed"]
action = "now"

[[wake]]  # and all else is only remembered
action = "never"
"""


def starter(models: Sequence[str], servers: Sequence[str]) -> str:
    """From the plugins' stanzas. It loads as it is, so that the agent can be tried at once."""
    return _joined(
        _HEAD,
        _AGENT,
        *_model(models),
        "# To add a server, take the # from before each of its lines.",
        *map(_commented, servers or [_ANY_SERVER]),
        "# Without rules like these, anyone who addresses the agent wakes it.",
        _commented(_WAKE),
    )


def converted(tables: Mapping[str, Any], left: Mapping[str, str], models: Sequence[str]) -> str:
    """The stanzas stand in for what `tables` lack."""
    notes = (printable(f"{setting}: {why}").replace("\n", " ") for setting, why in left.items())
    return _joined(
        _HEAD,
        _dumped(agent=tables["agent"]) if "agent" in tables else _AGENT,
        *([_dumped(model=tables["model"])] if "model" in tables else _model(models)),
        _dumped(**{key: tables[key] for key in ("speech", "servers") if key in tables}),
        # One at a time, or they would be one inline array, to which no [[wake]] can be added.
        *(f"[[wake]]\n{_dumped(**rule)}" for rule in tables.get("wake", ())),
        _commented("\n".join(["Not carried over, or not as it was:", *notes])) if left else "",
    )


def _model(stanzas: Sequence[str]) -> list[str]:
    first, *others = stanzas or [_NO_PROVIDER]
    return [first, *(f"# Or, in its place:\n{_commented(each)}" for each in others)]


def _dumped(**tables: object) -> str:
    return tomli_w.dumps(tables, multiline_strings=True)


def _commented(text: str) -> str:
    return "\n".join(f"# {line}".rstrip() for line in text.strip().split("\n"))


def _joined(*parts: str) -> str:
    return "\n\n".join(filter(None, map(str.strip, parts))) + "\n"
