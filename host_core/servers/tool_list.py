"""Keeps the list of a server's tools up to date, for as long as one connection lasts."""

from collections.abc import Callable

import anyio
from attrs import evolve

from host_core.config.sections import CLASS
from host_core.history.servers import KnownServer
from host_core.servers.server import Server
from host_core.tasks import Signal, backoff
from host_core.values.parsing import Invalid, suggestion
from host_core.wire import shapes
from host_core.wire.errors import NoAnswer, NotSent, RpcError, may_pass

MAX_PAGES = 1000
MAX_TOOLS = 10_000


class ToolList:
    def __init__(self, server: Server, learn: Callable[[Server, KnownServer], None]) -> None:
        self._server = server
        self._learn = learn
        self._stale = False
        self._changed = Signal()
        self._failed = False

    def mark_stale(self) -> None:
        self._stale = True
        self._changed.fire()

    async def follow(self) -> None:
        pauses = backoff(self._server.settings.reconnect_seconds)
        while True:
            with anyio.move_on_after(next(pauses) if self._failed else None):
                await self._changed.until(lambda: self._stale)
            await self.fetch()

    async def fetch(self) -> None:
        server, self._stale, self._failed = self._server, False, False
        try:
            definitions = await self._pages() if "tools" in server.grant else []
        except (RpcError, NoAnswer, NotSent, Invalid) as error:
            server.log.warning("cannot list its tools: %s", error)
            self._failed = may_pass(error)
            return
        tools, sends, classes = {}, [], {}
        for raw in definitions:
            try:
                tool = shapes.read(shapes.ToolDefinition, raw)
                tools[tool.name], classes[tool.name] = tool, shapes.declared_classes(raw)
                if send := shapes.declared_send(tool.name, raw):
                    sends.append(send)
            except ValueError as error:
                server.log.warning("in its tool %s: %s", shapes.member(raw, "name"), error)
        server.tools, server.permissions.declared_classes = tuple(tools.values()), classes
        self._learn(server, evolve(server.known, send_tools=tuple(sends)))
        self._warn_of_idle_patterns(list(tools))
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

    def _warn_of_idle_patterns(self, names: list[str]) -> None:
        """A mistyped denial would deny nothing, silently."""
        server = self._server
        for key in "allow_tools", "deny_tools":
            for pattern in getattr(server.settings, key) or ():
                is_used = any(server.permissions.any_names([pattern], name) for name in names)
                if not (is_used or pattern.startswith(CLASS)):
                    hint = suggestion(pattern, names, list_all=False)
                    server.log.warning("%r in `%s` matches none of its tools%s", pattern, key, hint)

    def _warn_of_unclassed(self, names: list[str]) -> None:
        settings, permissions = self._server.settings, self._server.permissions
        refused = [
            n for n in names if not (permissions.classes_of(n) or permissions.permits_tool(n))
        ]
        patterns = *(settings.allow_tools or ()), *settings.deny_tools
        if refused and any(pattern.startswith(CLASS) for pattern in patterns):
            self._server.log.warning(
                "these tools have no class, and are refused. `tool_classes` can give them one: %s",
                ", ".join(refused),
            )
