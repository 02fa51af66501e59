"""Which errors prove that nothing was posted. One in transit, or inside Slack, does not."""

import re

# Newer builds say so themselves: first, or in a paragraph after the client library's own text.
_SAYS_NOTHING_HAPPENED = re.compile(
    r"(?:Nothing was (?:posted|sent|uploaded|shared|done)|The message wasn't changed)[:.]"
)
_SAYS_UNKNOWN = re.compile(r"\bis unknown\b")

_REFUSED_BY_THE_SERVER = re.compile(
    r"\w+ is required$"
    r"|Unknown tool: "
    r"|There's no tool named "
    r"|Feature set '[^']*' is not enabled"
    r"|\w+ is turned off on this host"
    r"|Writing to \S+ is not allowed"
    r"|Direct messages are disabled"
    r"|Could not open a DM with "
)

_SLACKS_CODE = re.compile(r"An API error occurred: (\w+)$", re.MULTILINE)
_REFUSED_BY_SLACK = re.compile(
    r"(?:channel|user|thread|message)_not_found|invalid_channel_id|bad_timestamp"
    r"|not_in_channel|is_archived|is_inactive|thread_locked|cannot_reply_to_message"
    r"|user_not_visible|user_disabled|cannot_dm_bot|messages_tab_disabled"
    r"|no_text|msg_too_long|cant_update_message|edit_window_closed"
    r"|restricted_action\w*|ekm_access_denied|no_permission|missing_scope"
    r"|invalid_auth|not_authed|account_inactive|token_revoked|token_expired|rate_?limited"
)


def surely_posted_nothing(error: str) -> bool:
    if _SAYS_UNKNOWN.search(error):
        return False
    if any(map(_SAYS_NOTHING_HAPPENED.match, (error, error.rpartition("\n\n")[2]))):
        return True
    if code := _SLACKS_CODE.match(error):
        return _REFUSED_BY_SLACK.fullmatch(code[1]) is not None
    return _REFUSED_BY_THE_SERVER.match(error) is not None
