"""How the server is recognised, by its name or by how it refuses a token."""

from host_core import Family, ServerInfo

FOLLOW_TRAVEL = "follow_travel"
RETAG_NOTICES = "retag_notices"

FAMILY = Family("eidoverse", ("eidoverse-worlds",), quirks=(FOLLOW_TRAVEL, RETAG_NOTICES))

_UNAUTHORIZED = -32001


def refuses_token(server: ServerInfo, code: int, message: str) -> bool:
    """The refusal comes before the server's name, and others use the same code for a timeout."""
    is_ours = server.family == FAMILY.name or "token" in message.lower()
    return is_ours and code == _UNAUTHORIZED
