"""Takes apart a message's text: the server's notes, `[location] Author: `, the person's words."""

import re
from collections.abc import Iterator

from attrs import frozen

from mcpl_host_slack.conversations import CONVERSATION_ID
from mcpl_host_slack.names import QUOTED, unquoted

_NOTES = re.compile(r"(?:<system>.*</system>\n)*+")
_BACKSCROLL_END = re.compile(r"\n</backscroll>(?=\n)")
_SERVERS_TAG = re.compile(r"\s*+</?(?:system|backscroll)", re.IGNORECASE)

# Each part is left out by some build, or when the conversation has not changed.
_LOCATION = rf"""
    \[
    (?: (?P<channel> \#[^\s\]]++ | {QUOTED} ) | DM | {CONVERSATION_ID} )?
    (?: \ ?in\ thread )?
    (?: \ ?\( (?P<team> {QUOTED} | [^\]\n]* ) \) )?
    (?: \ ?(?:channelId|thread|id)=[\w.]++ )*+
    \]\x20
"""


@frozen
class Parts:
    """`label` is the channel's, if the location names it."""

    notes: str
    label: str | None
    words: str


def take_apart(text: str, author: str) -> Parts | None:
    """None unless the prefix is beyond doubt: older builds escape nothing that people write."""
    prefix = re.compile(rf"(?x:{_LOCATION})??(?P<author>{re.escape(author)}|{QUOTED}): ")
    matches = (prefix.match(text, start) for start in _ends_of_notes(text))
    found = [m for m in matches if m and author in (m["author"], unquoted(m["author"]))]
    if len(found) != 1:
        return None
    words = text[found[0].end() :]
    if _SERVERS_TAG.match(words):  # With no name before them, they would pass for a note.
        return None
    return Parts(text[: found[0].start()].removesuffix("\n"), _label(found[0]), words)


def _ends_of_notes(text: str) -> Iterator[int]:
    """Every place where they may end, since someone in the backscroll may have typed its end."""
    start = _past_notes(text, 0)
    if text.startswith("<backscroll ", start):
        yield from (_past_notes(text, end.end() + 1) for end in _BACKSCROLL_END.finditer(text))
    else:
        yield start


def _past_notes(text: str, start: int) -> int:
    notes = _NOTES.match(text, start)
    return notes.end() if notes else start


def _label(location: re.Match[str]) -> str | None:
    if not location["channel"]:
        return None
    team = f" ({unquoted(location['team'])})" if location["team"] else ""
    return unquoted(location["channel"]) + team
