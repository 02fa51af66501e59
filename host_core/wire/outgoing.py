"""The frames that wait to be written to one link."""

from host_core.tasks import Signal
from host_core.wire.links import Link

MAX_UNSENT_BYTES = 64 << 20


class Outgoing:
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
        """Once it is closed and empty, it hangs up."""
        while self._frames or not self.is_closed:
            if self._frames:
                frames, self._frames, self._size = self._frames, [], 0
                await link.send(frames)
            else:
                await self._changed.next().wait()
        await link.send_eof()
