"""The `mcpl-host` command line: every command's arguments, options and help text.

The work of most commands is in the module of the same name. `chat` is in `run`, `approve` and
`deny` are in `approvals`, `history import` is in `history_import`, `completion` is here, and the
short commands that steer a host are in `steering`. A module is imported only when its command runs,
so that `--help` and shell completion are quick.

The docstrings of the commands here are the help text that the operator sees.
"""

import io
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

import click

from host_core.cli import signals
from host_core.cli.group import CommandGroup, config_option, json_option, log_options


@click.group(cls=CommandGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mcpl-host")
def main() -> None:
    """Keeps one LLM agent present in many chat servers at once.

    Start with init, then check, then chat or run.
    """
    # Chat text can hold characters that the locale cannot encode. Escape them rather than crash.
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")


@main.command("init")
@config_option
@click.option(
    "--from",
    "original",
    type=click.Path(path_type=Path),
    help="Convert this connectome-host recipe, mcpl-servers.json or mcpServers file.",
)
@json_option
def init_command(config: Path, original: Path | None, as_json: bool) -> None:
    """Write a configuration file. It overwrites nothing.

    On a terminal, it asks for the model, the servers and the owner.
    """
    from host_core.cli.init import init

    init(config, original, as_json=as_json)


@main.command("check")
@config_option
@click.option("--force", is_flag=True, help="Also connect to servers where that can lose messages.")
@json_option
def check_command(config: Path, force: bool, as_json: bool) -> None:
    """Try the settings, the model and each server, and post nothing."""
    from host_core.cli.check import check

    check(config, force=force, as_json=as_json)


@main.command("run")
@config_option
@log_options
def run_command(config: Path, verbose: bool, log_format: str) -> None:
    """Run the agent until SIGINT, SIGTERM or SIGHUP."""
    signals.exit_on_signal()
    from host_core.cli.run import run

    run(config, verbose=verbose, log_format=log_format)


@main.command("chat")
@config_option
@log_options
def chat_command(config: Path, verbose: bool, log_format: str) -> None:
    """Run the agent, with this terminal as one more channel."""
    signals.exit_on_signal()
    from host_core.cli.run import chat

    chat(config, verbose=verbose, log_format=log_format)


@main.command("why")
@click.argument("message", required=False)
@config_option
@json_option
def why_command(message: str | None, config: Path, as_json: bool) -> None:
    """Show what happened to a message, and why.

    MESSAGE is its id in history, its id on its platform, or some of its words. Left out, it is
    the latest that got no reply.
    """
    from host_core.cli.why import why

    why(config, message, as_json=as_json)


@main.command("status")
@config_option
@click.option(
    "--days",
    type=click.IntRange(1, 36_500),
    default=7,
    show_default=True,
    help="How many days of tokens and costs to show.",
)
@click.option("--check", is_flag=True, help="Exit 1 unless the host is running and well.")
@json_option
def status_command(config: Path, days: int, check: bool, as_json: bool) -> None:
    """Show troubles, servers, waiting messages, drafts, tokens and costs."""
    from host_core.cli.status import status

    status(config, days, check=check, as_json=as_json)


@main.command("backup")
@click.argument("target", type=click.Path(), default="./")
@config_option
@json_option
def backup_command(target: str, config: Path, as_json: bool) -> None:
    """Make a consistent copy of the store, even while the host runs.

    TARGET is a new file, or a folder in which the copy is named for the time. Left out, it is the
    current folder.
    """
    from host_core.cli.backup import backup

    backup(config, target, as_json=as_json)


@main.command("plugins")
@config_option
@json_option
def plugins_command(config: Path, as_json: bool) -> None:
    """List each plugin with its version, hooks and send tools."""
    from host_core.cli.plugins import plugins

    plugins(config, as_json=as_json)


@main.command("pause")
@config_option
@json_option
def pause_command(config: Path, as_json: bool) -> None:
    """Stop answering until resume, even across restarts.

    Messages are still stored, and wait. A round that is under way finishes.
    """
    from host_core.cli.steering import pause

    pause(config, as_json=as_json)


@main.command("resume")
@config_option
@json_option
def resume_command(config: Path, as_json: bool) -> None:
    """End a pause, and answer the messages that waited."""
    from host_core.cli.steering import resume

    resume(config, as_json=as_json)


@main.command("cancel")
@click.argument("turn", type=click.IntRange(1, 1 << 62), required=False)
@config_option
@json_option
def cancel_command(turn: int | None, config: Path, as_json: bool) -> None:
    """End a turn for good, and post no more of it.

    TURN is its number, which status shows. Left out, every turn under way is ended.
    """
    from host_core.cli.steering import cancel

    cancel(config, turn, as_json=as_json)


@main.command("reload")
@config_option
@json_option
def reload_command(config: Path, as_json: bool) -> None:
    """Make the running host read its configuration file again.

    If the file has a mistake, nothing changes and the exit status is 2.
    """
    from host_core.cli.steering import reload

    reload(config, as_json=as_json)


def _place_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that name a place."""
    options = (
        click.option("--server", metavar="ID", help="Needed if several servers have the channel."),
        click.option("--channel", metavar="NAME", help="The channel's id or label."),
        click.option("--thread", metavar="ID"),
    )
    for option in reversed(options):
        command = option(command)
    return command


@main.command("say")
@click.argument("text")
@_place_options
@config_option
@json_option
def say_command(text: str, config: Path, as_json: bool, **place: str | None) -> None:
    """Post TEXT as the agent, who is told of it. It needs --channel."""
    from host_core.cli.steering import PlaceOptions, say

    say(config, text, PlaceOptions(**place), as_json=as_json)


@main.command("context")
@click.argument("message", required=False)
@click.option("--round", "number", type=int, help="Another round of the same turn, counted from 1.")
@_place_options
@config_option
@json_option
def context_command(
    message: str | None, number: int | None, config: Path, as_json: bool, **place: str | None
) -> None:
    """Show what the model was shown for a message, or would be now.

    MESSAGE is named as for why. Left out, it is the latest request. With --channel, it is what a
    turn there would be shown now.
    """
    from host_core.cli.context import context
    from host_core.cli.steering import PlaceOptions

    context(config, message, number, PlaceOptions(**place), as_json=as_json)


@main.group("drafts", invoke_without_command=True)
@config_option
@json_option
@click.pass_context
def drafts_group(ctx: click.Context, config: Path, as_json: bool) -> None:
    """List the words that were not posted, or may not have been.

    The subcommands send or dismiss one of them.
    """
    if ctx.invoked_subcommand:  # The options may come before the subcommand, too.
        ctx.default_map = {ctx.invoked_subcommand: {"config": config, "as_json": as_json}}
        return
    from host_core.cli.drafts import drafts

    drafts(config, as_json=as_json)


@drafts_group.command("send")
@click.argument("draft_id", metavar="ID")
@_place_options
@click.option("--force", is_flag=True, help="Send it even if it may have been posted already.")
@config_option
@json_option
def send_command(
    draft_id: str, force: bool, config: Path, as_json: bool, **place: str | None
) -> None:
    """Post a draft, by default where it was going."""
    from host_core.cli.drafts import send
    from host_core.cli.steering import PlaceOptions

    send(config, draft_id, PlaceOptions(**place), force=force, as_json=as_json)


@drafts_group.command("dismiss")
@click.argument("draft_id", metavar="ID")
@config_option
@json_option
def dismiss_command(draft_id: str, config: Path, as_json: bool) -> None:
    """Close a draft without posting it."""
    from host_core.cli.drafts import dismiss

    dismiss(config, draft_id, as_json=as_json)


@main.command("approvals")
@config_option
@json_option
def approvals_command(config: Path, as_json: bool) -> None:
    """List the calls and posts that wait for an owner's approval."""
    from host_core.cli.approvals import approvals

    approvals(config, as_json=as_json)


@main.command("approve")
@click.argument("approval_id", metavar="ID")
@config_option
@json_option
def approve_command(approval_id: str, config: Path, as_json: bool) -> None:
    """Approve a request. Its call is made once, and its room is told."""
    from host_core.cli.approvals import answer

    answer(config, approval_id, approves=True, as_json=as_json)


@main.command("deny")
@click.argument("approval_id", metavar="ID")
@config_option
@json_option
def deny_command(approval_id: str, config: Path, as_json: bool) -> None:
    """Deny a request. Its room is told."""
    from host_core.cli.approvals import answer

    answer(config, approval_id, approves=False, as_json=as_json)


@main.command("forget")
@click.argument("message_ids", metavar="[MESSAGE]...", nargs=-1)
@click.option("--server", metavar="ID")
@click.option("--author", metavar="ID", help="A person's id on that server, and not their name.")
@click.option("--channel", metavar="NAME", help="A channel's id or label.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
@config_option
@json_option
def forget_command(
    message_ids: tuple[str, ...], yes: bool, config: Path, as_json: bool, **what: str | None
) -> None:
    """Erase a person's messages, a channel or single messages, for good.

    Give --server with --author, --channel or both, or else the ids of messages. It first shows what
    it will erase, and asks.
    """
    from host_core.cli.forget import forget

    forget(config, message_ids, **what, yes=yes, as_json=as_json)


@main.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion_command(shell: str) -> None:
    """Print the script that makes a shell complete this command."""
    from click.shell_completion import shell_complete

    shell_complete(main, {}, "mcpl-host", "_MCPL_HOST_COMPLETE", f"{shell}_source")


@main.group("history")
def history_group() -> None:
    """Search, show, export or import what the agent heard and said."""


_COUNT = click.IntRange(0, 1 << 32)

# Each value is named like the argument of the agent's history tools, so one parser reads both.
_FILTERS = (
    click.option(
        "--from", "from", metavar="TIME", help="ISO 8601, in UTC unless it has an offset."
    ),
    click.option(
        "--to", "to", metavar="TIME", help="The end, inclusive. A date alone includes that day."
    ),
    click.option("--server", "serverId", metavar="ID"),
    click.option("--channel", "channelId", metavar="NAME", help="An id or a label."),
    click.option("--thread", "threadId", metavar="ID"),
    click.option("--author", "author", multiple=True, metavar="NAME", help="A name or an id."),
    click.option("--exclude-author", "excludeAuthor", multiple=True, metavar="NAME"),
)


def _history_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the filters and `--config`, for the `history` commands that read."""
    for option in reversed((*_FILTERS, config_option)):
        command = option(command)
    return command


@history_group.command("search")
@click.argument("query")
@click.option("--regex", is_flag=True, help="Read QUERY as a Python regular expression.")
@click.option("--case-sensitive", is_flag=True)
@click.option("--whole-word", is_flag=True)
@click.option("--oldest-first", is_flag=True)
@click.option("--limit", type=_COUNT, default=20, show_default=True)
@_history_options
@json_option
def search_command(
    query: str,
    regex: bool,
    case_sensitive: bool,
    whole_word: bool,
    oldest_first: bool,
    limit: int,
    config: Path,
    as_json: bool,
    **filters: Any,
) -> None:
    """List the messages that hold QUERY, newest first."""
    from host_core.cli.history import HistoryCommands
    from host_core.values.history import HistoryQuery

    wanted = HistoryQuery(query, regex, case_sensitive, whole_word)
    HistoryCommands(config, filters, as_json).search(wanted, limit, oldest_first)


@history_group.command("recall")
@click.argument("query")
@click.option("--limit", type=click.IntRange(0, 100), default=10, show_default=True)
@_history_options
@json_option
def recall_command(query: str, limit: int, config: Path, as_json: bool, **filters: Any) -> None:
    """List the messages that best answer QUERY, a question in plain words."""
    from host_core.cli.history import HistoryCommands

    HistoryCommands(config, filters, as_json).recall(query, limit)


@history_group.command("import")
@click.argument("file", type=click.Path(exists=True, path_type=Path))
@click.option("--server", metavar="ID", help="The server that the messages belong to.")
@click.option("--format", "format_name", metavar="NAME", help="By default, it is recognised.")
@click.option("--encoding", metavar="NAME", help="For JSON Lines that are not in Unicode.")
@config_option
@json_option
def import_command(file: Path, config: Path, as_json: bool, **options: str | None) -> None:
    """Add past messages from FILE. They wake nobody, and none is added twice.

    FILE has JSON Lines, or is a chat platform's export that an enabled plugin can read.
    """
    from host_core.cli.history_import import import_history

    import_history(config, file, **options, as_json=as_json)


@history_group.command("show")
@click.argument("message_id", metavar="[ID]", required=False)
@click.option(
    "--limit",
    type=_COUNT,
    default=20,
    show_default=True,
    help="How many messages to show, if no ID is given.",
)
@click.option(
    "--before",
    type=_COUNT,
    default=3,
    show_default=True,
    help="How many messages to show before ID.",
)
@click.option(
    "--after", type=_COUNT, default=3, show_default=True, help="How many messages to show after ID."
)
@_history_options
@json_option
def show_command(
    message_id: str | None,
    limit: int,
    before: int,
    after: int,
    config: Path,
    as_json: bool,
    **filters: Any,
) -> None:
    """Show the latest messages, one in full among its neighbours, or a summary."""
    from host_core.cli.history import HistoryCommands

    history = HistoryCommands(config, filters, as_json)
    if message_id is None:
        history.show_latest(limit)
    else:
        history.show_around(message_id, before, after)


@history_group.command("export")
@_history_options
@click.option("--json", "as_json", is_flag=True, help="Print one array.")
def export_command(config: Path, as_json: bool, **filters: Any) -> None:
    """Print every stored message whole, as one line of JSON each."""
    from host_core.cli.history import HistoryCommands

    HistoryCommands(config, filters, as_json).export()
