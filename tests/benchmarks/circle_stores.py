"""Makes stores with many private rooms out of the large store, which is quicker than filling more.

A little over half of the messages move to the private rooms, evenly over time. The rest stay in the
public ones. All count as read, as they would for an agent that has been answering all along.
"""

import shutil
import sqlite3
import time
from contextlib import closing

import anyio

from benchmarks import stores
from benchmarks.corpus import RARE, vocabulary
from host_core.circles import CircleRules
from host_core.config import Config
from host_core.store import relabelling
from host_core.store.database import Store, open_database
from host_core.tasks import background

CIRCLES = 1000
ISOLATED = {"privacy": {"isolate_private_rooms": True}}

_MOVE = """
    CREATE TEMP TABLE moves (id INTEGER PRIMARY KEY, room TEXT);
    INSERT INTO moves SELECT id >> 16, 'room-' || CASE
        WHEN instr(folded, '{absent}') THEN {first} + 1 + (id >> 17) % ({count} - 1)
        WHEN instr(folded, '{rare}') THEN {first}
        ELSE {first} + (id >> 17) % {count}
    END FROM entries WHERE id >> 16 & 1 OR instr(folded, '{absent}');
    UPDATE messages SET channel_id = room, details = json_set(details, '$.label', '#first-' || room)
        FROM moves WHERE moves.id = messages.id;
    UPDATE entries SET channel_id = room FROM moves WHERE entries.id = moves.id << 16;
    INSERT INTO memberships SELECT DISTINCT 'chat0', room, NULL, 0, 1, NULL FROM moves;
    INSERT INTO channel_privacy SELECT DISTINCT 'chat0', room, 1, NULL, NULL FROM moves;

    INSERT INTO placements SELECT message_id, 0, label, message_id FROM unread;
    UPDATE context SET last_position = (SELECT max(position) FROM placements);
    DELETE FROM unread;
"""


def private_rooms(scale):
    """Returns the numbers of the private rooms, which follow those of the public ones."""
    return range(stores.ROOMS, stores.ROOMS + scale.of(CIRCLES, least=3))


def absent_word():
    """Returns a common word that occurs in no public room, nor in the first private one."""
    return next(word for word in vocabulary()[10:] if len(word) >= 5)


def undivided(scale):
    """Returns the folder of a store that has the private rooms, and keeps all in one circle."""

    def move_messages(folder):
        rooms = private_rooms(scale)
        script = _MOVE.format(absent=absent_word(), rare=RARE, first=rooms[0], count=len(rooms))
        with closing(sqlite3.connect(folder / "data" / "history.sqlite3")) as db:
            db.executescript(f"PRAGMA cache_size = -200000; BEGIN; {script} COMMIT;")

    return _derived(stores.filled(scale, scale.of(stores.LARGE)), "with-rooms", move_messages)


def divided(scale):
    """Returns the folder of the same store, in which each private room is a circle."""

    def isolate(folder):
        apply_rules(folder, ISOLATED)
        with closing(sqlite3.connect(folder / "data" / "history.sqlite3")) as db:
            (circles,) = db.execute("SELECT count(DISTINCT label) FROM placements").fetchone()
        assert circles == len(private_rooms(scale)) + 1

    return _derived(undivided(scale), "in-circles", isolate)


def apply_rules(folder, tables):
    """Has the kernel label the stored messages by the rules in these tables of the settings.

    A host would do that as it starts, which can take longer than a benchmark waits for a start.
    """
    config = Config.from_mapping({"model": {"provider": "any", "name": "any"}} | tables, folder)

    async def apply():
        async with (
            open_database(folder / "data", config.clock) as db,
            background((store := Store(db)).serve),
        ):
            began = time.perf_counter()
            await store.run(relabelling.update, CircleRules.of(config), {})
            (folder / "seconds").write_text(str(time.perf_counter() - began))

    anyio.run(apply)


def seconds_to_divide(scale):
    """Returns how long it took to apply the rules, when the divided store was made."""
    return float((divided(scale) / "seconds").read_text())


def _derived(source, suffix, change):
    """Returns a changed copy of a folder, and reuses the one from an earlier call."""
    folder = source.with_name(f"{source.name}-{suffix}")
    if not (folder / "full").exists():
        shutil.rmtree(folder, ignore_errors=True)  # An interrupted run may have left a part.
        shutil.copytree(source / "data", folder / "data")
        change(folder)
        (folder / "full").touch()
    return folder
