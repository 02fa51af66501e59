"""Remembers the usernames of those who have written in each guild, so that `pings` can keep them.

Each member has a tiny file, which holds `person` or else a bot's id. So the names last across
restarts, and a large guild needs neither memory nor a long list to be written again and again.
"""

import hashlib
import json
import logging
from collections.abc import Iterable
from pathlib import Path

from host_core import Channel, Inbound, PluginContext
from mcpl_host_discord.channels import DM, guild_of

log = logging.getLogger("mcpl_host.discord")

_PERSON = "person"


def note_author(context: PluginContext, message: Inbound) -> None:
    """Records the author of a guild's message as a member of that guild."""
    author, guild = message.author, guild_of(message.place.channel_id) if message.place else ""
    # An edit, a deletion or a reaction does not always say whether its author is a bot.
    if author is None or guild in ("", DM) or message.is_amendment:
        return
    is_bot = "chat:from-bot" in message.tags or message.metadata.get("isBot") is True
    try:
        file = _file(context.data_dir, message.server_id, guild, author.name.lower())
        # A webhook counts as a bot and can take any name, so it never replaces anyone.
        if (known := _read(file)) != _PERSON and not (is_bot and known):
            file.parent.mkdir(mode=0o700, exist_ok=True)
            file.touch(0o600)
            file.write_text(author.id if is_bot else _PERSON)
    except (OSError, UnicodeError) as error:
        log.warning("cannot record a member of a guild, so `@name` will not ping them: %s", error)


def find(context: PluginContext, channel: Channel, names: Iterable[str]) -> dict[str, str | None]:
    """Returns those lower-case names that members of a channel's guild have, with each bot's id."""
    folder, guild = context.data_dir, guild_of(channel.id)
    found = {name: _read(_file(folder, channel.server_id, guild, name)) for name in names}
    return {name: None if kind == _PERSON else kind for name, kind in found.items() if kind}


def _file(data_dir: Path, server_id: str, guild: str, name: str) -> Path:
    key = json.dumps([server_id, guild, name]).encode()
    return data_dir / "members" / hashlib.sha256(key).hexdigest()[:32]


def _read(file: Path) -> str:
    """Returns what a member's file holds, or an empty string if it is missing or damaged."""
    try:
        text = file.read_text()
    except (OSError, UnicodeError):
        return ""
    return text if text == _PERSON or text.isdigit() else ""
