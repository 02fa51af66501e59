"""Turns JSON-RPC frames into bytes and back, within limits on their size.

A frame is one JSON-RPC message: a request, a notification or an answer.
"""

import json
import math
import re
from collections.abc import Collection
from contextlib import suppress
from typing import Any

from host_core.values.parsing import MAX_NESTING, is_too_deep
from host_core.values.text import redacted, repair_surrogates
from host_core.wire.errors import (
    INTERNAL_ERROR,
    INVALID_PARAMS,
    PARSE_ERROR,
    TOO_LARGE,
    LinkClosed,
    NotSent,
    RpcError,
)

MAX_FRAME_BYTES = 32 << 20
MAX_VALUES = 1_000_000
END_BYTES = 512

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")
_STRING = re.compile(rb'"(?:[^"\\]++|\\.)*+(?:"|\\?\Z)', re.DOTALL)
_PLAIN_MEMBER = r'\s*"(?:jsonrpc|id|method)"\s*:\s*(?:"[^"\\]*"|-?\d+)\s*'
_HEAD = re.compile(rf'\s*\{{((?:{_PLAIN_MEMBER},)*\s*"(?:params|result|error)")')
_TAIL = re.compile(rf"((?:,{_PLAIN_MEMBER})+)\}}\s*$")

MAX_SKIPPED_FRAMES = 8
"""A line as long as this many of the largest frames is assumed never to end."""


class Unreadable(RpcError):
    """A frame that is too large, too deep or not JSON.

    `outline` has whatever id and method could be read from the two ends of the frame. With it the
    peer can still refuse the request, or fail the caller that waits for this answer.
    """

    def __init__(self, code: int, problem: str, head: bytes, tail: bytes = b"") -> None:
        super().__init__(code, problem)
        self.start = as_text(head[:END_BYTES])
        self.outline: dict[str, Any] = {}
        if before := _HEAD.match(self.start):
            after = _TAIL.search(as_text(tail[-END_BYTES:]))
            with suppress(ValueError):
                self.outline = json.loads(f"{{{before[1]}: null{after[1] if after else ''}}}")


def encode(frame: dict[str, Any]) -> bytes:
    try:
        return _encoder.encode({"jsonrpc": "2.0"} | frame).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise NotSent(f"it cannot be written as JSON: {error}") from None


def decode(line: bytes) -> Any:
    """Parses a frame, or raises `Unreadable`. The result can always be stored and encoded again."""
    if len(line) > MAX_VALUES and _has_too_many_values(line):
        raise Unreadable(TOO_LARGE, f"has more than {MAX_VALUES:,} values", line, line)
    try:
        frame = _decoder.decode(as_text(line))
        if line.count(b"[") + line.count(b"{") > MAX_NESTING and is_too_deep(frame):
            raise RecursionError
        if _SURROGATE_ESCAPE.search(line):
            frame = json.loads(repair_surrogates(json.dumps(frame, ensure_ascii=False)))
    except MemoryError:
        raise Unreadable(TOO_LARGE, "is too large for the host's memory", line, line) from None
    except RecursionError:
        problem = f"is nested more than {MAX_NESTING} deep"
        raise Unreadable(INVALID_PARAMS, problem, line, line) from None
    except ValueError:
        raise Unreadable(PARSE_ERROR, "is not JSON", line) from None
    return frame


def as_text(line: bytes) -> str:
    return line.decode(errors="replace").removeprefix("\ufeff")


def error_from(error: object, secrets: Collection[str]) -> RpcError:
    """Reads the `error` member of an answer, and takes secrets out of its message."""
    fields = error if isinstance(error, dict) else {"message": error}
    code, message = fields.get("code"), redacted(str(fields.get("message")), secrets)
    return RpcError(code if isinstance(code, int) else INTERNAL_ERROR, message, fields.get("data"))


def _has_too_many_values(line: bytes) -> bool:
    """Counts values without parsing, since two bytes can become an object forty times that size."""

    find = line.count

    def between(start: int, end: int) -> int:
        return find(b",", start, end) + find(b"[", start, end) + find(b"{", start, end)

    if between(0, len(line)) <= MAX_VALUES:
        return False
    count = start = 0
    for number, string in enumerate(_STRING.finditer(line)):
        count, start = count + between(start, string.start()), string.end()
        if max(count, number // 2) > MAX_VALUES:
            return True
    return count + between(start, len(line)) > MAX_VALUES


def _finite(written: str) -> float | None:
    return number if math.isfinite(number := float(written)) else None


_encoder = json.JSONEncoder(allow_nan=False)
_decoder = json.JSONDecoder(parse_constant=_finite, parse_float=_finite)


class Lines:
    """Splits a stream of bytes into lines.

    Of a line over the limit it keeps only the two ends, so its memory stays near one frame's size.
    """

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
        if length <= self._limit:
            return line
        return Unreadable(TOO_LARGE, f"is larger than {MAX_FRAME_BYTES >> 20} MiB", line, line)
