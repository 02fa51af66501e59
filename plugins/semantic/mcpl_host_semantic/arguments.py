"""Declares and checks the tool's arguments."""

from collections.abc import Mapping
from typing import Any

from host_core import History, ToolError
from mcpl_host_semantic.index import Selection

DEFAULT_HITS = 10
MAX_HITS = 50
MAX_QUERY_CHARACTERS = 2000

_SUMMARIES_BY_KINDS = {"both": None, "messages": False, "summaries": True}
_PROPERTIES = {
    "query": {"type": "string"},
    "limit": {"type": "integer", "description": f"Default {DEFAULT_HITS}, at most {MAX_HITS}."},
    "from": {"type": "string", "description": "ISO 8601, as is `to`."},
    "to": {"type": "string"},
    "channelId": {"type": "string"},
    "serverId": {"type": "string"},
    "kinds": {"type": "string", "enum": list(_SUMMARIES_BY_KINDS)},
    "level": {"type": "integer", "description": "Only summaries of this level."},
    "minScore": {"type": "number"},
}
SCHEMA = {"type": "object", "properties": _PROPERTIES, "required": ["query"]}


async def parsed(arguments: Mapping[str, Any], history: History) -> tuple[str, Selection]:
    given = {name: value for name, value in arguments.items() if value is not None}
    if stray := next((name for name in given if name not in _PROPERTIES), None):
        raise ToolError(f"{stray[:80]} is not an argument here; they are {', '.join(_PROPERTIES)}")
    query, min_score = given.get("query"), given.get("minScore")
    if not isinstance(query, str) or not query.strip():
        raise ToolError("query must be a string that is not blank")
    if min_score is not None and not (type(min_score) in (int, float) and -1 <= min_score <= 1):
        raise ToolError("minScore must be a number from -1 to 1")
    limit, level = _count(given, "limit"), _count(given, "level")
    summaries, scope = _summaries(given), await history.scope(given)
    selection = Selection(
        limit=min(limit or DEFAULT_HITS, MAX_HITS),
        since=scope.since,
        until=scope.until,
        server_id=scope.server_id,
        channel_id=scope.channel_id,
        summaries=summaries,
        level=level,
        min_score=min_score,
    )
    # Half of an emoji, which JSON allows, could not be encoded.
    return query[:MAX_QUERY_CHARACTERS].encode(errors="replace").decode(), selection


def _count(given: Mapping[str, Any], name: str) -> int | None:
    if (value := given.get(name)) is None:
        return None
    if type(value) not in (int, float) or value < 1 or value % 1:
        raise ToolError(f"{name} must be a whole number, 1 or more")
    return int(value)


def _summaries(given: Mapping[str, Any]) -> bool | None:
    kinds = given.get("kinds", "both")
    if not isinstance(kinds, str) or kinds not in _SUMMARIES_BY_KINDS:
        raise ToolError(f"kinds must be one of {', '.join(_SUMMARIES_BY_KINDS)}")
    if "level" in given and kinds == "messages":
        raise ToolError("level is for summaries, so it cannot go with kinds: messages")
    summaries = "level" in given or _SUMMARIES_BY_KINDS[kinds]
    for name in ("channelId", "serverId"):
        if summaries and name in given:
            raise ToolError(f"{name} is for messages: leave it out, or else kinds and level")
    return summaries
