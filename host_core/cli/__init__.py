"""The `mcpl-host` command. Each subcommand imports what it needs, so that --help is quick."""

import io
import sys
from pathlib import Path

import click

from host_core.cli import signals
from host_core.cli.group import Commands
from host_core.cli.history import history
from host_core.cli.options import config_option, json_option, log_options


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mcpl-host")
def main() -> None:
    """Keeps one LLM agent present in many chat servers at once.

    Start with init, then check, then chat or run.
    """
    if isinstance(sys.stdout, io.TextIOWrapper):  # Chat text can be in any script; a locale not.
        sys.stdout.reconfigure(errors="backslashreplace")


main.add_command(history)


@main.command()
@config_option
@click.option(
    "--from",
    "original",
    type=click.Path(path_type=Path),
    help="Convert this connectome-host recipe, mcpl-servers.json or mcpServers file.",
)
@json_option
def init(config: Path, original: Path | None, as_json: bool) -> None:
    """Write a configuration file. It overwrites nothing."""
    from host_core.cli import starting

    starting.init(config, original, as_json=as_json)


@main.command()
@config_option
@click.option("--force", is_flag=True, help="Connect even where that can cost messages.")
@json_option
def check(config: Path, force: bool, as_json: bool) -> None:
    """Try the settings, the model and each server, and post nothing."""
    from host_core.cli import checking

    checking.check(config, force=force, as_json=as_json)


@main.command()
@config_option
@log_options
def run(config: Path, verbose: bool, log_format: str) -> None:
    """Run the agent until SIGINT or SIGTERM."""
    signals.exit_on_them()
    from host_core.cli import running

    running.run(config, verbose=verbose, log_format=log_format)


@main.command()
@config_option
@log_options
def chat(config: Path, verbose: bool, log_format: str) -> None:
    """Run the agent, with this terminal as one more channel."""
    signals.exit_on_them()
    from host_core.cli import running

    running.chat(config, verbose=verbose, log_format=log_format)


@main.command()
@click.argument("message", required=False)
@config_option
@json_option
def why(message: str | None, config: Path, as_json: bool) -> None:
    """Tell what came of a message, and why.

    MESSAGE is its id in history, its id on its platform, or some of its words. Left out, it is
    the latest that got no reply.
    """
    from host_core.cli import explaining

    explaining.why(config, message, as_json=as_json)


@main.command()
@config_option
@click.option(
    "--days", type=click.IntRange(1, 36_500), default=7, show_default=True, help="Of tokens."
)
@json_option
def status(config: Path, days: int, as_json: bool) -> None:
    """Show servers, waiting messages, the outbox, drafts and tokens."""
    from host_core.cli import overview

    overview.status(config, days, as_json=as_json)


@main.command()
@click.argument("target", type=click.Path(), default="./")
@config_option
@json_option
def backup(target: str, config: Path, as_json: bool) -> None:
    """Make a consistent copy of the store, even while the host runs.

    TARGET is a new file, or a folder in which the copy is named for the time. Left out, it is the
    current folder.
    """
    from host_core.cli import copying

    copying.backup(config, target, as_json=as_json)


@main.command()
@config_option
@json_option
def plugins(config: Path, as_json: bool) -> None:
    """List each plugin with its version, hooks and send tools."""
    from host_core.cli import listings
    from host_core.cli.extensions import source_if_any

    listings.plugins(source_if_any(config), as_json=as_json)


@main.command()
@config_option
@json_option
def drafts(config: Path, as_json: bool) -> None:
    """List the words that were not posted, or may not have been."""
    from host_core.cli import listings

    listings.drafts(config, as_json=as_json)


@main.command()
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
def completion(shell: str) -> None:
    """Print the script that makes a shell complete this command."""
    from click.shell_completion import shell_complete

    shell_complete(main, {}, "mcpl-host", "_MCPL_HOST_COMPLETE", f"{shell}_source")
