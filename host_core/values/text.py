"""Escapes untrusted text, so that it stays text in a terminal, a file or the model's prompt."""

import json
import re
from collections.abc import Iterable, Mapping
from typing import Literal, TypeAlias, get_args

_CONTROLS = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]")

_CHAT_MARKUP = str.maketrans("@<>`", "\uff20\u2039\u203a'")
"""Replaces the characters of mentions and code with ones that look alike."""

Tag: TypeAlias = Literal[
    "chat_message",
    "msg",
    "server_event",
    "server_instructions",
    "host_notice",
    "plugin_note",
    "own_summary",
    "own_reply",
    "own_result",
]
"""The tags that frame messages in the model's context. Only the host may write them."""

LONGEST_ATTRIBUTE = 300

_UNSEEN = "\u00ad\u200b-\u200f\u2060-\u2064\ufeff"
_SPELLINGS = "|".join(
    # Other words start with the shortest tag, as in <msgpack>.
    f"[{_UNSEEN}]*+".join(tag) + ("(?![a-z])" if tag == "msg" else "")
    for tag in get_args(Tag)
)
_LOOKALIKE = re.compile(f"[<\ufe64\uff1c](?=[\\s/{_UNSEEN}]*+(?:{_SPELLINGS}))", re.IGNORECASE)


def printable(text: str) -> str:
    """Escapes the control characters that would act on a terminal."""
    return _CONTROLS.sub(lambda found: ascii(found[0])[1:-1], text)


def inert(text: str, limit: int) -> str:
    """Returns text as one short line that cannot mention anyone or act as markup in a chat."""
    line = printable(" ".join(text[: 4 * limit].split()))
    line = line if len(line) <= limit else f"{line[: limit - 1]}…"
    return line.translate(_CHAT_MARKUP).replace("](", "] (")


def printable_json(text: str) -> str:
    """Escapes the same characters in JSON text, without changing the value that it encodes."""
    return _CONTROLS.sub(lambda found: f"\\u{ord(found[0]):04x}", text)


def as_toml(value: object) -> str:
    """Writes a string, a boolean or a list as one printable line of TOML.

    For these types, JSON is valid TOML.
    """
    return printable_json(json.dumps(value, ensure_ascii=False))


def repair_surrogates(text: str) -> str:
    """Joins surrogate pairs, and replaces lone ones, which JSON allows and UTF-8 does not."""
    if text.isascii():
        return text
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "replace")


def redacted(text: str, secrets: Iterable[str]) -> str:
    for secret in sorted(secrets, key=len, reverse=True):
        text = text.replace(secret, "[redacted]")
    return text


def describe_error(error: BaseException) -> str:
    """Returns an exception's type and message. For an exception group, it describes the first."""
    while isinstance(error, BaseExceptionGroup):
        error = error.exceptions[0]
    return f"{type(error).__name__}: {error}" if str(error) else type(error).__name__


def escape_tags(text: str) -> str:
    """Escapes anything that looks like one of the host's tags, despite invisible characters."""
    return _LOOKALIKE.sub("&lt;", text)


def framed(
    tag: Tag,
    body: str,
    attributes: Mapping[str, object] | None = None,
    *,
    on_one_line: bool = False,
) -> str:
    """Wraps text in one of the host's tags. An attribute with no value is left out."""
    given = (f" {key}={_quoted(value)}" for key, value in (attributes or {}).items() if value)
    gap = "" if on_one_line else "\n"
    return f"<{tag}{''.join(given)}>{gap}{escape_tags(body)}{gap}</{tag}>"


def _quoted(value: object) -> str:
    quoted = json.dumps(str(value)[:LONGEST_ATTRIBUTE], ensure_ascii=False)
    return escape_tags(quoted).replace("<", "&lt;").replace(">", "&gt;")


def shorten(text: str, limit: int = 200) -> str:
    """Cuts text that is over the limit, and says how long it was."""
    return text if len(text) <= limit else f"{text[:limit]}… ({len(text):,} characters)"
