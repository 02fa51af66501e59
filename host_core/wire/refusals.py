"""Explains why a server turned down the host's first request, so the operator knows what to do."""

import json
import re
from contextlib import suppress

from host_core.wire.errors import METHOD_NOT_FOUND, RpcError
from host_core.wire.shapes import MCP_VERSION, member

_ONLY_IN_NEWER_REVISIONS = (-32020, -32021, -32022)
"""MCP's errors for a request that lacks the headers, capabilities or revision of 2026-07-28."""

_REVISION = re.compile(r"\b20\d\d-\d\d-\d\d\b")

LEGACY_SSE = (
    "it speaks only MCP's legacy HTTP+SSE transport, which mcpl-host does not. Use its address for "
    "Streamable HTTP, which often ends in /mcp, or run a bridge such as mcp-remote as its `command`"
)


def newer_revision(error: RpcError) -> str | None:
    """Returns the explanation if a server's error for `initialize` shows that it is too new."""
    about = f"{error} {member(error.data, 'supported')}"[:2000]
    named = _REVISION.findall(about) if re.search("version|revision", about, re.I) else []
    newest = max(named, default="")
    if newest > MCP_VERSION or error.code in (*_ONLY_IN_NEWER_REVISIONS, METHOD_NOT_FOUND):
        which = f"revision {newest}" if newest > MCP_VERSION else "a newer revision"
        return (
            f"it seems to speak only {which} of the MCP protocol, with no `initialize`. mcpl-host "
            f"speaks revisions up to {MCP_VERSION}, so have the server accept those too"
        )
    return None


def newer_revision_in(body: bytes) -> str | None:
    """Returns the explanation if the body of an HTTP error shows that the server is too new."""
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"error": {"code": int(code), "message": str(message), **rest}}:
                return newer_revision(RpcError(code, message, rest.get("data")))
    return None


def needs_a_token(challenge: str, *, has_sent_one: bool) -> str | None:
    """Returns the explanation for a `WWW-Authenticate` header, if it asks for an OAuth token."""
    if not re.search(r"\bbearer\b|resource_metadata", challenge, re.IGNORECASE):
        return None
    if has_sent_one:
        return (
            "it refused the token in `headers`. If that is an OAuth token it may have expired, and "
            "mcpl-host does not renew one"
        )
    return (
        "it wants an OAuth sign-in or a bearer token, and mcpl-host does not sign in. Put a token "
        'in `headers`, as Authorization = "Bearer …", or run a bridge such as mcp-remote as its '
        "`command`"
    )
