"""Reads a `Status` from the data folder, whether or not the host is running."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from datetime import timedelta
from pathlib import Path

from attrs import asdict, evolve

from host_core.clock import Clock, iso_time
from host_core.config.reading import Source
from host_core.health import Trouble, read_record
from host_core.speech.outbox import aim_of
from host_core.store import approvals, integrity, posts, schema, servers, spending, turns, waiting
from host_core.store.database import Db, StoreDamaged, is_in_use, peek
from host_core.store.spending import Spent
from host_core.turns.model import labels_for
from host_core.values.places import Destination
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


def read_status(folder: Path, source: Source, days: int, brief: bool, clock: Clock) -> Status:
    """Reads the snapshot, with the troubles that the host recorded and any damage found now."""
    record, now = read_record(folder), clock.now()
    troubles = [each for each in record.troubles if not each.is_over(now)]
    found = None
    try:
        first_day = clock.utc().date() - timedelta(days=days - 1)
        found = _read_store(folder, source.server_ids(), first_day.isoformat(), brief, clock)
        if not brief:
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
        name=source.agent_name(),
        models=tuple(labels_for(source.model_names())),
    )


def _read_store(
    folder: Path, server_ids: Sequence[str], first_day: str, brief: bool, clock: Clock
) -> Status:
    """Reads all that comes from the store, in a single transaction."""
    is_running = is_in_use(folder)

    def read(db: Db) -> Status:
        schema.require_readable(db)
        labels = servers.labels_now(db)
        spent = [] if brief else spending.usage_since(db, first_day)
        return Status(
            running=is_running,
            paused_since=waiting.paused_since(db),
            servers=_read_servers(db, server_ids, labels, is_running),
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
            tokens=tuple(_token_use(each, labels) for each in spent),
            costs=tuple(_with_label(each, labels) for each in spending.costs_since(db, first_day)),
            approvals=tuple(each.info for each in approvals.unsettled(db)),
        )

    never_run = tuple(ServerStatus(id=each, state="stopped") for each in server_ids)
    return peek(folder, read, clock) or Status(running=is_running, servers=never_run)


def _read_servers(
    db: Db, server_ids: Sequence[str], channels: Iterable[Destination], is_running: bool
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


def _token_use(spent: Spent, labels: Mapping[Destination, str]) -> TokenUse:
    usage = spent.usage
    return TokenUse(
        day=spent.day,
        purpose=spent.purpose,
        server_id=spent.server_id,
        channel_id=spent.channel_id,
        label=labels.get(Destination(spent.server_id or "", spent.channel_id or ""), ""),
        **asdict(usage),
        cache_hit_rate=usage.cache_read_tokens / usage.input_tokens if usage.input_tokens else None,
    )


def _with_label(cost: Cost, labels: Mapping[Destination, str]) -> Cost:
    label = labels.get(cost.place.destination) if cost.place else None
    return evolve(cost, name=label or cost.name)
