"""Finds the chats and messages in Telegram Desktop's `result.json`, without loading it whole.

The file is either one chat, or a whole account with its chats in two lists.
"""

import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from typing import Any

from ijson import ObjectBuilder  # type: ignore[import-untyped]

from host_core import exports

# Where a chat can be, as ijson's prefixes.
_CHATS = ("", "chats.list.item", "left_chats.list.item")
_FIELDS = {
    f"{chat}.{key}".lstrip("."): key
    for chat in _CHATS
    for key in ("name", "type", "id", "messages")
}
_LISTS = frozenset(prefix for prefix, key in _FIELDS.items() if key == "messages")
_MESSAGES = frozenset(f"{prefix}.item" for prefix in _LISTS)
_OWNER = "personal_information.user_id"
# The start of an export has one of these, whichever parts of it were chosen.
_IDENTIFYING_KEYS = frozenset(
    {
        *(_OWNER, "profile_pictures", "stories", "profile_music", "contacts.list"),
        *("frequent_contacts.list", "sessions.list", "chats.list", "left_chats.list"),
        *("messages.item.from_id", "messages.item.actor_id", "messages.item.date_unixtime"),
    }
)
_CHAT_TYPE = re.compile(r"(personal|bot)_chat|(private|public)_\w*(group|channel)|saved_messages")
_ESCAPE = re.compile(r"\\[\\x]")


def find(path: Path) -> Path:
    """Returns the JSON file, given it or its folder."""
    return path / "result.json" if path.is_dir() else path


def is_export(file: Path) -> bool:
    with suppress(OSError, ValueError):
        return any(
            prefix in _IDENTIFYING_KEYS or (prefix == "type" and _CHAT_TYPE.fullmatch(str(value)))
            for prefix, _, value in islice(_events(file), 100)
        )
    return False


def messages(file: Path) -> Iterator[tuple[dict[str, Any], Any]]:
    """Yields each message with its chat's `name`, `type` and `id`, and the export's `owner`.

    The messages of one chat share one dict. Raises `ValueError` where the file is damaged.
    """
    chats = _chats(file)
    chat: dict[str, Any] | None = None
    events = _events(file)
    for prefix, event, value in events:
        if prefix in _LISTS and event == "start_array":
            chat = next(chats)
        elif prefix in _MESSAGES and chat is not None:
            if event in ("start_map", "start_array"):
                value = _rest_of_value(events, prefix, event)
            yield chat, value
    if chat is None:
        raise ValueError("it has no chats")


def _rest_of_value(events: Iterator[Any], prefix: str, first_event: str) -> Any:
    builder = ObjectBuilder()
    builder.event(first_event, None)
    for inner_prefix, event, value in events:
        if inner_prefix == prefix and event != "map_key":
            break
        builder.event(event, value)
    return builder.value


def _chats(file: Path) -> Iterator[dict[str, Any]]:
    """Yields each chat's own fields.

    It reads the file separately, because a tool that sorts keys puts `type` after the messages.
    """
    owner, is_waiting = None, False
    chat: dict[str, Any] = {}
    for prefix, event, value in _events(file):
        if prefix == _OWNER:
            owner = value
        elif prefix in _LISTS and event == "start_array":
            is_waiting = not {"type", "id"} <= chat.keys()
            if not is_waiting:
                yield {**chat, "owner": owner}
        elif prefix in _FIELDS:
            chat[_FIELDS[prefix]] = value
        elif event == "end_map" and prefix in _CHATS:
            if is_waiting:
                yield {**chat, "owner": owner}
            chat, is_waiting = {}, False


def _events(file: Path) -> Iterator[Any]:
    with file.open("rb") as opened:
        yield from exports.parse(map(_with_valid_escapes, exports.chunks(opened)))


def _with_valid_escapes(text: str) -> str:
    r"""Older versions write a control character as `\x1B`, which JSON does not allow."""
    if "\\x" not in text:
        return text
    return _ESCAPE.sub(lambda found: "\\u00" if found[0] == "\\x" else found[0], text)
