"""Checks a plugin against the host's rules and its server's tools, in one call."""

from collections.abc import Collection, Mapping, Sequence
from typing import Any


def check_plugin(
    name: str,
    tools: Mapping[str, Any] | Sequence[Mapping[str, Any]] = (),
    *,
    server_name: str | None = None,
    not_listed: Collection[str] = (),
    not_sends: Collection[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Raises an `AssertionError` that lists every problem of the installed plugin of this name.

    `tools` is its server's answer to `tools/list`, and `server_name` its `serverInfo.name`.
    `not_listed` has each `TOOL` or `TOOL.ARGUMENT` of a row that this version of the server lacks,
    and `not_sends` each tool that only looks like a send. `settings` is `[plugins.NAME]`.
    """
    __tracebackhide__ = True
    from host_core.testing.problems import problems  # pytest imports this package at every start.

    if found := list(problems(name, tools, server_name, not_listed, not_sends, settings or {})):
        raise AssertionError("\n- ".join([f"the plugin {name!r} does not conform:", *found]))
