"""Finds the subcommands that plugins bring."""

from collections.abc import Sequence
from pathlib import Path

import click

from host_core.cli.options import DEFAULT_PATH, config_option
from host_core.config.reading import Source
from host_core.plugins.catalog import Catalog


def source_if_any(path: Path) -> Source:
    """Before there is a configuration file, every installed plugin counts as picked."""
    if path == DEFAULT_PATH and not path.exists():
        return Source(str(path), Path.cwd(), {})
    return Source.from_file(path)


def plugin_commands(arguments: Sequence[str]) -> dict[str | None, click.Command]:
    finder = config_option(click.Command(None, add_help_option=False))
    found = finder.make_context(
        None, list(arguments), ignore_unknown_options=True, allow_extra_args=True
    )
    manager = Catalog(source_if_any(found.params["config"])).manager
    return {each.name: each for _, each in manager.collect("mcpl_commands", click.Command)}
