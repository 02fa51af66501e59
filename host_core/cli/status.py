"""`mcpl-host status`: shows what is wrong, the servers, the work that waits, and the tokens used.

Everything comes from the data folder, so it works whether or not the host is running.
"""

import sys
from collections import Counter
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from pathlib import Path

from attrs import asdict, evolve, field, frozen

from host_core.cli import output
from host_core.cli.drafts import draft_as_json, print_drafts
from host_core.clock import SYSTEM_CLOCK
from host_core.config.reading import Source
from host_core.health import Trouble, read_record
from host_core.store import integrity, posts, schema, servers, turns, waiting
from host_core.store.database import Db, StoreDamaged, is_in_use, peek
from host_core.store.turns import Spent
from host_core.store.waiting import Queue
from host_core.values.places import Channel
from host_core.values.posts import Post
from host_core.values.speech import Draft

MAX_ROWS = 10
"""The most rows in the tables of waiting messages, the outbox and drafts. JSON has no limit."""

SCAN_SECONDS = 0.5
"""How long to look for damage. The host's start and `check` read the whole of a larger store."""

_PURPOSES = {"summary": "summaries", "server": "servers' inferences", "probe": "probes"}


@frozen(kw_only=True)
class ServerStatus:
    """The state of one server. Its fields are the keys of the JSON output.

    `state` is the stored connection's state, `connecting` if none has been stored yet, or `stopped`
    if the host is not running.
    """

    id: str
    state: str
    since: str | None = None
    reason: str = ""
    name: str = ""
    family: str | None = None
    channels: int = 0


@frozen(kw_only=True)
class Status:
    """A snapshot of one agent. What comes from its store is read in a single transaction."""

    is_running: bool
    servers: list[ServerStatus]
    unfinished: list[turns.Turn] = field(factory=list)
    waiting: list[Queue] = field(factory=list)
    outbox: list[Post] = field(factory=list)
    drafts: list[Draft] = field(factory=list)
    tokens: list[Spent] = field(factory=list)
    troubles: list[Trouble] = field(factory=list)
    unsent_alerts: int = 0

    @property
    def is_well(self) -> bool:
        return self.is_running and not self.troubles


def status(path: Path, days: int, *, check: bool, as_json: bool) -> None:
    source = Source.from_file(path)
    found = _read_with_troubles(source.data_dir(), source.server_ids(), days)
    if as_json:
        output.json(_as_json(found))
    else:
        _print_status(found)
    if check and not found.is_well:
        sys.exit(1)


def _read_with_troubles(folder: Path, server_ids: list[str], days: int) -> Status:
    """Reads the snapshot, with the troubles that the host recorded and any damage found now."""
    record, now = read_record(folder), SYSTEM_CLOCK.now()
    troubles = [each for each in record.troubles if not each.is_over(now)]
    found = None
    try:
        found = _read_status(folder, server_ids, days)
        integrity.verify(folder, SCAN_SECONDS)
    except StoreDamaged as error:
        if found is None and not is_in_use(folder):
            raise
        if not any(each.kind == "damage" for each in troubles):
            troubles.append(Trouble(kind="damage", subject="", since=now, detail=error.detail))
    found = found or Status(is_running=True, servers=[])
    return evolve(found, troubles=troubles, unsent_alerts=len(record.unsent_alerts))


def _read_status(folder: Path, server_ids: list[str], days: int) -> Status:
    """Reads the snapshot, with the tokens of the last `days` days in UTC, including today."""
    is_running = is_in_use(folder)
    first_day = SYSTEM_CLOCK.utc().date() - timedelta(days=days - 1)

    def read(db: Db) -> Status:
        schema.require_current(db)
        channels = [channel for channel, _ in servers.last_channels(db)]
        labels: dict[object, str] = {(each.server_id, each.id): each.label for each in channels}
        return Status(
            is_running=is_running,
            servers=_read_servers(db, server_ids, channels, is_running),
            unfinished=turns.unfinished(db),
            waiting=waiting.queues(db),
            outbox=posts.queued(db),
            drafts=posts.unsettled_drafts(db),
            tokens=[
                evolve(each, label=labels.get((each.server_id, each.channel_id), ""))
                for each in turns.usage_since(db, first_day.isoformat())
            ],
        )

    never_run = [ServerStatus(id=each, state="stopped") for each in server_ids]
    return peek(folder, read) or Status(is_running=is_running, servers=never_run)


def _read_servers(
    db: Db, server_ids: list[str], channels: list[Channel], is_running: bool
) -> list[ServerStatus]:
    known, connections = servers.known(db), servers.connections(db)
    counts = Counter(channel.server_id for channel in channels)

    def status_of(server_id: str) -> ServerStatus:
        identity, connection = (
            known.get(server_id, servers.KnownServer()),
            connections.get(server_id),
        )
        state = connection.state if connection else "connecting"
        return ServerStatus(
            id=server_id,
            state=state if is_running else "stopped",
            since=connection.since if connection and is_running else None,
            reason=connection.reason if connection else "",
            name=identity.name,
            family=identity.family,
            channels=counts[server_id],
        )

    # A running host may have servers that have since been removed from the configuration file.
    return list(map(status_of, dict.fromkeys([*server_ids, *(connections if is_running else ())])))


def _as_json(found: Status) -> object:
    return {
        "running": found.is_running,
        "ok": found.is_well,
        "troubles": [
            {
                "kind": each.kind,
                "subject": each.subject,
                "since": _iso_time(each.since),
                "count": each.count,
                "description": each.description,
            }
            for each in found.troubles
        ],
        "unsent_alerts": found.unsent_alerts,
        "servers": [asdict(each) for each in found.servers],
        "turns": [
            {
                "id": turn.id,
                "place": output.place_as_json(turn.place),
                "started": turn.started,
                "paused": turn.error,
            }
            for turn in found.unfinished
        ],
        "waiting": [
            {
                "server_id": each.conversation.server_id,
                "place": output.place_as_json(each.conversation.place),
                "messages": each.messages,
                "since": _iso_time(each.since),
            }
            for each in found.waiting
        ],
        "outbox": [
            {
                "place": output.place_as_json(post.aim),
                "since": _iso_time(post.queued_at or 0),
                "reason": post.reason,
                "text": post.text,
            }
            for post in found.outbox
        ],
        "drafts": list(map(draft_as_json, found.drafts)),
        "tokens": [
            asdict(each, filter=lambda key, _: key.name != "usage")
            | asdict(each.usage)
            | {"cache_hit_rate": _cache_hit_rate(each)}
            for each in found.tokens
        ],
    }


def _print_status(found: Status) -> None:
    output.line(f"The host is {'running' if found.is_running else 'not running'}.")
    for trouble in found.troubles:
        since = output.timestamp(_iso_time(trouble.since))
        output.line(f"Trouble since {since}. {trouble.description}", colour="red")
    if found.unsent_alerts:
        output.line(f"Alerts that have not been posted yet: {found.unsent_alerts}.")
    for turn in found.unfinished:
        state = "is paused" if turn.is_paused else "is under way"
        state = state if found.is_running else "will be resumed"
        output.line(f"Turn {turn.id}, for {turn.place or 'no channel'}, {state}.")
    waiting = sum(each.messages for each in found.waiting)
    output.line(
        f"Waiting messages: {waiting}. In the outbox: {len(found.outbox)}. "
        f"Open drafts: {len(found.drafts)}."
    )
    if found.servers:
        rows = map(_server_row, found.servers)
        output.table(("Server", "Family", "Channels", "State"), rows, "Servers")
    _print_pending(found)
    if found.tokens:
        headings = "Day (UTC)", "For", "Input", "Output", "From the cache"
        output.table(headings, _token_rows(found.tokens), "Tokens")


def _print_pending(found: Status) -> None:
    """Prints the tables of waiting messages, the outbox and drafts, where they are not empty."""

    def title(name: str, count: int) -> str:
        return name if count <= MAX_ROWS else f"{name} ({MAX_ROWS} of {count}; --json has all)"

    if found.waiting:
        rows = (
            (output.timestamp(_iso_time(each.since)), str(each.messages), str(each.conversation))
            for each in found.waiting[:MAX_ROWS]
        )
        output.table(("Since", "Messages", "In"), rows, title("Waiting", len(found.waiting)))
    if found.outbox:
        posts = (
            (
                output.timestamp(_iso_time(p.queued_at or 0)),
                str(p.aim),
                p.reason,
                output.shorten(p.text),
            )
            for p in found.outbox[:MAX_ROWS]
        )
        output.table(("Since", "For", "Why", "Text"), posts, title("Outbox", len(found.outbox)))
    if found.drafts:
        latest = (evolve(each, text=output.shorten(each.text)) for each in found.drafts[:MAX_ROWS])
        print_drafts(latest, title("Drafts", len(found.drafts)))


def _server_row(server: ServerStatus) -> tuple[str, ...]:
    since = f" since {output.timestamp(server.since)}" if server.since else ""
    last = "; it was away" if server.state == "stopped" else ""
    reason = f"{last}: {server.reason}" if server.reason else ""
    return server.id, server.family or "none", str(server.channels), server.state + since + reason


def _token_rows(spent: list[Spent]) -> Iterator[tuple[str, ...]]:
    for each in spent:
        where = f"{each.server_id}: {each.label or each.channel_id or 'no channel'}"
        rate = _cache_hit_rate(each)
        yield (
            each.day,
            where if each.server_id else _PURPOSES.get(each.purpose, each.purpose),
            f"{each.usage.input_tokens:,}",
            f"{each.usage.output_tokens:,}",
            "" if rate is None else f"{rate:.0%}",
        )


def _cache_hit_rate(spent: Spent) -> float | None:
    """Returns the share of input tokens that came from the cache, or None if there was no input."""
    usage = spent.usage
    return usage.cache_read_tokens / usage.input_tokens if usage.input_tokens else None


def _iso_time(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds")
