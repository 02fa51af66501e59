"""Turns JSON-RPC frames into bytes and back."""

import json
import re
from collections.abc import Collection
from typing import Any

from host_core.values.text import mended, redacted
from host_core.wire.errors import INTERNAL_ERROR, NotSent, RpcError

_SURROGATE_ESCAPE = re.compile(rb"\\u[dD][89a-fA-F]")


def encode(frame: dict[str, Any]) -> bytes:
    try:
        return json.dumps({"jsonrpc": "2.0"} | frame, allow_nan=False).encode()
    except (TypeError, ValueError, RecursionError) as error:
        raise NotSent(f"it cannot be written as JSON: {error}") from None


def decode(line: bytes) -> Any:
    """None if the line is not JSON."""
    try:
        frame = json.loads(as_text(line), parse_constant=lambda _: None)
        if _SURROGATE_ESCAPE.search(line):
            frame = json.loads(mended(json.dumps(frame, ensure_ascii=False)))
    except (ValueError, RecursionError):
        return None
    return frame


def as_text(line: bytes) -> str:
    return line.decode("utf-8-sig", "replace")


def error_from(error: object, secrets: Collection[str]) -> RpcError:
    fields = error if isinstance(error, dict) else {"message": error}
    code, message = fields.get("code"), redacted(str(fields.get("message")), secrets)
    return RpcError(code if isinstance(code, int) else INTERNAL_ERROR, message)
