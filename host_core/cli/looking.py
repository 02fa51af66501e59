"""Carries out the `history` subcommands."""

import re
import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar

import anyio
import click

from host_core.cli import printing
from host_core.config.reading import Source
from host_core.history import export, schema
from host_core.history.reader import Reader
from host_core.history.store import peek
from host_core.recall import scopes
from host_core.recall.archive import Archive
from host_core.values.content import body_of
from host_core.values.errors import ToolError
from host_core.values.history import HistoryEntry, HistoryPage, HistoryQuery, HistoryScope
from host_core.values.text import printable

T = TypeVar("T")

_NOTHING = HistoryPage((), ())


class Look:
    def __init__(self, config: Path, scope: Mapping[str, Any], as_json: bool) -> None:
        self._folder = Source.from_file(config).data_dir()
        self._scope = {key: value for key, value in scope.items() if value != ()}
        self._as_json = as_json

    def search(self, query: HistoryQuery, limit: int, oldest_first: bool) -> None:
        page = self._ask(
            lambda archive, scope: archive.search(
                query, scope, limit=limit, oldest_first=oldest_first
            )
        )
        self._list(page or _NOTHING, "snippet")
        if page and page.has_more:
            printing.line("There are more. Raise --limit, or narrow the search.", aside=True)

    def latest(self, limit: int) -> None:
        page = self._ask(
            lambda archive, scope: archive.extract(scope, limit=limit, newest_first=True)
        )
        self._list(page or _NOTHING, "content", reverse=True)

    def around(self, message_id: str, before: int, after: int) -> None:
        async def read(archive: Archive, scope: HistoryScope) -> tuple[HistoryPage, str]:
            given = None if scope == HistoryScope() else scope
            page = await archive.around(message_id, given, before=before, after=after)
            return page, body_of(await archive.blocks(message_id))

        if (found := self._ask(read)) is None:
            raise click.UsageError(printable(f"there is no message {message_id!r}"))
        page, body = found
        if self._as_json:
            rows = [entry.heading() | {"content": entry.text} for entry in page.entries]
            printing.json({"id": message_id, "text": body, "messages": rows})
        else:
            self._list(page, "content")
            printing.line(f"\n{message_id} in full:\n{body}")

    def export(self) -> None:
        async def found(archive: Archive, scope: HistoryScope) -> HistoryScope:
            return scope

        write = printing.json_array if self._as_json else printing.json_lines
        if scope := self._ask(found):
            # A bar would be drawn over the records, if they go to the terminal too.
            with (
                nullcontext(None) if sys.stdout.isatty() else printing.progress("Exporting") as bar
            ):
                peek(self._folder, lambda db: write(export.records(db, scope, bar)))
        else:
            write(())

    def _ask(self, question: Callable[[Archive, HistoryScope], Awaitable[T]]) -> T | None:
        """None if nothing has been stored yet."""

        async def ask() -> T:
            archive = Archive(Reader(self._folder), tuple)
            return await question(archive, await archive.scope(self._scope))

        try:
            scopes.read(self._scope)
            return anyio.run(ask) if peek(self._folder, schema.require_current) else None
        except ToolError as error:
            raise click.UsageError(printable(_in_terms_of_options(str(error)))) from None

    def _list(self, page: HistoryPage, text_key: str, *, reverse: bool = False) -> None:
        entries = page.entries[::-1] if reverse else page.entries
        if self._as_json:
            printing.json([entry.heading() | {text_key: entry.text} for entry in entries])
        elif entries:
            printing.table(("Message", "Where", "Who", "Text"), map(_cells, entries))
        else:
            printing.line("Nothing found.")
        if page.behind:
            printing.line(
                f"The index is behind by {page.behind} messages, so some may be missing. "
                "It catches up while the host runs.",
                aside=True,
            )


def _cells(entry: HistoryEntry) -> tuple[str, ...]:
    heading = entry.heading()
    where = (heading.get(key) for key in ("serverId", "channelId", "threadId", "privateWith"))
    who = heading["author"] or heading["participant"] or ""
    return (
        f"{entry.id}\n{entry.time:%Y-%m-%d %H:%M}Z",
        "\n".join(filter(None, where)),
        who,
        entry.text,
    )


def _in_terms_of_options(message: str) -> str:
    """An error starts with the name that the argument has in the agent's tools."""
    options = {each.name: each.opts[0] for each in click.get_current_context().command.params}
    options["wholeWord"] = "--whole-word"
    return re.sub(r"^\w+", lambda name: options.get(name[0], name[0]), message)
