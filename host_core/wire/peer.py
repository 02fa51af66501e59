"""One end of a JSON-RPC 2.0 connection: it sends requests, and answers those of the other end.

Frames take effect in the order in which they arrive, because the reading task calls `handle`, and
each request's `on_answer`, synchronously. A handler that needs to wait returns an awaitable, which
then runs in a task of its own.
"""

import asyncio
import inspect
import itertools
import logging
from collections.abc import Awaitable, Callable, Collection
from contextlib import suppress
from typing import Any

import anyio
from anyio.abc import TaskGroup
from anyio.lowlevel import checkpoint
from attrs import frozen

from host_core.clock import SYSTEM_CLOCK, Clock
from host_core.tasks import Promise, Signal
from host_core.values.parsing import Invalid
from host_core.wire.errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    INVALID_REQUEST,
    ExpectedRefusal,
    LinkClosed,
    NoAnswer,
    NotSent,
    RpcError,
)
from host_core.wire.frames import Unreadable, as_text, decode, encode, error_from
from host_core.wire.links import Link

MAX_UNFINISHED_HANDLERS = 1024
MAX_UNFINISHED_BYTES = 64 << 20
MAX_AWAITED_LATE = 256
SLICE_SECONDS = 0.005

MAX_UNSENT_BYTES = 64 << 20


@frozen
class Call:
    """A request or a notification from the other end. A notification has no `id`."""

    method: str
    params: Any
    id: object = None
    size: int = 0
    """The length of its frame, in bytes."""


Handler = Callable[[Call], object | Awaitable[object]]
OnAnswer = Callable[[Any], object]
"""A callback that receives a request's result, or its `RpcError`."""


class Peer:
    """Runs the protocol over one `Link`."""

    def __init__(
        self,
        link: Link,
        handle: Handler,
        log: logging.Logger | logging.LoggerAdapter[Any],
        secrets: Collection[str] = (),
        clock: Clock = SYSTEM_CLOCK,
        on_refusal: Callable[[Call, RpcError], None] = lambda call, error: None,
    ) -> None:
        """`secrets` are removed from the other end's errors, which reach logs and the model.

        `on_refusal` is told of each request or notification that this end refuses.
        """
        self._on_refusal = on_refusal
        self._secrets = secrets
        self._clock = clock
        self.lost: str | None = None
        """Why the connection ended, once it has."""
        self.overdue_since: float | None = None
        """The monotonic time of a timeout, until the other end next answers something."""
        self._link = link
        self._handle = handle
        self._log = log
        self._ids = itertools.count(1)
        self._awaited: dict[int, tuple[Promise[Any], OnAnswer | None]] = {}
        self._late: dict[int, OnAnswer] = {}
        self._outgoing = _WriteQueue()
        self._unfinished = self._unfinished_bytes = 0
        self._changed = Signal()
        self._scope = anyio.CancelScope()

    @property
    def is_overdue(self) -> bool:
        return self.overdue_since is not None

    async def run(self) -> None:
        """Reads and writes frames until the connection is lost."""
        try:
            with self._scope:
                async with anyio.create_task_group() as tasks:
                    tasks.start_soon(self._write)
                    await self._read(tasks)
        finally:
            self.drop("the connection closed")

    def drop(self, reason: str) -> None:
        """Ends the connection, and fails every request that waits for an answer."""
        self.lost = self.lost or reason
        self._scope.cancel()
        for promise, _ in self._awaited.values():
            promise.fail(NoAnswer(self.lost))
        self._awaited.clear()
        self._changed.fire()

    async def wait_lost(self) -> str:
        await self._changed.until(lambda: self.lost)
        return self.lost or ""

    async def wait_answering(self) -> None:
        """Waits until the other end is no longer overdue, or the connection is lost."""
        await self._changed.until(lambda: self.lost or not self.is_overdue)

    async def drop_if_hung(self, seconds: float) -> None:
        """Waits for a request to time out, and drops the connection if a ping then does too."""
        await self._changed.until(lambda: self.is_overdue)
        since = self.overdue_since
        with suppress(RpcError, NoAnswer, NotSent):
            await self.request("ping", {}, seconds, must_answer=False)
        # A server that handles one request at a time may be busy with one that is not yet overdue.
        if self.overdue_since == since and not self._awaited:
            self.drop("it stopped answering")

    async def finish(self) -> None:
        """Sends the queued frames, closes this end, and waits for the other end to close."""
        self._outgoing.close()
        await self.wait_lost()

    def notify(self, method: str, params: object = None) -> None:
        self._send({"method": method} | ({} if params is None else {"params": params}))

    async def request(
        self,
        method: str,
        params: object,
        timeout: float,
        *,
        on_answer: OnAnswer | None = None,
        on_late: OnAnswer | None = None,
        must_answer: bool = True,
    ) -> Any:
        """Sends a request and returns its result. Raises `NotSent`, `NoAnswer` or `RpcError`.

        `on_answer` receives the answer before the next frame is read. `on_late` receives an answer
        that comes after the request has timed out or been cancelled. A timeout marks the other end
        as overdue, unless `must_answer` is false.
        """
        number, promise = next(self._ids), Promise[Any]()
        self._send({"id": number, "method": method, "params": params})
        self._awaited[number] = promise, on_answer

        def time_out() -> None:
            if not promise.done:
                self._give_up(number, method, on_late)
                if must_answer and not self.is_overdue:
                    self.overdue_since = self._clock.monotonic()
                    self._changed.fire()
                promise.fail(NoAnswer(f"no answer within {timeout:g} s"))

        timer = asyncio.get_running_loop().call_later(timeout, time_out)
        try:
            return await promise.wait()
        except asyncio.CancelledError:
            self._give_up(number, method, on_late)
            raise
        finally:
            timer.cancel()

    def enqueue(self, frame: bytes) -> None:
        """Queues an encoded frame, or raises `NotSent`.

        It drops a connection whose other end has stopped reading.
        """
        if self._outgoing.is_full:
            self.drop("it stopped reading")
        if self.lost or self._outgoing.is_closed:
            raise NotSent(self.lost or "the host is stopping")
        self._outgoing.add(frame)

    def _give_up(self, number: int, method: str, on_late: OnAnswer | None) -> None:
        """Stops waiting for an answer.

        A tool call is cancelled unless its late answer is wanted.
        """
        if self._awaited.pop(number, None) is None:
            return
        if on_late:
            self._late[number] = on_late
            if len(self._late) > MAX_AWAITED_LATE:
                del self._late[next(iter(self._late))]
        elif method == "tools/call":
            with suppress(NotSent):
                self.notify("notifications/cancelled", {"requestId": number})

    def _send(self, frame: dict[str, Any]) -> None:
        self.enqueue(encode(frame))

    async def _write(self) -> None:
        try:
            await self._outgoing.write_to(self._link)
        except LinkClosed as error:
            await anyio.sleep(0.1)  # Let the reader take the other end's last frames.
            self.drop(str(error))

    async def _read(self, tasks: TaskGroup) -> None:
        yield_at = 0.0
        try:
            while True:
                # Reading buffered frames never blocks, so yield to other tasks now and then.
                if self._clock.monotonic() > yield_at:
                    await checkpoint()
                    yield_at = self._clock.monotonic() + SLICE_SECONDS
                await self._changed.until(self._can_take_more)
                try:
                    if (line := await self._link.receive()).strip():
                        self._take(line, tasks)
                except Unreadable as error:
                    self._skip(error)
        except LinkClosed as error:
            self.drop(str(error))

    def _can_take_more(self) -> bool:
        """Whether to read on. Pausing makes a server that floods the host wait for its answers."""
        few = self._unfinished < MAX_UNFINISHED_HANDLERS
        return few and self._unfinished_bytes < MAX_UNFINISHED_BYTES

    def _skip(self, error: Unreadable) -> None:
        """Deals with an unreadable frame, so that neither end is left waiting for it."""
        match frame := error.outline:
            case {"params": _}:
                self._answer(frame, RpcError(error.code, f"The frame {error}"))
            case {"id": int(number)} if number in self._awaited:
                self._log.warning("skipped an answer that %s", error)
                self._awaited.pop(number)[0].fail(NoAnswer(f"its answer {error}"))
            case _:
                self._log.info("skipped a line that %s: %s", error, error.start)

    def _take(self, line: bytes, tasks: TaskGroup) -> None:
        match frame := decode(line):
            case {"method": _}:
                self._take_call(frame, len(line), tasks)
            case {"id": _} if "result" in frame or "error" in frame:
                self._take_answer(frame)
            case {"id": int(number)} if number in self._awaited or number in self._late:
                self._take_answer(frame)  # JavaScript leaves out a result that is undefined.
            case {"id": _, "jsonrpc": _}:
                self._answer(frame, RpcError(INVALID_REQUEST, "There is no method and no result"))
            case [{"jsonrpc": _}, *_]:
                for each in (each for each in frame if isinstance(each, dict)):
                    self._answer(each, RpcError(INVALID_REQUEST, "Batches are not supported"))
            case _:
                self._log.info("skipped a line that is no JSON-RPC: %s", as_text(line))

    def _take_answer(self, frame: dict[str, Any]) -> None:
        number, error = frame.get("id"), frame.get("error")
        if type(number) is not int:
            return
        if self.is_overdue:
            self.overdue_since = None
            self._changed.fire()
        answer = frame.get("result") if error is None else error_from(error, self._secrets)
        promise, callback = self._awaited.pop(number, (None, self._late.pop(number, None)))
        try:
            if callback:
                callback(answer)
        except Exception:
            self._log.exception("failed to take an answer")
        if promise:
            promise.fail(answer) if isinstance(answer, RpcError) else promise.resolve(answer)

    def _take_call(self, frame: dict[str, Any], size: int, tasks: TaskGroup) -> None:
        try:
            if not isinstance(frame["method"], str):
                raise RpcError(INVALID_REQUEST, "`method` must be a string")
            params = {} if frame.get("params") in (None, []) else frame["params"]
            answer = self._handle(Call(frame["method"], params, frame.get("id"), size))
        except Exception as error:
            answer = error
        if inspect.isawaitable(answer):
            self._unfinished += 1
            self._unfinished_bytes += size
            tasks.start_soon(self._answer_later, frame, size, answer)
        else:
            self._answer(frame, answer)

    async def _answer_later(
        self, frame: dict[str, Any], size: int, rest: Awaitable[object]
    ) -> None:
        try:
            answer = await rest
        except Exception as error:
            answer = error
        if not self._can_take_more():
            self._changed.fire()
        self._unfinished -= 1
        self._unfinished_bytes -= size
        self._answer(frame, answer)

    def _answer(self, frame: dict[str, Any], answer: object) -> None:
        body: dict[str, object] = {"result": answer}
        if isinstance(answer, Exception):
            body = {"error": self._error_for(frame, answer)}
        if frame.get("id") is not None:
            with suppress(NotSent):
                self._send({"id": frame["id"]} | body)

    def _error_for(self, frame: dict[str, Any], error: Exception) -> dict[str, object]:
        if isinstance(error, Invalid):
            error = RpcError(INVALID_PARAMS, str(error))
        elif not isinstance(error, RpcError):
            self._log.error("failed to handle %s", frame["method"], exc_info=error)
            error = RpcError(INTERNAL_ERROR, "Internal error")
        level = logging.DEBUG if isinstance(error, ExpectedRefusal) else logging.WARNING
        self._log.log(level, "refused %s: %s", frame.get("method", "a frame"), error)
        self._on_refusal(
            Call(str(frame.get("method")), frame.get("params"), frame.get("id")), error
        )
        data = {} if error.data is None else {"data": error.data}
        return {"code": error.code, "message": str(error), **data}


class _WriteQueue:
    """The frames that wait to be written to one link."""

    def __init__(self) -> None:
        self.is_closed = False
        self._frames: list[bytes] = []
        self._size = 0
        self._changed = Signal()

    @property
    def is_full(self) -> bool:
        return self._size > MAX_UNSENT_BYTES

    def add(self, frame: bytes) -> None:
        self._frames.append(frame)
        self._size += len(frame)
        self._changed.fire()

    def close(self) -> None:
        self.is_closed = True
        self._changed.fire()

    async def write_to(self, link: Link) -> None:
        """Writes frames until the queue is closed and empty, and then closes the link."""
        while self._frames or not self.is_closed:
            if self._frames:
                frames, self._frames, self._size = self._frames, [], 0
                await link.send(frames)
            else:
                await self._changed.next().wait()
        await link.send_eof()
