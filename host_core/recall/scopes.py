"""Reads the arguments that narrow a look into history."""

import re
from collections.abc import Mapping, Sequence
from contextlib import suppress
from datetime import UTC, date, datetime, time
from typing import Any

from attrs import evolve

from host_core.history import browsing, servers
from host_core.history.store import Db
from host_core.servers import targets
from host_core.values.errors import ToolError, UnknownTarget
from host_core.values.history import HistoryScope
from host_core.values.places import Channel
from host_core.values.text import mended

LONGEST_NAME = 1000
MOST_AUTHORS = 100


def read(arguments: Mapping[str, Any]) -> HistoryScope:
    """Its channel is still as it was written."""
    since, until = _time(arguments, "from", time.min), _time(arguments, "to", time.max)
    if since and until and since > until:
        raise ToolError("from is later than to")
    server_id, channel_id, thread_id = (
        None if arguments.get(key) is None else _name(key, arguments[key])
        for key in ("serverId", "channelId", "threadId")
    )
    return HistoryScope(
        since=since,
        until=until,
        server_id=server_id,
        channel_id=channel_id,
        thread_id=thread_id,
        authors=_authors(arguments, "author"),
        excluded_authors=_authors(arguments, "excludeAuthor"),
    )


def with_channel_found(db: Db, scope: HistoryScope, registered: Sequence[Channel]) -> HistoryScope:
    """An id that history has, or else a name that a channel has now, or else one that it had."""
    target = scope.channel_id or ""
    if having := [s for s in browsing.servers_with(db, target) if scope.server_id in (None, s)]:
        return evolve(scope, server_id=having[0] if len(having) == 1 else None)
    known: list[Channel] = []
    for channels in registered, servers.named_channels(db):
        known += (each for each in channels if scope.server_id in (None, each.server_id))
        if found := targets.matching(target, known):
            break
    if not found and not target.startswith(("#", "@", "<")):
        return scope
    try:
        channel = targets.resolve(target, {c.destination: c for c in found or known}.values())
    except UnknownTarget as error:
        raise ToolError(f"channelId: {error}") from None
    return evolve(scope, server_id=channel.server_id, channel_id=channel.id)


def _time(arguments: Mapping[str, Any], key: str, of_a_bare_date: time) -> datetime | None:
    if (written := arguments.get(key)) is None:
        return None
    text = str(written).strip().upper()
    with suppress(ValueError):
        return datetime.combine(date.fromisoformat(text), of_a_bare_date, UTC)
    with suppress(ValueError, OverflowError):
        parsed = datetime.fromisoformat(text)
        return parsed.replace(tzinfo=parsed.tzinfo or UTC).astimezone(UTC)
    raise ToolError(
        f"{key} must be an ISO 8601 date or time, such as 2027-01-05 or 2027-01-05T10:00:00Z, "
        f"not {written!r:.80}"
    )


def _authors(arguments: Mapping[str, Any], key: str) -> tuple[str, ...]:
    if (written := arguments.get(key)) is None:
        return ()
    listed = written if isinstance(written, list | tuple) else [written]
    names = [_name(key, each) for each in listed if not isinstance(each, str) or each.strip()]
    if not names:
        raise ToolError(f"{key} names nobody. Leave it out, or give names or ids")
    if len(names) > MOST_AUTHORS:
        raise ToolError(f"{key} has more than {MOST_AUTHORS} names")
    bare = [re.sub(r"^<@!?(.+)>$|^@", r"\1", name.strip()) for name in names]
    return tuple(dict.fromkeys(names + bare))


def _name(key: str, value: object) -> str:
    """A model may well write an id as a number."""
    if type(value) not in (str, int) or not str(value).strip() or len(str(value)) > LONGEST_NAME:
        raise ToolError(f"{key} must be a name or an id, not {value!r:.80}")
    return mended(str(value))
