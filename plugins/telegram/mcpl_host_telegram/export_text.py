"""Turns the text and the media of an exported message into content blocks."""

from pathlib import PurePosixPath
from typing import Any

from host_core import Attachment, Content, Text

# The fields that hold media other than a file, with the live server's words for them.
_OTHER_MEDIA = {
    "photo": "photo",
    "contact_information": "contact",
    "location_information": "location",
    "game_title": "game",
    "invoice_information": "invoice",
}


def content_of(record: Any) -> list[Content]:
    text = _plain(record.get("text") or record.get("text_entities"))
    if not text and "rich_message" in record:
        text = "\n".join(filter(None, map(_plain, record["rich_message"].get("blocks") or ())))
    if "forwarded_from" in record:
        note = f"[forwarded from {record['forwarded_from'] or 'Unknown'}]"
        text = f"{note}: {text}" if text else note
    stubs = [Attachment(summary) for summary in _media(record)]
    return [Text(text), *stubs] if text else [*stubs]


def _plain(text: Any) -> str:
    """Joins a text's entities. Formatting is dropped, as it is live, but a link's address stays."""
    if isinstance(text, list):
        return "".join(map(_plain, text))
    if isinstance(text, dict):
        words = _plain(text.get("text"))
        return f"{words} ({href})" if (href := text.get("href")) and href != words else words
    return "" if text is None else str(text)


def _media(record: Any) -> list[str]:
    found = [word for key, word in _OTHER_MEDIA.items() if key in record]
    if file := record.get("file"):
        # In place of the path of a file that it left out, the export has a note in parentheses.
        name = record.get("file_name") or ("" if file[0] == "(" else PurePosixPath(file).name)
        kind = (record.get("media_type") or "document").replace("_", " ")
        found.append(f"{kind} {record.get('sticker_emoji') or name}".rstrip())
    if poll := record.get("poll"):
        answers = ", ".join(map(_plain, poll.get("answers") or ()))
        found.append(f"poll: {_plain(poll['question'])} ({answers})")
    return found
