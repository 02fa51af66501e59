"""The tables. `PRAGMA user_version` counts the migrations applied; a released one never changes."""

import sqlite3

from host_core.values.errors import HostError

MIGRATIONS = (
    """
    -- `id` is the order of arrival. `position` is the order in the model's context, and is null
    -- until the model may see the message.
    CREATE TABLE messages (
        id INTEGER PRIMARY KEY,
        position INTEGER UNIQUE,
        kind TEXT NOT NULL,
        time TEXT NOT NULL,
        server_id TEXT, channel_id TEXT, thread_id TEXT, audience TEXT,
        author_id TEXT, author_name TEXT,
        content TEXT NOT NULL,
        details TEXT,
        turn_id INTEGER
    );
    CREATE INDEX unseen_messages ON messages (id) WHERE position IS NULL AND kind != 'inner';
    CREATE TABLE receipts (
        server_id TEXT NOT NULL, channel_id TEXT NOT NULL, id TEXT NOT NULL, variant TEXT NOT NULL,
        PRIMARY KEY (server_id, channel_id, id, variant)
    ) WITHOUT ROWID;
    CREATE TABLE decisions (
        message_id INTEGER PRIMARY KEY, action TEXT NOT NULL, decided_by TEXT NOT NULL,
        turn_id INTEGER
    );
    CREATE TABLE waiting (
        id INTEGER PRIMARY KEY,
        kind TEXT NOT NULL,
        message_id INTEGER,
        server_id TEXT NOT NULL, channel_id TEXT, thread_id TEXT, audience TEXT,
        since REAL NOT NULL,
        due REAL NOT NULL
    );
    CREATE INDEX waiting_by_place ON waiting (server_id, channel_id, thread_id, audience);
    CREATE TABLE turns (
        id INTEGER PRIMARY KEY,
        server_id TEXT NOT NULL, channel_id TEXT, thread_id TEXT, audience TEXT,
        place TEXT NOT NULL,
        pin TEXT NOT NULL DEFAULT 'null',
        again INTEGER NOT NULL DEFAULT 0,
        answering INTEGER NOT NULL,
        resumptions INTEGER NOT NULL DEFAULT 0,
        started TEXT NOT NULL, ended TEXT, error TEXT
    );
    CREATE INDEX unfinished_turns ON turns (id) WHERE ended IS NULL;
    CREATE TABLE rounds (
        turn_id INTEGER NOT NULL, number INTEGER NOT NULL,
        message_id INTEGER NOT NULL,
        answering INTEGER NOT NULL,
        calls INTEGER NOT NULL,
        input_tokens INTEGER NOT NULL, output_tokens INTEGER NOT NULL,
        cache_read_tokens INTEGER NOT NULL, cache_write_tokens INTEGER NOT NULL,
        routed INTEGER NOT NULL DEFAULT 0,
        is_private INTEGER NOT NULL DEFAULT 0,
        ends_turn INTEGER NOT NULL DEFAULT 0, wake_in_seconds REAL,
        PRIMARY KEY (turn_id, number)
    ) WITHOUT ROWID;
    CREATE TABLE posts (
        id INTEGER PRIMARY KEY,
        time TEXT NOT NULL,
        turn_id INTEGER, answering INTEGER, round INTEGER NOT NULL, call INTEGER NOT NULL,
        kind TEXT NOT NULL,
        text TEXT NOT NULL,
        server_id TEXT, aim TEXT NOT NULL, landed TEXT NOT NULL,
        state TEXT NOT NULL,
        silences INTEGER NOT NULL,
        fingerprint TEXT,
        draft_id TEXT,
        decided_by TEXT NOT NULL,
        reason TEXT NOT NULL,
        message_id TEXT
    );
    CREATE INDEX posts_by_turn ON posts (turn_id);
    CREATE INDEX posts_by_answering ON posts (answering);
    CREATE INDEX posts_by_draft ON posts (draft_id) WHERE draft_id IS NOT NULL;
    CREATE INDEX posts_in_flight ON posts (id) WHERE state = 'sending';
    CREATE TABLE drafts (
        number INTEGER PRIMARY KEY,
        id TEXT NOT NULL UNIQUE,
        text TEXT NOT NULL,
        state TEXT NOT NULL,
        reason TEXT NOT NULL,
        place TEXT NOT NULL,
        created TEXT NOT NULL,
        bounced INTEGER NOT NULL
    );
    CREATE INDEX bounced_drafts ON drafts (number) WHERE bounced;
    CREATE TABLE servers (
        id TEXT PRIMARY KEY, name TEXT NOT NULL, family TEXT, send_tools TEXT NOT NULL
    );
    CREATE TABLE channel_choices (
        server_id TEXT NOT NULL, channel_id TEXT NOT NULL, is_open INTEGER NOT NULL,
        PRIMARY KEY (server_id, channel_id)
    ) WITHOUT ROWID;
    """,
)


def version(db: sqlite3.Connection) -> int:
    found: int = db.execute("PRAGMA user_version").fetchone()[0]
    if found > len(MIGRATIONS):
        raise HostError(
            f"it has format {found}, and this mcpl-host reads up to {len(MIGRATIONS)}. "
            "Upgrade mcpl-host"
        )
    return found


def migrate(db: sqlite3.Connection) -> None:
    applied = version(db)
    for number, script in enumerate(MIGRATIONS[applied:], applied + 1):
        db.executescript(f"BEGIN; {script}; PRAGMA user_version = {number}; COMMIT;")
