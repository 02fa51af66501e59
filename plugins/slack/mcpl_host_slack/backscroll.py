"""Takes the `<backscroll>` block out of a message, and turns its lines into earlier messages.

The server writes a conversation's recent messages into the first mention or direct message that it
delivers from there after each start. Each has a display name, but no author's id. Older builds do
not escape what people write, so any line in the block may be forged, and so may its closing tag.
"""

import re

from attrs import evolve

from host_core import Inbound, Text
from mcpl_host_slack import channels, names

SYSTEM_LINES = r"(?:<system>.*</system>\n)*+"
"""The notes that the server may put at the start of a message, ahead of any block."""

_OPENING = re.compile(rf"{SYSTEM_LINES}(?P<tag><backscroll\b.*)")
_CLOSING = "\n</backscroll>"
# The server fetches at most 1,000 messages, and may add a line about those that it left out.
_MAX_ENTRIES = 1001

# An entry starts `[TIME id=3.3]`, or is a notice about messages that are not shown.
_HEADER = r"\[[^\]\n]*? id=(?P<id>[0-9]++\.[0-9]++)\]"
_ENTRY_START = re.compile(rf"^(?:{_HEADER}|\[(?:[0-9]++ older )?backscroll )", re.MULTILINE)
_LINE_START = re.compile(r"^(?=\S)", re.MULTILINE)


def take_out(message: Inbound, text: str) -> tuple[tuple[Inbound, ...], str]:
    """Returns the earlier messages in a message's text, and the text without them.

    The block is taken to end at the last closing tag, because only what follows that is certainly
    by the message's author. If the author typed that tag, their words before it count as
    unverified too.
    """
    opening = _OPENING.match(text)
    if opening is None or (end := text.rfind(_CLOSING, opening.end())) < 0:
        return (), text
    entries = _entries(text[opening.end() : end])
    rest = text[: opening.start("tag")] + text[end + len(_CLOSING) :].removeprefix("\n")
    return tuple(_earlier(message, entry) for entry in entries), rest


def has_unclear_end(text: str) -> bool:
    """Returns whether someone has typed a closing tag, which could be taken for the real one."""
    return _OPENING.match(text) is not None and text.count(_CLOSING) != 1


def _entries(block: str) -> list[str]:
    """Splits a block into its messages, or into lines if their format is unfamiliar."""
    starts = _ENTRY_START if _ENTRY_START.search(block) else _LINE_START
    offsets = [found.start() for found in starts.finditer(block)][:_MAX_ENTRIES]
    bounds = zip([0, *offsets], [*offsets, len(block)], strict=True)
    return [entry for start, end in bounds if (entry := block[start:end].strip())]


def _earlier(message: Inbound, entry: str) -> Inbound:
    # The time and the id stay in the text, so that the host can tell two equal messages apart.
    header = _ENTRY_START.match(entry)
    earlier = Inbound(
        server_id=message.server_id, content=(Text(entry),), message_id=header and header["id"]
    )
    if not _is_by_the_person_of_a_dm(message, entry):
        return earlier
    tags = message.tags & {"chat:dm", "chat:from-human"}
    return evolve(earlier, author=message.author, tags=tags)


def _is_by_the_person_of_a_dm(message: Inbound, entry: str) -> bool:
    """Returns whether the message is a DM, and the entry is under the name of its author.

    Only one person can write in a DM, so an entry under another name is the agent's or an app's.
    """
    bare_id = channels.bare_id(message.place.channel_id) if message.place else None
    if not (bare_id and bare_id.startswith("D") and message.author and message.author.name):
        return False
    name = message.author.name
    found = re.match(
        rf"(?:\[[^\]\n]*+\] )?(?:\(thread reply\) )?({re.escape(name)}|{names.QUOTED})"
        r"(?:: |:$| \[attachments: )",
        entry,
    )
    return found is not None and name in (found[1], names.unquote(found[1]))
