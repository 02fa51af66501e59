"""The options that subcommands share."""

from collections.abc import Callable
from pathlib import Path

import click

DEFAULT_PATH = Path("mcpl-host.toml")

config_option = click.option(
    "--config",
    type=click.Path(path_type=Path),
    default=DEFAULT_PATH,
    show_default=True,
    help="The configuration file.",
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")


def log_options(command: Callable[..., None]) -> Callable[..., None]:
    verbose = click.option("--verbose", "-v", is_flag=True, help="Log every decision.")
    formats = click.Choice(["text", "json"])
    log_format = click.option("--log-format", type=formats, default="text", show_default=True)
    return verbose(log_format(command))
