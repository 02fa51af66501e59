"""Opens the index's SQLite file. All in it can be made again, so a wrong one is replaced."""

import logging
import sqlite3
from pathlib import Path

log = logging.getLogger("mcpl_host.semantic")

APPLICATION_ID = 0x4D53454D
FORMAT = 1

_SCHEMA = f"""
BEGIN;
CREATE TABLE progress (
    cursor INTEGER, rendering TEXT, walk INTEGER, walk_cursor INTEGER,
    landmark TEXT, landmark_cursor INTEGER, source TEXT, signature BLOB
);
-- Ids are never used twice, so the copy in memory need only ask for those past its last.
CREATE TABLE entries (
    id INTEGER PRIMARY KEY AUTOINCREMENT, digest BLOB UNIQUE, message TEXT, walk INTEGER,
    time INTEGER, level INTEGER, server TEXT, channel TEXT, private INTEGER, shown TEXT
);
CREATE INDEX entries_of_message ON entries (message);
CREATE INDEX private_entries ON entries (id) WHERE private;
CREATE TABLE passages (
    entry INTEGER REFERENCES entries ON DELETE CASCADE, part INTEGER, digest BLOB, text TEXT,
    PRIMARY KEY (entry, part)
);
CREATE INDEX passages_by_digest ON passages (digest);
-- One for each distinct text. It is null if the model rejected that text.
CREATE TABLE vectors (digest BLOB PRIMARY KEY, vector BLOB);
CREATE INDEX rejected_vectors ON vectors (digest) WHERE vector IS NULL;
PRAGMA application_id = {APPLICATION_ID};
PRAGMA user_version = {FORMAT};
COMMIT;
"""


def is_damage(error: sqlite3.Error) -> bool:
    """As against a full disk or a lock, which a new file would not cure."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)


def opened(path: Path, *, afresh: bool) -> sqlite3.Connection:
    if afresh or not _is_ours(path):
        if path.exists():
            log.info("semantic search: %s is being rebuilt", path)
        for suffix in ("-wal", "-shm", ""):
            Path(f"{path}{suffix}").unlink(missing_ok=True)
    is_new = not path.exists()
    path.touch(0o600)
    db = sqlite3.connect(path, check_same_thread=False)
    try:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;" + (_SCHEMA if is_new else "")
        )
    except sqlite3.Error:
        db.close()
        raise
    return db


def _is_ours(path: Path) -> bool:
    if not path.exists():
        return False
    db = sqlite3.connect(path)
    try:
        marks = db.execute("SELECT * FROM pragma_application_id, pragma_user_version").fetchone()
        return bool(marks == (APPLICATION_ID, FORMAT))
    except sqlite3.Error as error:
        if is_damage(error):
            return False
        raise
    finally:
        db.close()
