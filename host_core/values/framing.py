"""The tags that frame the model's context. Only the host can write them."""

import json
import re
from collections.abc import Mapping
from typing import Literal, TypeAlias, get_args

Tag: TypeAlias = Literal[
    "chat_message", "server_event", "host_notice", "own_summary", "own_reply", "own_result"
]

_UNSEEN = "\u00ad\u200b-\u200f\u2060-\u2064\ufeff"
_SPELLINGS = "|".join(f"[{_UNSEEN}]*+".join(tag) for tag in get_args(Tag))
_LOOKALIKE = re.compile(f"[<\ufe64\uff1c](?=[\\s/{_UNSEEN}]*+(?:{_SPELLINGS}))", re.IGNORECASE)


def defused(text: str) -> str:
    return _LOOKALIKE.sub("&lt;", text)


def framed(tag: Tag, body: str, attributes: Mapping[str, object] | None = None) -> str:
    """An attribute with no value is left out."""
    given = (f" {key}={_quoted(value)}" for key, value in (attributes or {}).items() if value)
    return f"<{tag}{''.join(given)}>\n{defused(body)}\n</{tag}>"


def _quoted(value: object) -> str:
    quoted = json.dumps(str(value)[:300], ensure_ascii=False)
    return defused(quoted).replace("<", "&lt;").replace(">", "&gt;")
