"""Listens on a port, prints the address, and serves the console until it is interrupted."""

import errno
import logging
import secrets
import socket
import threading
import webbrowser
from collections.abc import Sequence
from contextlib import suppress
from ipaddress import ip_address

import anyio
import click
import uvicorn

from host_core import HostError, PluginContext
from mcpl_host_console.app import Console
from mcpl_host_console.live import Changes
from mcpl_host_console.security import Credentials, Guard


def serve(
    context: PluginContext,
    host: str,
    port: int,
    names: Sequence[str],
    *,
    fixed_token: str | None,
    opens_browser: bool,
) -> None:
    """Implements the command `mcpl-host console`."""
    logging.basicConfig(format="%(levelname)s %(message)s")
    credentials = Credentials(fixed_token or secrets.token_urlsafe(24))
    with _listen(host, port) as listener, suppress(KeyboardInterrupt):
        bound, port = listener.getsockname()[:2]
        address = ip_address(bound)
        if not address.is_loopback:
            click.echo(
                f"Warning: other machines can reach {bound}, and the console does not encrypt its "
                "traffic. It shows every private message, so prefer an SSH tunnel or a TLS proxy.",
                err=True,
            )
        shown = "localhost" if address.is_unspecified else f"[{host}]" if ":" in host else host
        url = f"http://{shown}:{port}/"
        # A service's output goes to a log, and a token that outlasts the process must not be there.
        if fixed_token:
            click.echo(f"The console is at {url}\nSign in with the token that you have set.")
        else:
            click.echo(f"The console is at {url}?token={credentials.token}")
            click.echo("Anyone with this address can read every room. Press Ctrl-C to stop.")
        if opens_browser:
            # Other users can read a browser's command line, so its token works only once.
            link = f"{url}?token={credentials.new_single_use_token()}"
            threading.Thread(target=webbrowser.open, args=(link,), daemon=True).start()
        anyio.run(_run, context, credentials, [host, *names], listener)


def _listen(host: str, port: int) -> socket.socket:
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family)
    except (OSError, TypeError, UnicodeError) as error:
        if getattr(error, "errno", None) == errno.EADDRINUSE:
            raise HostError(
                f"port {port} is in use. Choose another with --port, or use --port 0"
            ) from None
        raise HostError(f"cannot listen on {host}, port {port}: {error}") from None
    # Without this, each response on a reused connection waits 40 ms for an acknowledgement.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    return listener


async def _run(
    context: PluginContext, credentials: Credentials, names: Sequence[str], listener: socket.socket
) -> None:
    changes = Changes(context.control)
    console = Console(context, changes)
    config = uvicorn.Config(
        Guard(console.app(credentials.root), credentials, names, console.templates),
        lifespan="off",
        ws="none",
        log_config=None,
        access_log=False,  # Addresses have the token, and the words that were searched for.
        server_header=False,
        timeout_graceful_shutdown=3,
    )
    async with anyio.create_task_group() as tasks:
        tasks.start_soon(changes.watch)
        await _Server(config, changes).serve([listener])
        tasks.cancel_scope.cancel()


class _Server(uvicorn.Server):
    """Answers the live views' open requests when it stops, so that it need not wait for them."""

    def __init__(self, config: uvicorn.Config, changes: Changes) -> None:
        super().__init__(config)
        self._changes = changes

    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        self._changes.close()
        await super().shutdown(sockets)
