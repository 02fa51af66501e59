"""The public kit for an `ImportFormat` that reads JSON.

It reads a file of any size piece by piece, and keeps all that comes before any damage.
"""

import codecs
import io
import json
import re
from collections.abc import Iterable, Iterator
from typing import IO, Any

import ijson  # type: ignore[import-untyped]

__all__ = ["RECORD_ERRORS", "check_decoded", "chunks", "parse", "position", "problem"]

_CHUNK = 16_384
# Unicode reserves this character for a program's own use. Here it replaces undecodable bytes, so
# that they spoil only the record that they are in.
_UNDECODABLE = "\uffff"
codecs.register_error("mcpl-host-mark", lambda error: (_UNDECODABLE, error.end))
# Half of a surrogate pair, as in a text that was cut inside an emoji, would stop ijson.
_SURROGATES = re.compile(
    r"\\(?:\\|u[dD][89abAB]\w\w\\u[dD][c-fC-F]\w\w|(?P<half>u[dD][89a-fA-F]\w\w))"
)

RECORD_ERRORS = (ValueError, LookupError, TypeError, AttributeError, ArithmeticError, OSError)
"""What reading a record of the wrong shape can raise."""


def chunks(file: IO[bytes]) -> Iterator[str]:
    """Yields a file's text in pieces, none of which ends in an escape sequence."""
    encoding = json.detect_encoding(file.read(4))
    file.seek(0)
    with io.TextIOWrapper(file, encoding, "mcpl-host-mark") as text:
        while chunk := text.read(_CHUNK):
            while "\\" in chunk[-6:] and (more := text.read(256)):
                chunk += more
            yield _SURROGATES.sub(lambda found: "\ufffd" if found["half"] else found[0], chunk)


def parse(text: Iterable[str], prefix: str | None = None) -> Iterator[Any]:
    """Yields the values at an ijson prefix, or else ijson's events. Raises `ValueError` at damage.

    ijson's own iterators would lose the values that share a chunk with the damage.
    """
    found = ijson.sendable_list()
    parser = ijson.parse_coro(found) if prefix is None else ijson.items_coro(found, prefix)
    try:
        for chunk in text:
            parser.send(chunk.encode())
            yield from found
            found.clear()
        parser.close()
    except (ijson.JSONError, UnicodeError) as error:
        yield from found
        reason = str(error).partition("\n")[0]
        raise ValueError(f"the JSON is damaged or cut short ({reason})") from None
    yield from found


def check_decoded(*texts: str) -> None:
    """Raises `ValueError` if any of these texts had bytes that could not be decoded."""
    if _UNDECODABLE in "".join(texts):
        raise ValueError("it has bytes that are not UTF-8; save the file as UTF-8")


def problem(error: Exception) -> str:
    """Describes one of the `RECORD_ERRORS` for the operator."""
    if isinstance(error, KeyError):
        return f"it has no {error}"
    if isinstance(error, TypeError | AttributeError):
        return f"it has a value of the wrong type ({error})"
    return str(error)


def position(number: int, record: object, key: str) -> str:
    """Names a message by its number and, if it has one, by the id under `key`."""
    id = record.get(key) if isinstance(record, dict) else None
    return f"message {number}" + ("" if id is None else f" ({key} {id})")
