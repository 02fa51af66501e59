"""Serves `/metrics` and `/health` over HTTP, with one request to a connection.

It runs on the host's event loop, so a host that is stuck fails its health check by not answering.
A web framework would add megabytes to an idle host for the sake of two pages.
"""

import logging
from contextlib import suppress
from http import HTTPStatus

import anyio
import h11
from anyio.abc import SocketStream

from host_core import HostError, PluginContext
from mcpl_host_metrics.metrics import Metrics

log = logging.getLogger("mcpl_host.metrics")

CONNECTION_SECONDS = 10

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"
"""Prometheus's text format. To any other client it is plain text."""

HEADERS = ("Content-Type", CONTENT_TYPE), ("Allow", "GET, HEAD"), ("Connection", "close")


async def serve(context: PluginContext) -> None:
    """Listens where the settings say, and counts events, until it is cancelled."""
    host, port = context.settings.host, context.settings.port
    try:
        listener = await anyio.create_tcp_listener(local_host=host, local_port=port)
    except OSError as error:
        reason = error.strerror or error
        raise HostError(
            f"cannot listen on port {port} of {host} ({reason}). Choose another port or host in "
            "[plugins.metrics], and restart"
        ) from None
    log.info("serving /metrics and /health on port %d of %s", port, host)
    metrics = Metrics(context)
    async with listener, anyio.create_task_group() as tasks:
        tasks.start_soon(metrics.follow_events)
        await listener.serve(_Handler(context, metrics).handle)


class _Handler:
    """Answers requests. It reads the store for one at a time, so that they cannot slow turns."""

    def __init__(self, context: PluginContext, metrics: Metrics) -> None:
        self._control, self._metrics = context.control, metrics
        self._one_at_a_time = anyio.Lock()

    async def handle(self, stream: SocketStream) -> None:
        bad_client = h11.RemoteProtocolError, anyio.EndOfStream, anyio.BrokenResourceError
        http = h11.Connection(h11.SERVER)
        async with stream:
            with anyio.move_on_after(CONNECTION_SECONDS), suppress(*bad_client):
                while not isinstance(request := http.next_event(), h11.Request):
                    http.receive_data(await stream.receive())
                status, body = await self._answer(request.method, request.target.partition(b"?")[0])
                headers = [*HEADERS, ("Content-Length", str(len(body)))]
                head = http.send(h11.Response(status_code=status, headers=headers))
                await stream.send(head + (b"" if request.method == b"HEAD" else body))

    async def _answer(self, method: bytes, path: bytes) -> tuple[HTTPStatus, bytes]:
        if method not in (b"GET", b"HEAD"):
            return HTTPStatus.METHOD_NOT_ALLOWED, b"Use GET or HEAD.\n"
        if path not in (b"/metrics", b"/health"):
            return HTTPStatus.NOT_FOUND, b"The pages are /metrics and /health.\n"
        try:
            async with self._one_at_a_time:
                if path == b"/health":
                    return await self._health()
                return HTTPStatus.OK, await self._metrics.render()
        except Exception as error:
            # The service must outlive one failed request. The error may name files, so only the
            # log gets it.
            log.error("cannot answer a request for %s: %s", path.decode(), error)
            return HTTPStatus.SERVICE_UNAVAILABLE, b"The status cannot be read. See the log.\n"

    async def _health(self) -> tuple[HTTPStatus, bytes]:
        status = await self._control.status(days=1, brief=True)
        if status.ok:
            return HTTPStatus.OK, b"ok\n"
        kinds = ", ".join(sorted({each.kind for each in status.troubles})) or "stopped"
        return HTTPStatus.SERVICE_UNAVAILABLE, f"trouble: {kinds}\n".encode()
