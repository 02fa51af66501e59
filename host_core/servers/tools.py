"""Learns a server's tools, and works out which of them are send tools.

That depends on the server's family, so the family is recognised here too. A send tool that nobody
has declared makes the agent post twice, so this module also spots tools that look like one, and
tools that look as if they read rooms.
"""

import re
from collections.abc import Callable, Sequence
from functools import partial

import anyio
from attrs import evolve

from host_core.config.sections import CLASS
from host_core.plugins.catalog import Catalog
from host_core.servers.resources import READ_RESOURCE
from host_core.servers.server import Server
from host_core.store.servers import KnownServer
from host_core.tasks import Signal, backoff
from host_core.values.parsing import Invalid, suggestion
from host_core.values.text import as_toml
from host_core.wire import shapes
from host_core.wire.errors import NoAnswer, NotSent, RpcError, is_retryable
from host_core.wire.shapes import ToolDefinition, member
from send_tool_specs import SendTool

MAX_PAGES = 1000
MAX_TOOLS = 10_000

_VERBS = {"send", "post", "reply", "say", "whisper", "publish", "announce", "broadcast", "tweet"}
_READS = {"get", "list", "read", "search", "fetch", "delete", "remove", "pin", "unpin"}
_WORDLESS = {"reaction", "typing", "sticker", "gif", "voice", "contact", "location", "request"}
_LOOKS = {"get", "list", "read", "search", "fetch", "find", "export", "query", "lookup"}
_OF_ROOMS = re.compile(
    r"(message|channel|room|chat|conversation|thread|dialog|member|dm)s?|replies"
)
_ALWAYS_READS = {"history", "backlog", "backscroll", "scrollback", "transcript", "missed"}
_ROOM_ARGUMENT = re.compile(r"(channel|room|chat|conversation)(_?id)?", re.IGNORECASE)
_ARGUMENTS = ("content", "text", "message", "body", "caption", "comment", "msg", "status")


class ToolList:
    """Fetches a server's tools, and keeps the list current for as long as one connection lasts."""

    def __init__(self, server: Server, on_change: Callable[[Server, KnownServer], None]) -> None:
        self._server = server
        self._on_change = on_change
        self._stale = False
        self._changed = Signal()
        self._failed = False

    def mark_stale(self) -> None:
        self._stale = True
        self._changed.fire()

    async def keep_current(self) -> None:
        """Fetches the list again when the server says that it changed, or a fetch has failed."""
        pauses = backoff(self._server.settings.reconnect_seconds)
        while True:
            with anyio.move_on_after(next(pauses) if self._failed else None):
                await self._changed.until(lambda: self._stale)
            await self.fetch()
            pauses = pauses if self._failed else backoff(self._server.settings.reconnect_seconds)

    async def fetch(self) -> None:
        server, self._stale, self._failed = self._server, False, False
        try:
            definitions = await self._pages() if "tools" in server.grant else []
        except (RpcError, NoAnswer, NotSent, Invalid) as error:
            server.log.warning("cannot list its tools: %s", error)
            self._failed = is_retryable(error)
            return
        tools, sends, classes = {}, [], {}
        for raw in definitions:
            try:
                tool = shapes.read(shapes.ToolDefinition, raw)
                if shapes.needs_a_task(raw):
                    server.log.warning(
                        "its tool %s runs only as a task, and is left out", tool.name
                    )
                    continue
                tools[tool.name], classes[tool.name] = tool, shapes.declared_classes(raw)
                if send := shapes.declared_send(tool.name, raw):
                    sends.append(send)
            except ValueError as error:
                server.log.warning("in its tool %s: %s", shapes.member(raw, "name"), error)
        server.set_tools(tools.values(), classes)
        self._on_change(server, evolve(server.known, send_tools=tuple(sends)))
        self._warn_of_unused_patterns([*tools, READ_RESOURCE.name])
        self._warn_of_unclassed(list(tools))

    async def _pages(self) -> list[object]:
        definitions: list[object] = []
        params: dict[str, str] = {}
        for _ in range(MAX_PAGES):
            answer = await self._server.request("tools", "tools/list", params)
            page = shapes.read(shapes.ToolPage, answer)
            definitions += page.tools
            if len(definitions) > MAX_TOOLS:
                raise Invalid(f"there are more than {MAX_TOOLS} tools")
            if not page.nextCursor:
                return definitions
            params = {"cursor": page.nextCursor}
        raise Invalid(f"there are more than {MAX_PAGES} pages")

    def _warn_of_unused_patterns(self, names: list[str]) -> None:
        """Warns of a pattern that matches no tool, since a misspelt denial would deny nothing."""
        server = self._server
        for key in "allow_tools", "deny_tools":
            for pattern in getattr(server.settings, key) or ():
                is_used = any(server.restrictions.matches_tool([pattern], name) for name in names)
                if not (is_used or pattern.startswith(CLASS)):
                    hint = suggestion(pattern, names, list_all=False)
                    server.log.warning("%r in `%s` matches none of its tools%s", pattern, key, hint)

    def _warn_of_unclassed(self, names: list[str]) -> None:
        settings, restrictions = self._server.settings, self._server.restrictions
        refused = [
            n for n in names if not (restrictions.classes_of(n) or restrictions.permits_tool(n))
        ]
        patterns = *(settings.allow_tools or ()), *settings.deny_tools
        if refused and any(pattern.startswith(CLASS) for pattern in patterns):
            self._server.log.warning(
                "these tools have no class, and are refused. `tool_classes` can give them one: %s",
                ", ".join(refused),
            )


def recognise(catalog: Catalog, server: Server, known: KnownServer) -> None:
    """Sets a server's family, quirks and send tools. Call it whenever its name or tools change."""
    family = server.settings.family or catalog.family_of(known.name)
    catalog.add_server(server.id, family, known.send_tools)
    catalog.name_tools(server.id, (tool.name for tool in (*server.tools, READ_RESOURCE)))
    find = partial(catalog.send_tools.find, server_id=server.id)
    sends = {tool.name for tool in server.tools if find(tool.name)}
    quirks = catalog.quirks_of(family) - set(server.settings.disable_quirks)
    server.identify(evolve(known, family=family), quirks, sends)


def undeclared_send_tools(server: Server) -> list[SendTool]:
    """Returns a guessed declaration for each offered tool that seems to post but has none."""
    restrictions = server.restrictions
    others = (tool for tool in server.tools if tool.name not in restrictions.sends)
    offered = (tool for tool in others if restrictions.permits_tool(tool.name))
    return list(filter(None, map(guess_send_tool, offered)))


def guess_send_tool(tool: ToolDefinition) -> SendTool | None:
    """Returns a declaration for a tool if its name and arguments suggest that it posts words.

    A tool that declares no arguments is judged by its name alone.
    """
    name = _words_in(tool.name)
    if not name & _VERBS or name & _READS:
        return None
    if not (properties := member(tool.inputSchema, "properties")):
        return None if name & _WORDLESS else SendTool(tool.name, ("text",), silences=True)
    words = [key for key in _ARGUMENTS if takes_text(member(properties, key))]
    return SendTool(tool.name, words[:1], silences=words[0] != "caption") if words else None


def seems_to_read_rooms(tool: ToolDefinition) -> bool:
    name = _words_in(tool.name)
    is_of_rooms = name <= _LOOKS or room_argument(tool) or any(map(_OF_ROOMS.fullmatch, name))
    return bool(name & _ALWAYS_READS or (name & _LOOKS and is_of_rooms))


def room_argument(tool: ToolDefinition) -> str | None:
    """Returns the argument of a tool that seems to name a room, if it has one."""
    properties = member(tool.inputSchema, "properties")
    names = properties if isinstance(properties, dict) else ()
    return next(filter(_ROOM_ARGUMENT.fullmatch, names), None)


def _words_in(name: str) -> set[str]:
    return {word.lower() for word in re.findall(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])", name)}


def takes_text(schema: object) -> bool:
    """Whether an argument's schema allows a string."""
    if not isinstance(schema, dict):
        return schema is True
    if isinstance(choices := schema.get("anyOf", schema.get("oneOf")), list):
        return any(map(takes_text, choices))
    kind = schema.get("type", "string")
    return "string" in (kind if isinstance(kind, list) else [kind])


def undeclared_warning(server_id: str, rows: Sequence[SendTool]) -> str:
    """Returns one line for the log, with the problem and a `[[send_tools]]` rule that fixes it."""
    example = ", ".join(settings_of(server_id, rows[0]))
    return f"{undeclared_problem(rows)}, such as: [[send_tools]] {example}"


def undeclared_problem(rows: Sequence[SendTool]) -> str:
    return (
        f"{', '.join(row.name for row in rows)} may send messages, but no row of the send-tool "
        "table declares that. Replies may then be posted twice, and search will miss them. Install "
        "and enable this server's plugin, or add a [[send_tools]] row for each tool"
    )


def settings_of(server_id: str, row: SendTool) -> list[str]:
    """Returns the lines of a `[[send_tools]]` rule for a tool."""
    values = {"server": server_id, "name": row.name, "words": row.words, "silences": row.silences}
    return [f"{key} = {as_toml(value)}" for key, value in values.items()]
