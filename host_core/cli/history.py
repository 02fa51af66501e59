"""`mcpl-host history`: searches, shows and exports the stored messages.

These commands only read the store, so they work while the host runs.
"""

import sys
from collections.abc import Awaitable, Callable, Mapping
from contextlib import nullcontext
from pathlib import Path
from typing import Any, TypeVar

import anyio
import click

from host_core.cli import output
from host_core.clock import to_the_second
from host_core.config.reading import Source
from host_core.search import queries
from host_core.search.history import Reader, StoredHistory, read_scope
from host_core.store import schema
from host_core.store.database import peek
from host_core.store.summaries import Summary
from host_core.values.content import body_of
from host_core.values.errors import ArgumentError, ToolError
from host_core.values.history import HistoryEntry, HistoryPage, HistoryQuery, HistoryScope
from host_core.values.text import printable

T = TypeVar("T")

_EMPTY_PAGE = HistoryPage((), ())


class HistoryCommands:
    """The `history` commands, over the messages in one store that pass the given filters."""

    def __init__(self, config: Path, filters: Mapping[str, Any], as_json: bool) -> None:
        self._folder = Source.from_file(config).data_dir()
        self._filters = {key: value for key, value in filters.items() if value != ()}
        self._as_json = as_json

    def search(self, query: HistoryQuery, limit: int, oldest_first: bool) -> None:
        page = self._query(
            lambda history, scope: history.search(
                query, scope, limit=limit, oldest_first=oldest_first
            )
        )
        self._print_page(page or _EMPTY_PAGE, "snippet")
        if page and page.has_more:
            output.line("There are more. Raise --limit, or narrow the search.", stderr=True)

    def recall(self, question: str, limit: int) -> None:
        page = self._query(lambda history, scope: history.recall(question, scope, limit=limit))
        self._print_page(page or _EMPTY_PAGE, "snippet")

    def show_latest(self, limit: int) -> None:
        page = self._query(
            lambda history, scope: history.extract(scope, limit=limit, newest_first=True)
        )
        self._print_page(page or _EMPTY_PAGE, "content", reverse=True)

    def show_around(self, message_id: str, before: int, after: int) -> None:
        """Prints one message in full, and lists the messages before and after it.

        A summary has no neighbours, so it is printed with the times that it covers.
        """

        async def read(
            history: StoredHistory, scope: HistoryScope
        ) -> tuple[Summary | None, HistoryPage, str]:
            given, page = None if scope == HistoryScope() else scope, _EMPTY_PAGE
            if not (summary := await history.summary(message_id)):
                page = await history.around(message_id, given, before=before, after=after)
            return summary, page, body_of(await history.blocks(message_id))

        if (found := self._query(read)) is None:
            raise click.UsageError(printable(f"there is no message {message_id!r}"))
        summary, page, body = found
        if self._as_json:
            rows = [entry.heading() | {"content": entry.text} for entry in page.entries]
            span = summary and {"level": summary.level, "from": summary.since, "to": summary.until}
            output.json({"id": message_id, "text": body, "messages": rows, "summary": span})
        elif summary:
            since, until = to_the_second(summary.since), to_the_second(summary.until)
            output.line(f"{message_id} is a summary of the messages from {since} to {until}:")
            output.line(
                body or "The model wrote none, so those messages left the context without one."
            )
        else:
            self._print_page(page, "content")
            output.line(f"\n{message_id} in full:\n{body}")

    def export(self) -> None:
        async def resolved(history: StoredHistory, scope: HistoryScope) -> HistoryScope:
            return scope

        write = output.json_array if self._as_json else output.json_lines
        if scope := self._query(resolved):
            # If the records go to the terminal, a progress bar would be drawn over them.
            with nullcontext(None) if sys.stdout.isatty() else output.progress("Exporting") as bar:
                peek(self._folder, lambda db: write(queries.export(db, scope, bar)))
        else:
            write(())

    def _query(self, read: Callable[[StoredHistory, HistoryScope], Awaitable[T]]) -> T | None:
        """Calls `read` with the history and the parsed filters. Returns None for an empty store."""

        async def run() -> T:
            history = StoredHistory(Reader(self._folder), registered=lambda: ())
            return await read(history, await history.scope(self._filters))

        try:
            read_scope(self._filters)  # Rejects a bad filter even if the store is empty.
            return anyio.run(run) if peek(self._folder, schema.require_readable) else None
        except ToolError as error:
            raise click.UsageError(printable(_with_option_name(error))) from None

    def _print_page(self, page: HistoryPage, text_key: str, *, reverse: bool = False) -> None:
        """Prints a page of messages. In JSON, each message's text goes under `text_key`."""
        entries = page.entries[::-1] if reverse else page.entries
        if self._as_json:
            output.json([entry.heading() | {text_key: entry.text} for entry in entries])
        elif entries:
            output.table(("Message", "Where", "Who", "Text"), map(_table_row, entries))
        else:
            output.line("Nothing found.")
        if page.behind:
            output.line(
                f"The index is behind by {page.behind} messages, so some may be missing. "
                "It catches up while the host runs.",
                stderr=True,
            )


def _table_row(entry: HistoryEntry) -> tuple[str, ...]:
    heading = entry.heading()
    where = (heading.get(key) for key in ("serverId", "channelId", "threadId", "privateWith"))
    who = heading["author"] or heading["participant"] or ""
    return (
        f"{entry.id}\n{entry.time:%Y-%m-%d %H:%M}Z",
        "\n".join(filter(None, where)),
        who,
        entry.text,
    )


def _with_option_name(error: ToolError) -> str:
    """Replaces the tool argument's name that starts an error with the matching option's name.

    The errors are written for the agent's history tools, which say `channelId` for `--channel`.
    """
    if not isinstance(error, ArgumentError):
        return str(error)
    options = {each.name: each.opts[0] for each in click.get_current_context().command.params}
    options["wholeWord"] = "--whole-word"
    return options.get(error.argument, error.argument) + error.problem
