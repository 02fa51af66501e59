"""How an agent stands, from its store."""

from collections import Counter
from datetime import UTC, datetime, timedelta
from pathlib import Path

from attrs import evolve, field, frozen

from host_core.history import drafts, lock, posts, schema, servers, spending, turns, waiting
from host_core.history.store import Db, peek
from host_core.history.waiting import Queue
from host_core.values.places import Channel
from host_core.values.speech import Draft


@frozen(kw_only=True)
class ServerStatus:
    """`state` is that of a `Connection`, or `connecting`, or `stopped` if the host is."""

    id: str
    state: str
    since: str | None = None
    reason: str = ""
    name: str = ""
    family: str | None = None
    channels: int = 0


@frozen(kw_only=True)
class Status:
    is_running: bool
    servers: list[ServerStatus]
    unfinished: list[turns.Turn] = field(factory=list)
    waiting: list[Queue] = field(factory=list)
    outbox: list[posts.Post] = field(factory=list)
    drafts: list[Draft] = field(factory=list)
    tokens: list[spending.Spent] = field(factory=list)


def status_of(folder: Path, server_ids: list[str], days: int) -> Status:
    is_running = lock.is_held(folder)
    first_day = datetime.now(UTC).date() - timedelta(days=days - 1)

    def read(db: Db) -> Status:
        schema.require_current(db)
        channels = [channel for channel, _ in servers.last_channels(db)]
        labels: dict[object, str] = {(each.server_id, each.id): each.label for each in channels}
        return Status(
            is_running=is_running,
            servers=_servers(db, server_ids, channels, is_running),
            unfinished=turns.unfinished(db),
            waiting=waiting.queues(db),
            outbox=posts.queued(db),
            drafts=drafts.unsettled(db),
            tokens=[
                evolve(each, label=labels.get((each.server_id, each.channel_id), ""))
                for each in spending.since(db, first_day.isoformat())
            ],
        )

    never_run = [ServerStatus(id=each, state="stopped") for each in server_ids]
    return peek(folder, read) or Status(is_running=is_running, servers=never_run)


def _servers(
    db: Db, server_ids: list[str], channels: list[Channel], is_running: bool
) -> list[ServerStatus]:
    known, connections = servers.known(db), servers.connections(db)
    counts = Counter(channel.server_id for channel in channels)

    def one(server_id: str) -> ServerStatus:
        who, connection = known.get(server_id, servers.KnownServer()), connections.get(server_id)
        state = connection.state if connection else "connecting"
        return ServerStatus(
            id=server_id,
            state=state if is_running else "stopped",
            since=connection.since if connection and is_running else None,
            reason=connection.reason if connection else "",
            name=who.name,
            family=who.family,
            channels=counts[server_id],
        )

    # The file may have changed since the host read it.
    return list(map(one, dict.fromkeys([*server_ids, *(connections if is_running else ())])))
