"""Descriptors: those that the server registers, and those that it leaves out."""

import re

from attrs import evolve

from host_core import Author, Channel, Inbound, ServerInfo
from mcpl_host_slack import conversations
from mcpl_host_slack.family import UNREGISTERED_CHANNELS
from mcpl_host_slack.inbound import LABEL
from mcpl_host_slack.names import unquoted

# `DM: @name (Team)`. Either name may have brackets of its own.
_DM_LABEL = re.compile(r"DM: @(?P<name>.+?)(?: \((?:[^()]|\([^()]*+\))*+\))?")


def read(channel: Channel) -> Channel:
    """Says who a direct message is with, so that `@name` and `<@id>` reach it."""
    label, user_id = _DM_LABEL.fullmatch(channel.label), conversations.user_of(channel)
    if label is None or user_id is None:
        return channel
    return _with_person(channel, Author(user_id, unquoted(label["name"])))


def infer(server: ServerInfo, message: Inbound) -> Channel | None:
    """The server lists its conversations once, so a new one arrives unannounced."""
    if UNREGISTERED_CHANNELS not in server.quirks or message.place is None:
        return None
    if (bare_id := conversations.bare_id(message.place.channel_id)) is None:
        return None
    channel = Channel(
        server_id=server.id,
        id=message.place.channel_id,
        type="slack",
        label=str(message.metadata.get(LABEL) or bare_id),
        address={"channelId": bare_id},
    )
    person = message.author
    if not bare_id.startswith("D") or person is None or not person.id:
        return channel
    label, address = f"DM: @{person.name or person.id}", channel.address | {"userId": person.id}
    return _with_person(evolve(channel, label=label, address=address), person)


def _with_person(channel: Channel, person: Author) -> Channel:
    recipient = {"recipientId": person.id, "recipientName": person.name}
    return evolve(channel, metadata={**recipient, **channel.metadata})
