"""Remembers who has written in each guild and each DM, since the server does not always say.

Each guild member has a tiny file, found by a hash of their name, and so does each DM. So the names
last across restarts, and a large guild needs neither memory nor a long list to be written again and
again.
"""

import hashlib
import json
import logging
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from host_core import Author, Channel, Erasure, Inbound, PluginContext
from mcpl_host_discord.channels import DM, guild_of, raw_id

log = logging.getLogger("mcpl_host.discord")

_FOLDER = "members"


class _Record(NamedTuple):
    """One file. `channel_id` is where the author was first heard. Only a DM's has a name."""

    server_id: str
    channel_id: str
    author_id: str
    is_bot: bool
    name: str = ""


def note_author(context: PluginContext, message: Inbound) -> None:
    """Records the author of a message as a member of its guild, or as the person of its DM."""
    author, channel_id = message.author, message.place.channel_id if message.place else ""
    # An edit, a deletion or a reaction may be the agent's own, or a bot's that is not marked so.
    if author is None or not (guild := guild_of(channel_id)) or message.is_amendment:
        return
    is_bot = "chat:from-bot" in message.tags or message.metadata.get("isBot") is True
    record = _Record(message.server_id, channel_id, author.id, is_bot)
    try:
        if guild == DM:
            file = _file(context.data_dir, message.server_id, DM, raw_id(channel_id))
            # A DM's history also has the agent's own messages.
            if not is_bot and _read(file) is None:
                _write(file, record._replace(name=author.name))
            return
        file = _file(context.data_dir, message.server_id, guild, author.name.lower())
        known = _read(file)
        # A webhook counts as a bot and can take any name, so it never replaces anyone.
        if known is None or (not is_bot and (known.is_bot or known.author_id != author.id)):
            _write(file, record)
    except OSError as error:
        log.warning("cannot record who wrote in %s: %s", channel_id, error)


def person_of_dm(context: PluginContext, server_id: str, channel_id: str) -> Author | None:
    """Returns the person who has written in a DM, given either form of its id."""
    record = _read(_file(context.data_dir, server_id, DM, raw_id(channel_id)))
    return Author(record.author_id, record.name) if record else None


def find(context: PluginContext, channel: Channel, names: Iterable[str]) -> dict[str, str | None]:
    """Returns those lower-case names that members of a channel's guild have, with each bot's id."""
    folder, guild = context.data_dir, guild_of(channel.id)
    found = {name: _read(_file(folder, channel.server_id, guild, name)) for name in names}
    return {
        name: record.author_id if record.is_bot else None
        for name, record in found.items()
        if record and (record.author_id.isdigit() or not record.is_bot)
    }


async def erase(context: PluginContext, erasure: Erasure) -> None:
    """Deletes the records of a forgotten person, and those that came from a forgotten channel."""
    if erasure.person or erasure.channel:
        # Imported here, so that importing this plugin stays quick.
        from anyio import to_thread

        await to_thread.run_sync(_erase, context.data_dir / _FOLDER, erasure)


def _erase(folder: Path, erasure: Erasure) -> None:
    for file in folder.iterdir() if folder.exists() else ():
        # A damaged file is of no use, and could still hold a name.
        if (record := _read(file)) is None or _is_covered(record, erasure):
            file.unlink(missing_ok=True)


def _is_covered(record: _Record, erasure: Erasure) -> bool:
    person, channel = erasure.person, erasure.channel
    if person and (person.server_id, person.id) != (record.server_id, record.author_id):
        return False
    where = record.server_id, raw_id(record.channel_id)
    return channel is None or (channel.server_id, raw_id(channel.channel_id)) == where


def _file(data_dir: Path, server_id: str, guild: str, name: str) -> Path:
    key = json.dumps([server_id, guild, name]).encode()
    return data_dir / _FOLDER / hashlib.sha256(key).hexdigest()[:32]


def _read(file: Path) -> _Record | None:
    """Returns what a file holds, or None if it is missing or damaged."""
    try:
        match json.loads(file.read_bytes()):
            case [str(), str(), str(), bool(), str()] as fields:
                return _Record(*fields)
    except (OSError, ValueError):
        pass
    return None


def _write(file: Path, record: _Record) -> None:
    file.parent.mkdir(mode=0o700, exist_ok=True)
    file.touch(0o600)
    file.write_text(json.dumps(record), "utf-8")
