"""Keeps the agent's words from pinging a whole guild or a role.

The server sets no `allowed_mentions`, so Discord acts on every `@everyone`, `@here` and `<@&role>`.
The server also turns `@name` into a ping of the role with that name, unless a member has it too. It
does not list the roles, so any name that is not a known member's could be a role's.
"""

import re
from collections.abc import Iterator, Mapping
from functools import partial

from host_core import Destination, Place, PluginContext, ServerInfo, ToolCall
from mcpl_host_discord import channels, lengths, members

NO_MASS_PINGS = "no_mass_pings"
NO_ROLE_NAMES = "no_role_names"
QUIRKS = (NO_MASS_PINGS, NO_ROLE_NAMES)

_BREAK = "\N{ZERO WIDTH SPACE}"

# Discord removes some invisible characters, such as a right-to-left override, before it looks for
# pings.
_HIDDEN = r"[\xad\u200e\u200f\u202a-\u202e\u2060-\u2069\ufeff]*+"
_MASS_PING = "|".join(_HIDDEN + _HIDDEN.join(word) for word in ("everyone", "here", ("&", r"\d")))
_LINK = r"https?://[^\s<>]+"
# The start of a domain or a version, as in `ann@example.com` or `react@18.2`, and a person's id.
_HARMLESS = r"(?<=[\w+-])@[A-Za-z0-9-]++\.[A-Za-z0-9]|(?<=<)@[0-9]++>"
_PING = re.compile(rf"@(?P<mass>(?={_MASS_PING}))|{_HARMLESS}|@(?P<name>{lengths.NAME})")

# Only the plainest code counts: a block with each fence at the edge of a line, or code in one line.
# Links are matched too, because Discord treats a backtick right after one as part of the link.
_CODE = re.compile(
    r"(?P<code>^[ \t]*+```(?!`)(?s:(?!```).)++```(?=[ \t\r]*+$)"
    r"|(?<![\\`])(?P<ticks>`{1,3}+)[^`\n]++(?P=ticks)(?!`))"
    rf"|{_LINK}|`",
    re.MULTILINE,
)
_LINKS = re.compile(f"({_LINK})")


def rewrite(
    text: str,
    server: ServerInfo,
    where: Place | Destination | None,
    call: ToolCall | None,
    context: PluginContext,
) -> str:
    """Returns a text that reads the same, but that pings only the people whom it names."""
    if NO_MASS_PINGS not in server.quirks or "@" not in text:
        return text
    channel = server.channels.get(where.channel_id) if where else None
    has_roles = not (channels.is_dm(channel) or (call and call.server_tool == "send_dm"))
    known: Mapping[str, str | None] | None = None
    if has_roles and NO_ROLE_NAMES in server.quirks:
        names = {key for each in _PING.finditer(text) for key in _usernames(each["name"] or "")}
        known = members.find(context, channel, names - {""}) if channel else {}
    pieces: list[str] = []
    start, is_short = 0, lengths.longest(text) <= lengths.HOST_LIMIT
    for code in _code_in(text, call):
        pieces += _without_pings(text[start : code.start()], known)
        # The server splits a part again if it mentions many people, and that can cut code open.
        # Names are kept even so, because code is full of them and seldom has a role's.
        pieces += [code[0]] if is_short else _without_pings(code[0], None)
        start = code.end()
    return "".join((*pieces, *_without_pings(text[start:], known)))


def _code_in(text: str, call: ToolCall | None) -> list[re.Match[str]]:
    """Returns the code in a text, where nothing pings, unless it may not reach Discord as code.

    A stray backtick, or a split in the wrong place, could turn any of it into ordinary text.
    """
    found = [each for each in _CODE.finditer(text) if "`" in each[0]]
    is_clear = all(each["code"] for each in found)
    is_safe = lengths.is_one_message(text) if call else _host_splits_safely(text)
    return found if is_clear and is_safe else []


def _host_splits_safely(text: str) -> bool:
    """Returns whether the host will split its own post only between lines.

    The host then closes and reopens a block that it cuts, but not one inside a fence of tildes.
    """
    if lengths.longest(text) <= lengths.HOST_LIMIT:
        return True
    has_short_lines = max(map(lengths.longest, text.split("\n"))) < lengths.HOST_LIMIT - 100
    return has_short_lines and "~~~" not in text


def _without_pings(text: str, known: Mapping[str, str | None] | None) -> Iterator[str]:
    for index, piece in enumerate(_LINKS.split(text)):
        yield _PING.sub(partial(_replacement, known=known, in_link=index % 2 == 1), piece)


def _replacement(
    ping: re.Match[str], known: Mapping[str, str | None] | None, *, in_link: bool
) -> str:
    """Returns what to write for one `@`.

    `known` maps each known member's name to their id if they are a bot, and otherwise to None. It
    is itself None if every name is allowed.
    """
    if ping["mass"] is not None:
        return "%40" if in_link else f"@{_BREAK}"
    if (name := ping["name"]) is None or known is None:
        return ping[0]
    username = next((each for each in _usernames(name) if each in known), None)
    if username and known[username] is None:
        return ping[0]
    if in_link:
        # Encoding a letter does not change where a link leads.
        return f"@%{ord(name[0]):02X}{name[1:]}"
    # A webhook looks like a bot, but can have a role's name. So a bot is mentioned by its id.
    return f"<@{known[username]}>{name[len(username) :]}" if username else f"@{_BREAK}{name}"


def _usernames(name: str) -> tuple[str, str]:
    """Returns a name in lower case, with and without the punctuation that may follow it."""
    return name.lower(), name.lower().rstrip(".-")
