"""What the answer to `say` or `whisper` proves."""

import re

from host_core import Place, SendOutcome, ServerInfo, ToolResult
from mcpl_host_eidoverse.whereabouts import Whereabouts, current_world

_SENT = re.compile(r"said\b|whispered to ")
_QUEUED = "they aren't here"

# Not every build marks these as errors.
_REFUSED = re.compile(
    r"^((spoken-)?say refused|whispers are (disabled|turned off)|whisper needs|Unknown tool)"
    r"|: not joined$"
)


def outcome(
    server: ServerInfo, aim: Place | None, result: ToolResult | None, whereabouts: Whereabouts
) -> SendOutcome:
    if result is None:
        return SendOutcome("maybe", aim)
    if _SENT.match(result.text) and not result.is_error:
        # The world keeps a whisper for someone absent in memory, and may never hand it over.
        is_queued = _QUEUED in result.text or _is_absent(server, aim, whereabouts)
        return SendOutcome("maybe" if is_queued else "yes", aim)
    return SendOutcome("no" if _REFUSED.search(result.text) else "maybe", aim)


def _is_absent(server: ServerInfo, aim: Place | None, whereabouts: Whereabouts) -> bool:
    """The agent may have travelled while the call waited its turn at the server."""
    if aim is None or aim.audience is None:
        return False
    seen = whereabouts.last_seen(aim.audience)
    return aim.destination != current_world(server) or (seen is not None and seen.has_left)
