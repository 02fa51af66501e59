"""Reads a send tool's answer. Most failures are plain sentences without `isError`.

So only a known success is one, and only a refusal from before Telegram is asked is a sure
failure. `An error occurred` is neither: it also stands for a timeout.
"""

import re
from collections.abc import Mapping
from typing import Any, Literal

from attrs import frozen

from host_core import ToolResult


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns), re.DOTALL)


_SENT_WITH_IDS = re.compile(
    r"\((?:scheduled )?message_ids? [^()]*?(?:, chat_id (?:(-?[0-9]{1,19})|[^()]*))?\)\.\Z"
)
_SENT = _any_of(
    r"Message sent successfully\.",
    r"Replied to message \d+ in chat ",
    r"Message \d+ edited\.",
    r"Scheduled message \w+ for ",
    r"Poll created successfully in chat ",
    r"(?:File|Album) sent to chat ",
)
_REFUSED = _any_of(
    # The call itself.
    r"Unknown tool: ",
    r"Input validation error: ",
    r"Error executing tool \w+: \d+ validation errors? for \w+Arguments\b",
    # The chat.
    r"Invalid chat_id: ",
    r"Error: 'account' is required\.",
    r"Access to chat .* is restricted by privacy policy",
    # Formatting, polls and schedules.
    r"(?:format_date|custom_emojis|Each custom_emojis|custom emoji) ",
    r"parse_mode=\S+ is not supported ",
    r"Error: Poll ",
    r"Invalid close_date ",
    r"schedule_date must be ",
    # Files.
    r"\w+ is disabled (?:because|until) ",
    r"File (?:not found:|is not readable:|is too large for) ",
    r"Path (?:is|must|contains|traversal) ",
    r"Albums must contain ",
    r"file_paths must be ",
)


@frozen
class Answer:
    """`chat_id` is signed. Only the newer generation of tools gives it."""

    posted: Literal["yes", "no", "maybe"]
    chat_id: int | None = None


def read_answer(result: ToolResult | None) -> Answer:
    text = result.text.strip() if result else ""
    if _REFUSED.match(text):
        return Answer("no")
    if result is None or result.is_error:
        return Answer("maybe")
    if text.startswith("{"):
        return _read_json(result.fields)
    if found := _SENT_WITH_IDS.search(text):
        return Answer("yes", int(found[1]) if found[1] else None)
    return Answer("yes" if _SENT.match(text) else "maybe")


def _read_json(fields: Mapping[str, Any]) -> Answer:
    """The form of rich messages, and of a nickname that the server does not know."""
    if fields.get("sent") is True:
        chat_id = fields.get("chat_id")
        return Answer("yes", chat_id if type(chat_id) is int else None)
    refused = fields.get("sent") is False or fields.get("nothing_sent") is True
    return Answer("no" if refused else "maybe")
