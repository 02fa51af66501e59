"""Remembers the usernames of those who have written in each guild, so that `pings` can keep them.

The names are kept in a small database, so that they last across restarts without filling memory.
"""

import logging
import sqlite3
from collections.abc import Collection, Iterable
from contextlib import closing

from host_core import Channel, Inbound, PluginContext
from mcpl_host_discord.channels import DM, guild_of

log = logging.getLogger("mcpl_host.discord")

# Losing the latest names in a power cut is harmless, so a write does not wait for the disk.
_SET_UP = """
PRAGMA synchronous = OFF;
CREATE TABLE IF NOT EXISTS members (
    server TEXT, guild TEXT, name TEXT, bot_id TEXT, PRIMARY KEY (server, guild, name)
) WITHOUT ROWID;
"""
# A webhook counts as a bot and can take any name, so it never replaces anyone.
_ADD = """
INSERT INTO members VALUES (?, ?, ?, ?)
ON CONFLICT DO UPDATE SET bot_id = NULL WHERE bot_id IS NOT NULL AND excluded.bot_id IS NULL
"""
_FIND = "SELECT name, bot_id FROM members WHERE server = ? AND guild = ? AND name = ?"


def note_author(context: PluginContext, message: Inbound) -> None:
    """Records the author of a guild's message as a member of that guild."""
    author, guild = message.author, guild_of(message.place.channel_id) if message.place else ""
    # An edit, a deletion or a reaction does not always say whether its author is a bot.
    if author and author.name.isascii() and guild not in ("", DM) and not message.is_amendment:
        is_bot = "chat:from-bot" in message.tags or message.metadata.get("isBot") is True
        row = message.server_id, guild, author.name.lower(), author.id if is_bot else None
        _run(context, _ADD, [row])


def find(context: PluginContext, channel: Channel, names: Collection[str]) -> dict[str, str | None]:
    """Returns those lower-case names that members of a channel's guild have, with each bot's id."""
    keys = [(channel.server_id, guild_of(channel.id), name) for name in names]
    return dict(_run(context, _FIND, keys)) if keys else {}


def _run(
    context: PluginContext, statement: str, rows: Iterable[tuple[str | None, ...]]
) -> list[tuple[str, str | None]]:
    """Runs a statement for each row. A failure is only logged, since it costs at most a ping."""
    try:
        with closing(sqlite3.connect(context.data_dir / "members.sqlite", timeout=0)) as db, db:
            db.executescript(_SET_UP)
            return [found for row in rows for found in db.execute(statement, row)]
    except (sqlite3.Error, OSError, UnicodeError) as error:
        log.warning("cannot use members.sqlite, so `@name` may ping nobody: %s", error)
        return []
