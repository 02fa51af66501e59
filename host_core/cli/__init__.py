"""The `mcpl-host` command. Each subcommand imports what it needs, so that --help is quick."""

import io
import sys
from pathlib import Path
from typing import Any

import click

from host_core.cli import signals
from host_core.cli.history import history
from host_core.cli.options import config_option, json_option, verbose_option
from host_core.values.errors import ConfigError, HostError
from host_core.values.text import printable


class _Commands(click.Group):
    """Adds the picked plugins' commands, and turns the host's errors into exit statuses."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HostError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(2 if isinstance(error, ConfigError) else 1)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        if args[0] not in self.commands:
            from host_core.cli.extensions import plugin_commands

            if command := plugin_commands(args).get(args[0]):
                return args[0], command, args[1:]
        return super().resolve_command(ctx, args)


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="mcpl-host")
def main() -> None:
    """Keeps one LLM agent present in many chat servers at once."""
    if isinstance(sys.stdout, io.TextIOWrapper):  # Chat text can be in any script; a locale not.
        sys.stdout.reconfigure(errors="backslashreplace")


main.add_command(history)


@main.command()
@config_option
@verbose_option
def run(config: Path, verbose: bool) -> None:
    """Run the agent until SIGINT or SIGTERM."""
    signals.exit_on_them()
    from host_core.cli import running

    running.run(config, verbose=verbose)


@main.command()
@config_option
@verbose_option
def chat(config: Path, verbose: bool) -> None:
    """Run the agent, with this terminal as one more channel."""
    signals.exit_on_them()
    from host_core.cli import running

    running.chat(config, verbose=verbose)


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
