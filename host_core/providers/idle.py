"""Ends a streamed reply that has gone silent, as the setting `model.idle_seconds` asks."""

from collections.abc import AsyncIterator
from contextlib import aclosing
from types import TracebackType
from typing import Any, Self

import anyio

from host_core import ModelError
from host_core.clock import deadline_in

THINKING_FACTOR = 5
"""A model that is not writing yet may be silent this many times longer than one that is."""

LOADING_FACTOR = 10
"""The same, before any data has come. A local model can take minutes to load and read a prompt."""


class IdleTimer:
    """A context manager that raises a transient `ModelError` if a stream is silent for too long.

    Read the stream inside it, and call `reset` whenever data arrives.
    """

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._factor, self._allowed = THINKING_FACTOR, seconds * LOADING_FACTOR
        self._scope = anyio.CancelScope()

    def reset(self, *, is_writing: bool | None = None) -> None:
        """Starts the wait again. If `is_writing` is left out, it is as before, and false at first.

        A model is writing while it streams tokens. Before its first token, and while it reasons
        without streaming, it gets a longer wait.
        """
        if is_writing is not None:
            self._factor = 1 if is_writing else THINKING_FACTOR
        self._allowed = self._seconds * self._factor
        self._scope.deadline = deadline_in(self._allowed)

    def watch(self, response: Any) -> None:
        """Resets the timer whenever an httpx response's `aiter_bytes` yields more of its body.

        Call it before an SDK reads the response. SDKs hide comments and pings from their callers,
        although those show that the stream is alive.
        """
        read = response.aiter_bytes

        async def read_and_reset(chunk_size: int | None = None) -> AsyncIterator[bytes]:
            async with aclosing(read(chunk_size)) as chunks:
                async for chunk in chunks:
                    self.reset()
                    yield chunk

        response.aiter_bytes = read_and_reset

    def __enter__(self) -> Self:
        self._scope.deadline = deadline_in(self._allowed)
        self._scope.__enter__()
        return self

    def __exit__(
        self,
        kind: type[BaseException] | None,
        error: BaseException | None,
        traceback: TracebackType | None,
    ) -> None:
        if self._scope.__exit__(kind, error, traceback):
            raise ModelError(
                f"The model's reply was silent for {self._allowed:g} s. "
                "If the model needs longer, raise model.idle_seconds.",
                "transient",
            ) from None
