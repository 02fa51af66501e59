"""Reads a `Status` from the data folder, whether or not the host is running."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from attrs import asdict, evolve

from host_core.clock import Clock, iso_time
from host_core.health import Trouble, read_record
from host_core.speech.outbox import aim_of
from host_core.store import approvals, integrity, posts, schema, servers, spending, turns, waiting
from host_core.store.database import Db, StoreDamaged, is_in_use, peek
from host_core.store.spending import Spent
from host_core.values.places import Channel
from host_core.values.reports import (
    Cost,
    QueuedPost,
    QueueStatus,
    ServerStatus,
    Status,
    TokenUse,
    TroubleStatus,
    TurnStatus,
)

SCAN_SECONDS = 0.5
"""How long to look for damage. The host's start and `check` read the whole of a larger store."""


def read_status(folder: Path, server_ids: Sequence[str], days: int, clock: Clock) -> Status:
    """Reads the snapshot, with the troubles that the host recorded and any damage found now."""
    record, now = read_record(folder), clock.now()
    troubles = [each for each in record.troubles if not each.is_over(now)]
    found = None
    try:
        first_day = clock.utc().date() - timedelta(days=days - 1)
        found = _read_store(folder, server_ids, first_day.isoformat(), clock)
        integrity.verify(folder, SCAN_SECONDS)
    except StoreDamaged as error:
        if found is None and not is_in_use(folder):
            raise
        if not any(each.kind == "damage" for each in troubles):
            troubles.append(Trouble(kind="damage", subject="", since=now, detail=error.detail))
    found = found or Status(running=True)
    return evolve(
        found,
        ok=found.running and not troubles,
        troubles=tuple(map(_trouble_status, troubles)),
        unsent_alerts=len(record.unsent_alerts),
    )


def _read_store(folder: Path, server_ids: Sequence[str], first_day: str, clock: Clock) -> Status:
    """Reads all that comes from the store, in a single transaction."""
    is_running = is_in_use(folder)

    def read(db: Db) -> Status:
        schema.require_readable(db)
        channels = [channel for channel, _ in servers.last_channels(db)]
        labels: dict[object, str] = {(each.server_id, each.id): each.label for each in channels}
        return Status(
            running=is_running,
            paused_since=waiting.paused_since(db),
            servers=_read_servers(db, server_ids, channels, is_running),
            turns=tuple(
                TurnStatus(
                    id=turn.id,
                    place=turn.place,
                    started=turn.started,
                    paused=turn.error,
                    is_cancelled=turn.is_cancelled,
                )
                for turn in turns.unfinished(db)
            ),
            waiting=tuple(
                QueueStatus(
                    server_id=each.conversation.server_id,
                    place=each.conversation.place,
                    messages=each.messages,
                    since=iso_time(each.since),
                )
                for each in waiting.queues(db)
            ),
            outbox=tuple(
                QueuedPost(
                    place=aim_of(post),
                    since=iso_time(post.queued_at or 0),
                    reason=str(post.reason),
                    text=post.text,
                )
                for post in posts.queued(db)
            ),
            drafts=tuple(posts.unsettled_drafts(db)),
            tokens=tuple(_token_use(each, labels) for each in spending.usage_since(db, first_day)),
            costs=tuple(_with_label(each, labels) for each in spending.costs_since(db, first_day)),
            approvals=tuple(each.info for each in approvals.unsettled(db)),
        )

    never_run = tuple(ServerStatus(id=each, state="stopped") for each in server_ids)
    return peek(folder, read, clock) or Status(running=is_running, servers=never_run)


def _read_servers(
    db: Db, server_ids: Sequence[str], channels: list[Channel], is_running: bool
) -> tuple[ServerStatus, ...]:
    known, connections = servers.known(db), servers.connections(db)
    counts = Counter(channel.server_id for channel in channels)

    def status_of(server_id: str) -> ServerStatus:
        identity = known.get(server_id, servers.KnownServer())
        connection = connections.get(server_id)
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
    return tuple(map(status_of, dict.fromkeys([*server_ids, *(connections if is_running else ())])))


def _trouble_status(trouble: Trouble) -> TroubleStatus:
    return TroubleStatus(
        kind=trouble.kind,
        subject=trouble.subject,
        since=iso_time(trouble.since),
        count=trouble.count,
        description=trouble.description,
    )


def _token_use(spent: Spent, labels: Mapping[object, str]) -> TokenUse:
    usage = spent.usage
    return TokenUse(
        day=spent.day,
        purpose=spent.purpose,
        server_id=spent.server_id,
        channel_id=spent.channel_id,
        label=labels.get((spent.server_id, spent.channel_id), ""),
        **asdict(usage),
        cache_hit_rate=usage.cache_read_tokens / usage.input_tokens if usage.input_tokens else None,
    )


def _with_label(cost: Cost, labels: Mapping[object, str]) -> Cost:
    label = labels.get((cost.place.server_id, cost.place.channel_id)) if cost.place else None
    return evolve(cost, name=label or cost.name)
