"""What the host remembers about servers and their channels between connections."""

import json
from typing import Literal, TypeAlias

from attrs import asdict, frozen

from host_core.store import codec
from host_core.store.database import Db
from host_core.values.places import Channel, Destination
from send_tool_specs import SendTool

ConnectionState: TypeAlias = Literal["connected", "away", "abandoned"]

_NAMING = ("channelType", "recipientId", "recipientName")


@frozen
class KnownServer:
    """What a server last said about itself. `send_tools` are those that it declared.

    `ignores_grant` marks a server from before MCPL 0.5 that did not accept its grant.
    """

    name: str = ""
    family: str | None = None
    send_tools: tuple[SendTool, ...] = ()
    ignores_grant: bool = False


@frozen
class ConnectionStatus:
    """The state of a server's connection, which `mcpl-host status` shows."""

    state: ConnectionState
    since: str
    reason: str


def connections(db: Db) -> dict[str, ConnectionStatus]:
    return {row[0]: ConnectionStatus(*row[1:]) for row in db.execute("SELECT * FROM connections")}


def note_connection(db: Db, server_id: str, state: ConnectionState, reason: str = "") -> None:
    db.execute(
        "INSERT INTO connections VALUES (?, ?, ?, ?) ON CONFLICT (server_id) DO UPDATE SET "
        "since = iif(state = excluded.state, since, excluded.since), "
        "state = excluded.state, reason = excluded.reason",
        (server_id, state, db.timestamp(), reason),
    )


def forget_connections(db: Db, server_id: str | None = None) -> None:
    """Forgets the state of one server's connection, or of all."""
    db.execute("DELETE FROM connections WHERE server_id = coalesce(?, server_id)", (server_id,))


def known(db: Db) -> dict[str, KnownServer]:
    """Returns every known server.

    It reads any format, because `check` does not migrate the store.
    """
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
    """Returns whether each channel should be open, for the channels where that has been decided."""
    rows = db.execute("SELECT * FROM channel_choices")
    return {Destination(row["server_id"], row["channel_id"]): bool(row["is_open"]) for row in rows}


def choose(db: Db, destination: Destination, is_open: bool) -> None:
    db.execute(
        "INSERT OR REPLACE INTO channel_choices VALUES (?, ?, ?)",
        (destination.server_id, destination.channel_id, is_open),
    )


def last_channels(db: Db) -> list[tuple[Channel, bool]]:
    """Returns the channels that servers had when last seen, each with whether it was inferred."""
    rows = db.execute("SELECT descriptor, is_inferred FROM channels")
    return [(Channel(**json.loads(descriptor)), bool(inferred)) for descriptor, inferred in rows]


def labels_now(db: Db) -> dict[Destination, str]:
    """Returns the label of each channel that servers had when last seen."""
    query = "SELECT server_id, channel_id, json_extract(descriptor, '$.label') FROM channels"
    return {Destination(row[0], row[1]): row[2] for row in db.execute(query)}


def past_labels(db: Db) -> dict[Destination, str]:
    """Returns one label for each channel that was ever registered or imported."""
    query = "SELECT server_id, channel_id, label FROM channel_names"
    return {Destination(row[0], row[1]): row[2] for row in db.execute(query)}


def keep_channel(db: Db, channel: Channel, *, inferred: bool) -> None:
    descriptor = codec.dump(asdict(channel))
    query = "INSERT OR REPLACE INTO channels VALUES (?, ?, ?, ?)"
    db.execute(query, (channel.server_id, channel.id, descriptor, inferred))
    _note_name(db, channel)


def forget_channel(db: Db, destination: Destination) -> None:
    query = "DELETE FROM channels WHERE server_id = ? AND channel_id = ?"
    db.execute(query, (destination.server_id, destination.channel_id))


def _note_name(db: Db, channel: Channel) -> None:
    """Records a channel's names, so that history can be searched by them after it is gone."""
    metadata = {key: channel.metadata[key] for key in _NAMING if key in channel.metadata}
    aliases = codec.dump({"platform_id": channel.platform_id, "metadata": metadata})
    db.execute(
        "INSERT INTO channel_names VALUES (?, ?, ?, ?) "
        "ON CONFLICT (server_id, channel_id, label) "
        "DO UPDATE SET aliases = excluded.aliases WHERE aliases != excluded.aliases",
        (channel.server_id, channel.id, channel.label, aliases),
    )


def note_past_name(db: Db, channel: Channel) -> None:
    """Records a name that a channel has in an imported file, unless that name is known already."""
    query = "INSERT OR IGNORE INTO channel_names (server_id, channel_id, label) VALUES (?, ?, ?)"
    db.execute(query, (channel.server_id, channel.id, channel.label))


def named_channels(db: Db) -> list[Channel]:
    """Returns every channel that was ever registered, once for each label that it has had."""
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
