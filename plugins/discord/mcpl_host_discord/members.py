"""Remembers who has written in each guild and each DM, since the server does not always say.

Each guild member has a tiny file, which holds `person` or else a bot's id, and each DM has one that
holds its person. So the names last across restarts, and a large guild needs neither memory nor a
long list to be written again and again.
"""

import hashlib
import json
import logging
from collections.abc import Iterable
from pathlib import Path

from host_core import Author, Channel, Inbound, PluginContext
from mcpl_host_discord.channels import DM, guild_of, raw_id

log = logging.getLogger("mcpl_host.discord")

_PERSON = "person"


def note_author(context: PluginContext, message: Inbound) -> None:
    """Records the author of a message as a member of its guild, or as the person of its DM."""
    author, channel_id = message.author, message.place.channel_id if message.place else ""
    # An edit, a deletion or a reaction may be the agent's own, or a bot's that is not marked so.
    if author is None or not (guild := guild_of(channel_id)) or message.is_amendment:
        return
    is_bot = "chat:from-bot" in message.tags or message.metadata.get("isBot") is True
    try:
        if guild == DM:
            # A DM's history also has the agent's own messages.
            if not is_bot and person_of_dm(context, message.server_id, channel_id) is None:
                file = _file(context.data_dir, message.server_id, DM, raw_id(channel_id))
                _write(file, f"{author.id}\n{author.name}")
            return
        file = _file(context.data_dir, message.server_id, guild, author.name.lower())
        # A webhook counts as a bot and can take any name, so it never replaces anyone.
        if (known := _kind(file)) != _PERSON and not (is_bot and known):
            _write(file, author.id if is_bot else _PERSON)
    except (OSError, UnicodeError) as error:
        log.warning("cannot record who wrote in %s: %s", channel_id, error)


def person_of_dm(context: PluginContext, server_id: str, channel_id: str) -> Author | None:
    """Returns the person who has written in a DM, given either form of its id."""
    text = _read(_file(context.data_dir, server_id, DM, raw_id(channel_id)))
    id, is_whole, name = text.partition("\n")
    return Author(id, name) if is_whole else None


def find(context: PluginContext, channel: Channel, names: Iterable[str]) -> dict[str, str | None]:
    """Returns those lower-case names that members of a channel's guild have, with each bot's id."""
    folder, guild = context.data_dir, guild_of(channel.id)
    found = {name: _kind(_file(folder, channel.server_id, guild, name)) for name in names}
    return {name: None if kind == _PERSON else kind for name, kind in found.items() if kind}


def _file(data_dir: Path, server_id: str, guild: str, name: str) -> Path:
    key = json.dumps([server_id, guild, name]).encode()
    return data_dir / "members" / hashlib.sha256(key).hexdigest()[:32]


def _kind(file: Path) -> str:
    """Returns what a member's file holds, or an empty string if it is missing or damaged."""
    text = _read(file)
    return text if text == _PERSON or text.isdigit() else ""


def _read(file: Path) -> str:
    try:
        return file.read_text("utf-8")
    except (OSError, UnicodeError):
        return ""


def _write(file: Path, text: str) -> None:
    file.parent.mkdir(mode=0o700, exist_ok=True)
    file.touch(0o600)
    file.write_text(text, "utf-8")
