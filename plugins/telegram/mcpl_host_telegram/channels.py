"""Reads what the server offers, and the chats that it does and does not register."""

from attrs import evolve

from host_core import Channel, Inbound, Manifest, ServerInfo, hookimpl
from mcpl_host_telegram.chats import chat_of
from mcpl_host_telegram.family import ROOT_IS_EXACT, UNADVERTISED_MESSAGES, UNREGISTERED_CHATS


@hookimpl
def mcpl_read_manifest(server: ServerInfo, manifest: Manifest) -> Manifest | None:
    # These builds deliver messages and show typing, and their manifest names neither.
    is_early = manifest.version == "0.4" and "channels.register" in manifest.capabilities
    if not (is_early and UNADVERTISED_MESSAGES in server.quirks):
        return None
    used = {"channels.incoming", "channels.typing"}
    return evolve(manifest, capabilities=manifest.capabilities | used)


@hookimpl
def mcpl_read_channel(server: ServerInfo, channel: Channel) -> Channel:
    # Every build that says "root" echoes a null thread, and refuses any other.
    if channel.publish_target == "root" and ROOT_IS_EXACT in server.quirks:
        channel = evolve(channel, publish_target="exact")
    return _with_recipient(channel)


@hookimpl
def mcpl_find_channel(server: ServerInfo, message: Inbound) -> Channel | None:
    chat = chat_of(message.place.channel_id) if message.place else None
    if chat is None or UNREGISTERED_CHATS not in server.quirks:
        return None
    where = {"account": chat.account, "kind": chat.kind}
    title, username = map(message.metadata.get, ("chatTitle", "senderUsername"))
    channel = Channel(
        server_id=server.id,
        id=chat.channel_id,
        type="telegram",
        label=title if isinstance(title, str) else "",
        # Only its administrators post in a broadcast, and a message does not say who they are.
        direction="inbound" if chat.kind == "channel" else "bidirectional",
        address={**where, "peerId": chat.peer_id},
        metadata=where | ({"username": username} if chat.kind == "dm" and username else {}),
    )
    return _with_recipient(channel)


def _with_recipient(channel: Channel) -> Channel:
    """Lets `@username` and `<@id>` name a private chat as a target."""
    if (chat := chat_of(channel.id)) is None or chat.kind != "dm":
        return channel
    recipient = {"recipientId": str(chat.peer_id)}
    if username := channel.metadata.get("username"):
        recipient["recipientName"] = username
    return evolve(channel, metadata={**recipient, **channel.metadata})
