"""Writes the log to standard error, as text or as JSON Lines, with secrets redacted."""

import json
import logging
from collections.abc import Collection

from host_core.clock import iso_time
from host_core.values.text import printable, redacted


def to_stderr(log_format: str, level: int, secrets: Collection[str]) -> None:
    """Sets up logging. `secrets` is read for each record, so the caller can add to it later."""
    handler = logging.StreamHandler()
    formatter = _JsonFormatter if log_format == "json" else _TextFormatter
    handler.setFormatter(formatter(secrets))
    # Libraries stay at WARNING, because HTTP clients log their requests at lower levels.
    logging.basicConfig(level=logging.WARNING, handlers=[handler])
    logging.getLogger("mcpl_host").setLevel(level)
    logging.captureWarnings(True)


class _TextFormatter(logging.Formatter):
    """Formats a record as text that is safe to show on a terminal."""

    def __init__(self, secrets: Collection[str]) -> None:
        super().__init__("%(asctime)s %(levelname)s %(message)s", "%Y-%m-%d %H:%M:%S")
        self._secrets = secrets

    def format(self, record: logging.LogRecord) -> str:
        # Continuation lines are indented, so that logged text cannot forge a log entry.
        return printable(redacted(super().format(record), self._secrets)).replace("\n", "\n    ")


class _JsonFormatter(_TextFormatter):
    """Formats a record as one JSON object on one line."""

    def format(self, record: logging.LogRecord) -> str:
        texts = {"message": record.getMessage()}
        if record.exc_info:
            texts["traceback"] = self.formatException(record.exc_info)
        time = iso_time(record.created)
        about = {"time": time, "level": record.levelname.lower(), "logger": record.name}
        if server_id := getattr(record, "server_id", None):
            about["server_id"] = server_id
        return json.dumps(about | {key: redacted(t, self._secrets) for key, t in texts.items()})
