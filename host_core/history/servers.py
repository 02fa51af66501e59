"""What the host remembers of servers while they are away."""

import json
from typing import Literal, TypeAlias

from attrs import asdict, frozen

from host_core.history import codec
from host_core.history.store import Db
from host_core.values.places import Channel, Destination
from send_tool_specs import SendTool

State: TypeAlias = Literal["connected", "away", "abandoned"]

_NAMING = ("channelType", "recipientId", "recipientName")


@frozen
class KnownServer:
    name: str = ""
    family: str | None = None
    send_tools: tuple[SendTool, ...] = ()
    ignores_grant: bool = False


@frozen
class Connection:
    state: State
    since: str
    reason: str


def connections(db: Db) -> dict[str, Connection]:
    return {row[0]: Connection(*row[1:]) for row in db.execute("SELECT * FROM connections")}


def note_connection(db: Db, server_id: str, state: State, reason: str = "") -> None:
    db.execute(
        "INSERT INTO connections VALUES (?, ?, ?, ?) ON CONFLICT DO UPDATE SET "
        "since = iif(state = excluded.state, since, excluded.since), "
        "state = excluded.state, reason = excluded.reason",
        (server_id, state, codec.now(), reason),
    )


def forget_connections(db: Db) -> None:
    db.execute("DELETE FROM connections")


def known(db: Db) -> dict[str, KnownServer]:
    """In any format, since `check` reads a store before it is migrated."""
    return {
        row["id"]: KnownServer(
            row["name"],
            row["family"],
            tuple(SendTool(*t) for t in json.loads(row["send_tools"])),
            bool(dict(row).get("ignores_grant")),
        )
        for row in db.execute("SELECT * FROM servers")
    }


def remember(db: Db, server_id: str, server: KnownServer) -> None:
    send_tools = codec.dump([[tool.name, tool.words, tool.silences] for tool in server.send_tools])
    db.execute(
        "INSERT OR REPLACE INTO servers VALUES (?, ?, ?, ?, ?)",
        (server_id, server.name, server.family, send_tools, server.ignores_grant),
    )


def choices(db: Db) -> dict[Destination, bool]:
    """Whether each channel is to be open."""
    rows = db.execute("SELECT * FROM channel_choices")
    return {Destination(row["server_id"], row["channel_id"]): bool(row["is_open"]) for row in rows}


def choose(db: Db, destination: Destination, is_open: bool) -> None:
    db.execute(
        "INSERT OR REPLACE INTO channel_choices VALUES (?, ?, ?)",
        (destination.server_id, destination.channel_id, is_open),
    )


def last_channels(db: Db) -> list[tuple[Channel, bool]]:
    """Those that servers had when last seen, and whether each was only inferred."""
    rows = db.execute("SELECT descriptor, is_inferred FROM channels")
    return [(Channel(**json.loads(descriptor)), bool(inferred)) for descriptor, inferred in rows]


def keep_channel(db: Db, channel: Channel, *, inferred: bool) -> None:
    descriptor = codec.dump(asdict(channel))
    query = "INSERT OR REPLACE INTO channels VALUES (?, ?, ?, ?)"
    db.execute(query, (channel.server_id, channel.id, descriptor, inferred))
    _note_name(db, channel)


def forget_channel(db: Db, destination: Destination) -> None:
    query = "DELETE FROM channels WHERE server_id = ? AND channel_id = ?"
    db.execute(query, (destination.server_id, destination.channel_id))


def _note_name(db: Db, channel: Channel) -> None:
    """Keeps what a channel can be called by, for when its server no longer registers it."""
    metadata = {key: channel.metadata[key] for key in _NAMING if key in channel.metadata}
    aliases = codec.dump({"platform_id": channel.platform_id, "metadata": metadata})
    db.execute(
        "INSERT INTO channel_names VALUES (?, ?, ?, ?) "
        "ON CONFLICT (server_id, channel_id, label) "
        "DO UPDATE SET aliases = excluded.aliases WHERE aliases != excluded.aliases",
        (channel.server_id, channel.id, channel.label, aliases),
    )


def named_channels(db: Db) -> list[Channel]:
    """Each channel that was ever registered, once for every label that it has had."""
    return [
        Channel(
            server_id=server_id,
            id=channel_id,
            label=label,
            address={"channelId": aliases.get("platform_id")},
            metadata=aliases.get("metadata", {}),
        )
        for server_id, channel_id, label, text in db.execute("SELECT * FROM channel_names")
        for aliases in [json.loads(text)]
    ]
