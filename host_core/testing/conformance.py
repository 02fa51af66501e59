"""Checks a plugin against the host's rules and its server's tools, in one call."""

from collections.abc import Collection, Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from host_core.config.reading import Source
from host_core.control.client import client_for
from host_core.plugins import discovery
from host_core.plugins.catalog import Catalog
from host_core.plugins.hooks import Hooks
from host_core.servers.tools import guess_send_tool, takes_text
from host_core.values.content import Image, Text, ToolCall, ToolResult
from host_core.values.errors import ConfigError
from host_core.values.events import Event, PluginFailed
from host_core.values.inbound import Inbound
from host_core.values.parsing import suggestion
from host_core.values.places import Channel, Place
from host_core.values.servers import Manifest, ServerInfo
from host_core.values.speech import Carrier
from host_core.wire import shapes
from send_tool_specs import SendTool


def check_plugin(
    name: str,
    tools: Mapping[str, Any] | Sequence[Mapping[str, Any]] = (),
    *,
    server_name: str | None = None,
    not_listed: Collection[str] = (),
    not_sends: Collection[str] = (),
    settings: Mapping[str, Any] | None = None,
) -> None:
    """Checks the installed plugin `name`, and raises an `AssertionError` listing every problem.

    `tools` is its server's answer to `tools/list`, and `server_name` is that server's
    `serverInfo.name`. `settings` is the plugin's `[plugins.NAME]` table.

    Two arguments excuse expected findings. `not_listed` names each `TOOL` or `TOOL.ARGUMENT` that
    the plugin declares as a send tool but this version of the server lacks. `not_sends` names each
    tool that seems to post messages but does not.
    """
    __tracebackhide__ = True
    if found := list(_problems(name, tools, server_name, not_listed, not_sends, settings or {})):
        raise AssertionError("\n- ".join([f"the plugin {name!r} does not conform:", *found]))


def _problems(
    name: str,
    tools: Mapping[str, Any] | Sequence[Mapping[str, Any]],
    server_name: str | None,
    not_listed: Collection[str],
    not_sends: Collection[str],
    settings: Mapping[str, Any],
) -> Iterator[str]:
    """Loads the plugin as a host would, and yields a description of each problem with it."""
    if name not in (installed := discovery.installed()):
        yield (
            f"no installed distribution has the entry point {name!r} in the group "
            f"{discovery.GROUP!r}{suggestion(name, installed, list_all=False)}"
        )
        return
    events: list[Event] = []
    with TemporaryDirectory() as folder:
        try:
            source = Source("settings", Path(folder), {"plugins": {name: dict(settings)}})
            catalog = Catalog(source, partial(client_for, source), [name], emit=events.append)
        except ConfigError as error:
            yield str(error)
            return
        listed = tools.get("result", tools)["tools"] if isinstance(tools, Mapping) else tools
        definitions = [shapes.read(shapes.ToolDefinition, each) for each in listed]
        rows = [row.tool for row in catalog.send_tools.rows if row.source == name]
        if not catalog.hooks_of(name):
            yield "it implements no hook"
        if server_name is not None and catalog.family_of(server_name) is None:
            yield f"none of its families recognises the server name {server_name!r}"
        yield from _send_tool_problems(rows, definitions, catalog.families, not_listed)
        for tool in definitions:
            if guess_send_tool(tool) and tool.name not in {*not_sends, *(row.name for row in rows)}:
                yield f"{tool.name} looks like a send. Give it a row, or name it in not_sends"
        for family in list[str | None](catalog.families) or [None]:
            server = ServerInfo(
                id="server",
                family=family,
                quirks=catalog.quirks_of(family),
                channels={"c": Channel(server_id="server", id="c")},
            )
            _call_hooks_with_minimal_input(hooks := Hooks(catalog), server, rows)
            yield from dict.fromkeys(_carrier_problems(hooks, server, definitions))
    failures = (event for event in events if isinstance(event, PluginFailed))
    yield from dict.fromkeys(f"{each.hook} fails on bare input: {each.error}" for each in failures)


def _send_tool_problems(
    rows: Sequence[SendTool],
    definitions: Sequence[shapes.ToolDefinition],
    families: Collection[str],
    not_listed: Collection[str],
) -> Iterator[str]:
    """Yields a problem for each send-tool row with an unknown family, tool or text argument."""
    schemas = {tool.name: tool.inputSchema for tool in definitions}
    for row in rows:
        if families and row.family not in families:
            yield f"the row {row.name} names none of the plugin's families"
        if row.name in schemas:
            declared = schemas[row.name].get("properties") or {}
            for key in (key for key in row.words if not takes_text(declared.get(key))):
                if f"{row.name}.{key}" not in not_listed:
                    yield f"{row.name} has no string argument {key!r}{suggestion(key, declared)}"
        elif row.name not in not_listed:
            hint = suggestion(row.name, schemas, list_all=False)
            yield f"the server lists no tool {row.name!r}{hint}"


def _carrier_problems(
    hooks: Hooks, server: ServerInfo, definitions: Sequence[shapes.ToolDefinition]
) -> Iterator[str]:
    """Yields a problem for each tool or argument from `mcpl_carry` that the server lacks."""
    schemas = {tool.name: tool.inputSchema for tool in definitions}
    for thread_id, audience in (None, None), ("thread", None), (None, "someone"):
        place = Place(server.channels["c"].destination, thread_id, audience)
        if not isinstance(carrier := hooks.carry(server, place, "words", None), Carrier):
            continue
        if carrier.tool not in schemas:
            yield f"words are carried by {carrier.tool!r}, which the server does not list"
        elif declared := schemas[carrier.tool].get("properties"):
            undeclared = (key for key in carrier.arguments if key not in declared)
            yield from (
                f"{carrier.tool} is given {key!r}, which it does not take" for key in undeclared
            )


def _call_hooks_with_minimal_input(
    hooks: Hooks, server: ServerInfo, rows: Sequence[SendTool]
) -> None:
    """Calls the hooks with the least that the protocol allows, and with a careless model's calls.

    A hook that raises is reported through a `PluginFailed` event, which the caller collects.
    """
    channel = server.channels["c"]
    places = Place(channel.destination), Place(channel.destination, "thread")
    hooks.read_manifest(server, Manifest())
    hooks.read_channel(server, channel)
    hooks.privacy(server, channel, None)
    hooks.privacy(server, Channel(server_id=server.id, id="unregistered"), None)
    hooks.limits(server, None)
    hooks.give_up(server, 0, "")
    hooks.retry_after(server, "error")
    hooks.is_refusal(server, "error")
    for place in places:
        hooks.carry(server, place, "words", None)
        hooks.rewrite("words", server, place, None)
        hooks.follow(server, place)
        hooks.may_stream(server, place, ())
        hooks.find_channel(server, Inbound(server_id=server.id, place=place))
    for where in (None, *places):
        for content in (), (Text(""),), (Image("image/png", ""),):
            message = Inbound(server_id=server.id, place=where, content=content)
            hooks.ignores(server, message)
            hooks.privacy(server, channel, message)
            hooks.wake(server, hooks.read_message(server, message)[0])
    answers = (ToolResult("", (Text(text),)) for text in ("", "null", "[]", "{}", "not JSON"))
    results = None, ToolResult("", ()), ToolResult("", (), is_error=True), *answers
    for row in rows:
        for arguments in {}, dict.fromkeys(row.words, "words"), dict.fromkeys(row.words):
            call = ToolCall("", row.name, arguments, server_id=server.id, server_tool=row.name)
            hooks.rewrite_call(server, call)
            hooks.rewrite("words", server, None, call)
            hooks.guard(server, call)
            hooks.reads(server, call)
            hooks.limits(server, call)
            hooks.aim(server, call)
            for result in results:
                hooks.read_send(server, call, result)
