"""Opens, checks and removes the index's files."""

import logging
import sqlite3
from pathlib import Path

from mcpl_host_semantic.index.tables import APPLICATION_ID, FORMAT, SCHEMA

log = logging.getLogger("mcpl_host.semantic")

_PRIVATE = 0o600


def open_file(path: Path, *, afresh: bool) -> sqlite3.Connection:
    _make_private(path)
    if afresh or not has_current_format(path):
        if path.exists():
            log.info("semantic search: %s is being rebuilt", path)
        remove(path)
    is_new = not path.exists()
    path.touch(_PRIVATE)
    _make_private(path)  # The umask may have taken away the owner's own permissions.
    db = sqlite3.connect(path, check_same_thread=False)
    try:
        db.executescript(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = NORMAL;"
            "PRAGMA foreign_keys = ON; PRAGMA secure_delete = ON;" + (SCHEMA if is_new else "")
        )
    except sqlite3.Error:
        db.close()
        raise
    return db


def remove(path: Path) -> None:
    for file in _files_of(path):
        file.unlink(missing_ok=True)


def empty_log(db: sqlite3.Connection) -> None:
    """Empties the write-ahead log, which holds earlier versions of the file's pages."""
    is_busy, _, _ = db.execute("PRAGMA wal_checkpoint(TRUNCATE)").fetchone()
    if is_busy:
        raise OSError("another program is reading the semantic index")


def _files_of(path: Path) -> list[Path]:
    return [Path(f"{path}{suffix}") for suffix in ("-wal", "-shm", "")]


def _make_private(path: Path) -> None:
    """Restricts the index's existing files to their owner.

    SQLite gives any `-wal` or `-shm` file that it creates later the mode of the main file.
    """
    for file in _files_of(path):
        try:
            file.chmod(_PRIVATE)
        except FileNotFoundError:
            pass
        except OSError as error:
            log.warning("semantic search: cannot make %s private: %s", file, error)


def has_current_format(path: Path) -> bool:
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


def is_damage(error: sqlite3.Error) -> bool:
    """Returns whether a new file would cure the error. It would not cure a full disk or a lock."""
    code = getattr(error, "sqlite_errorcode", 0) & 0xFF
    return code in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR)
