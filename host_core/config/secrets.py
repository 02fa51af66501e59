"""Finds the values in the settings that look like credentials, so that logs can leave them out."""

import json
import os
import re
from collections.abc import Iterable, Iterator
from itertools import pairwise
from urllib.parse import quote, unquote

from host_core.config import Config
from host_core.config.reading import VARIABLE
from host_core.config.sections import ServerSettings

SHORTEST = 4

# Matches the name of a variable or flag that holds a secret. The last keyword in it decides, so
# SESSION_NAME_HOME is not a secret and FILE_TOKEN_HOME is one.
_SECRET_NAME = re.compile(
    ".*(token|key|secret|pass|auth|session|hash|cookie|credential)"
    "(?!.*(name|file|path|dir|(?<=key)words?)$|[_-]?(name|file|path|dir)[_-])",
    re.IGNORECASE,
)
_PLACEHOLDERS = ("true", "false", "none", "null")
_SHORT_WORD = re.compile("[a-z]{,7}")
_ORDINARY = re.compile(r"[A-Za-z]?[a-z]{,7}|\d{,7}")
_RANDOM = re.compile(r"(?=.*\d)[\w.~+=%:-]{20,}")
_URL_PASSWORD = re.compile(r"://[^/:@\s]*:([^/@\s]+)@")
_ASSIGNMENT = re.compile(r"([\w-]+)=([^&\s]+)")


def all_secrets(config: Config) -> frozenset[str]:
    """Returns the credentials of every model and every server."""
    found = list(_variables(config.source.data))
    for model in config.models.values():
        found += [model.api_key or "", *_embedded(model.base_url or "")]
    return _forms(found).union(*(secrets_of(config, name) for name in config.servers))


def secrets_of(config: Config, server_id: str) -> frozenset[str]:
    """Returns what may be a credential in a server's command, environment, address or headers."""
    unnamed = (value for _, value in _sent_values(config.servers[server_id]))
    return _named_secrets(config, server_id) | _forms(unnamed)


def sure_secrets_of(config: Config, server_id: str) -> frozenset[str]:
    """Returns those of `secrets_of` that can be removed from ordinary text without harming it.

    That leaves out plain words and short numbers, and values such as `application/json` in a header
    or a query, which neither their name nor their form marks as secret.
    """
    sent = _sent_values(config.servers[server_id])
    marked = (value for name, value in sent if _SECRET_NAME.match(name) or _RANDOM.fullmatch(value))
    found = _named_secrets(config, server_id) | _forms(marked)
    return frozenset(each for each in found if not _ORDINARY.fullmatch(each))


def _named_secrets(config: Config, server_id: str) -> frozenset[str]:
    """Returns the values of a server's variables, flags and parameters that have secret names."""
    server = config.servers[server_id]
    flags = (pair for pair in pairwise(server.command) if re.fullmatch(r"-[\w-]+", pair[0]))
    texts = (server.url or "", *server.command, *server.env.values())
    return _forms(
        [
            *_variables(config.source.data["servers"][server_id]),
            *(value for name, value in (*server.env.items(), *flags) if _SECRET_NAME.match(name)),
            *(value for text in texts for value in _embedded(text)),
        ]
    )


def _sent_values(server: ServerSettings) -> Iterator[tuple[str, str]]:
    """Yields the name and the value of each header, and of each parameter in the URL's query."""
    yield from ((name, value.rpartition(" ")[2]) for name, value in server.headers.items())
    for field in (server.url or "").partition("?")[2].split("&"):
        if not _SHORT_WORD.fullmatch(value := field.split("=", 1)[-1]):
            yield field.partition("=")[0], value


def _variables(written: object) -> Iterator[str]:
    """Yields the values of the secret-looking environment variables that some settings use."""
    names = (name for _, name, _ in VARIABLE.findall(repr(written)))
    return (os.environ.get(name, "") for name in names if _SECRET_NAME.match(name))


def _embedded(text: str) -> Iterator[str]:
    """Yields the password of a URL, and the values of secret-looking `name=value` pairs."""
    yield from _URL_PASSWORD.findall(text)
    yield from (value for name, value in _ASSIGNMENT.findall(text) if _SECRET_NAME.match(name))


def _forms(values: Iterable[str]) -> frozenset[str]:
    """Returns each way in which these values could appear in a log or a tool's result.

    A child's output is logged line by line. A value may lose a URL's escapes, or gain those of a
    URL or of JSON.
    """
    lines = [line.strip() for value in values for line in value.splitlines()]
    lines += map(unquote, tuple(lines))
    in_json = (json.dumps(e, ensure_ascii=only)[1:-1] for e in lines for only in (False, True))
    forms = (*lines, *in_json, *(quote(each, safe="", errors="replace") for each in lines))
    return frozenset(f for f in forms if len(f) >= SHORTEST and f.lower() not in _PLACEHOLDERS)
