"""Adds the picked plugins' commands to the host's, and turns its errors into exit statuses."""

from typing import Any

import click

from host_core.values.errors import ConfigError, HostError
from host_core.values.text import printable


class Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except HostError as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(exit_status(error))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # A shell that asks for completions must not be answered with a broken plugin's error.
        if args[0] not in self.commands and not ctx.resilient_parsing:
            from host_core.cli.extensions import plugin_commands

            if command := plugin_commands(args).get(args[0]):
                return args[0], command, args[1:]
        return super().resolve_command(ctx, args)


def exit_status(error: HostError) -> int:
    return 2 if isinstance(error, ConfigError) else 1
