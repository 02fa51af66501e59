"""Cuts a stream of bytes into lines, and never holds much more than one frame's worth."""

from host_core.wire.errors import LinkClosed
from host_core.wire.frames import END_BYTES, MAX_FRAME_BYTES, Unreadable, too_large

MAX_SKIPPED_FRAMES = 8
"""A line as long as this many frames is taken never to end."""


class Lines:
    def __init__(self, limit: int = MAX_FRAME_BYTES) -> None:
        self._limit = limit
        self._unfinished = bytearray()
        self._length = 0

    def feed(self, data: bytes) -> list[bytes | Unreadable]:
        *ends, rest = data.split(b"\n")
        lines = [self._finish(end) for end in ends]
        self._extend(rest)
        if self._length > MAX_SKIPPED_FRAMES * self._limit:
            raise LinkClosed("it sent a line that does not end")
        return lines

    def _extend(self, data: bytes) -> None:
        self._unfinished += data
        self._length += len(data)
        if self._length > self._limit:
            del self._unfinished[END_BYTES:-END_BYTES]

    def _finish(self, end: bytes) -> bytes | Unreadable:
        self._extend(end)
        line, length = bytes(self._unfinished), self._length
        self._unfinished, self._length = bytearray(), 0
        return line if length <= self._limit else too_large(line, line)
