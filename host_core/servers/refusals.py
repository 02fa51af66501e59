"""Refuses one descriptor or message of a batch, in RFC-013's terms."""

from collections.abc import Sized
from typing import Any, Literal, TypeAlias

from host_core.servers.server import Server
from host_core.wire.errors import TOO_LARGE, RpcError

Json: TypeAlias = dict[str, Any]
Kind: TypeAlias = Literal["invalid", "not_permitted", "unknown_channel", "unavailable", "too_large"]

LONGEST_REASON = 300


class Refused(Exception):
    def __init__(self, kind: Kind, reason: str) -> None:
        super().__init__(reason)
        self.kind = kind

    def result(self, server: Server, what: str) -> Json:
        server.log.warning("refused %s: %s", what, self)
        return {"accepted": False, "refusal": self.kind, "reason": str(self)[:LONGEST_REASON]}


def require_at_most(most: int, batch: Sized) -> None:
    """Before any of it is read, which would hold up every other server."""
    if len(batch) > most:
        raise RpcError(TOO_LARGE, f"A batch can hold at most {most}", {"refusal": "too_large"})
