"""Follows the host's events, so that open pages learn when to refresh themselves."""

import secrets

import anyio

from host_core import Control, HostError
from mcpl_host_console.security import log_failure

RETRY_SECONDS = 0.5
BATCH_SECONDS = 0.2


class Changes:
    """A `version` that changes whenever a page might have. All open pages share one event feed."""

    def __init__(self, control: Control) -> None:
        self._control = control
        self._changed = anyio.Event()
        self._is_closed = False
        self.version = secrets.token_hex(6)

    def announce(self) -> None:
        self.version = secrets.token_hex(6)
        self._changed.set()
        self._changed = anyio.Event()

    def close(self) -> None:
        """Ends every wait, now and from now on."""
        self._is_closed = True
        self._changed.set()

    async def wait(self, seen: str, seconds: float) -> bool:
        """Waits until the version is not `seen`, or time is up. Returns False once it is closed."""
        if seen == self.version and not self._is_closed:
            with anyio.move_on_after(seconds):
                await self._changed.wait()
        return not self._is_closed

    async def watch(self) -> None:
        """Announces each batch of events, and each stop and start of the host."""
        cursor, failures = None, 0
        while True:
            try:
                wait_seconds = 0 if failures or cursor is None else 60
                page = await self._control.events(cursor, wait_seconds=wait_seconds)
            except Exception as error:
                failures += 1
                if failures == 1 and not isinstance(error, HostError):
                    log_failure("following the host's events", error)
                # A host that is stopping closes its socket before it lets go of its store, so it
                # may still seem to run at the first failure. The second comes once it has stopped.
                if failures <= 2:
                    self.announce()
                await anyio.sleep(RETRY_SECONDS)
                continue
            if page.records or page.has_gap or failures:
                self.announce()
                await anyio.sleep(BATCH_SECONDS)
            cursor, failures = page.cursor, 0
