"""The `history` subcommands' options. They only read, so they work beside a running host."""

from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from host_core.cli.options import config_option, json_option

_COUNT = click.IntRange(0, 1 << 32)

_SCOPE = (
    click.option(
        "--from", "from", metavar="TIME", help="ISO 8601, in UTC unless it has an offset."
    ),
    click.option("--to", "to", metavar="TIME", help="Included. A bare date includes that day."),
    click.option("--server", "serverId", metavar="ID"),
    click.option("--channel", "channelId", metavar="NAME", help="An id or a label."),
    click.option("--thread", "threadId", metavar="ID"),
    click.option("--author", "author", multiple=True, metavar="NAME", help="A name or an id."),
    click.option("--exclude-author", "excludeAuthor", multiple=True, metavar="NAME"),
)


def _scoped(command: Callable[..., None]) -> Callable[..., None]:
    for option in reversed((*_SCOPE, config_option)):
        command = option(command)
    return command


@click.group()
def history() -> None:
    """Search, show or export all that the agent heard and said."""


@history.command()
@click.argument("query")
@click.option("--regex", is_flag=True, help="Read QUERY as a Python regular expression.")
@click.option("--case-sensitive", is_flag=True)
@click.option("--whole-word", is_flag=True)
@click.option("--oldest-first", is_flag=True)
@click.option("--limit", type=_COUNT, default=20, show_default=True)
@_scoped
@json_option
def search(
    query: str,
    regex: bool,
    case_sensitive: bool,
    whole_word: bool,
    oldest_first: bool,
    limit: int,
    config: Path,
    as_json: bool,
    **scope: Any,
) -> None:
    """List the messages that hold QUERY, newest first."""
    from host_core.cli.looking import Look
    from host_core.values.history import HistoryQuery

    asked = HistoryQuery(query, regex, case_sensitive, whole_word)
    Look(config, scope, as_json).search(asked, limit, oldest_first)


@history.command()
@click.argument("message_id", metavar="[ID]", required=False)
@click.option("--limit", type=_COUNT, default=20, show_default=True, help="With no ID.")
@click.option("--before", type=_COUNT, default=3, show_default=True, help="With an ID.")
@click.option("--after", type=_COUNT, default=3, show_default=True, help="With an ID.")
@_scoped
@json_option
def show(
    message_id: str | None,
    limit: int,
    before: int,
    after: int,
    config: Path,
    as_json: bool,
    **scope: Any,
) -> None:
    """Show the latest messages, or one in full among its neighbours."""
    from host_core.cli.looking import Look

    look = Look(config, scope, as_json)
    look.latest(limit) if message_id is None else look.around(message_id, before, after)


@history.command()
@_scoped
@click.option("--json", "as_json", is_flag=True, help="Print one array.")
def export(config: Path, as_json: bool, **scope: Any) -> None:
    """Print every stored message whole, as one line of JSON each."""
    from host_core.cli.looking import Look

    Look(config, scope, as_json).export()
