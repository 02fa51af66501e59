"""The click group behind `mcpl-host`, and the options that its commands share.

`--help` imports this module, so the configuration and the plugins are imported only when needed.
"""

from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from host_core.values.errors import ConfigError, HostError, UnknownTarget
from host_core.values.text import printable

if TYPE_CHECKING:
    from host_core.config.reading import Source
    from host_core.config.sections import SendToolRule
    from host_core.plugins.catalog import Catalog

DEFAULT_CONFIG = Path("mcpl-host.toml")

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    default=DEFAULT_CONFIG,
    show_default=True,
    help="The configuration file.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def log_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds `--verbose` and `--log-format`."""
    verbose = click.option("--verbose", "-v", is_flag=True, help="Log every decision.")
    formats = click.Choice(["text", "json"])
    log_format = click.option("--log-format", type=formats, default="text", show_default=True)
    return verbose(log_format(command))


class CommandGroup(click.Group):
    """A group that also runs the commands of plugins, and turns errors into exit statuses."""

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except (HostError, UnknownTarget) as error:
            click.echo(f"Error: {printable(str(error))}", err=True)
            ctx.exit(exit_status(error))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        # Plugins are not loaded during shell completion ("resilient parsing"), because a broken
        # one would print its error in place of the completions.
        is_for_plugins = args[0] not in self.commands and not ctx.resilient_parsing
        if is_for_plugins and (command := _plugin_commands(args).get(args[0])):
            return args[0], _accepting_config(command), args[1:]
        return super().resolve_command(ctx, args)


def exit_status(error: Exception) -> int:
    """Returns 2 for a wrong setting, and 1 for any other failure."""
    return 2 if isinstance(error, ConfigError) else 1


def load_plugins(path: Path) -> "Catalog":
    """Loads the plugins that a configuration file picks.

    If the default file does not exist yet, this loads every installed plugin.
    """
    from host_core.config.reading import Source

    if path == DEFAULT_CONFIG and not path.exists():
        return plugins_for(Source(str(path), Path.cwd(), {}))
    return plugins_for(Source.from_file(path))


def plugins_for(source: "Source", overrides: "Iterable[SendToolRule]" = ()) -> "Catalog":
    """Loads plugins outside any host. Their `control` reaches the host that is running, if any."""
    from host_core.control.client import client_for
    from host_core.plugins.catalog import Catalog

    return Catalog(source, partial(client_for, source), None, overrides)


def _plugin_commands(arguments: Sequence[str]) -> dict[str | None, click.Command]:
    """Returns the plugins' commands by name.

    The configuration decides which plugins load, so `--config` is parsed ahead of the command.
    """
    parser = config_option(click.Command(None, add_help_option=False))
    parsed = parser.make_context(
        None, list(arguments), ignore_unknown_options=True, allow_extra_args=True
    )
    catalog = load_plugins(parsed.params["config"])
    return {each.name: each for _, each in catalog.collect("mcpl_commands", click.Command)}


def _accepting_config(command: click.Command) -> click.Command:
    """Lets a plugin's command and its subcommands take `--config`, which has been read already."""
    if not any("--config" in each.opts for each in command.params):
        help_text = "The configuration file."
        option = click.Option(["--config"], type=click.Path(), expose_value=False, help=help_text)
        command.params.append(option)
    for subcommand in getattr(command, "commands", {}).values():
        _accepting_config(subcommand)
    return command
