"""Computes a manifest's revision, which is a hash of its canonical form.

The form is defined in section 17.2 of the MCPL specification.
"""

import base64
import hashlib
import json
import re
from collections.abc import Iterator
from typing import Any

import rfc8785

from host_core.values.parsing import Invalid

_IDENTIFIER = re.compile(r"[A-Za-z0-9._:*-]+")
_NO_CAPABILITIES = ("version", "featureSets")

# Paths below `featureSets`. `*` is each member of an object, and `[]` each element of an array.
_SETS = ("*/uses", "*/tagOntology/coreTags", "*/tagOntology/tags/*/implies")
_KEYED_BY_IDENTIFIERS = ("", "*/tagOntology/tags", "*/tagOntology/keyed")
_IDENTIFIERS = (
    "*/tagOntology/tags/*/facet",
    "*/tagOntology/keyed/*/values/[]",
    *(f"*/tagOntology/suggestedTreatment/[]/tags{which}/[]" for which in ("Any", "All", "None")),
)


def digest(manifest: object) -> str:
    hashed = hashlib.sha256(canonical(manifest)).digest()
    return "sha256:" + base64.urlsafe_b64encode(hashed).decode().rstrip("=")


def canonical(manifest: object) -> bytes:
    """Returns the bytes to hash, or raises `Invalid`.

    A member of the wrong shape is left as it is.
    """
    if not isinstance(manifest, dict):
        raise Invalid("manifest_not_object")
    # Sort within a copy, in which every number is a double as RFC 8785 requires.
    copy = json.loads(json.dumps(manifest), parse_int=float)
    copy.pop("revision", None)
    names = list(_keys({key: copy[key] for key in copy if key not in _NO_CAPABILITIES}))
    sets = copy.get("featureSets")
    for members in _at(sets, _SETS):
        if isinstance(members, list) and all(isinstance(each, str) for each in members):
            members[:] = sorted(set(members))  # Code points sort as their UTF-8 bytes do.
            names += members
    for table in _at(sets, _KEYED_BY_IDENTIFIERS):
        names += table if isinstance(table, dict) else ()
    for name in (*names, *_at(sets, _IDENTIFIERS)):
        if isinstance(name, str) and not _IDENTIFIER.fullmatch(name):
            raise Invalid(f"identifier_charset: {name!r:.80}")
    try:
        return rfc8785.dumps(copy)
    except rfc8785.CanonicalizationError as error:
        raise Invalid(str(error)) from None


def _keys(node: object) -> Iterator[str]:
    if isinstance(node, dict):
        for key, value in node.items():
            yield key
            yield from _keys(value)


def _at(root: object, paths: tuple[str, ...]) -> Iterator[Any]:
    """Yields the values at these paths below `root`."""
    for path in paths:
        nodes = [root]
        for step in filter(None, path.split("/")):
            nodes = [child for node in nodes for child in _children(node, step)]
        yield from nodes


def _children(node: object, step: str) -> list[Any]:
    if step == "[]":
        return node if isinstance(node, list) else []
    if not isinstance(node, dict):
        return []
    return [value for key, value in node.items() if step in ("*", key)]
