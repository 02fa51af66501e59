"""Serves `Control` to other processes over a Unix socket, and makes requests to that socket.

Each method of `Control` is a JSON-RPC method with the same name and parameters. The socket is in
the data folder, and only the host's user can open it. What crosses it is not a public format.
"""

import inspect
import logging
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AsyncExitStack, asynccontextmanager, contextmanager, suppress
from functools import partial
from os import fsencode
from pathlib import Path
from socket import AF_UNIX, socket
from tempfile import TemporaryDirectory
from typing import Any

import anyio
from anyio.abc import SocketStream

from host_core.control.encoding import from_json, to_json
from host_core.tasks import TaskPool, background
from host_core.values.control import Control
from host_core.values.errors import ConfigError, HostError, NotRunning, UnknownTarget
from host_core.values.memory import PastMessage
from host_core.values.places import Place
from host_core.wire.errors import ExpectedRefusal, NoAnswer, NotSent, RpcError, unknown_method
from host_core.wire.links import LineLink
from host_core.wire.peer import Call, Handler, Peer

log = logging.getLogger("mcpl_host.control")

FILE_NAME = "control.sock"
ANSWER_SECONDS = 120
SLOW_METHODS = {"forget": 3600, "import_messages": 600}
"""These may take longer than `ANSWER_SECONDS`, because they can rewrite a large store."""

METHODS = {
    name: inspect.signature(method)
    for name, method in vars(Control).items()
    if inspect.iscoroutinefunction(method)
}

_LONGEST_PATH = 100
"""A socket's path may have about this many bytes, on Linux and on macOS."""

_ERRORS = dict(enumerate((ConfigError, NotRunning, HostError, UnknownTarget, ValueError), 1))
"""The errors that reach the caller as themselves, by their codes. A subclass precedes its base."""


class NotListening(Exception):
    """No host is listening on the socket, so the request was not sent."""


@asynccontextmanager
async def serving(
    folder: Path, control_for: Callable[[str | None], Control]
) -> AsyncIterator[None]:
    """Serves requests during this block. `control_for` takes the name of the calling plugin.

    If the socket cannot be made, as on a full disk, the host runs without it.
    """
    async with AsyncExitStack() as stack:
        try:
            listener = stack.enter_context(_new_socket())
            with _short_path(folder) as path:
                path.unlink(missing_ok=True)  # A host that was killed leaves its socket behind.
                listener.bind(fsencode(path))
                path.chmod(0o600)  # Nobody can connect before `listen`.
            listener.listen()
        except OSError as error:
            log.error("commands cannot steer this host: cannot make %s: %s", FILE_NAME, error)
        else:
            stack.callback(_remove, folder / FILE_NAME)
            await stack.enter_async_context(background((pool := TaskPool()).run))
            handle = partial(_handle, control_for, pool)
            await stack.enter_async_context(background(partial(_accept, listener, handle)))
        yield


def _remove(path: Path) -> None:
    with suppress(OSError):
        path.unlink()


async def _accept(listener: socket, handle: Handler) -> None:
    async def serve(stream: SocketStream) -> None:
        async with stream:
            await Peer(LineLink(stream), handle, log).run()

    async with anyio.create_task_group() as tasks:
        while True:
            await anyio.wait_readable(listener)
            try:
                tasks.start_soon(serve, await SocketStream.from_socket(listener.accept()[0]))
            except (OSError, ValueError) as error:  # The process may have too many files open.
                log.warning("cannot accept a connection on %s: %s", FILE_NAME, error)
                await anyio.sleep(1)


def _handle(control_for: Callable[[str | None], Control], pool: TaskPool, call: Call) -> object:
    """Answers a request. Only a wait for events is given up if its caller goes away."""
    answer = partial(_answer, control_for, call)
    return answer() if call.method == "events" else pool.submit(answer).wait()


async def _answer(control_for: Callable[[str | None], Control], call: Call) -> object:
    if call.method not in METHODS:
        raise unknown_method(call.method)
    try:
        # Only objects need converting. Anything else is checked by the method, as in this process.
        arguments = {
            key: from_json(each, list[PastMessage] if key == "messages" else Place)
            for key, each in call.params["arguments"].items()
        }
        method = getattr(control_for(call.params["plugin"]), call.method)
        return to_json(await method(**arguments))
    except tuple(_ERRORS.values()) as error:
        code = next(code for code, kind in _ERRORS.items() if isinstance(error, kind))
        raise ExpectedRefusal(code, str(error)) from None


async def request(
    folder: Path, plugin: str | None, method: str, arguments: Mapping[str, Any]
) -> Any:
    """Calls a method of `Control` in the host that runs on a folder, or raises `NotListening`."""
    params = {"plugin": plugin, "arguments": to_json(dict(arguments))}
    stream = await SocketStream.from_socket(_connect(folder))
    peer = Peer(LineLink(stream), _refuse, log)
    async with stream, background(peer.run):
        try:
            seconds = SLOW_METHODS.get(method, ANSWER_SECONDS) + arguments.get("wait_seconds", 0)
            answer = await peer.request(method, params, seconds)
        except RpcError as error:
            raise _ERRORS.get(error.code, HostError)(str(error)) from None
        except (NoAnswer, NotSent) as error:
            kind = NotRunning if peer.lost else HostError
            doubt = "" if method == "events" else ". It may have done as asked"
            raise kind(f"the host did not answer ({error}){doubt}") from None
    return from_json(answer, METHODS[method].return_annotation)


def _connect(folder: Path) -> socket:
    connection = _new_socket()
    try:
        with _short_path(folder) as path:
            connection.connect(fsencode(path))
    except OSError as error:
        connection.close()
        if isinstance(error, PermissionError):
            raise HostError(f"only the host's own user may open {folder / FILE_NAME}") from None
        raise NotListening from None
    return connection


def _new_socket() -> socket:
    """Returns a Unix socket, to be wrapped as a plain `SocketStream` once it is connected.

    anyio's own Unix streams log a traceback if data arrives just as a read is cancelled.
    """
    (new := socket(AF_UNIX)).setblocking(False)
    return new


def _refuse(call: Call) -> object:
    raise unknown_method(call.method)


@contextmanager
def _short_path(folder: Path) -> Iterator[Path]:
    """Yields a path to the socket that is short enough to use, through a link if need be."""
    if len(fsencode(path := folder / FILE_NAME)) <= _LONGEST_PATH:
        yield path
        return
    with TemporaryDirectory(dir="/tmp") as private:  # The usual temporary folder can be long too.
        (link := Path(private, "data")).symlink_to(folder)
        yield link / FILE_NAME
