"""Markers: short texts by which the audit can tell where each part of a request came from.

| Marker | Where it is first written |
|---|---|
| `h7@` | Message 7, which is chatter or a question |
| `q7w2@` | A word of the answer to question 7, in prose or in a call. Drafts hold these too |
| `t7@`, `call_7_3` | The reasoning in that answer, and the id of one of its calls |
| `r7w2@` | The result of the lookup of `q7w2@` |
| `s123@` | A summary |
| `d-0000001` | A draft, or a notice about it |
| `This turn answers ...` | The notice that begins a turn |

Each has a definite end, so one that the host has clipped is not mistaken for another.
"""

import re

from endurance.scripts import BRIEFING
from host_core import Text, Thinking, ToolResult

_MARKER = re.compile(rf"[hts]\d+@|[qr]\d+w\d+@|call_\d+_\d+|d-\d{{7}}|{BRIEFING.pattern}")


def markers_in(text):
    """Returns the markers in a text, in order and without repeats."""
    return list(dict.fromkeys(found[0] for found in _MARKER.finditer(text)))


def markers_in_request(request):
    blocks = (block for message in request.messages for block in message.content)
    return markers_in("\n".join([request.system, *map(_all_of, blocks)]))


def number_in(marker):
    return int(re.search(r"\d+", marker)[0])


def _all_of(block):
    if isinstance(block, ToolResult):
        return f"{block.call_id} {block.text}"
    if isinstance(block, Thinking):
        return repr(block.data)
    return block.text if isinstance(block, Text) else repr(block)
