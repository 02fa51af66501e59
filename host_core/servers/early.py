"""Holds the frames of a server that does not wait for its grant, and would not send them again."""

import inspect

from host_core.tasks import Promise
from host_core.wire.peer import Call, Handler


class EarlyFrames:
    """The peer limits how many there can be, as it does for any call that is not yet answered."""

    def __init__(self, handle: Handler) -> None:
        self._handle = handle
        self._held: list[tuple[Call, Promise[object]]] | None = []

    def take(self, call: Call) -> object:
        if self._held is None or call.method == "ping":
            return self._handle(call)
        self._held.append((call, handled := Promise[object]()))
        return _answer(handled)

    def release(self) -> None:
        held, self._held = self._held or [], None
        for call, handled in held:
            try:
                handled.keep(self._handle(call))
            except Exception as error:
                handled.fail(error)


async def _answer(handled: Promise[object]) -> object:
    answer = await handled.wait()
    return await answer if inspect.isawaitable(answer) else answer
