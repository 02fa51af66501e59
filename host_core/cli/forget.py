"""`mcpl-host forget`: shows what would be erased, asks, and erases it."""

import sys
from collections.abc import Sequence
from pathlib import Path

import click
from anyio.from_thread import start_blocking_portal

from host_core.cli import output
from host_core.cli.steering import with_control
from host_core.clock import to_the_second
from host_core.config.reading import Source
from host_core.control.encoding import to_json
from host_core.search.history import Reader, StoredHistory
from host_core.store.database import peek
from host_core.values.errors import HostError, ToolError
from host_core.values.memory import ForgetReport
from host_core.values.text import printable

MOST_PLACES_SHOWN = 10


def forget(
    path: Path,
    message_ids: Sequence[str],
    server: str | None,
    author: str | None,
    channel: str | None,
    *,
    yes: bool,
    as_json: bool,
) -> None:
    channel = _channel_id(path, server, channel) if server and channel else channel

    def run(*, dry_run: bool) -> ForgetReport:
        try:
            return with_control(
                path,
                lambda control: control.forget(
                    server_id=server,
                    author_id=author,
                    channel_id=channel,
                    message_ids=message_ids,
                    dry_run=dry_run,
                ),
            )
        except ValueError as error:
            raise click.UsageError(printable(f"{error}.".capitalize())) from None

    found = run(dry_run=True)
    _print_what_goes(found, stderr=as_json)
    if not (found.messages or found.turns):
        hint = (
            " --author takes an id, which `mcpl-host history search --json` shows."
            if author
            else ""
        )
        output.line(f"No stored message matches.{hint}", stderr=True)
    if not (yes or click.confirm("Forget it for good?", err=True)):
        raise HostError("nothing was forgotten")
    with output.progress("Forgetting"):
        done = run(dry_run=False)
    if as_json:
        output.json({key: value for key, value in to_json(done).items() if key != "examples"})
    elif not (done.messages or done.turns):
        output.line("No message was erased. Plugins were still asked to remove what they have.")
    else:
        output.line(
            f"Forgotten. Other messages that were changed: {done.copies:,}. "
            f"Summaries that the host will write again: {done.summaries:,}."
        )
    for problem in done.unfinished:
        output.line(f"Not finished: {problem}. The host tries again while it runs.", stderr=True)
    sys.exit(1 if done.unfinished else 0)


def _channel_id(path: Path, server: str, name: str) -> str:
    """Returns the id of a channel that is named by its id, or by a label that it has ever had."""
    folder = Source.from_file(path).data_dir()
    if not peek(folder, lambda db: True):
        return name
    history = StoredHistory(Reader(folder), registered=lambda: ())
    try:
        with start_blocking_portal() as portal:
            scope = portal.call(history.scope, {"serverId": server, "channelId": name})
    except ToolError as error:
        raise click.UsageError(printable(str(error).replace("channelId", "--channel", 1))) from None
    return scope.channel_id or name


def _print_what_goes(found: ForgetReport, *, stderr: bool) -> None:
    lines = []
    if found.since and found.until:
        span = f"from {to_the_second(found.since)} to {to_the_second(found.until)}"
        lines.append(f"Messages to erase: {found.messages:,}, {span}, in:")
        lines += (f"  {place}" for place in found.places[:MOST_PLACES_SHOWN])
        if (more := len(found.places) - MOST_PLACES_SHOWN) > 0:
            lines.append(f"  and {more:,} more")
    if found.turns:
        lines.append(f"Turns of the agent to erase whole: {found.turns:,}.")
    if found.examples:
        lines.append("The latest are:")
        lines += (f"  {e.id} {e.heading()['author'] or e.kind}: {e.text!r}" for e in found.examples)
        lines.append(
            "Word-for-word copies go too. So do the drafts, notes and reminders of the turns that "
            "they woke, even if other people woke those turns as well."
        )
    for line in lines:
        output.line(line, stderr=stderr)
