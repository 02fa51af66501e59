"""Reads DiscordChatExporter's JSON for `mcpl-host history import`. Each file is one channel."""

import re
from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import islice
from pathlib import Path
from typing import Any

from attrs import frozen

from host_core import (
    Attachment,
    Author,
    BadRecord,
    Content,
    Destination,
    PastMessage,
    Place,
    Privacy,
    ServerInfo,
    Text,
    exports,
)
from mcpl_host_discord.channels import DM, mcpl_id

# Discord's own notices, for which the exporter makes up a text. It writes a type as a number if it
# has no name for it.
_NOTICES = frozenset(
    {
        *("RecipientAdd", "RecipientRemove", "Call", "ChannelNameChange", "ChannelIconChange"),
        *("ChannelPinnedMessage", "GuildMemberJoin", "ThreadCreated"),
        *map(str, range(1, 19)),
    }
)
_THREADS = ("GuildPublicThread", "GuildPrivateThread", "GuildNewsThread", "10", "11", "12")
_PRIVATE_THREADS = ("GuildPrivateThread", "12")
# An export made with `--markdown false` has mentions and emoji as Discord stores them.
_RAW_MARKUP = re.compile(r"<@!?(?P<user>[0-9]++)>|<a?(?P<emoji>:\w++:)[0-9]++>")
# The start of an export has one of these, even if a tool has put its keys in another order.
_IDENTIFYING_KEYS = ("guild.id", "channel.categoryId", "messages.item.timestampEdited")
_FIRST_SNOWFLAKE = datetime(2015, 1, 1, tzinfo=UTC)


def recognises(path: Path) -> bool:
    return any(map(_is_export, islice(_files(path), 50)))


def read(path: Path, server: ServerInfo) -> Iterator[PastMessage | BadRecord]:
    for file in _files(path):
        name = file.relative_to(path).as_posix() if path.is_dir() else file.name
        try:
            channel = _channel(file, server)
        except exports.RECORD_ERRORS as error:
            yield BadRecord(name, f"its channel cannot be read: {exports.problem(error)}")
        else:
            yield from _messages(file, name, channel)


def _files(path: Path) -> Iterator[Path]:
    """Yields the JSON files in a folder, apart from hidden ones and downloaded attachments."""
    if not path.is_dir():
        yield path
        return
    for each in sorted(path.iterdir()):
        if each.name.startswith(".") or each.name.endswith("_Files"):
            continue
        if each.suffix.lower() == ".json" or (each.is_dir() and not each.is_symlink()):
            yield from _files(each)


def _parse(file: Path, prefix: str | None = None) -> Iterator[Any]:
    with file.open("rb") as opened:
        yield from exports.parse(exports.chunks(opened), prefix)


def _is_export(file: Path) -> bool:
    with suppress(OSError, ValueError):
        return any(event[0] in _IDENTIFYING_KEYS for event in islice(_parse(file), 200))
    return False


@frozen
class _Channel:
    place: Place
    label: str
    privacy: Privacy


def _channel(file: Path, server: ServerInfo) -> _Channel:
    """Describes the channel that a file is about."""
    guild, channel = (next(_parse(file, key), None) for key in ("guild", "channel"))
    if guild is None or channel is None:
        raise ValueError("DiscordChatExporter did not write this file")
    kind, name = str(channel["type"]), channel.get("name") or ""
    guild_id = _id(guild)
    if guild_id == "0" or kind.startswith("Direct"):
        guild_id, privacy = DM, Privacy(is_private=True)
        label = f"Group DM: {name}" if "Group" in kind else f"DM: {name}"
    else:
        privacy = _privacy_in_guild(server, guild_id, channel)
        sign = "\N{SINGLE RIGHT-POINTING ANGLE QUOTATION MARK} " if kind in _THREADS else "#"
        label = f"{sign}{name} ({guild.get('name') or guild_id})"
    id = mcpl_id(guild_id, _id(channel))
    known = server.channels.get(id)
    return _Channel(Place(Destination(server.id, id)), known.label if known else label, privacy)


def _privacy_in_guild(server: ServerInfo, guild_id: str, channel: Any) -> Privacy:
    """Returns who can hear a guild's channel or thread.

    An export does not say who may see a channel. One that the server has registered is treated as
    its live messages are. Any other is in doubt, because it may be hidden from the agent's bot.
    """

    def is_private(*raw_ids: object) -> bool | None:
        is_known = any(mcpl_id(guild_id, str(each)) in server.channels for each in raw_ids)
        return False if is_known else None

    if (kind := str(channel["type"])) not in _THREADS:
        return Privacy(is_private=is_private(channel["id"]))
    # For a thread, the exporter's "category" is the parent channel.
    parent = str(channel.get("categoryId") or "0")
    private = True if kind in _PRIVATE_THREADS else is_private(channel["id"], parent)
    if parent == "0":
        return Privacy(is_private=private, parent_prefix=mcpl_id(guild_id, ""))
    return Privacy(is_private=private, parent_id=mcpl_id(guild_id, parent))


def _messages(file: Path, name: str, channel: _Channel) -> Iterator[PastMessage | BadRecord]:
    number, record = 0, None
    try:
        for number, record in enumerate(_parse(file, "messages.item"), 1):
            try:
                if message := _message(record, channel):
                    yield message
            except exports.RECORD_ERRORS as error:
                at = exports.position(number, record, "id")
                yield BadRecord(f"{name}, {at}", exports.problem(error))
    except (OSError, ValueError) as error:
        yield BadRecord(f"{name}, after {exports.position(number, record, 'id')}", str(error))


def _message(record: Any, channel: _Channel) -> PastMessage | None:
    if str(record.get("type")) in _NOTICES:
        return None
    id, writer = _id(record), record["author"]
    # The live server gives the username, and not the nickname.
    author = Author(_id(writer), str(writer.get("name") or ""))
    text, stubs = _text(record), _stubs(record)
    if forwarded := record.get("forwardedMessage"):
        text = f"{text}\n[forwarded message] {_text(forwarded)}".strip()
        stubs += _stubs(forwarded)
    exports.check_decoded(text, author.name)
    content: list[Content] = [Text(text), *stubs] if text else [*stubs]
    if not content:
        return None
    return PastMessage(
        place=channel.place,
        time=_time(record["timestamp"], id),
        content=tuple(content),
        message_id=id,
        author=author,
        label=channel.label,
        tags=("chat:from-bot" if writer.get("isBot") is True else "chat:from-human",),
        privacy=channel.privacy,
    )


def _id(record: Any) -> str:
    if not ((id := str(record["id"])).isascii() and id.isdigit()):
        raise ValueError(f"{id!r} is not a Discord id")
    return id


def _time(timestamp: str, id: str) -> datetime:
    """Returns a message's time. If the timestamp has no zone, the id gives the exact time."""
    if (time := datetime.fromisoformat(timestamp)).tzinfo:
        return time.astimezone(UTC)
    return _FIRST_SNOWFLAKE + timedelta(milliseconds=int(id) >> 22)


def _text(record: Any) -> str:
    """Returns a message's words. A bot often has them only in embeds."""

    def readable(found: re.Match[str]) -> str:
        for user in record.get("mentions") or ():
            if str(user["id"]) == found["user"]:
                return f"@{user.get('nickname') or user['name']}"
        return found["emoji"] or found[0]

    if text := record.get("content"):
        return _RAW_MARKUP.sub(readable, str(text))
    lines = []
    for embed in record.get("embeds") or ():
        lines += [embed.get("title"), embed.get("description")]
        lines += (f"{each['name']}: {each['value']}" for each in embed.get("fields") or ())
    return "\n".join(filter(None, lines))


def _stubs(record: Any) -> list[Attachment]:
    files = [str(each.get("fileName") or "a file") for each in record.get("attachments") or ()]
    stickers = [f"sticker {each['name']}" for each in record.get("stickers") or ()]
    return [Attachment(summary) for summary in files + stickers]
