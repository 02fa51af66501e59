"""A web console for watching and steering an mcpl-host agent.

Every host imports this module at start-up. The web framework is therefore imported only when the
command runs.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import click

from host_core import ConfigError, PluginContext, hookimpl

TOKEN_VARIABLE = "MCPL_HOST_CONSOLE_TOKEN"
SHORTEST_TOKEN = 20


def console_panels() -> Sequence[Mapping[str, Any]] | None:
    """Returns panels for the Memory screen. The console's README describes their keys."""


@hookimpl
def mcpl_hookspecs() -> list[Callable[..., object]]:
    return [console_panels]


@hookimpl
def mcpl_commands(context: PluginContext) -> list[click.Command]:
    @click.command(epilog=f"To keep one token across restarts, set {TOKEN_VARIABLE}.")
    @click.option(
        "--host", default="127.0.0.1", show_default=True, help="The address to listen on."
    )
    @click.option(
        "--port",
        type=click.IntRange(0, 65535),
        default=8420,
        show_default=True,
        help="The port to listen on, or 0 for any free one.",
    )
    @click.option(
        "--allow-host",
        "names",
        multiple=True,
        metavar="NAME",
        help="Also answer to this host name, such as a reverse proxy's. It can be repeated.",
    )
    @click.option("--open", "opens_browser", is_flag=True, help="Open the console in a browser.")
    def console(host: str, port: int, names: tuple[str, ...], opens_browser: bool) -> None:
        """Serve the web console, and print the address to open."""
        from mcpl_host_console.server import serve

        token = os.environ.get(TOKEN_VARIABLE)
        if token is not None and len(token) < SHORTEST_TOKEN:
            raise ConfigError(f"{TOKEN_VARIABLE} must have at least {SHORTEST_TOKEN} characters")
        serve(context, host, port, names, fixed_token=token, opens_browser=opens_browser)

    return [console]
