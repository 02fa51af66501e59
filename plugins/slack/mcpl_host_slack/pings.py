"""Keeps a text from notifying a whole channel, workspace or user group.

This runs on the final markup, so that the conversion from Markdown cannot put a ping together.
"""

import re

from mcpl_host_slack.sending import MAX_LENGTH, may_be_split

_HARMLESS_AT = "@\u200b"  # A zero-width space follows the sign.

_NAME = r"(?i:here|channel|everyone)"
_PING = rf"""
    <!(?P<name>{_NAME}) (?:\|[^<>\n]*+)? >
    | <!subteam\^(?P<group>\w++) (?:\|@?(?P<label>[^<>@\n]*+))? >
    | (?P<bare> (?<![^\W_]) @(?={_NAME}(?![^\W_])) )
    | https?://[^\s<>|`]++
"""
_PINGS = re.compile(_PING, re.VERBOSE)
_PINGS_OR_CODE = re.compile(rf"{_PING} | ```(?s:.*?)``` | `[^`\n]++`", re.VERBOSE)
# How any other command to Slack begins, apart from a date, and a mention of a user group's id.
_COMMAND = re.compile(r"<(?=!(?!date\^)|@S[A-Z0-9])")
_WORD = re.compile(r"[\S\xa0\u202f]++")


def without_pings(text: str) -> str:
    """Returns a text in which each ping is still readable, but notifies nobody."""
    # Slack acts on a command even inside code, so there it is escaped, and shows as written.
    harmless = _COMMAND.sub("&lt;", _PINGS_OR_CODE.sub(_defuse, text))
    if not may_be_split(harmless):
        return harmless
    # A split can take a bare ping out of the code, or the very long word, that it was in.
    return _WORD.sub(_defuse_long_word, _PINGS.sub(_defuse, harmless))


def _defuse(found: re.Match[str]) -> str:
    if found["bare"]:
        return _HARMLESS_AT
    name = found["name"] or found["label"] or found["group"]
    return _HARMLESS_AT + name if name else found[0]


def _defuse_long_word(word: re.Match[str]) -> str:
    # A character can be two of the units that the limit counts, and indentation counts as well.
    if len(word[0]) < MAX_LENGTH // 4:
        return word[0]
    return re.sub(f"@(?={_NAME})", _HARMLESS_AT, word[0])
