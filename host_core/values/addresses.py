"""Parses `mcpl://` addresses (MCPL RFC-004)."""

import re

from attrs import frozen

_PARTS = re.compile(r"mcpl://(?P<authority>[^/?]*)(?P<path>[^?]*)", re.IGNORECASE)
_DOTS = re.compile(r"(\.|%2e){1,2}", re.IGNORECASE)


@frozen
class McplAddress:
    """A parsed address. The host connects to `transport`, and compares addresses by `canonical`."""

    canonical: str
    transport: str


def mcpl_address(written: str) -> McplAddress | None:
    """Parses an `mcpl://` address, and returns None for any other scheme.

    A `ValueError` never quotes the address, because it may contain a token.
    """
    if not written.lower().startswith("mcpl:"):
        return None
    # A URL parser would repair these, and the host would connect to an address nobody wrote.
    if re.search(r"[\\\x00-\x20]", written):
        raise ValueError("has a backslash, a space or a control character")
    if not (parts := _PARTS.match(written)) or not parts["authority"]:
        raise ValueError("has no host")
    if "#" in written:
        raise ValueError("has a fragment")
    if "@" in parts["authority"]:
        raise ValueError("has a user or a password. Put a token in its query, or in `headers`")
    if any(map(_DOTS.fullmatch, parts["path"].split("/"))):
        raise ValueError("has . or .. in its path")

    import ada_url

    try:
        transport = ada_url.URL("wss" + written[len("mcpl") :]).href
    except ValueError:
        raise ValueError("has an invalid host or port") from None
    return McplAddress("mcpl" + transport[len("wss") :], transport)
