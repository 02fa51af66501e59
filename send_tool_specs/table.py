"""The send-tool table, which says which tool calls post the agent's text, and in what argument.

Holding prose, detecting repeats and indexing history all read this one table, so they cannot
disagree about what counts as a send.
"""

import hashlib
from collections.abc import Iterable, Mapping
from fnmatch import fnmatchcase
from typing import Self

from attrs import evolve, field, frozen, validators


def bare_name(name: str) -> str:
    """Returns a tool's name without its `SERVER--` prefix."""
    return name.rpartition("--")[2]


def _argument_names(names: Iterable[str]) -> tuple[str, ...]:
    """Converts `words` to a tuple, refusing a lone string, which would split into letters."""
    if isinstance(names, str):
        raise TypeError(f"words lists argument names: write ({names!r},), not {names!r}")
    return tuple(names)


@frozen
class SendTool:
    """A server's tool that posts the agent's text.

    `words` lists the arguments that can hold the text. If `silences` is true, a call counts as the
    round's speech, so the host holds prose that is meant for the same place. With a `family`, this
    applies to that family's servers. Without one, it applies to any server.
    """

    name: str = field(validator=validators.and_(validators.instance_of(str), validators.min_len(1)))
    words: tuple[str, ...] = field(
        converter=_argument_names,
        validator=[validators.min_len(1), validators.deep_iterable(validators.instance_of(str))],
    )
    silences: bool = field(validator=validators.instance_of(bool))
    family: str | None = None

    def words_of(self, arguments: object) -> str | None:
        """Returns the text of a call, or None if it has none.

        The text is the first argument in `words` that is present and not null, provided that it is
        a non-blank string.
        """
        if not isinstance(arguments, Mapping):
            return None
        value = arguments.get(self._argument_in(arguments))
        return value if isinstance(value, str) and value.strip() else None

    def with_words(self, arguments: Mapping[str, object], words: str) -> dict[str, object]:
        """Returns a copy of a call's arguments with its text replaced by `words`."""
        return {**arguments, self._argument_in(arguments): words}

    def holds_prose(self, arguments: object) -> bool:
        """Returns whether a call with these arguments makes the host hold the round's prose.

        A call that carries only files does not, because the prose is meant to accompany them.
        """
        return self.silences and self.words_of(arguments) is not None

    def _argument_in(self, arguments: Mapping[str, object]) -> str:
        """Returns the name of the argument that holds the text, or by default the first listed."""
        return next((key for key in self.words if arguments.get(key) is not None), self.words[0])


class ConflictingRows(ValueError):
    """Raised when two sources describe the same send tool differently."""


@frozen
class Row:
    """A send-tool row: a send tool, and the name of the source that declared it."""

    tool: SendTool
    source: str


@frozen
class _Server:
    """A server's family, and the send tools that the server itself declares, by name."""

    family: str | None = None
    declared: Mapping[str, Row] = field(factory=dict)


@frozen
class SendTable:
    """An immutable table that says whether a call is to a send tool. Build one with `of`."""

    _plugin_rows: Mapping[tuple[str | None, str], Row] = field(factory=dict)
    _overrides: tuple[tuple[str, Row], ...] = ()
    _servers: Mapping[str, _Server] = field(factory=dict)
    _offered: Mapping[str, tuple[str, str]] = field(factory=dict)

    @classmethod
    def of(cls, rows: Iterable[Row], overrides: Iterable[tuple[str, Row]] = ()) -> Self:
        """Builds a table from the plugins' `rows` and the operator's `overrides`.

        Each override is paired with a glob of the server ids that it applies to. Raises
        `ConflictingRows` if two of `rows` have the same family and name but differ otherwise.
        """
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
        """The send-tool rows that came from plugins."""
        return tuple(self._plugin_rows.values())

    @property
    def fingerprint(self) -> str:
        """A hash that is equal, in any process, for tables of the same send tools and servers."""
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
        """Returns a copy that knows a server's family and the send tools that it declares."""
        rows = {tool.name: Row(tool, f"server {server_id}") for tool in declared}
        return evolve(self, servers={**self._servers, server_id: _Server(family, rows)})

    def with_names(self, offered: Mapping[str, tuple[str, str]]) -> Self:
        """Returns a copy that maps each name offered to the model to its (server id, tool)."""
        return evolve(self, offered=offered)

    def find(self, name: str | None, server_id: str | None = None) -> Row | None:
        """Returns the send-tool row that applies to a tool, or None if it is not a send tool.

        Without `server_id`, `name` is the name that the model uses, which includes the server.
        """
        if not name:
            return None
        if server_id is None:
            server_id, name = self._offered.get(name) or (name.rpartition("--")[0], name)
        return self._find(name, server_id) or self._find(bare_name(name), server_id)

    def words(
        self, name: str | None, arguments: object, server_id: str | None = None
    ) -> str | None:
        """Returns the text of a call, or None if it is not to a send tool or carries no text."""
        row = self.find(name, server_id)
        return row.tool.words_of(arguments) if row else None

    def _find(self, name: str, server_id: str) -> Row | None:
        """Looks a name up in each source, in order of precedence.

        The operator's overrides come first, then the plugins' rows for the server's family, their
        rows for any server, and what the server declares. A server of no known family falls back on
        all the families' rows.
        """
        for pattern, row in self._overrides:
            named = row.tool.name in (name, f"{server_id}--{name}")
            if named and (pattern == server_id or fnmatchcase(server_id, pattern)):
                return row
        server = self._servers.get(server_id, _Server())
        return (
            self._plugin_rows.get((server.family, name))
            or self._plugin_rows.get((None, name))
            or server.declared.get(name)
            or (self._merged_across_families(name) if server.family is None else None)
        )

    def _merged_across_families(self, name: str) -> Row | None:
        """Combines all families' rows of this name into one, which silences if any of them does."""
        rows = [row for row in self._plugin_rows.values() if row.tool.name == name]
        if not rows:
            return None
        rows.sort(key=lambda row: row.tool.family or "")
        words = dict.fromkeys(key for row in rows for key in row.tool.words)
        silences = any(row.tool.silences for row in rows)
        return Row(SendTool(name, words, silences), ", ".join(row.source for row in rows))
