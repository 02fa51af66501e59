"""Keeps messages in memory while the store cannot be written, if they cannot be refused.

A server that sends a message as a request is told that it was not stored, and can send it again. A
notification has no answer, so the host keeps it and stores it when the disk has room.
"""

from collections import Counter
from collections.abc import Callable
from itertools import count
from typing import NamedTuple, TypeAlias

import anyio

from host_core.health import Health
from host_core.servers.inbound import IntakeResult
from host_core.store import codec
from host_core.store.database import StoreError
from host_core.tasks import Promise, Signal
from host_core.values.inbound import Inbound

MAX_MESSAGES = 10_000
MAX_CHARACTERS = 32 << 20
RETRY_SECONDS = 0.5
AT_ONCE = 200

Submit: TypeAlias = Callable[[], Promise[IntakeResult]]


class _Kept(NamedTuple):
    server_id: str
    size: int
    submit: Submit


class WriteBuffer:
    """A bounded queue of messages that wait for the store. What does not fit is counted as lost."""

    def __init__(self, health: Health) -> None:
        self._health = health
        self._kept: dict[int, _Kept] = {}
        """The messages by their order of arrival, which need not be the order of their failures."""

        self._arrivals = count()
        self._characters = 0
        self._changed = Signal()

    def submit(self, message: Inbound, submit: Submit) -> Promise[IntakeResult]:
        """Stores a message through `submit`, now, or later and after those that are kept."""
        result, number = Promise[IntakeResult](), next(self._arrivals)

        def keep(error: Exception | None = None) -> None:
            if error is None or isinstance(error, StoreError):
                self._keep(number, message, submit)
                result.resolve("buffered")
            else:
                result.fail(error)

        if self._kept:
            keep()
        else:
            submit().then(result.resolve).otherwise(keep)
        return result

    async def run(self) -> None:
        """Stores the kept messages as soon as it can, and tries once more when the host stops."""
        try:
            while True:
                await self._changed.until(lambda: self._kept)
                await anyio.sleep(RETRY_SECONDS)
                await self._store_kept()
        finally:
            await self._store_kept()
            cause = "the host stopped before the store could be written"
            for server_id, lost in Counter(each.server_id for each in self._kept.values()).items():
                self._health.count("lost", server_id, lost, cause)

    def _keep(self, number: int, message: Inbound, submit: Submit) -> None:
        size = len(codec.dump_blocks(message.content)) + len(codec.dump(dict(message.metadata)))
        if len(self._kept) < MAX_MESSAGES and self._characters + size <= MAX_CHARACTERS:
            self._kept[number] = _Kept(message.server_id, size, submit)
            self._characters += size
            self._changed.fire()
        else:
            cause = "the store could not be written, and the buffer in memory was full"
            self._health.count("lost", message.server_id, 1, cause)

    async def _store_kept(self) -> None:
        """Stores the kept messages in order, until the store fails again."""
        while self._kept:
            batch = {number: self._kept[number].submit() for number in sorted(self._kept)[:AT_ONCE]}
            for number, promise in batch.items():
                try:
                    with anyio.CancelScope(shield=True):
                        await promise.wait()
                except StoreError:
                    return
                except Exception as error:  # Trying it again would hold up all the others.
                    self._health.count("lost", self._kept[number].server_id, 1, repr(error))
                self._characters -= self._kept.pop(number).size
