"""Finds the values in the settings that look like credentials, so that logs can leave them out."""

import os
import re
from collections.abc import Iterator
from itertools import pairwise
from urllib.parse import unquote

from host_core.config import Config
from host_core.config.reading import VARIABLE
from host_core.config.sections import ServerSettings

SHORTEST = 4

_SECRET_NAME = re.compile("token|key|secret|pass|auth|session|hash|cookie|credential", re.I)
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_ASSIGNMENT = re.compile(r"([\w-]+)=([^&\s]+)")


def secrets_in(config: Config) -> frozenset[str]:
    variables = (name for _, name, _ in VARIABLE.findall(repr(config.source.data)))
    found = [os.environ.get(name, "") for name in variables if _SECRET_NAME.search(name)]
    found += [config.model.api_key or "", *_embedded(config.model.base_url or "")]
    found += [value for server in config.servers.values() for value in _of_server(server)]
    # A child's output is logged line by line.
    lines = (line.strip() for value in found for line in value.splitlines())
    return frozenset(
        form for line in lines for form in (line, unquote(line)) if len(form) >= SHORTEST
    )


def _of_server(server: ServerSettings) -> Iterator[str]:
    flags = (
        (flag, value) for flag, value in pairwise(server.command) if re.fullmatch(r"-[\w-]+", flag)
    )
    yield from (value for name, value in (*server.env.items(), *flags) if _SECRET_NAME.search(name))
    yield from (value.rpartition(" ")[2] for value in server.headers.values())
    yield (server.url or "").partition("?")[2]
    for text in (server.url or "", *server.command, *server.env.values()):
        yield from _embedded(text)


def _embedded(text: str) -> Iterator[str]:
    yield from _URL_PASSWORD.findall(text)
    yield from (value for name, value in _ASSIGNMENT.findall(text) if _SECRET_NAME.search(name))
