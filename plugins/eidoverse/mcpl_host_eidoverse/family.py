"""How the server is recognised, by its name or by how it refuses a token."""

from host_core import Family, ServerInfo

FOLLOW_TRAVEL = "follow_travel"
RETAG_NOTICES = "retag_notices"

_STANZA = """\
[servers.eidoverse]
url = "wss://${EIDOVERSE_HOST}/mcpl?token=${EIDOVERSE_TOKEN}"
"""

FAMILY = Family(
    "eidoverse",
    ("eidoverse-worlds",),
    quirks=(FOLLOW_TRAVEL, RETAG_NOTICES),
    stanza=_STANZA,
    connection_hazard="any connection marks the mentions that the agent missed as seen, "
    "and ends that of a running host",
)

_UNAUTHORIZED = -32001


def refuses_token(server: ServerInfo, code: int, message: str) -> bool:
    """The refusal comes before the server's name, and others use the same code for a timeout."""
    is_ours = server.family == FAMILY.name or "token" in message.lower()
    return is_ours and code == _UNAUTHORIZED
