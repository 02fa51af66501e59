"""Takes out the author's name where the server wrote it, since the host shows it already."""

import re

from attrs import evolve

from host_core import Inbound, Text

_END_OF_BACKSCROLL = "\n</backscroll>\n"

# All that the server can put before the name. Each part is tried last, so that the first name is
# taken, and never one among the person's words.
_BEFORE_A_MESSAGE = (
    r"(?:<system>.*</system>\n)*?"
    rf"(?:<backscroll .*>(?s:.*?){_END_OF_BACKSCROLL})??"
    r"(?:\[replying to .*\]\n)??"
    r"(?:\[(?:#|thread |in |DM).*?\] )??"
)


def without_byline(message: Inbound) -> Inbound:
    match message.content:
        case (Text(text), *attachments) if message.author and message.author.name:
            if found := _byline(message, text, re.escape(message.author.name)):
                rest = text[: found.start("byline")] + text[found.end("byline") :]
                words = [Text(rest)] if rest or not attachments else []
                return evolve(message, content=(*words, *attachments))
    return message


def _byline(message: Inbound, text: str, name: str) -> re.Match[str] | None:
    if message.is_amendment:
        return (
            re.match(rf"\[message edited\] (?P<byline>{name}: )", text)
            or re.match(rf"\[message deleted\] \S+(?P<byline> by @{name})\Z", text)
            or re.match(rf"\[reaction\] (?P<byline>@{name} )", text)
        )
    is_as_typed = text == message.metadata.get("rawContent")
    # Somebody typed the closing tag, so nothing shows where the backscroll really ends.
    is_unclear = text.count(_END_OF_BACKSCROLL) > 1
    if is_as_typed or is_unclear:
        return None
    return re.match(rf"{_BEFORE_A_MESSAGE}(?P<byline>{name}: )", text)
