"""The one table that silencing, repeats and history all read."""

import hashlib
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Self

from attrs import evolve, field, frozen

from send_tool_specs.row import SendTool, bare_name


class ConflictingRows(ValueError):
    """Two sources describe one tool differently."""


@frozen
class Row:
    """A send tool, and who said so."""

    tool: SendTool
    source: str


@frozen
class _Server:
    family: str | None = None
    declared: Mapping[str, Row] = field(factory=dict)


@frozen
class SendTable:
    """Answers "is this call a send?". Build one with `of`; it never changes."""

    _plugin_rows: Mapping[tuple[str | None, str], Row] = field(factory=dict)
    _overrides: tuple[tuple[str, Row], ...] = ()
    _servers: Mapping[str, _Server] = field(factory=dict)
    _offered: Mapping[str, tuple[str, str]] = field(factory=dict)

    @classmethod
    def of(cls, rows: Iterable[Row], overrides: Iterable[tuple[str, Row]] = ()) -> Self:
        """`rows` come from plugins. `overrides` are the operator's, each with a server glob."""
        by_key: dict[tuple[str | None, str], Row] = {}
        for row in rows:
            first = by_key.setdefault((row.tool.family, row.tool.name), row)
            if first.tool != row.tool:
                raise ConflictingRows(
                    f"{first.source!r} and {row.source!r} disagree about the send tool "
                    f"{row.tool.name!r}: {first.tool} and {row.tool}"
                )
        return cls(by_key, tuple(overrides))

    @property
    def rows(self) -> tuple[Row, ...]:
        """The plugins' rows."""
        return tuple(self._plugin_rows.values())

    @property
    def fingerprint(self) -> str:
        """The same, in any process, for tables that were made of the same rows and servers."""
        servers = [
            (server_id, server.family, sorted(repr(row.tool) for row in server.declared.values()))
            for server_id, server in sorted(self._servers.items())
            if server != _Server()
        ]
        overrides = [(pattern, row.tool) for pattern, row in self._overrides]
        facts = sorted(repr(row.tool) for row in self.rows), overrides, servers
        return hashlib.sha256(ascii(facts).encode()).hexdigest()[:16]

    def with_server(
        self, server_id: str, family: str | None, declared: Iterable[SendTool] = ()
    ) -> Self:
        """This table, knowing a server's family and the send tools it declares itself."""
        rows = {tool.name: Row(tool, f"server {server_id}") for tool in declared}
        return evolve(self, servers={**self._servers, server_id: _Server(family, rows)})

    def with_names(self, offered: Mapping[str, tuple[str, str]]) -> Self:
        """This table, knowing the server and the tool that each offered name stands for."""
        return evolve(self, offered=offered)

    def find(self, name: str | None, server_id: str | None = None) -> Row | None:
        """The row that decides for a tool. Without `server_id`, it is named as the model would."""
        if not name:
            return None
        if server_id is None:
            server_id, name = self._offered.get(name) or (name.rpartition("--")[0], name)
        return self._find(name, server_id) or self._find(bare_name(name), server_id)

    def words(
        self, name: str | None, arguments: object, server_id: str | None = None
    ) -> str | None:
        """The words of a call, or None if it is no send or carries none."""
        row = self.find(name, server_id)
        return row.tool.words_of(arguments) if row else None

    def _find(self, name: str, server_id: str) -> Row | None:
        for pattern, row in self._overrides:
            named = row.tool.name in (name, f"{server_id}--{name}")
            if named and (pattern == server_id or fnmatchcase(server_id, pattern)):
                return row
        server = self._servers.get(server_id, _Server())
        return (
            self._plugin_rows.get((server.family, name))
            or self._plugin_rows.get((None, name))
            or server.declared.get(name)
            or (self._merged(name) if server.family is None else None)
        )

    def _merged(self, name: str) -> Row | None:
        rows = [row for row in self._plugin_rows.values() if row.tool.name == name]
        if not rows:
            return None
        rows.sort(key=lambda row: row.tool.family or "")
        words = dict.fromkeys(key for row in rows for key in row.tool.words)
        silences = any(row.tool.silences for row in rows)
        return Row(SendTool(name, words, silences), ", ".join(row.source for row in rows))
