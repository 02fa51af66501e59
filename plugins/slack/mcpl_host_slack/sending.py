"""Describes posting to Slack: its limits, how to reach a thread, and where a send went.

Slack identifies a message by its timestamp, `ts`, and a thread by the `ts` of its parent message.
"""

import re
from typing import Any

from host_core import (
    Carrier,
    Destination,
    Limits,
    Pace,
    Place,
    SendOutcome,
    ServerInfo,
    ToolCall,
    ToolResult,
    TurnInfo,
)
from mcpl_host_slack import channels

SPEECH_THROUGH_TOOLS = "speech_through_tools"
SLACK_MARKUP = "slack_markup"
NO_MASS_PINGS = "no_mass_pings"
QUIRKS = (SPEECH_THROUGH_TOOLS, SLACK_MARKUP, NO_MASS_PINGS)

# Slack does not say how it counts characters, so this is in the stricter unit, UTF-16.
MAX_LENGTH = 4000
# Slack allows one post a second in each channel, and tolerates short bursts.
_PACE = Pace(10, 10, per_channel=True)
_MESSAGE_LIMITS = Limits(length=MAX_LENGTH, unit="utf-16", pace=_PACE)
_MAX_REPLIES = 10_000

# Newer builds say when nothing was posted. They do so at the start of the error, or in a last
# paragraph after the text from Slack's client library.
_SAYS_NOTHING_HAPPENED = re.compile(
    r"(?:Nothing was (?:posted|sent|uploaded|shared|done)|The message wasn't changed)[:.]"
)
_SAYS_UNKNOWN = re.compile(r"\bis unknown\b")

# How the server begins a refusal that it makes before it posts anything.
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

_SLACK_ERROR_CODE = re.compile(r"An API error occurred: (\w+)$", re.MULTILINE)
# The error codes with which Slack rejects a request without acting on it.
_REFUSED_BY_SLACK = re.compile(
    r"(?:channel|user|thread|message)_not_found|invalid_channel_id|bad_timestamp"
    r"|not_in_channel|is_archived|is_inactive|thread_locked|cannot_reply_to_message"
    r"|user_not_visible|user_disabled|cannot_dm_bot|messages_tab_disabled"
    r"|no_text|msg_too_long|cant_update_message|edit_window_closed"
    r"|restricted_action\w*|ekm_access_denied|no_permission|missing_scope"
    r"|invalid_auth|not_authed|account_inactive|token_revoked|token_expired"
)

# How a refusal for a rate limit begins. These are matched only at the start of an error, because
# the rest may quote any text.
_RATE_LIMITED = re.compile(
    r"(?:Internal error: |The server answered with an error: )?"
    # An exact publish checks its thread first, and gives the reason if it cannot.
    r"(?:could not confirm thread [0-9.]+[^\"\n(:]*[(:] ?)?"
    r"(?:"
    # Slack's error code, alone or as the client library or an exact publish reports it.
    r"(?:An API error occurred: |Slack refused[\w ]*[(:] ?)?rate_?limited(?:$|[);.])"
    # The client library's errors for HTTP status 429.
    r"|A rate-limit has been reached, "
    r"|A rate limit was exceeded\b"
    r"|Retry header did not contain a valid timeout "
    # The explanation that newer builds give.
    r"|Nothing was \w+: Slack is rate-limiting "
    r")",
    re.MULTILINE,
)
_SECONDS_TO_WAIT = re.compile(r"(?:retry this request in|retry-after:|asks to wait) ([0-9]{1,9})\b")


class ThreadReplies:
    """The most recent messages that are known to be replies in a thread.

    A reply's `ts` looks just like a parent's, so remembering them is the only way to tell which
    of the two a tool's `messageId` is.
    """

    def __init__(self) -> None:
        self._known: dict[tuple[Destination, str], None] = {}  # Used as an ordered set.

    def add(self, destination: Destination, ts: str) -> None:
        self._known[destination, ts] = None
        if len(self._known) > _MAX_REPLIES:
            del self._known[next(iter(self._known))]

    def has(self, destination: Destination, ts: str) -> bool:
        return (destination, ts) in self._known


def with_bare_id(server: ServerInfo, call: ToolCall) -> dict[str, Any] | None:
    """Returns a call's arguments with Slack's own id, if its `channelId` is an MCPL id.

    The model is shown `slack:C1`, sometimes after the server's id, but the tools take only `C1`.
    Given the wrong kind, a send fails, and `subscribe_channel` seems to work and has no effect.
    """
    if not isinstance(given := call.arguments.get("channelId"), str):
        return None
    bare_id = channels.bare_id(given) or channels.bare_id(given.removeprefix(f"{server.id}:"))
    return {**call.arguments, "channelId": bare_id} if bare_id else None


def with_id_of_own_room(
    server: ServerInfo, call: ToolCall, turn: TurnInfo | None
) -> dict[str, Any] | None:
    """Returns a send's arguments with an id, if they give the name of the turn's own channel.

    Permissions never stop such a send, so it must not land anywhere else. A name could, because the
    server does not announce a renaming.
    """
    named = channels.by_name(server, call.arguments.get("channelId"))
    if not (named and turn and turn.place and turn.place.destination == named):
        return None
    bare_id = channels.bare_id(named.channel_id)
    return {**call.arguments, "channelId": bare_id} if bare_id else None


def limits(call: ToolCall | None) -> Limits | None:
    """Returns the limits for a tool call, or for prose if there is no call."""
    if call is None or call.server_tool in ("send_message", "reply_message", "send_dm"):
        return _MESSAGE_LIMITS
    # Uploads and edits are not split: each part would upload the file again, or overwrite the last.
    return Limits(pace=_PACE) if call.server_tool == "upload_file" else None


def may_be_split(text: str) -> bool:
    """Returns whether a text is too long for one message."""
    return _MESSAGE_LIMITS.size_of(text) > MAX_LENGTH


def carry(server: ServerInfo, place: Place, text: str) -> Carrier | None:
    """Returns a tool call that posts prose in a channel where a publish cannot target a thread.

    Without exact publishing (MCPL RFC-011), the server puts a publish in whichever of the
    channel's threads had the latest message.
    """
    channel, bare_id = server.channels.get(place.channel_id), channels.bare_id(place.channel_id)
    if SPEECH_THROUGH_TOOLS not in server.quirks or (channel and channel.targets_threads):
        return None
    # Both tools post for the whole channel to see, so neither can reach a single person.
    if bare_id is None or place.audience is not None:
        return None
    arguments = {"channelId": bare_id, "content": text}
    if place.thread_id is None:
        return Carrier("send_message", arguments)
    return Carrier("reply_message", arguments | {"messageId": place.thread_id})


def aim(server: ServerInfo, call: ToolCall, replies: ThreadReplies) -> Place | Destination | None:
    """Returns where a send's arguments point: a place, or a channel if the thread is unknown."""
    if (destination := _destination(server, call)) is None:
        return None
    parent = call.arguments.get("messageId")
    match call.server_tool:
        case "send_message" | "send_dm":
            return Place(destination)
        case "upload_file" if parent in (None, ""):
            return Place(destination)
        case "reply_message" | "upload_file" if isinstance(parent, str) and parent:
            # Slack expects a parent's `ts`, and does not say where a post lands if it is given a
            # reply's instead.
            return destination if replies.has(destination, parent) else Place(destination, parent)
    return destination


def _destination(server: ServerInfo, call: ToolCall) -> Destination | None:
    if call.server_tool == "send_dm":
        return channels.by_user(server, call.arguments.get("userId"))
    # The server passes `channelId` to Slack unchanged, and Slack also accepts a user's id or a
    # channel's name there.
    named = call.arguments.get("channelId")
    return (
        channels.by_id(server, named)
        or channels.by_user(server, named)
        or channels.by_name(server, named)
    )


def read_send(
    server: ServerInfo, call: ToolCall, result: ToolResult | None, replies: ThreadReplies
) -> SendOutcome:
    """Returns whether a send posted, and where. A reply that was posted is added to `replies`."""
    where = aim(server, call, replies)
    if result is None:
        return SendOutcome("maybe", where)
    if result.is_error:
        return SendOutcome("no" if is_refusal(result.text) else "maybe", where)
    if call.server_tool == "edit_message":
        return SendOutcome("yes", where)

    receipt = result.fields
    if call.server_tool == "send_dm" and (dm := channels.by_id(server, receipt.get("channelId"))):
        where = Place(dm)
    # Older builds return an empty id if Slack's response named no message.
    posted_id = receipt.get("fileId" if call.server_tool == "upload_file" else "messageId")
    if not (isinstance(posted_id, str) and posted_id):
        return SendOutcome("maybe", where)
    if call.server_tool == "reply_message" and isinstance(where, Place):
        replies.add(where.destination, posted_id)
    return SendOutcome("yes", where)


def retry_after(error: str) -> float | None:
    """Returns a rate-limit error's seconds to wait, or 0 if it gives none. Other errors give None.

    The server posts each text with a single request to Slack, so a refusal covers all of it.
    """
    if not _RATE_LIMITED.match(error) or _SAYS_UNKNOWN.search(error):
        return None
    seconds = _SECONDS_TO_WAIT.search(error)
    return int(seconds[1]) if seconds else 0


def is_refusal(error: str) -> bool:
    """Returns whether an error rules out a post. A network or internal Slack error does not."""
    if _SAYS_UNKNOWN.search(error):
        return False
    if _RATE_LIMITED.match(error):
        return True
    if any(map(_SAYS_NOTHING_HAPPENED.match, (error, error.rpartition("\n\n")[2]))):
        return True
    if code := _SLACK_ERROR_CODE.match(error):
        return _REFUSED_BY_SLACK.fullmatch(code[1]) is not None
    return _REFUSED_BY_THE_SERVER.match(error) is not None
